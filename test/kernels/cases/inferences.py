"""Kernels about which the compiler could conclude too much: which memory a pointer reaches, or what an index is."""

from __future__ import annotations

import numpy as np

from cases.language import jit, load_dense, offsets2, store_dense, tl
from launch import Descriptor, case, integers, launch, out, typed

ROTATION = np.roll(np.eye(32), 1, 0)


@jit
def rotate_through(source, destination, weights):
    store_dense(destination, tl.dot(load_dense(source, (32, 32)), weights).to(tl.float16))


@jit
def ping_pong_kernel(a, b, w, count):
    weights = load_dense(w, (32, 32))
    for _ in range(count):
        rotate_through(a, b, weights)
        a, b = b, a


@case(targets=(70, 80, 90))
def pointers_trade_places(rng):
    x = integers(rng, (32, 32), 9)
    last, before_last = (x @ np.linalg.matrix_power(ROTATION, power) for power in (4, 3))
    return launch(ping_pong_kernel, out(last, "fp16", x), out(before_last, "fp16"), typed(ROTATION, "fp16"), 4)


@jit
def chosen_destination_kernel(a, b, w, count):
    weights = load_dense(w, (32, 32))
    destination = a if count > 0 else b
    for _ in range(count):
        rotate_through(a, destination, weights)


@case(targets=(70, 80, 90))
def pointer_is_chosen(rng):
    x = integers(rng, (32, 32), 9)
    expected = out(x @ np.linalg.matrix_power(ROTATION, 4), "fp16", x)
    return launch(chosen_destination_kernel, expected, typed(x, "fp16"), typed(ROTATION, "fp16"), 4)


@jit
def same_tile_twice_kernel(tiles, count, IN_LOOP: tl.constexpr):
    if IN_LOOP:
        for step in range(count + 1):
            tiles.store([0, 0], tl.full((32, 32), step, tl.float32))
    else:
        tiles.store([0, 0], tl.full((32, 32), 1, tl.float32))
        if count > 0:
            tiles.store([0, 0], tl.full((32, 32), count, tl.float32))


@case(False, True, targets=(80, 90))
def descriptor_stores_one_tile_twice(rng, in_loop):
    return launch(same_tile_twice_kernel, Descriptor(out(np.full((32, 32), 3), "fp32"), (32, 32)), 3, IN_LOOP=in_loop)


@jit
def hinted_start_kernel(x, y, bounds, which):
    if which > 0:
        start, end = tl.load(bounds), tl.load(bounds + 1)
    else:
        start, end = tl.load(bounds + 2), tl.load(bounds + 3)
    index = tl.multiple_of(start, 16) + tl.arange(0, 512)
    tl.store(y + index, tl.load(x + index), index < end)


@case()
def hint_is_for_one_result(rng):
    x, index = integers(rng, 1024, 99, "fp32"), np.arange(1024)
    expected = np.where((index >= 16) & (index < 101), x, 0.5)
    return launch(hinted_start_kernel, x, out(expected, "fp32", 0.5), typed([16, 101, 0, 0], "i32"), 2)


@jit
def hinted_rows_kernel(x, y, first, rows, stride):
    row = tl.multiple_of((first + tl.arange(0, 32)) % rows, 32)
    store_dense(y, tl.load(x + row[:, None] * stride + tl.arange(0, 32)[None, :]))


@case()
def hint_is_for_the_start_of_a_run(rng):
    x = integers(rng, (64, 33), 99, "fp32")
    return launch(hinted_rows_kernel, x, out(x[32:, :32]), 32, 64, 33)


