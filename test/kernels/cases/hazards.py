"""Kernels in which a value is easily read too early or overwritten too soon: in memory, in a ring, or as an accumulator."""

from __future__ import annotations

import numpy as np

from cases.dots import matrices, step_tiles, steps
from cases.language import jit, load_dense, offsets2, store_dense, store_rows, tl
from launch import DOT_TARGETS, Descriptor, case, integers, launch, out, typed

ASYNC_TARGETS = (80, 90, 100)


@jit
def sum_in_memory_kernel(a, b, c, count, M: tl.constexpr, N: tl.constexpr):
    """With no barrier: in Triton a tile's load and store fall to the same threads."""
    for step in range(count):
        x, y = step_tiles(a, b, step, M, N)
        store_dense(c, load_dense(c, (M, N)) + tl.dot(x, y))


@case(targets=DOT_TARGETS)
def dot_sums_in_memory(rng):
    arrays, products = steps(rng, 3)
    return launch(sum_in_memory_kernel, *arrays, out(products.sum(0) + 5, "fp32", 5), 3, M=64, N=64)


@jit
def store_then_load_kernel(a, b, c, peaks, M: tl.constexpr, N: tl.constexpr):
    x, y = step_tiles(a, b, 0, M, N)
    store_dense(c, tl.dot(x, y))
    store_dense(peaks, tl.max(load_dense(c, (M, N)), 0))


@case(targets=ASYNC_TARGETS)
def dot_result_reloaded(rng):
    arrays, (c,) = steps(rng, 1)
    return launch(store_then_load_kernel, *arrays, out(c, "fp32"), out(c.max(0), "fp32"), M=64, N=64)


@jit
def trading_accumulators_kernel(a, b, c, count, M: tl.constexpr, N: tl.constexpr):
    """Two accumulators trade places, and a third name keeps a trip's sum for one trip longer."""
    first, second = tl.zeros((M, N), tl.float32), tl.full((M, N), 1.0, tl.float32)
    latest, older = first + 2, first + 3
    for step in range(count):
        x, y = step_tiles(a, b, step, M, N)
        first, second = second, tl.dot(x, y, first)
        latest, older = second, latest
    store_rows(c, (first, second, older))


@case(targets=ASYNC_TARGETS)
def accumulators_trade_places(rng):
    arrays, products = steps(rng, 5, 64, 32)
    odd, even = products[1::2].sum(0) + 1, products[0::2].sum(0)
    return launch(trading_accumulators_kernel, *arrays, out([odd, even, odd], "fp32"), 5, M=64, N=32)


@jit
def forked_accumulator_kernel(a, b, c, count, M: tl.constexpr, N: tl.constexpr):
    """One sum starts two dots, and is still wanted after both."""
    acc = tl.zeros((M, N), tl.float32)
    for step in range(count):
        x, y = step_tiles(a, b, step, M, N)
        acc = tl.dot(x, y, acc)
    x, y = step_tiles(a, b, 0, M, N)
    once = tl.dot(x, y, acc)
    store_rows(c, (tl.dot(x, y, once), tl.dot(-x, y, acc), once, acc))


@case(targets=ASYNC_TARGETS)
def accumulator_forks(rng):
    arrays, products = steps(rng, 3, 128, 32)
    expected = [products.sum(0) + times * products[0] for times in (2, -1, 1, 0)]
    return launch(forked_accumulator_kernel, *arrays, out(expected, "fp32"), 3, M=128, N=32)


@jit
def nested_accumulator_kernel(a, b, c, count, M: tl.constexpr, N: tl.constexpr):
    """One sum runs through an inner loop, whose first run has no trips, and through a dot after it."""
    acc = tl.zeros((M, N), tl.float32)
    for outer in range(count):
        for inner in range(outer):
            x, y = step_tiles(a, b, inner, M, N)
            acc = tl.dot(x, y, acc)
        x, y = step_tiles(a, b, outer, M, N)
        acc = tl.dot(x, y, acc * 2)
    store_dense(c, acc)


