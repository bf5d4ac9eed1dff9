"""Whole layers whose dots read irregular memory: convolution, mixtures of experts, grouped and sparse products."""

from __future__ import annotations

import numpy as np

from cases.language import jit, load_tile, offsets2, store_tile, tl
from launch import DOT_TARGETS, case, cdiv, integers, launch, out, typed


@jit
def convolution_kernel(
    x, w, y, H, W, C, OUT_H, OUT_W, filters, pixels, stride_n, stride_c, stride_h, stride_w,
    STEP: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):
    """A padded 3x3 convolution as an implicit product. One loop runs over taps and channel blocks."""
    rows, cols = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, BN)
    image, out_y, out_x = rows // (OUT_H * OUT_W), rows // OUT_W % OUT_H, rows % OUT_W
    blocks = tl.cdiv(C, BK)
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(9 * blocks):
        tap, channels = step // blocks, step % blocks * BK + tl.arange(0, BK)
        in_y, in_x = out_y * STEP + tap // 3 - 1, out_x * STEP + tap % 3 - 1
        inside = (rows < pixels) & (in_y >= 0) & (in_y < H) & (in_x >= 0) & (in_x < W)
        pixel = x + image * stride_n + in_y * stride_h + in_x * stride_w
        patch = tl.load(pixel[:, None] + channels[None, :] * stride_c, inside[:, None] & (channels < C)[None, :], 0.0)
        acc += tl.dot(patch, load_tile(w + tap * C * filters, channels, cols, C, filters, filters))
    store_tile(y, rows, cols, pixels, filters, filters, tl.maximum(acc, 0.0))


