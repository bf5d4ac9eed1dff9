// Malformed TTIR stops at the parser or a verifier, with a located error.
// RUN: dotptx-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{each dimension must be a power of two}}
tt.func private @f(%p: !tt.ptr<tensor<9xf32>>)

// -----

// expected-error @below {{cannot point to}}
tt.func private @f(%p: !tt.ptr<f8E4M3FNUZ>)

// -----

// expected-error @below {{each dimension must be a power of two}}
tt.func private @f(%d: !tt.tensordesc<8x24xf32>)

// -----

// expected-error @below {{at most 5 dimensions}}
tt.func private @f(%d: !tt.tensordesc<1x1x1x1x1x8xf32>)

// -----

tt.func @f(%x: f32) {
  // expected-error @below {{each dimension must be a power of two}}
  %y = tt.splat %x : f32 -> tensor<24xf32>
  tt.return
}

// -----

tt.func @f(%x: f32) {
  // expected-error @below {{each dimension must be a power of two}}
  %y = tt.splat %x : f32 -> tensor<?xf32>
  tt.return
}

// -----

tt.func @f(%x: f32) {
  // expected-error @below {{at most 1048576 elements}}
  %y = tt.splat %x : f32 -> tensor<2048x1024xf32>
  tt.return
}

// -----

tt.func @f(%x: f32) {
  // expected-error @below {{the encoding is unknown}}
  %y = tt.splat %x : f32 -> tensor<8xf32, "blocked">
  tt.return
}

// -----

tt.func @f(%x: f32) {
  // expected-error @below {{one element type}}
  %y = tt.splat %x : f32 -> tensor<8xf16>
  tt.return
}

// -----

tt.func @f() {
  // expected-error @below {{result must have shape [8]}}
  %y = tt.make_range {start = 4 : i32, end = 12 : i32} : tensor<16xi32>
  tt.return
}

// -----

tt.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{needs a tensor of one element}}
  %y = tt.unsplat %x : tensor<8xf32>
  tt.return
}

// -----

tt.func @f(%x: tensor<2x8xf32>) {
  // expected-error @below {{can only grow dimensions of size 1}}
  %y = tt.broadcast %x : tensor<2x8xf32> -> tensor<4x8xf32>
  tt.return
}

// -----

tt.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{axis -1 is out of range}}
  %y = tt.expand_dims %x {axis = -1 : i32} : tensor<8xf32> -> tensor<8x1xf32>
  tt.return
}

// -----

tt.func @f(%x: tensor<8x8xf32>) {
  // expected-error @below {{must be a permutation}}
  %y = tt.trans %x {order = array<i32: 1, 1>} : tensor<8x8xf32> -> tensor<8x8xf32>
  tt.return
}

// -----

tt.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{must keep the number of elements}}
  %y = tt.reshape %x : tensor<8xf32> -> tensor<4x4xf32>
  tt.return
}

// -----

tt.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{result must have shape [8, 2]}}
  %y = tt.join %x, %x : tensor<8xf32> -> tensor<2x8xf32>
  tt.return
}

// -----

tt.func @f(%x: tensor<8x4xf32>) {
  // expected-error @below {{source must have shape [8, 2]}}
  %y:2 = tt.split %x : tensor<8x4xf32> -> tensor<8xf32>
  tt.return
}

// -----

tt.func @f(%x: tensor<8x4xf32>, %i: tensor<2x2xi32>) {
  // expected-error @below {{indices must have shape [2, 4]}}
  %y = tt.gather %x[%i] {axis = 0 : i32} : (tensor<8x4xf32>, tensor<2x2xi32>) -> tensor<2x2xf32>
  tt.return
}

// -----

tt.func @f(%x: f32) {
  // expected-error @below {{numbers of one width}}
  %y = tt.bitcast %x : f32 -> i16
  tt.return
}

// -----

tt.func @f(%x: f32) {
  // expected-error @below {{needs a rounding mode}}
  %y = tt.fp_to_fp %x : f32 -> f8E5M2
  tt.return
}

// -----

tt.func @f(%p: !tt.ptr<f32>, %i: tensor<8xi32>) {
  // expected-error @below {{have one shape}}
  %q = tt.addptr %p, %i : !tt.ptr<f32>, tensor<8xi32>
  tt.return
}

// -----

tt.func @f(%p: !tt.ptr<f32>) {
  // expected-error @below {{unknown cacheModifier 'fast'}}
  %y = tt.load %p cacheModifier = fast : !tt.ptr<f32>
  tt.return
}

// -----

tt.func @f(%p: !tt.ptr<f32>) {
  // expected-error @below {{result has the shape and pointee type of ptr}}
  %y = "tt.load"(%p) <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (!tt.ptr<f32>) -> f16
  tt.return
}

// -----

tt.func @f(%m: i1) {
  // expected-error @below {{no required operand is missing}}
  %y = "tt.load"(%m) <{operandSegmentSizes = array<i32: 0, 1, 0>}> : (i1) -> f32
  tt.return
}

// -----

tt.func @f(%p: !tt.ptr<f32>, %x: f32) {
  // expected-error @below {{cannot apply xor}}
  %y = tt.atomic_rmw xor, relaxed, gpu, %p, %x : (!tt.ptr<f32>, f32) -> f32
  tt.return
}

// -----

