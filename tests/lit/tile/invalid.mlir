// RUN: raddle-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a view holds i1, i4, ui4, i8, ui8, i32, ui32, i64, f32, tf32, f16, bf16, f8E4M3FN, f8E5M2, f4E2M1FN or f8E8M0FNU, not 'f64'}}
tile.kernel @k(in "x" %x: !tile.view<4xf64>) {}

// -----

// expected-error @below {{a view has 1 to 8 axes, not 0}}
tile.kernel @k(in "x" %x: !tile.view<f32>) {}

// -----

// expected-error @below {{a view's extents lie between 0 and 2147483647}}
tile.kernel @k(in "x" %x: !tile.view<2147483648xf32>) {}

// -----

// expected-error @below {{expected 'in', 'constant', 'out', 'inout' or 'scratch'}}
tile.kernel @k(read "x" %x: f32) {}

// -----

// expected-error @below {{uses the name "x" twice}}
tile.kernel @k(in "x" %x: f32) dims ["x"] {}

// -----

// expected-error @below {{takes views and scalars, but 'x' is 'tensor<4xf32>'}}
tile.kernel @k(in "x" %x: tensor<4xf32>) {}

// -----

// expected-error @below {{can't write the scalar 'x'}}
tile.kernel @k(out "x" %x: f32) {}

// -----

// expected-error @below {{needs a name and an access for each of its 1 arguments}}
"tile.kernel"() <{sym_name = "k", argument_names = [], argument_accesses = [], dimensions = []}> ({
^body(%x: f32):
}) : () -> ()

// -----

tile.kernel @k() {
  // expected-error @below {{names "Q", which is no dimension of its kernel}}
  %r = tile.dim "Q"
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  // expected-error @below {{needs an extent and a text for each of 2 axes}}
  tile.shape %x [%i] ["N"] : !tile.view<?x8xf32>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  // expected-error @below {{must give the constant 8 for axis 1}}
  tile.shape %x [%i, %i] ["N", "8"] : !tile.view<?x8xf32>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  %w = tile.subview %x[%i, %i] to [%i] axes [0] : !tile.view<?x8xf32> -> !tile.view<?xf32>
  // expected-error @below {{must describe an argument of the kernel}}
  tile.shape %w [%i] ["N"] : !tile.view<?xf32>
}

// -----

tile.kernel @k() {
  %i = arith.constant 0 : i64
  %c = arith.constant true
  tile.parallel (%j) in (%i) {
    // expected-error @below {{expects parent op 'tile.kernel'}}
    tile.require %c "true"
  }
}

// -----

tile.kernel @k() {
  // expected-error @below {{needs at least one count, and an i64 index for each}}
  tile.parallel () in () {}
}

// -----

tile.kernel @k() {
  %i = arith.constant 0 : i64
  // expected-error @below {{needs at least one count, and an i64 index for each}}
  tile.parallel (%j, %k) in (%i) {}
}

// -----

