"""Breaks each invariant of the tile IR in what the passes really made. The validator must name it."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PASSES = ["import", "split-pointers", "select-mma", "promote-tma", "stage", "assign-layouts", "pipeline", "plan-memory",
          "place-sync", "emit"]  # fmt: skip
ROLES = "arch=100 enable=warp-specialize"
RETURN = r"tt\.return"


def without_line(pattern):
    return rf"\n *{pattern}.*", ""


# For each invariant: an input of the lit tests, its options, and what to replace once in the pass's result.
BREAKS = {
    "the module holds nothing but kernels": [("matmul", "arch=80", r"tt\.func", r"tt.func private @other()\n\g<0>")],
    "every op is one that the later passes know": [
        ("matmul", "arch=80", RETURN, r"%s = arith.sitofp %arg3 : i32 to f32\n%t = math.tan %s : f32\n\g<0>")
    ],
    "every dimension of a tensor is a power of two": [
        ("matmul", "arch=80", RETURN, r"%three = arith.constant dense<0> : tensor<3xi32>\n\g<0>")
    ],
    "TMA serves every descriptor that is still accessed": [("descriptors", "arch=90", r"tile\.tma = \[.*?\]", "tile.tma = []")],
    "every dot has a plan that the target can carry out": [
        ("matmul", "arch=80", r'tile\.form = ".*?"', 'tile.form = "v9.f16"'),
        ("matmul", "arch=80", r'tile\.form = ".*?"', 'tile.form = "v3.f16"'),
        ("matmul", "arch=80", r'tile\.form = ".*?"', 'tile.form = "v2.s8.k32"'),
        ("matmul", "arch=80", r"tile\.warps = array<.*?>", "tile.warps = array<i32: 1, 4, 4>"),
        ("matmul", "arch=80", r"tile\.shape = array<.*?>", "tile.shape = array<i32: 16>"),
    ],
    "a pooled tensor map is computed from the parameters alone": [
        ("matmul", "arch=90 enable=promote-tma", r"(%\w+) = arith\.constant 1073741824 : i32", r"\1 = tt.get_program_id x : i32")
    ],
    "no dot, descriptor access, gather or histogram is left": [
        (
            "descriptors",
            "arch=90",
            RETURN,
            r"%late = tt.descriptor_load %arg0[%arg1, %arg1] : !tt.tensordesc<128x64xf16> -> tensor<128x64xf16>\n\g<0>",
        )
    ],
    "every operand of an MMA is where its instruction reads it": [
        ("matmul", "arch=90", r'tile\.form = ".*?"', 'tile.form = "v2.f16.k16"')
    ],
    "every tensor has a layout, unless it is an index tensor": [
        (
            "matmul",
            "arch=80",
            RETURN,
            r"%p = tt.splat %arg0 : !tt.ptr<f16> -> tensor<8x!tt.ptr<f16>>\n%l = tt.load %p : tensor<8x!tt.ptr<f16>>\n\g<0>",
        )
    ],
    "every layout holds each element, in the threads that there are": [
        ("matmul", "arch=80", r"reg = \[\d+, ", "reg = ["),
        ("matmul", "arch=80", r"warp = \[", "warp = [0, "),
    ],
    "each thread has the operands of the elements that it computes": [
        ("matmul", "arch=80", r"lane = \[(\d+), (\d+),", r"lane = [\2, \1,"),
        ("matmul", "arch=100", r"lane = \[(\d+), (\d+),", r"lane = [\2, \1,"),
    ],
    "all asynchronous work has a token that a wait names": [
        ("matmul", "arch=80", r"(tile\.copy .*) token\(%\w+\)(.*), !tile\.token", r"\1\2"),
        ("descriptors", "arch=90", *without_line(r"tile\.wait_signal")),
    ],
    "a wait comes between asynchronous work and each access to the buffer that it writes": [
        ("matmul", "arch=80", *without_line(r"tile\.wait_copies")),
        ("matmul", "arch=80 num-stages=2", *without_line(r"tile\.wait_copies")),
        ("descriptors", "arch=100", *without_line(r"tile\.wait_signal .*tensor_fence")),
    ],
    "an accumulator in flight goes only to its wait, the next MMA or the next trip": [
        ("matmul", "arch=90", r"(%\d+) = tile\.mma .* -> (.*)", r"\g<0>\n%early = arith.negf \1 : \2")
    ],
    "an op with a role is in the region of that role": [("descriptors", ROLES, "role = 0", "role = 1")],
    "every buffer, queue and scratch area lies within the memory of the kernel": [
        ("matmul", "arch=80", r"tile\.shared_bytes = \d+", "tile.shared_bytes = 1024"),
        ("matmul", "arch=80", r"tile\.shared_bytes = \d+", "tile.shared_bytes = 1000000"),
        ("matmul", "arch=80", r"offset = 0 : i32, ", ""),
        ("matmul", "arch=100", r"tile\.tensor_columns = \d+", "tile.tensor_columns = 64"),
        ("matmul", "arch=100", r"tile\.scratch_bytes = \d+", "tile.scratch_bytes = 4"),
    ],
    "no two of those share bytes while both are in use": [
        ("matmul", "arch=80", r"offset = [1-9]\d*", "offset = 1024"),
        ("descriptors", "arch=90", r"(tile\.signals .*)offset = \d+", r"\1offset = 0"),
    ],
    "no access to shared or tensor memory lacks a barrier or a fence": [
        ("matmul", "arch=80", *without_line(r"tile\.barrier")),
        ("descriptors", "arch=90", r"tile\.barrier \{proxy_fence\}", "tile.barrier"),
    ],
    "only the llvm and nvvm dialects are left": [
        ("matmul", "arch=80", r"llvm\.return", r"%left = arith.constant 0 : i32\n\g<0>")
    ],
}
PASS_OF = {
    statement: name for name, statement in re.findall(r'\{"([\w-]+)", "(.*)",', (ROOT / "lib/Validate/validate.c").read_text())
}


def opt(shell, text, *flags):
    return subprocess.run([shell.program.with_name("dotptx-opt"), *flags], input=text, capture_output=True, text=True)


@pytest.mark.parametrize(("statement", "planted"), [(statement, one) for statement, some in BREAKS.items() for one in some])
def test_a_planted_break_is_refused(shell, statement, planted):
    (kernel, options, pattern, replacement), last = planted, PASS_OF[statement]
    flags = [f"--import={options}", *(f"--{name}" for name in PASSES[1 : PASSES.index(last) + 1])]
    sound = opt(shell, (ROOT / f"test/lit/Inputs/{kernel}.mlir").read_text(), *flags).stdout
    assert opt(shell, sound, f"--validate=after={last}").returncode == 0
    broken = re.sub(pattern, replacement, sound, count=1)
    done = opt(shell, broken, f"--validate=after={last}")
    assert done.returncode == 1 and f"error: after {last}, it must hold that {statement}\n" in done.stderr, done.stderr
    if last != "emit":  # Nor does the next pass take it.
        done = opt(shell, broken, f"--{PASSES[PASSES.index(last) + 1]}")
        assert done.returncode == 1 and f"needs --{last} to run first, so that {statement}\n" in done.stderr, done.stderr


def test_every_invariant_is_planted_and_in_the_manual():
    assert list(PASS_OF) == list(BREAKS)
    manual = (ROOT / "docs/tile-ir.md").read_text().lower()
    assert [statement for statement, name in PASS_OF.items() if f"| `{name}` | {statement.lower()}" not in manual] == []
