// 10.7 has more tensor memory and more formats of scales, and no tcgen05 for integers.
// RUN: dotptx-opt %s --split-input-file --select-mma='arch=107' | FileCheck %s
// RUN: dotptx-opt %s --split-input-file --select-mma='arch=100' | FileCheck %s --check-prefix=B200

// CHECK-LABEL: @fp8
// CHECK: tile.form = "v5.fp8.k64"
// CHECK: tile.form = "v5.fp8"
// B200-LABEL: @fp8
// B200-COUNT-2: tile.form = "v5.fp8"
tt.func @fp8(%a: tensor<128x64xf8E4M3FN>, %short: tensor<64x64xf8E4M3FN>, %b: tensor<64x128xf8E4M3FN>,
             %c: tensor<128x128xf32>, %d: tensor<64x128xf32>) {
  %0 = tt.dot %a, %b, %c : tensor<128x64xf8E4M3FN> * tensor<64x128xf8E4M3FN> -> tensor<128x128xf32>
  %1 = tt.dot %short, %b, %d : tensor<64x64xf8E4M3FN> * tensor<64x128xf8E4M3FN> -> tensor<64x128xf32>
  tt.return
}

// -----

// CHECK-LABEL: @scales
// CHECK: tile.form = "v5.fp4.ue5m3.k128"
// CHECK: tile.form = "v5.nvfp4.block32.k128"
// B200-LABEL: @scales
// B200: tile.form = "v5.mxfp4.block16"
// B200: tile.form = "v5.f16"
tt.func @scales(%a: tensor<128x64xi8>, %b: tensor<64x128xi8>, %bytes: tensor<128x8xi8>,
                %floats: tensor<128x4xf8E4M3FN>, %c: tensor<128x128xf32>) {
  %0 = tt.dot_scaled %a scale %bytes, %b scale %bytes, %c lhs = e2m1 rhs = e2m1 {fastMath = false}
      : tensor<128x64xi8>, tensor<128x8xi8> * tensor<64x128xi8>, tensor<128x8xi8> -> tensor<128x128xf32>
  %1 = tt.dot_scaled %a scale %floats, %b scale %floats, %c lhs = e2m1 rhs = e2m1 {fastMath = false}
      : tensor<128x64xi8>, tensor<128x4xf8E4M3FN> * tensor<64x128xi8>, tensor<128x4xf8E4M3FN> -> tensor<128x128xf32>
  tt.return
}

// -----

// CHECK-LABEL: @large
// CHECK: tile.form = "v5.mxfp4.k128"
// B200-LABEL: @large
// B200: tile.form = "v5.bf16"
tt.func @large(%a: tensor<256x64xi8>, %b: tensor<64x256xi8>, %scales: tensor<256x4xi8>, %c: tensor<256x256xf32>) {
  %0 = tt.dot_scaled %a scale %scales, %b scale %scales, %c lhs = e2m1 rhs = e2m1 {fastMath = false}
      : tensor<256x64xi8>, tensor<256x4xi8> * tensor<64x256xi8>, tensor<256x4xi8> -> tensor<256x256xf32>
  tt.return
}

// -----

// CHECK-LABEL: @int8
// CHECK: tile.form = "v2.s8.k32"
// B200-LABEL: @int8
tt.func @int8(%a: tensor<128x32xi8>, %b: tensor<32x128xi8>, %c: tensor<128x128xi32>) {
  %0 = tt.dot %a, %b, %c : tensor<128x32xi8> * tensor<32x128xi8> -> tensor<128x128xi32>
  tt.return
}
