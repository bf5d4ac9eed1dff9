// What the later passes could not handle is refused here, at its place.
// RUN: dotptx-opt %s --import=arch=80 --split-input-file --verify-diagnostics

// expected-error @below {{there is no kernel}}
module {
}

// -----

// expected-error @below {{the module has several kernels, so name one of: first second}}
module {
  tt.func public @first() {
    tt.return
  }
  tt.func public @second() {
    tt.return
  }
}

// -----

// expected-error @below {{parameter 0 is a tensor}}
tt.func public @kernel(%x: tensor<8xf32>) {
  tt.return
}

// -----

// expected-error @below {{its shape (i32) and strides (i64) must follow it}}
tt.func public @kernel(%d: !tt.tensordesc<8x8xf32>, %rows: i32) {
  tt.return
}

// -----

tt.func public @kernel(%x: f32) {
  // expected-error @below {{the op 'math.acosh' is not supported}}
  %y = math.acosh %x : f32
  tt.return
}

// -----

tt.func public @kernel() {
  // expected-error @below {{must have the same value in every element}}
  %y = arith.constant dense<[1, 2]> : tensor<2xi32>
  tt.return
}

// -----

tt.func public @kernel(%p: !tt.ptr<i8>, %x: i8) {
  // expected-error @below {{this atomic operation does not exist for i8}}
  %y = tt.atomic_rmw add, relaxed, gpu, %p, %x : (!tt.ptr<i8>, i8) -> i8
  tt.return
}

// -----

tt.func public @kernel(%p: !tt.ptr<i32>) {
  %x = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %y = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    // expected-error @below {{'tt.store' cannot be used in a combining function}}
    tt.store %p, %a : !tt.ptr<i32>
    tt.reduce.return %b : i32
  }) : (tensor<8xi32>) -> i32
  tt.return
}

// -----

tt.func public @kernel(%p: !tt.ptr<f32>) {
  // expected-error @below {{the attribute 'tile.scratch' is the compiler's own}}
  %x = tt.load %p {tile.scratch = 0 : i64} : !tt.ptr<f32>
  tt.return
}

// -----

// expected-error @below {{the attribute 'tile.paired' is the compiler's own}}
tt.func public @kernel() attributes {tile.paired} {
  tt.return
}
