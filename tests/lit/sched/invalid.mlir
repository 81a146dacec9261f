// RUN: raddle-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a layout must give each element exactly one owner}}
#gaps = #sched.layout<256, "128:2", "1:0">

// -----

// expected-error @below {{a buffer is a matrix, swizzled by 32, 64 or 128 bytes}}
!buffer = !sched.buffer<tensor<64x64xf16>, 64x64, axis 1, swizzle 48>

// -----

// expected-error @below {{needs at least one replica of one warpgroup}}
sched.role consumer replicas 0 warpgroups 1 {
  sched.sync
}

// -----

sched.role consumer replicas 1 warpgroups 1 {
  // expected-error @below {{spreads a tile over 256 threads, in a replica of 128}}
  %t = tile.iota 0 : tensor<256xi64, #sched.layout<256, "(32,8):(1,32)", "1:0">>
}

// -----

sched.role consumer replicas 1 warpgroups 1 {
  // expected-error @below {{has a layout that doesn't cover its tile}}
  %t = tile.iota 0 : tensor<129xi64, #sched.layout<128, "(32,4):(1,32)", "1:0">>
}

// -----

// expected-error @below {{needs at least one stage, of nothing but buffers}}
%channel = sched.channel "a" stages 2 [f32]

// -----

// The verifier reports the first error of each kernel, so these share a module and its types.
!buffer = !sched.buffer<tensor<64x16xf16>, 64x16, axis 1, swizzle 32>
!pending = !sched.pending<tensor<64x16xf32>>
!spread = tensor<256xi64, #sched.layout<256, "(32,4):(2,64)", "2:1">>
!square = !sched.buffer<tensor<16x16xf16>, 16x16, axis 1, swizzle 32>
!window = !sched.window<tensor<64x16xf16>>

tile.kernel @copy_index(inout "x" %x: !tile.view<?x?xf16>) {
  %i = arith.constant 0 : i64
  %w = sched.window %x[%i, %i] axes [0, 1] bounds [] [] [] : !tile.view<?x?xf16> -> !window
  %channel = sched.channel "a" stages 2 [!square]
  %slot = sched.wait %channel
  // expected-error @below {{names a buffer that its channel doesn't have}}
  sched.copy %w to %channel[%slot][1] : !window
}

tile.kernel @multicast(inout "x" %x: !tile.view<?x?xf16>) {
  %i = arith.constant 0 : i64
  %w = sched.window %x[%i, %i] axes [0, 1] bounds [] [] [] : !tile.view<?x?xf16> -> !window
  %channel = sched.channel "a" stages 2 [!square]
  %slot = sched.wait %channel
  // expected-error @below {{can multicast only by TMA, into a multicast channel}}
  sched.copy tma multicast %w to %channel[%slot][0] : !window
}

tile.kernel @copy_shape(inout "x" %x: !tile.view<?x?xf16>) {
  %i = arith.constant 0 : i64
  %w = sched.window %x[%i, %i] axes [0, 1] bounds [] [] [] : !tile.view<?x?xf16> -> !window
  %channel = sched.channel "a" stages 2 [!square]
  %slot = sched.wait %channel
  // expected-error @below {{moves 'tensor<64x16xf16>' where 'tensor<16x16xf16>' belongs}}
  sched.copy %w to %channel[%slot][0] : !window
}

tile.kernel @slot_type() {
  %channel = sched.channel "a" stages 2 [!square]
  %slot = sched.wait %channel
  // expected-error @below {{has another type than its channel declares}}
  %r = sched.slot_buffer %channel[%slot][0] : !buffer
}

tile.kernel @early_release() {
  %channel = sched.channel "a" stages 2 [!square]
  %slot = sched.wait %channel
  %a = sched.alloc 2048 : !buffer
  %b = sched.alloc 512 : !square
  %p = sched.mma %a, %b : !buffer, !square -> !pending
  // expected-error @below {{frees a slot that an MMA may still read}}
  sched.release %channel[%slot] after %p : !pending
  %r = sched.await %p : !pending
}

tile.kernel @window_source() {
  %i = arith.constant 0 : i64
  // expected-error @below {{needs a tensor argument}}
  %r = sched.window %i[] axes [] bounds [] [] [] : i64 -> !window
}

tile.kernel @window_offsets(inout "x" %x: !tile.view<?x?xf16>) {
  %i = arith.constant 0 : i64
  // expected-error @below {{needs an offset for each axis of the tensor}}
  %r = sched.window %x[%i] axes [0, 1] bounds [] [] [] : !tile.view<?x?xf16> -> !window
}

