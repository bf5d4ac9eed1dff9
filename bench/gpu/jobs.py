"""The problems that are timed, and how a prebuilt kernel is launched on one. The GPU's runner and the estimates share this."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Shape = tuple[int, ...]
Entry = dict[str, Any]  # A kernel in the index that prebuild.py writes.
PAGED_HEADS, PAGED_HEAD = 16, 128
ROW_WIDTHS = (1024, 4096, 16384)

# A job is a kind of kernel, and then any size that is compiled in. Its first shape is small enough for the emulator.
SHAPES: dict[str, list[Shape]] = {
    "matmul": [(272, 288, 656), *((size, size, size) for size in (1024, 2048, 4096, 8192))],
    "decode": [(16, 160, 1552), (16, 4096, 4096), (16, 14336, 4096)],
    "attention-64": [(2, 384, 64), (128, 4096, 64)],
    "attention-128": [(2, 384, 128), (128, 4096, 128), (32, 16384, 128)],
    "edited_attention": [(2, 384, 128), (128, 4096, 128)],
    "edited_matmul": [(256, 256, 256), (8192, 8192, 4096)],
    **{f"backward-{head}": [(2, 256, head), (128, 1024, head), (32, 4096, head)] for head in (64, 128)},
    **{f"paged-{page}": [(3, 4 * page, page), (64, 8192, page), (512, 2048, page)] for page in (32, 128)},
    **{
        f"{kind}-{width}": [(3, width), (256, width), ((1 << 26) // width, width)]
        for kind in ("softmax", "layernorm", "rmsnorm")
        for width in ROW_WIDTHS
    },
}


@dataclass(frozen=True)
class Tensor:
    shape: Shape
    dtype: str  # As Triton's signatures name it.
    indices: list[int] = field(default_factory=list)  # Its contents, if they steer the kernel.


@dataclass(frozen=True)
class Problem:
    tensors: dict[str, Tensor]
    scalars: dict[str, Any]
    flops: int  # On tensor cores.
    programs: Callable[[Shape], Shape]  # The grid, given the tile.


def matmul(dtype: str, m: int, n: int, k: int) -> Problem:
    tensors = {"a": Tensor((m, k), dtype), "b": Tensor((n, k), dtype), "c": Tensor((m, n), "fp16" if "fp8" in dtype else dtype)}
    return Problem(tensors, {"M": m, "N": n, "K": k}, 2 * m * n * k, lambda tile: (-(-m // tile[0]) * -(-n // tile[1]), 1))


def attention(dtype: str, heads: int, length: int, head: int) -> Problem:
    tensors = dict.fromkeys(("q", "k", "v", "out"), Tensor((heads * length, head), dtype))
    tensors["lse"] = Tensor((heads * length,), "fp32")
    scalars = {"scale": head**-0.5, "length": length, "head": head, "stride_head": length * head}
    return Problem(tensors, scalars, 2 * heads * length**2 * head, lambda tile: (length // tile[0], heads))


def backward(dtype: str, heads: int, length: int, head: int) -> Problem:
    tensors = dict.fromkeys(("q", "k", "v", "do", "dk", "dv"), Tensor((heads * length, head), dtype))
    tensors |= dict.fromkeys(("lse", "delta"), Tensor((heads * length,), "fp32")) | {"dq": Tensor((heads * length, head), "fp32")}
    scalars = {"scale": head**-0.5, "length": length}
    return Problem(tensors, scalars, 5 * heads * length**2 * head, lambda tile: (length // tile[1], heads))


def edited_attention(dtype: str, heads: int, length: int, head: int) -> Problem:
    """It is not causal."""
    causal = attention(dtype, heads, length, head)
    tensors = causal.tensors | dict.fromkeys(("q_rotary", "k_rotary"), Tensor((heads * length, 32), dtype))
    return Problem(tensors, causal.scalars | {"window": length // 4}, 2 * causal.flops, causal.programs)


def edited_matmul(dtype: str, m: int, n: int, k: int) -> Problem:
    plain, tiles = matmul(dtype, m, n, k), m // 128
    tensors = plain.tensors | {"b": Tensor((2 * n, k), dtype), "gate": plain.tensors["b"], "residual": plain.tensors["c"]}
    tensors["numbers"] = Tensor((k // 32, m + 16), "fp32")
    tensors["experts"] = Tensor((tiles,), "i32", [2 * tile // tiles for tile in range(tiles)])
    return Problem(tensors, plain.scalars, plain.flops, plain.programs)


def paged(dtype: str, sequences: int, length: int, page: int) -> Problem:
    pages = sequences * length // page
    tensors = dict.fromkeys(("q", "out"), Tensor((sequences, PAGED_HEADS, PAGED_HEAD), dtype))
    tensors |= dict.fromkeys(("k", "v"), Tensor((pages, page, PAGED_HEAD), dtype))
    tensors["pages"] = Tensor((pages,), "i32", random.Random(0).sample(range(pages), pages))
    tensors["lengths"] = Tensor((sequences,), "i32", [length] * sequences)
    scalars = {"scale": PAGED_HEAD**-0.5, "max_pages": length // page}
    return Problem(tensors, scalars, 4 * sequences * PAGED_HEADS * length * PAGED_HEAD, lambda _: (sequences, 1))


def by_rows(dtype: str, rows: int, width: int) -> Problem:
    tensors = dict.fromkeys(("x", "y"), Tensor((rows, width), dtype)) | dict.fromkeys(("gain", "bias"), Tensor((width,), dtype))
    return Problem(tensors, {"width": width, "eps": 1e-5}, 0, lambda _: (rows, 1))


KINDS: dict[str, Callable[..., Problem]] = {
    "matmul": matmul, "decode": matmul, "attention": attention, "backward": backward, "paged": paged,
    "softmax": by_rows, "layernorm": by_rows, "rmsnorm": by_rows,
    "edited_attention": edited_attention, "edited_matmul": edited_matmul,
}  # fmt: skip


def kind_of(job: str) -> str:
    return job.partition("-")[0]


def problem_of(job: str, dtype: str, shape: Shape) -> Problem:
    return KINDS[kind_of(job)](dtype, *shape)


def grid(entry: Entry, problem: Problem, multiprocessors: int) -> tuple[int, int]:
    """In programs, each of which is a cluster of entry["ctas"] blocks."""
    across, down = problem.programs(entry["tile"])
    is_persistent = entry["style"] == "persistent" or entry["job"] == "edited_matmul"
    return min(across, multiprocessors // entry["ctas"]) if is_persistent else across, down


def arguments(
    entry: Entry, problem: Problem, memory: Mapping[str, Any], tensor_map: Callable[[str, Shape, int], Any]
) -> list[tuple[str, Any]]:
    """Each parameter's type and value. `tensor_map` is given a tensor's name, the box and the bytes of the swizzle."""
    args: list[tuple[str, Any]] = []
    maps = iter(entry["maps"])
    for arg in entry["args"]:
        if isinstance(arg, list):
            (rows, columns), layout = problem.tensors[arg[0]].shape, next(maps)
            args += [("map", tensor_map(arg[0], layout["box"], layout["swizzle_bytes"]))]
            args += [("i32", rows), ("i32", columns), ("i64", columns), ("i64", 1)]
        elif arg in problem.tensors:
            args.append(("pointer", memory[arg]))
        elif arg != 1:  # Which is compiled in.
            args.append(("fp32" if isinstance(problem.scalars[arg], float) else "i32", problem.scalars[arg]))
    return [*args, ("pointer", None), ("pointer", None)]  # Triton's two scratch pointers.
