"""Checks that includes and calls in lib/ point one way: down the layers, and in no circle between files.

Calls are read from the symbols of the objects in build/.
"""

import graphlib
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
LIB = ROOT / "lib"
MOST_SOURCES = 15
# What a folder stands on. It may also use all that those stand on.
LAYERS: dict[str, list[str]] = {
    "Support": [],
    "Layout": ["Support"],
    "Target": ["Support"],
    "IR": ["Layout", "Target"],
    "Analysis": ["IR"],
    "Mma": ["Analysis"],
    "Emit": ["Mma"],
    "Transforms": ["Mma"],
    "Validate": ["Transforms"],
    "Cuda": ["Target"],
    "Toolchain": ["Cuda"],
    "Emulator": ["Support"],  # It judges the compiler, so it shares none of its tables.
    "Runtime": ["Emulator", "Cuda"],
    "Estimate": ["Runtime"],
    "Driver": ["Validate", "Emit", "Toolchain", "Estimate"],
}
# The same for the subfolders of one folder. "." is the files beside them.
ROOMS: dict[str, dict[str, list[str]]] = {
    "Transforms": {
        ".": [],
        "Buffers": ["."],
        "Order": ["."],
        "Import": ["Order"],
        "SelectMma": ["."],
        "Promote": ["."],
        "Stage": ["Buffers"],
        "Layouts": ["Buffers"],
        "StealWork": ["."],
        "Memory": ["Order"],
        "Rings": ["Buffers", "Order"],
        "Roles": ["Rings"],
        "Latency": ["Rings"],
        "Schedule": ["Roles", "Latency"],
        "Pipeline": ["Schedule", "Memory"],
    },
    "Emit": {
        "Graph": [],
        "Context": ["Graph"],
        "Values": ["Context"],
        "Sync": ["Context"],
        "Memory": ["Values", "Sync"],
        "Mma": ["Memory"],
        "Tma": ["Memory"],
        "Kernel": ["Mma", "Tma"],
    },
    "Emulator": {
        ".": [],
        "Ptx": ["."],
        "Machine": ["Ptx"],
        "Races": ["Machine"],
        "Sync": ["Races"],
        "Scalar": ["Sync"],
        "Copy": ["Scalar"],
        "Matrix": ["Copy"],
        "Run": ["Matrix"],
        "Trace": ["Run"],
    },
    "Driver": {"Input": [], ".": ["Input"]},
    "IR": {".": [], "Dialects": ["."]},
    "Toolchain": {"Cache": [], "Llvm": [], ".": ["Cache", "Llvm"]},
}


def reachable(below: dict[str, list[str]], name: str) -> set[str]:
    return {name}.union(*(reachable(below, lower) for lower in below[name]))


def place_of(path: Path) -> tuple[str, str]:
    """The folder and the subfolder of a path within lib/."""
    return path.parts[0], path.parent.relative_to(path.parts[0]).as_posix()


def has_place(path: Path) -> bool:
    folder, room = place_of(path)
    return folder in LAYERS and room in ROOMS.get(folder, ["."])


def may_use(user: Path, used: Path) -> bool:
    (folder, room), (other_folder, other_room) = place_of(user), place_of(used)
    if folder != other_folder:
        return other_folder in reachable(LAYERS, folder)
    return room == other_room or other_room in reachable(ROOMS[folder], room)


def bad_includes(path: Path) -> Iterator[str]:
    for number, line in enumerate((LIB / path).read_text().splitlines(), 1):
        if found := re.match(r'#include ["<]([\w.-]+/[^">]+)', line):
            used = Path("IR/mlir" if found[1].startswith(("mlir/", "mlir-c/")) else found[1])
            if used.parts[0] == ".." or (used.parts[0] in LAYERS and not may_use(path, used)):
                yield f"lib/{path}:{number}: error: {path.parent} may not include {found[1]}"


def read_calls() -> dict[Path, dict[Path, str]]:
    """For each C file, the others whose symbols it uses, with one such symbol."""
    definers: dict[str, Path] = {}
    needs: dict[Path, list[str]] = {}
    for unit in json.loads((ROOT / "build/compile_commands.json").read_text()):
        source = Path(unit["file"])
        if source.suffix != ".c" or not source.is_relative_to(LIB):
            continue
        words = unit["command"].split()
        listing = subprocess.check_output(["nm", "-gP", words[words.index("-o") + 1]], cwd=unit["directory"], text=True)
        symbols = [line.split()[:2] for line in listing.splitlines()]
        needs[source.relative_to(LIB)] = [name for name, kind in symbols if kind == "U"]
        definers |= {name: source.relative_to(LIB) for name, kind in symbols if kind != "U"}
    return {path: {definers[name]: name for name in names if name in definers} for path, names in needs.items()}


def bad_calls() -> Iterator[str]:
    calls = read_calls()
    for path, callees in calls.items():
        for callee, symbol in callees.items():
            if not may_use(path, callee):
                yield f"lib/{path}: error: {path.parent} may not use {symbol}, of {callee}"
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as circle:
        yield f"error: these files use each other in a circle: {' <- '.join(map(str, circle.args[1]))}"


def crowded_folders(paths: list[Path]) -> Iterator[str]:
    folders = [path.parent for path in paths if path.suffix != ".h"]
    for folder in sorted(set(folders)):
        if folders.count(folder) > MOST_SOURCES:
            yield f"lib/{folder}: error: it has more than {MOST_SOURCES} source files; give its parts subfolders"


def main() -> None:
    paths = sorted(path.relative_to(LIB) for path in LIB.glob("*/**/*") if path.suffix in (".c", ".h", ".cpp"))
    errors = [f"lib/{path}: error: {path.parent} has no place among the layers" for path in paths if not has_place(path)]
    if not errors:
        errors = [*(error for path in paths for error in bad_includes(path)), *bad_calls(), *crowded_folders(paths)]
    sys.exit("\n".join(errors) or None)


if __name__ == "__main__":
    main()
