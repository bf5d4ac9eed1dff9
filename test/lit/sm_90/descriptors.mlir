// Descriptors become tensor maps. TMA signals an mbarrier, and the store goes back through shared memory.
// RUN: dotptx-opt %S/../Inputs/descriptors.mlir --lower-to-nvvm=arch=90 | FileCheck %s --check-prefix=NVVM
// RUN: dotptx compile %S/../Inputs/descriptors.mlir --arch 90 | FileCheck %s --check-prefix=PTX --implicit-check-not=ld.global --implicit-check-not=st.global

// NVVM: nvvm.grid_constant
// NVVM: nvvm.mbarrier.init
// NVVM: nvvm.cp.async.bulk.tensor.shared.cluster.global
// NVVM: nvvm.cp.async.bulk.tensor.global.shared.cta

// PTX: mbarrier.arrive.expect_tx
// PTX: cp.async.bulk.tensor.2d.shared::cluster.global
// PTX: mbarrier.try_wait.parity
// PTX: wgmma.mma_async
// PTX: st.shared
// PTX: fence.proxy.async
// PTX: cp.async.bulk.tensor.2d.global.shared::cta
// PTX: cp.async.bulk.wait_group
