// One more warp loads and another issues the MMAs, so the workers have no loop left.
// DEFINE: %{passes} = --split-program --split-pointers --select-mma --stage --assign-layouts --pipeline
// DEFINE: %{descriptors} = dotptx-opt %S/../Inputs/descriptors.mlir
// RUN: %{descriptors} --import='arch=100 enable=warp-specialize' %{passes} | FileCheck %s

// CHECK: %[[MMA:.*]] = tile.token {ring}
// CHECK-NEXT: %[[STORED:.*]] = tile.signals {arrivals = 4 : i32, count = 1 : i32, ready}
// CHECK-NEXT: %[[SUMMED:.*]] = tile.signals {arrivals = 1 : i32, count = 1 : i32}
// CHECK-NEXT: tile.alloc {channel
// CHECK-NEXT: %[[RING:.*]] = tile.token {ring}
// CHECK-NEXT: %[[VACANT:.*]] = tile.signals {arrivals = 1 : i32, count = 3 : i32, ready}
// CHECK-NEXT: %[[FULL:.*]] = tile.signals {arrivals = 2 : i32, count = 3 : i32}
// CHECK: loader {
// CHECK: tile.wait_signal %[[VACANT]]
// CHECK-COUNT-2: tile.tma_load {{.*}}%[[FULL]], {{.*}} token(%[[RING]])
// CHECK: } issuer {
// CHECK: tile.wait_signal %[[STORED]]
// CHECK: scf.for
// CHECK-NEXT: tile.wait_signal %[[FULL]] {{.*}}tokens(%[[RING]])
// CHECK: tile.mma {{.*}}accumulates({{.*}}) signals(%[[VACANT]]) token(%[[MMA]])
// CHECK: tile.commit_mma %[[SUMMED]]
// CHECK-NEXT: tile.exit
// CHECK-NOT: scf.for
// CHECK: tile.wait_signal %[[SUMMED]] {{.*}}tokens(%[[MMA]]) {tensor_fence}
// CHECK: tile.read
// CHECK-NEXT: tile.release %[[STORED]] {tensor_fence}

// Two blocks share each MMA. Each loads half of B, and signals the leader, which issues for both.
// RUN: dotptx-opt %S/pair.mlir --import='arch=100 num-ctas=2 enable=warp-specialize,two-cta' %{passes} | FileCheck %s --check-prefix=PAIR
// PAIR: tile.signals {arrivals = 8 : i32, count = 1 : i32, in_leader, ready}
// PAIR: tile.signals {arrivals = 1 : i32, count = 1 : i32, everywhere}
// PAIR: tile.mma {{.*}}paired{{.*}} : (memref<128x64xf16, 3>, memref<64x64xf16, 3>, memref<128x128xf32, 6>