@case(targets=DOT_TARGETS)
def accumulator_in_nested_loops(rng):
    (arrays, products), acc = steps(rng, 4), 0
    for outer in range(4):
        acc = (acc + products[:outer].sum(0)) * 2 + products[outer]
    return launch(nested_accumulator_kernel, *arrays, out(acc, "fp32"), 4, M=64, N=64)


@jit
def prefetching_kernel(a, b, c, count, M: tl.constexpr, N: tl.constexpr):
    """Pipelined by hand: each trip multiplies what the one before loaded, and also its own A."""
    x, y = step_tiles(a, b, 0, M, N)
    acc = tl.zeros((M, N), tl.float32)
    for step in range(1, count):
        next_x, next_y = step_tiles(a, b, step, M, N)
        acc = tl.dot(next_x, y, tl.dot(x, y, acc))
        x, y = next_x, next_y
    store_dense(c, tl.dot(x, y, acc))


@case(targets=DOT_TARGETS)
def operands_carried(rng):
    arrays, (a, b) = matrices(rng, "fp16", (5, 64, 32), (5, 32, 64))
    return launch(prefetching_kernel, *arrays, out((a @ b).sum(0) + (a[1:] @ b[:-1]).sum(0), "fp32"), 5, M=64, N=64)


@jit
def outer_operand_kernel(a, b, c, rows, cols, M: tl.constexpr, N: tl.constexpr):
    """The outer loop's pipelined load is read all through the inner loop."""
    for row in range(rows):
        x = load_dense(a + row * M * 32, (M, 32))
        for col in range(cols):
            store_dense(c + (row * cols + col) * M * N, tl.dot(x, load_dense(b + col * 32 * N, (32, N))))


@case(targets=DOT_TARGETS)
def operand_from_outer_loop(rng):
    arrays, (a, b) = matrices(rng, "fp16", (4, 64, 32), (3, 32, 32))
    return launch(outer_operand_kernel, *arrays, out(a[:, None] @ b, "fp16"), 4, 3, M=64, N=32)


@jit
def descriptor_round_trip_kernel(scratch, memory, x, y):
    """What a descriptor stores is read back through it and through pointers, and then the other way round."""
    scratch.store([0, 0], load_dense(x, (16, 32)))
    tl.debug_barrier()
    twice = scratch.load([0, 0]) * 2
    own = tl.make_tensor_descriptor(memory, [16, 32], [32, 1], [16, 32])
    own.store([0, 0], twice)
    tl.debug_barrier()
    tl.store(memory + 512 + offsets2(16, 32), load_dense(memory, (16, 32)) + 1)
    tl.debug_barrier()
    store_dense(y, tl.make_tensor_descriptor(memory + 512, [16, 32], [32, 1], [16, 32]).load([0, 0]))


@case(targets=ASYNC_TARGETS)
def descriptor_round_trip(rng):
    x = integers(rng, (16, 32), 100, "fp32")
    return launch(descriptor_round_trip_kernel, Descriptor(out(x), (16, 32)), out([2 * x, 2 * x + 1]), x, out(2 * x + 1))


@jit
def earlier_descriptor_kernel(x, y, count):
    """Each trip makes a descriptor, and loads through the one that the trip before made."""
    earlier, total = tl.make_tensor_descriptor(x, [8, 32], [32, 1], [8, 32]), tl.zeros((8, 32), tl.float32)
    for step in range(1, count):
        current = tl.make_tensor_descriptor(x + step * 256, [8, 32], [32, 1], [8, 32])
        total = total * 2 + earlier.load([0, 0])
        earlier = current
    store_dense(y, total)


@case(targets=(80, 90))
def descriptor_outlives_its_trip(rng):
    x = integers(rng, (4, 8, 32), 100, "fp32")
    return launch(earlier_descriptor_kernel, x, out(4 * x[0] + 2 * x[1] + x[2]), 4)


