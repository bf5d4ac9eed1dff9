// TMA fills a ring with a slot to spare, because each wgmma runs on into the next trip.
// DEFINE: %{passes} = --split-program --split-pointers --select-mma --stage --assign-layouts --pipeline
// DEFINE: %{descriptors} = dotptx-opt %S/../Inputs/descriptors.mlir
// RUN: %{descriptors} --import=arch=90 %{passes} | FileCheck %s

// CHECK: %[[RING:.*]] = tile.token {ring}
// CHECK: %[[MMA:.*]] = tile.token
// CHECK: %[[FULL:.*]] = tile.signals {arrivals = 2 : i32, count = 2
// CHECK-COUNT-2: tile.alloc {{.*}}slots = 3
// CHECK: tile.tma_load {{.*}}%[[FULL]], {{.*}} token(%[[RING]]) {more}
// CHECK: tile.tma_load {{.*}}%[[FULL]], {{.*}} token(%[[RING]]) :
// CHECK: } {tile.prologue}
// CHECK: %[[LOOP:[0-9]+]]:{{.}} = scf.for
// CHECK: tile.wait_signal %[[FULL]] {{.*}}tokens(%[[RING]])
// CHECK-NEXT: tile.mma {{.*}}token(%[[MMA]]) {lags
// CHECK-NEXT: tile.wait_mma buffers({{.*}}) tokens(%[[MMA]]) {lags, pending = 1
// CHECK-COUNT-2: tile.tma_load
// CHECK: scf.yield
// CHECK: tile.wait_mma acc(%[[LOOP]]#0) {{.*}}tokens(%[[MMA]]) {pending = 0

// Without the overlap, the loads start before the wait, and each trip takes its own accumulator.
// RUN: %{descriptors} --import='arch=90 disable=overlap-mma' %{passes} | FileCheck %s --check-prefix=OWN --implicit-check-not=lags
// OWN: %[[SUM:.*]] = tile.mma
// OWN-COUNT-2: tile.tma_load
// OWN: %[[DONE:.*]] = tile.wait_mma acc(%[[SUM]]) {{.*}}pending = 0
// OWN-NEXT: scf.yield %[[DONE]]
