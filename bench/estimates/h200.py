"""Estimates the kernels behind the H200's figures in docs/benchmarks.md."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jobs
import prebuild
import prebuilt
from workloads import IN_H200_TABLE

import dotptx
from measure import installed_peers

ROOT = Path(__file__).parents[2]
VARIANTS = {  # The timed code did not promote its pointers.
    "no-roles": ["--disable", "warp-specialize,promote-tma"],
    "specialised": ["--enable", "warp-specialize,overlap-softmax,multicast", "--disable", "promote-tma"],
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
    launches: list[prebuilt.Launch]


def job_and_shape(problem: str) -> tuple[str, jobs.Shape]:
    numbers = tuple(int(number) for number in re.findall(r"[0-9]+", problem))
    if problem.startswith("Attention"):
        head, length = numbers
        return f"attention-{head}", (HEADS[length], length, head)
    return problem.split()[0].lower(), numbers if len(numbers) == 3 else numbers * 3


@functools.cache
def build() -> list[tuple[jobs.Entry, Path]]:
    return list(prebuild.build(IN_H200_TABLE, 90, VARIANTS, installed_peers()))


def figures() -> Iterator[Figure]:
    table, multiprocessors = (ROOT / "docs/benchmarks.md").read_text(), dotptx.card("H200").multiprocessors
    for title, style, cells in re.findall(r"^\| ((?:Matmul|Decode|Attention).*?) \| (\w+) \| ([\d |]+) \|$", table, re.M):
        job, shape = job_and_shape(title)
        problem = jobs.problem_of(job, "fp16", shape)
        for compiler, tflops in zip(COLUMNS, cells.split("|")):
            own = [(it, ptx) for it, ptx in build() if (it["job"], it["style"], it["compiler"]) == (job, style, compiler)]
            launches = [prebuilt.launch(entry, ptx, problem, multiprocessors) for entry, ptx in own]
            yield Figure(title, style, compiler, problem.flops / float(tflops) / 1e6, launches)
