// RUN: raddle-opt %s --canonicalize --cse --split-input-file | FileCheck %s

// CHECK-LABEL: @accumulate
tile.kernel @accumulate(in "a" %a: !tile.view<8x8xf16>, inout "c" %c: !tile.view<8x8xf32>) {
  %0 = arith.constant 0 : i64
  %x = tile.load %a[%0, %0] axes [0, 1] : !tile.view<8x8xf16> -> tensor<8x8xf16>
  %d = tile.dot %x, %x : tensor<8x8xf16>, tensor<8x8xf16> -> tensor<8x8xf32>
  // CHECK: %[[OLD:.*]] = tile.load %c
  %old = tile.load %c[%0, %0] axes [0, 1] : !tile.view<8x8xf32> -> tensor<8x8xf32>
  // CHECK-NEXT: %[[FIRST:.*]] = tile.dot {{.*}} acc(%[[OLD]] :
  %first = arith.addf %d, %old : tensor<8x8xf32>
  // CHECK-NEXT: %[[SECOND:.*]] = tile.dot fast {{.*}} acc(%[[FIRST]] :
  %e = tile.dot fast %x, %x : tensor<8x8xf16>, tensor<8x8xf16> -> tensor<8x8xf32>
  %second = arith.addf %first, %e : tensor<8x8xf32>
  // CHECK-NEXT: tile.store %[[SECOND]]
  tile.store %second, %c[%0, %0] axes [0, 1] : tensor<8x8xf32>, !tile.view<8x8xf32>
}

// -----

// A dot stays out of a loop, and one with two uses stays single.
// CHECK-LABEL: @keep_dots
tile.kernel @keep_dots(in "n" %n: i64, inout "c" %c: !tile.view<8x8xf32>) {
  %0 = arith.constant 0 : i64
  %1 = arith.constant 1 : i64
  %x = tile.load %c[%0, %0] axes [0, 1] : !tile.view<8x8xf32> -> tensor<8x8xf32>
  // CHECK: tile.dot
  // CHECK-NEXT: scf.for
  // CHECK-NEXT: arith.addf
  %d = tile.dot %x, %x : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  %sum = scf.for %i = %0 to %n step %1 iter_args(%acc = %x) -> tensor<8x8xf32> : i64 {
    %next = arith.addf %acc, %d : tensor<8x8xf32>
    scf.yield %next : tensor<8x8xf32>
  }
  // CHECK: %[[E:.*]] = tile.dot
  // CHECK-NEXT: arith.addf %[[E]], %[[E]]
  %e = tile.dot %sum, %x : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  %twice = arith.addf %e, %e : tensor<8x8xf32>
  tile.store %twice, %c[%0, %0] axes [0, 1] : tensor<8x8xf32>, !tile.view<8x8xf32>
}

// -----

// CHECK-LABEL: @moves_cancel
tile.kernel @moves_cancel(inout "c" %c: !tile.view<2x3x4xf32>) {
  %0 = arith.constant 0 : i64
  // CHECK: %[[X:.*]] = tile.load
  %x = tile.load %c[%0, %0, %0] axes [0, 1, 2] : !tile.view<2x3x4xf32> -> tensor<2x3x4xf32>
  %p = tile.permute %x [1, 2, 0] : tensor<2x3x4xf32> -> tensor<3x4x2xf32>
  %q = tile.permute %p [2, 0, 1] : tensor<3x4x2xf32> -> tensor<2x3x4xf32>
  %r = tile.reshape %q : tensor<2x3x4xf32> -> tensor<24xf32>
  %s = tile.reshape %r : tensor<24xf32> -> tensor<2x3x4xf32>
  %t = tile.slice %s offsets [0, 0, 0] strides [1, 1, 1] : tensor<2x3x4xf32> -> tensor<2x3x4xf32>
  // CHECK-NEXT: %[[P:.*]] = tile.permute %[[X]] [2, 1, 0]
  %u = tile.permute %t [1, 2, 0] : tensor<2x3x4xf32> -> tensor<3x4x2xf32>
  %v = tile.permute %u [1, 0, 2] : tensor<3x4x2xf32> -> tensor<4x3x2xf32>
  // CHECK-NEXT: tile.store %[[P]]
  tile.store %v, %c[%0, %0, %0] axes [0, 1, 2] : tensor<4x3x2xf32>, !tile.view<2x3x4xf32>
}