tile.kernel @window_bounds(inout "x" %x: !tile.view<?x?xf16>) {
  %i = arith.constant 0 : i64
  // expected-error @below {{needs two bounds for each bounded axis}}
  %r = sched.window %x[%i, %i] axes [0, 1] bounds [0] [%i] [] : !tile.view<?x?xf16> -> !window
}

tile.kernel @chosen_window(inout "x" %x: !tile.view<?x?xf16>) {
  %i = arith.constant 0 : i64
  %w = sched.window %x[%i, %i] axes [0, 1] bounds [] [] [] : !tile.view<?x?xf16> -> !window
  %c = arith.constant true
  %chosen = arith.select %c, %w, %w : !window
  // expected-error @below {{needs the direct result of a sched.window}}
  %r = sched.load %chosen : !window -> tensor<64x16xf16>
}

tile.kernel @load_shape(inout "x" %x: !tile.view<?x?xf16>) {
  %i = arith.constant 0 : i64
  %w = sched.window %x[%i, %i] axes [0, 1] bounds [] [] [] : !tile.view<?x?xf16> -> !window
  // expected-error @below {{moves 'tensor<8x8xf16>' where 'tensor<64x16xf16>' belongs}}
  %r = sched.load %w : !window -> tensor<8x8xf16>
}

tile.kernel @store_shape(inout "x" %x: !tile.view<?x?xf16>) {
  %i = arith.constant 0 : i64
  %w = sched.window %x[%i, %i] axes [0, 1] bounds [] [] [] : !tile.view<?x?xf16> -> !window
  %t = arith.constant dense<0.0> : tensor<8x8xf16>
  // expected-error @below {{moves 'tensor<8x8xf16>' where}}
  sched.store %t, %w : tensor<8x8xf16>, !window
}

tile.kernel @staged_store_shape(inout "x" %x: !tile.view<?x?xf16>) {
  %i = arith.constant 0 : i64
  %w = sched.window %x[%i, %i] axes [0, 1] bounds [] [] [] : !tile.view<?x?xf16> -> !window
  %scratch = sched.alloc 512 : !sched.scratch
  %t = arith.constant dense<0.0> : tensor<8x8xf16>
  // expected-error @below {{moves 'tensor<8x8xf16>' where}}
  sched.staged_store tma %t, %w through %scratch pieces 32 : tensor<8x8xf16>, !window, !sched.scratch
}

tile.kernel @smem_store_shape() {
  %a = sched.alloc 2048 : !buffer
  %t = arith.constant dense<0.0> : tensor<8x8xf16>
  // expected-error @below {{moves 'tensor<8x8xf16>' where}}
  sched.smem_store %t, %a : tensor<8x8xf16>, !buffer
}

tile.kernel @transpose() {
  %b = sched.alloc 512 : !square
  // expected-error @below {{must exchange the axes of both the tile and its layout}}
  %r = sched.transpose %b : !square -> !square
}

tile.kernel @write_factors() {
  %i = arith.constant 0 : i64
  %scratch = sched.alloc 512 : !sched.scratch
  %t = arith.constant dense<0.0> : tensor<8x8xf16>
  // expected-error @below {{needs one factor for each axis of its tile}}
  sched.write %t, %scratch[%i] [1] : tensor<8x8xf16>
}

tile.kernel @read_factors() {
  %i = arith.constant 0 : i64
  %scratch = sched.alloc 512 : !sched.scratch
  // expected-error @below {{needs one factor for each axis of its tile}}
  %r = sched.read %scratch[%i] [1] : tensor<8x8xf16>
}

tile.kernel @mask_factors() {
  %i = arith.constant 0 : i64
  // expected-error @below {{needs one factor for each axis of its tile}}
  %r = sched.mask [1] le %i : tensor<8x8xi1>
}

tile.kernel @mma_shapes() {
  %a = sched.alloc 2048 : !buffer
  // expected-error @below {{multiplies M×K by K×N into M×N}}
  %r = sched.mma %a, %a : !buffer, !buffer -> !pending
}

tile.kernel @swapped_mma_shapes() {
  %a = sched.alloc 2048 : !buffer
  %b = sched.alloc 512 : !square
  // expected-error @below {{multiplies M×K by K×N into M×N}}
  %r = sched.mma swapped %a, %b : !buffer, !square -> !pending
}

