"""Reductions and scans: every axis, type and warp count, and combiners of our own."""

from __future__ import annotations

import numpy as np

from cases.language import jit, load_dense, store_dense, store_rows, tl
from launch import DTYPES, bit_patterns, case, integers, launch, out, rounded, table, typed, wide


@jit
def reduce_kernel(x, values, places, SHAPE: tl.constexpr, AXIS: tl.constexpr):
    tile = load_dense(x, SHAPE)
    store_rows(values, (tl.sum(tile, AXIS), tl.max(tile, AXIS), tl.min(tile, AXIS)))
    store_dense(places, tl.argmax(tile, 0 if AXIS is None else AXIS))


def reduction(rng, dtype, shape, axis, warps):
    """Values repeat, so argmax must take the first. They are small enough for sums in fp16 and bf16."""
    x = integers(rng, shape, 2 if "f" in dtype and "16" in dtype else 100, dtype)
    exact = wide(x)
    values = table("fp64", {"sum": exact.sum(axis), "max": exact.max(axis), "min": exact.min(axis)})
    return launch(reduce_kernel, x, values, out(exact.argmax(axis or 0), "i32"), warps=warps, SHAPE=shape, AXIS=axis)


@case([(1,), 0, 4], [(8,), 0, 4], [(32,), 0, 1], [(4096,), 0, 4], [(1024,), 0, 32], [(64,), 0, 16],
      [(32, 64), 0, 4], [(32, 64), 1, 4], [(2, 1024), 1, 8], [(1024, 2), 0, 8], [(256, 4), 1, 2], [(4, 256), 0, 4],
      [(1, 64), 0, 4], [(64, 64), None, 4], [(128, 32), 0, 32], [(4, 4), 1, 8],
      [(4, 16, 32), 0, 4], [(4, 16, 32), 1, 4], [(4, 16, 32), 2, 4], [(32, 2, 8), 1, 1])
def reduce_axis(rng, shape, axis, warps):
    return reduction(rng, "fp32", shape, axis, warps)


@case("i8", "u8", "i16", "i32", "u32", "i64", "u64", "fp16", "bf16", "fp64", targets=(70, 80, 100))
def reduce_type(rng, dtype):
    return reduction(rng, dtype, (4, 256), 1, 4)


@jit
def either(a, b):
    return a | b


@jit
def both(a, b):
    return a & b


@jit
def bitwise_kernel(x, y, flags, N: tl.constexpr):
    bits = load_dense(x, (8, N))
    rare = bits & (bits >> 1) & (bits >> 2) & (bits >> 3) & (bits >> 4) & (bits >> 5) & (bits >> 6)
    store_rows(y, (tl.xor_sum(bits, 1), tl.reduce(rare, 1, either), tl.reduce(~rare, 1, both), tl.max(bits, 1), tl.min(bits, 1)))
    store_rows(flags, (tl.reduce(bits % 128 == 0, 1, either), tl.reduce(bits % 128 != 1, 1, both)))


@case("u32", "u64", "u16", targets=(75, 80))
def reduce_bitwise(rng, dtype):
    """Also unsigned extremes, with the top bit set."""
    x = bit_patterns(rng, (8, 128), dtype)
    rare = np.bitwise_and.reduce([x >> i for i in range(7)])
    rows = {"xor": np.bitwise_xor.reduce(x, 1), "or": np.bitwise_or.reduce(rare, 1), "and": np.bitwise_and.reduce(~rare, 1)}
    flags = table("u1", {"any": (x % 128 == 0).any(1), "all": (x % 128 != 1).all(1)})
    return launch(bitwise_kernel, x, table(dtype, rows | {"max": x.max(1), "min": x.min(1)}), flags, N=128)