// -----

// CHECK-LABEL: @loads_merge_only_between_stores
tile.kernel @loads_merge_only_between_stores(inout "c" %c: !tile.view<4xi64>) {
  %0 = arith.constant 0 : i64
  // CHECK: %[[X:.*]] = tile.load
  // CHECK-NEXT: arith.addi %[[X]], %[[X]]
  // CHECK-NEXT: tile.store
  // CHECK-NEXT: tile.load
  // CHECK-NEXT: tile.store
  %x = tile.load %c[%0] axes [] : !tile.view<4xi64> -> i64
  %y = tile.load %c[%0] axes [] : !tile.view<4xi64> -> i64
  %sum = arith.addi %x, %y : i64
  tile.store %sum, %c[%0] axes [] : i64, !tile.view<4xi64>
  %z = tile.load %c[%0] axes [] : !tile.view<4xi64> -> i64
  tile.store %z, %c[%x] axes [] : i64, !tile.view<4xi64>
}

// -----

// CHECK-LABEL: @accumulate_scaled
tile.kernel @accumulate_scaled(inout "c" %c: !tile.view<8x8xf32>) {
  %0 = arith.constant 0 : i64
  %a = arith.constant dense<1.5> : tensor<8x32xf4E2M1FN>
  %b = arith.constant dense<2.0> : tensor<32x8xf8E5M2>
  %sa = arith.constant dense<3.0> : tensor<8x2xf8E4M3FN>
  %sb = arith.constant dense<4.0> : tensor<2x8xf8E4M3FN>
  // CHECK: %[[OLD:.*]] = tile.load %c
  %old = tile.load %c[%0, %0] axes [0, 1] : !tile.view<8x8xf32> -> tensor<8x8xf32>
  // CHECK-NEXT: %[[SUM:.*]] = tile.dot_scaled {{.*}} acc(%[[OLD]] :
  %d = tile.dot_scaled %a, %sa, %b, %sb : tensor<8x32xf4E2M1FN>, tensor<8x2xf8E4M3FN>,
      tensor<32x8xf8E5M2>, tensor<2x8xf8E4M3FN> -> tensor<8x8xf32>
  %sum = arith.addf %old, %d : tensor<8x8xf32>
  // CHECK-NEXT: tile.store %[[SUM]]
  tile.store %sum, %c[%0, %0] axes [0, 1] : tensor<8x8xf32>, !tile.view<8x8xf32>
}

// -----

// CHECK-LABEL: @accumulate_integers
tile.kernel @accumulate_integers(in "a" %a: !tile.view<8x8xi8>, inout "c" %c: !tile.view<8x8xi32>) {
  %0 = arith.constant 0 : i64
  %x = tile.load %a[%0, %0] axes [0, 1] : !tile.view<8x8xi8> -> tensor<8x8xi8>
  // CHECK: %[[OLD:.*]] = tile.load %c
  %old = tile.load %c[%0, %0] axes [0, 1] : !tile.view<8x8xi32> -> tensor<8x8xi32>
  // CHECK-NEXT: %[[SUM:.*]] = tile.dot {{.*}} acc(%[[OLD]] :
  // CHECK-NEXT: tile.store %[[SUM]]
  %d = tile.dot %x, %x : tensor<8x8xi8>, tensor<8x8xi8> -> tensor<8x8xi32>
  %start = tile.cast %old : tensor<8x8xi32> to tensor<8x8xi64>
  %term = tile.cast %d : tensor<8x8xi32> to tensor<8x8xi64>
  %wide = arith.addi %start, %term : tensor<8x8xi64>
  %sum = tile.cast %wide : tensor<8x8xi64> to tensor<8x8xi32>
  tile.store %sum, %c[%0, %0] axes [0, 1] : tensor<8x8xi32>, !tile.view<8x8xi32>
}
