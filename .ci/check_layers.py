"""Checks that each folder of lib/ includes only from the layers below it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
# What a folder stands on. It may also use all that those stand on.
BELOW: dict[str, list[str]] = {
    "Support": [],
    "Layout": ["Support"],
    "Target": ["Support"],
    "IR": ["Layout", "Target"],
    "Analysis": ["IR"],
    "Mma": ["Analysis"],
    "Emit": ["Mma"],
    "Transforms": ["Emit"],
    "Cuda": ["Target"],
    "Toolchain": ["Cuda"],
    "Emulator": ["Support"],  # It judges the compiler, so it shares none of its tables.
    "Runtime": ["Emulator", "Cuda"],
    "Driver": ["Transforms", "Toolchain", "Runtime"],
}


def allowed(folder: str) -> set[str]:
    return {folder}.union(*map(allowed, BELOW[folder]))


def violations(path: Path) -> Iterator[str]:
    name = path.relative_to(ROOT)
    folder = name.parts[1]
    if folder not in BELOW:
        yield f"{name}: error: lib/{folder} has no place among the layers"
        return
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if found := re.match(r'#include ["<]([\w.-]+)/', line):
            used = "IR" if found[1] in ("mlir", "mlir-c") else found[1]
            if used == ".." or (used in BELOW and used not in allowed(folder)):
                yield f"{name}:{number}: error: {folder} may not include from {found[1]}"


def main() -> None:
    sources = sorted(path for path in (ROOT / "lib").glob("*/**/*") if path.suffix in (".c", ".h", ".cpp"))
    errors = [error for path in sources for error in violations(path)]
    sys.exit("\n".join(errors) or None)


if __name__ == "__main__":
    main()
