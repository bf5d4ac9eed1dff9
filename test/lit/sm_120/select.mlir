// Consumer Blackwell has version 2 alone, so it is never told that it missed another.
// RUN: dotptx-opt %s --select-mma='compute-capability=120 remarks' --verify-diagnostics

tt.func @f16(%a: tensor<128x32xf16>, %b: tensor<32x128xf16>, %c: tensor<128x128xf32>) {
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32}}
  %d = tt.dot %a, %b, %c : tensor<128x32xf16> * tensor<32x128xf16> -> tensor<128x128xf32>
  tt.return
}

tt.func @fp8(%a: tensor<64x32xf8E4M3FN>, %b: tensor<32x64xf8E5M2>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{scales of one select the block-scaled form, which is faster and gives the same result}}
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e5m2.f32.ue8m0}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf8E4M3FN> * tensor<32x64xf8E5M2> -> tensor<64x64xf32>
  tt.return
}

tt.func @mxfp4(%a: tensor<64x32xi8>, %b: tensor<32x64xi8>, %s: tensor<64x2xi8>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::2X.f32.e2m1.e2m1.f32.ue8m0}}
  %d = tt.dot_scaled %a scale %s, %b scale %s, %c lhs = e2m1 rhs = e2m1 {fastMath = false}
      : tensor<64x32xi8>, tensor<64x2xi8> * tensor<32x64xi8>, tensor<64x2xi8> -> tensor<64x64xf32>
  tt.return
}

tt.func @nvfp4(%a: tensor<64x32xi8>, %b: tensor<32x64xi8>, %s: tensor<64x4xf8E4M3FN>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3}}
  %d = tt.dot_scaled %a scale %s, %b scale %s, %c lhs = e2m1 rhs = e2m1 {fastMath = false}
      : tensor<64x32xi8>, tensor<64x4xf8E4M3FN> * tensor<32x64xi8>, tensor<64x4xf8E4M3FN> -> tensor<64x64xf32>
  tt.return
}

tt.func @mixed(%a: tensor<64x64xf8E4M3FN>, %b: tensor<32x64xi8>, %s: tensor<64x2xi8>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{e2m1 widened exactly to e4m3}}
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e4m3.f32.ue8m0}}
  %d = tt.dot_scaled %a scale %s, %b scale %s, %c lhs = e4m3 rhs = e2m1 {fastMath = false}
      : tensor<64x64xf8E4M3FN>, tensor<64x2xi8> * tensor<32x64xi8>, tensor<64x2xi8> -> tensor<64x64xf32>
  tt.return
}
