"""Attention, forward and backward: dots that feed dots through a softmax."""

from __future__ import annotations

import numpy as np

from cases.language import jit, load_tile, offsets2, store_tile, tl
from launch import DOT_TARGETS, Descriptor, case, cdiv, launch, out, rounded, typed

# Rounding the weights errs by half an ulp of 1 at most, as |v| <= 1. The result is rounded once more.
TOLERANCE = {"fp16": {"atol": 2**-11, "rtol": 2**-10}, "bf16": {"atol": 2**-8, "rtol": 2**-7}}


def inputs(rng, shape, dtype):
    q, k = rounded(rng.standard_normal((2, *shape)), dtype)
    return q, k, rounded(rng.uniform(-1, 1, shape), dtype)


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@jit
def attend(
    acc, peak, total, queries, k, v, rows, start, stop, seq_len, stride_seq, log2_scale,
    BN: tl.constexpr, D: tl.constexpr, ON_DIAGONAL: tl.constexpr,
):
    """Fold keys [start, stop) into a running base-2 softmax. Only the diagonal needs masks."""
    dims = tl.arange(0, D)
    for first in range(start, stop, BN):
        cols = tl.multiple_of(first, BN) + tl.arange(0, BN)
        if ON_DIAGONAL:
            keys = load_tile(k, cols, dims, seq_len, D, stride_seq)
            values = load_tile(v, cols, dims, seq_len, D, stride_seq)
        else:
            keys = tl.load(k + cols[:, None] * stride_seq + dims[None, :])
            values = tl.load(v + cols[:, None] * stride_seq + dims[None, :])
        scores = tl.dot(queries, keys.T) * log2_scale
        if ON_DIAGONAL:
            scores = tl.where(cols[None, :] <= rows[:, None], scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        fade = tl.exp2(peak - new_peak)
        weights = tl.exp2(scores - new_peak[:, None])
        total = total * fade + tl.sum(weights, axis=1)
        acc = tl.dot(weights.to(values.dtype), values, acc * fade[:, None])
        peak = new_peak
    return acc, peak, total


@jit
def causal_kernel(
    q, k, v, out, lse, scale, seq_len, stride_head, stride_seq,
    BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr,
):
    """Flash-attention forward under a causal mask; also writes each row's log-sum-exp."""
    top = tl.program_id(0) * BM
    head = tl.program_id(1)
    base = head.to(tl.int64) * stride_head
    rows = top + tl.arange(0, BM)
    dims = tl.arange(0, D)
    queries = load_tile(q + base, rows, dims, seq_len, D, stride_seq)
    log2_scale = scale * 1.4426950408889634

    acc = tl.zeros((BM, D), tl.float32)
    peak = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    acc, peak, total = attend(
        acc, peak, total, queries, k + base, v + base, rows, 0, top,
        seq_len, stride_seq, log2_scale, BN, D, ON_DIAGONAL=False,
    )
    acc, peak, total = attend(
        acc, peak, total, queries, k + base, v + base, rows, top, tl.minimum(top + BM, seq_len),
        seq_len, stride_seq, log2_scale, BN, D, ON_DIAGONAL=True,
    )
    store_tile(out + base, rows, dims, seq_len, D, stride_seq, acc / total[:, None])
    row_lse = (peak + tl.log2(total)) * 0.6931471805599453
    tl.store(lse + head * seq_len + rows, row_lse, mask=rows < seq_len)


def causal(rng, heads, seq_len, dim, dtype, bm, bn, **fields):
    q, k, v = inputs(rng, (heads, seq_len, dim), dtype)
    weights = np.tril(np.exp(q @ k.swapaxes(1, 2) * dim**-0.5))
    totals = weights.sum(axis=2)
    # About 100 fp32 ulps at 6, for truncating MMAs and an approximate exp2.
    lse = out(np.log(totals), "fp32", atol=5e-5)
    return launch(
        causal_kernel, *(typed(x, dtype) for x in (q, k, v)), out(weights @ v / totals[..., None], dtype, **TOLERANCE[dtype]),
        lse, dim**-0.5, seq_len, seq_len * dim, dim, grid=(cdiv(seq_len, bm), heads), BM=bm, BN=bn, D=dim, **fields,
    )


@case(targets=(*DOT_TARGETS, 86))
def attention_causal(rng):
    return causal(rng, 2, 270, 64, "fp16", 128, 64)


@case([128, "fp16", (128, 64), 8], [128, "bf16", (64, 32), 4], [32, "fp16", (32, 16), 2], [16, "fp16", (64, 64), 8],
      [64, "fp16", (64, 64), 8], targets=DOT_TARGETS)
def attention_head(rng, dim, dtype, tile, warps):
    return causal(rng, 1, tile[0] + 40, dim, dtype, *tile, warps=warps)


@jit
def descriptor_attention_kernel(q, k, v, o, scale, seq_len, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    top = tl.program_id(0) * BM
    queries = q.load([top, 0])
    acc = tl.zeros((BM, D), tl.float32)
    peak, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    for first in tl.range(0, seq_len, BN, warp_specialize=False):
        scores = tl.dot(queries, k.load([first, 0]).T) * scale
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        acc = tl.dot(weights.to(tl.float16), v.load([first, 0]), acc * fade[:, None])
        peak, total = new_peak, total * fade + tl.sum(weights, 1)
    o.store([top, 0], (acc / total[:, None]).to(tl.float16))


@case(targets=DOT_TARGETS)
def attention_descriptors(rng):
    q, k, v = inputs(rng, (192, 64), "fp16")
    o = out(softmax(q @ k.T / 8) @ v, "fp16", **TOLERANCE["fp16"])
    buffers = zip([typed(q, "fp16"), typed(k, "fp16"), typed(v, "fp16"), o], (128, 64, 64, 128))
    descriptors = (Descriptor(buffer, (rows, 64)) for buffer, rows in buffers)
    return launch(descriptor_attention_kernel, *descriptors, 0.125, 192, grid=(2,), BM=128, BN=64, D=64)


@jit
def paged_decode_kernel(q, k, v, o, pages, lengths, scale, max_pages, HEADS: tl.constexpr, PAGE: tl.constexpr, D: tl.constexpr):
    """One token's query heads against a cache whose pages are listed in a table."""
    sequence = tl.program_id(0)
    length = tl.load(lengths + sequence)
    queries = tl.load(q + sequence * HEADS * D + offsets2(HEADS, D))
    acc = tl.zeros((HEADS, D), tl.float32)
    peak, total = tl.full((HEADS,), float("-inf"), tl.float32), tl.zeros((HEADS,), tl.float32)
    for i in range(tl.cdiv(length, PAGE)):
        page = tl.load(pages + sequence * max_pages + i).to(tl.int64) * (PAGE * D)
        live = i * PAGE + tl.arange(0, PAGE) < length
        keys = tl.load(k + page + tl.arange(0, PAGE)[None, :] * D + tl.arange(0, D)[:, None], live[None, :], 0.0)
        scores = tl.where(live[None, :], tl.dot(queries, keys) * scale, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        acc = acc * fade[:, None] + tl.dot(weights.to(tl.float16), tl.load(v + page + offsets2(PAGE, D), live[:, None], 0.0))
        peak, total = new_peak, total * fade + tl.sum(weights, 1)
    tl.store(o + sequence * HEADS * D + offsets2(HEADS, D), acc / total[:, None])


@case(targets=DOT_TARGETS)
def attention_paged_decode(rng):
    lengths, pages = [100, 7, 64], rng.permutation(12).reshape(3, 4)
    q, k, v = inputs(rng, (12, 32, 64), "fp16")
    q = q[:3, :8]
    keys, values = ([x[row].reshape(-1, 64)[:n] for row, n in zip(pages, lengths)] for x in (k, v))
    o = out([softmax(q[i] @ keys[i].T / 8) @ values[i] for i in range(3)], "fp16", **TOLERANCE["fp16"])
    # The table ends with the last page that is used, so a prefetch past the loop's end is out of bounds.
    return launch(
        paged_decode_kernel, *(typed(x, "fp16") for x in (q, k, v)), o, typed(pages.ravel()[:10], "i32"), typed(lengths, "i32"),
        0.125, 4, grid=(3,), HEADS=8, PAGE=32, D=64,
    )


@jit
def backward_kernel(q, k, v, do, lse, delta, dq, dk, dv, scale, seq_len, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    """Each program owns BN keys: it keeps their gradients, and adds its share of the queries' atomically."""
    cols, dims = tl.program_id(0) * BN + tl.arange(0, BN), tl.arange(0, D)
    keys, values = load_tile(k, cols, dims, seq_len, D, D), load_tile(v, cols, dims, seq_len, D, D)
    d_keys, d_values = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for top in range(tl.program_id(0) * BN // BM * BM, seq_len, BM):
        rows = top + tl.arange(0, BM)
        live = rows < seq_len
        queries, d_out = load_tile(q, rows, dims, seq_len, D, D), load_tile(do, rows, dims, seq_len, D, D)
        weights = tl.exp(tl.dot(keys, queries.T) * scale - tl.load(lse + rows, live, 0.0)[None, :])
        weights = tl.where((cols[:, None] <= rows[None, :]) & live[None, :], weights, 0.0)
        d_values += tl.dot(weights.to(tl.float16), d_out)
        d_scores = weights * (tl.dot(values, d_out.T) - tl.load(delta + rows, live, 0.0)[None, :]) * scale
        d_scores = d_scores.to(tl.float16)
        d_keys = tl.dot(d_scores, queries, d_keys)
        tl.atomic_add(dq + rows[:, None] * D + dims[None, :], tl.dot(d_scores.T, keys), live[:, None], sem="relaxed")
    store_tile(dk, cols, dims, seq_len, D, D, d_keys)
    store_tile(dv, cols, dims, seq_len, D, D, d_values)


@case([(64, 64), 4], [(32, 128), 8], targets=DOT_TARGETS)
def attention_backward(rng, tile, warps):
    n, dim = 150, 64
    q, k, v = inputs(rng, (n, dim), "fp16")
    d_out = rounded(rng.uniform(-1, 1, (n, dim)), "fp16")
    exps = np.tril(np.exp(q @ k.T / 8))
    weights = exps / exps.sum(1, keepdims=True)
    delta = (weights @ v * d_out).sum(1)
    d_scores = weights * (d_out @ v.T - delta[:, None]) / 8

    def gradient(left, right, before=None):
        """The left factor is rounded to fp16, so each term errs by 2^-11 of its size; fp32 adds a little."""
        return out(left @ right, "fp32", before, atol=2**-11 * (np.abs(left) @ np.abs(right)) + 1e-5)

    return launch(
        backward_kernel, *(typed(x, "fp16") for x in (q, k, v, d_out)), typed(np.log(exps.sum(1)), "fp32"), typed(delta, "fp32"),
        gradient(d_scores, k, 0), gradient(d_scores.T, q), gradient(weights.T, d_out), 0.125, n,
        grid=(cdiv(n, tile[1]),), warps=warps, BM=tile[0], BN=tile[1], D=dim,
    )


@jit
def linear_attention_kernel(q, k, v, o, chunks, C: tl.constexpr, D: tl.constexpr):
    """Causal attention without a softmax. The running state is both an accumulator and a dot's B operand."""
    state = tl.zeros((D, D), tl.float32)
    for chunk in range(chunks):
        offsets = chunk * C * D + offsets2(C, D)
        queries, keys, values = tl.load(q + offsets), tl.load(k + offsets), tl.load(v + offsets)
        scores = tl.where(tl.arange(0, C)[:, None] >= tl.arange(0, C)[None, :], tl.dot(queries, keys.T), 0.0)
        tl.store(o + offsets, tl.dot(queries, state.to(tl.float16)) + tl.dot(scores.to(tl.float16), values))
        state += tl.dot(keys.T, values)


@case(targets=DOT_TARGETS)
def attention_linear(rng):
    q, k, v = rng.integers(-2, 3, (3, 192, 64))
    result = out(np.tril(q @ k.T) @ v, "fp32")
    return launch(linear_attention_kernel, *(typed(x, "fp16") for x in (q, k, v)), result, 3, C=64, D=64)