tile.kernel @accumulator() {
  %a = sched.alloc 2048 : !buffer
  %b = sched.alloc 512 : !square
  %t = arith.constant dense<0.0> : tensor<8x8xf16>
  // expected-error @below {{accumulates in place}}
  %r = sched.mma %a, %b, %t : !buffer, !square, tensor<8x8xf16> -> !pending
}

tile.kernel @convert_shape() {
  %t = arith.constant dense<0.0> : tensor<8x8xf16>
  // expected-error @below {{moves 'tensor<8x8xf16>' where 'tensor<64xf16>' belongs}}
  %r = sched.convert %t : tensor<8x8xf16> -> tensor<64xf16>
}

tile.kernel @reinterpret_layouts() {
  %t = arith.constant dense<0.0> : tensor<8x8xf16>
  // expected-error @below {{needs tiles with layouts}}
  %r = sched.reinterpret %t [0] : tensor<8x8xf16> -> tensor<8x8xf16>
}

tile.kernel @reinterpret_picks() {
  %s = tile.iota 0 : !spread
  // expected-error @below {{must pick one source value for each value of its result}}
  %r = sched.reinterpret %s [0, 2] : !spread -> !spread
}

tile.kernel @partial_reduce() {
  %s = tile.iota 0 : !spread
  // expected-error @below {{must leave each partial result with the threads that computed it}}
  %r = sched.partial_reduce sum %s axis 0 : !spread -> !spread
}

tile.kernel @two_engines(inout "x" %x: !tile.view<?x?xf16>) {
  %i = arith.constant 0 : i64
  %w = sched.window %x[%i, %i] axes [0, 1] bounds [] [] [] : !tile.view<?x?xf16> -> !window
  %channel = sched.channel "a" stages 2 [!buffer]
  %slot = sched.acquire %channel
  // expected-error @below {{is either by TMA or by cp.async}}
  sched.copy tma async %w to %channel[%slot][0] : !window
}

tile.kernel @picks_by_tma(inout "x" %x: !tile.view<?x?xf16>) {
  %i = arith.constant 0 : i64
  %w = sched.window %x[%i, %i] axes [0, 1] bounds [] [] [] : !tile.view<?x?xf16> -> !window
  %channel = sched.channel "a" stages 2 [!buffer]
  %slot = sched.acquire %channel
  %rows = tile.iota 0 : tensor<64xi64>
  // expected-error @below {{can pick rows only by cp.async}}
  sched.copy tma %w to %channel[%slot][0] picks [0](%rows : tensor<64xi64>) : !window
}

tile.kernel @picked_axes(inout "x" %x: !tile.view<?x?xf16>) {
  %i = arith.constant 0 : i64
  %w = sched.window %x[%i, %i] axes [0, 1] bounds [] [] [] : !tile.view<?x?xf16> -> !window
  %channel = sched.channel "a" stages 2 [!buffer]
  %slot = sched.acquire %channel
  %rows = tile.iota 0 : tensor<64xi64>
  // expected-error @below {{with a tile for each picked axis}}
  sched.copy async %w to %channel[%slot][0] picks [0, 1](%rows : tensor<64xi64>) : !window
}

tile.kernel @smem_load_source() {
  %a = sched.alloc 2048 : !buffer
  // expected-error @below {{needs the direct result of a sched.slot_buffer}}
  %r = sched.smem_load %a : !buffer -> tensor<64x16xf16>
}

tile.kernel @smem_load_shape() {
  %channel = sched.channel "a" stages 2 [!buffer]
  %slot = sched.wait %channel
  %a = sched.slot_buffer %channel[%slot][0] : !buffer
  // expected-error @below {{moves 'tensor<8x8xf16>' where 'tensor<64x16xf16>' belongs}}
  %r = sched.smem_load %a : !buffer -> tensor<8x8xf16>
}

tile.kernel @warp_all_type() {
  %t = arith.constant dense<0.0> : tensor<8x8xf16>
  // expected-error @below {{must be statically shaped tensor of 1-bit signless integer values}}
  %r = sched.warp_all %t : tensor<8x8xf16>
}

tile.kernel @take_outside() {
  %taken = arith.constant true
  // expected-error @below {{expects parent op to be one of 'sched.find, sched.count'}}
  sched.take %taken
}

// -----

// expected-error @below {{needs some of its replica's warps}}
sched.warp_range consumer from 0 warps 4 {
  sched.sync
}

// -----

sched.role consumer replicas 1 warpgroups 1 {
  // expected-error @below {{needs some of its replica's warps}}
  sched.warp_range consumer from 4 warps 4 {
    sched.sync
  }
}
