// Strict mode refuses a widening, and a dot that leaves the tensor cores.
// RUN: dotptx-opt %s --select-mma='arch=80 strict' --split-input-file --verify-diagnostics

tt.func @e4m3(%a: tensor<64x32xf8E4M3FN>, %b: tensor<32x64xf8E4M3FN>, %c: tensor<64x64xf32>) {
  // expected-error @below {{strict mode refuses to fall back to mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32: e4m3 widened exactly to f16: mma.sync on sm_80 has no form for e4m3 x e4m3}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf8E4M3FN> * tensor<32x64xf8E4M3FN> -> tensor<64x64xf32>
  tt.return
}

// -----

tt.func @ieee(%a: tensor<64x32xf32>, %b: tensor<32x64xf32>, %c: tensor<64x64xf32>) {
  // expected-error @below {{strict mode refuses to fall back to fma: input_precision is ieee, and tensor cores would round f32 to tf32}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf32> * tensor<32x64xf32> -> tensor<64x64xf32>
  tt.return
}
