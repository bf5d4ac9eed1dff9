"""Small edits to attention and to a matmul. None should cost a kernel its schedule: bench/estimates/schedules.py prices them."""

from __future__ import annotations

import numpy as np

from cases.attention import TOLERANCE, inputs, softmax
from cases.language import jit, tl
from cases.matmul import grouped_tile, operands
from launch import Descriptor, case, integers, launch, out, typed

TARGETS = (90, 100, 120)
ATTENTIONS = ("plain", "cap", "alibi", "window", "rotary", "sigmoid")
MATMULS = ("plain", "bias", "residual", "gated", "scaled", "grouped")
ROTARY, CAP, SLOPE, WINDOW = 32, 8.0, 2.0**-6, 100


@jit
def attention_variant(
    q, k, v, q_rotary, k_rotary, out, scale, length, window, BM: tl.constexpr, BN: tl.constexpr, KIND: tl.constexpr
):
    top, base = tl.program_id(0) * BM, tl.program_id(1) * length
    queries = q.load([base + top, 0])
    if KIND == "rotary":
        rotated = q_rotary.load([base + top, 0])
    acc, peak, total = tl.zeros(queries.shape, tl.float32), tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32)
    for first in range(0, length, BN):
        scores = tl.dot(queries, k.load([base + first, 0]).T)
        distance = top + tl.arange(0, BM)[:, None] - (first + tl.arange(0, BN))[None, :]
        if KIND == "rotary":
            scores = tl.dot(rotated, k_rotary.load([base + first, 0]).T, scores)
        scores *= scale * 1.4426950408889634
        if KIND == "cap":
            scores = 8.0 - 16.0 / (1 + tl.exp2(scores * (1.4426950408889634 / 4)))
        if KIND == "alibi":
            scores -= tl.abs(distance).to(tl.float32) * 0.015625
        if KIND == "window":
            scores = tl.where(tl.abs(distance) <= window, scores, float("-inf"))
        if KIND == "sigmoid":
            weights = 1 / (1 + tl.exp2(-scores))
        else:
            new_peak = tl.maximum(peak, tl.max(scores, 1))
            weights, fade = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
            acc, peak, total = acc * fade[:, None], new_peak, total * fade + tl.sum(weights, 1)
        acc = tl.dot(weights.to(v.dtype), v.load([base + first, 0]), acc)
    out.store([base + top, 0], (acc / length if KIND == "sigmoid" else acc / total[:, None]).to(out.dtype))


def attention_weights(kind, scores):
    """Scores are to base 2."""
    distance = np.abs(np.subtract.outer(*2 * [np.arange(len(scores))]))
    if kind == "sigmoid":
        return 1 / (1 + np.exp2(-scores)) / len(scores)
    edited = {
        "cap": CAP * np.tanh(scores / CAP),
        "alibi": scores - distance * SLOPE,
        "window": np.where(distance <= WINDOW, scores, -np.inf),
    }
    return softmax(edited.get(kind, scores) * np.log(2))


@case(*ATTENTIONS, targets=TARGETS)
def attention_variant_of(rng, kind):
    length, (bm, bn), head = 384, (128, 64), 128
    (q, k, v), (q_rotary, k_rotary, _) = inputs(rng, (length, head), "fp16"), inputs(rng, (length, ROTARY), "fp16")
    scores = (q @ k.T + (kind == "rotary") * q_rotary @ k_rotary.T) / 16 / np.log(2)
    result = out(attention_weights(kind, scores) @ v, "fp16", **TOLERANCE["fp16"])
    blocks = zip((q, k, v, q_rotary, k_rotary), (bm, bn, bn, bm, bn))
    descriptors = [Descriptor(typed(x, "fp16"), (rows, x.shape[1])) for x, rows in blocks]
    return launch(
        attention_variant, *descriptors, Descriptor(result, (bm, head)), 1 / 16, length, WINDOW,
        grid=(length // bm,), warps=8, BM=bm, BN=bn, KIND=kind,
    )


@jit
def matmul_variant(
    a, b, gate, residual, c, numbers, experts, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, KIND: tl.constexpr
):
    """Persistent. `numbers` are a bias for each column, or else scales for each step of A's rows, and then of B."""
    for tile in tl.range(tl.program_id(0), tl.cdiv(M, BM) * tl.cdiv(N, BN), tl.num_programs(0), flatten=True):
        tile_m, tile_n = grouped_tile(tile, M, N, BM, BN, 8)
        top, left = tile_m * BM, tile_n * BN
        weights = left + tl.load(experts + tile_m) * N if KIND == "grouped" else left
        acc, gates = tl.zeros((BM, BN), tl.float32), tl.zeros((BM, BN), tl.float32)
        if KIND == "bias":
            acc += tl.load(numbers + left + tl.arange(0, BN))[None, :]
        for step in range(tl.cdiv(K, BK)):
            x, y = a.load([top, step * BK]), b.load([weights, step * BK])
            if KIND == "scaled":
                scales = numbers + step * (M + 16)
                acc += tl.dot(x, y.T) * (tl.load(scales + top + tl.arange(0, BM)) * tl.load(scales + M))[:, None]
            else:
                acc = tl.dot(x, y.T, acc)
            if KIND == "gated":
                gates = tl.dot(x, gate.load([left, step * BK]).T, gates)
        if KIND == "gated":
            acc *= tl.maximum(gates, 0)
        if KIND == "residual":
            acc += residual.load([top, left])
        c.store([top, left], acc.to(c.dtype))


@case(*MATMULS, targets=TARGETS)
def matmul_variant_of(rng, kind):
    (m, n, k), (bm, bn, bk) = (384, 256, 192), (128, 128, 32)
    (a, b), gate, residual = operands(rng, (m, 2 * n, k), 2), integers(rng, (k, n), 1), integers(rng, (m, n), 9)
    numbers, experts = integers(rng, (k // bk, m + 16), 2), np.array([1, 0, 1])
    product = a @ b[:, :n]
    expected = {
        "bias": product + numbers[0, :n],
        "residual": product + residual,
        "gated": product * np.maximum(a @ gate, 0),
        "scaled": a * np.repeat(numbers[:, :m].T * numbers[:, m], bk, 1) @ b[:, :n],
        "grouped": np.where(np.repeat(experts, bm)[:, None], a @ b[:, n:], product),
    }
    dtype = "fp8e4nv" if kind == "scaled" else "fp16"
    factors = (Descriptor(typed(x, dtype), (rows, bk)) for x, rows in ((a, bm), (b.T, bn), (gate.T, bn)))
    tiles = (Descriptor(x, (bm, bn)) for x in (typed(residual, "fp16"), out(expected.get(kind, product), "fp16")))
    return launch(
        matmul_variant, *factors, *tiles, typed(numbers, "fp32"), typed(experts, "i32"), m, n, k,
        grid=(2,), warps=8, BM=bm, BN=bn, BK=bk, KIND=kind,
    )
