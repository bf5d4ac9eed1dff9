// Loads run one trip ahead in registers, and ldmatrix feeds the tensor cores.
// RUN: dotptx-opt %S/../Inputs/matmul.mlir --lower-to-nvvm=arch=75 | FileCheck %s --check-prefix=NVVM
// RUN: dotptx compile %S/../Inputs/matmul.mlir --arch 75 | FileCheck %s --check-prefix=PTX --implicit-check-not=cp.async --implicit-check-not=fma.

// NVVM: nvvm.ldmatrix
// NVVM: nvvm.mma.sync {{.*}} shape = #nvvm.shape<m = 16, n = 8, k = 8>

// PTX: .version 6.5
// PTX: .target sm_75
// PTX-COUNT-16: ld.global.v4
// PTX: st.shared.v4
// PTX: ld.global.v4
// PTX: ldmatrix.sync.aligned.m8n8.x4.trans
// PTX: mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
