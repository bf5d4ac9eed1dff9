// Forcing a version that the chip lacks says why, and what to use.
// RUN: dotptx-opt %s --select-mma='arch=120 force-mma=5' --verify-diagnostics

tt.func @f16(%a: tensor<128x32xf16>, %b: tensor<32x128xf16>, %c: tensor<128x128xf32>) {
  // expected-error @below {{MMA version 5 cannot be forced: sm_120a has no tensor memory and no tcgen05; use version 2, mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32}}
  %d = tt.dot %a, %b, %c : tensor<128x32xf16> * tensor<32x128xf16> -> tensor<128x128xf32>
  tt.return
}