tile.kernel @k() {
  %i = arith.constant 0 : i64
  // expected-error @below {{must pin "stages" to an integer or a boolean}}
  tile.parallel (%j) in (%i) schedule {stages = "two"} {}
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  // expected-error @below {{needs an index for each of the view's 2 axes, but has 1}}
  %r = tile.subview %x[%i] to [%i] axes [0] : !tile.view<?x8xf32> -> !tile.view<?xf32>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  // expected-error @below {{needs an end and a result axis for each of its 1 kept axes}}
  %r = tile.subview %x[%i, %i] to [] axes [0] : !tile.view<?x8xf32> -> !tile.view<?xf32>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  // expected-error @below {{can't change the element type}}
  %r = tile.subview %x[%i, %i] to [%i] axes [0] : !tile.view<?x8xf32> -> !tile.view<?xf16>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  // expected-error @below {{has bounds that don't prove the static extent 8}}
  %r = tile.subview %x[%i, %i] to [%i] axes [1] : !tile.view<?x8xf32> -> !tile.view<8xf32>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  // expected-error @below {{has axis 2, outside rank 2}}
  %r = tile.extent %x, 2 : !tile.view<?x8xf32>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  // expected-error @below {{has axis -1, outside rank 2}}
  %r = tile.load %x[%i, %i] axes [-1] : !tile.view<?x8xf32> -> tensor<4xf32>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  // expected-error @below {{needs ascending axes, not [1, 0]}}
  %r = tile.load %x[%i, %i] axes [1, 0] : !tile.view<?x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  // expected-error @below {{needs one view axis for each axis of}}
  %r = tile.load %x[%i, %i] axes [1] : !tile.view<?x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  // expected-error @below {{moves 'f16', but the view holds 'f32'}}
  %r = tile.load %x[%i, %i] axes [0, 1] : !tile.view<?x8xf32> -> tensor<8x2xf16>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  // expected-error @below {{must be scalar or tile}}
  %r = tile.load %x[%i, %i] axes [0] : !tile.view<?x8xf32> -> tensor<?xf32>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  // expected-error @below {{must be scalar or tile}}
  %r = tile.load %x[%i, %i] axes [0] : !tile.view<?x8xf32> -> tensor<0xf32>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  %s = arith.constant 0.0 : f32
  // expected-error @below {{writes 'x', which is read-only}}
  tile.store %s, %x[%i, %i] axes [] : f32, !tile.view<?x8xf32>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<?x8xf32>) {
  %i = arith.constant 0 : i64
  %s = arith.constant 0.0 : f32
  %w = tile.subview %x[%i, %i] to [%i] axes [0] : !tile.view<?x8xf32> -> !tile.view<?xf32>
  // expected-error @below {{writes 'x', which is read-only}}
  tile.store %s, %w[%i] axes [] : f32, !tile.view<?xf32>
}

// -----

tile.kernel @k() {
  %s = arith.constant 0.0 : f32
  // expected-error @below {{must be integer scalar or tile}}
  %r = tile.div %s, %s : f32
}

// -----

tile.kernel @k() {
  %n = arith.constant dense<0> : tensor<4x4xi64>
  // expected-error @below {{must have the same shape}}
  %r = tile.mod %n, %n : tensor<2x8xi64> (tensor<4x4xi64>, tensor<4x4xi64>)
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{must have the same shape}}
  %r = tile.cast %a : tensor<4x8xf32> to tensor<8x2xf16>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{multiplies M×K by K×N}}
  %r = tile.dot %a, %a : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  %h = arith.constant dense<0.0> : tensor<8x2xf16>
  // expected-error @below {{needs operands of one float type of 16 bits or more, of f8E4M3FN and f8E5M2, or of i8 and ui8, not 'f32' and 'f16'}}
  %r = tile.dot %a, %h : tensor<4x8xf32>, tensor<8x2xf16> -> tensor<4x2xf32>
}

// -----

tile.kernel @k() {
  %n = arith.constant dense<0> : tensor<4x4xi64>
  // expected-error @below {{needs operands of one float type}}
  %r = tile.dot %n, %n : tensor<4x4xi64>, tensor<4x4xi64> -> tensor<4x4xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  %b = arith.constant dense<0.0> : tensor<8x2xf32>
  // expected-error @below {{gives 'f32', not 'f16'}}
  %r = tile.dot %a, %b : tensor<4x8xf32>, tensor<8x2xf32> -> tensor<4x2xf16>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  %b = arith.constant dense<0.0> : tensor<8x2xf32>
  // expected-error @below {{needs an accumulator like its result}}
  %r = tile.dot %a, %b acc(%a : tensor<4x8xf32>) : tensor<4x8xf32>, tensor<8x2xf32> -> tensor<4x2xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  %b = arith.constant dense<0.0> : tensor<8x2xf32>
  // expected-error @below {{must give shape [4, 2]}}
  %r = tile.dot %a, %b : tensor<4x8xf32>, tensor<8x2xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %h = arith.constant dense<0.0> : tensor<8x2xf16>
  // expected-error @below {{reduces f32 or i64, not 'f16'}}
  %r = tile.reduce sum %h axis 0 : tensor<8x2xf16> -> tensor<1x2xf16>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{has axis 2, outside rank 2}}
  %r = tile.reduce max %a axis 2 : tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{must give shape [4, 1]}}
  %r = tile.reduce min %a axis 1 : tensor<4x8xf32> -> tensor<4xf32>
}

