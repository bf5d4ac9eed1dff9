"""Tensor descriptors outside dots: TMA where there is any, and pointers elsewhere."""

from __future__ import annotations

import numpy as np

from cases.language import jit, load_dense, store_dense, tl
from launch import Descriptor, case, integers, launch, out, table, typed, wide

TARGETS = (80, 90, 100, 120)


def window(x, corner, block, fill=0):
    """What a load gives: the block at `corner`, with `fill` beyond the array."""
    margins = [size + abs(at) for size, at in zip(block, corner)]
    padded = np.pad(wide(x), [(margin, margin) for margin in margins], constant_values=fill)
    return padded[tuple(slice(margin + at, margin + at + size) for margin, at, size in zip(margins, corner, block))]


def patched(before, corner, tile):
    """What a store leaves: the part of `tile` that lies inside the array."""
    after = wide(before)
    view = after[tuple(slice(at, at + size) for at, size in zip(corner, tile.shape))]
    view[...] = tile[tuple(map(slice, view.shape))]
    return after


@jit
def move_block(source, target, seen, FROM: tl.constexpr, TO: tl.constexpr):
    tile = source.load(FROM)
    store_dense(seen, tile.reshape(tile.numel))
    target.store(TO, tile)


@jit
def host_kernel(source, target, seen, FROM: tl.constexpr, TO: tl.constexpr):
    move_block(source, target, seen, FROM, TO)


@jit
def device_kernel(
    x, y, seen, FROM: tl.constexpr, TO: tl.constexpr, SHAPE: tl.constexpr, STRIDES: tl.constexpr, BLOCK: tl.constexpr,
    PADDING: tl.constexpr,
):
    source = tl.make_tensor_descriptor(x, SHAPE, STRIDES, BLOCK, PADDING)
    move_block(source, tl.make_tensor_descriptor(y, SHAPE, STRIDES, BLOCK), seen, FROM, TO)


