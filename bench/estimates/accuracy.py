"""Holds `dotptx.estimate` against times measured on GPUs, given the folder with the public measurements.

Constants were fitted on every other problem of each file, beginning with the first. This reports on the others.
"""

import argparse
import csv
import functools
import itertools
import random
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE.parents[1] / folder) for folder in ("python", "bench", "bench/gpu", "test/kernels")]

import h200  # noqa: E402
import sweeps  # noqa: E402
from triton.runtime.errors import OutOfResources  # noqa: E402

import dotptx  # noqa: E402
import kernels  # noqa: E402

Row = dict[str, str]
Config = tuple[int, ...]
RANKED: dict[str, tuple[str, Callable[[Row, Config], kernels.Launch]]] = {
    "matmul": ("inductor_mm.tsv", kernels.matmul),
    "mixed": ("inductor_mixed_mm.tsv", kernels.matmul),
    "attention": ("inductor_flex_attention.tsv", kernels.attention),
}
CLEAR_DIFFERENCE = 1.08


def read(options: argparse.Namespace, name: str) -> list[Row]:
    with (options.data / name).open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def half(options: argparse.Namespace, items: list[Any]) -> list[Any]:
    return items[0 if options.fitted else 1 :: 2]


def estimated(launch: kernels.Launch, gpu: str, **keywords: Any) -> float:
    try:
        return dotptx.estimate(launch.kernel, launch.grid, *launch.args, gpu=gpu, **launch.options, **keywords).microseconds
    except OutOfResources:
        return float("inf")


def suits_kernel(part: str, row: Row) -> bool:
    """Inductor's templates specialise on sizes, and ours cannot vectorise unless the strides are multiples of 16."""
    if part == "matmul":
        return "16" in row["dtype"] and all(int(row[side]) % 16 == 0 and int(row[side]) >= 128 for side in "mnk")
    if part == "mixed":
        return int(row["k"]) % 16 == int(row["n"]) % 16 == 0 and (row["a"] == "row" or int(row["m"]) % 16 == 0)
    return int(row["batch"]) * int(row["heads"]) < 1 << 16


def problems(options: argparse.Namespace, part: str, gpu: str) -> Iterator[tuple[Row, dict[Config, float]]]:
    rows = half(options, [row for row in read(options, RANKED[part][0]) if row["gpu"] == gpu and suits_kernel(part, row)])
    for row in random.Random(0).sample(rows, min(options.problems, len(rows))):
        pairs = (item.split("=") for item in row["configs_us"].split())
        yield row, {tuple(map(int, re.findall(r"\d+", name))): float(us) for name, us in pairs if us != "x"}


def rank(options: argparse.Namespace, part: str) -> None:
    for gpu in ("A100", "H100"):
        firsts, of_three, ratios = [], [], []
        for row, times in problems(options, part, gpu):
            estimates = {config: estimated(RANKED[part][1](row, config), gpu, compiler=options.compiler) for config in times}
            order, best = sorted(times, key=estimates.__getitem__), min(times.values())
            firsts.append(best / times[order[0]])
            of_three.append(best / min(times[config] for config in order[:3]))
            ratios.append(estimates[order[0]] / times[order[0]])
        first, three, ratio = map(statistics.geometric_mean, (firsts, of_three, ratios))
        print(
            f"{part} on {gpu}, {len(firsts)} problems: the first choice has {first:.1%} of the best measured speed, and the best "
            f"of three {three:.1%}; its estimate is {ratio:.2f} of its measured time",
            flush=True,
        )


