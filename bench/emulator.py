"""Times the emulator on a 1024 x 1024 x 1024 fp16 matmul, with dotptx's PTX and with Triton's."""

import argparse
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import triton
from triton.backends.compiler import GPUTarget

ROOT = Path(__file__).parents[1]
DOTPTX = os.environ.get("DOTPTX") or ROOT / "build/bin/dotptx"
MATMUL = ROOT / "examples/matmul.ttir"
SIZE, TILE = 1024, 128


def seconds(folder: Path, kernel: list[object], hidden: list[str], expected: np.ndarray) -> str:
    """Wall and CPU time of one run, whose product must be right."""
    grid = f"{SIZE // TILE},{SIZE // TILE}"
    command = [DOTPTX, "run", *kernel, "--grid", grid, "--out", "out", "--", "a.npy", "b.npy", "c.npy", SIZE, SIZE, SIZE, *hidden]
    start, before = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(list(map(str, command)), cwd=folder, check=True)
    wall, cpu = time.monotonic() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    np.testing.assert_array_equal(np.load(folder / "out/c.npy"), expected)
    return f"{wall:5.2f} s ({cpu:5.2f} s CPU)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", type=int, nargs="+", default=[80, 90, 100, 120])
    parser.add_argument("--compiler", nargs="+", choices=("dotptx", "triton"), default=["dotptx", "triton"])
    options = parser.parse_args()
    a, b = np.random.default_rng(0).integers(-2, 3, (2, SIZE, SIZE)).astype(np.float32)
    expected = (a @ b).astype(np.float16)
    print(f"{'target':8}{'PTX by':8}{'--no-checks':24}every check")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, array in {"a": a, "b": b, "c": np.zeros_like(a)}.items():
            np.save(folder / name, array.astype(np.float16))
        for cc in options.arch:
            for compiler in options.compiler:
                kernel: list[object] = [MATMUL, "--arch", cc]
                hidden = []
                if compiler == "triton":
                    compiled = triton.compile(str(MATMUL), target=GPUTarget("cuda", cc, 32))
                    (folder / "peer.ptx").write_text(compiled.asm["ptx"])
                    kernel, hidden = ["peer.ptx", "--shared-bytes", compiled.metadata.shared], ["null", "null"]
                plain, checked = (seconds(folder, [*kernel, *flags], hidden, expected) for flags in (["--no-checks"], []))
                print(f"sm_{cc:<5}{compiler:8}{plain:24}{checked}", flush=True)


if __name__ == "__main__":
    main()
