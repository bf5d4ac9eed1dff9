"""Matmuls as users write them: every element type, schedule and way to address memory.

M is ragged outright. N and K are multiples of 16 but not of the tile, so masks matter while the divisibility
hints stay those of a production-sized problem. Inputs are whole numbers small enough that every partial sum is
exact, so no error at all is allowed.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from cases.language import jit, load_tile, store_tile, tl
from launch import ALL_TARGETS, DOT_TARGETS, OLDEST, Descriptor, Shifted, case, cdiv, integers, launch, out, typed


def operands(rng, size, limit):
    m, n, k = size
    return integers(rng, (m, k), limit), integers(rng, (k, n), limit)


def lopsided_operands(rng, size, wide_bits):
    """Every product pairs a wide factor with a 2-bit one: sums stay exact, yet narrowing A or B shows."""
    wide_a, wide_b = operands(rng, size, 2**wide_bits - 1)
    narrow_a, narrow_b = operands(rng, size, 3)
    even = np.arange(size[2]) % 2 == 0
    return np.where(even, wide_a, narrow_a), np.where(even[:, None], narrow_b, wide_b)


def tiled(size, tile, *more):
    """The keywords of a launch with a program for each tile of the product."""
    return {"grid": (cdiv(size[0], tile[0]), cdiv(size[1], tile[1]), *more), "BM": tile[0], "BN": tile[1], "BK": tile[2]}


@jit
def grouped_tile(tile, M, N, BM: tl.constexpr, BN: tl.constexpr, GROUP: tl.constexpr):
    """Map a linear index to a tile, walking down bands of GROUP tile rows for L2 reuse."""
    band_size = GROUP * tl.cdiv(N, BN)
    band_top = tile // band_size * GROUP
    band_height = tl.minimum(tl.cdiv(M, BM) - band_top, GROUP)
    within = tile % band_size
    return band_top + within % band_height, within // band_height


@jit
def matmul_kernel(
    a, b, c, M, N, K, stride_am, stride_ak, stride_bk, stride_bn, stride_cm,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    GROUP: tl.constexpr, PRECISION: tl.constexpr,
):
    """C = A @ B for any element type and operand strides. Narrow outputs accumulate in fp32."""
    OUT: tl.constexpr = c.dtype.element_ty
    ACC: tl.constexpr = tl.float32 if OUT.primitive_bitwidth < 32 else OUT

    tile_m, tile_n = grouped_tile(tl.program_id(0), M, N, BM, BN, GROUP)
    rows = tile_m * BM + tl.arange(0, BM)
    cols = tile_n * BN + tl.arange(0, BN)
    ks = tl.arange(0, BK)
    # Out-of-range rows and columns wrap round, so the loop masks only along K.
    a_tile = a + (rows % M)[:, None] * stride_am + ks[None, :] * stride_ak
    b_tile = b + ks[:, None] * stride_bk + (cols % N)[None, :] * stride_bn

    acc = tl.zeros((BM, BN), ACC)
    for step in range(tl.cdiv(K, BK)):
        left = K - step * BK
        x = tl.load(a_tile, mask=ks[None, :] < left, other=0.0)
        y = tl.load(b_tile, mask=ks[:, None] < left, other=0.0)
        acc = tl.dot(x, y, acc, input_precision=PRECISION, out_dtype=ACC)
        a_tile += BK * stride_ak
        b_tile += BK * stride_bk
    store_tile(c, rows, cols, M, N, stride_cm, acc)


def plain_matmul(a, b, dtypes, tile, order="nn", precision=None, shifted="", **fields):
    """`dtypes` are A's, B's and C's. A "t" in `order` stores that operand transposed; `shifted` misaligns some of "abc"."""
    (m, k), n = a.shape, b.shape[1]
    buffers = [typed(x.T if how == "t" else x, dtype) for x, how, dtype in zip((a, b), order, dtypes)]
    buffers = [Shifted(x) if name in shifted else x for name, x in zip("abc", [*buffers, out(a @ b, dtypes[2])])]
    strides = (*((1, m) if order[0] == "t" else (k, 1)), *((1, k) if order[1] == "t" else (n, 1)), n)
    keywords = tiled((m, n, k), tile)
    keywords["grid"] = (math.prod(keywords["grid"]),)
    return launch(matmul_kernel, *buffers, m, n, k, *strides, GROUP=8, PRECISION=precision, **keywords, **fields)