@jit
def larger_or_nan(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@jit
def nan_kernel(x, y):
    tile = load_dense(x, (8, 64))
    store_rows(y, (tl.max(tile, 1), tl.reduce(tile, 1, larger_or_nan), tl.sum(tile, 1)))


@case(targets=(75, 80, 100))
def reduce_nan(rng):
    x = integers(rng, (8, 64), 100)
    x[1, 7], x[2, 63], x[3], x[4, 9] = np.nan, np.inf, -np.inf, -np.inf
    return launch(nan_kernel, typed(x, "fp32"), table("fp32", {"max": np.nanmax(x, 1), "nan": x.max(1), "sum": x.sum(1)}))


@jit
def merge_moments(mean_a, m2_a, count_a, mean_b, m2_b, count_b):
    count, gap = count_a + count_b, mean_b - mean_a
    share = tl.where(count == 0, 0.0, count_b / count)
    return mean_a + gap * share, m2_a + m2_b + gap * gap * count_a * share, count


@jit
def welford_kernel(x, y, n, SHAPE: tl.constexpr, AXIS: tl.constexpr):
    live = tl.expand_dims(tl.arange(0, SHAPE[AXIS]) < n, 1 - AXIS).broadcast_to(SHAPE[0], SHAPE[1])
    values = tl.where(live, load_dense(x, SHAPE), 0.0)
    mean, m2, count = tl.reduce((values, tl.zeros_like(values), live.to(tl.float32)), AXIS, merge_moments)
    store_rows(y, (mean, m2 / count))


@case([(4, 512), 1], [(128, 32), 0])
def reduce_welford(rng, shape, axis):
    x, n = rounded(rng.normal(3, 1, shape), "fp32"), shape[axis] - 37
    live = x.take(range(n), axis)
    # A chain of at most 32 merges, each within a few fp32 ulps.
    y = table("fp32", {"mean": live.mean(axis), "variance": live.var(axis)}, rtol=1e-5)
    return launch(welford_kernel, typed(x, "fp32"), y, n, SHAPE=shape, AXIS=axis)


@jit
def keep_best(key_a, tag_a, total_a, key_b, tag_b, total_b):
    if key_a > key_b:
        key, tag = key_a, tag_a
    else:
        key, tag = key_b, tag_b
    return key, tag, total_a + total_b


@jit
def mixed_operands_kernel(keys, tags, totals, best_key, best_tag, total, AXIS: tl.constexpr):
    shape: tl.constexpr = (16, 64)
    key, tag, added = tl.reduce((load_dense(keys, shape), load_dense(tags, shape), load_dense(totals, shape)), AXIS, keep_best)
    store_dense(best_key, key)
    store_dense(best_tag, tag)
    store_dense(total, added)


@case(0, 1)
def reduce_mixed_operands(rng, axis):
    """Operands of three widths, and a combiner that branches."""
    keys = typed(rng.permutation(1024).reshape(16, 64), "fp16")
    tags, totals = bit_patterns(rng, (16, 64), "i8"), integers(rng, (16, 64), 2**50, "i64")
    best = np.take_along_axis(tags, keys.argmax(axis, keepdims=True), axis).ravel()
    return launch(mixed_operands_kernel, keys, tags, totals, out(keys.max(axis)), out(best), out(totals.sum(axis)), AXIS=axis)


@jit
def reused_reductions_kernel(x, y, steps, M: tl.constexpr, N: tl.constexpr):
    """Reductions in a loop reuse their scratch memory, and are broadcast back along both axes."""
    tile = load_dense(x, (M, N))
    for _ in range(steps):
        tile = (tile + tl.max(tile, 0, keep_dims=True) - tl.sum(tile, 1)[:, None] + tl.min(tile)) & 1023
    store_dense(y, tile)


@case([(32, 32), 4], [(8, 512), 8])
def reduce_in_loop(rng, shape, warps):
    tile = x = integers(rng, shape, 100, "i32")
    for _ in range(3):
        tile = (tile + tile.max(0) - tile.sum(1)[:, None] + tile.min()) & 1023
    return launch(reused_reductions_kernel, x, out(tile, "i32"), 3, warps=warps, M=shape[0], N=shape[1])


@jit
def index_reductions_kernel(y, n):
    """Operands that come from no load, and that every thread may hold a copy of."""
    i = tl.arange(0, 64)
    rows = (tl.sum(i), tl.sum(tl.full((128,), 3, tl.int32)), tl.sum(i < n), tl.sum(tl.broadcast_to(i[:, None], (64, 8))))
    store_rows(y, rows)


@case()
def reduce_indices(rng):
    return launch(index_reductions_kernel, out([2016, 384, 40, 2016 * 8], "i32"), 40)


@jit
def softmax_kernel(x, y, n, stride, BN: tl.constexpr):
    cols = tl.arange(0, BN)
    for row in tl.range(tl.program_id(0), 7, tl.num_programs(0), num_stages=3):
        scores = tl.load(x + row * stride + cols, cols < n, float("-inf"))
        tl.store(y + row * stride + cols, tl.softmax(scores), cols < n)


@case(781, 1008, targets=(75, 80, 90))
def softmax(rng, n):
    x = rounded(rng.standard_normal((7, n)), "fp32")
    y = out(np.exp(x) / np.exp(x).sum(1, keepdims=True), "fp32", rtol=4e-6)  # Approximate exp2 and division.
    return launch(softmax_kernel, typed(x, "fp32"), y, n, n, grid=(2,), BN=1024)


@jit
def layer_norm_kernel(x, gain, bias, y, N, stride_row, eps, BN: tl.constexpr):
    """Normalise one row per program; the whole row fits in one tile."""
    cols = tl.arange(0, BN)
    inside = cols < N
    offsets = tl.program_id(0) * stride_row + cols

    row = tl.load(x + offsets, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / N, 0.0)
    normalised = centred * tl.rsqrt(tl.sum(centred * centred) / N + eps)
    result = normalised * tl.load(gain + cols, mask=inside) + tl.load(bias + cols, mask=inside)
    tl.store(y + offsets, result.to(y.dtype.element_ty), mask=inside)


@case(targets=(70, 80, 90, 120))
def layer_norm(rng):
    """Rows have a non-zero mean, so padding that leaks into the variance fails."""
    n, eps = 784, 1e-5
    x = rounded(rng.normal(1, 2, (6, n)), "fp16")
    gain, bias = rounded(rng.standard_normal((2, n)), "fp16")
    y = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + eps) * gain + bias
    result = out(y, "fp16", atol=1e-5, rtol=2**-10)  # One fp16 ulp, and fp32's error where the bias cancels.
    return launch(layer_norm_kernel, *(typed(v, "fp16") for v in (x, gain, bias)), result, n, n, eps, grid=(6,), BN=1024)


