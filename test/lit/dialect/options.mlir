// The module remembers the first pass's options for the passes after it.
// RUN: dotptx-opt %s --import='compute-capability=12.0 num-warps=8' --import | FileCheck %s
// CHECK: tile.num_stages = 3 : i32, tile.num_warps = 8 : i32, tile.target = "sm_120a"

// RUN: not dotptx-opt %s --import 2>&1 | FileCheck %s --check-prefix=NONE
// NONE: error: no target
// RUN: not dotptx-opt %s --import=arch=130 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: unknown target '130'
// RUN: not dotptx-opt %s --import='arch=80 num-warps=3' 2>&1 | FileCheck %s --check-prefix=WARPS
// WARPS: error: num_warps is 3; it must be

tt.func public @kernel() {
  tt.return
}
