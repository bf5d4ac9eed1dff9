"""Estimates the kernels behind the tables of schedules in docs/speed.md: the best configuration of dotptx, and of each Triton."""

import argparse
import fnmatch
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE.parents[1] / folder) for folder in ("python", "bench", "bench/gpu", "test/kernels")]

import jobs  # noqa: E402
import prebuild  # noqa: E402
import prebuilt  # noqa: E402
from workloads import FOR_SCHEDULES, Workload  # noqa: E402

import dotptx  # noqa: E402
from measure import installed_peers  # noqa: E402

B200_MATMUL = (8192, 8192, 4096)


def shapes_of(job: str, card: str) -> list[jobs.Shape]:
    if job == "matmul" and card == "B200":
        return [B200_MATMUL]
    return jobs.SHAPES[job][1:]


def rates(
    workloads: list[Workload], card: dotptx.Card, variants: dict[str, list[str]], tritons: list[str]
) -> Iterator[tuple[str, str, str, float]]:
    """The problem, the compiler, its configuration, and TFLOP/s."""
    cc = dotptx.target(card.name).compute_capability
    for entry, ptx in prebuild.build(workloads, cc, variants, tritons):
        for shape in shapes_of(entry["job"], card.name):
            problem = jobs.problem_of(entry["job"], entry["dtype"], shape)
            kernel, grid, args = prebuilt.launch(entry, ptx, problem, card.multiprocessors)
            title = f"{entry['job']} {entry['dtype']} {'x'.join(map(str, shape))} {entry['style']}"
            try:
                microseconds = dotptx.estimate(kernel, grid, *args, gpu=card.name).microseconds
            except dotptx.Error as error:
                print(f"{entry['name']}: {error}"[:200])
                continue
            yield title, entry["compiler"], entry["config"], problem.flops / microseconds / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("card", help="such as H200 or B200")
    parser.add_argument("patterns", nargs="*", default=["*"], help="of names such as matmul.fp16.pointers.128x256x64-w8-s3")
    parser.add_argument("--variant", action="append", default=[], metavar="NAME=FLAGS", help="also dotptx with these flags")
    parser.add_argument("--no-triton", action="store_true")
    parser.add_argument("--all", action="store_true", help="every configuration, not only the best")
    options = parser.parse_args()
    variants: dict[str, list[str]] = {"dotptx": []}
    variants |= {name: shlex.split(flags) for name, _, flags in (it.partition("=") for it in options.variant)}
    variants = {name: ["--distinct", "all", *flags] for name, flags in variants.items()}  # As under the JIT.
    chosen = [it for it in FOR_SCHEDULES if any(fnmatch.fnmatch(it.name, pattern) for pattern in options.patterns)]
    rows: dict[str, dict[str, tuple[float, str]]] = {}
    tritons = [] if options.no_triton else installed_peers()
    for title, compiler, config, tflops in rates(chosen, dotptx.card(options.card), variants, tritons):
        row = rows.setdefault(f"{title} {config}" if options.all else title, {})
        row[compiler] = max(row.get(compiler, (0, "")), (tflops, config))
    print(f"Estimated TFLOP/s on {options.card}")
    for title, row in rows.items():
        cells = (f"{compiler} {tflops:.0f}" + f" ({config})" * (not options.all) for compiler, (tflops, config) in row.items())
        print(f"{title}: {', '.join(cells)}")


if __name__ == "__main__":
    main()
