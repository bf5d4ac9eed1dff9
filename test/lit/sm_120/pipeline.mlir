// TMA fills the ring and threads read it, so it needs no spare slot, and the MMA needs no wait.
// DEFINE: %{passes} = --split-program --split-pointers --select-mma --stage --assign-layouts --pipeline
// DEFINE: %{descriptors} = dotptx-opt %S/../Inputs/descriptors.mlir
// RUN: %{descriptors} --import=arch=120 %{passes} | FileCheck %s --implicit-check-not=tile.wait_mma

// CHECK: %[[RING:.*]] = tile.token {ring}
// CHECK: %[[FULL:.*]] = tile.signals {arrivals = 2 : i32, count = 2
// CHECK-COUNT-2: tile.alloc {{.*}}slots = 2
// CHECK-COUNT-2: tile.tma_load {{.*}}token(%[[RING]])
// CHECK: } {tile.prologue}
// CHECK: scf.for
// CHECK: tile.wait_signal %[[FULL]] {{.*}}tokens(%[[RING]])
// CHECK-COUNT-2: tile.read
// CHECK: tile.mma
// CHECK-COUNT-2: tile.tma_load {{.*}}token(%[[RING]])
// CHECK: scf.yield
