"""Dots of quantised operands: unpacked by the kernel, or block-scaled."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cases.language import jit, load_dense, store_dense, store_tile, tl
from cases.matmul import tiled
from launch import DOT_TARGETS, NEWEST, case, integers, launch, out, typed

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
SCALED_TARGETS = (75, 80, 90, 100, 120)


@jit
def w4a16_kernel(
    a, packed, scales, zeros, c, M, N, K, stride_am, stride_pk, stride_sg, stride_cm,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, QUANT_GROUP: tl.constexpr,
):
    """C = A @ ((Q - zeros) * scales), with eight 4-bit rows of Q packed in each int32.

    K is a multiple of QUANT_GROUP, the number of rows that share a scale and a zero point.
    """
    tl.static_assert(QUANT_GROUP % BK == 0)
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    ks = tl.arange(0, BK)
    a_tile = a + rows[:, None] * stride_am + ks[None, :]
    word_tile = packed + (ks // 8)[:, None] * stride_pk + cols[None, :]
    shifts = ks % 8 * 4

    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        x = tl.load(a_tile, mask=rows[:, None] < M, other=0.0)
        words = tl.load(word_tile, mask=cols[None, :] < N, other=0)
        group = k // QUANT_GROUP * stride_sg + cols
        scale = tl.load(scales + group, mask=cols < N, other=0.0)
        zero = tl.load(zeros + group, mask=cols < N, other=0)
        levels = (words >> shifts[:, None]) & 0xF
        weights = (levels - zero[None, :]).to(tl.float16) * scale[None, :]
        acc = tl.dot(x, weights, acc)
        a_tile += BK
        word_tile += BK // 8 * stride_pk
    store_tile(c, rows, cols, M, N, stride_cm, acc)


@case(targets=DOT_TARGETS)
def matmul_w4a16(rng):
    m, n, k = size = (40, 144, 384)
    group = 128
    a = integers(rng, (m, k), 8)
    levels = rng.integers(0, 16, (k, n), dtype=np.uint32)
    zeros = rng.integers(0, 16, (k // group, n))
    scales = rng.integers(1, 16, (k // group, n)) / 16
    weights = (levels - zeros.repeat(group, axis=0)) * scales.repeat(group, axis=0)
    words = np.bitwise_or.reduce([levels[i::8] << 4 * i for i in range(8)])
    return launch(
        w4a16_kernel, typed(a, "fp16"), words.view(np.int32), typed(scales, "fp16"), typed(zeros, "u8"),
        out(a @ weights, "fp16"), m, n, k, k, n, n, n, QUANT_GROUP=group, **tiled(size, (32, 64, 64)),
    )


@jit
def interleaved_nibbles_kernel(a, packed, c, K, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr):
    """C = A @ Q.T, where join and reshape unpack Q's signed nibbles."""
    rows, cols = tl.arange(0, M), tl.arange(0, N)
    acc = tl.zeros((M, N), tl.float32)
    for k in range(0, K, BK):
        x = tl.load(a + rows[:, None] * K + k + tl.arange(0, BK)[None, :])
        pairs = tl.load(packed + cols[:, None] * (K // 2) + k // 2 + tl.arange(0, BK // 2)[None, :])
        levels = tl.join((pairs << 4) >> 4, pairs >> 4).reshape(N, BK)
        acc = tl.dot(x, levels.to(tl.bfloat16).T, acc)
    store_dense(c, acc)


@case(targets=DOT_TARGETS)
def interleaved_nibbles(rng):
    a, levels = integers(rng, (64, 192), 8), rng.integers(-8, 8, (64, 192))
    packed = typed(levels[:, 0::2] & 15 | levels[:, 1::2] << 4, "i8")
    return launch(interleaved_nibbles_kernel, typed(a, "bf16"), packed, out(a @ levels.T, "fp32"), 192, M=64, N=64, BK=64)


@jit
def repeated_bytes_kernel(a, packed, c, K, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr):
    """The same, but each byte is loaded twice, so neighbours in memory are not neighbours in the tile."""
    rows, cols, ks = tl.arange(0, M), tl.arange(0, N), tl.arange(0, BK)
    acc = tl.zeros((M, N), tl.float32)
    for k in range(0, K, BK):
        pairs = tl.load(packed + cols[None, :] * 96 + (k + ks[:, None]) // 2)
        levels = (pairs << (4 - ks[:, None] % 2 * 4).to(tl.int8)) >> 4
        acc = tl.dot(tl.load(a + rows[:, None] * K + k + ks[None, :]), levels.to(tl.bfloat16), acc)
    store_dense(c, acc)


@case(targets=(80, 90, 100))
def repeated_bytes(rng):
    return replace(interleaved_nibbles(rng), kernel=repeated_bytes_kernel)


def elements(rng, encoding, shape, pack_axis=-1):
    """What the kernel reads, and the numbers it stands for. A sum of 512 scaled products fits 24 bits."""
    if encoding == "e2m1":
        codes = rng.integers(0, 16, shape)
        low, high = (codes.take(range(first, shape[pack_axis], 2), pack_axis) for first in (0, 1))
        return typed(low | high << 4, "u8"), E2M1[codes]
    values = integers(rng, shape, 8)
    return typed(values, {"e4m3": "fp8e4nv", "e5m2": "fp8e5"}.get(encoding, encoding)), values


def scales(rng, block, shape):
    """The same for the scales of elements of `shape`: e4m3 for blocks of 16, else e8m0."""
    shape = (*shape[:-1], shape[-1] // block)
    if block == 16:
        factors = rng.integers(1, 9, shape) / 4
        return typed(factors, "fp8e4nv"), factors.repeat(block, -1)
    exponents = rng.integers(-2, 2, shape)
    return typed(exponents + 127, "u8"), (2.0**exponents).repeat(block, -1)


@jit
def block_scaled_kernel(
    a, b, c, a_scale, b_scale, M, N, K, stride_am, stride_bn, stride_cm, stride_scale,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    A_FORMAT: tl.constexpr, B_FORMAT: tl.constexpr, SCALE_BLOCK: tl.constexpr, SCALED: tl.constexpr,
):
    """C = A @ B.T, where each run of SCALE_BLOCK elements along K has its own scale.

    K is a multiple of BK. Two e2m1 elements share a byte, the first in the low nibble.
    """
    A_STEP: tl.constexpr = BK // 2 if A_FORMAT == "e2m1" else BK
    B_STEP: tl.constexpr = BK // 2 if B_FORMAT == "e2m1" else BK
    SCALES: tl.constexpr = BK // SCALE_BLOCK

    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    a_tile = a + (rows % M)[:, None] * stride_am + tl.arange(0, A_STEP)[None, :]
    b_tile = b + (cols % N)[None, :] * stride_bn + tl.arange(0, B_STEP)[:, None]
    a_scale_tile = a_scale + (rows % M)[:, None] * stride_scale + tl.arange(0, SCALES)[None, :]
    b_scale_tile = b_scale + (cols % N)[:, None] * stride_scale + tl.arange(0, SCALES)[None, :]

    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(K // BK):
        x, x_scale = tl.load(a_tile), tl.load(a_scale_tile) if SCALED[0] else None
        y, y_scale = tl.load(b_tile), tl.load(b_scale_tile) if SCALED[1] else None
        acc = tl.dot_scaled(x, x_scale, A_FORMAT, y, y_scale, B_FORMAT, acc)
        a_tile += A_STEP
        b_tile += B_STEP
        a_scale_tile += SCALES
        b_scale_tile += SCALES
    store_tile(c, rows, cols, M, N, stride_cm, acc)


def block_scaled(rng, formats, block, size, tile, scaled="ab", dtype="fp32", **fields):
    m, n, k = size
    (a, a_values), (b, b_values) = (elements(rng, name, (rows, k)) for name, rows in zip(formats, (m, n)))
    (a_scale, a_factors), (b_scale, b_factors) = (scales(rng, block, (rows, k)) for rows in (m, n))
    product = (a_values * (a_factors if "a" in scaled else 1)) @ (b_values * (b_factors if "b" in scaled else 1)).T
    return launch(
        block_scaled_kernel, a, b, out(product, dtype), a_scale, b_scale, m, n, k, a.shape[1], b.shape[1], n, k // block,
        A_FORMAT=formats[0], B_FORMAT=formats[1], SCALE_BLOCK=block, SCALED=("a" in scaled, "b" in scaled),
        **tiled(size, tile), **fields,
    )


@case(targets=(*DOT_TARGETS, 89))
def matmul_mxfp8(rng):
    return block_scaled(rng, ["e4m3"] * 2, 32, (150, 112, 512), (128, 128, 128), dtype="fp16", warps=8)


@case(targets=(*DOT_TARGETS, 103, 107, 121))
def matmul_mxfp4(rng):
    return block_scaled(rng, ["e2m1"] * 2, 32, (150, 112, 512), (128, 128, 128), dtype="fp16", warps=8)


@case(targets=(*DOT_TARGETS, 110))
def matmul_nvfp4(rng):
    return block_scaled(rng, ["e2m1"] * 2, 16, (150, 112, 512), (128, 128, 128), dtype="fp16", warps=8)


@case(["e5m2", "e5m2", "ab"], ["e4m3", "e5m2", "ab"], ["e4m3", "e2m1", "ab"], ["e2m1", "e5m2", "ab"],
      ["e4m3", "e2m1", "b"], ["e2m1", "e4m3", "a"], ["bf16", "e2m1", "b"], ["e4m3", "bf16", "a"], ["fp16", "e5m2", "b"],
      ["e2m1", "fp16", "a"], ["bf16", "e4m3", "ab"], targets=SCALED_TARGETS)
def scaled_formats(rng, a_format, b_format, scaled):
    return block_scaled(rng, [a_format, b_format], 32, (100, 64, 256), (128, 64, 128), scaled)


@case(["e2m1", 32, (64, 128, 128), 4], ["e4m3", 32, (16, 32, 32), 2], ["e2m1", 16, (32, 16, 64), 4],
      ["e4m3", 32, (128, 256, 64), 8], ["e2m1", 16, (256, 32, 256), 8], targets=SCALED_TARGETS)
def scaled_tiles(rng, encoding, block, tile, warps):
    return block_scaled(rng, [encoding] * 2, block, (tile[0] - 3, tile[1], 2 * tile[2]), tile, warps=warps)


@jit
def one_scaled_dot_kernel(
    a, b, a_scale, b_scale, c, A: tl.constexpr, B: tl.constexpr, A_SCALE: tl.constexpr, B_SCALE: tl.constexpr,
    FORMAT: tl.constexpr, K_PACK: tl.constexpr, FAST: tl.constexpr,
):
    x, x_scale, y, y_scale = load_dense(a, A), load_dense(a_scale, A_SCALE), load_dense(b, B), load_dense(b_scale, B_SCALE)
    store_dense(c, tl.dot_scaled(x, x_scale, FORMAT, y, y_scale, FORMAT, None, FAST, K_PACK[0], K_PACK[1]))


def one_scaled_dot(rng, encoding, size, k_pack=(True, True), fast=False, spoil=lambda *_: None):
    """B is row-major. `spoil` may change A's scales and their factors, then B's."""
    *batch, m, n, k = size
    a, a_values = elements(rng, encoding, (*batch, m, k), -1 if k_pack[0] else -2)
    b, b_values = elements(rng, encoding, (*batch, k, n), -2 if k_pack[1] else -1)
    (a_scale, a_factors), (b_scale, b_factors) = (scales(rng, 32, (*batch, rows, k)) for rows in (m, n))
    spoil(a_scale, a_factors, b_scale, b_factors)
    product = (a_values * a_factors) @ (b_values * b_factors.swapaxes(-1, -2))
    return launch(
        one_scaled_dot_kernel, a, b, a_scale, b_scale, out(product, "fp32"),
        A=a.shape, B=b.shape, A_SCALE=a_scale.shape, B_SCALE=b_scale.shape, FORMAT=encoding, K_PACK=k_pack, FAST=fast,
    )


@case("kk", "mk", "kn", "mn", targets=SCALED_TARGETS)
def scaled_packing(rng, along):
    """The dimension along which each operand's nibbles share a byte."""
    return one_scaled_dot(rng, "e2m1", (128, 128, 128), tuple(axis == "k" for axis in along))


@case(targets=SCALED_TARGETS)
def scaled_fast_math(rng):
    return one_scaled_dot(rng, "e4m3", (128, 32, 64), fast=True)


@case(targets=SCALED_TARGETS, releases=(NEWEST,))
def scaled_batched(rng):
    return one_scaled_dot(rng, "e4m3", (2, 32, 32, 64))


@case("e4m3", "e2m1", targets=SCALED_TARGETS)
def scaled_extremes(rng, encoding):
    """Scales far beyond fp16's range that cancel in the product, and the scale 255, which is NaN."""

    def spoil(a_scale, a_factors, b_scale, b_factors):
        a_scale += 40
        b_scale -= 40
        a_scale[5, 1], a_factors[5, 32:64] = 255, np.nan

    return one_scaled_dot(rng, encoding, (128, 32, 128), spoil=spoil)
