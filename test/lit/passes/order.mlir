// A pass that is given the wrong stage of the IR says which one is missing, or has run.
// DEFINE: %{opt} = not dotptx-opt %S/../Inputs/matmul.mlir

// RUN: %{opt} --import=arch=90 --pipeline 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: matmul.mlir:{{.*}}: error: --pipeline needs --{{.*}} to run first
// RUN: %{opt} --import=arch=90 --select-mma --stage --stage 2>&1 | FileCheck %s --check-prefix=TWICE
// TWICE: error: --stage cannot run after --stage
// RUN: %{opt} --lower-to-nvvm=arch=90 --stage 2>&1 | FileCheck %s --check-prefix=LATE
// LATE: error: --stage needs a tt.func
