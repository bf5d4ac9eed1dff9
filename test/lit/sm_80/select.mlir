// Ampere has version 2 for every type but fp8.
// RUN: dotptx-opt %s --select-mma='arch=80 remarks' --verify-diagnostics

tt.func @bf16(%a: tensor<64x32xbf16>, %b: tensor<32x64xbf16>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32}}
  %d = tt.dot %a, %b, %c : tensor<64x32xbf16> * tensor<32x64xbf16> -> tensor<64x64xf32>
  tt.return
}

tt.func @tf32x3(%a: tensor<64x32xf32>, %b: tensor<32x64xf32>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{f32 is split into two tf32 parts, for three dots}}
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32}}
  %d = tt.dot %a, %b, %c, inputPrecision = tf32x3 : tensor<64x32xf32> * tensor<32x64xf32> -> tensor<64x64xf32>
  tt.return
}

tt.func @ieee(%a: tensor<64x32xf32>, %b: tensor<32x64xf32>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{MMA version 2 not used: input_precision is ieee, and tensor cores would round f32 to tf32}}
  // expected-remark @below {{MMA version 0: fma}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf32> * tensor<32x64xf32> -> tensor<64x64xf32>
  tt.return
}

tt.func @f64(%a: tensor<64x32xf64>, %b: tensor<32x64xf64>, %c: tensor<64x64xf64>) {
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf64> * tensor<32x64xf64> -> tensor<64x64xf64>
  tt.return
}

tt.func @e4m3(%a: tensor<64x32xf8E4M3FN>, %b: tensor<32x64xf8E4M3FN>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{e4m3 widened exactly to f16: mma.sync on sm_80 has no form for e4m3 x e4m3}}
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf8E4M3FN> * tensor<32x64xf8E4M3FN> -> tensor<64x64xf32>
  tt.return
}

tt.func @mxfp4(%a: tensor<64x32xi8>, %b: tensor<32x64xi8>, %s: tensor<64x2xi8>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{e2m1 widened to bf16 and multiplied by the scales: mma.sync on sm_80 has no form for e2m1 x e2m1 with a ue8m0 scale for each 32}}
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32}}
  %d = tt.dot_scaled %a scale %s, %b scale %s, %c lhs = e2m1 rhs = e2m1 {fastMath = false}
      : tensor<64x32xi8>, tensor<64x2xi8> * tensor<32x64xi8>, tensor<64x2xi8> -> tensor<64x64xf32>
  tt.return
}
