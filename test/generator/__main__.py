"""Checks a range of seeds, each on one target of every generation, and shrinks what fails."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from .check import Checker, Verdict, targets_of
from .generate import generate
from .ir import Kernel
from .shrink import shrink

REPORT_EVERY = 250


def save_shrunk(checker: Checker, kernel: Kernel, target: str, verdict: Verdict, path: Path) -> None:
    def fails(candidate: Kernel, expected: dict) -> bool:
        return checker.check(candidate, expected, target, verdict.kind == "assembler").kind == verdict.kind

    small = kernel if verdict.kind == "hang" else shrink(kernel, fails)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(str(Kernel(small.body, {"target": target} | small.settings)))


def main() -> int:
    parser = argparse.ArgumentParser("generator", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, help="the first seed that is left out")
    parser.add_argument("--arch", nargs="+", help="these targets instead")
    parser.add_argument("--no-assemble", action="store_true")
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--stop", action="store_true", help="at the first failure")
    parser.add_argument("--print", action="store_true", help="only write the kernels to standard output")
    parser.add_argument("--out", type=Path, default=Path("build/generated"), help="where shrunk kernels go")
    options = parser.parse_args()
    checker, counts, failed = Checker(), Counter(), False
    for seed in range(options.first, options.end):
        kernel, expected = generate(seed)
        if options.print:
            print(kernel)
            continue
        shrinks = not options.no_shrink
        for target in options.arch or targets_of(seed):
            verdict = checker.check(kernel, expected, target, not options.no_assemble)
            counts[verdict.kind] += 1
            if verdict.is_failure:
                print(f"seed {seed}, {target}: {verdict.kind}: {verdict.message}", flush=True)
                if shrinks:
                    save_shrunk(checker, kernel, target, verdict, options.out / f"{seed}.ttir")
                failed, shrinks = True, False
        if failed and options.stop:
            break
        if (seed + 1) % REPORT_EVERY == 0 or seed + 1 == options.end:
            print(f"seeds {options.first} to {seed}: {', '.join(f'{n} {kind}' for kind, n in counts.items())}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