@jit
def compose(scale_a, shift_a, scale_b, shift_b):
    """One affine map after another: associative, but not commutative."""
    return scale_a * scale_b, shift_a * scale_b + shift_b


@jit
def affine_scan_kernel(scales, shifts, y, SHAPE: tl.constexpr, AXIS: tl.constexpr, REVERSE: tl.constexpr):
    store_rows(y, tl.associative_scan((load_dense(scales, SHAPE), load_dense(shifts, SHAPE)), AXIS, compose, REVERSE))


@case(*([shape, axis, warps, way] for way in ("forward", "reverse") for shape, axis, warps in [
    [(2,), 0, 4], [(32,), 0, 1], [(64,), 0, 8], [(4096,), 0, 4], [(1024,), 0, 32], [(32, 64), 0, 4], [(32, 64), 1, 4],
    [(2, 1024), 1, 4], [(512, 4), 0, 2], [(1, 32), 0, 4], [(4, 8, 32), 0, 4], [(4, 8, 32), 1, 4]]))
def scan_axis(rng, shape, axis, warps, way):
    """Arithmetic wraps, and odd scales never reach zero, so every element's place in the order shows."""
    scales, shifts = bit_patterns(rng, shape, "u32") | 1, bit_patterns(rng, shape, "u32")
    result = np.stack([scales, shifts])
    along = np.moveaxis(result, axis + 1, 0)[:: -1 if way == "reverse" else 1]
    for previous, current in zip(along, along[1:]):
        current[:] = previous[0] * current[0], previous[1] * current[0] + current[1]
    return launch(affine_scan_kernel, scales, shifts, out(result), warps=warps, SHAPE=shape, AXIS=axis, REVERSE=way == "reverse")


@jit
def latest_nonzero(a, b):
    return tl.where(b != 0, b, a)


@jit
def scan_kernel(x, y):
    tile = load_dense(x, (4, 256))
    signs = tl.where(tile < 0, -1, 1).to(tile.dtype)
    latest = tl.associative_scan(tile, 1, latest_nonzero)
    store_rows(y, (tl.cumsum(tile, 1), tl.cumsum(tile, 0, True), tl.cumprod(signs, 1), latest))


@case("i8", "i16", "i64", "fp16", "bf16", "fp32", "fp64")
def scan_type(rng, dtype):
    x = integers(rng, (4, 256), 2)
    latest = np.take_along_axis(x, np.maximum.accumulate(np.where(x != 0, np.arange(256), 0), 1), 1)
    rows = {"sum": x.cumsum(1), "up": x[::-1].cumsum(0)[::-1], "product": np.where(x < 0, -1, 1).cumprod(1), "latest": latest}
    return launch(scan_kernel, x.astype(DTYPES[dtype]), table("fp64", rows))


@jit
def add_within_segment(starts_a, sum_a, starts_b, sum_b):
    return starts_a | starts_b, tl.where(starts_b, sum_b, sum_a + sum_b)


@jit
def segmented_scan_kernel(starts, x, y, N: tl.constexpr):
    store_dense(y, tl.associative_scan((load_dense(starts, (N,)), load_dense(x, (N,))), 0, add_within_segment)[1])


@case()
def scan_segments(rng):
    starts, x = rng.random(512) < 0.05, integers(rng, 512, 100, "fp64")
    sums = np.concatenate([part.cumsum() for part in np.split(x, np.flatnonzero(starts))])
    return launch(segmented_scan_kernel, starts, x, out(sums), N=512)


@jit
def compact_kernel(x, y, count, n, B: tl.constexpr):
    """Keeps the positive values: a scan gives the addresses, and a reduction carries on to the next block."""
    written = 0
    for first in range(0, n, B):
        i = first + tl.arange(0, B)
        values = tl.load(x + i, i < n, 0)
        keep = (values > 0).to(tl.int32)
        tl.store(y + written + tl.cumsum(keep) - 1, values, keep != 0)
        written += tl.sum(keep)
    tl.store(count, written)


@case()
def scan_compacts(rng):
    x = integers(rng, 700, 50, "i32")
    return launch(compact_kernel, x, out(x[x > 0]), out((x > 0).sum(), "i32"), 700, B=256)
