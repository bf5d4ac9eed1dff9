// wgmma reads the ring itself, after a proxy fence, and one group stays in flight into the next trip.
// RUN: dotptx-opt %S/../Inputs/matmul.mlir --lower-to-nvvm=arch=90 | FileCheck %s --check-prefix=NVVM
// RUN: dotptx compile %S/../Inputs/matmul.mlir --arch 90 | FileCheck %s --check-prefix=PTX --implicit-check-not=ldmatrix --implicit-check-not=mma.sync

// NVVM: nvvm.fence.proxy
// NVVM: llvm.inline_asm {{.*}}wgmma.mma_async
// NVVM: nvvm.wgmma.commit.group
// NVVM: nvvm.wgmma.wait.group.sync.aligned 1

// PTX: .version 8.0
// PTX: .target sm_90a
// PTX: cp.async.wait_group 1
// PTX: fence.proxy.async
// PTX: wgmma.fence
// PTX-COUNT-8: wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16
// PTX: wgmma.commit_group
// PTX: wgmma.wait_group.sync.aligned 1
// PTX: wgmma.wait_group.sync.aligned 0
