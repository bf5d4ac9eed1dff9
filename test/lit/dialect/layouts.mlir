// Any tensor of a tt op may have its own layout, and reads back as it was printed.
// RUN: dotptx-opt %s | dotptx-opt | FileCheck %s

// CHECK-DAG: #[[ROWS:.*]] = #tile.layout<reg = [], lane = [1, 2, 4, 8, 16], warp = [32]>
// CHECK-DAG: #[[PAIRS:.*]] = #tile.layout<reg = [1], lane = [2, 4, 8, 16, 32], warp = [0]>
#rows = #tile.layout<reg = [], lane = [1, 2, 4, 8, 16], warp = [32]>
#pairs = #tile.layout<reg = [1], lane = [2, 4, 8, 16, 32], warp = [0]>

tt.func @kernel(%p: tensor<64x!tt.ptr<f32>, #rows>) {
  // CHECK: tt.load %arg0 : tensor<64x!tt.ptr<f32>, #[[ROWS]]>
  %same = tt.load %p : tensor<64x!tt.ptr<f32>, #rows>
  // CHECK: "tt.load"(%arg0) {{.*}} -> tensor<64xf32, #[[PAIRS]]>
  %other = "tt.load"(%p) <{operandSegmentSizes = array<i32: 1, 0, 0>}>
      : (tensor<64x!tt.ptr<f32>, #rows>) -> tensor<64xf32, #pairs>
  // CHECK: tt.reshape {{.*}} -> tensor<8x8xf32, #[[PAIRS]]>
  %square = tt.reshape %same : tensor<64xf32, #rows> -> tensor<8x8xf32, #pairs>
  tt.return
}
