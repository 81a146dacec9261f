// RUN: raddle-opt %s --through=mark-rounds | FileCheck %s
// RUN: raddle run %s --dim N=5 --on sim --check

// The plan has a step for each round of each block, and the code one entry for each block.
// RUN: raddle compile %s --emit artifact --no-fallback -o %t
// RUN: raddle inspect %t | grep -o 'launch raddle_k\w*' | xargs | FileCheck %s --check-prefix=PLAN
// PLAN: raddle_k{{( launch raddle_k_2 launch raddle_k_3 launch raddle_k_4){2}( launch raddle_k_5){2}$}}
// RUN: raddle compile %s --emit ptx | grep -c '\.entry' | grep -x 5

// RUN: raddle explain %s --dim N=5 | FileCheck %s --check-prefix=EXPLAINED
// EXPLAINED: each round takes as long as the first
// EXPLAINED: Launch 1 of 5, {{.*}}: {{[0-9.]+}} us
// EXPLAINED: Launch 2 of 5, {{.*}}: 2 rounds of {{[0-9.]+}} us

tile.kernel @k(inout "y" %y: !tile.view<?xi64>, scratch "t" %t: !tile.view<?xi64>) dims ["N"] {
  %N = tile.dim "N"
  tile.shape %y [%N] ["N"] : !tile.view<?xi64>
  tile.shape %t [%N] ["N"] : !tile.view<?xi64>
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  // CHECK-COUNT-2: sched.round 2
  %r = tile.round 2
  %s = tile.round 2
  %fewer = arith.subi %N, %r : i64

  // CHECK: tile.parallel (%{{.*}}) in (%N) {
  tile.parallel (%i) in (%N) {
    tile.store %i, %y[%i] axes [] : i64, !tile.view<?xi64>
  }
  // CHECK: tile.parallel {{.*}} {sched.rounds = array<i64: 1, 2>}
  tile.parallel (%i) in (%fewer) {
    tile.store add %c1, %y[%i] axes [] : i64, !tile.view<?xi64>
  }
  // This block doesn't use the round, but lies between two that do.
  // CHECK: tile.parallel {{.*}} {sched.rounds = array<i64: 1, 2>}
  tile.parallel (%i) in (%N) {
    %old = tile.load %y[%i] axes [] : !tile.view<?xi64> -> i64
    %twice = arith.addi %old, %old : i64
    tile.store %twice, %y[%i] axes [] : i64, !tile.view<?xi64>
  }
  // CHECK: tile.parallel {{.*}} {sched.rounds = array<i64: 1, 2>}
  tile.parallel (%i) in (%c1) {
    tile.store %N, %y[%r] axes [] : i64, !tile.view<?xi64>
  }
  // A round may read the scratch memory that the one before it stored.
  // CHECK: tile.parallel {{.*}} {sched.rounds = array<i64: 2, 2>}
  tile.parallel (%i) in (%N) {
    %isLater = arith.cmpi sgt, %s, %c0 : i64
    scf.if %isLater {
      %kept = tile.load %t[%i] axes [] : !tile.view<?xi64> -> i64
      tile.store add %kept, %y[%i] axes [] : i64, !tile.view<?xi64>
    }
    tile.store %i, %t[%i] axes [] : i64, !tile.view<?xi64>
  }
}
