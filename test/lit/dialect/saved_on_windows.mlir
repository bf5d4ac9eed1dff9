// A byte order mark and CRLF change nothing, and the usual clean-up passes are there.
// RUN: python -c "import sys; sys.stdout.buffer.write(open(sys.argv[1]).read().replace(chr(10), chr(13) + chr(10)).encode('utf-8-sig'))" %s > %t
// RUN: dotptx-opt --canonicalize --cse %t | FileCheck %s

// CHECK: arith.addi
// CHECK-NOT: arith.addi
tt.func @twice(%out: !tt.ptr<i32>, %x: i32) {
  %a = arith.addi %x, %x : i32
  %b = arith.addi %x, %x : i32
  tt.store %out, %a : !tt.ptr<i32>
  tt.store %out, %b : !tt.ptr<i32>
  tt.return
}
