// Some Turing cards have no tensor cores, so FMA can be forced. That is no fallback.
// RUN: dotptx-opt %s --select-mma='arch=75 force-mma=0 strict remarks' --verify-diagnostics

tt.func @f16(%a: tensor<64x32xf16>, %b: tensor<32x64xf16>, %c: tensor<64x64xf32>) {
  // expected-remark @below {{MMA version 2 not used: version 0 was forced}}
  // expected-remark @below {{MMA version 1 not used: version 0 was forced}}
  // expected-remark @below {{MMA version 0: fma}}
  %d = tt.dot %a, %b, %c : tensor<64x32xf16> * tensor<32x64xf16> -> tensor<64x64xf32>
  tt.return
}