@case(targets=ALL_TARGETS)
def matmul_fp16(rng):
    return plain_matmul(*operands(rng, (150, 144, 176), 16), ["fp16"] * 3, (128, 128, 32))


@case(targets=(*DOT_TARGETS, 86))
def matmul_fp16_big_tile(rng):
    return plain_matmul(*operands(rng, (131, 208, 272), 16), ["fp16"] * 3, (128, 256, 64), warps=8)


@case(targets=DOT_TARGETS)
def matmul_fp16_skinny(rng):
    """A decode step: a handful of tokens against N x K weights."""
    return plain_matmul(*operands(rng, (5, 208, 656), 16), ["fp16"] * 3, (16, 64, 128), "nt", stages=4)


@case(targets=DOT_TARGETS)
def matmul_bf16_nt(rng):
    return plain_matmul(*operands(rng, (150, 80, 304), 16), ["bf16"] * 3, (128, 64, 64), "nt", stages=4)


@case(targets=DOT_TARGETS)
def matmul_tf32(rng):
    """Inputs fill tf32's 11 bits, so it is immaterial whether they are rounded or truncated."""
    return plain_matmul(*lopsided_operands(rng, (150, 80, 144), 11), ["fp32"] * 3, (128, 64, 32), precision="tf32")


@case(targets=DOT_TARGETS)
def matmul_tf32x3(rng):
    """The low x low term that tf32x3 omits is zero here; the two cross terms are not."""
    return plain_matmul(*lopsided_operands(rng, (100, 80, 144), 13), ["fp32"] * 3, (64, 64, 32), precision="tf32x3")


@case(["bf16x3", 14], ["bf16x6", 18], targets=DOT_TARGETS)
def matmul_in_parts(rng, precision, bits):
    """The wide factors need two and three bf16 parts."""
    return plain_matmul(*lopsided_operands(rng, (70, 80, 48), bits), ["fp32"] * 3, (64, 64, 32), precision=precision)


@case(targets=(70, 80, 90))
def matmul_fp32_ieee(rng):
    return plain_matmul(*lopsided_operands(rng, (100, 80, 144), 13), ["fp32"] * 3, (64, 64, 32), precision="ieee")


@case(targets=DOT_TARGETS)
def matmul_fp64(rng):
    return plain_matmul(*lopsided_operands(rng, (100, 80, 144), 40), ["fp64"] * 3, (64, 64, 32), precision="ieee")


@case(targets=(*DOT_TARGETS, 103, 107, 110))
def matmul_int8(rng):
    return plain_matmul(*operands(rng, (150, 112, 304), 127), ["i8", "i8", "i32"], (128, 128, 64), "nt")


@case(targets=(*DOT_TARGETS, 89))
def matmul_fp8_e5m2(rng):
    """B is row-major, which 8-bit MMAs cannot all read. Even their shortened accumulators hold these sums."""
    return plain_matmul(*operands(rng, (150, 112, 304), 8), ["fp8e5", "fp8e5", "fp16"], (128, 128, 64))


@case(["fp8e4nv", "fp8e5", 90], ["fp8e5", "fp8e4nv", 100], targets=(75, 80, 89, 90, 100, 120))
def matmul_fp8_mixed(rng, a_type, b_type, frontend_cc):
    """Only TTIR written for sm_90 permits imprecise accumulation."""
    a, b = operands(rng, (70, 80, 144), 8)
    return plain_matmul(a, b, [a_type, b_type, "fp32"], (64, 64, 64), "nt", frontend_cc=frontend_cc)


@case(["fp16", "tn"], ["bf16", "tt"], ["fp32", "tn"], ["fp32", "nt"], ["fp64", "tt"], ["i8", "tn"], ["fp8e4nv", "tt"],
      targets=DOT_TARGETS)
def matmul_transposed(rng, dtype, order):
    result = {"i8": "i32", "fp64": "fp64"}.get(dtype, "fp32")
    return plain_matmul(*operands(rng, (80, 80, 112), 8), [dtype, dtype, result], (64, 64, 32), order)