// -----

tile.kernel @k() {
  // expected-error @below {{gives i64, not 'f32'}}
  %r = tile.iota 0 : tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  // expected-error @below {{has axis 2, outside rank 2}}
  %r = tile.iota 2 : tensor<4x4xi64>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{can't change the rank from 2 to 3}}
  %r = tile.broadcast %a : tensor<4x8xf32> -> tensor<2x4x8xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{repeats only axes of extent 1, not 4 to 8}}
  %r = tile.broadcast %a : tensor<4x8xf32> -> tensor<8x8xf32>
}

// -----

tile.kernel @k() {
  %s = arith.constant 0.0 : f32
  // expected-error @below {{requires the same element type}}
  %r = tile.broadcast %s : f32 -> tensor<8x2xf16>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{must list each of 2 axes once, not [1, 1]}}
  %r = tile.permute %a [1, 1] : tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{must give shape [8, 4]}}
  %r = tile.permute %a [1, 0] : tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{can't turn 32 elements into 16}}
  %r = tile.reshape %a : tensor<4x8xf32> -> tensor<8x2xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{needs an offset, a stride and a result axis for each of 2 axes}}
  %r = tile.slice %a offsets [0] strides [1] : tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{needs positive strides, not 0}}
  %r = tile.slice %a offsets [0, 0] strides [1, 0] : tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{reaches outside its source along axis 1}}
  %r = tile.slice %a offsets [0, 2] strides [1, 2] : tensor<4x8xf32> -> tensor<4x4xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{has axis 2, outside rank 2}}
  %r = tile.concat %a, %a axis 2 : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  %b = arith.constant dense<0.0> : tensor<8x2xf32>
  // expected-error @below {{needs tiles that differ only along axis 0}}
  %r = tile.concat %a, %b axis 0 : tensor<4x8xf32>, tensor<8x2xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{must give shape [8, 8]}}
  %r = tile.concat %a, %a axis 0 : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  %b = arith.constant dense<0.0> : tensor<8x2xf32>
  // expected-error @below {{needs tiles of one shape}}
  %r = tile.interleave %a, %b : tensor<4x8xf32>, tensor<8x2xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<0.0> : tensor<4x8xf32>
  // expected-error @below {{must give shape [4, 16]}}
  %r = tile.interleave %a, %a : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<1.0> : tensor<4x32xbf16>
  %sa = arith.constant dense<1.0> : tensor<4x1xf8E8M0FNU>
  %b = arith.constant dense<1.0> : tensor<32x2xf8E5M2>
  %sb = arith.constant dense<1.0> : tensor<1x2xf8E8M0FNU>
  // expected-error @below {{multiplies f8E4M3FN, f8E5M2 or f4E2M1FN, not 'bf16'}}
  %r = tile.dot_scaled %a, %sa, %b, %sb : tensor<4x32xbf16>, tensor<4x1xf8E8M0FNU>,
      tensor<32x2xf8E5M2>, tensor<1x2xf8E8M0FNU> -> tensor<4x2xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<1.0> : tensor<4x32xf8E5M2>
  %sa = arith.constant dense<1.0> : tensor<4x1xf8E8M0FNU>
  %b = arith.constant dense<1.0> : tensor<32x2xf8E5M2>
  %sb = arith.constant dense<1.0> : tensor<2x2xf8E4M3FN>
  // expected-error @below {{needs scales that are both f8E8M0FNU or both f8E4M3FN}}
  %r = tile.dot_scaled %a, %sa, %b, %sb : tensor<4x32xf8E5M2>, tensor<4x1xf8E8M0FNU>,
      tensor<32x2xf8E5M2>, tensor<2x2xf8E4M3FN> -> tensor<4x2xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<1.0> : tensor<4x32xf8E5M2>
  %sa = arith.constant dense<1.0> : tensor<4x2xf8E4M3FN>
  %b = arith.constant dense<1.0> : tensor<32x2xf8E5M2>
  %sb = arith.constant dense<1.0> : tensor<1x2xf8E4M3FN>
  // expected-error @below {{needs a scale for each 16 of K = 32}}
  %r = tile.dot_scaled %a, %sa, %b, %sb : tensor<4x32xf8E5M2>, tensor<4x2xf8E4M3FN>,
      tensor<32x2xf8E5M2>, tensor<1x2xf8E4M3FN> -> tensor<4x2xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<1.0> : tensor<4x4xf4E2M1FN>
  // expected-error @below {{needs operands of one float type of 16 bits or more}}
  %r = tile.dot %a, %a : tensor<4x4xf4E2M1FN>, tensor<4x4xf4E2M1FN> -> tensor<4x4xf32>
}