@jit
def renewed_descriptor_kernel(x, y, count):
    """The descriptor is replaced on some trips only, and the old one is never used again."""
    current, total = tl.make_tensor_descriptor(x, [16, 32], [32, 1], [8, 32]), tl.zeros((8, 32), tl.float32)
    for step in tl.range(1, count, num_stages=3):
        if step % 2 == 0:
            current = tl.make_tensor_descriptor(x + step * 256, [16, 32], [32, 1], [8, 32])
        total = total * 2 + current.load([step % 2 * 8, 0])
    store_dense(y, total)


@case(targets=(80, 90))
def descriptor_renewed_sometimes(rng):
    x = integers(rng, (6, 8, 32), 100, "fp32")
    return launch(renewed_descriptor_kernel, x, out(sum(x[step] * 2 ** (5 - step) for step in range(1, 6))), 6)


@jit
def rebuilt_descriptors_kernel(a, b, c, count, M: tl.constexpr, N: tl.constexpr):
    """Each trip makes the descriptors of its own operands, so neither load can run ahead of them."""
    acc = tl.zeros((M, N), tl.float32)
    for step in range(count):
        x = tl.make_tensor_descriptor(a + step * M * 32, [M, 32], [32, 1], [M, 32]).load([0, 0])
        acc = tl.dot(x, tl.make_tensor_descriptor(b + step * 32 * N, [32, N], [N, 1], [32, N]).load([0, 0]), acc)
    store_dense(c, acc)


@case(targets=(80, 90, 100, 120))
def descriptors_rebuilt_for_each_dot(rng):
    arrays, products = steps(rng, 4)
    return launch(rebuilt_descriptors_kernel, *arrays, out(products.sum(0), "fp32"), 4, M=64, N=64)


@jit
def checked_scan_kernel(x, y):
    store_dense(y, tl.cumsum(load_dense(x, (256,)), 0))


@case()
def scan_asserts_only_on_real_sums(rng):
    """In debug mode the combiner asserts that it does not overflow, so it must not run on a value twice."""
    x = np.append(2**31 - 1000, rng.integers(0, 3, 255))
    return launch(checked_scan_kernel, typed(x, "i32"), out(x.cumsum(), "i32"), debug=True)


@jit
def uniform_sum_kernel(x, y, counts):
    """Every thread must get the same sum to the last bit, or they would leave a loop on different trips."""
    total = tl.sum(load_dense(x, (128,)) * load_dense(y, (128,)))
    bits = tl.broadcast_to(total, (128,)).to(tl.int32, bitcast=True)
    tl.store(counts, tl.max(bits) - tl.min(bits))


@case()
def reduction_is_uniform(rng):
    return launch(uniform_sum_kernel, *typed(rng.standard_normal((2, 128)), "fp32"), out(0, "i32"))


@jit
def steered_by_itself_kernel(x, sums, trips, BLOCK: tl.constexpr):
    """What one trip loads decides, through a branch, where the next one loads."""
    total, row = tl.zeros([BLOCK], tl.float32), 0
    for _ in range(trips):
        values = tl.load(x + row * BLOCK + tl.arange(0, BLOCK))
        total += values
        if tl.max(values) > 0:
            row = (row + 1) % 8
    store_dense(sums, total)


@case(targets=ASYNC_TARGETS)
def steered_by_itself(rng):
    x = 1 + np.abs(integers(rng, (8, 512), 9))
    x[6] *= -1
    return launch(steered_by_itself_kernel, typed(x, "fp32"), out(x[:6].sum(0) + 3 * x[6], "fp32"), 9, BLOCK=512)


@jit
def advanced_in_branch_kernel(x, flags, sums, trips, BLOCK: tl.constexpr):
    total, row = tl.zeros([BLOCK], tl.float32), 0
    for trip in range(trips):
        if tl.load(flags + trip) != 0:
            total += tl.load(x + row * BLOCK + tl.arange(0, BLOCK))
            row += 1
    store_dense(sums, total)


@case(targets=ASYNC_TARGETS)
def advanced_in_branch(rng):
    x, flags = integers(rng, (6, 512), 9), typed([1, 0, 1, 1, 0, 1, 1, 1, 0], "i32")
    return launch(advanced_in_branch_kernel, typed(x, "fp32"), flags, out(x.sum(0), "fp32"), 9, BLOCK=512)
