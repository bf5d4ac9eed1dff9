// RUN: dotptx-opt %s --import=arch=80 --assign-layouts --split-input-file --mlir-print-local-scope | FileCheck %s

// A thread takes 16 bytes, and its neighbour the next 16. The addresses are computed in that layout.
// CHECK-LABEL: @aligned
// CHECK: tile.materialize
// CHECK: tt.load {{.*}} #tile.layout<reg = [1, 2], lane = [4, 8, 16, 32, 64], warp = [128, 256]>>
// CHECK-NOT: tile.convert
tt.func public @aligned(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %i = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %base = tt.splat %x : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
  %p = tt.addptr %base, %i : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
  %v = tt.load %p : tensor<512x!tt.ptr<f32>>
  %w = arith.negf %v : tensor<512xf32>
  tt.store %p, %w : tensor<512x!tt.ptr<f32>>
  tt.return
}

// -----

// With no promise of alignment, lanes take neighbouring elements.
// CHECK-LABEL: @unaligned
// CHECK: tt.load {{.*}} lane = [1, 2, 4, 8, 16]
tt.func public @unaligned(%x: !tt.ptr<f32>) {
  %i = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %base = tt.splat %x : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
  %p = tt.addptr %base, %i : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
  %v = tt.load %p : tensor<512x!tt.ptr<f32>>
  %w = arith.negf %v : tensor<512xf32>
  tt.store %p, %w : tensor<512x!tt.ptr<f32>>
  tt.return
}

// -----

// A transpose between two coalesced accesses costs one conversion, made where the values are narrowest.
// CHECK-LABEL: @transposed
// CHECK-NOT: tile.convert
// CHECK: arith.truncf
// CHECK: tile.convert {{.*}}xf16
// CHECK-NOT: tile.convert
tt.func public @transposed(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f16> {tt.divisibility = 16 : i32}) {
  %i = tt.make_range {start = 0 : i32, end = 16384 : i32} : tensor<16384xi32>
  %square = tt.reshape %i : tensor<16384xi32> -> tensor<128x128xi32>
  %x_base = tt.splat %x : !tt.ptr<f32> -> tensor<128x128x!tt.ptr<f32>>
  %y_base = tt.splat %y : !tt.ptr<f16> -> tensor<128x128x!tt.ptr<f16>>
  %from = tt.addptr %x_base, %square : tensor<128x128x!tt.ptr<f32>>, tensor<128x128xi32>
  %to = tt.addptr %y_base, %square : tensor<128x128x!tt.ptr<f16>>, tensor<128x128xi32>
  %v = tt.load %from : tensor<128x128x!tt.ptr<f32>>
  %t = tt.trans %v {order = array<i32: 1, 0>} : tensor<128x128xf32> -> tensor<128x128xf32>
  %h = arith.truncf %t : tensor<128x128xf32> to tensor<128x128xf16>
  tt.store %to, %h : tensor<128x128x!tt.ptr<f16>>
  tt.return
}