// -----

// expected-error @below {{takes 'ui8' only in views, but 'n' is a scalar}}
tile.kernel @k(in "n" %n: ui8) {}

// -----

tile.kernel @k(in "n" %n: i64) {
  // expected-error @below {{it has a text before each value and one after the last}}
  tile.print ["n"] of %n : i64
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<1> : tensor<4x4xi8>
  // expected-error @below {{gives 'i32', not 'f32'}}
  %r = tile.dot %a, %a : tensor<4x4xi8>, tensor<4x4xi8> -> tensor<4x4xf32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<1> : tensor<4x4xi8>
  %c = arith.constant dense<1.0> : tensor<4x4xf32>
  // expected-error @below {{needs an accumulator like its result}}
  %r = tile.dot %a, %a acc(%c : tensor<4x4xf32>) : tensor<4x4xi8>, tensor<4x4xi8> -> tensor<4x4xi32>
}

// -----

tile.kernel @k() {
  %a = arith.constant dense<1> : tensor<4x4xi4>
  // expected-error @below {{or of i8 and ui8, not 'i4' and 'i4'}}
  %r = tile.dot %a, %a : tensor<4x4xi4>, tensor<4x4xi4> -> tensor<4x4xi32>
}

// -----

tile.kernel @k(in "s" %s: f32) {
  // expected-error @below {{can't take or give 'tf32'}}
  %r = tile.bitcast %s : f32 to tf32
}

// -----

tile.kernel @k(in "s" %s: i1) {
  // expected-error @below {{can't take or give 'i1'}}
  %r = tile.bitcast %s : i1 to i8
}

// -----

tile.kernel @k(in "s" %s: f32) {
  // expected-error @below {{operand #0 must be}}
  %r = tile.shl %s, %s : f32
}

// -----

tile.kernel @k(in "s" %s: i32) {
  // expected-error @below {{must be i64 scalar or tile}}
  %r = tile.random %s, %s : i32, i32 -> f32
}

// -----

tile.kernel @k() {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @below {{axis 2}}
  %r = tile.sort %t axis 2 : tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @below {{gives 'i64', not 'f32'}}
  %r = tile.sort places %t axis 1 : tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @below {{shape}}
  %r = tile.sort %t axis 1 : tensor<4x8xf32> -> tensor<4x9xf32>
}

// -----

tile.kernel @k() {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @below {{shape}}
  %r = tile.sort %t axis 1 : tensor<4x8xf32> -> tensor<2x8xf32>
}

// -----

