"""The kernels that are timed on a GPU, each in the configurations that an autotuner would try."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from cases.attention import causal_kernel
from cases.language import jit, tl
from cases.matmul import grouped_tile, matmul_kernel


@jit
def descriptor_matmul(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, M: tl.tensor, N: tl.tensor, K: tl.tensor, BM: tl.constexpr, BN: tl.constexpr,
    BK: tl.constexpr, WS: tl.constexpr,
) -> None:
    tile_m, tile_n = grouped_tile(tl.program_id(0), M, N, BM, BN, 8)
    acc = tl.zeros((BM, BN), tl.float32)
    for step in tl.range(tl.cdiv(K, BK), warp_specialize=WS):
        acc = tl.dot(a.load([tile_m * BM, step * BK]), b.load([tile_n * BN, step * BK]).T, acc)
    c.store([tile_m * BM, tile_n * BN], acc.to(c.dtype))


@jit
def persistent_matmul(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, M: tl.tensor, N: tl.tensor, K: tl.tensor, BM: tl.constexpr, BN: tl.constexpr,
    BK: tl.constexpr, HALVES: tl.constexpr,
) -> None:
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
def fold_keys(
    acc: tl.tensor, peak: tl.tensor, total: tl.tensor, queries: tl.tensor, k: tl.tensor, v: tl.tensor, base: tl.tensor,
    top: tl.tensor, start: tl.tensor, stop: tl.tensor, log2_scale: tl.tensor, BN: tl.constexpr, ON_DIAGONAL: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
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
def descriptor_attention(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, scale: tl.tensor, seq_len: tl.tensor, BM: tl.constexpr,
    BN: tl.constexpr, D: tl.constexpr,
) -> None:
    top, base, log2_scale = tl.program_id(0) * BM, tl.program_id(1) * seq_len, scale * 1.4426950408889634
    queries = q.load([base + top, 0])
    acc, peak, total = tl.zeros((BM, D), tl.float32), tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    acc, peak, total = fold_keys(acc, peak, total, queries, k, v, base, top, 0, top, log2_scale, BN, False)
    acc, peak, total = fold_keys(acc, peak, total, queries, k, v, base, top, top, top + BM, log2_scale, BN, True)
    out.store([base + top, 0], (acc / total[:, None]).to(out.dtype))


@dataclass(frozen=True)
class Workload:
    """An argument is a name that the runner knows, 1, or a tensor's name with the block of its descriptor."""

    job: str  # "matmul", "decode" or "attention-HEAD"
    style: str
    dtype: str
    kernel: Any
    args: list[Any]
    tile: tuple[int, ...]
    warps: int
    stages: int
    constexprs: dict[str, Any] = field(default_factory=dict)

    @property
    def ctas(self) -> int:
        """A tile too large for one block is shared by a cluster."""
        return 2 if self.tile[:2] == PAIRED[:2] else 1

    @property
    def config(self) -> str:
        flags = "".join(f"-{name.lower()}" for name, value in self.constexprs.items() if value is True)
        return f"{'x'.join(map(str, self.tile))}-w{self.warps}-s{self.stages}{flags}"

    @property
    def name(self) -> str:
        return f"{self.job}.{self.dtype}.{self.style}.{self.config}"


def matmul(job: str, style: str, dtype: str, tile: tuple[int, int, int], warps: int, stages: int, flag: bool = False) -> Workload:
    """C = A @ B.T, as in a linear layer."""
    bm, bn, bk = tile
    sizes: dict[str, Any] = {"BM": bm, "BN": bn, "BK": bk}
    if style == "pointers":
        args: list[Any] = ["a", "b", "c", "M", "N", "K", "K", 1, 1, "K", "N"]
        return Workload(job, style, dtype, matmul_kernel, args, tile, warps, stages, sizes | {"GROUP": 8, "PRECISION": None})
    kernel, option = (persistent_matmul, "HALVES") if style == "persistent" else (descriptor_matmul, "WS")
    args = [["a", bm, bk], ["b", bn, bk], ["c", bm, bn >> (flag and style == "persistent")], "M", "N", "K"]
    return Workload(job, style, dtype, kernel, args, tile, warps, stages, sizes | {option: flag})


def attention(head: int, style: str, tile: tuple[int, int], warps: int, stages: int) -> Workload:
    bm, bn = tile
    args: list[Any] = ["q", "k", "v", "out", "lse", "scale", "length", "stride_head", "head"]
    if style == "descriptors":
        args = [["q", bm, head], ["k", bn, head], ["v", bn, head], ["out", bm, head], "scale", "length"]
    kernel = descriptor_attention if style == "descriptors" else causal_kernel
    return Workload(f"attention-{head}", style, "fp16", kernel, args, tile, warps, stages, {"BM": bm, "BN": bn, "D": head})


WIDE, SQUARE, PAIRED = (128, 256, 64), (128, 128, 64), (256, 256, 64)
MATMULS: list[Any] = [
    ("pointers", WIDE, 8, 3), ("pointers", WIDE, 8, 4), ("pointers", SQUARE, 4, 3), ("pointers", (64, 128, 64), 4, 4),
    ("descriptors", WIDE, 8, 3), ("descriptors", WIDE, 8, 4), ("descriptors", SQUARE, 4, 3),
    ("descriptors", (64, 128, 64), 4, 4),
    ("persistent", WIDE, 8, 3), ("persistent", WIDE, 8, 4, True), ("persistent", SQUARE, 4, 5),
    ("persistent", WIDE, 8, 4), ("persistent", PAIRED, 8, 4), ("descriptors", PAIRED, 8, 4),
]  # fmt: skip
DECODES: list[Any] = [("pointers", (16, 32, 256), 2, 5), ("pointers", (16, 64, 128), 4, 5), ("pointers", (16, 32, 128), 2, 6)]
ATTENTIONS: list[Any] = [((128, 128), 8, 2), ((128, 128), 8, 3), ((128, 64), 8, 3), ((128, 64), 4, 3), ((64, 64), 4, 3)]

WORKLOADS = [
    *(matmul("matmul", style, dtype, *rest) for dtype in ("fp16", "bf16") for style, *rest in MATMULS),
    *(matmul("decode", style, "fp16", *rest) for style, *rest in DECODES),
    *(attention(head, style, *rest) for head in (64, 128) for style in ("pointers", "descriptors") for rest in ATTENTIONS),
]
