"""The launches on which the emulator is timed. As a program, this times one of them under Triton's interpreter.

usage: TRITON_INTERPRET=1 emulated_kernels.py NAME   Prints the CPU seconds of the whole grid, from a sample of its blocks.
"""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import triton
import triton.language as tl

sys.path.insert(0, str(Path(__file__).parents[1] / "test/kernels"))
from launch import contents, integers, launch, out, typed, wide

SAMPLED_SHARE = 64  # The interpreter runs one block in this many. Its blocks all cost the same.


@triton.jit
def matmul(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, M: tl.tensor, N: tl.tensor, K: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, STEPS: tl.constexpr,
) -> None:  # fmt: skip
    tiles_across = tl.cdiv(N, BN)
    rows = tl.program_id(0) // tiles_across * BM + tl.arange(0, BM)[:, None]
    cols = tl.program_id(0) % tiles_across * BN + tl.arange(0, BN)[None, :]
    ks = tl.arange(0, BK)
    a_tile = a + rows * K + ks[None, :]
    b_tile = b + ks[:, None] * N + cols
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(STEPS):  # With today's NumPy, Triton 3.6's interpreter needs a constant here.
        left = K - step * BK
        x = tl.load(a_tile, mask=(rows < M) & (ks[None, :] < left), other=0)
        y = tl.load(b_tile, mask=(ks[:, None] < left) & (cols < N), other=0)
        acc = tl.dot(x.to(tl.float16), y.to(tl.float16), acc)
        a_tile += BK
        b_tile += BK * N
    tl.store(c + rows * N + cols, acc.to(tl.float16), mask=(rows < M) & (cols < N))


@triton.jit
def fused_add_mul_silu(
    in_ptr0: tl.tensor, in_ptr1: tl.tensor, in_ptr2: tl.tensor, out_ptr0: tl.tensor, xnumel: tl.tensor, XBLOCK: tl.constexpr
) -> None:
    """silu(x + bias) * gate, as Inductor would write it."""
    xindex = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:]
    xmask = xindex < xnumel
    x0 = xindex % 3072
    tmp0 = tl.load(in_ptr0 + xindex, xmask).to(tl.float32)
    tmp1 = tl.load(in_ptr1 + x0, xmask, eviction_policy="evict_last").to(tl.float32)
    tmp5 = tl.load(in_ptr2 + xindex, xmask).to(tl.float32)
    tmp2 = tmp0 + tmp1
    tmp3 = tl.sigmoid(tmp2)
    tmp4 = tmp2 * tmp3
    tmp6 = tmp4 * tmp5
    tl.store(out_ptr0 + xindex, tmp6, xmask)


def product(shape: tuple[int, int, int], tile: tuple[int, int, int], a_type: str, b_type: str) -> Any:
    (m, n, k), rng = shape, np.random.default_rng(0)
    a, b = integers(rng, (m, k), 1, a_type), integers(rng, (k, n), 1, b_type)
    c = out(typed(a, "fp32") @ typed(b, "fp32"), "fp16")
    tiles = m // tile[0] * (n // tile[1])
    return launch(matmul, a, b, c, m, n, k, BM=tile[0], BN=tile[1], BK=tile[2], STEPS=k // tile[2], grid=(tiles,))


def pointwise() -> Any:
    rng, shape, block = np.random.default_rng(0), (2048, 3072), 1024
    x, bias, gate = (typed(rng.standard_normal(size, np.float32), "fp16") for size in (shape, shape[1], shape))
    biased = wide(x) + wide(bias)
    result = out(biased / (1 + np.exp(-biased)) * wide(gate), "fp16", atol=1e-6, rtol=1e-3)
    return launch(fused_add_mul_silu, x, bias, gate, result, x.size, XBLOCK=block, grid=(x.size // block,))


WORKLOADS: dict[str, Callable[[], Any]] = {
    "matmul": lambda: product((1024, 1024, 1024), (128, 128, 32), "fp16", "fp16"),
    "small tiles": lambda: product((768, 768, 1024), (32, 16, 16), "fp32", "i8"),
    "pointwise": pointwise,
}


@dataclass
class Pointer:
    """All that the interpreter needs of a tensor, once it no longer copies it."""

    array: Any

    @property
    def dtype(self) -> Any:
        return self.array.dtype

    def data_ptr(self) -> int:
        return int(self.array.ctypes.data)


def interpreted_seconds(work: Any) -> float:
    from triton.runtime.interpreter import GridExecutor

    GridExecutor._init_args_hst = lambda _, args, keywords: (args, keywords)  # These two need PyTorch.
    GridExecutor._restore_args_dev = lambda *_: None
    args = [arg if (array := contents(arg)) is None else Pointer(array) for arg in work.args]
    blocks = math.ceil(work.grid[0] / SAMPLED_SHARE)
    work.kernel[(1,)](*args, **work.constexprs)  # The first launch rewrites the kernel's source.
    start = time.process_time()
    work.kernel[(blocks,)](*args, **work.constexprs)
    return float((time.process_time() - start) * work.grid[0] / blocks)


if __name__ == "__main__":
    print(interpreted_seconds(WORKLOADS[sys.argv[1]]()))
