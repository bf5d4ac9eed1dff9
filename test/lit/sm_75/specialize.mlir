// sm_75 cannot move registers between warps. It says so, and the loop is pipelined as usual.
// DEFINE: %{passes} = --split-program --split-pointers --select-mma --stage --assign-layouts --pipeline
// DEFINE: %{pointers} = dotptx-opt %S/../Inputs/matmul.mlir
// RUN: %{pointers} --import='arch=75 enable=warp-specialize' %{passes}=remarks 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not=tile.specialize

// CHECK: remark: warp-specialize: not done: this target cannot move registers between warps
// CHECK: tile.stages = 3
