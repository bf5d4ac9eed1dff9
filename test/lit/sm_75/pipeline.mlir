// sm_75 has no cp.async, so the operands run one trip ahead in registers, and the loop carries them.
// DEFINE: %{passes} = --split-program --split-pointers --select-mma --stage --assign-layouts --pipeline
// DEFINE: %{pointers} = dotptx-opt %S/../Inputs/matmul.mlir
// RUN: %{pointers} --import='arch=75 num-warps=8 disable=prefetch-fragments' %{passes} \
// RUN:   | FileCheck %s --implicit-check-not=tile.token

// CHECK-COUNT-2: tt.load
// CHECK: scf.for {{.*}}tensor<128x64xf16, {{.*}}tensor<64x128xf16,
// CHECK-COUNT-2: tile.write
// CHECK-COUNT-2: tt.load
// CHECK: tile.mma
// CHECK: scf.yield

// A block that has its SM to itself writes the next tiles, and reads their first fragments, before its last MMA.
// RUN: %{pointers} --import='arch=75 num-warps=8' %{passes} | FileCheck %s --check-prefix=EARLY
// EARLY-COUNT-2: tile.write
// EARLY: scf.for
// EARLY-COUNT-2: tt.load
// EARLY: tile.mma
// EARLY-COUNT-2: tile.write
// EARLY-COUNT-2: tile.part {{.*}}now
// EARLY-NEXT: tile.mma

// With one stage they are loaded on their own trip.
// RUN: %{pointers} --import='arch=75 num-warps=8 num-stages=1' %{passes} | FileCheck %s --check-prefix=ONE
// ONE-NOT: tt.load
// ONE: scf.for
// ONE: tt.load
