// Each generation gets its operands where it reads them. Space 3 is shared memory, and 6 tensor memory.
// DEFINE: %{stage} = --split-pointers --select-mma --stage
// RUN: dotptx-opt %S/../Inputs/matmul.mlir --import=arch=75 %{stage} | FileCheck %s --check-prefix=TURING
// RUN: dotptx-opt %S/../Inputs/matmul.mlir --import=arch=80 %{stage} | FileCheck %s --check-prefix=AMPERE
// RUN: dotptx-opt %S/../Inputs/matmul.mlir --import=arch=90 %{stage} | FileCheck %s --check-prefix=HOPPER
// RUN: dotptx-opt %S/../Inputs/matmul.mlir --import=arch=100 %{stage} | FileCheck %s --check-prefix=BLACKWELL

// TURING: %[[A:.*]] = tt.load
// TURING: tile.write %{{.*}}, %[[A]]
// TURING: tile.mma {{.*}} : (tensor<128x64xf16>, tensor<64x128xf16>, tensor<128x128xf32>)

// AMPERE-COUNT-2: tile.copy
// AMPERE-COUNT-2: tile.read
// AMPERE: tile.mma {{.*}} : (tensor<128x64xf16>, tensor<64x128xf16>, tensor<128x128xf32>)

// HOPPER-COUNT-2: tile.copy
// HOPPER-NOT: tile.read
// HOPPER: tile.mma {{.*}} : (memref<128x64xf16, 3>, memref<64x128xf16, 3>, tensor<128x128xf32>)

// BLACKWELL: tile.alloc {{.*}} memref<128x128xf32, 6>
// BLACKWELL: scf.for
// BLACKWELL-NOT: {{tile.read|tile.write}}
// BLACKWELL: tile.mma {{.*}} : (memref<128x64xf16, 3>, memref<64x128xf16, 3>, memref<128x128xf32, 6>)
// BLACKWELL-NOT: {{tile.read|tile.write}}
// BLACKWELL: scf.yield
// BLACKWELL: tile.read
