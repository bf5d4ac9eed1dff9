// Without TMA, a descriptor is a pointer, and its accesses are masked.
// RUN: dotptx-opt %S/../Inputs/descriptors.mlir --lower-to-nvvm=arch=80 | FileCheck %s --check-prefix=NVVM
// RUN: dotptx compile %S/../Inputs/descriptors.mlir --arch 80 | FileCheck %s --check-prefix=PTX --implicit-check-not=cp.async.bulk --implicit-check-not=mbarrier

// NVVM: llvm.func @matmul(%arg0: !llvm.ptr<1>, %arg1: i32
// NVVM: nvvm.mma.sync

// PTX: mma.sync.aligned.m16n8k16
// PTX: @%p{{[0-9]+}} st.global
