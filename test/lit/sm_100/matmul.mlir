// The accumulator stays in tensor memory across the loop, and is read once.
// RUN: dotptx-opt %S/../Inputs/matmul.mlir --lower-to-nvvm=arch=100 | FileCheck %s --check-prefix=NVVM
// RUN: dotptx compile %S/../Inputs/matmul.mlir --arch 100 --disable promote-tma | FileCheck %s --check-prefix=PTX --implicit-check-not=wgmma --implicit-check-not=mma.sync

// NVVM: nvvm.tcgen05.alloc
// NVVM: nvvm.tcgen05.mma
// NVVM: nvvm.tcgen05.commit
// NVVM: nvvm.tcgen05.ld
// NVVM: nvvm.tcgen05.dealloc

// PTX: .version 8.6
// PTX: .target sm_100a
// PTX: tcgen05.alloc
// PTX-NOT: tcgen05.ld
// PTX: fence.proxy.async
// PTX-COUNT-4: tcgen05.mma.cta_group::1.kind::f16
// PTX: tcgen05.commit
// PTX-NOT: tcgen05.ld
// PTX: cp.async.wait_group 0
// PTX: tcgen05.fence::after_thread_sync
// PTX: tcgen05.ld
// PTX: tcgen05.dealloc
