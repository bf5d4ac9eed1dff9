"""Where each transformation fires, over every case that has a loop.

    python test/kernels/transformations.py

rewrites transformations.txt, which the tests compare with the compiler. Its diff shows what a change has won and lost.
"""

import json
import re
import tempfile
from pathlib import Path

import fixtures
import harness
from cases import CASES
from launch import Case

RECORD = Path(__file__).with_name("transformations.txt")
NAMES = ("overlap-mma", "overlap-tiles", "tile-epilogue", "warp-specialize", "overlap-softmax", "double-accumulator",
         "multicast", "two-cta", "prefetch-fragments", "take-turns", "promote-tma")  # fmt: skip
# Asked for by name, promote-tma would hide what the others make of copies.
EVERYTHING = ["--enable", ",".join(NAMES[:-1]), "--distinct", "all"]
# The targets and the options of each.
SETTINGS = {
    "default": ((80, 90, 100, 120), []),
    "asked": ((80, 90, 100, 120), EVERYTHING),
    "paired": ((90, 100), [*EVERYTHING, "--num-ctas", 2]),
}


def fired_in(report: dict) -> list[str]:
    if "error" in report:
        return []
    said = {found[1] for note in report["notes"] if (found := re.match(r"([\w-]+): (?!not done)", note["text"]))}
    return [name for name in NAMES if name in said]


def lines_of(case: Case) -> list[str]:
    """One for each setting in which anything fires, such as `matmul_fp16 default: overlap-mma on 90, 100`."""
    ttir = fixtures.stored(case.topic)[case.releases[0]][case.name]["ttir"]
    if "scf.for" not in ttir and "scf.while" not in ttir:
        return []
    launch, lines = case.build(), []
    with tempfile.NamedTemporaryFile("w", suffix=".ttir") as file:
        print(ttir, file=file, flush=True)
        for setting, (targets, flags) in SETTINGS.items():
            options = [*harness.compile_options(launch, ",".join(map(str, targets))), *flags]
            # The status is 1 if any target refuses the kernel.
            reports = json.loads(harness.dotptx("explain", file.name, *options, "--json", "--no-assemble", status=(0, 1)).stdout)
            fired = dict(zip(targets, map(fired_in, reports), strict=True))
            places = {name: [str(cc) for cc in targets if name in fired[cc]] for name in NAMES}
            if found := [f"{name} on {', '.join(where)}" for name, where in places.items() if where]:
                lines.append(f"{case.name} {setting}: {'; '.join(found)}")
    return lines


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for name in sorted(CASES) for line in lines_of(CASES[name])))
