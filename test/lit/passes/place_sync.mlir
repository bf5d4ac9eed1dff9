// Barriers go between accesses to the same bytes by different warps, and nowhere else.
// RUN: dotptx-opt %s --place-sync='arch=90 num-warps=2' --split-input-file | FileCheck %s

#layout = #tile.layout<reg = [], lane = [1, 2, 4, 8, 16], warp = [32]>
!t = tensor<64xf32, #layout>
!b = memref<64xf32, 3>

// %b has bytes of its own, and %c those of %a.
// CHECK-LABEL: @straight
// CHECK-NOT: tile.barrier
// CHECK: tile.write
// CHECK-NEXT: tile.write
// CHECK-NEXT: tile.barrier{{$}}
// CHECK-NEXT: tile.read
// CHECK-NEXT: tile.read
// CHECK-NEXT: tile.alloc
// CHECK-NEXT: tile.view
// CHECK-NEXT: tile.barrier{{$}}
// CHECK-NEXT: tile.write
tt.func @straight(%x: !t) attributes {tile.shared_bytes = 512, tile.tensor_columns = 0} {
  %a_buffer = tile.alloc {offset = 0 : i32, slot_size = 256 : i32, slots = 1 : i32} : () -> !b
  %a = tile.view %a_buffer {placement = array<i32: 4, 8, 16, 32, 64, 128>} : (!b) -> !b
  %b_buffer = tile.alloc {offset = 256 : i32, slot_size = 256 : i32, slots = 1 : i32} : () -> !b
  %b = tile.view %b_buffer {placement = array<i32: 4, 8, 16, 32, 64, 128>} : (!b) -> !b
  tile.write %a, %x : (!b, !t) -> ()
  tile.write %b, %x : (!b, !t) -> ()
  %y = tile.read %a : (!b) -> !t
  %z = tile.read %b : (!b) -> !t
  %c_buffer = tile.alloc {offset = 0 : i32, slot_size = 256 : i32, slots = 1 : i32} : () -> !b
  %c = tile.view %c_buffer {placement = array<i32: 4, 8, 16, 32, 64, 128>} : (!b) -> !b
  tile.write %c, %x : (!b, !t) -> ()
  tt.return
}

// -----

#layout = #tile.layout<reg = [], lane = [1, 2, 4, 8, 16], warp = [32]>
!t = tensor<64xf32, #layout>
!b = memref<64xf32, 3>

// The next trip must not overwrite what a slower warp still reads.
// CHECK-LABEL: @loop
// CHECK: scf.for
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.write
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.read
tt.func @loop(%x: !t, %n: i32) attributes {tile.shared_bytes = 512, tile.tensor_columns = 0} {
  %a_buffer = tile.alloc {offset = 0 : i32, slot_size = 256 : i32, slots = 1 : i32} : () -> !b
  %a = tile.view %a_buffer {placement = array<i32: 4, 8, 16, 32, 64, 128>} : (!b) -> !b
  scf.for %i = %n to %n step %n : i32 {
    tile.write %a, %x : (!b, !t) -> ()
    %y = tile.read %a : (!b) -> !t
  }
  tt.return
}

// -----

#layout = #tile.layout<reg = [], lane = [1, 2, 4, 8, 16], warp = [32]>
!t = tensor<64xf32, #layout>
!b = memref<64xf32, 3>

// TMA sees the threads' writes only after a proxy fence.
// CHECK-LABEL: @proxy
// CHECK: tile.write
// CHECK-NEXT: tile.barrier {proxy_fence}
// CHECK-NEXT: tile.tma_store
tt.func @proxy(%x: !t, %d: !tt.tensordesc<64xf32>, %i: i32)
    attributes {tile.shared_bytes = 512, tile.tensor_columns = 0, tile.tma = [!tt.tensordesc<64xf32>]} {
  %a_buffer = tile.alloc {offset = 0 : i32, slot_size = 256 : i32, slots = 1 : i32} : () -> !b
  %a = tile.view %a_buffer {placement = array<i32: 4, 8, 16, 32, 64, 128>} : (!b) -> !b
  tile.write %a, %x : (!b, !t) -> ()
  tile.tma_store %a, %d[%i] : (!b, !tt.tensordesc<64xf32>, i32) -> ()
  tt.return
}

// -----

#layout = #tile.layout<reg = [], lane = [1, 2, 4, 8, 16], warp = [32]>
!t = tensor<64xf32, #layout>
!b = memref<64xf32, 3>

// One thread releases for the whole block.
// CHECK-LABEL: @release
// CHECK: tt.store
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tt.atomic_rmw
tt.func @release(%x: !t, %p: tensor<64x!tt.ptr<f32>, #layout>, %flag: !tt.ptr<i32>, %i: i32)
    attributes {tile.shared_bytes = 0, tile.tensor_columns = 0} {
  tt.store %p, %x : tensor<64x!tt.ptr<f32>, #layout>
  %old = tt.atomic_rmw exch, release, gpu, %flag, %i : (!tt.ptr<i32>, i32) -> i32
  tt.return
}
