"""The descriptor kernels that bench/gpu times, at sizes that go round their rings and loops several times."""

from __future__ import annotations

import numpy as np

from cases.attention import TOLERANCE, inputs, softmax
from cases.language import jit, tl
from cases.matmul import grouped_tile, operands
from launch import Descriptor, case, cdiv, launch, out, typed

TARGETS = (90, 100, 120)


@jit
def descriptor_matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, WS: tl.constexpr):
    tile_m, tile_n = grouped_tile(tl.program_id(0), M, N, BM, BN, 8)
    acc = tl.zeros((BM, BN), tl.float32)
    for step in tl.range(tl.cdiv(K, BK), warp_specialize=WS):
        acc = tl.dot(a.load([tile_m * BM, step * BK]), b.load([tile_n * BN, step * BK]).T, acc)
    c.store([tile_m * BM, tile_n * BN], acc.to(c.dtype))


@jit
def persistent_matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, HALVES: tl.constexpr):
    """With HALVES, the tile is stored in two parts, which leaves room for another stage."""
    for tile in tl.range(tl.program_id(0), tl.cdiv(M, BM) * tl.cdiv(N, BN), tl.num_programs(0), flatten=True):
        tile_m, tile_n = grouped_tile(tile, M, N, BM, BN, 8)
        acc = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(K, BK)):
            acc = tl.dot(a.load([tile_m * BM, step * BK]), b.load([tile_n * BN, step * BK]).T, acc)
        if HALVES:
            left, right = acc.reshape(BM, 2, BN // 2).permute(0, 2, 1).split()
            c.store([tile_m * BM, tile_n * BN], left.to(c.dtype))
            c.store([tile_m * BM, tile_n * BN + BN // 2], right.to(c.dtype))
        else:
            c.store([tile_m * BM, tile_n * BN], acc.to(c.dtype))


@jit
def fold_keys(acc, peak, total, queries, k, v, base, top, start, stop, log2_scale, BN: tl.constexpr, ON_DIAGONAL: tl.constexpr):
    for first in range(start, stop, BN):
        scores = tl.dot(queries, k.load([base + first, 0]).T)
        if ON_DIAGONAL:
            visible = first + tl.arange(0, BN)[None, :] <= top + tl.arange(0, queries.shape[0])[:, None]
            scores = tl.where(visible, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1) * log2_scale)
        weights, fade = tl.exp2(scores * log2_scale - new_peak[:, None]), tl.exp2(peak - new_peak)
        total = total * fade + tl.sum(weights, 1)
        acc = tl.dot(weights.to(v.dtype), v.load([base + first, 0]), acc * fade[:, None])
        peak = new_peak
    return acc, peak, total


@jit
def descriptor_attention(q, k, v, out, scale, seq_len, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    top, base, log2_scale = tl.program_id(0) * BM, tl.program_id(1) * seq_len, scale * 1.4426950408889634
    queries = q.load([base + top, 0])
    acc, peak, total = tl.zeros((BM, D), tl.float32), tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    acc, peak, total = fold_keys(acc, peak, total, queries, k, v, base, top, 0, top, log2_scale, BN, False)
    acc, peak, total = fold_keys(acc, peak, total, queries, k, v, base, top, top, top + BM, log2_scale, BN, True)
    out.store([base + top, 0], (acc / total[:, None]).to(out.dtype))


def through_descriptors(rng, kernel, size, tile, grid, halves=False, **fields):
    (m, n, k), (bm, bn, bk) = size, tile
    a, b = operands(rng, (m, n, k or 16), 2)
    c = Descriptor(out(a @ b * (k > 0), "fp16"), (bm, bn >> halves))
    descriptors = Descriptor(typed(a, "fp16"), (bm, bk)), Descriptor(typed(b.T, "fp16"), (bn, bk)), c
    return launch(kernel, *descriptors, m, n, np.int32(k), grid=(grid,), BM=bm, BN=bn, BK=bk, **fields)


@case(targets=TARGETS)
def matmul_asks_for_roles(rng):
    return through_descriptors(rng, descriptor_matmul, (200, 144, 240), (128, 128, 32), cdiv(200, 128) * cdiv(144, 128), WS=True)


@case([128, 208, False], [128, 208, True], [128, 0, False], [256, 208, False], targets=TARGETS)
def persistent_descriptors(rng, bm, k, halves):
    size, tile = (3 * bm - 20, 272, k), (bm, 128 << halves, 32)
    return through_descriptors(rng, persistent_matmul, size, tile, 2, halves, warps=8, HALVES=halves)


@case(targets=TARGETS)
def attention_causal_descriptors(rng):
    q, k, v = inputs(rng, (2, 384, 64), "fp16")
    scores = np.where(np.tri(384, dtype=bool), q @ k.swapaxes(1, 2) / 8, -np.inf)
    result = out((softmax(scores) @ v).reshape(-1, 64), "fp16", **TOLERANCE["fp16"])
    buffers = zip([*(typed(x.reshape(-1, 64), "fp16") for x in (q, k, v)), result], (128, 64, 64, 128))
    descriptors = (Descriptor(buffer, (rows, 64)) for buffer, rows in buffers)
    return launch(descriptor_attention, *descriptors, 0.125, 384, grid=(3, 2), warps=8, BM=128, BN=64, D=64)


@jit
def small_integers_kernel(x, z, y, N: tl.constexpr):
    at = tl.arange(0, N)
    to: tl.constexpr = y.dtype.element_ty
    byte, zero = tl.load(x + at), tl.load(z + at)
    word = byte.to(tl.int32)
    tl.store(y + at, byte.to(to))
    tl.store(y + N + at, byte.to(tl.uint8, bitcast=True).to(to))
    tl.store(y + 2 * N + at, ((word >> 2 & 0xF) - zero).to(to))
    tl.store(y + 3 * N + at, ((word & 0x1F) - (zero & 0x1F)).to(to))
    tl.store(y + 4 * N + at, (word + zero + (word + zero)).to(to))
    tl.store(y + 5 * N + at, (byte.to(tl.uint8, bitcast=True) >> 2).to(to))


@case("fp16", "bf16", targets=(75, 80, 90))
def small_integers(rng, dtype):
    """Every byte, beside zero points at both ends of their range."""
    x, z = np.tile(np.arange(-128, 128), 4), np.repeat([-128, 127, 0, 37], 256)
    expected = [x, x & 0xFF, (x >> 2 & 0xF) - z, (x & 0x1F) - (z & 0x1F), 2 * (x + z), (x & 0xFF) >> 2]
    return launch(small_integers_kernel, typed(x, "i8"), typed(z, "i8"), out(expected, dtype, signed_zeros=True), N=1024)