@case(["fp16", (67, 71, 83), "nn", "none"], ["fp16", (64, 64, 96), "nt", "abc"], ["fp16", (70, 72, 100), "tn", "b"],
      ["i8", (33, 65, 131), "nt", "a"], ["fp32", (65, 33, 50), "nn", "none"], targets=DOT_TARGETS)
def matmul_unaligned(rng, dtype, size, order, shifted):
    result = "i32" if dtype == "i8" else dtype
    return plain_matmul(*operands(rng, size, 8), [dtype, dtype, result], (64, 64, 32), order, shifted=shifted)


@case([1, (32, 32, 32)], [2, (64, 32, 16)], [8, (64, 64, 32)], [16, (128, 128, 32)], [32, (128, 128, 16)],
      targets=DOT_TARGETS)
def matmul_warps(rng, warps, tile):
    return plain_matmul(*operands(rng, (70, 80, 80), 16), ["fp16", "fp16", "fp32"], tile, warps=warps)


@case([1, 112], [2, 112], [5, 112], [4, 16], [3, 0], targets=DOT_TARGETS)
def matmul_stages(rng, stages, k):
    """The last two loops are shorter than the pipeline is deep."""
    a, b = operands(rng, (64, 64, k or 16), 16)
    made = plain_matmul(a, b, ["fp16", "fp16", "fp32"], (64, 64, 32), stages=stages)
    made.args = [*made.args[:2], out(a[:, :k] @ b[:k], "fp32"), 64, 64, k, *made.args[6:]]
    return made


@jit
def rowwise_scaled_kernel(
    a, b, c, a_scale, b_scale, M, N, K, stride_am, stride_bn, stride_cm,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):
    """C = (A @ B.T) * outer(a_scale, b_scale): fp8 with per-token and per-channel scales."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)

    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        x = load_tile(a, rows, ks, M, K, stride_am)
        y = load_tile(b, cols, ks, N, K, stride_bn)
        acc = tl.dot(x, y.T, acc)
    acc *= tl.load(a_scale + rows, mask=rows < M, other=0.0)[:, None]
    acc *= tl.load(b_scale + cols, mask=cols < N, other=0.0)[None, :]
    store_tile(c, rows, cols, M, N, stride_cm, acc)


@case(targets=(*DOT_TARGETS, 86, 89))
def matmul_fp8_e4m3(rng):
    m, n, k = size = (150, 112, 464)
    a, b = operands(rng, size, 8)
    a_scale, b_scale = rng.integers(1, 16, m) / 16, rng.integers(1, 16, n) / 16
    return launch(
        rowwise_scaled_kernel, typed(a, "fp8e4nv"), typed(b.T, "fp8e4nv"), out(a @ b * np.outer(a_scale, b_scale), "bf16"),
        typed(a_scale, "fp32"), typed(b_scale, "fp32"), m, n, k, k, k, n, warps=8, **tiled(size, (128, 128, 128)),
    )


@jit
def linear_gelu_kernel(
    x, w, bias, y, M, N, K, stride_xm, stride_wn, stride_ym,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):
    """Y = gelu(X @ W.T + bias), with the erf form of GELU."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)

    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        inputs = load_tile(x, rows, ks, M, K, stride_xm)
        weights = load_tile(w, cols, ks, N, K, stride_wn)
        acc += tl.dot(inputs, tl.trans(weights))
    acc += tl.load(bias + cols, mask=cols < N, other=0.0).to(tl.float32)[None, :]
    gelu = 0.5 * acc * (1.0 + tl.erf(acc * 0.7071067811865476))
    store_tile(y, rows, cols, M, N, stride_ym, gelu)


@case(targets=DOT_TARGETS)
def linear_gelu(rng):
    m, n, k = size = (100, 144, 176)
    x, w = (operand / 16 for operand in operands(rng, size, 8))
    bias = integers(rng, n, 16) / 16
    z = x @ w + bias
    # The dot is exact. One fp16 ulp, and fp32's error in erf where 1 + erf cancels.
    y = out(0.5 * z * (1 + np.vectorize(math.erf)(z / math.sqrt(2))), "fp16", atol=1e-5, rtol=2**-10)
    inputs = (typed(array, "fp16") for array in (x, w.T, bias))
    return launch(linear_gelu_kernel, *inputs, y, m, n, k, k, k, n, stages=4, **tiled(size, (64, 128, 32)))


