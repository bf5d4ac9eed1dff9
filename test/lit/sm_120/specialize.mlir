// One more warp loads. The workers give a slot back as soon as its fragments are in their registers.
// DEFINE: %{passes} = --split-program --split-pointers --select-mma --stage --assign-layouts --pipeline
// DEFINE: %{descriptors} = dotptx-opt %S/../Inputs/descriptors.mlir
// RUN: %{descriptors} --import='arch=120 enable=warp-specialize' %{passes} | FileCheck %s

// CHECK: %[[RING:.*]] = tile.token {ring}
// CHECK-NEXT: %[[VACANT:.*]] = tile.signals {arrivals = 4 : i32, count = 2 : i32, ready}
// CHECK-NEXT: %[[FULL:.*]] = tile.signals {arrivals = 2 : i32, count = 2 : i32}
// CHECK: tile.specialize {{.*}}loader_warps = 1 : i32, registers = 24 : i32, warps = 4 : i32{{.*}} loader {
// CHECK: scf.for
// CHECK: tile.wait_signal %[[VACANT]]
// CHECK-COUNT-2: tile.tma_load {{.*}}%[[FULL]], {{.*}} token(%[[RING]])
// CHECK: } issuer {
// CHECK-NEXT: }
// CHECK-NOT: tile.tma_load
// CHECK: scf.for
// CHECK-NEXT: tile.wait_signal %[[FULL]] {{.*}}tokens(%[[RING]])
// CHECK-COUNT-2: tile.read
// CHECK-NEXT: tile.release %[[VACANT]] {proxy_fence}
// CHECK: tile.mma