def absolute(options: argparse.Namespace) -> None:
    h200.build()
    figures = list(h200.figures())
    rows = [list(row) for _, row in itertools.groupby(figures, lambda figure: (figure.problem, figure.style))]
    errors: dict[str, list[float]] = {}
    wrong, pairs = [], 0
    for row in rows:
        times = [
            min(dotptx.estimate(kernel, grid, *args, gpu="H200").microseconds for kernel, grid, args in it.launches) for it in row
        ]
        cells = "  ".join(f"{time:9.1f} /{figure.microseconds:9.1f}" for figure, time in zip(row, times))
        print(f"  {row[0].problem + ', ' + row[0].style:48}{cells}")
        for figure, time_ in zip(row, times):
            if row in half(options, rows):
                errors.setdefault(figure.compiler, []).append(abs(time_ / figure.microseconds - 1))
        for (fast, fast_time), (slow, slow_time) in itertools.permutations(zip(row, times), 2):
            if slow.microseconds > CLEAR_DIFFERENCE * fast.microseconds:
                pairs += 1
                wrong += [f"{fast.problem}, {fast.style}: {fast.compiler} before {slow.compiler}"] * (fast_time >= slow_time)
    means = ", ".join(f"{compiler} {statistics.mean(values):.1%}" for compiler, values in errors.items())
    print(f"H200, estimated / measured us above. Mean error: {means}")
    print(f"H200: {pairs - len(wrong)} of the {pairs} pairs that differ by over 8% are in order", *wrong, sep="\n  missed: ")


def stage_curves(options: argparse.Namespace) -> list[list[Row]]:
    """Those whose tiles Triton's language can express."""
    rows = [row for row in read(options, "b200_cutlass_mainloop.tsv") if row["dtype"] == "BF16" and row["stages"] != "auto"]
    curves = itertools.groupby(rows, lambda row: [int(row[f"tile_{side}"]) for side in "mnk"])
    return half(options, [list(curve) for tile, curve in curves if all(side.bit_count() == 1 for side in tile)])


def main_loops(options: argparse.Namespace) -> None:
    """These times fit a warm L2: a stage goes round faster than b200_tma.tsv says that DRAM could serve it."""
    rows = list(itertools.chain.from_iterable(stage_curves(options)))
    for name, warm in ("a warm", True), ("an empty", False):
        errors = [abs(estimated(kernels.main_loop(row), "B200", warm_l2=warm) / float(row["us"]) - 1) for row in rows]
        print(f"B200, {len(rows)} single blocks by tile and stages, with {name} L2: mean error {statistics.mean(errors):.1%}")


def speed(options: argparse.Namespace) -> None:
    square = {"m": "8192", "n": "8192", "k": "8192", "a": "row", "b": "col"}
    heads = kernels.attention({"batch": "1", "heads": "32", "q_len": "16384", "head_dim": "128"}, (128, 64, 3, 8), keys=16384)
    launches = {"8192³ matmul": kernels.matmul(square, (128, 128, 64, 3, 8)), "attention of 16,384": heads}
    for (name, launch), gpu in itertools.product(launches.items(), ("A100", "H100", "B200")):
        estimated(launch, gpu)
        Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from what is resident now.
        before, start = peak_megabytes(), time.process_time()
        estimated(launch, gpu)
        print(f"{name} on {gpu}: {time.process_time() - start:.3f} s of CPU time, and {peak_megabytes() - before:.0f} MB more")


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


PARTS: dict[str, Callable[[argparse.Namespace], None]] = {
    **{part: functools.partial(rank, part=part) for part in RANKED},
    "h200": absolute,
    "b200": main_loops,
    "sweeps": sweeps.report,
    "speed": speed,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with inductor_mm.tsv and the others")
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--problems", type=int, default=60, help="for each file and GPU")
    parser.add_argument("--compiler", choices=("dotptx", "triton"), default="dotptx", help="whose code is ranked")
    parser.add_argument("--fitted", action="store_true", help="report on the half that the constants were fitted on")
    parser.add_argument("--sweeps", type=Path, default=sweeps.FOLDER, metavar="DIR", help="with the results of `make gpu-bench`")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    try:
        for part in options.parts:
            PARTS[part](options)
    except OSError as problem:
        raise SystemExit(f"error: {problem}") from None


if __name__ == "__main__":
    main()
