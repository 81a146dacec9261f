// RUN: raddle-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @constants
tile.kernel @constants(out "n" %n: !tile.view<4xi64>, out "h" %h: !tile.view<4xbf16>) {
  %0 = arith.constant 0 : i64
  %2 = arith.constant 2 : i64
  %minus7 = arith.constant -7 : i64
  // CHECK: tile.store %c-4_i64, %n[%c1_i64]
  %quotient = tile.div %minus7, %2 : i64
  %remainder = tile.mod %minus7, %2 : i64
  tile.store %quotient, %n[%remainder] axes [] : i64, !tile.view<4xi64>

  // CHECK-NEXT: tile.store %c0_i64, %n[%c4_i64]
  %undefined = tile.div %minus7, %0 : i64
  %extent = tile.extent %n, 0 : !tile.view<4xi64>
  tile.store %undefined, %n[%extent] axes [] : i64, !tile.view<4xi64>

  // CHECK-NEXT: tile.store %c2147483647_i64, %n[%c0_i64]
  %huge = arith.constant 1.0e30 : f32
  %nan = arith.constant 0x7FC00000 : f32
  %saturated = tile.cast %huge : f32 to i32
  %wide = tile.cast %saturated : i32 to i64
  %none = tile.cast %nan : f32 to i64
  tile.store %wide, %n[%none] axes [] : i64, !tile.view<4xi64>
}

// CHECK-LABEL: @splats
tile.kernel @splats(out "h" %h: !tile.view<4xbf16>) {
  // 257 lies halfway between two values of bf16, and goes to the even one.
  // CHECK: arith.constant dense<2.560000e+02> : tensor<4xbf16>
  // CHECK-NOT: tile.{{broadcast|cast|reshape}}
  %0 = arith.constant 0 : i64
  %tie = arith.constant 257 : i64
  %square = tile.broadcast %tie : i64 -> tensor<2x2xi64>
  %line = tile.reshape %square : tensor<2x2xi64> -> tensor<4xi64>
  %rounded = tile.cast %line : tensor<4xi64> to tensor<4xbf16>
  tile.store %rounded, %h[%0] axes [0] : tensor<4xbf16>, !tile.view<4xbf16>
}

// CHECK-LABEL: @narrow
tile.kernel @narrow(out "q" %q: !tile.view<4xf8E4M3FN>, out "b" %b: !tile.view<4xui8>) {
  // CHECK-DAG: %[[LARGEST:.*]] = arith.constant dense<4.480000e+02> : tensor<4xf8E4M3FN>
  // CHECK-DAG: %[[WIDE:.*]] = arith.constant 1.000000e+03 : f32
  // CHECK: tile.store %[[LARGEST]]
  %0 = arith.constant 0 : i64
  %many = arith.constant dense<1000.0> : tensor<4xf32>
  %largest = tile.cast %many : tensor<4xf32> to tensor<4xf8E4M3FN>
  tile.store %largest, %q[%0] axes [0] : tensor<4xf8E4M3FN>, !tile.view<4xf8E4M3FN>

  // No constant is a ui8, so that cast stays, but the next folds through it.
  // CHECK-NEXT: %[[BYTE:.*]] = tile.cast %[[WIDE]] : f32 to ui8
  // CHECK-NEXT: tile.store %[[BYTE]], %b[%c255_i64]
  %wide = arith.constant 1000.0 : f32
  %byte = tile.cast %wide : f32 to ui8
  %index = tile.cast %byte : ui8 to i64
  tile.store %byte, %b[%index] axes [] : ui8, !tile.view<4xui8>
}

// Encodings may differ across an op, and a fold never drops one.
// CHECK-LABEL: @encodings
tile.kernel @encodings(inout "x" %x: !tile.view<4xi64>) {
  %0 = arith.constant 0 : i64
  %t = tile.load %x[%0] axes [0] : !tile.view<4xi64> -> tensor<4xi64, "a">
  // CHECK: tile.cast
  // CHECK-NEXT: tile.div {{.*}} : tensor<4xi64, "c"> (tensor<4xi64, "a">, tensor<4xi64, "b">)
  %u = tile.cast %t : tensor<4xi64, "a"> to tensor<4xi64, "b">
  %v = tile.div %t, %u : tensor<4xi64, "c"> (tensor<4xi64, "a">, tensor<4xi64, "b">)
  tile.store %v, %x[%0] axes [0] : tensor<4xi64, "c">, !tile.view<4xi64>
}

// CHECK-LABEL: @bits
tile.kernel @bits(out "n" %n: !tile.view<4xi64>) {
  %2 = arith.constant 2 : i64
  %64 = arith.constant 64 : i64
  %minus7 = arith.constant -7 : i64
  // CHECK: tile.store %c-28_i64, %n[%c-2_i64]
  %left = tile.shl %minus7, %2 : i64
  %right = tile.shr %minus7, %2 : i64
  tile.store %left, %n[%right] axes [] : i64, !tile.view<4xi64>

  // CHECK-NEXT: tile.store %c0_i64, %n[%c-1_i64]
  %none = tile.shl %minus7, %64 : i64
  %sign = tile.shr %minus7, %minus7 : i64
  tile.store %none, %n[%sign] axes [] : i64, !tile.view<4xi64>

  // A cast to ui32 wraps, and a bitcast to a wider type adds zeros.
  // CHECK-NEXT: tile.store %c4294967289_i64, %n[%c249_i64]
  %word = tile.cast %minus7 : i64 to ui32
  %wrapped = tile.cast %word : ui32 to i64
  %byte = tile.bitcast %minus7 : i64 to i8
  %low = tile.bitcast %byte : i8 to i64
  tile.store %wrapped, %n[%low] axes [] : i64, !tile.view<4xi64>
}

// CHECK-LABEL: @scalars
tile.kernel @scalars(in "i" %i: i64, in "go" %go: i1, out "f" %f: !tile.view<4xf32>) {
  // CHECK: %[[THREE:.*]] = arith.constant 3.000000e+00 : f32
  // CHECK-NEXT: scf.if %go
  // CHECK-NEXT: tile.store %[[THREE]], %f[%i]
  %bits = arith.constant dense<0x40400000> : tensor<1xi32>
  %threes = tile.bitcast %bits : tensor<1xi32> to tensor<1xf32>
  %three = tile.extract %threes : tensor<1xf32> -> f32
  %spread = tile.broadcast %i : i64 -> tensor<1x1xi64>
  %index = tile.extract %spread : tensor<1x1xi64> -> i64
  %outsideLoop = tile.continues %go at %i
  scf.if %outsideLoop {
    tile.store %three, %f[%index] axes [] : f32, !tile.view<4xf32>
  }
}
