"""Ops that move elements: views, joins, gathers, sorts and histograms."""

from __future__ import annotations

import numpy as np

from cases.language import jit, load_dense, offsets2, store_dense, store_rows, tl
from launch import NEWEST, bit_patterns, case, integers, launch, out, typed


@jit
def permute_kernel(x, y, N: tl.constexpr, SHAPE: tl.constexpr, ORDER: tl.constexpr):
    store_dense(y, load_dense(x, (N,)).reshape(SHAPE).permute(ORDER).reshape(N))


@case(["fp16", (64, 64), (1, 0), 4], ["i8", (128, 64), (1, 0), 4], ["fp32", (32, 128), (1, 0), 8], ["fp64", (16, 32), (1, 0), 1],
      ["u1", (32, 32), (1, 0), 4], ["fp8e5", (2, 512), (1, 0), 4], ["i32", (4, 4), (1, 0), 4], ["i16", (128, 128), (1, 0), 32],
      ["fp32", (256, 128), (1, 0), 16], ["fp32", (4, 8, 32), (2, 0, 1), 4], ["bf16", (16, 2, 64), (1, 0, 2), 2],
      ["i64", (2, 4, 8, 16), (3, 1, 0, 2), 4], ["i32", (2, 2, 4, 1, 8, 4), (5, 0, 3, 4, 1, 2), 4], targets=(70, 80, 90))
def permute(rng, dtype, shape, order, warps):
    x = bit_patterns(rng, shape, dtype)
    return launch(permute_kernel, x, out(x.transpose(order)), warps=warps, N=x.size, SHAPE=shape, ORDER=order)


@jit
def transpose_kernel(x, y, M, N, B: tl.constexpr):
    rows, cols = tl.program_id(0) * B + tl.arange(0, B), tl.program_id(1) * B + tl.arange(0, B)
    inside = (rows[:, None] < M) & (cols[None, :] < N)
    tl.store(y + cols[:, None] * M + rows[None, :], tl.load(x + rows[:, None] * N + cols[None, :], inside).T, inside.T)


@case((48, 112), (37, 101))
def transpose_matrix(rng, shape):
    x = integers(rng, shape, 1000, "fp16")
    return launch(transpose_kernel, x, out(x.T), *shape, grid=(1, 2), B=64)


