"""Rows gathered and scattered through descriptors, and descriptors that TMA does not serve."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from jit_kernels import whole_numbers

UNTOUCHED = 7


def forms(ptx, name):
    return set(re.findall(rf"cp\.async\.bulk\S*{name}\S*", ptx))


@triton.jit
def expert(x, w, rows, out, K, SPECIALIZE: tl.constexpr):
    i = tl.arange(0, 128)
    picked, acc = tl.load(rows + i), tl.zeros((128, 64), tl.float32)
    for k in tl.range(0, K, x.block_shape[1], warp_specialize=SPECIALIZE):
        acc = tl.dot(x.gather(picked, k), w.load([0, k]).T, acc)
    out.scatter(acc, picked, 0)


def run_expert(specialize=False, depth=64, columns=448, **options):
    x, w, out = (
        whole_numbers(150, 448, dtype=np.float16),
        whole_numbers(64, 448, dtype=np.float16),
        np.zeros((150, 64), np.float32),
    )
    rows = (np.arange(128, dtype=np.int32) * 7) % 150
    tiles = TensorDescriptor(x, [150, columns], [448, 1], [1, depth]), TensorDescriptor(w, [64, columns], [448, 1], [64, depth])
    compiled = expert[(1,)](*tiles, rows, TensorDescriptor.from_tensor(out, [1, 64]), 448, specialize, **options)
    assert (out[rows] == x[rows, :columns].astype(np.float32) @ w[:, :columns].T.astype(np.float32)).all()
    assert not np.delete(out, rows, 0).any()
    return compiled


@pytest.mark.parametrize(
    "arch, specialize, depth, warps", [(100, False, 128, 4), (100, True, 64, 8), (120, False, 16, 2), (120, True, 64, 4)]
)
def test_gathers_are_pipelined_by_tma(emulate_each_schedule, arch, specialize, depth, warps):
    emulate_each_schedule(arch)
    compiled = run_expert(specialize, depth, num_warps=warps)
    ptx = compiled.asm["ptx"]
    assert forms(ptx, "gather4") and bool(forms(ptx, "scatter4")) == (arch == 100) and "cp.async.cg" not in ptx
    assert (compiled.metadata.num_warps > warps) == specialize and compiled.n_spills == 0
    assert not any("not pipelined" in note for note in compiled.metadata.dotptx_notes)


@triton.jit
def paged(q, keys, table, out, pages, SPECIALIZE: tl.constexpr):
    i, acc = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    x = q.load([0, 0])
    for page in tl.range(pages, warp_specialize=SPECIALIZE):
        acc = tl.dot(x, keys.gather(tl.load(table + page * 64 + i), 0), acc)
    tl.store(out + i[:, None] * 64 + i, acc)


@pytest.mark.parametrize("specialize", [False, True])
def test_each_trip_may_load_its_own_rows(emulate_each_schedule, specialize):
    emulate_each_schedule(100)
    q, keys = whole_numbers(64, 64, dtype=np.float16), whole_numbers(300, 64, dtype=np.float16)
    table, out = np.arange(320, dtype=np.int32).reshape(5, 64) * 7 % 300, np.zeros((64, 64), np.float32)
    tiles = TensorDescriptor.from_tensor(q, [64, 64]), TensorDescriptor.from_tensor(keys, [1, 64])
    compiled = paged[(1,)](*tiles, table, out, 5, specialize)
    assert (out == q.astype(np.float32) @ keys[table].astype(np.float32).sum(0)).all()
    assert forms(compiled.asm["ptx"], "gather4") and (compiled.metadata.num_warps > 4) == specialize
    assert not any("not pipelined" in note for note in compiled.metadata.dotptx_notes)


def test_rows_move_as_tritons_do(emulate):
    found = []
    for compiler in ("dotptx", "triton"):
        emulate(100, compiler=compiler)
        compiled = run_expert()
        maps = [(layout["block_size"], layout["swizzle"]) for layout in compiled.metadata.tensordesc_meta]
        found.append((forms(compiled.asm["ptx"], "tile::[a-z]+4"), maps))
    assert len(found[0][0]) == 2 and found[0] == found[1]


@pytest.mark.parametrize("arch, num_ctas", [(75, 1), (80, 1), (90, 1), (100, 2)])
def test_without_tma_accesses_are_wide_and_the_weights_keep_theirs(emulate, arch, num_ctas):
    emulate(arch)
    for columns in (448, 443):
        ptx = run_expert(columns=columns, num_ctas=num_ctas).asm["ptx"]
    assert "ld.global.b16" not in ptx and ("ld.global.v4" if arch == 75 else "cp.async.cg") in ptx
    assert bool(forms(ptx, "tensor")) == (arch >= 90)


@triton.jit
def move_rows(source, target, picks, places, seen, column, ROWS: tl.constexpr, WIDTH: tl.constexpr, MADE: tl.constexpr):
    at = tl.arange(0, ROWS)
    for trip in range(2):
        if MADE:
            tiles = tl.make_tensor_descriptor(target, [40, 123], [128, 1], [1, WIDTH])
        else:
            tiles = target
        tiles.scatter(source.gather(tl.load(picks + at), column) + trip, tl.load(places + at), column)
        tl.store(seen + at[:, None] * WIDTH + tl.arange(0, WIDTH), tiles.gather(tl.load(places + at), column))


@pytest.mark.parametrize("rows, width, made", [(8, 8, False), (32, 128, False), (1024, 8, True), (16, 64, True)])
def test_rows_beyond_the_edges(emulate_each_schedule, rows, width, made):
    """Rows end within a unit of TMA, some are negative, and a column that is not aligned does without TMA."""
    emulate_each_schedule(100)
    source, random = whole_numbers(40, 128), np.random.default_rng(rows)
    picks, places = random.integers(-3, 45, rows).astype(np.int32), random.permutation(max(rows, 48))[:rows].astype(np.int32) - 3
    margin = 1024
    for column in (0, 112, -16, 3):
        target, seen = np.full((40, 128), UNTOUCHED, np.float32), np.zeros((rows, width), np.float32)
        into = target if made else TensorDescriptor(target, [40, 123], [128, 1], [1, width])
        compiled = move_rows[(1,)](
            TensorDescriptor.from_tensor(source, [1, width]), into, picks, places, seen, column, rows, width, made
        )
        window = slice(margin + column, margin + column + width)
        expected, inside = (
            np.pad(np.full((40, 128), UNTOUCHED, np.float32), margin),
            np.pad(np.tile(np.arange(128) < 123, (40, 1)), margin),
        )
        written = expected.copy()
        written[places + margin, window] = np.pad(source, margin)[picks + margin, window] + 1
        assert (target == np.where(inside, written, expected)[margin:-margin, margin:-margin]).all()
        assert (seen == (written * inside)[places + margin, window]).all()
        assert bool(forms(compiled.asm["ptx"], "scatter4")) == (column != 3)


@triton.jit
def copy_picked(pair, out):
    at = tl.arange(0, 8)
    out.store([0, 0], pair[1].gather(at + pair[0], 0))


@pytest.mark.parametrize("arch", [80, 90])
def test_each_launch_gets_its_own_padding(emulate, arch):
    emulate(arch)
    source, kernels = whole_numbers(8, 32), []
    for padding, fill in (("zero", 0), ("nan", np.nan), ("zero", 0)):
        out = np.ones((8, 32), np.float32)
        tiles = TensorDescriptor(source, [8, 32], [32, 1], [1, 32], padding=padding)
        kernels.append(copy_picked[(1,)]((3, tiles), TensorDescriptor.from_tensor(out, [8, 32])))
        np.testing.assert_array_equal(out, [*source[3:], *np.full((3, 32), fill)])
    assert kernels[0] is kernels[2] is not kernels[1]


@triton.jit
def there_and_back(target, source):
    at = tl.arange(0, 8)
    target.scatter(source.gather(at, 0), 7 - at, 0)


def test_a_scatter_without_tma_leaves_it_to_a_gather_of_the_same_block(emulate):
    emulate(120)
    target, source = np.zeros((8, 32), np.float32), whole_numbers(8, 32)
    compiled = there_and_back[(1,)](*(TensorDescriptor.from_tensor(x, [1, 32]) for x in (target, source)))
    assert (target == source[::-1]).all() and forms(compiled.asm["ptx"], "gather4")
