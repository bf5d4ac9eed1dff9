// Calls are inlined, branches become scf, and upstream's clean-ups respect the ops' effects.
// RUN: dotptx-opt %s --import=arch=80 --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @early_returns
// CHECK-NOT: {{tt.call| cf\.|index}}
// CHECK: scf.for
// CHECK: scf.if
// CHECK-NOT: {{tt.call| cf\.|index|tt.func}}
// CHECK: tt.return
tt.func public @early_returns(%p: !tt.ptr<i32>, %n: i32, %a: i1, %b: i1) {
  scf.for %i = %n to %n step %n : i32 {
    %x = tt.call @pick(%p, %i, %a, %b) : (!tt.ptr<i32>, i32, i1, i1) -> i32
    tt.store %p, %x : !tt.ptr<i32>
  }
  tt.return
}
// Two paths reach ^shared and one does not, which lifts to a switch.
tt.func private @pick(%p: !tt.ptr<i32>, %i: i32, %a: i1, %b: i1) -> i32 attributes {noinline = true} {
  cf.cond_br %a, ^inner, ^shared
^inner:
  cf.cond_br %b, ^leave, ^shared
^leave:
  tt.return %i : i32
^shared:
  %x = tt.load %p : !tt.ptr<i32>
  tt.return %x : i32
^unreachable:
  %poison = ub.poison : i32
  tt.return %poison : i32
}

// -----

// CHECK-LABEL: @effects
// CHECK-COUNT-2: {isVolatile = true}
// CHECK-NEXT: tt.load
// CHECK-NEXT: tt.barrier
// CHECK-NEXT: tt.load
// CHECK-NOT: tt.load
tt.func public @effects(%p: !tt.ptr<i32>) {
  %unused = tt.load %p : !tt.ptr<i32>
  %a = tt.load %p {isVolatile = true} : !tt.ptr<i32>
  %b = tt.load %p {isVolatile = true} : !tt.ptr<i32>
  %before = tt.load %p : !tt.ptr<i32>
  "gpu.barrier"() : () -> ()
  %after = tt.load %p : !tt.ptr<i32>
  %again = tt.load %p : !tt.ptr<i32>
  tt.store %p, %before : !tt.ptr<i32>
  tt.store %p, %after : !tt.ptr<i32>
  tt.store %p, %again : !tt.ptr<i32>
  tt.return
}

// -----

tt.func public @kernel() {
  tt.call @again() : () -> ()
  tt.return
}
tt.func private @again() {
  // expected-error @below {{the call of @again is recursive}}
  tt.call @again() : () -> ()
  tt.return
}

// -----

tt.func public @kernel() {
  // expected-error @below {{the function @elsewhere has no body}}
  tt.call @elsewhere() : () -> ()
  tt.return
}
tt.func private @elsewhere()

// -----

tt.func public @kernel() {
  // expected-error @below {{each dimension must be a power of two}}
  %x = arith.constant dense<0> : tensor<3xi32>
  tt.return
}
