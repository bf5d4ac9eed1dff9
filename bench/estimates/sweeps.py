"""Holds estimates against the files that bench/gpu/throughput.py wrote on GPUs. docs/formats.md describes them."""

import argparse
import json
import re
import statistics
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jobs
import prebuild
import prebuilt
from tables import Row, title
from workloads import WORKLOADS

import dotptx
from measure import installed_peers

FOLDER = Path(__file__).parents[1] / "measured"
FORMAT_VERSION = 2
FIELDS = {"gpu", "cc", "multiprocessors", "small", "commit", "variants", "microbenchmarks", "failures", "rows"}
Sweep = dict[str, Any]


@dataclass(frozen=True)
class Timing:
    row: Row
    estimate: float

    @property
    def measured(self) -> float:
        return float(self.row["microseconds"])

    @property
    def problem(self) -> str:
        return title(self.row["job"], self.row["dtype"], self.row["shape"])

    @property
    def may_be_fitted(self) -> bool:
        """A problem is in the same half in every file, whatever else the file has."""
        return zlib.crc32(self.problem.encode()) % 2 == 0

    @property
    def kind(self) -> str:
        return f"{jobs.kind_of(self.row['job'])} {self.row['dtype']}"


def read(path: Path) -> Sweep:
    try:
        sweep = json.loads(path.read_text())
    except ValueError as error:
        raise SystemExit(f"error: {path}: {error}") from None
    if not isinstance(sweep, dict) or sweep.get("format_version") != FORMAT_VERSION:
        raise SystemExit(f"error: {path} is not a sweep with a format_version of {FORMAT_VERSION}")
    if missing := FIELDS - sweep.keys():
        raise SystemExit(f"error: {path} lacks {', '.join(sorted(missing))}")
    return sweep


def card_of(gpu: str) -> dotptx.Card | None:
    words = re.split(r"\W", gpu.replace("RTX ", "RTX"))
    return next((card for card in dotptx.cards() if card.name in words), None)


def print_microbenchmarks(sweep: Sweep, card: dotptx.Card) -> None:
    products = card.f16_tflops * 1e6 / (2 * card.multiprocessors * card.mhz)
    in_row = vars(card) | {"f16_products_a_cycle": products, "loaded_f16_tflops": card.f16_tflops * card.loaded_mhz / card.mhz}
    print(f"  {'':28}{'measured':>12}{'dotptx cards':>14}")
    for name, value in ({name: sweep[name] for name in ("multiprocessors", "l2_bytes")} | sweep["microbenchmarks"]).items():
        print(f"  {name:28}{value:12.5g}" + (f"{in_row[name]:14.5g}" if name in in_row else ""))


def workload_name(row: Row) -> str:
    return ".".join(row[key] for key in ("job", "dtype", "style", "config"))


def timings(sweep: Sweep, card: dotptx.Card, left_out: dict[str, list[str]]) -> Iterator[Timing]:
    """Of the kernels whose code is still what was timed. `left_out` gets the others, by the reason."""
    rows = [row for row in sweep["rows"] if row["style"] != "library"]
    names, compilers = set(map(workload_name, rows)), {row["compiler"] for row in rows}
    tritons = [release for release in installed_peers() if f"Triton {release}" in compilers]
    variants = {name: flags for name, flags in sweep["variants"].items() if name in compilers}
    made = prebuild.build([it for it in WORKLOADS if it.name in names], sweep["cc"], variants, tritons)
    built = {(workload_name(entry), entry["compiler"]): (entry, ptx) for entry, ptx in made}
    for row in rows:
        name = f"{workload_name(row)} by {row['compiler']} at {'x'.join(map(str, row['shape']))}"
        if (workload_name(row), row["compiler"]) not in built:
            left_out["of kernels that cannot be built here"].append(name)
            continue
        entry, ptx = built[workload_name(row), row["compiler"]]
        if entry["digest"] != row["digest"]:
            left_out[f"of code that has changed since it was timed, at commit {sweep['commit']}"].append(name)
            continue
        problem = jobs.problem_of(row["job"], row["dtype"], row["shape"])
        try:
            kernel, grid, args = prebuilt.launch(entry, ptx, problem, sweep["multiprocessors"])
            yield Timing(row, dotptx.estimate(kernel, grid, *args, gpu=card.name).microseconds)
        except dotptx.Error as error:
            left_out["that have no estimate"].append(f"{name}: {str(error).splitlines()[0]}")


def quality(group: list[Timing]) -> str:
    """The mean error; and the share of the best measured speed that the first choice has, and the best of three."""
    if not group:
        return " " * 31
    rankings = defaultdict(list)
    for timing in sorted(group, key=lambda timing: timing.estimate):
        rankings[timing.problem].append(timing.measured)
    error = statistics.mean(abs(timing.estimate / timing.measured - 1) for timing in group)
    first, three = (statistics.geometric_mean(min(it) / min(it[:count]) for it in rankings.values()) for count in (1, 3))
    return f"{len(group):7}{error:8.1%}{first:8.1%}{three:8.1%}"


def print_quality(all_timings: list[Timing]) -> None:
    groups = defaultdict(list)
    for timing in all_timings:
        groups[timing.kind, timing.row["compiler"]].append(timing)
    for compiler in dict.fromkeys(timing.row["compiler"] for timing in all_timings):
        groups["all", compiler] = [timing for timing in all_timings if timing.row["compiler"] == compiler]
    print(f"  {'':30}{'the half for fitting':>31}{'the other half':>31}")
    print(f"  {'':30}" + f"{'times':>7}{'error':>8}{'first':>8}{'of 3':>8}" * 2)
    for (kind, compiler), group in sorted(groups.items()):
        halves = (quality([timing for timing in group if timing.may_be_fitted == fitted]) for fitted in (True, False))
        print(f"  {kind:16}{compiler:14}{''.join(halves)}".rstrip())


def report(options: argparse.Namespace) -> None:
    paths = sorted(options.sweeps.glob("*.json"))
    if not paths:
        print(f"No sweep from a GPU is in {options.sweeps}; `make gpu-bench` prepares one.")
    for path in paths:
        sweep = read(path)
        if sweep["small"]:
            print(f"{path.name} is from a run with --small, whose times mean nothing.")
            continue
        if not (card := card_of(sweep["gpu"])):
            print(f"{path.name}: `dotptx cards` has no row for {sweep['gpu']}, so nothing is estimated.")
            continue
        print(f"{path.name}: measured on {sweep['gpu']} with {len(sweep['failures'])} failures, and estimated for the {card}")
        print_microbenchmarks(sweep, card)
        left_out: dict[str, list[str]] = defaultdict(list)
        print_quality(list(timings(sweep, card, left_out)))
        for reason, names in left_out.items():
            print(f"  Left out: {len(names)} times {reason}, such as {names[0]}")
