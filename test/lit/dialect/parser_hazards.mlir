// Each of these would crash MLIR's parser.
// RUN: echo 'module attributes {a.b = array<index: 1>} {}' | not dotptx-opt 2>&1 | FileCheck %s --check-prefix=ARRAY
// ARRAY: <stdin>: error: an array attribute cannot be of type index

// RUN: echo 'module { %%a = arith.addi %%b#2147483648, %%b : i32 }' | not dotptx-opt 2>&1 | FileCheck %s --check-prefix=RESULT
// RESULT: <stdin>: error: the number of a result, after its #, is too large

// This one would only puzzle it.
// RUN: echo 'tt.func private @f(%%x: tensor<8xf32, #ttg.blocked<{order = [0]}>>)' | not dotptx-opt 2>&1 | FileCheck %s --check-prefix=TTGIR
// TTGIR: error: this is TTGIR
