"""Estimates the kernels behind the H200's figures in docs/benchmarks.md."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dotptx
from kernels import zeros
from prebuild import prebuild
from workloads import WORKLOADS

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "build/estimated-kernels"
VARIANTS = {
    "no-roles": ["--disable", "warp-specialize"],
    "specialised": ["--enable", "warp-specialize,overlap-softmax,multicast"],
}
COLUMNS = (*VARIANTS, "Triton 3.6", "Triton 3.9")
HEADS = {4096: 128, 16384: 32}  # By the length.


@dataclass(frozen=True)
class Figure:
    """One cell of the manual's table: the best of a compiler's configurations."""

    problem: str
    style: str
    compiler: str
    microseconds: float
    launches: list[tuple[dotptx.Kernel, tuple[int, ...], list[Any]]]


def values_of(problem: str) -> tuple[str, dict[str, Any], float]:
    """The job, the values that its arguments name, and its operations."""
    numbers = [int(number) for number in re.findall(r"[0-9]+", problem)]
    if problem.startswith("Attention"):
        head, length = numbers
        values = {name: zeros(HEADS[length] * length, head) for name in ("q", "k", "v", "out")}
        values |= {"lse": zeros(HEADS[length] * length, dtype="f4"), "scale": head**-0.5, "length": length, "head": head}
        return f"attention-{head}", values | {"stride_head": length * head}, 2 * HEADS[length] * length**2 * head
    m, n, k = numbers if len(numbers) == 3 else numbers * 3
    values = {"a": zeros(m, k), "b": zeros(n, k), "c": zeros(m, n), "M": m, "N": n, "K": k}
    return problem.split()[0].lower(), values, 2 * m * n * k


def arguments(entry: dict[str, Any], values: dict[str, Any]) -> list[Any]:
    args: list[Any] = []
    maps = iter(entry["maps"])
    for arg in entry["args"]:
        if isinstance(arg, list):
            array, layout = values[arg[0]], next(maps)
            args += [dotptx.TensorMap(array, layout["box"], layout["swizzle_bytes"]), *array.shape, array.shape[1], 1]
        elif arg in values:
            args.append(values[arg])
    return [*args, None, None]  # Triton's two scratch pointers.


def grid(entry: dict[str, Any], values: dict[str, Any]) -> tuple[int, ...]:
    if "length" in values:
        return values["length"] // entry["tile"][0], HEADS[values["length"]]
    tiles = -(-values["M"] // entry["tile"][0]) * -(-values["N"] // entry["tile"][1])
    return (min(tiles, dotptx.card("H200").multiprocessors // entry["ctas"]) if entry["style"] == "persistent" else tiles,)


def load(entry: dict[str, Any]) -> dotptx.Kernel:
    ptx = (FOLDER / entry["cubin"]).with_suffix(".ptx")
    return dotptx.load_ptx(ptx, shared_bytes=entry["shared_bytes"], num_warps=entry["threads"] // 32, num_ctas=entry["ctas"])


def build() -> None:
    prebuild(FOLDER, [workload for workload in WORKLOADS if workload.dtype == "fp16"], 90, VARIANTS)


def figures() -> Iterator[Figure]:
    entries = json.loads((FOLDER / "kernels.json").read_text())["kernels"]
    kernels = {entry["cubin"]: load(entry) for entry in entries}
    table = (ROOT / "docs/benchmarks.md").read_text()
    for problem, style, cells in re.findall(r"^\| ((?:Matmul|Decode|Attention).*?) \| (\w+) \| ([\d |]+) \|$", table, re.M):
        job, values, operations = values_of(problem)
        for compiler, tflops in zip(COLUMNS, cells.split("|")):
            own = [it for it in entries if (it["job"], it["style"], it["compiler"]) == (job, style, compiler)]
            launches = [(kernels[it["cubin"]], grid(it, values), arguments(it, values)) for it in own]
            yield Figure(problem, style, compiler, operations / float(tflops) / 1e6, launches)