tt.func @f(%p: !tt.ptr<f32>) {
  // expected-error @below {{must be relaxed or acquire}}
  %y = tt.atomic_load release, gpu, %p : (!tt.ptr<f32>) -> f32
  tt.return
}

// -----

tt.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{axis 1 is out of range}}
  %y = "tt.reduce"(%x) <{axis = 1 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    tt.reduce.return %a : f32
  }) : (tensor<8xf32>) -> f32
  tt.return
}

// -----

tt.func @f(%x: tensor<8x4xf32>) {
  // expected-error @below {{results must be}}
  %y = "tt.reduce"(%x) <{axis = 1 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    tt.reduce.return %a : f32
  }) : (tensor<8x4xf32>) -> tensor<4xf32>
  tt.return
}

// -----

tt.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{region arguments must be}}
  %y = "tt.scan"(%x) <{axis = 0 : i32, reverse = false}> ({
  ^bb0(%a: f32):
    tt.scan.return %a : f32
  }) : (tensor<8xf32>) -> tensor<8xf32>
  tt.return
}

// -----

tt.func @f(%a: tensor<8x4xf32>, %c: tensor<8x8xf32>) {
  // expected-error @below {{cannot multiply shapes [8, 4] and [8, 4]}}
  %d = tt.dot %a, %a, %c : tensor<8x4xf32> * tensor<8x4xf32> -> tensor<8x8xf32>
  tt.return
}

// -----

tt.func @f(%a: tensor<8x8xi8>, %c: tensor<8x8xf32>) {
  // expected-error @below {{cannot multiply 'i8' by 'i8' into 'f32'}}
  %d = tt.dot %a, %a, %c : tensor<8x8xi8> * tensor<8x8xi8> -> tensor<8x8xf32>
  tt.return
}

// -----

tt.func @f(%a: tensor<64x64xf8E5M2>, %s: tensor<64x8xi8>, %c: tensor<64x64xf32>) {
  // expected-error @below {{lhs scale must have shape [64, 2]}}
  %d = tt.dot_scaled %a scale %s, %a, %c lhs = e5m2 rhs = e5m2 {fastMath = false}
      : tensor<64x64xf8E5M2>, tensor<64x8xi8> * tensor<64x64xf8E5M2> -> tensor<64x64xf32>
  tt.return
}

// -----

tt.func @f(%x: i32) {
  // expected-error @below {{needs 1 output and 1 input constraints}}
  %y = tt.elementwise_inline_asm "mov.b32 $0, $1;" {constraints = "=r,r,r", packed_element = 1 : i32, pure = true} %x : i32 -> i32
  tt.return
}

// -----

tt.func @f(%x: i32) {
  // expected-error @below {{unknown or misplaced constraint 'x'}}
  %y = tt.elementwise_inline_asm "mov.b32 $0, $1;" {constraints = "=r,x", packed_element = 1 : i32, pure = true} %x : i32 -> i32
  tt.return
}

// -----

tt.func @f(%x: i32) {
  // expected-error @below {{names none of its 2 registers}}
  %y = tt.elementwise_inline_asm "mov.b32 $0, $2;" {constraints = "=r,r", packed_element = 1 : i32, pure = true} %x : i32 -> i32
  tt.return
}

// -----

tt.func @f(%d: !tt.tensordesc<8x8xf32>, %i: i32) {
  // expected-error @below {{needs an index for each of 2 dimensions}}
  %y = tt.descriptor_load %d[%i] : !tt.tensordesc<8x8xf32> -> tensor<8x8xf32>
  tt.return
}

// -----

tt.func @f(%d: !tt.tensordesc<8x8xf32>, %i: i32) {
  // expected-error @below {{values must be}}
  %y = tt.descriptor_load %d[%i, %i] : !tt.tensordesc<8x8xf32> -> tensor<4x16xf32>
  tt.return
}

// -----

tt.func @f(%d: !tt.tensordesc<8x8xf32>, %r: tensor<8xi32>, %i: i32) {
  // expected-error @below {{whose block is one row}}
  %y = tt.descriptor_gather %d[%r, %i] : (!tt.tensordesc<8x8xf32>, tensor<8xi32>, i32) -> tensor<8x8xf32>
  tt.return
}

// -----

tt.func @f(%x: i32) {
  // expected-error @below {{isSigned has an entry per value}}
  tt.print "x" {hex = false, isSigned = array<i32>} : %x : i32
  tt.return
}

// -----

tt.func @f() {
  // expected-error @below {{names no function}}
  tt.call @missing() : () -> ()
  tt.return
}

// -----

tt.func @f(%p: !tt.ptr<f32>) {
  // expected-error @below {{attribute 'isVolatile' failed to satisfy constraint}}
  %x = tt.load %p {isVolatile = f32} : !tt.ptr<f32>
  tt.return
}

// -----

tt.func @f(%p: !tt.ptr<tensor<8xf32>>, %x: tensor<8xf32>) {
  // expected-error @below {{attribute 'boundaryCheck' failed to satisfy constraint}}
  tt.store %p, %x {boundaryCheck = [0]} : !tt.ptr<tensor<8xf32>>
  tt.return
}

// -----

tt.func @f(%x: f32) {
  // expected-error @below {{attribute 'fastmath' has a value of the wrong kind}}
  %y = "arith.addf"(%x, %x) <{}> {fastmath = 1} : (f32, f32) -> f32
  tt.return
}
