"""The emulator's counters under the JIT, summed over the launches of each kernel."""

from __future__ import annotations

import atexit
import linecache
import os
import sys
import threading
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

INSTRUCTION_CLASSES = ("integer", "float", "convert", "move", "control", "warp", "memory", "copy", "mma", "sync")
# The columns of the table, after the sum of all instructions.
_HEADINGS = {
    "mma": "mma",
    "barriers": "barriers",
    "shared_wavefronts": "wavefronts",
    "bank_conflicts": "conflicts",
    "global_sectors": "sectors",
    "global_bytes": "bytes",
}


def instructions(counts: dict[str, int]) -> int:
    return sum(counts[name] for name in INSTRUCTION_CLASSES)


@dataclass
class Profile:
    """What the kernels of one name have cost. `print` makes a table of it."""

    kernel: str
    launches: int = 0
    lines: dict[tuple[str, int], Counter[str]] = field(default_factory=dict)  # By file and line.

    @property
    def total(self) -> Counter[str]:
        return sum(self.lines.values(), Counter())

    def __str__(self) -> str:
        total = self.total
        names = [name for name in _HEADINGS if total[name]]

        def cells(counts: Counter[str]) -> list[str]:
            return [str(count or ".") for count in (instructions(counts), *(counts[name] for name in names))]

        rows = [(["instructions", *(_HEADINGS[name] for name in names)], "line")]
        for (file, line), counts in sorted(self.lines.items()):
            rows.append((cells(counts), f"{os.path.basename(file)}:{line}  {linecache.getline(file, line).strip()}".rstrip()))
        rows.append((cells(total), "total"))
        widths = [max(map(len, column)) for column in zip(*(row for row, _ in rows))]
        table = ("  ".join([*map(str.rjust, row, widths), label]) for row, label in rows)
        return "\n".join([f"{self.kernel}, {self.launches} launch{'' if self.launches == 1 else 'es'}", *table])


_lock = threading.Lock()
_untaken: dict[str, Profile] = {}


def add_launch(kernel: str, counters: dict[str, Any]) -> None:
    with _lock:
        profile = _untaken.setdefault(kernel, Profile(kernel))
        profile.launches += 1
        for row in counters["lines"]:
            counts = profile.lines.setdefault((row["file"], row["line"]), Counter())
            counts.update({name: row[name] for name in counters["total"]})


def take_profiles() -> dict[str, Profile]:
    """With `profile=True`: the counters by kernel name since the last call. What is never taken is printed as Python exits."""
    with _lock:
        taken = dict(_untaken)
        _untaken.clear()
    return taken


@atexit.register
def _print_untaken() -> None:
    for profile in take_profiles().values():
        print(profile, end="\n\n", file=sys.stderr)
