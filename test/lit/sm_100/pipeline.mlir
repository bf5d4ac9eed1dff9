// The accumulator stays in tensor memory, and each trip waits for the signal of the MMA before its own.
// DEFINE: %{passes} = --split-program --split-pointers --select-mma --stage --assign-layouts --pipeline
// DEFINE: %{descriptors} = dotptx-opt %S/../Inputs/descriptors.mlir
// RUN: %{descriptors} --import=arch=100 %{passes} | FileCheck %s

// CHECK: %[[RING:.*]] = tile.token {ring}
// CHECK: %[[DONE:.*]] = tile.signals {count = 2
// CHECK: %[[MMA:.*]] = tile.token
// CHECK: %[[FULL:.*]] = tile.signals {arrivals = 2
// CHECK-COUNT-2: tile.alloc {{.*}}slots = 3
// The first trip's wait needs a signal too.
// CHECK: tile.commit_mma %[[DONE]]
// CHECK: } {tile.prologue}
// CHECK: scf.for
// CHECK: tile.wait_signal %[[FULL]] {{.*}}tokens(%[[RING]])
// CHECK-NEXT: tile.mma {{.*}}signals(%[[DONE]]) token(%[[MMA]]) {lags
// CHECK-NEXT: tile.wait_signal %[[DONE]] {{.*}}tokens(%[[MMA]]) {lags}
// CHECK-COUNT-2: tile.tma_load
// CHECK: scf.yield
// CHECK: tile.wait_signal %[[DONE]] {{.*}}tokens(%[[MMA]]) {tensor_fence}
// CHECK: tile.read {{.*}}xf32, 6>