@jit
def index_views_kernel(x, y):
    """Views of indices, pointers and masks, rather than of loaded values."""
    i = tl.arange(0, 256)
    square, pointers = i.reshape(16, 16), (x + i).reshape(8, 32)
    pairs = tl.join(x + tl.arange(0, 128), x + 128 + tl.arange(0, 128))
    even, odd = tl.split((x + i).reshape(128, 2))
    store_rows(y, (
        tl.load(x + square.T).reshape(256),
        tl.load(pointers.T, (i < 200).reshape(8, 32).T, -1).reshape(256),
        tl.load(pairs).reshape(256),
        tl.join(tl.load(odd), tl.load(even)).reshape(256),
        (square.T // 3 + tl.arange(16, 32)[:, None]).reshape(256),
        tl.load(x + offsets2(16, 16).reshape(4, 64).T.reshape(256)),
    ))


@case()
def views_of_indices(rng):
    x, i = integers(rng, 256, 1000, "i32"), np.arange(256)
    rows = [
        x.reshape(16, 16).T, np.where(i < 200, x, -1).reshape(8, 32).T, x.reshape(2, 128).T, x[i ^ 1],
        i.reshape(16, 16).T // 3 + np.arange(16, 32)[:, None], x.reshape(4, 64).T,
    ]
    return launch(index_views_kernel, x, out([row.ravel() for row in rows], "i32"))


@jit
def broadcast_kernel(a, b, c, y):
    """Loaded values spread along every axis, and one tensor along two different ones."""
    x, row, plane = load_dense(a, (8,)), load_dense(b, (32,)), load_dense(c, (8, 32))
    single = tl.load(b + tl.arange(0, 1))
    outer = x[:, None, None] * x[None, :, None]
    store_dense(y, outer + row[None, None, :] + plane[:, None, :] - plane[None, :, :] * single.item())


@case(1, 8)
def broadcasts(rng, warps):
    x, row, plane = (integers(rng, shape, 100, "i32") for shape in (8, 32, (8, 32)))
    expected = np.outer(x, x)[..., None] + row + plane[:, None] - plane * row[0]
    return launch(broadcast_kernel, x, row, plane, out(expected), warps=warps)


@jit
def join_kernel(a, b, joined, parts, SHAPE: tl.constexpr):
    pairs = tl.join(load_dense(a, SHAPE), load_dense(b, SHAPE))
    store_dense(joined, pairs)
    tl.debug_barrier()
    first, second = tl.split(load_dense(joined, pairs.shape))
    store_rows(parts, (second, first))


@case(["fp16", (256,)], ["i8", (16, 64)], ["fp64", (4,)], ["fp32", (64, 1)], ["u1", (128,)])
def join_and_split(rng, dtype, shape):
    a, b = bit_patterns(rng, (2, *shape), dtype)
    return launch(join_kernel, a, b, out(np.stack([a, b], -1)), out([b, a]), SHAPE=shape)


@jit
def scalar_pairs_kernel(x, y):
    first, second = tl.split(load_dense(x, (2,)))
    store_dense(y, tl.join(second, first + second))


@case()
def join_scalars(rng):
    return launch(scalar_pairs_kernel, typed([3, 4], "i32"), out([4, 7], "i32"))


@jit
def rotary_kernel(x, turns, y, M: tl.constexpr, D: tl.constexpr):
    real, imaginary = tl.split(load_dense(x, (M, D)).reshape(M, D // 2, 2))
    cos, sin = tl.split(load_dense(turns, (M, D // 2, 2)))
    store_dense(y, tl.interleave(real * cos - imaginary * sin, real * sin + imaginary * cos))


@case()
def rotary(rng):
    x, turns = integers(rng, (2, 16, 64), 15)
    y = (x.view(complex) * turns.view(complex)).view(float)
    return launch(rotary_kernel, typed(x, "fp16"), typed(turns, "fp32"), out(y, "fp32"), M=16, D=64)


@jit
def cat_kernel(a, b, y, N: tl.constexpr):
    store_dense(y, tl.cat(load_dense(a, (N,)), load_dense(b, (N,)), can_reorder=True))


@case(4, 128, 1024)
def cat(rng, n):
    a, b = integers(rng, (2, n), 1000, "i16")
    return launch(cat_kernel, a, b, out(np.append(a, b), canonical=np.sort), N=n)


@jit
def ordered_cat_kernel(a, b, y, AXIS: tl.constexpr):
    store_dense(y, tl.cat(load_dense(a, (8, 32)), load_dense(b, (8, 32)), dim=AXIS))


@case(0, 1, releases=(NEWEST,))
def cat_in_order(rng, axis):
    a, b = integers(rng, (2, 8, 32), 1000, "fp32")
    return launch(ordered_cat_kernel, a, b, out(np.concatenate([a, b], axis)), AXIS=axis)


@jit
def gather_kernel(x, picks, y, SOURCE: tl.constexpr, PICKS: tl.constexpr, AXIS: tl.constexpr):
    store_dense(y, tl.gather(load_dense(x, SOURCE), load_dense(picks, PICKS), AXIS))


@case(["fp32", (32,), (32,), 0, "i32"], ["fp16", (1024,), (64,), 0, "i32"], ["i8", (4,), (512,), 0, "i64"],
      ["fp32", (16, 64), (32, 64), 0, "i32"], ["fp64", (16, 64), (16, 8), 1, "i16"], ["i32", (4, 8, 16), (4, 2, 16), 1, "i32"])
def gather(rng, dtype, source, shape, axis, index_type):
    x, picks = bit_patterns(rng, source, dtype), typed(rng.integers(0, source[axis], shape), index_type)
    return launch(gather_kernel, x, picks, out(np.take_along_axis(x, picks, axis)), SOURCE=source, PICKS=shape, AXIS=axis)


@jit
def histogram_kernel(x, y, n, N: tl.constexpr, BINS: tl.constexpr):
    values = load_dense(x, (N,))
    store_rows(y, (tl.histogram(values, BINS), tl.histogram(values, BINS, tl.arange(0, N) < n)))


@case([1024, 64, 4], [8, 4, 4], [64, 512, 8], [256, 32, 1], [2048, 2, 32])
def histogram(rng, n, bins, warps):
    x = typed(rng.integers(0, bins, n), "i32")
    counts = [np.bincount(part, minlength=bins) for part in (x, x[: n - 3])]
    return launch(histogram_kernel, x, out(counts, "i32"), n - 3, warps=warps, N=n, BINS=bins)


@jit
def histogram_in_loop_kernel(x, y, n):
    counts = tl.zeros((32,), tl.int32)
    for row in range(n):
        counts += tl.histogram(load_dense(x + row * 128, (128,)), 32)
    store_dense(y, tl.cumsum(counts))


@case()
def histogram_ignores_outliers(rng):
    x = typed(rng.integers(-8, 48, (3, 128)), "i32")
    return launch(histogram_in_loop_kernel, x, out(np.bincount(x[(x >= 0) & (x < 32)], minlength=32).cumsum(), "i32"), 3)


@jit
def sort_kernel(x, y, SHAPE: tl.constexpr, DESCENDING: tl.constexpr):
    store_dense(y, tl.sort(load_dense(x, SHAPE), descending=DESCENDING))


@case(["fp32", (512,), "up", 4], ["i32", (8, 32), "down", 4], ["fp16", (64, 4), "up", 2], ["i64", (16,), "down", 1])
def sort(rng, dtype, shape, way, warps):
    x = integers(rng, shape, 1000, dtype)
    expected = np.sort(x)[..., :: -1 if way == "down" else 1]
    return launch(sort_kernel, x, out(expected), warps=warps, SHAPE=shape, DESCENDING=way == "down")


@jit
def flip_kernel(x, flipped, top):
    tile = load_dense(x, (16, 64))
    store_rows(flipped, (tl.flip(tile, 0), tl.flip(tile, 1)))
    store_dense(top, tl.topk(tile, 4))


@case()
def flip_and_top(rng):
    x = integers(rng, (16, 64), 1000, "fp32")
    return launch(flip_kernel, x, out([x[::-1], x[:, ::-1]]), out(np.sort(x)[:, :-5:-1]))