@jit
def guarded_divisor_kernel(x, y, quotient, shift):
    if shift > 0:
        tl.store(quotient, 7 // shift)
    store_dense(y, tl.load(x + 64 + (shift + tl.arange(0, 512)) % 32))


@case()
def divisor_may_be_negative_elsewhere(rng):
    x = integers(rng, 128, 99, "fp32")
    return launch(guarded_divisor_kernel, x, out(x[64 + np.fmod(np.arange(512) - 64, 32)]), typed(0, "i32"), -64)


@jit
def rebased_row_kernel(x, y, row):
    store_dense(y, tl.load(x + ((row - 524288) * 4096 + tl.arange(0, 128))))


@case()
def offset_has_a_large_constant(rng):
    x = integers(rng, 8192, 99, "fp32")
    return launch(rebased_row_kernel, x, out(x[4096:4224]), 524289)


@jit
def long_steps_kernel(x, y, end, step):
    total, pointers = tl.zeros((64, 64), tl.float32), x + offsets2(64, 64)
    for _ in range(end - end, end, step):
        tile = tl.load(pointers)
        total = tl.dot(tile, tile, total)
        pointers += 64 * 64
    store_dense(y, total)


@case(["i32", 3 << 28], ["i8", 50], targets=(70, 80, 100))
def counter_would_wrap_after_the_last_trip(rng, dtype, step):
    x, (end, step) = integers(rng, (2, 64, 64), 3), typed([2 * step, step], dtype)
    return launch(long_steps_kernel, typed(x, "fp16"), out((x @ x).sum(0), "fp32"), end, step)


@jit
def tiles_again_kernel(tiles, rounds, count):
    for step in range(rounds):
        contents = tl.full((32, 32), step, tl.float32)
        for tile in range(count):
            tiles.store([tile * 32, 0], contents)
            contents += 1


@case(targets=(90,))
def descriptor_stores_each_tile_again(rng):
    return launch(tiles_again_kernel, Descriptor(out(np.repeat([2, 3], 1024).reshape(64, 32), "fp32"), (32, 32)), 3, 2)


@jit
def in_place_kernel(x, w, y, count):
    tile, total = load_dense(x, (64, 64)), tl.zeros((64, 64), tl.float32)
    for step in range(count):
        total = tl.dot(tile, load_dense(w + step * 4096, (64, 64)), total)
    tl.store(x + tl.arange(0, 64) * 64, 0)
    store_dense(y, total)


@case(targets=(80, 90, 100))
def copy_outlasts_a_loop_of_no_trips(rng):
    x = out(np.tile(np.arange(64) > 0, (64, 1)), "fp16", 1)
    return launch(in_place_kernel, x, integers(rng, (64, 64), 3, "fp16"), out(np.zeros((64, 64)), "fp32"), 0)


@jit
def integer_address_kernel(x, count):
    for step in tl.range(count, num_stages=3):
        following = ((step + 1) * 2048).to(tl.int64) + x.to(tl.int64)
        store_dense(following.to(x.dtype), load_dense(x + step * 512, (512,)) + 1)


@case(targets=(80,))
def pointer_goes_through_an_integer(rng):
    return launch(integer_address_kernel, out(np.arange(5).repeat(512), "fp32", 0), 4)


@jit
def hinted_pages_kernel(x, y, first, page, stride):
    index = first + tl.arange(0, 64)
    start = tl.multiple_of(index // page * stride + index % page, 16)
    store_dense(y, tl.load(x + start[:, None] + tl.arange(0, 16)[None, :]))


@case()
def hint_is_for_runs_within_pages(rng):
    x, index = integers(rng, 512, 99, "fp32"), 16 + np.arange(64)
    return launch(hinted_pages_kernel, x, out(x[(index // 32 * 64 + index % 32)[:, None] + np.arange(16)]), 16, 32, 64)


@jit
def summed_products(a, b, count):
    total = tl.zeros((128, 256), tl.float32)
    for step in range(count):
        total = tl.dot(load_dense(a + step * 2048, (128, 16)), load_dense(b, (16, 256)), total)
    return total


@jit
def three_loops_kernel(a, b, c, count):
    first, second, third = summed_products(a, b, count), summed_products(a, b, count - 1), summed_products(a, b, count - 2)
    store_dense(c, first + second + third)


@case(targets=(100,))
def finished_accumulators_leave_tensor_memory(rng):
    a, b = integers(rng, (3, 128, 16), 3), integers(rng, (16, 256), 3)
    expected = out(np.cumsum(a @ b, 0).sum(0), "fp32")
    return launch(three_loops_kernel, typed(a, "fp16"), typed(b, "fp16"), expected, 3, warps=8)
