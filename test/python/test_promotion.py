"""Loads and stores through pointers that go by TMA."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl

import dotptx
from jit_kernels import whole_numbers

WIDE = {"BM": 128, "BN": 256, "num_warps": 8}
TMA, ONE_BY_ONE = r"cp\.async\.bulk\.tensor", r"(?:ld|st)\.weak"


@triton.jit
def matmul(a, b, c, M, N, K, am, bk, bn, BM: tl.constexpr, BN: tl.constexpr, STORED_ROWS: tl.constexpr = 0):
    rows, cols = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    ks = tl.arange(0, 64)
    x, y = a + (rows % M)[:, None] * am + ks[None, :], b + ks[:, None] * bk + (cols % N)[None, :] * bn
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, 64):
        acc = tl.dot(tl.load(x, ks[None, :] < K - k, 0.0), tl.load(y, ks[:, None] < K - k, 0.0), acc)
        x, y = x + 64, y + 64 * bk
    tl.store(c + rows[:, None] * N + cols[None, :], acc, (rows[:, None] < (STORED_ROWS or M)) & (cols[None, :] < N))


def multiply(k=208, transposed=False, upwards=False, stored_rows=0, tile=WIDE):
    m, n = 100, 240
    a, b = whole_numbers(m, k, dtype=np.float16), whole_numbers(k, n, dtype=np.float16)
    c = np.zeros((stored_rows or m, n), np.float32)
    first_row, am = (a[::-1].copy()[-1], -k) if upwards else (a, k)
    stored_b, *b_strides = (b.T.copy(), 1, k) if transposed else (b, n, 1)
    grid = triton.cdiv(m, tile["BM"]), triton.cdiv(n, tile["BN"])
    compiled = matmul[grid](first_row, stored_b, c, m, n, k, am, *b_strides, STORED_ROWS=stored_rows, **tile)
    assert (c == (a.astype(np.float32) @ b.astype(np.float32))[np.arange(len(c)) % m]).all()
    assert compiled.metadata.global_scratch_size == 0 and compiled.n_spills == 0
    return compiled


def notes_of(compiled):
    return [note.partition("promote-tma: ")[2] for note in compiled.metadata.dotptx_notes if "promote-tma" in note]


@pytest.mark.parametrize("arch, transposed", [(90, False), (100, True)])
def test_the_tutorials_matmul_loads_by_tma_with_no_allocator(emulate_each_schedule, arch, transposed):
    emulate_each_schedule(arch)
    compiled = multiply(transposed=transposed)
    assert notes_of(compiled) == ["this load goes by TMA"] * 2 and "cp.async.cg" not in compiled.asm["ptx"]


@pytest.mark.parametrize("arch", [90, 100])
def test_a_negative_stride_goes_element_by_element(emulate_each_schedule, arch):
    emulate_each_schedule(arch)
    assert notes_of(multiply(k=80, upwards=True)) == ["this load goes by TMA"] * 2


@pytest.mark.parametrize("transposed, upwards", [(False, False), (True, True)])
def test_a_pair_of_blocks_loads_half_of_b_each(emulate_each_schedule, transposed, upwards):
    emulate_each_schedule(100)
    compiled = multiply(transposed=transposed, upwards=upwards, tile=WIDE | {"BM": 256, "num_ctas": 2})
    assert "tcgen05.mma.cta_group::2" in compiled.asm["ptx"] and "cp.async.cg" not in compiled.asm["ptx"]


def test_rows_that_wrap_round_and_are_stored_keep_their_pointers(emulate):
    emulate(90)
    (note,) = notes_of(multiply(stored_rows=128))
    assert note.startswith("not done: its indices wrap round")


def test_small_tiles_do_not_pay(emulate):
    emulate(90)
    assert "cp.async.bulk" not in multiply(tile={"BM": 64, "BN": 64}).asm["ptx"]


def ttir_of(kernel, *args, **keywords):
    return kernel.warmup(*args, grid=(1,), **keywords).asm["ttir"]


def edited(kernel, ptx):
    return dotptx.load_ptx(ptx, shared_bytes=kernel.shared_bytes, num_warps=kernel.num_warps)


def run_without(opcodes, kernel, grid, *args):
    """It traps if it reaches one of them."""
    ptx, count = re.subn(rf"(?:{opcodes})[^;]*;", "trap;", kernel.ptx)
    assert count
    dotptx.run(edited(kernel, ptx), grid, *args, None, None, device="emulator")


@pytest.mark.parametrize("k, by_tma", [(136, True), (132, False), (131, False)])
def test_alignment_that_is_not_known_chooses_a_version_of_the_loop(emulate, k, by_tma):
    emulate(90)
    a, b = whole_numbers(100, k, dtype=np.float16), whole_numbers(240, k, dtype=np.float16)
    c = np.zeros((100, 240), np.float32)
    kernel = dotptx.compile(ttir_of(matmul, a, b, c, 100, 240, k, k, 1, k, **WIDE), 90, num_warps=8)
    run_without(ONE_BY_ONE + "|" + (r"ld\.global" if by_tma else TMA), kernel, 1, a, b, c, 100, 240, k, k, k)
    assert (c == a.astype(np.float32) @ b.T.astype(np.float32)).all()


@triton.jit
def fill(out, stride):
    rows = tl.program_id(0) * 8 + tl.arange(0, 8)
    tl.store(out + rows[:, None] * stride + tl.arange(0, 16)[None, :], rows[:, None] + tl.zeros((8, 16), tl.int32))


def filling(emulate):
    emulate(90)
    return dotptx.compile(ttir_of(fill, np.zeros(16, np.int32), 16), 90, num_warps=32, enable=["promote-tma"])


@pytest.mark.parametrize("stride", [16, 32, -16])
def test_a_store_is_promoted_on_request(emulate, stride):
    out = np.full((16, abs(stride)), -1, np.int32)
    rows = out[:: 1 if stride > 0 else -1]
    run_without(ONE_BY_ONE if stride > 0 else TMA, filling(emulate), 2, rows[0], stride)
    assert (rows[:, :16] == np.arange(16)[:, None]).all() and (rows[:, 16:] == -1).all()


def with_free_berths(kernel, free):
    """The kernel, as if other launches held all the other berths."""
    declared = re.search(r"dotptx\$maps\[(\d+)\]", kernel.ptx)
    berths = int(declared[1]) // (128 + 4)
    flags = [byte for berth in range(berths) for byte in (int(berth not in free), 0, 0, 0)]
    ptx = kernel.ptx.replace(declared[0], f"{declared[0]} = {{{', '.join(map(str, [0] * 128 * berths + flags))}}}")
    return edited(kernel, ptx)


def test_blocks_take_only_free_berths_and_give_them_back(emulate):
    kernel, out = filling(emulate), np.zeros((32, 16), np.int32)
    dotptx.run(with_free_berths(kernel, [77]), 4, out, 16, None, None, device="emulator")
    assert (out == np.arange(32)[:, None]).all()
    with pytest.raises(dotptx.Error, match="step limit"):
        dotptx.run(with_free_berths(kernel, []), 1, out, 16, None, None, device="emulator", max_steps=20000)


def test_an_estimate_finds_each_tile_in_its_own_buffer(emulate):
    """All maps start at the first pointer, and their berths are no reason to give up the survey of the grid."""
    emulate(90)
    a, b, c = np.zeros((8192, 4096), np.float16), np.zeros((8192, 4096), np.float16), np.zeros((8192, 8192), np.float32)
    ttir = ttir_of(matmul, a, b, c, 16, 16, 16, 16, 1, 16, **WIDE)

    def dram_bytes(**options):
        made = dotptx.estimate(ttir, (64, 32), a, b, c, 8192, 8192, 4096, 4096, 4096, gpu="H200", num_warps=8, **options)
        return made.gb_per_s * made.microseconds

    assert dram_bytes() == pytest.approx(dram_bytes(disable=["promote-tma"]), rel=0.05)


@triton.jit
def moving_window(a, b, c, K, stride, HOW: tl.constexpr):
    rows, columns, depth = tl.arange(0, 128)[:, None], tl.arange(0, 256)[None, :], tl.arange(0, 64)
    left = a + (127 - rows if HOW == "backwards" else rows) * stride + depth[None, :]
    acc = tl.zeros((128, 256), tl.float32)
    for k in range(0, K, 64):
        acc = tl.dot(tl.load(left), tl.load(b + (k + depth[:, None]) * 256 + columns), acc)
        left += 1 if HOW == "creeps" else 64
    tl.store(c + rows * 256 + columns, acc)


@pytest.mark.parametrize(
    ("how", "stride", "said"),
    [
        ("steady", 1024, "goes by TMA"),
        ("steady", 1032, "goes by TMA"),
        ("creeps", 1024, "aligned on some trips and not on others"),
        ("backwards", 1024, "its rows run backwards"),
    ],
)
def test_tiles_that_would_fail_their_test_are_not_promoted(how, stride, said):
    x = np.zeros(16, np.float16)
    report = dotptx.explain(moving_window, x, x, x, 1024, stride, how, arch=90, num_warps=8, assemble=False)[90]
    notes = [note.text for note in report.notes if note.text.startswith("promote-tma")]
    assert any(said in note for note in notes)
    assert any("goes by TMA" in note for note in notes) == (how == "steady")
