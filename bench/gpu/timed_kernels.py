"""The timed kernels that test/kernels lacks."""

import triton
import triton.language as tl

from cases.attention import backward_kernel


@triton.jit
def backward_of_heads(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, do: tl.tensor, lse: tl.tensor, delta: tl.tensor,
    dq: tl.tensor, dk: tl.tensor, dv: tl.tensor, scale: tl.tensor, length: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(1).to(tl.int64) * length
    at = row * D
    backward_kernel(q + at, k + at, v + at, do + at, lse + row, delta + row, dq + at, dk + at, dv + at, scale, length, BM, BN, D)


@triton.jit
def row_softmax(x: tl.tensor, y: tl.tensor, width: tl.tensor, BN: tl.constexpr) -> None:
    columns = tl.arange(0, BN)
    at, inside = tl.program_id(0) * width + columns, columns < width
    tl.store(y + at, tl.softmax(tl.load(x + at, inside, float("-inf")).to(tl.float32)), inside)


@triton.jit
def rms_norm(x: tl.tensor, gain: tl.tensor, y: tl.tensor, width: tl.tensor, eps: tl.tensor, BN: tl.constexpr) -> None:
    columns = tl.arange(0, BN)
    at, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(x + at, inside, 0.0).to(tl.float32)
    tl.store(y + at, row * tl.rsqrt(tl.sum(row * row) / width + eps) * tl.load(gain + columns, inside), inside)
