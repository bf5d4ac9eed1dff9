// Threads read the ring, so three stages take two slots, and each trip refills the one that it has just read.
// DEFINE: %{passes} = --split-program --split-pointers --select-mma --stage --assign-layouts --pipeline
// DEFINE: %{pointers} = dotptx-opt %S/../Inputs/matmul.mlir
// RUN: %{pointers} --import=arch=80 %{passes} | FileCheck %s

// CHECK: %[[RING:.*]] = tile.token {ring}
// CHECK: %[[A:.*]] = tile.alloc {{.*}}slots = 2
// CHECK: %[[B:.*]] = tile.alloc {{.*}}slots = 2
// CHECK-COUNT-2: tile.copy {{.*}}token(%[[RING]])
// CHECK: tile.commit_copies
// CHECK: } {tile.prologue}
// CHECK: scf.for
// CHECK: tile.view %[[A]], %[[SLOT:[a-z0-9]+]]
// CHECK: tile.wait_copies buffers(%[[A]], %[[B]]) tokens(%[[RING]]) {pending = 1
// CHECK-COUNT-2: tile.read
// CHECK: tile.mma
// CHECK: tile.view %[[A]], %[[SLOT]]
// CHECK-COUNT-2: tile.copy {{.*}}mask({{.*}}) token(%[[RING]])
// CHECK: tile.commit_copies
// CHECK: scf.yield
// CHECK: tile.wait_copies buffers(%[[A]], %[[B]]) tokens(%[[RING]]) {drain, pending = 0

// A trip then reads the next one's first fragments before its own last MMA.
// RUN: %{pointers} --import='arch=80 enable=prefetch-fragments' %{passes} | FileCheck %s --check-prefix=EARLY
// EARLY: } {tile.prologue}
// EARLY: tile.wait_copies {{.*}}pending = 1
// EARLY: scf.for
// EARLY-COUNT-3: tile.mma
// EARLY: tile.wait_copies {{.*}}pending = 0
// EARLY: tile.commit_copies
// EARLY-COUNT-2: tile.part {{.*}}now
// EARLY-NEXT: tile.mma
