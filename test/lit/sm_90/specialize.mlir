// One more warp loads. The workers give a slot back on the trip after theirs, when its wgmma has ended.
// DEFINE: %{passes} = --split-program --split-pointers --select-mma --stage --assign-layouts --pipeline
// DEFINE: %{pointers} = dotptx-opt %S/../Inputs/matmul.mlir
// DEFINE: %{descriptors} = dotptx-opt %S/../Inputs/descriptors.mlir
// RUN: %{descriptors} --import='arch=90 enable=warp-specialize' %{passes} | FileCheck %s

// CHECK: %[[RING:.*]] = tile.token {ring}
// CHECK-NEXT: %[[VACANT:.*]] = tile.signals {arrivals = 4 : i32, count = 3 : i32, ready}
// CHECK-NEXT: %[[FULL:.*]] = tile.signals {arrivals = 2 : i32, count = 3 : i32}
// CHECK: tile.specialize {{.*}}loader_warps = 1 : i32, registers = 24 : i32, warps = 4 : i32{{.*}} loader {
// CHECK: scf.for
// CHECK: tile.wait_signal %[[VACANT]]
// CHECK-COUNT-2: tile.tma_load {{.*}}%[[FULL]], {{.*}} token(%[[RING]])
// CHECK: } issuer {
// CHECK-NEXT: }
// CHECK-NOT: tile.tma_load
// CHECK: scf.for
// CHECK-NEXT: tile.wait_signal %[[FULL]] {{.*}}tokens(%[[RING]])
// CHECK: tile.mma
// CHECK-NEXT: tile.wait_mma {{.*}}lags
// CHECK: tile.release %[[VACANT]] condition(
// CHECK: scf.yield
// CHECK: tile.wait_mma acc(
// CHECK: tile.release %[[VACANT]] condition(

// Copies take a whole warpgroup, each of whose threads arrives. wgmma sees them only after a fence.
// RUN: %{pointers} --import='arch=90 enable=warp-specialize' %{passes} | FileCheck %s --check-prefix=COPIES
// COPIES: %[[FULL:.*]] = tile.signals {arrivals = 128
// COPIES: tile.specialize {{.*}}loader_warps = 4
// COPIES-COUNT-2: tile.copy
// COPIES-NEXT: tile.commit_copies %[[FULL]]
// COPIES: } issuer {
// COPIES: tile.wait_signal %[[FULL]] {{.*}}proxy_fence

// In a cluster, the tile that both blocks need is loaded once, and its slot is vacant when both have done with it.
// RUN: %{descriptors} --import='arch=90 num-ctas=2 enable=warp-specialize,multicast' %{passes} | FileCheck %s --check-prefix=BOTH
// BOTH: tile.signals {also_in_leader, {{.*}}ready}
// BOTH: tile.tma_load {{.*}}{more, role
// BOTH: tile.tma_load {{.*}}multicast
