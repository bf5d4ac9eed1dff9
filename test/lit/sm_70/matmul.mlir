// Loads run one trip ahead in registers. Volta has no ldmatrix.
// RUN: dotptx-opt %S/../Inputs/matmul.mlir --lower-to-nvvm=arch=70 | FileCheck %s --check-prefix=NVVM
// RUN: dotptx compile %S/../Inputs/matmul.mlir --arch 70 | FileCheck %s --check-prefix=PTX --implicit-check-not=ldmatrix --implicit-check-not=cp.async --implicit-check-not=fma.

// NVVM: nvvm.mma.sync {{.*}} shape = #nvvm.shape<m = 8, n = 8, k = 4>

// PTX: .version 6.4
// PTX: .target sm_70
// PTX-COUNT-16: ld.global.v4
// PTX: st.shared.v4
// PTX: ld.global.v4
// PTX: ld.shared
// PTX: mma.sync.aligned.m8n8k4.row.row.f32.f16.f16.f32
