// A spelled-out sm_90 is not sm_90a.
// RUN: dotptx-opt %s --select-mma='arch=sm_90 remarks' --verify-diagnostics

tt.func @f16(%a: tensor<64x32xf16>, %b: tensor<32x64xf16>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{MMA version 3 not used: wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 needs sm_90a; the target is sm_90}}
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32}}
  // expected-remark @below {{compile for sm_90a}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf16> * tensor<32x64xf16> -> tensor<64x64xf32>
  tt.return
}
