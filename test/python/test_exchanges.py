"""What passes between threads is right, and takes little memory and few passes through it."""

import numpy as np
import pytest
import triton
import triton.language as tl

import dotptx
from jit_kernels import whole_numbers


def totals_of(compiled, *args):
    ptx = dotptx.load_ptx(compiled.asm["ptx"], shared_bytes=compiled.metadata.shared)
    return dotptx.run(ptx, (1,), *args, None, None, device="emulator", profile=True).profile["total"]


@triton.jit
def tile(ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)


@triton.jit
def compose(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@triton.jit
def recurrence(scales, shifts, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr, AXIS: tl.constexpr, REVERSE: tl.constexpr):
    at = tile(ROWS, COLUMNS)
    tl.store(out + at, tl.associative_scan((tl.load(scales + at), tl.load(shifts + at)), AXIS, compose, REVERSE)[1])


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis", "warps"), [((1, 256), 1, 8), ((1, 4096), 1, 8), ((1, 16384), 1, 32), ((4, 1024), 1, 4), ((512, 8), 0, 4)]
)
def test_a_long_scan_keeps_its_order_and_passes_only_totals(emulate, shape, axis, warps, reverse):
    scales = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), shape)
    shifts, out = whole_numbers(*shape), np.zeros(shape, np.float32)
    emulate(80)
    compiled = recurrence[(1,)](scales.astype(np.float32), shifts, out, *shape, axis, reverse, num_warps=warps)
    turn = (lambda x: np.flip(x, axis)) if reverse else (lambda x: x)
    signs = turn(scales).cumprod(axis)
    assert (turn(out) == signs * (signs * turn(shifts)).cumsum(axis)).all()
    assert compiled.metadata.shared <= 2048


@triton.jit
def column_sums(x, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    tl.store(out + tl.arange(0, COLUMNS), tl.sum(tl.load(x + tile(ROWS, COLUMNS)), 0))


@pytest.mark.parametrize(("shape", "warps"), [((32, 128), 4), ((64, 64), 16)])
def test_column_sums_meet_no_bank_conflicts(emulate, shape, warps):
    x, out = whole_numbers(*shape), np.zeros(shape[1], np.float32)
    emulate(90)
    compiled = column_sums[(1,)](x, out, *shape, num_warps=warps)
    assert (out == x.sum(0)).all() and totals_of(compiled, x, out)["bank_conflicts"] == 0


@triton.jit
def transpose(x, out):
    tl.store(out + tile(32, 32), tl.load(x + tile(32, 32)).T)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_small_transpose_moves_whole_sectors(emulate, dtype):
    x, out = whole_numbers(32, 32, dtype=dtype), np.zeros((32, 32), dtype)
    emulate(90)
    compiled = transpose[(1,)](x, out)
    assert (out == x.T).all() and totals_of(compiled, x, out)["global_sectors"] * 32 == 2 * x.nbytes


@triton.jit
def take(x, positions, out, SOURCE: tl.constexpr, PICKED: tl.constexpr, AXIS: tl.constexpr):
    at = tile(PICKED[0], PICKED[1])
    tl.store(out + at, tl.gather(tl.load(x + tile(SOURCE[0], SOURCE[1])), tl.load(positions + at), AXIS))


@pytest.mark.parametrize(
    ("source", "picked", "axis"), [((128, 256), (128, 8), 1), ((256, 128), (4, 128), 0), ((2, 16384), (2, 64), 1)]
)
def test_a_gather_from_more_than_shared_memory_holds(emulate, source, picked, axis):
    x, out = np.arange(np.prod(source), dtype=np.float32).reshape(source), np.zeros(picked, np.float32)
    positions = np.random.default_rng(0).integers(0, source[axis], picked, np.int32)
    emulate(89)
    take[(1,)](x, positions, out, source, picked, axis, num_warps=16)
    assert (out == np.take_along_axis(x, positions, axis)).all()
