// Turing has a part of version 2.
// RUN: dotptx-opt %s --select-mma='arch=75 remarks' --verify-diagnostics

tt.func @f16(%a: tensor<64x32xf16>, %b: tensor<32x64xf16>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf16> * tensor<32x64xf16> -> tensor<64x64xf32>
  tt.return
}

tt.func @int8(%a: tensor<64x32xi8>, %b: tensor<32x64xi8>, %c: tensor<64x64xi32>) {
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32}}
  %d = tt.dot %a, %b, %c : tensor<64x32xi8> * tensor<32x64xi8> -> tensor<64x64xi32>
  tt.return
}

tt.func @e4m3(%a: tensor<64x32xf8E4M3FN>, %b: tensor<32x64xf8E4M3FN>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{e4m3 widened exactly to f16: mma.sync on sm_75 has no form for e4m3 x e4m3}}
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf8E4M3FN> * tensor<32x64xf8E4M3FN> -> tensor<64x64xf32>
  tt.return
}

tt.func @tf32(%a: tensor<64x32xf32>, %b: tensor<32x64xf32>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{MMA version 2 not used: mma.sync on sm_75 has no form for tf32 x tf32}}
  // expected-remark @below {{MMA version 1 not used: mma.sync.m8n8k4 on sm_75 has no form for tf32 x tf32}}
  // expected-remark @below {{MMA version 0: fma}}
  %d = tt.dot %a, %b, %c, inputPrecision = tf32 : tensor<64x32xf32> * tensor<32x64xf32> -> tensor<64x64xf32>
  tt.return
}
