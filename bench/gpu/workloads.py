"""The kernels that are timed on a GPU, each in the configurations that an autotuner would try."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from jobs import PAGED_HEAD, PAGED_HEADS, ROW_WIDTHS
from timed_kernels import backward_of_heads, rms_norm, row_softmax

from cases.attention import causal_kernel, paged_decode_kernel
from cases.matmul import matmul_kernel
from cases.reductions import layer_norm_kernel
from cases.throughput import descriptor_attention, descriptor_matmul, persistent_matmul
from cases.variants import ATTENTIONS as ATTENTION_EDITS
from cases.variants import MATMULS as MATMUL_EDITS
from cases.variants import ROTARY, attention_variant, matmul_variant

CHOSEN = 0  # As a number of stages: none is named.


@dataclass(frozen=True)
class Workload:
    """An argument is a name in the job's problem, 1, or a tensor's name with the block of its descriptor."""

    job: str  # One of jobs.SHAPES.
    style: str
    dtype: str
    kernel: Any
    args: list[Any]
    tile: tuple[int, ...]
    warps: int
    stages: int  # Or CHOSEN.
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


def backward(head: int, tile: tuple[int, int], warps: int, stages: int) -> Workload:
    args = ["q", "k", "v", "do", "lse", "delta", "dq", "dk", "dv", "scale", "length"]
    sizes = {"BM": tile[0], "BN": tile[1], "D": head}
    return Workload(f"backward-{head}", "pointers", "fp16", backward_of_heads, args, tile, warps, stages, sizes)


def edited_attention(kind: str, tile: tuple[int, int], warps: int, stages: int) -> Workload:
    (bm, bn), head = tile, 128
    args: list[Any] = [["q", bm, head], ["k", bn, head], ["v", bn, head], ["q_rotary", bm, ROTARY], ["k_rotary", bn, ROTARY]]
    args += [["out", bm, head], "scale", "length", "window"]
    constexprs = {"BM": bm, "BN": bn, "KIND": kind}
    return Workload("edited_attention", kind, "fp16", attention_variant, args, tile, warps, stages, constexprs)


def edited_matmul(kind: str, tile: tuple[int, int, int], warps: int, stages: int) -> Workload:
    bm, bn, bk = tile
    dtype, bk = ("fp8e4nv", 2 * bk) if kind == "scaled" else ("fp16", bk)
    args: list[Any] = [["a", bm, bk], ["b", bn, bk], ["gate", bn, bk], ["residual", bm, bn], ["c", bm, bn]]
    args += ["numbers", "experts", "M", "N", "K"]
    constexprs = {"BM": bm, "BN": bn, "BK": bk, "KIND": kind}
    return Workload("edited_matmul", kind, dtype, matmul_variant, args, (bm, bn, bk), warps, stages, constexprs)


def paged(page: int, warps: int, stages: int) -> Workload:
    args = ["q", "k", "v", "out", "pages", "lengths", "scale", "max_pages"]
    sizes = {"HEADS": PAGED_HEADS, "PAGE": page, "D": PAGED_HEAD}
    return Workload(f"paged-{page}", "pointers", "fp16", paged_decode_kernel, args, (PAGED_HEADS, page), warps, stages, sizes)


def by_rows(kind: str, width: int, warps: int) -> Workload:
    kernel, dtype, args = ROW_KERNELS[kind]
    return Workload(f"{kind}-{width}", "pointers", dtype, kernel, args, (width,), warps, 1, {"BN": width})


ROW_KERNELS = {
    "softmax": (row_softmax, "fp32", ["x", "y", "width"]),
    "layernorm": (layer_norm_kernel, "fp16", ["x", "gain", "bias", "y", "width", "width", "eps"]),
    "rmsnorm": (rms_norm, "bf16", ["x", "gain", "y", "width", "eps"]),
}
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

# The H200's table in docs/benchmarks.md is the best of exactly these.
IN_H200_TABLE = [
    *(matmul("matmul", style, "fp16", *rest) for style, *rest in MATMULS),
    *(matmul("decode", style, "fp16", *rest) for style, *rest in DECODES),
    *(attention(head, style, *rest) for head in (64, 128) for style in ("pointers", "descriptors") for rest in ATTENTIONS),
]

# Tiles and warps, each of which is tried with several numbers of stages. An estimate must tell poor choices from good ones too.
MATMUL_TILES: list[Any] = [
    (SQUARE, 4), (SQUARE, 8), ((128, 128, 32), 4), ((256, 128, 64), 8), ((128, 64, 64), 4), ((64, 64, 128), 4),
    ((64, 256, 32), 4), ((32, 64, 64), 2),
]  # fmt: skip
FP8_TILES: list[Any] = [(WIDE, 8), ((256, 128, 128), 8), ((128, 128, 128), 4), ((128, 128, 128), 8), ((64, 128, 128), 4)]
DECODE_TILES: list[Any] = [((16, 32, 64), 2), ((16, 32, 512), 4), ((16, 64, 64), 4), ((16, 128, 128), 4), ((16, 256, 64), 8)]
ATTENTION_TILES: list[Any] = [((64, 32), 4), ((64, 64), 4), ((128, 64), 8)]
BACKWARD_TILES: list[Any] = [((32, 64), 4), ((64, 64), 4), ((64, 64), 8), ((32, 128), 8), ((64, 128), 8)]
LOADS, HEADS = ("pointers", "descriptors"), (64, 128)


def each(make: Callable[..., Workload], *choices: Iterable[Any]) -> Iterator[Workload]:
    """Every combination. A choice that is a tuple gives several arguments."""
    for chosen in itertools.product(*choices):
        yield make(*(part for choice in chosen for part in (choice if isinstance(choice, tuple) else [choice])))


SWEEP = [
    *IN_H200_TABLE,
    *(matmul("matmul", style, "bf16", *rest) for style, *rest in MATMULS),
    *each(matmul, ["matmul"], LOADS, ["fp16"], MATMUL_TILES, (1, 2, 3, 4)),
    *each(matmul, ["matmul"], LOADS, ["bf16"], MATMUL_TILES, (2, 4)),
    *each(matmul, ["matmul"], (*LOADS, "persistent"), ["fp8e4nv"], FP8_TILES, (2, 3, 4)),
    *each(matmul, ["decode"], ["pointers"], ["fp16"], DECODE_TILES, (1, 2, 4)),
    *each(attention, HEADS, LOADS, ATTENTION_TILES, (1, 2, 4)),
    *each(backward, HEADS, BACKWARD_TILES, (1, 2, 3)),
    *each(paged, (32, 128), (4, 8), (1, 2, 3)),
    *each(by_rows, ROW_KERNELS, ROW_WIDTHS, (4, 8, 16, 32)),
]
WORKLOADS = list({workload.name: workload for workload in SWEEP}.values())

# These are only estimated. Triton gets each number of stages, and dotptx may also choose its own.
EDITS = [
    *each(edited_attention, ATTENTION_EDITS, [((128, 128), 8), ((128, 64), 8), ((128, 64), 4)], (2, 3)),
    *each(edited_matmul, MATMUL_EDITS, [(WIDE, 8), (SQUARE, 8), (SQUARE, 4)], (3, 4)),
]
FOR_SCHEDULES = [
    *(it for it in IN_H200_TABLE if it.job != "decode"),
    *each(
        matmul,
        ["matmul"],
        (*LOADS, "persistent"),
        ["fp16"],
        [(WIDE, 8), (WIDE, 4), (SQUARE, 4), (PAIRED, 8), (PAIRED, 4)],
        [CHOSEN],
    ),
    *each(matmul, ["matmul"], ["pointers"], ["bf16"], [(WIDE, 8), ((64, 128, 64), 4)], [4]),
    *each(attention, HEADS, LOADS, [((128, 64), 4)], [2]),
    *each(backward, HEADS, BACKWARD_TILES, (2, 3)),
    *EDITS,
]
EVERY_WORKLOAD = {workload.name: workload for workload in (*WORKLOADS, *FOR_SCHEDULES)}
