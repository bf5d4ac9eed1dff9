"""Small kernels of the kinds that models are served with: latent attention, recurrent states, samplers and fused indexing."""

from __future__ import annotations

import numpy as np

from cases.attention import TOLERANCE, softmax
from cases.language import jit, offsets2, tl
from launch import case, cdiv, integers, launch, out, rounded, typed

MODERN = (80, 90, 100, 120)


@jit
def latent_decode_kernel(q, cache, slots, o, length, scale, HEADS: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    """One cached vector is both key and value of every head. Each token's slot is looked up."""
    queries, dims = tl.load(q + offsets2(HEADS, D)), tl.arange(0, D)
    peak, total = tl.full([HEADS], float("-inf"), tl.float32), tl.zeros([HEADS], tl.float32)
    acc = tl.zeros([HEADS, D], tl.float32)
    if length > 0:
        for first in range(0, length, BN):
            tokens = first + tl.arange(0, BN)
            slot = tl.load(slots + tokens, tokens < length, 0)
            latent = tl.load(cache + slot[:, None] * D + dims, tokens[:, None] < length, 0.0)
            scores = tl.where(tokens < length, tl.dot(queries, latent.T) * scale, float("-inf"))
            new_peak = tl.maximum(peak, tl.max(scores, 1))
            fade, weights = tl.exp(peak - new_peak), tl.exp(scores - new_peak[:, None])
            acc = tl.dot(weights.to(latent.dtype), latent, acc * fade[:, None])
            peak, total = new_peak, total * fade + tl.sum(weights, 1)
        tl.store(o + offsets2(HEADS, D), acc / total[:, None])


@case(targets=MODERN)
def latent_decode(rng):
    q, cache = rounded(rng.standard_normal((16, 512)), "fp16"), rounded(rng.uniform(-1, 1, (130, 512)), "fp16")
    slots = rng.permutation(130)[:107]
    o = out(softmax(q @ cache[slots].T / 16) @ cache[slots], "fp16", **TOLERANCE["fp16"])
    return launch(
        latent_decode_kernel, typed(q, "fp16"), typed(cache, "fp16"), typed(slots, "i32"), o, 107, 1 / 16,
        stages=2, HEADS=16, BN=32, D=512,
    )


@jit
def chunk_states_kernel(q, k, v, gates, o, chunks, C: tl.constexpr, D: tl.constexpr, DV: tl.constexpr):
    """Linear attention, a chunk at a time. The state is the second factor of one dot and the sum of another."""
    state = tl.zeros([D, DV], tl.float32)
    for chunk in range(chunks):
        wide, narrow = chunk * C * D + offsets2(C, D), chunk * C * DV + offsets2(C, DV)
        tl.store(o + narrow, tl.dot(tl.load(q + wide), state.to(tl.float16)))
        state = tl.dot(tl.load(k + wide).T, tl.load(v + narrow), state * tl.load(gates + chunk))


@case(targets=MODERN)
def chunk_states(rng):
    q, k, v, gates = *integers(rng, (2, 5, 64, 64), 1), integers(rng, (5, 64, 32), 1), rng.choice([-1.0, 1.0], 5)
    state, results = np.zeros((64, 32)), []
    for chunk in range(5):
        results.append(q[chunk] @ state)
        state = state * gates[chunk] + k[chunk].T @ v[chunk]
    inputs = *(typed(x, "fp16") for x in (q, k, v)), typed(gates, "fp32")
    return launch(chunk_states_kernel, *inputs, out(results, "fp32"), 5, C=64, D=64, DV=32)


@jit
def keep_the_likely_kernel(logits, totals, width, margin, BLOCK: tl.constexpr):
    """A sampler's filter: one pass finds each row's peak, and a second drops, in place, all that is far below it."""
    logits += tl.program_id(0) * width
    peak, total = float("-inf"), 0.0
    for first in range(0, width, BLOCK):
        at = first + tl.arange(0, BLOCK)
        peak = tl.maximum(peak, tl.max(tl.load(logits + at, at < width, float("-inf")).to(tl.float32)))
    for first in range(0, width, BLOCK):
        at = first + tl.arange(0, BLOCK)
        x = tl.load(logits + at, at < width, 0.0)
        total += tl.sum(tl.where(at < width, x.to(tl.float32) + 1, 0.0))
        tl.store(logits + at, tl.where(x < peak - margin, -99.0, x), at < width)
    tl.store(totals + tl.program_id(0), total)


@jit
def known_width_kernel(logits, totals, margin, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    keep_the_likely_kernel(logits, totals, WIDTH, margin, BLOCK)


def likely(rng, dtype, width, block, is_known=False):
    x = -1 - np.abs(integers(rng, (2, width), 40))  # All are below the zeros that a copy leaves where it is masked.
    kept = out(np.where(x < x.max(1, keepdims=True) - 9, -99, x), dtype, before=x)
    totals = out((x + 1).sum(1), "fp32")
    if is_known:
        return launch(known_width_kernel, kept, totals, 9.0, grid=(2,), WIDTH=width, BLOCK=block)
    return launch(keep_the_likely_kernel, kept, totals, width, 9.0, grid=(2,), BLOCK=block)


@case(targets=MODERN)
def keep_the_likely(rng):
    return likely(rng, "fp32", 5008, 1024)


@case(["bf16", 4112, 1024], ["fp16", 1040, 256], ["fp32", 16, 512], ["fp32", 999, 128], ["bf16", 999, 512], targets=(75, 80, 100))
def keep_the_likely_of(rng, dtype, width, block):
    return likely(rng, dtype, width, block)


@case(["fp32", 5008, 1024], ["bf16", 4112, 1024], ["fp16", 1040, 256], targets=MODERN)
def keep_the_likely_of_known(rng, dtype, width, block):
    return likely(rng, dtype, width, block, is_known=True)


@jit
def merge_splits_kernel(parts, weights, rows, o, used, SPLITS: tl.constexpr, D: tl.constexpr):
    """Adds up the splits that exist, which a table places. The others must not be read."""
    total = tl.zeros([D], tl.float32)
    for split in range(SPLITS):
        if split < used:
            row = tl.load(rows + split)
            total = total * tl.load(weights + row) + tl.load(parts + row * D + tl.arange(0, D))
    tl.store(o + tl.arange(0, D), total)


@case(targets=MODERN)
def merge_splits(rng):
    parts, weights, rows, total = integers(rng, (5, 256), 9), rng.choice([-1.0, 2.0], 5), rng.permutation(5), 0
    for row in rows:
        total = total * weights[row] + parts[row]
    inputs = typed(parts, "fp32"), typed(weights, "fp32"), typed(rows, "i32")
    return launch(merge_splits_kernel, *inputs, out(total, "fp32"), 5, SPLITS=8, D=256)


@jit
def row_and_column_kernel(quotients, remainders, start, divisor, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(quotients + at, (start + at) // divisor + 1000 * ((start + at) // 24))
    tl.store(remainders + at, (start + at) % divisor + 1000 * ((start + at) % 24))


@case([-1008, 48], [-1008, -32], [-1001, 48], [-1008, 7])
def row_and_column(rng, start, divisor):
    x = start + np.arange(2048)
    quotients, remainders = np.trunc(x / divisor) + 1000 * np.trunc(x / 24), np.fmod(x, divisor) + 1000 * np.fmod(x, 24)
    results = out(quotients, "i32"), out(remainders, "i32")
    return launch(row_and_column_kernel, *results, start, divisor, grid=(2,), BLOCK=1024)


@jit
def gate_sums_kernel(gates, sums, rows, C: tl.constexpr, D: tl.constexpr):
    """Running sums down the columns of each chunk."""
    at = tl.program_id(0) * C * D + offsets2(C, D)
    tl.store(sums + at, tl.cumsum(tl.load(gates + at, at < rows * D, 0.0), 0), at < rows * D)


@case(targets=MODERN)
def gate_sums(rng):
    gates = integers(rng, (112, 64), 9)
    sums = np.concatenate([gates[:64].cumsum(0), gates[64:].cumsum(0)])
    return launch(gate_sums_kernel, typed(gates, "fp32"), out(sums, "fp32"), 112, grid=(cdiv(112, 64),), C=64, D=64)
