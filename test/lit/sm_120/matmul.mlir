// Consumer Blackwell multiplies as Ampere does.
// RUN: dotptx-opt %S/../Inputs/matmul.mlir --lower-to-nvvm=arch=120 | FileCheck %s --check-prefix=NVVM
// RUN: dotptx compile %S/../Inputs/matmul.mlir --arch 120 | FileCheck %s --check-prefix=PTX --implicit-check-not=wgmma --implicit-check-not=tcgen05

// NVVM: nvvm.ldmatrix
// NVVM: nvvm.mma.sync {{.*}} shape = #nvvm.shape<m = 16, n = 8, k = 16>

// PTX: .version 8.7
// PTX: .target sm_120a
// PTX: cp.async.cg.shared.global
// PTX: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
