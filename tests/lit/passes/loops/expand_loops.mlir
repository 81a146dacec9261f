// A modulo schedule becomes a prologue, a kernel and an epilogue.

// RUN: raddle-opt %s --configure --expand-loops | FileCheck %s --implicit-check-not=sched.stage

// Each pass through the kernel works on three iterations, in the given order.
// Branches cover the loops that are too short to reach it.
// CHECK-LABEL: @three_stages
// CHECK: scf.if
// CHECK: sched.window %at[%c0
// CHECK: sched.window %x[
// CHECK: scf.if
// CHECK: sched.window %at[%c1
// CHECK: scf.for %[[I:[^ ]*]] = %c2
// CHECK: sched.store %arg
// CHECK: sched.window %x[%arg
// CHECK: %[[VALUE:.*]] = sched.load
// CHECK: sched.window %at[%[[I]]]
// CHECK: %[[PLACE:.*]] = sched.load
// CHECK-NEXT: scf.yield {{.*}}%[[VALUE]], %[[PLACE]]
// CHECK: sched.store
// CHECK: sched.window %x[
// CHECK: else
// CHECK: sched.store
// CHECK-NOT: sched.store
tile.kernel @three_stages(in "at" %at: !tile.view<?xi64>, in "x" %x: !tile.view<?xf32>,
                          out "y" %y: !tile.view<?xf32>) dims ["N"]
    attributes {sched.form = "schedule-loops"} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %n = tile.dim "N"
  scf.for %i = %c0 to %n step %c1 : i64 {
    %u = sched.window %at[%i] axes [] bounds [] [] [] {sched.stage = 0} : !tile.view<?xi64> -> <i64>
    %place = sched.load %u {sched.stage = 0, sched.order = 2} : <i64> -> i64
    %v = sched.window %x[%place] axes [] bounds [] [] [] {sched.stage = 1} : !tile.view<?xf32> -> <f32>
    %value = sched.load %v {sched.stage = 1, sched.order = 1} : <f32> -> f32
    %w = sched.window %y[%i] axes [] bounds [] [] [] {sched.stage = 2} : !tile.view<?xf32> -> <f32>
    sched.store %value, %w {sched.stage = 2, sched.order = 0} : f32, <f32>
  } {sched.ordering = "as_written"}
}

// A stage before the first may run past the loop's end, so it needs no branch and no epilogue.
// CHECK-LABEL: @early_stage
// CHECK-NOT: scf.if
// CHECK: %[[FIRST:.*]] = sched.load
// CHECK-NEXT: scf.for %[[I:[^ ]*]] = %c0{{.*}} iter_args(%[[HELD:[^ ]*]] = %[[FIRST]])
// CHECK-NEXT: %[[AHEAD:.*]] = arith.addi %[[I]], %c1
// CHECK-NEXT: sched.window %x[%[[AHEAD]]]
// CHECK-NEXT: %[[NEXT:.*]] = sched.load
// CHECK-NEXT: sched.window %y[%[[I]]]
// CHECK-NEXT: sched.store %[[HELD]],
// CHECK-NEXT: scf.yield %[[NEXT]]
// CHECK-NOT: sched.store
tile.kernel @early_stage(in "x" %x: !tile.view<?xf32>, out "y" %y: !tile.view<?xf32>) dims ["N"]
    attributes {sched.form = "schedule-loops"} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %n = tile.dim "N"
  scf.for %i = %c0 to %n step %c1 : i64 {
    %v = sched.window %x[%i] axes [] bounds [] [] [] {sched.stage = -1} : !tile.view<?xf32> -> <f32>
    %value = sched.load %v {sched.stage = -1, sched.order = 0} : <f32> -> f32
    %w = sched.window %y[%i] axes [] bounds [] [] [] {sched.stage = 0} : !tile.view<?xf32> -> <f32>
    sched.store %value, %w {sched.stage = 0, sched.order = 1} : f32, <f32>
  } {sched.ordering = "as_written"}
}
