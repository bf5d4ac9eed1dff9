"""Explains, compiles, assembles and runs a Triton matmul for four generations of GPU, and checks each product."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np

FOLDER = Path("build/demo")
TTIR = "examples/matmul.ttir"
TILE = 128
M, N, K = 200, 176, 208  # None is a multiple of the tile, so the masks matter.
INSTRUCTIONS = {"sm_80": "mma.sync", "sm_90a": "wgmma.mma_async", "sm_100a": "tcgen05.mma", "sm_120a": "mma.sync"}


def dotptx(*words: object) -> None:
    command = ["build/bin/dotptx", *map(str, words)]
    print(f"$ {shlex.join(command)}", flush=True)
    if subprocess.run(command, check=False).returncode:
        sys.exit(1)


def show_target(target: str, instruction: str, expected: np.ndarray) -> bool:
    print(f"\n--- {target}")
    ptx, cubin, metadata, results = (FOLDER / f"{target}{suffix}" for suffix in (".ptx", ".cubin", ".json", ""))
    dotptx("compile", TTIR, "--arch", target, "--emit", "ptx", "-o", ptx)
    dotptx("compile", TTIR, "--arch", target, "--emit", "cubin", "-o", cubin, "--metadata", metadata)
    buffers = [FOLDER / f"{name}.npy" for name in "abc"]
    dotptx("run", TTIR, "--arch", target, "--grid", f"{-(-M // TILE)},{-(-N // TILE)}", "--out", results, "--", *buffers, M, N, K)

    count, ptxas = ptx.read_text().count(instruction), json.loads(metadata.read_text())["ptxas"]
    wrong = np.count_nonzero(np.load(results / "c.npy") != expected)
    print(f"{count} {instruction} in the PTX; {ptxas['registers']} registers and {ptxas['spill_store_bytes']} bytes of spills")
    print(f"{wrong} elements are WRONG" if wrong else f"all {M}x{N} elements equal NumPy's, on the emulator")
    return count > 0 and not wrong


def main() -> None:
    os.chdir(Path(__file__).parents[1])
    FOLDER.mkdir(parents=True, exist_ok=True)
    # Small whole numbers keep every sum exact, so no error at all is allowed.
    rng = np.random.default_rng(0)
    a, b = rng.integers(-3, 4, (M, K)), rng.integers(-3, 4, (K, N))
    for name, array in {"a": a, "b": b, "c": np.full((M, N), np.nan)}.items():
        np.save(FOLDER / f"{name}.npy", array.astype(np.float16))

    dotptx("explain", TTIR, "--arch", ",".join(INSTRUCTIONS))
    failed = [target for target, instruction in INSTRUCTIONS.items() if not show_target(target, instruction, a @ b)]
    if failed:
        sys.exit(f"\nThe demo failed on {', '.join(failed)}.")
    print(f"\nRight on all {len(INSTRUCTIONS)} targets. The PTX, the cubins and the results are in {FOLDER}.")


if __name__ == "__main__":
    main()