tile.kernel @k() {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @below {{changes bits that no index into a tile has}}
  %r = tile.shuffle %t axis 1 clear 0 flip -1 : tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @below {{axis 2}}
  %r = tile.shuffle %t axis 2 clear 0 flip 1 : tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel @k() {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @below {{shape}}
  %r = tile.shuffle %t axis 1 clear 0 flip 1 : tensor<4x8xf32> -> tensor<4x4xf32>
}

// -----

tile.kernel @k() {
  %t = arith.constant dense<1.0> : tensor<4x8xf32>
  // expected-error @below {{needs a tile of one element}}
  %r = tile.extract %t : tensor<4x8xf32> -> f32
}

// -----

tile.kernel @k(inout "x" %x: !tile.view<8xf16>) {
  %0 = arith.constant 0 : i64
  %v = arith.constant dense<1.0> : tensor<4xf16>
  %i = tile.iota 0 : tensor<4xi64>
  // expected-error @below {{takes and gives one tile type of f32, i32, ui32 or i64}}
  %r = tile.fetch max %v, %x[%0] axes [0] by %i along 0
      : tensor<4xf16>, !tile.view<8xf16>, tensor<4xi64> -> tensor<4xf16>
}

// -----

tile.kernel @k(inout "x" %x: !tile.view<8xf32>) {
  %0 = arith.constant 0 : i64
  %v = arith.constant dense<1.0> : tensor<4xf32>
  %i = tile.iota 0 : tensor<4xi64>
  // expected-error @below {{takes and gives one tile type}}
  %r = tile.fetch max %v, %x[%0] axes [0] by %i along 0
      : tensor<4xf32>, !tile.view<8xf32>, tensor<4xi64> -> tensor<2xf32>
}

// -----

tile.kernel @k(in "x" %x: !tile.view<8xf32>) {
  %0 = arith.constant 0 : i64
  %v = arith.constant dense<1.0> : tensor<4xf32>
  %i = tile.iota 0 : tensor<4xi64>
  // expected-error @below {{'x'}}
  %r = tile.fetch max %v, %x[%0] axes [0] by %i along 0
      : tensor<4xf32>, !tile.view<8xf32>, tensor<4xi64> -> tensor<4xf32>
}

// -----

tile.kernel @k(inout "x" %x: !tile.view<8xf32>) {
  %0 = arith.constant 0 : i64
  %v = arith.constant dense<1.0> : tensor<4xf32>
  %i = tile.iota 0 : tensor<2xi64>
  // expected-error @below {{indices}}
  %r = tile.fetch max %v, %x[%0] axes [0] by %i along 0
      : tensor<4xf32>, !tile.view<8xf32>, tensor<2xi64> -> tensor<4xf32>
}

// -----

tile.kernel @k(in "x" %x: f16) {
  // expected-error @below {{needs a body that takes an f32 gradient for each value, of its shape}}
  %y = tile.custom_gradient %x : f16 {
  ^bb0(%dy: f16):
    tile.gradients
  }
}

// -----

tile.kernel @k(in "x" %x: f16) {
  // expected-error @below {{must end in a tile.gradients with an f32 value for each input}}
  %y = tile.custom_gradient %x : f16 of %x : f16 {
  ^bb0(%dy: f32):
    tile.gradients %x : f16
  }
}

// -----

tile.kernel @k() {
  // expected-error @below {{needs at least one value}}
  "tile.custom_gradient"() <{operandSegmentSizes = array<i32: 0, 0>}> ({
    tile.gradients
  }) : () -> ()
}

// -----

tile.kernel @k(in "n" %n: i64) {
  // expected-error @below {{must be variadic of float scalar or tile}}
  %y = tile.custom_gradient %n : i64 {
  ^bb0(%dy: f32):
    tile.gradients
  }
}

// -----

tile.kernel @k(in "x" %x: f32, in "i" %i: i64, out "y" %y: !tile.view<4xf32>) {
  %0 = tile.custom_gradient %x : f32 {
  ^bb0(%dy: f32):
    // expected-error @below {{can't stand in a tile.custom_gradient, which may only load}}
    tile.store %dy, %y[%i] axes [] : f32, !tile.view<4xf32>
    tile.gradients
  }
}

// -----

tile.kernel @k() {
  // expected-error @below {{expects parent op 'tile.custom_gradient'}}
  tile.gradients
}

// -----

tile.kernel @k() {
  // expected-error @below {{whose minimum value is 1 whose maximum value is 1024}}
  %r = tile.round 1025
}

// -----

tile.kernel @k(in "n" %n: i64) {
  tile.parallel (%i) in (%n) {
    // expected-error @below {{expects parent op 'tile.kernel'}}
    %r = tile.round 2
  }
}
