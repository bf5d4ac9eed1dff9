// TMA loads into .shared::cta, as ptxas would emulate the cluster form.
// RUN: dotptx-opt %S/../Inputs/descriptors.mlir --lower-to-nvvm=arch=120 | FileCheck %s --check-prefix=NVVM
// RUN: dotptx compile %S/../Inputs/descriptors.mlir --arch 120 | FileCheck %s --check-prefix=PTX --implicit-check-not=shared::cluster

// NVVM: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}}isCTAOnly = true

// PTX: cp.async.bulk.tensor.2d.shared::cta.global
// PTX: mbarrier.try_wait.parity
// PTX: ldmatrix
// PTX: mma.sync
