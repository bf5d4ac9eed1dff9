"""Checks a range of seeds, each on one target of every generation, and shrinks what fails."""

import argparse
import functools
import multiprocessing
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from .check import Checker, Verdict, targets_of
from .evaluate import OVERLAPPING
from .generate import KINDS, generate, kind_of
from .ir import Kernel
from .shrink import shrink

REPORT_EVERY = 250


class Outcome(NamedTuple):
    seed: int
    kinds: set[str]
    verdicts: dict[str, Verdict]  # By target.


class Summary:
    def __init__(self) -> None:
        self.kernels = 0
        self.verdicts: Counter[str] = Counter()
        self.kinds: Counter[str] = Counter()
        self.failures: dict[str, list[int]] = {}  # The seeds of each kind.

    def add(self, outcome: Outcome) -> None:
        self.kernels += 1
        self.verdicts.update(verdict.kind for verdict in outcome.verdicts.values())
        self.kinds.update(outcome.kinds)
        if any(verdict.is_failure for verdict in outcome.verdicts.values()):
            for kind in outcome.kinds:
                self.failures.setdefault(kind, []).append(outcome.seed)

    def totals(self) -> str:
        verdicts = ", ".join(f"{count} {kind}" for kind, count in self.verdicts.items())
        return f"{verdicts}; {self.kinds[OVERLAPPING] / self.kernels:.0%} of {self.kernels} kernels have {OVERLAPPING}"

    def by_kind(self) -> Iterator[str]:
        for kind in sorted(self.kinds, key=lambda kind: (kind not in KINDS, kind)):
            seeds = self.failures.get(kind)
            yield f"{self.kinds[kind]:6} {kind}" + (f": {len(seeds)} fail, the first at seed {seeds[0]}" if seeds else "")


def save_shrunk(checker: Checker, kernel: Kernel, target: str, verdict: Verdict, path: Path) -> None:
    def fails(candidate: Kernel, expected: dict) -> bool:
        return checker.check(candidate, expected, target, verdict.kind == "toolchain").kind == verdict.kind

    small = kernel if verdict.kind == "hang" else shrink(kernel, fails)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(str(Kernel(small.body, {"target": target} | small.settings)))


@functools.cache
def own_checker() -> Checker:
    """Each job has one."""
    return Checker()


def check_seed(options: argparse.Namespace, seed: int) -> Outcome:
    checker, (kernel, expected) = own_checker(), generate(seed)
    if options.no_distinct:
        kernel.settings.pop("distinct", None)
    verdicts = {
        target: checker.check(kernel, expected, target, not options.no_assemble) for target in options.arch or targets_of(seed)
    }
    failed = next((target for target, verdict in verdicts.items() if verdict.is_failure), None)
    if failed and not options.no_shrink:
        save_shrunk(checker, kernel, failed, verdicts[failed], options.out / f"{seed}.ttir")
    return Outcome(seed, kernel.kinds, verdicts)


def check_seeds(options: argparse.Namespace, seeds: list[int]) -> Iterator[Outcome]:
    pool = ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork"))
    try:
        yield from pool.map(functools.partial(check_seed, options), seeds)
    finally:
        pool.shutdown(cancel_futures=True)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("generator", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, help="the first seed that is left out")
    parser.add_argument("--arch", nargs="+", help="these targets instead")
    parser.add_argument("--kind", nargs="+", choices=KINDS, default=KINDS, help="only the seeds of these kinds")
    parser.add_argument("--jobs", type=int, default=1, help="seeds to check at once")
    parser.add_argument("--no-assemble", action="store_true")
    parser.add_argument("--no-distinct", action="store_true", help="promise nothing about any parameter")
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--stop", action="store_true", help="at the first failure")
    parser.add_argument("--print", action="store_true", help="only write the kernels to standard output")
    parser.add_argument("--out", type=Path, default=Path("build/generated"), help="where shrunk kernels go")
    return parser.parse_args()


def main() -> int:
    options, summary = read_options(), Summary()
    seeds = [seed for seed in range(options.first, options.end) if kind_of(seed) in options.kind]
    if options.print:
        for seed in seeds:
            print(generate(seed)[0])
        return 0
    for outcome in check_seeds(options, seeds):
        summary.add(outcome)
        for target, verdict in outcome.verdicts.items():
            if verdict.is_failure:
                print(f"seed {outcome.seed} ({kind_of(outcome.seed)}), {target}: {verdict.kind}: {verdict.message}", flush=True)
        is_last = outcome.seed == seeds[-1] or bool(options.stop and summary.failures)
        if is_last or summary.kernels % REPORT_EVERY == 0:
            print(f"seeds {options.first} to {outcome.seed}: {summary.totals()}", flush=True)
        if is_last:
            print(*summary.by_kind(), sep="\n")
            break
    return int(bool(summary.failures))


if __name__ == "__main__":
    sys.exit(main())
