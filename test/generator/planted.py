"""Plants faults in the compiler, one at a time, and shows that the generator finds each.

A fault is one edit to a copy of one file.
"""

import sys
import tempfile
from pathlib import Path

from rebuild import ROOT, rebuild

from .check import Checker, targets_of
from .generate import generate

MOST_SEEDS = 2000
# The file under lib/, the right text, and the wrong one.
FAULTS = {
    "a wide access ignores its mask": ("Analysis/access.c", "if (!(basis & access->steady))", "if (!basis)"),
    "a wide access may be half aligned": ("Analysis/access.c", "< 2 * bytes)", "< bytes)"),
    "no dividend is negative": ("Transforms/Import/guard_signs.c", "range_of(ranges, dividend).least >= 0", "ranges"),
    "different parameters never overlap": ("Analysis/distinct.c", "  if (!list || !*list)\n    return true;", 'list = "all";'),
    "equal layouts are equal addresses": ("Analysis/dependence.c", "deciding & ~agreed ?", "false ?"),
    "<= is taken for < in a mask": ("Analysis/axis.c", "return bits_within_block(y, x,", "return bits_within_block(x, y,"),
    "a shuffle crosses warps": (
        "Layout/layout.c",
        "int bit = LANE_BITS; bit < from->thread",
        "int bit = LANE_BITS + 1; bit < from->thread",
    ),
    "a scan forgets to reverse": ("Emit/Memory/scan.c", "is_upper != scan->reverse", "is_upper"),
    "a conversion lacks its barrier": ("Emit/Memory/convert.c", "    emit_barrier(e);\n    part = load", "    part = load"),
    "an atomic is done by every holder": ("Emit/Memory/atomics.c", "is_first_holder(e, &access.layout)", "always(e)"),
    "a wrong stride in a descriptor": (
        "Emit/Mma/matrix_descriptor.c", "stride = next_rows", "stride = 2 * next_rows"
    ),
    "a pointer keeps its first value": (
        "Transforms/Import/split_pointers.c",
        "set_carried_next(loop, added, next)",
        "set_carried_next(loop, added, distance)",
    ),
    "one copy too many is left in flight": ("Transforms/Rings/run_ahead.c", "waits->distance - 1)", "waits->distance)"),
    "scratch overlaps live buffers": (
        "Transforms/Memory/plan_memory.c",
        "a->first <= b->last &&",
        "a->size && a->first < a->last && a->first <= b->last &&",
    ),
    "no offset wraps inside a box": (
        "Transforms/Promote/boxes.c", "require_no_wrap(s, value, x);\n  return plane_resized", "return plane_resized"
    ),
    "rows that wrap round are never seen": ("Transforms/Promote/overhangs.c", "&& is_unseen(&s, tile, first_bit)", ""),
    "a misfit ignores its mask": ("Emit/Tma/misfits.c", "get_mask(box).ptr ?", "false ?"),
    "no proxy fences": ("Transforms/Memory/place_sync.c", "!tensor && agent == BY_ASYNC_PROXY;", "false;"),
}


def build_with(fault: str, folder: Path) -> Path:
    name, right, wrong = FAULTS[fault]
    return rebuild([(f"lib/{name}", right, wrong)], "dotptx_shared", folder)


def find(fault: str) -> str | None:
    """Says how the first seed fails that passes without the fault."""
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:  # From there the library finds NVIDIA's files.
        faulty, sound = Checker(build_with(fault, Path(folder))), Checker()
        try:
            for seed in range(MOST_SEEDS):
                kernel, expected = generate(seed)
                for target in targets_of(seed):
                    verdict = faulty.check(kernel, expected, target, assembles=False)
                    if verdict.is_failure and not sound.check(kernel, expected, target, assembles=False).is_failure:
                        return f"seed {seed}, {target}: {verdict.kind}: {verdict.message.splitlines()[0]}"
        finally:
            faulty.stop()
            sound.stop()
    return None


def main() -> int:
    missed = 0
    for fault in sys.argv[1:] or FAULTS:
        found = find(fault)
        print(f"{fault}: {found or 'MISSED'}", flush=True)
        missed += not found
    return missed


if __name__ == "__main__":
    sys.exit(main())
