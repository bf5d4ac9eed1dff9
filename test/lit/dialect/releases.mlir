// Where Triton's releases write one thing differently, the parser makes one form of it.
// RUN: dotptx-opt %s | FileCheck %s
// RUN: dotptx-opt %s --mlir-print-op-generic | dotptx-opt | FileCheck %s

// CHECK-LABEL: @pointers(%arg0: !tt.ptr<f32>, %arg1: !tt.ptr<f32>, %arg2: !tt.ptr<f32>)
tt.func @pointers(%a: !tt.ptr<f32>, %b: !tt.ptr<f32, 1>, %c: !tt.ptr<f32, "constant">) {
  tt.return
}

// CHECK-LABEL: @descriptors
// CHECK-SAME: !tt.tensordesc<8x16xi8>, %arg1: !tt.tensordesc<8x16xi8>
// CHECK-SAME: !tt.tensordesc<8xui32>, %arg3: !tt.tensordesc<8xui32>
tt.func @descriptors(%a: !tt.tensordesc<tensor<8x16xsi8>>, %b: !tt.tensordesc<8x16xsi8>,
                     %c: !tt.tensordesc<tensor<8xui32>>, %d: !tt.tensordesc<8xui32>) {
  tt.return
}

// CHECK-LABEL: @hints
tt.func @hints(%p: !tt.ptr<f32>) {
  // CHECK-COUNT-3: tt.load %arg0 cacheModifier = cg evictionPolicy = evict_last : !tt.ptr<f32>
  %a = tt.load %p cacheModifier = cg evictionPolicy = evict_last : !tt.ptr<f32>
  %b = tt.load %p {cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_last>} : !tt.ptr<f32>
  %c = "tt.load"(%p) <{boundaryCheck = array<i32>, cache = 3 : i32, evict = 3 : i32, isVolatile = false,
                       operandSegmentSizes = array<i32: 1, 0, 0>}> : (!tt.ptr<f32>) -> f32
  // CHECK-COUNT-2: tt.store %arg0, %0 cacheModifier = wt : !tt.ptr<f32>
  tt.store %p, %a cacheModifier = wt : !tt.ptr<f32>
  tt.store %p, %a {cachePolicy = #tt.cache_policy<cache_modifier = wt, eviction_policy = evict_normal>} : !tt.ptr<f32>
  tt.return
}

// CHECK-LABEL: @barriers
tt.func @barriers() {
  // CHECK-COUNT-3: tt.barrier
  gpu.barrier
  ttg.barrier all
  ttg.barrier local|global_read
  tt.return
}
