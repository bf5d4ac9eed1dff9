"""Cluster launch control: a block goes on to programs that have not started."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import dotptx
from dotptx.triton import _releases
from jit_kernels import whole_numbers

HAS_OPTION = not triton.__version__.startswith(("3.6.", "3.7.", "3.8."))
CLC = {"clc": True} if HAS_OPTION else {}


@pytest.fixture(autouse=True)
def asked_for_in_any_release(monkeypatch, empty_cache):
    if not HAS_OPTION:
        monkeypatch.setattr(_releases, "steals_work", lambda options: hasattr(options, "hash"))


def forms(ptx):
    return set(re.findall(r"clusterlaunchcontrol\S*", ptx))


@triton.jit
def number(out):
    place = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    tl.atomic_add(out + place * 256 + tl.arange(0, 256), place + 1, sem="relaxed")


def run_number(**options):
    out = np.zeros((42, 256), np.int32)
    compiled = number[(7, 3, 2)](out, **options)
    assert (out.T == np.arange(42) + 1).all()
    return compiled


@pytest.mark.parametrize("arch, num_ctas", [(100, 1), (100, 4), (120, 1), (120, 2)])
def test_every_program_runs_once(emulate_each_schedule, arch, num_ctas):
    emulate_each_schedule(arch, multiprocessors=4)
    assert forms(run_number(num_ctas=num_ctas, **CLC).asm["ptx"])


@pytest.mark.skipif(not HAS_OPTION, reason="it takes Triton 3.9")
def test_work_is_stolen_as_triton_steals_it(emulate):
    found = []
    for compiler in ("dotptx", "triton"):
        emulate(100, compiler=compiler, multiprocessors=4)
        found.append(forms(run_number(clc=True).asm["ptx"]))
    assert len(found[0]) == 5 and found[0] == found[1]
    emulate(100)
    assert not forms(run_number().asm["ptx"])


@triton.jit
def matmul(a, b, c, K, N, SPECIALIZE: tl.constexpr):
    ROWS: tl.constexpr = a.block_shape[0]
    out = tl.make_tensor_descriptor(c, [tl.num_programs(0) * ROWS, N], [N, 1], [ROWS, 128])
    row, column, acc = tl.program_id(0) * ROWS, tl.program_id(1) * 128, tl.zeros((ROWS, 128), tl.float32)
    for k in tl.range(0, K, 32, warp_specialize=SPECIALIZE):
        acc = tl.dot(a.load([row, k]), b.load([column, k]).T, acc)
    out.store([row, column], acc)


@pytest.mark.parametrize("arch, specialize, num_ctas", [(100, False, 1), (100, True, 1), (100, True, 2), (120, True, 1)])
def test_a_matmul_becomes_persistent(emulate_each_schedule, arch, specialize, num_ctas):
    emulate_each_schedule(arch, multiprocessors=2)
    rows = 128 * num_ctas
    a, b = whole_numbers(3 * rows, 160, dtype=np.float16), whole_numbers(512, 160, dtype=np.float16)
    c, tiles = np.zeros((3 * rows, 512), np.float32), TensorDescriptor.from_tensor
    compiled = matmul[(3, 4)](tiles(a, [rows, 32]), tiles(b, [128, 32]), c, 160, 512, specialize, num_ctas=num_ctas, **CLC)
    assert (c == a.astype(np.float32) @ b.T.astype(np.float32)).all() and forms(compiled.asm["ptx"])
    done = {note.split(": ")[1] for note in compiled.metadata.dotptx_notes if "not done" not in note}
    assert "tile-epilogue" in done
    if specialize:
        assert "warp-specialize" in done and ("double-accumulator" in done) == (arch == 100)


@triton.jit
def in_turn(turn):
    while tl.atomic_add(turn, 0) != tl.program_id(0):
        pass
    tl.atomic_add(turn, 1)


@triton.jit
def hardware_number(out):
    tl.store(out + tl.program_id(0), tl.inline_asm_elementwise("mov.u32 $0, %ctaid.x;", "=r", [], tl.int32, True, 1))


@pytest.mark.parametrize(
    "arch, kernel, cause",
    [
        (90, number, "no cluster launch control"),
        (100, in_turn, "wait for another program"),
        (100, hardware_number, "block number"),
    ],
)
def test_explain_says_why_not(arch, kernel, cause):
    report = str(dotptx.explain(kernel, np.zeros(256, np.int32), arch=arch, assemble=False, **CLC))
    assert "steal-work: not done" in report and cause in report
