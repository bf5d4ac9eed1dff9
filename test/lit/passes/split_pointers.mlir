// RUN: dotptx-opt %s --split-pointers=arch=80 | FileCheck %s

!p = tensor<64x!tt.ptr<f32>>

// The distance takes 64 bits, since many 32-bit steps may add up to more.
// CHECK-LABEL: @uniform
// CHECK: scf.for {{.*}} iter_args(%[[DISTANCE:.*]] = %{{.*}}) -> (i64)
// CHECK: %[[SPREAD:.*]] = tt.splat %[[DISTANCE]]
// CHECK: %[[AT:.*]] = tt.addptr %arg0, %[[SPREAD]]
// CHECK: tt.store %[[AT]]
tt.func @uniform(%first: !p, %x: tensor<64xf32>, %n: i32) {
  %step = tt.splat %n : i32 -> tensor<64xi32>
  %last = scf.for %i = %n to %n step %n iter_args(%p = %first) -> !p : i32 {
    tt.store %p, %x : !p
    %next = tt.addptr %p, %step : !p, tensor<64xi32>
    scf.yield %next : !p
  }
  tt.return
}

// CHECK-LABEL: @by_element
// CHECK: scf.for {{.*}} -> (tensor<64x!tt.ptr<f32>>)
tt.func @by_element(%first: !p, %x: tensor<64xf32>, %n: i32, %step: tensor<64xi32>) {
  %last = scf.for %i = %n to %n step %n iter_args(%p = %first) -> !p : i32 {
    tt.store %p, %x : !p
    %next = tt.addptr %p, %step : !p, tensor<64xi32>
    scf.yield %next : !p
  }
  tt.return
}