def row_major_matmul(kernel, a, b, c=None, **keywords):
    """An fp16 launch of a kernel that takes only row strides."""
    (m, k), n = a.shape, b.shape[1]
    return launch(kernel, typed(a, "fp16"), typed(b, "fp16"), c or out(a @ b, "fp16"), m, n, k, k, n, n, **keywords)


@jit
def split_k_kernel(
    a, b, c, M, N, K, stride_am, stride_bk, stride_cm,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPLIT: tl.constexpr,
):
    """C += A @ B, with K steps dealt round-robin to SPLIT programs that add atomically."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)

    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(tl.program_id(2) * BK, K, SPLIT * BK):
        ks = k + tl.arange(0, BK)
        x = load_tile(a, rows, ks, M, K, stride_am)
        y = load_tile(b, ks, cols, K, N, stride_bk)
        acc = tl.dot(x, y, acc)
    inside = (rows[:, None] < M) & (cols[None, :] < N)
    tl.atomic_add(c + rows[:, None] * stride_cm + cols[None, :], acc, mask=inside, sem="relaxed")


@case(targets=DOT_TARGETS)
def matmul_split_k(rng):
    """Inputs use every fp16 mantissa bit. C starts non-zero, so a plain store fails."""
    size = (70, 80, 560)
    a, b = lopsided_operands(rng, size, 11)
    before = integers(rng, size[:2], 100)
    return row_major_matmul(split_k_kernel, a, b, out(before + a @ b, "fp32", before), SPLIT=4, **tiled(size, (64, 64, 32), 4))


@jit
def batched_kernel(
    a, b, c, M, N, K, stride_ab, stride_am, stride_bb, stride_bk, stride_cb, stride_cm,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):
    """C[i] = A[i] @ B[i], one batch entry per grid plane, with 64-bit batch offsets."""
    batch = tl.program_id(2).to(tl.int64)
    a += batch * stride_ab
    b += batch * stride_bb
    c += batch * stride_cb
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)

    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        x = load_tile(a, rows, ks, M, K, stride_am)
        y = load_tile(b, ks, cols, K, N, stride_bk)
        acc += tl.dot(x, y)
    store_tile(c, rows, cols, M, N, stride_cm, acc)


@case(targets=DOT_TARGETS)
def matmul_batched(rng):
    m, n, k = size = (70, 80, 112)
    a, b = integers(rng, (3, m, k), 16), integers(rng, (3, k, n), 16)
    return launch(
        batched_kernel, typed(a, "fp16"), typed(b, "fp16"), out(a @ b, "fp16"), m, n, k, m * k, k, k * n, n, m * n, n,
        stages=2, **tiled(size, (64, 64, 32), 3),
    )


@jit
def persistent_kernel(
    a, b, c, M, N, K, stride_am, stride_bk, stride_cm,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr,
):
    """C = A @ B by a fixed number of programs, each of which loops over output tiles."""
    n_tiles = tl.cdiv(M, BM) * tl.cdiv(N, BN)
    for tile in tl.range(tl.program_id(0), n_tiles, tl.num_programs(0), flatten=True):
        tile_m, tile_n = grouped_tile(tile, M, N, BM, BN, GROUP)
        rows = tile_m * BM + tl.arange(0, BM)
        cols = tile_n * BN + tl.arange(0, BN)

        acc = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(K, BK)):
            ks = step * BK + tl.arange(0, BK)
            x = load_tile(a, rows, ks, M, K, stride_am)
            y = load_tile(b, ks, cols, K, N, stride_bk)
            acc = tl.dot(x, y, acc)
        store_tile(c, rows, cols, M, N, stride_cm, acc)


@case(targets=DOT_TARGETS)
def matmul_persistent(rng):
    """Six tiles, in a full band and a short one, shared unevenly by four programs."""
    return row_major_matmul(persistent_kernel, *operands(rng, (270, 80, 208), 16), grid=(4,), BM=128, BN=64, BK=64, GROUP=2)


@jit
def block_ptr_kernel(
    a, b, c, M, N, K, stride_am, stride_bk, stride_cm,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):
    """C = A @ B through block pointers."""
    top = tl.program_id(0) * BM
    left = tl.program_id(1) * BN
    a_block = tl.make_block_ptr(a, (M, K), (stride_am, 1), (top, 0), (BM, BK), (1, 0))
    b_block = tl.make_block_ptr(b, (K, N), (stride_bk, 1), (0, left), (BK, BN), (1, 0))
    c_block = tl.make_block_ptr(c, (M, N), (stride_cm, 1), (top, left), (BM, BN), (1, 0))

    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        x = tl.load(a_block, boundary_check=(0, 1), padding_option="zero")
        y = tl.load(b_block, boundary_check=(0, 1), padding_option="zero")
        acc = tl.dot(x, y, acc)
        a_block = tl.advance(a_block, (0, BK))
        b_block = tl.advance(b_block, (BK, 0))
    tl.store(c_block, acc.to(c.dtype.element_ty), boundary_check=(0, 1))


@case(targets=DOT_TARGETS, releases=(OLDEST,))
def matmul_block_ptr(rng):
    size = (150, 80, 144)
    return row_major_matmul(block_ptr_kernel, *operands(rng, size, 16), **tiled(size, (128, 64, 32)))


@case(targets=(80, 90), releases=(OLDEST,))
def matmul_unoptimised(rng):
    return replace(matmul_block_ptr(rng), optimised=False)


@jit
def tma_device_kernel(
    a, b, c, M, N, K, stride_am, stride_bk, stride_cm,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):
    """C = A @ B through tensor descriptors that the kernel builds itself."""
    a_desc = tl.make_tensor_descriptor(a, [M, K], [stride_am, 1], [BM, BK])
    b_desc = tl.make_tensor_descriptor(b, [K, N], [stride_bk, 1], [BK, BN])
    c_desc = tl.make_tensor_descriptor(c, [M, N], [stride_cm, 1], [BM, BN])
    top = tl.program_id(0) * BM
    left = tl.program_id(1) * BN

    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        acc = tl.dot(a_desc.load([top, k]), b_desc.load([k, left]), acc)
    c_desc.store([top, left], acc.to(c.dtype.element_ty))


@case(targets=DOT_TARGETS)
def matmul_tma_device(rng):
    size = (150, 112, 272)
    return row_major_matmul(tma_device_kernel, *operands(rng, size, 16), **tiled(size, (128, 128, 64)))


@case(targets=(80, 90))
def matmul_tma_rewritten(rng):
    """In TTIR written for sm_80, Triton has already turned descriptors into pointers."""
    size = (70, 80, 112)
    return row_major_matmul(tma_device_kernel, *operands(rng, size, 16), frontend_cc=80, **tiled(size, (64, 64, 32)))


@jit
def tma_host_kernel(a, b, c, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """C = A @ B.T through tensor descriptors that the host passes in."""
    top = tl.program_id(0) * BM
    left = tl.program_id(1) * BN

    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        acc = tl.dot(a.load([top, k]), b.load([left, k]).T, acc)
    c.store([top, left], acc.to(c.dtype))


@case(targets=DOT_TARGETS)
def matmul_tma_host(rng):
    size = (100, 144, 272)
    a, b = operands(rng, size, 16)
    return launch(
        tma_host_kernel, Descriptor(typed(a, "fp16"), (128, 64)), Descriptor(typed(b.T, "fp16"), (128, 64)),
        Descriptor(out(a @ b, "fp16"), (128, 128)), size[2], warps=8, stages=4, **tiled(size, (128, 128, 64)),
    )


@case(["fp8e4nv", 32], ["bf16", 16], ["fp32", 64], targets=(80, 90, 100, 120))
def matmul_tma_swizzles(rng, dtype, bk):
    """Rows of 32 bytes, and of more than one 128-byte swizzle."""
    size = (70, 80, 144)
    a, b = operands(rng, size, 8)
    return launch(
        tma_host_kernel, Descriptor(typed(a, dtype), (64, bk)), Descriptor(typed(b.T, dtype), (64, bk)),
        Descriptor(out(a @ b, "fp32"), (64, 64)), size[2], **tiled(size, (64, 64, bk)),
    )
