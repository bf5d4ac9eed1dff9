"""A Triton matmul, and how to get its TTIR without a GPU: python matmul.py > matmul.ttir"""

from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def matmul(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, M: tl.tensor, N: tl.tensor, K: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    cols = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    ks = tl.arange(0, BK)
    a_tile = a + rows * K + ks[None, :]
    b_tile = b + ks[:, None] * N + cols
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        x = tl.load(a_tile, mask=(rows < M) & (ks[None, :] < K - k), other=0.0)
        y = tl.load(b_tile, mask=(ks[:, None] < K - k) & (cols < N), other=0.0)
        acc = tl.dot(x, y, acc)
        a_tile += BK
        b_tile += BK * N
    tl.store(c + rows * N + cols, acc.to(tl.float16), mask=(rows < M) & (cols < N))


def main() -> None:
    tile = {"BM": 128, "BN": 128, "BK": 32}
    signature = dict.fromkeys("abc", "*fp16") | dict.fromkeys("MNK", "i32") | dict.fromkeys(tile, "constexpr")
    # Triton's JIT notices by itself which arguments are multiples of 16. Here all are but M.
    hints = {(matmul.arg_names.index(name),): [["tt.divisibility", 16]] for name in "abcNK"}
    compiled = triton.compile(ASTSource(matmul, signature, tile, hints), target=GPUTarget("cuda", 80, 32))
    ttir = compiled.asm["ttir"]
    for folder in (Path(__file__).parent, Path(triton.__file__).parents[1]):
        ttir = ttir.replace(f'"{folder}/', '"')
    print(ttir.rstrip())


if __name__ == "__main__":
    main()
