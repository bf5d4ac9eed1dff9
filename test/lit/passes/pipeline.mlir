// n stages put n - 1 trips' loads in flight, in one slot more if the MMA reads the ring asynchronously.
// DEFINE: %{opt} = dotptx-opt %S/../Inputs/matmul.mlir
// DEFINE: %{passes} = --split-pointers --select-mma --stage --assign-layouts --pipeline
// RUN: %{opt} --import='arch=80 num-stages=4 disable=prefetch-fragments' %{passes} | FileCheck %s --check-prefixes=CHECK,AMPERE
// RUN: %{opt} --import='arch=90 num-stages=4' %{passes} | FileCheck %s --check-prefixes=CHECK,HOPPER

// AMPERE-COUNT-2: tile.alloc {{.*}}slots = 3
// HOPPER-COUNT-2: tile.alloc {{.*}}slots = 4
// Three trips run ahead. A ring that threads read counts its slots in bytes.
// AMPERE: scf.for %{{.*}} to %c49152_i32 step %c16384_i32
// HOPPER: scf.for %{{.*}} to %c3_i32
// CHECK-COUNT-2: tile.copy
// CHECK: tile.commit_copies
// CHECK: scf.for %{{.*}} to %arg3
// CHECK: tile.wait_copies {{.*}}pending = 2
// CHECK: tile.mma
// HOPPER: tile.wait_mma {{.*}}pending = 1
// CHECK: scf.yield
// CHECK: tile.wait_copies {{.*}}pending = 0
// HOPPER: tile.wait_mma {{.*}}pending = 0

// RUN: %{opt} --import='arch=80 num-stages=1' %{passes} | FileCheck %s --check-prefix=ONE
// ONE: scf.for %{{.*}} to %arg3
// ONE-COUNT-2: tile.copy
// ONE: tile.wait_copies {{.*}}pending = 0
// ONE: tile.mma

// A loop that stores to the memory it loads is left in order, and says so.
// RUN: sed 's/^    %%further =/    tt.store %%a_tile, %%x : !a\n&/' %S/../Inputs/matmul.mlir \
// RUN:   | dotptx-opt --import=arch=80 %{passes}=remarks -o /dev/null 2>&1 | FileCheck %s --check-prefix=STORES
// STORES: remark: this load is not pipelined: the loop also writes to that memory
// STORES-NEXT: %x = tt.load %a_tile