def block_move(rng, maker, dtype, shape, block, padding="zero"):
    """Blocks hang over the array's edges. TMA needs the innermost index at a multiple of 16 bytes."""
    x, before = integers(rng, (2, *shape), 8, dtype)
    step = 16 // x.itemsize
    source, target = (*[-1] * (len(shape) - 1), step), (*[1] * (len(shape) - 1), step if shape[-1] > step else 0)
    source = tuple(at if size > 1 else 1 for at, size in zip(source, block))
    tile = window(x, source, block, np.nan if padding == "nan" else 0)
    y, seen = out(patched(before, target, tile), dtype, before), out(tile, dtype)
    if maker == "host":
        return launch(host_kernel, Descriptor(x, block), Descriptor(y, block), seen, FROM=source, TO=target)
    strides = tuple(stride // x.itemsize for stride in x.strides)
    return launch(device_kernel, x, y, seen, FROM=source, TO=target, SHAPE=shape, STRIDES=strides, BLOCK=block, PADDING=padding)


@case(*([maker, dtype, shape, block] for maker in ("host", "device") for dtype, shape, block in [
    ["fp32", (100,), (128,)], ["fp16", (20, 72), (32, 64)], ["i8", (40, 48), (16, 32)], ["i64", (5, 6), (8, 2)],
    ["bf16", (3, 10, 24), (2, 8, 32)], ["i32", (3, 3, 5, 12), (2, 1, 4, 8)], ["u16", (2, 3, 2, 3, 16), (2, 2, 2, 4, 16)],
    ["fp32", (6, 200), (4, 256)], ["u8", (300, 32), (512, 16)]]), targets=(80, 90, 120))
def descriptor_move(rng, maker, dtype, shape, block):
    return block_move(rng, maker, dtype, shape, block)


@case("fp32", "fp16", "bf16", targets=(75, 90))
def descriptor_pads_with_nan(rng, dtype):
    return block_move(rng, "device", dtype, (12, 40), (16, 64), "nan")


@jit
def reduce_kernel(memory, x, N: tl.constexpr, BITWISE: tl.constexpr, EXTREMES: tl.constexpr):
    """Each program folds its tile into a band of rows for each operation. The tile is wider than the array."""
    target = tl.make_tensor_descriptor(memory, [48, N], [N, 1], [8, 32])
    tile = load_dense(x + tl.program_id(0) * 256, (8, 32))
    target.atomic_add([0, 0], tile)
    if EXTREMES:
        target.atomic_min([8, 0], tile)
        target.atomic_max([16, 0], tile)
    if BITWISE:
        target.atomic_and([24, 0], tile)
        target.atomic_or([32, 0], tile)
        target.atomic_xor([40, 0], tile)


@case("i32", "u32", "u64", "fp16", "bf16", "fp32", targets=(75, 80, 90, 100))
def descriptor_reduce(rng, dtype):
    x = integers(rng, (4, 8, 32), 50, dtype)
    if dtype[0] == "u":
        x[:, ::2] = ~x[:, ::2]
    parts, extremes, bitwise = x[..., :24], dtype != "fp32", "f" not in dtype
    folds = {"add": np.add, "min": np.minimum, "max": np.maximum}
    folds |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    used = [True, *[extremes] * 2, *[bitwise] * 3]
    rows = {name: fold.reduce(parts) if use else parts[3] for (name, fold), use in zip(folds.items(), used)}
    return launch(reduce_kernel, table(dtype, rows, before=parts[3]), x, grid=(3,), N=24, BITWISE=bitwise, EXTREMES=extremes)


@jit
def rows_kernel(source, target, picks, places, seen, ROWS: tl.constexpr):
    tile = source.gather(load_dense(picks, (ROWS,)), 16)
    store_dense(seen, tile)
    target.scatter(tile, load_dense(places, (ROWS,)), 32)


@case(["fp16", 32, 64], ["fp32", 8, 32], ["i8", 64, 128], targets=TARGETS)
def descriptor_gather_scatter(rng, dtype, rows, width):
    """Some rows lie beyond the array: they read as zeros, and are not written."""
    x, before = integers(rng, (2, 60, width), 100, dtype)
    picks, places = rng.integers(0, 70, rows), rng.permutation(70)[:rows]
    tile, after = window(x, (0, 16), (70, width))[picks], wide(before)
    after[places[places < 60], 32:] = tile[places < 60, : width - 32]
    descriptors = Descriptor(x, (1, width)), Descriptor(out(after, dtype, before), (1, width))
    return launch(rows_kernel, *descriptors, *typed([picks, places], "i32"), out(tile, dtype), frontend_cc=100, ROWS=rows)


@jit
def ragged_kernel(x, y, starts, count):
    """A new descriptor in each trip, over as many rows as that segment has."""
    for segment in range(tl.program_id(0), count, tl.num_programs(0)):
        first = tl.load(starts + segment)
        rows = tl.load(starts + segment + 1) - first
        source = tl.make_tensor_descriptor(x + first * 32, [rows, 32], [32, 1], [8, 32])
        target = tl.make_tensor_descriptor(y + first * 32, [rows, 32], [32, 1], [8, 32])
        for top in tl.range(0, rows, 8, num_stages=3):
            tile = source.load([top, 0])
            target.store([top, 0], tile + tl.sum(tile, 0)[None, :])


@case(targets=TARGETS)
def descriptors_in_loop(rng):
    x, starts = integers(rng, (50, 32), 100, "fp32"), [0, 3, 22, 30, 41, 50]
    tiles = [x[top : min(top + 8, end)] for first, end in zip(starts, starts[1:]) for top in range(first, end, 8)]
    return launch(ragged_kernel, x, out(np.vstack([tile + tile.sum(0) for tile in tiles])), typed(starts, "i32"), 5, grid=(2,))


@jit
def chosen_descriptor_kernel(a, b, x, y, n):
    """Descriptors from the host and from the kernel pass through a branch and a loop."""
    if tl.program_id(0) == 0:
        current = a
    else:
        current = tl.make_tensor_descriptor(x, [8, 32], [32, 1], [8, 32])
    following, total = b, tl.zeros((8, 32), tl.float32)
    for _ in range(n):
        total = total * 2 + current.load([0, 0])
        current, following = following, current
    store_dense(y + tl.program_id(0) * 256, total)


@case(targets=TARGETS)
def descriptors_chosen(rng):
    a, b, x = integers(rng, (3, 8, 32), 100, "fp32")
    y = out([5 * a + 2 * b, 5 * x + 2 * b])
    return launch(chosen_descriptor_kernel, Descriptor(a, (8, 32)), Descriptor(b, (8, 32)), x, y, 3, grid=(2,))


@jit
def batched_kernel(a, b, c, K, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr):
    """Three-dimensional blocks feed a two-dimensional dot; Triton folds the reshape into the load."""
    batch, acc = tl.program_id(0), tl.zeros((M, N), tl.float32)
    for k in range(0, K, BK):
        acc = tl.dot(a.load([batch, 0, k]).reshape(M, BK), b.load([batch, k, 0]).reshape(BK, N), acc)
    c.store([batch, 0, 0], acc.reshape(1, M, N))


@case(targets=TARGETS)
def descriptors_lose_rank(rng):
    a, b = integers(rng, (2, 50, 80), 8), integers(rng, (2, 80, 56), 8)
    blocks = zip((typed(a, "fp16"), typed(b, "fp16"), out(a @ b, "fp32")), ((1, 64, 32), (1, 32, 64), (1, 64, 64)))
    return launch(batched_kernel, *(Descriptor(*pair) for pair in blocks), 80, grid=(2,), M=64, N=64, BK=32)


@jit
def gathered_dot_kernel(a, b, c, picks, K, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr):
    rows, acc = load_dense(picks, (M,)), tl.zeros((M, N), tl.float32)
    for k in range(0, K, BK):
        acc = tl.dot(a.gather(rows, k), b.load([k, 0]), acc)
    store_dense(c, acc)


@case(targets=TARGETS)
def descriptor_gather_feeds_dot(rng):
    a, b, picks = integers(rng, (40, 208), 8), integers(rng, (208, 64), 8), rng.integers(0, 40, 64)
    return launch(
        gathered_dot_kernel, Descriptor(typed(a, "fp16"), (1, 64)), Descriptor(typed(b, "fp16"), (64, 64)),
        out(a[picks] @ b, "fp32"), typed(picks, "i32"), 208, frontend_cc=100, M=64, N=64, BK=64,
    )
