// Three stages of 16-byte copies; one group stays in flight while the other is read.
// RUN: dotptx-opt %S/../Inputs/matmul.mlir --lower-to-nvvm=arch=80 | FileCheck %s --check-prefix=NVVM
// RUN: dotptx compile %S/../Inputs/matmul.mlir --arch 80 | FileCheck %s --check-prefix=PTX --implicit-check-not=ld.global

// NVVM: llvm.inline_asm {{.*}}"cp.async.cg.shared.global
// NVVM: nvvm.cp.async.wait.group 1
// NVVM: nvvm.ldmatrix
// NVVM: nvvm.mma.sync {{.*}} shape = #nvvm.shape<m = 16, n = 8, k = 16>

// A copy that a predicate turns into zeros needs PTX 7.5.
// PTX: .version 7.5
// PTX: .target sm_80
// PTX-COUNT-16: cp.async.cg.shared.global {{.*}}, 16
// PTX: cp.async.wait_group 1
// PTX: bar.sync
// PTX: ldmatrix.sync.aligned.m8n8.x4
// PTX-COUNT-128: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
