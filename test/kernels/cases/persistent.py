"""Programs that loop over tiles: nested loops that ask to be flattened, and loops flattened by hand."""

from __future__ import annotations

import numpy as np

from cases.dots import matrices
from cases.language import jit, load_dense, offsets2, store_dense, tl
from launch import case, launch, out, typed

TARGETS = (80, 90, 100, 120)
SOURCES = ("pointers", "descriptors", "scaled")
TRIPS = ("same", "none", "computed", "loaded")
EXTRAS = ("plain", "query", "two_loops", "dot_after", "transposed", "conditional")
RESETS = ("if", "else", "where", "store_where", "both", "nested")


@jit
def sources(a, b, M: tl.constexpr, N: tl.constexpr, SOURCE: tl.constexpr):
    if SOURCE == "descriptors":
        a_desc = tl.make_tensor_descriptor(a, [12 * M, 32], [32, 1], [M, 32])
        return a_desc, tl.make_tensor_descriptor(b, [12 * 32, N], [N, 1], [32, N])
    else:
        return a, b


@jit
def add_product(acc, a, b, step, SOURCE: tl.constexpr):
    M: tl.constexpr = acc.shape[0]
    N: tl.constexpr = acc.shape[1]
    if SOURCE == "descriptors":
        x, y = a.load([step * M, 0]), b.load([step * 32, 0])
    else:
        x, y = tl.load(a + step * M * 32 + offsets2(M, 32)), tl.load(b + step * 32 * N + offsets2(32, N))
    if SOURCE == "scaled":
        acc = tl.dot_scaled(x, tl.full((M, 1), 128, tl.uint8), "e4m3", y, tl.full((N, 1), 126, tl.uint8), "e4m3", acc)
    else:
        acc = tl.dot(x, y, acc)
    return acc


def twelve_steps(rng, source, m, n):
    return matrices(rng, "fp8e4nv" if source == "scaled" else "fp16", (12, m, 32), (12, 32, n), limit=2)


@jit
def flattened_kernel(
    a, b, c, square, counts, tiles, count, M: tl.constexpr, N: tl.constexpr, SOURCE: tl.constexpr, TRIPS: tl.constexpr,
    EXTRA: tl.constexpr,
):
    xs, ys = sources(a, b, M, N, SOURCE)
    for tile in tl.range(tl.program_id(0) * 4, tiles, flatten=True):
        if TRIPS == "loaded":
            trips = tl.load(counts + tile)
        elif TRIPS == "computed":
            trips = tile * 3 % 5
        else:
            trips = count
        acc = tl.zeros((M, N), tl.float32)
        if EXTRA == "query":
            query = load_dense(a + tile * M * 32, (M, 32))
            for step in range(trips):
                acc = tl.dot(query, load_dense(b + step * 32 * N, (32, N)), acc)
        elif EXTRA != "conditional" or tile != 2:
            for step in range(trips):
                acc = add_product(acc, xs, ys, tile + step, SOURCE)
        if EXTRA == "two_loops":
            for step in range(tile):
                acc = add_product(acc, xs, ys, step, SOURCE)
        if EXTRA == "dot_after":
            acc = tl.dot(acc.to(tl.float16), load_dense(square, (N, N)))
        if tile < 4 or tl.program_id(0) == 1:
            if EXTRA == "transposed":
                store_dense(c + tile * M * N, acc.T)
            else:
                store_dense(c + tile * M * N, acc)


def flattened(rng, source, trips, extra, m=128, n=32, **fields):
    """Program 0 does five tiles and keeps four, program 1 does the fifth, and program 2 none."""
    arrays, (a, b) = twelve_steps(rng, source, m, n)
    (square,), (weights,) = matrices(rng, "fp16", (n, n), limit=1)
    counts = {"same": [5] * 5, "none": [0] * 5, "computed": [0, 3, 1, 4, 2], "loaded": [6, 0, 0, 1, 3]}[trips]
    tiles = []
    for tile, count in enumerate(counts):
        acc = (a[tile] @ b[:count] if extra == "query" else (a @ b)[tile : tile + count]).sum(0)
        changed = {"two_loops": acc + (a @ b)[:tile].sum(0), "dot_after": acc @ weights, "conditional": acc * (tile != 2)}
        tiles.append((changed | {"transposed": acc.T}).get(extra, acc))
    return launch(
        flattened_kernel, *arrays, out(tiles, "fp32"), square, typed(counts, "i32"), 5, counts[0], grid=(3,),
        M=m, N=n, SOURCE=source, TRIPS=trips, EXTRA=extra, **fields,
    )


@case(["pointers", "loaded", "plain", 3], ["pointers", "none", "plain", 3], ["pointers", "computed", "query", 2],
      ["pointers", "same", "dot_after", 5], ["descriptors", "computed", "plain", 5], ["descriptors", "same", "two_loops", 3],
      ["descriptors", "loaded", "transposed", 2], ["scaled", "computed", "conditional", 3], targets=TARGETS)
def loops_flattened(rng, source, trips, extra, stages):
    return flattened(rng, source, trips, extra, stages=stages)


@jit
def restarting_kernel(a, b, c, ends, count, M: tl.constexpr, N: tl.constexpr, SOURCE: tl.constexpr, RESET: tl.constexpr):
    """Where `ends` says so, a trip stores the sum so far and starts again. What is left goes after the last trip's place."""
    xs, ys = sources(a, b, M, N, SOURCE)
    zeros = tl.zeros((M, N), tl.float32)
    acc = zeros
    for step in range(count):
        acc = add_product(acc, xs, ys, step, SOURCE)
        last, place = tl.load(ends + step) != 0, c + step * M * N
        if RESET == "where":
            store_dense(place, acc)
            acc = tl.where(last, 0.0, acc)
        elif RESET == "store_where":
            if last:
                store_dense(place, acc)
            acc = tl.where(last, 0.0, acc)
        elif RESET == "else":
            if not last:
                pass
            else:
                store_dense(place, acc)
                acc = zeros
        elif last:
            if RESET == "nested":
                if step > 0:
                    store_dense(place, add_product(acc, xs, ys, 0, SOURCE))
            else:
                store_dense(place, acc)
            acc = zeros
        elif RESET == "both":
            store_dense(place, -acc)
    store_dense(c + count * M * N, acc)


def restarting(rng, source, reset, ends, m=128, n=32, **fields):
    arrays, (a, b) = twelve_steps(rng, source, m, n)
    stored, acc = np.full((len(ends) + 1, m, n), 7.0), 0
    for step, last in enumerate(ends):
        acc = acc + a[step] @ b[step]
        if last and reset == "nested":
            stored[step] = acc + a[0] @ b[0] if step else 7
        elif last or reset in ("where", "both"):
            stored[step] = -acc if reset == "both" and not last else acc
        acc = acc * (not last)
    stored[-1] = acc
    return launch(
        restarting_kernel, *arrays, out(stored, "fp32", 7), typed([*ends, 0], "i32"), np.int32(len(ends)),
        M=m, N=n, SOURCE=source, RESET=reset, **fields,
    )


@case(["pointers", "if", "0011001"], ["pointers", "else", "1000100"], ["pointers", "both", "01010"],
      ["pointers", "where", "0010"], ["descriptors", "store_where", "0010010"], ["descriptors", "nested", "100110"],
      ["scaled", "if", "001010"], targets=TARGETS)
def sums_restart(rng, source, reset, ends):
    return restarting(rng, source, reset, [int(digit) for digit in ends])
