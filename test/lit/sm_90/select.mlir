// Hopper prefers wgmma, and says why a dot misses it and what would reach it.
// RUN: dotptx-opt %s --select-mma='arch=90 remarks' --verify-diagnostics

tt.func @f16(%a: tensor<64x32xf16>, %b: tensor<32x128xf16>, %c: tensor<64x128xf32>) {
  // expected-remark @below {{MMA version 3: wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf16> * tensor<32x128xf16> -> tensor<64x128xf32>
  tt.return
}

tt.func @skinny(%a: tensor<16x32xf16>, %b: tensor<32x64xf16>, %c: tensor<16x64xf32>) {
  // expected-remark @below {{MMA version 3 not used: M is 16; wgmma needs a multiple of 64}}
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32}}
  // expected-remark @below {{M = 64 would get version 3 (wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16)}}
  %d = tt.dot %a, %b, %c : tensor<16x32xf16> * tensor<32x64xf16> -> tensor<16x64xf32>
  tt.return
}

tt.func @batched(%a: tensor<2x64x32xf16>, %b: tensor<2x32x64xf16>, %c: tensor<2x64x64xf32>) {
  // expected-remark @below {{MMA version 3 not used: the dot is batched; wgmma takes one matrix at a time}}
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32}}
  %d = tt.dot %a, %b, %c : tensor<2x64x32xf16> * tensor<2x32x64xf16> -> tensor<2x64x64xf32>
  tt.return
}

tt.func @f64(%a: tensor<64x32xf64>, %b: tensor<32x64xf64>, %c: tensor<64x64xf64>) {
  // expected-remark @below {{MMA version 3 not used: wgmma on sm_90a has no form for f64 x f64}}
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf64> * tensor<32x64xf64> -> tensor<64x64xf64>
  tt.return
}

tt.func @precise_fp8(%a: tensor<64x64xf8E4M3FN>, %b: tensor<64x64xf8E4M3FN>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{e4m3 widened exactly to f16: max_num_imprecise_acc is 0, and fp8 wgmma sums all of K in less than f32}}
  // expected-remark @below {{MMA version 3: wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16}}
  %d = tt.dot %a, %b, %c : tensor<64x64xf8E4M3FN> * tensor<64x64xf8E4M3FN> -> tensor<64x64xf32>
  tt.return
}

tt.func @imprecise_fp8(%a: tensor<64x64xf8E4M3FN>, %b: tensor<64x64xf8E4M3FN>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{MMA version 3: wgmma.mma_async.sync.aligned.m64n64k32.f32.e4m3.e4m3}}
  %d = tt.dot %a, %b, %c {maxNumImpreciseAcc = 1024 : i32} : tensor<64x64xf8E4M3FN> * tensor<64x64xf8E4M3FN> -> tensor<64x64xf32>
  tt.return
}