@case(["nhwc", 1, 48], ["nchw", 2, 20], targets=DOT_TARGETS)
def convolution(rng, order, step, channels):
    height, width, filters = 7, 9, 48
    x, w = integers(rng, (2, height, width, channels), 4), integers(rng, (3, 3, channels, filters), 4)
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    y = sum(padded[:, i : i + height : step, j : j + width : step] @ w[i, j] for i in range(3) for j in range(3))
    stored = typed(x.transpose(["nhwc".index(axis) for axis in order]), "fp16")
    strides = (stored.strides[order.index(axis)] // 2 for axis in "nchw")
    pixels = y.size // filters
    return launch(
        convolution_kernel, stored, typed(w, "fp16"), out(np.maximum(y, 0), "fp32"), height, width, channels, *y.shape[1:],
        pixels, *strides, grid=(cdiv(pixels, 64),), STEP=step, BM=64, BN=64, BK=32,
    )


@jit
def sliding_window_kernel(x, w, y, taps, n, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr):
    """A 1-D convolution: a step along either side of the tile is one element in memory."""
    rows, acc = tl.arange(0, M), tl.zeros((M, N), tl.float32)
    for k in range(0, taps, BK):
        ks = k + tl.arange(0, BK)
        window = tl.load(x + rows[:, None] + ks[None, :], (rows < n)[:, None], 0.0)
        acc = tl.dot(window, load_tile(w, ks, tl.arange(0, N), taps, N, N), acc)
    store_tile(y, rows, tl.arange(0, N), n, N, N, acc)


@case("fp16", "fp32", targets=(80, 90, 100))
def sliding_window(rng, dtype):
    x, w = integers(rng, 48 + 95, 8), integers(rng, (96, 32), 8)
    y = out(np.lib.stride_tricks.sliding_window_view(x, 96) @ w, "fp32")
    return launch(sliding_window_kernel, typed(x, dtype), typed(w, dtype), y, 96, 48, M=64, N=32, BK=32)


@jit
def experts_kernel(
    x, w, y, slots, experts, gates, n_slots, N, K, TOP: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):
    """Each block of sorted (token, choice) slots belongs to one expert. Rows are gathered, and scattered again."""
    expert = tl.load(experts + tl.program_id(0)).to(tl.int64)
    if expert < 0:
        return
    slot = tl.load(slots + tl.program_id(0) * BM + tl.arange(0, BM)).to(tl.int64)
    live = slot < n_slots
    cols, ks = tl.program_id(1) * BN + tl.arange(0, BN), tl.arange(0, BK)
    x_tile = x + (slot // TOP)[:, None] * K + ks[None, :]
    w_tile = w + expert * N * K + (cols % N)[None, :] * K + ks[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        tokens = tl.load(x_tile, live[:, None] & (ks[None, :] < K - k), 0.0)
        acc += tl.dot(tokens, tl.load(w_tile, ks[:, None] < K - k, 0.0))
        x_tile += BK
        w_tile += BK
    acc *= tl.load(gates + slot, live, 0.0)[:, None]
    tl.store(y + slot[:, None] * N + cols[None, :], acc.to(tl.bfloat16), live[:, None] & (cols < N)[None, :])


@case(16, 64, targets=DOT_TARGETS)
def mixture_of_experts(rng, bm):
    tokens, n, k = 30, 80, 144
    x, w = integers(rng, (tokens, k), 4), integers(rng, (3, n, k), 4)
    choice, gates = rng.integers(0, 3, 2 * tokens), rng.integers(1, 8, 2 * tokens) / 8
    groups = [np.flatnonzero(choice == expert) for expert in range(3)]
    slots = np.concatenate([np.pad(group, (0, -len(group) % bm), constant_values=2 * tokens) for group in groups])
    experts = [*choice[slots[::bm]], -1]
    y = np.einsum("sk,snk->sn", x.repeat(2, 0), w[choice]) * gates[:, None]
    return launch(
        experts_kernel, typed(x, "bf16"), typed(w, "bf16"), out(y, "bf16"), typed(slots, "i32"), typed(experts, "i32"),
        typed(gates, "fp32"), 2 * tokens, n, k, grid=(len(experts), 2), TOP=2, BM=bm, BN=64, BK=64,
    )


@jit
def gathered_k_kernel(a, b, c, picks, count, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr):
    """C = A @ B[picks]: the rows of B come from a load inside the loop."""
    acc = tl.zeros((M, N), tl.float32)
    for k in range(0, count, BK):
        ks = k + tl.arange(0, BK)
        rows = tl.load(picks + ks, ks < count, 0)
        y = tl.load(b + rows[:, None] * N + tl.arange(0, N)[None, :])
        acc = tl.dot(load_tile(a, tl.arange(0, M), ks, M, count, count), y, acc)
    tl.store(c + offsets2(M, N), acc)


@case(targets=DOT_TARGETS)
def gathered_rows(rng):
    a, b, picks = integers(rng, (64, 144), 8), integers(rng, (50, 64), 8), rng.integers(0, 50, 144)
    expected = out(a @ b[picks], "fp32")
    return launch(gathered_k_kernel, typed(a, "fp16"), typed(b, "fp16"), expected, typed(picks, "i32"), 144, M=64, N=64, BK=32)


@jit
def grouped_kernel(inputs, outputs, addresses, problems, count, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """A few programs share the tiles of several products, whose addresses and sizes they load."""
    table = addresses + tl.program_id(0) * 16
    i = tl.arange(0, 16)
    bases = tl.where(i % 3 == 2, outputs.to(tl.int64), inputs.to(tl.int64))
    tl.store(table + i, bases + 2 * tl.load(problems + i // 3 * 6 + 3 + i % 3, i < 3 * count, 0))
    tl.debug_barrier()
    tile, first = tl.program_id(0), 0
    for problem in range(count):
        m, n, k = tl.load(problems + problem * 6), tl.load(problems + problem * 6 + 1), tl.load(problems + problem * 6 + 2)
        end = first + tl.cdiv(m, BM) * tl.cdiv(n, BN)
        while tile < end:
            a = tl.load(table + problem * 3).to(tl.pointer_type(tl.float16))
            b = tl.load(table + problem * 3 + 1).to(tl.pointer_type(tl.float16))
            c = tl.load(table + problem * 3 + 2).to(tl.pointer_type(tl.float16))
            a, k = tl.multiple_of(a, 16), tl.multiple_of(k, 16)
            rows = (tile - first) // tl.cdiv(n, BN) * BM + tl.arange(0, BM)
            cols = (tile - first) % tl.cdiv(n, BN) * BN + tl.arange(0, BN)
            acc = tl.zeros((BM, BN), tl.float32)
            for step in range(tl.cdiv(k, BK)):
                ks = step * BK + tl.arange(0, BK)
                acc += tl.dot(load_tile(a, rows, ks, m, k, k), load_tile(b, ks, cols, k, n, n))
            store_tile(c, rows, cols, m, n, n, acc)
            tile += tl.num_programs(0)
        first = end
    tl.debug_barrier()
    tl.store(table + i, 0)


@case(targets=DOT_TARGETS)
def grouped_matmul(rng):
    inputs, outputs, problems = np.zeros(0), np.zeros(0), []
    for m, n, k in [(70, 64, 80), (8, 72, 16), (64, 40, 112)]:
        a, b = integers(rng, (m, k), 4), integers(rng, (k, n), 4)
        problems.append([m, n, k, inputs.size, inputs.size + a.size, outputs.size])
        inputs, outputs = np.concatenate([inputs, a.ravel(), b.ravel()]), np.append(outputs, a @ b)
    return launch(
        grouped_kernel, typed(inputs, "fp16"), out(outputs, "fp16"), out(np.zeros(32), "i64"), typed(problems, "i32"), 3,
        grid=(2,), BM=64, BN=64, BK=32,
    )


@jit
def block_sparse_kernel(blocks, starts, columns, b, c, B: tl.constexpr, N: tl.constexpr):
    """One block row of a matrix in compressed rows; the loop's bounds are loaded, and may be equal."""
    row = tl.program_id(0)
    acc = tl.zeros((B, N), tl.float32)
    for i in range(tl.load(starts + row), tl.load(starts + row + 1)):
        y = tl.load(b + tl.load(columns + i) * B * N + offsets2(B, N))
        acc = tl.dot(tl.load(blocks + i * B * B + offsets2(B, B)), y, acc)
    tl.store(c + row * B * N + offsets2(B, N), acc)


@case(targets=DOT_TARGETS)
def block_sparse_matmul(rng):
    starts, columns = [0, 4, 4, 5], [0, 1, 3, 4, 2]
    blocks, b = integers(rng, (5, 64, 64), 4), integers(rng, (5, 64, 32), 4)
    c = [(blocks @ b[columns])[first:end].sum(0) for first, end in zip(starts, starts[1:])]
    return launch(
        block_sparse_kernel, typed(blocks, "fp16"), typed(starts, "i32"), typed(columns, "i32"), typed(b, "fp16"), out(c, "fp32"),
        grid=(3,), B=64, N=32,
    )


@jit
def two_layers_kernel(x, w1, w2, y, K, hidden, M: tl.constexpr, N: tl.constexpr, B: tl.constexpr):
    """Y = clamp(X @ W1) @ W2: a pipelined loop inside a loop that has a dot of its own."""
    rows, acc = tl.arange(0, M), tl.zeros((M, N), tl.float32)
    for h in range(0, hidden, B):
        units, inner = h + tl.arange(0, B), tl.zeros((M, B), tl.float32)
        for k in range(0, K, B):
            ks = k + tl.arange(0, B)
            inner = tl.dot(load_tile(x, rows, ks, M, K, K), load_tile(w1, ks, units, K, hidden, hidden), inner)
        acc = tl.dot(tl.clamp(inner, 0.0, 6.0).to(tl.float16), load_tile(w2, units, tl.arange(0, N), hidden, N, N), acc)
    tl.store(y + offsets2(M, N), acc)


@case(targets=DOT_TARGETS)
def two_layers(rng):
    x, w1, w2 = (integers(rng, shape, 2) for shape in [(64, 112), (112, 80), (80, 64)])
    y = out(np.clip(x @ w1, 0, 6) @ w2, "fp32")
    return launch(two_layers_kernel, *(typed(array, "fp16") for array in (x, w1, w2)), y, 112, 80, M=64, N=64, B=32)
