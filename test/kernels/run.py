"""Runs cases without pytest, and prints one line for each failure.

A name is a topic (a file of cases/), a case, or a pattern such as 'reduce*'.
"""

import argparse
import fnmatch
import os
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path

import fixtures
import harness
import sweep
from cases import CASES
from launch import ALL_TARGETS, RELEASES, Case

DOT_TOPICS = ("attention", "dots", "hazards", "layers", "matmul", "persistent", "quantised", "tiles")


def default_runs(case: Case, targets: tuple[int, ...] = ()) -> list[tuple[int, str, bool]]:
    """(target, release, whether to assemble). Releases take turns; ptxas, being slow, sees one target and Hopper's dots."""
    targets, turn = targets or case.targets, zlib.crc32(case.name.encode())
    assembled = {targets[turn // 2 % len(targets)], *([90] if case.topic in DOT_TOPICS else [])}
    return [(cc, case.releases[(turn + i) % len(case.releases)], cc in assembled)
            for i, cc in enumerate(targets) if cc not in case.too_large_for]  # fmt: skip


def run_case(case: Case, cc: int, release: str, assemble: bool, folder: Path) -> None:
    launch = case.build()
    harness.check(launch, fixtures.ttir(case, launch, release), cc, folder, assemble=assemble)


def attempt(options: argparse.Namespace, name: str, run: tuple[int, str, bool]) -> tuple[str, float]:
    cc, release, assemble = run
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep / f"{name}.{cc}" if options.keep else Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            if options.peer:
                harness.check_peer(sweep.point(int(name), folder) if options.sweep else CASES[name].build(), cc, folder)
            elif options.sweep:
                sweep.check_point(int(name), cc, folder, options.assemble)
            else:
                run_case(CASES[name], cc, options.triton or release, assemble or options.assemble, folder)
            failure = ""
        except (harness.Failure, LookupError) as error:
            failure = str(error).replace(f"{folder}/", "")
    return failure, time.monotonic() - start


def select(options: argparse.Namespace) -> list[tuple[str, tuple[int, str, bool]]]:
    targets = ALL_TARGETS if options.all_targets else tuple(options.arch)
    if options.sweep:
        return [(str(seed), (cc, "", False)) for seed in range(*options.sweep) for cc in targets or [sweep.target(seed)]]

    if options.peer:
        options.triton = ".".join(version("triton").split(".")[:2])

    def wanted(case: Case) -> bool:
        names = (case.name, case.topic, case.builder.__name__)
        named = not options.names or any(fnmatch.filter(names, pattern) for pattern in options.names)
        return named and options.triton in (None, *case.releases)

    return [(case.name, run) for case in CASES.values() if wanted(case) for run in default_runs(case, targets)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--arch", type=int, nargs="+", default=[], help="default: a few for each case")
    parser.add_argument("--all-targets", action="store_true")
    parser.add_argument("--triton", choices=RELEASES, help="whose TTIR to use (default: each in turn)")
    parser.add_argument("--assemble", action="store_true", help="run ptxas on every kernel")
    parser.add_argument("--peer", action="store_true", help="run the installed Triton's PTX instead of ours")
    parser.add_argument("--sweep", type=int, nargs="+", metavar="N", help="run the sweep's seeds in range(N...)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep kernel.ttir, the buffers and run.sh here")
    parser.add_argument("--verbose", action="store_true", help="print passes too, with times, and whole messages")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    runs = select(options)
    if not runs:
        parser.error("no such case")
    failed = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for (name, (cc, release, _)), (failure, seconds) in zip(runs, pool.map(partial(attempt, options), *zip(*runs))):
            failed += bool(failure)
            label = f"{name} on {cc}" + ("" if options.peer or options.sweep else f" ({options.triton or release})")
            if options.verbose:
                print(f"{label} in {seconds:.2f} s: {failure or 'passed'}", flush=True)
            elif failure:
                print(f"{label}: {failure.splitlines()[0][:300]}", flush=True)
    print(f"{len(runs) - failed} passed, {failed} failed")
    raise SystemExit(failed > 0)


if __name__ == "__main__":
    main()
