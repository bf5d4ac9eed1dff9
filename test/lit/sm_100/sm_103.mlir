// 10.3 has tcgen05, but not for integers.
// RUN: dotptx-opt %s --select-mma='arch=103 remarks' --verify-diagnostics

tt.func @int8(%a: tensor<128x32xi8>, %b: tensor<32x128xi8>, %c: tensor<128x128xi32>) {
  // expected-remark @below {{MMA version 5 not used: tcgen05 on sm_103a has no form for s8 x s8}}
  // expected-remark @below {{MMA version 2: mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32}}
  %d = tt.dot %a, %b, %c : tensor<128x32xi8> * tensor<32x128xi8> -> tensor<128x128xi32>
  tt.return
}
