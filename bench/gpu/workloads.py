"""The kernels that are timed on a GPU, each in the configurations that an autotuner would try."""

from dataclasses import dataclass, field
from typing import Any

from cases.attention import causal_kernel
from cases.matmul import matmul_kernel
from cases.throughput import descriptor_attention, descriptor_matmul, persistent_matmul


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
