"""Times the emulator beside that of another build, and beside Triton's interpreter."""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

from measure import DOTPTX, HERE, Failure, call, cost

# NumPy's idle threads spin for a while, which would count as the interpreter's time.
INTERPRETER = ["env", "TRITON_INTERPRET=1", "OPENBLAS_NUM_THREADS=1", sys.executable, HERE / "emulated_kernels.py"]


def run_words(ttir: Path, cc: int) -> list[object]:
    """Every build runs the PTX of this one, so that only the emulators differ."""
    ptx, metadata = ttir.with_suffix(".ptx"), ttir.with_suffix(".json")
    call(DOTPTX, "compile", ttir, "--arch", cc, "--no-cache", "-o", ptx, "--metadata", metadata)
    return ["run", ptx, "--shared-bytes", json.loads(metadata.read_text())["shared_bytes"]]


def emulated_seconds(work: Any, command: list[object], repeats: int, folder: Path) -> float:
    """A run of one block reads and writes the same files, so the difference is the launch alone."""
    harness = importlib.import_module("harness")
    rest = ["--out", folder / "out", "--", *harness.write_arguments(work, folder)]
    blocks = work.grid[0]
    one, whole = (cost(repeats, *command, "--grid", grid, *rest)[0]["ms"] for grid in (1, blocks))
    try:
        harness.check_buffers(work, folder / "out")
    except harness.Failure as error:
        raise Failure(f"{command[0]} gives a wrong result: {error}") from None
    return float(max(whole - one, 1) / 1000 * blocks / (blocks - 1))


def time_emulator(targets: list[int], repeats: int, other_build: Path | None, folder: Path) -> None:
    workloads, frontend = importlib.import_module("emulated_kernels").WORKLOADS, importlib.import_module("frontend")
    print("\nThe emulator, in CPU seconds. In brackets is how many times as long each takes as this build with every check.")
    headings = ["no checks", "every check", *(["the other build"] if other_build else []), "TRITON_INTERPRET=1"]
    print(" " * 20 + "".join(heading.rjust(20) for heading in headings))
    for name, build in workloads.items():
        work = build()
        (ttir := folder / "emulated.ttir").write_text(frontend.ttir(work))
        interpreted = float(call(*INTERPRETER, name).stdout)
        for cc in targets:
            words = run_words(ttir, cc)
            commands = [[DOTPTX, *words, "--no-checks"], [DOTPTX, *words], *([[other_build, *words]] if other_build else [])]
            unchecked, checked, *others = (emulated_seconds(work, command, repeats, folder) for command in commands)
            cells = [f"{unchecked:.2f}", f"{checked:.2f}", *(f"{it:.2f} ({it / checked:.1f})" for it in [*others, interpreted])]
            print(f"  {name:11} sm_{cc:<3}" + "".join(cell.rjust(20) for cell in cells), flush=True)
