// wgmma needs a whole warpgroup.
// RUN: dotptx-opt %s --select-mma='arch=90 num-warps=2 remarks' --verify-diagnostics

tt.func @f16(%a: tensor<64x32xf16>, %b: tensor<32x64xf16>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{MMA version 3 not used: num_warps is 2; wgmma needs a multiple of 4}}
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32}}
  // expected-remark @below {{num_warps = 4 would get version 3 (wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16)}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf16> * tensor<32x64xf16> -> tensor<64x64xf32>
  tt.return
}
