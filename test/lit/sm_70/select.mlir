// Volta has tensor cores for f16 only; what fits f16 exactly is widened to it.
// RUN: dotptx-opt %s --select-mma='arch=70 remarks' --verify-diagnostics

tt.func @f16(%a: tensor<64x32xf16>, %b: tensor<32x64xf16>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{MMA version 1: mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf16> * tensor<32x64xf16> -> tensor<64x64xf32>
  tt.return
}

tt.func @e4m3(%a: tensor<64x32xf8E4M3FN>, %b: tensor<32x64xf8E4M3FN>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{e4m3 widened exactly to f16: mma.sync.m8n8k4 on sm_70 has no form for e4m3 x e4m3}}
  // expected-remark @below {{MMA version 1: mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf8E4M3FN> * tensor<32x64xf8E4M3FN> -> tensor<64x64xf32>
  tt.return
}

tt.func @int8(%a: tensor<64x32xi8>, %b: tensor<32x64xi8>, %c: tensor<64x64xi32>) {
  // expected-remark @below {{s8 widened exactly to f16, and each dot's exact f32 sum added as s32: mma.sync.m8n8k4 on sm_70 has no form for s8 x s8}}
  // expected-remark @below {{MMA version 1: mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32}}
  %d = tt.dot %a, %b, %c : tensor<64x32xi8> * tensor<32x64xi8> -> tensor<64x64xi32>
  tt.return
}

tt.func @bf16(%a: tensor<64x32xbf16>, %b: tensor<32x64xbf16>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{MMA version 1 not used: mma.sync.m8n8k4 on sm_70 has no form for bf16 x bf16}}
  // expected-remark @below {{MMA version 0: fma}}
  %d = tt.dot %a, %b, %c : tensor<64x32xbf16> * tensor<32x64xbf16> -> tensor<64x64xf32>
  tt.return
}
