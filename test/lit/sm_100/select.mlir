// Data-centre Blackwell prefers tcgen05, with block scales in hardware.
// RUN: dotptx-opt %s --select-mma='arch=100 remarks' --verify-diagnostics

tt.func @f16(%a: tensor<128x32xf16>, %b: tensor<32x128xf16>, %c: tensor<128x128xf32>) {
  // expected-remark @below {{MMA version 5: tcgen05.mma.cta_group::1.kind::f16}}
  %d = tt.dot %a, %b, %c : tensor<128x32xf16> * tensor<32x128xf16> -> tensor<128x128xf32>
  tt.return
}

tt.func @int8(%a: tensor<128x32xi8>, %b: tensor<32x128xi8>, %c: tensor<128x128xi32>) {
  // expected-remark @below {{MMA version 5: tcgen05.mma.cta_group::1.kind::i8}}
  %d = tt.dot %a, %b, %c : tensor<128x32xi8> * tensor<32x128xi8> -> tensor<128x128xi32>
  tt.return
}

tt.func @skinny(%a: tensor<32x32xf16>, %b: tensor<32x64xf16>, %c: tensor<32x64xf32>) {
  // expected-remark @below {{MMA version 5 not used: M is 32; tcgen05 needs a multiple of 64}}
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32}}
  // expected-remark @below {{M = 64 would get version 5 (tcgen05.mma.cta_group::1.kind::f16)}}
  %d = tt.dot %a, %b, %c : tensor<32x32xf16> * tensor<32x64xf16> -> tensor<32x64xf32>
  tt.return
}

tt.func @too_wide(%a: tensor<256x16xf16>, %b: tensor<16x512xf16>, %c: tensor<256x512xf32>) {
  // expected-remark @below {{MMA version 5 not used: the accumulator needs 1024 columns of tensor memory; tcgen05 has 512}}
  // expected-remark @below {{N = 256 would get version 5}}
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32}}
  %d = tt.dot %a, %b, %c : tensor<256x16xf16> * tensor<16x512xf16> -> tensor<256x512xf32>
  tt.return
}

tt.func @mxfp4(%a: tensor<128x64xi8>, %b: tensor<64x128xi8>, %s: tensor<128x4xi8>, %c: tensor<128x128xf32>) {
  // expected-remark @below {{MMA version 5: tcgen05.mma.cta_group::1.kind::mxf4.block_scale.block32}}
  %d = tt.dot_scaled %a scale %s, %b scale %s, %c lhs = e2m1 rhs = e2m1 {fastMath = false}
      : tensor<128x64xi8>, tensor<128x4xi8> * tensor<64x128xi8>, tensor<128x4xi8> -> tensor<128x128xf32>
  tt.return
}

tt.func @nvfp4(%a: tensor<128x64xi8>, %b: tensor<64x128xi8>, %s: tensor<128x8xf8E4M3FN>, %c: tensor<128x128xf32>) {
  // expected-remark @below {{MMA version 5: tcgen05.mma.cta_group::1.kind::mxf4nvf4.block_scale.block16}}
  %d = tt.dot_scaled %a scale %s, %b scale %s, %c lhs = e2m1 rhs = e2m1 {fastMath = false}
      : tensor<128x64xi8>, tensor<128x8xf8E4M3FN> * tensor<64x128xi8>, tensor<128x8xf8E4M3FN> -> tensor<128x128xf32>
  tt.return
}

tt.func @mixed(%a: tensor<128x128xf8E4M3FN>, %b: tensor<64x128xi8>, %s: tensor<128x4xi8>, %c: tensor<128x128xf32>) {
  // expected-remark @below {{e2m1 widened exactly to e4m3}}
  // expected-remark @below {{MMA version 5: tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale.block32}}
  %d = tt.dot_scaled %a scale %s, %b scale %s, %c lhs = e4m3 rhs = e2m1 {fastMath = false}
      : tensor<128x128xf8E4M3FN>, tensor<128x4xi8> * tensor<64x128xi8>, tensor<128x4xi8> -> tensor<128x128xf32>
  tt.return
}

tt.func @short_mxfp8(%a: tensor<64x64xf8E4M3FN>, %b: tensor<64x64xf8E4M3FN>, %s: tensor<64x2xi8>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{e4m3 widened to bf16 and multiplied by the scales: M is 64; block-scaled tcgen05 needs a multiple of 128}}
  // expected-remark @below {{MMA version 5: tcgen05.mma.cta_group::1.kind::f16}}
  // expected-remark @below {{M = 128 would get version 5 (tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale.block32)}}
  %d = tt.dot_scaled %a scale %s, %b scale %s, %c lhs = e4m3 rhs = e4m3 {fastMath = false}
      : tensor<64x64xf8E4M3FN>, tensor<64x2xi8> * tensor<64x64xf8E4M3FN>, tensor<64x2xi8> -> tensor<64x64xf32>
  tt.return
}
