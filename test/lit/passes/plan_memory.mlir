// Each stage of this kernel takes 32768 bytes, and sm_86 has 101376.
// DEFINE: %{opt} = dotptx-opt %S/../Inputs/matmul.mlir
// DEFINE: %{early} = --split-pointers --select-mma --stage --assign-layouts

// RUN: %{opt} --import='arch=86 num-stages=6' %{early} --pipeline=remarks --plan-memory 2>&1 | FileCheck %s
// CHECK: remark: num_stages lowered from 6 to 4 to fit: 6 stages need 163840 bytes of shared memory and sm_86 has 101376
// CHECK: tile.shared_bytes = 98304 : i32, tile.stages = 4
// CHECK: tile.alloc {offset = 0 : i32, slot_size = 16384 : i32, slot_unit = 16384 : i32, slots = 3 : i32}
// CHECK: tile.alloc {offset = 49152 : i32, slot_size = 16384 : i32, slot_unit = 16384 : i32, slots = 3 : i32}

// RUN: not %{opt} --import='arch=86 num-stages=6' %{early} --pipeline=strict 2>&1 | FileCheck %s --check-prefix=STRICT
// STRICT: error: 6 stages need 163840 bytes of shared memory and sm_86 has 101376; strict mode refuses to use fewer

// The epilogue's scratch takes the place of the rings.
// RUN: %{opt} --import=arch=100 %{early} --pipeline --plan-memory | FileCheck %s --check-prefix=REUSE
// REUSE: tile.tensor_columns = 128
// REUSE: tile.convert {{.*}}tile.scratch = 0

// RUN: sed 's/128x64/128x256/g; s/64x128/256x128/g; s/8192/32768/g' %S/../Inputs/matmul.mlir \
// RUN:   | not dotptx-opt --lower-to-nvvm=arch=86 2>&1 | FileCheck %s --check-prefix=LARGE
// LARGE: error: the kernel does not fit: it needs 131072 bytes of shared memory even with one stage, and sm_86 has 101376
// LARGE-SAME: the dot's tile is 128x128x256, and 128x128x128 would fit
// LARGE-NEXT: 65536 bytes: 128x256xf16 buffer
// LARGE-NEXT: 65536 bytes: 256x128xf16 buffer
