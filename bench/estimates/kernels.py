"""Plain kernels of the kinds that the public measurements timed, and how each problem launches them."""

import mmap
from dataclasses import dataclass
from typing import Any

import numpy as np
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@dataclass(frozen=True)
class Launch:
    kernel: Any
    grid: tuple[int, ...]
    args: tuple[Any, ...]
    options: dict[str, Any]


def zeros(*shape: int, dtype: Any = np.float16) -> Any:
    """It takes no memory until it is touched, however large it is."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    no_reserve = 0x4000
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | no_reserve), dtype).reshape(shape)


@triton.jit
def grouped_matmul(a, b, c, M, N, K, a_row, a_step, b_step, b_column, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    tile = tl.program_id(0)
    tile_m, tile_n = tl.swizzle2d(tile // tl.cdiv(N, BN), tile % tl.cdiv(N, BN), tl.cdiv(M, BM), tl.cdiv(N, BN), 8)
    rows, columns, depth = tile_m * BM + tl.arange(0, BM)[:, None], tile_n * BN + tl.arange(0, BN)[None, :], tl.arange(0, BK)
    a, b = a + rows * a_row + depth[None, :] * a_step, b + depth[:, None] * b_step + columns * b_column
    acc = tl.zeros((BM, BN), tl.float32)
    for done in range(0, K, BK):
        x = tl.load(a, (rows < M) & (depth[None, :] < K - done), 0.0)
        y = tl.load(b, (depth[:, None] < K - done) & (columns < N), 0)
        acc = tl.dot(x, y.to(x.dtype), acc)
        a, b = a + BK * a_step, b + BK * b_step
    tl.store(c + rows * N + columns, acc.to(c.dtype.element_ty), (rows < M) & (columns < N))


def matmul(row: dict[str, str], config: tuple[int, ...]) -> Launch:
    (m, n, k), (bm, bn, bk, stages, warps) = (int(row[side]) for side in "mnk"), config
    a_strides, b_strides = (k, 1) if row["a"] == "row" else (1, m), (n, 1) if row["b"] == "row" else (1, k)
    arrays = zeros(m * k), zeros(k * n, dtype=np.int8 if "b_dtype" in row else np.float16), zeros(m * n)
    args = (*arrays, m, n, k, *a_strides, *b_strides, bm, bn, bk)
    return Launch(grouped_matmul, (triton.cdiv(m, bm) * triton.cdiv(n, bn),), args, {"num_stages": stages, "num_warps": warps})


@triton.jit
def plain_attention(q, k, v, out, queries, keys, head_stride, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    base, features = tl.program_id(1).to(tl.int64) * head_stride, tl.arange(0, D)[None, :]
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    query = tl.load(q + base + rows * D + features, rows < queries, 0.0)
    acc, peak, total = tl.zeros((BM, D), tl.float32), tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    for first in range(0, keys, BN):
        at = base + (first + tl.arange(0, BN)[:, None]) * D + features
        scores = tl.dot(query, tl.load(k + at).T) * 1.44269504
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        acc = tl.dot(weights.to(query.dtype), tl.load(v + at), acc * fade[:, None])
        total, peak = total * fade + tl.sum(weights, 1), new_peak
    tl.store(out + base + rows * D + features, (acc / total[:, None]).to(query.dtype), rows < queries)


def attention(row: dict[str, str], config: tuple[int, ...], keys: int = 0) -> Launch:
    """Over all keys, these times would mean up to 16 PFLOP/s. They fit one tile of keys, so that is what is estimated."""
    (batch, heads, length, head), (bm, bn, stages, warps) = (int(row[x]) for x in ("batch", "heads", "q_len", "head_dim")), config
    args = (*(zeros(batch * heads * length * head) for _ in range(4)), length, keys or bn, length * head, bm, bn, head)
    return Launch(plain_attention, (triton.cdiv(length, bm), batch * heads), args, {"num_stages": stages, "num_warps": warps})


@triton.jit
def one_tile(a, b, c, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    acc = tl.zeros((BM, BN), tl.float32)
    for done in tl.range(0, K, BK, warp_specialize=True):
        acc = tl.dot(a.load([0, done]), b.load([0, done]).T, acc)
    tl.store(c + tl.arange(0, BM)[:, None] * BN + tl.arange(0, BN)[None, :], acc.to(tl.float16))


def main_loop(row: dict[str, str]) -> Launch:
    """One block with a loader and an issuer of MMAs, as in the CUTLASS kernel that was timed."""
    bm, bn, bk, k, stages = (int(row[name]) for name in ("tile_m", "tile_n", "tile_k", "k", "stages"))
    a, b = (TensorDescriptor(zeros(rows, k).view(Tensor), [rows, k], [k, 1], [rows, bk]) for rows in (bm, bn))
    return Launch(one_tile, (1,), (a, b, zeros(bm, bn), k, bm, bn, bk), {"num_stages": stages, "num_warps": 4})


class Tensor(np.ndarray[Any, Any]):
    """What a descriptor asks of its base."""

    def data_ptr(self) -> int:
        return int(self.ctypes.data)
