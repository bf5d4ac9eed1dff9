"""Each tile op refuses what the passes could not handle, with an error on its own line."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
KERNEL = """!t = tensor<64xf32>
!laid = tensor<64xf32, #tile.layout<reg = [], lane = [1, 2, 4, 8, 16], warp = [32]>>
!at = tensor<64xi32>
!acc = tensor<64x64xf32>
!wide = tensor<64x128xf32>
!m = memref<64xf32, 3>
!tm = memref<64xf32, 6>
!d = !tt.tensordesc<64xf32>
tt.func @kernel(%x: !t, %laid: !laid, %at: !at, %on: tensor<64xi1>, %acc: !acc, %wide: !wide, %m: !m, %d: !d, %i: i32, %c: i1,
                %given: !tile.signals, %token: !tile.token) {
"""
BUFFER = "%b = tile.alloc {slot_size = 256 : i32, slots = 1 : i32} : () -> !m"
VIEW = "%v = tile.view %b {placement = array<i32: 4, 8, 16, 32, 64, 128>} : (!m) -> !m"
SIGNALS = "%s = tile.signals {count = 1 : i32}"
# The error, and some lines of which the last is at fault.
CASES = [
    ("expected ','", ["%r = tile.mma %acc : (!acc) -> !acc"]),
    (
        "no required operand is missing",
        [
            '%r = "tile.mma"(%acc, %acc, %acc) <{operandSegmentSizes = array<i32: 0, 0, 1, 1, 1, 0, 0, 0>}>'
            " : (!acc, !acc, !acc) -> !acc"
        ],
    ),
    ("needs the plan that select-mma leaves", ["%r = tile.mma %acc, %acc, %acc : (!acc, !acc, !acc) -> !acc"]),
    (
        "needs operands that are all matrices",
        ['%r = tile.mma %x, %acc, %acc {tile.form = "v2.f16.k16"} : (!t, !acc, !acc) -> !acc'],
    ),
    ("needs an A of M x K", ['%r = tile.mma %acc, %wide, %acc {tile.form = "v2.f16.k16"} : (!acc, !wide, !acc) -> !acc']),
    (
        "needs scales for both A and B",
        ['%r = tile.mma %acc, %acc, %acc a_scale(%acc) {tile.form = "v2.f16.k16"} : (!acc, !acc, !acc, !acc) -> !acc'],
    ),
    ("must give its accumulator's type", ['tile.mma %acc, %acc, %acc {tile.form = "v2.f16.k16"} : (!acc, !acc, !acc) -> ()']),
    ("must give the accumulator that it takes", ["tile.wait_mma acc(%acc) : (!acc) -> ()"]),
    ("needs a layout on both sides", ["%r = tile.convert %x : !t -> !laid"]),
    ("needs a layout on its result alone", ["%r = tile.materialize %laid : !laid -> !laid"]),
    ("must give the integers that it takes", ["%r = tile.natural %x, %c : (!t, i1) -> !t"]),
    ("must give the descriptor that it takes", ["%r = tile.box %d, %c, %i, %i, %x : (!d, i1, i32, i32, !t) -> i32"]),
    ("needs a matrix with a pointer for each element", ["%r = tile.box %d, %c, %i, %i, %x : (!d, i1, i32, i32, !t) -> !d"]),
    ("takes f32", ["%r = tile.round_tf32 %at : !at -> !at"]),
    ("takes i8, and gives", ["%r = tile.unpack_fp4 %x : !t -> tensor<64x2xf16>"]),
    ("names a field that the descriptor does not have", ["%r = tile.field %d {index = 4 : i32} : (!d) -> i32"]),
    ("must give the field's type", ["%r = tile.field %d {index = 2 : i32} : (!d) -> i32"]),
    ("takes a descriptor that is no !tt.tensordesc", ["%r = tile.field %i {index = 0 : i32} : (i32) -> i32"]),
    ("needs a mask within the tensor's index", ["%r = tile.part %x {mask = 64 : i32, value = 0 : i32} : (!t) -> tensor<32xf32>"]),
    (
        "must give the elements that its mask selects",
        ["%r = tile.part %x {mask = 3 : i32, value = 0 : i32} : (!t) -> tensor<32xf32>"],
    ),
    (
        "can select only among a thread's registers",
        ["%r = tile.part %laid {mask = 1 : i32, value = 0 : i32} : (!laid) -> tensor<32xf32>"],
    ),
    (
        "must be in shared memory (3) or tensor memory (6)",
        ["%b = tile.alloc {slot_size = 256 : i32, slots = 1 : i32} : () -> memref<64xf32>"],
    ),
    (
        "each dimension must be a power of two",
        ["%b = tile.alloc {slot_size = 256 : i32, slots = 1 : i32} : () -> memref<48xf32, 3>"],
    ),
    (
        "has a slot_unit that does not divide",
        ["%b = tile.alloc {slot_size = 256 : i32, slot_unit = 96 : i32, slots = 1 : i32} : () -> !m"],
    ),
    ("whose value is positive", ["%b = tile.alloc {slot_size = 256 : i32, slots = 0 : i32} : () -> !m"]),
    (
        "takes a buffer that is no result of tile.alloc",
        ["%v = tile.view %m {placement = array<i32: 4, 8, 16, 32, 64, 128>} : (!m) -> !m"],
    ),
    (
        "needs a placement with an offset for each bit",
        [BUFFER, "%v = tile.view %b {placement = array<i32: 4, 8, 16, 32, 64>} : (!m) -> !m"],
    ),
    (
        "has a placement that leaves the slot",
        [BUFFER, "%v = tile.view %b {placement = array<i32: 4, 8, 16, 32, 64, 256>} : (!m) -> !m"],
    ),
    ("accesses memory that is no result of tile.view", [BUFFER, "%r = tile.read %b : (!m) -> !t"]),
    ("needs a tensor of the view's shape and type", [BUFFER, VIEW, "%r = tile.read %v : (!m) -> !acc"]),
    ("needs a tensor of the view's shape and type", [BUFFER, VIEW, "tile.write %v, %at : (!m, !at) -> ()"]),
    ("must give one of the view's elements", [BUFFER, VIEW, "%r = tile.pick %v, %at : (!m, !at) -> !at"]),
    (
        "works only in shared memory",
        [
            "%b = tile.alloc {slot_size = 256 : i32, slots = 1 : i32} : () -> !tm",
            "%v = tile.view %b {placement = array<i32: 4, 8, 16, 32, 64, 128>} : (!tm) -> !tm",
            "%r = tile.pick %v, %at : (!tm, !at) -> !t",
        ],
    ),
    ("needs a view of i32", [BUFFER, VIEW, "tile.count %v, %at, %on : (!m, !at, tensor<64xi1>) -> ()"]),
    ("needs a pointer to each of the view's elements", [BUFFER, VIEW, "tile.copy %v, %x : (!m, !t) -> ()"]),
    (
        "needs an index for each of the descriptor's dimensions",
        [BUFFER, VIEW, "tile.tma_store %v, %d[%i, %i] : (!m, !d, i32, i32) -> ()"],
    ),
    (
        "takes signals that are no result of tile.signals",
        [BUFFER, VIEW, "tile.tma_load %v, %d[%i], %given, %c : (!m, !d, !tile.signals, i1, i32) -> ()"],
    ),
    ("takes signals that are no result of tile.signals", ["tile.commit_mma %given : (!tile.signals) -> ()"]),
    ("takes signals that are no result of tile.signals", ["tile.commit_copies %given : (!tile.signals) -> ()"]),
    ("takes signals that are no result of tile.signals", ["tile.release %given : (!tile.signals) -> ()"]),
    ("takes a buffer that is no result of tile.alloc", [SIGNALS, "tile.wait_signal %s buffers(%m) : (!tile.signals, !m) -> ()"]),
    (
        "takes a token that is no result of tile.token",
        ["tile.wait_copies tokens(%token) {pending = 0 : i32} : (!tile.token) -> ()"],
    ),
    ("can have a condition only if it is complete", ["tile.wait_stores condition(%c) : (i1) -> ()"]),
    (
        "needs a matrix of four rows or more",
        [BUFFER, VIEW, "tile.tma_store %v, %d[%i] rows(%at) : (!m, !d, !at, i32) -> ()"],
    ),
    ("must be 32-bit signless integer", ["%r:4 = tile.next_program %c : (i1) -> (i1, i32, i32, i32)"]),
    ("can have only one of", ["%s = tile.signals {count = 1 : i32, everywhere, in_leader}"]),
    ("must be outside every loop and branch", ["scf.if %c { %r = tile.token }"]),
    (
        "needs whole warpgroups",
        [
            "tile.specialize attributes {warps = 3 : i32, loader_warps = 1 : i32, launch_registers = 128 : i32,"
            " registers = 24 : i32, worker_registers = 232 : i32} loader { tile.exit } issuer {}"
        ],
    ),
    (
        "can only move registers from the extra warps",
        [
            "tile.specialize attributes {warps = 4 : i32, loader_warps = 1 : i32, launch_registers = 128 : i32,"
            " registers = 232 : i32, worker_registers = 24 : i32} loader { tile.exit } issuer {}"
        ],
    ),
    (
        "expects parent op 'tile.specialize'",
        ['"tt.reduce"(%x) <{axis = 0 : i32}> ({ ^bb0(%p: f32, %q: f32): tile.exit }) : (!t) -> f32'],
    ),
    ("it has no such mark for this op", ["tile.barrier {tile.awaited}"]),
    ("it has no such mark for this op", ["%r = arith.addi %i, %i {tile.prologue} : i32"]),
    ("it must have no value", ["tile.barrier {tile.global_fence = 1 : i32}"]),
]


def verify(shell, lines):
    path = shell.write("k.mlir", KERNEL + "\n".join([*lines, "tt.return }"]))
    return subprocess.run([shell.program.with_name("dotptx-opt"), path], capture_output=True, text=True)


@pytest.mark.parametrize(("error", "lines"), CASES)
def test_a_wrong_op_is_refused(shell, error, lines):
    assert verify(shell, lines[:-1]).returncode == 0
    done = verify(shell, lines)
    assert done.returncode == 1
    assert re.search(rf"k.mlir:{KERNEL.count(chr(10)) + len(lines)}:\d+: error: .*{re.escape(error)}", done.stderr), done.stderr


def test_every_op_has_a_case():
    names = re.findall(r'"(tile\.\w+)"', (ROOT / "lib/IR/ops.def").read_text())
    at_fault = " ".join(lines[-1] for _, lines in CASES)
    assert names and [name for name in names if not re.search(rf"{name}\b", at_fault)] == []
