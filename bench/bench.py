"""Compiles the same TTIR with dotptx and with Triton, and prints each figure as dotptx's / Triton's.

Times are CPU milliseconds on this machine. All else is counted in ptxas's output: nothing runs on a GPU.
"""

import argparse
import json
import math
import os
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np

from measure import DOTPTX, ROOT, Failure, Figures, Kernel, cost, loop_ratio, measure_dotptx, measure_triton, static_misses
from stored import stored_kernels

DEFAULT_CASES = [
    "matmul_fp16", "matmul_fp16_big_tile", "matmul_fp16_skinny", "matmul_bf16_nt", "matmul_batched",
    "matmul_int8", "matmul_fp8_e4m3", "matmul_mxfp4", "matmul_tma_host", "linear_gelu", "attention_causal",
]  # fmt: skip
Pair = tuple[Figures, Figures]
# Heading, width and the cell of one compiler.
COLUMNS: list[tuple[str, int, Callable[[Figures], object]]] = [
    ("to PTX, ms", 11, lambda f: round(f.ptx_ms)),
    ("to cubin, ms", 12, lambda f: round(f.ptx_ms + f.ptxas_ms)),
    ("peak MB", 8, lambda f: round(f.peak_mb)),
    ("tensor opcode", 15, lambda f: "+".join(f.mma) or "-"),
    ("registers", 9, lambda f: f.registers),
    ("spills", 8, lambda f: f.spill_bytes),
    ("shared KiB", 10, lambda f: math.ceil(f.shared_bytes / 1024)),
    ("notices", 7, lambda f: len(f.notices)),
    ("main loop", 10, lambda f: f.loop_length or "-"),
    ("its MMAs", 8, lambda f: sum(f.loop_mma.values())),
]


def misses(ours: Figures, theirs: Figures) -> list[str]:
    goals = {"under 3x faster": theirs.ptx_ms < 3 * ours.ptx_ms, "over 150 MB": ours.peak_mb > 150}
    return [goal for goal, missed in goals.items() if missed] + static_misses(ours, theirs)


def row(label: str, measured: list[Figures | None], tail: str) -> str:
    cells = ("/".join(str(cell(f)) if f else "?" for f in measured).rjust(width) for _, width, cell in COLUMNS)
    return f"{label}  {'  '.join(cells)}  {tail}".rstrip()


def loop_differences(ours: Figures, theirs: Figures) -> str:
    a, b = (Counter(op.partition(".")[0] for op in Counter(f.loop).elements()) for f in (ours, theirs))
    return "    " + "  ".join(f"{op} {a[op]}/{b[op]}" for op in sorted(a | b, key=lambda op: (b[op] - a[op], op)))


def compare(kernel: Kernel, cc: int, label: str, folder: Path, options: argparse.Namespace) -> Pair | None:
    attempts: dict[str, Callable[[], Figures]] = {
        "dotptx": lambda: measure_dotptx(kernel, cc, folder, options.repeats),
        "Triton": lambda: measure_triton(kernel, cc, folder, options.repeats, options.reuse),
    }
    measured: list[Figures | None] = []
    failures = []
    for name, attempt in attempts.items():
        try:
            measured.append(attempt())
        except Failure as failure:
            measured.append(None)
            failures.append(f"{name} failed: {failure}")
    ours, theirs = measured
    print(row(label, measured, "; ".join(misses(ours, theirs) if ours and theirs else failures)), flush=True)
    if ours and theirs and options.loop:
        print(loop_differences(ours, theirs))
    return (ours, theirs) if ours and theirs else None


def summarise(pairs: list[Pair], total: int) -> None:
    ratios = {
        "times faster to PTX": [b.ptx_ms / a.ptx_ms for a, b in pairs],
        "times faster to cubin": [(b.ptx_ms + b.ptxas_ms) / (a.ptx_ms + a.ptxas_ms) for a, b in pairs],
        "of Triton's main loop": [ratio for pair in pairs if (ratio := loop_ratio(*pair))],
    }
    print()
    for name, values in ratios.items():
        if values:
            mean = math.prod(values) ** (1 / len(values))
            print(f"{mean:.2f} {name} (geometric mean; from {min(values):.2f} to {max(values):.2f})")
    uncompared = f"; {total - len(pairs)} more could not be compared" if len(pairs) < total else ""
    print(f"{sum(not misses(*pair) for pair in pairs)} of {len(pairs)} kernels meet every goal{uncompared}")


def time_emulator(targets: list[int], folder: Path) -> None:
    size, tile = 1024, 128
    a, b = np.random.default_rng(0).integers(-1, 2, (2, size, size)).astype(np.float16)
    for name, array in {"a": a, "b": b, "c": np.zeros_like(a)}.items():
        np.save(folder / f"{name}.npy", array)
    expected = a.astype(np.float32) @ b.astype(np.float32)
    arguments = [*(folder / f"{name}.npy" for name in "abc"), size, size, size]
    print(f"\nThe emulator on a {size}x{size}x{size} fp16 matmul, in seconds of wall time on {os.cpu_count()} cores:")
    for cc in targets:
        command = [DOTPTX, "run", ROOT / "examples/matmul.ttir", "--arch", cc, "--grid", f"{size // tile},{size // tile}"]
        seconds = []
        for flags in (["--no-checks"], []):
            seconds.append(cost(1, *command, *flags, "--out", folder / "out", "--", *arguments)[0]["wall_ms"] / 1000)
            if not np.array_equal(np.load(folder / "out/c.npy"), expected):
                raise Failure(f"the product is wrong on sm_{cc}")
        print(f"  sm_{cc}: {seconds[0]:.1f} without checks, {seconds[1]:.1f} with every check", flush=True)


def choose_kernels(options: argparse.Namespace) -> list[Kernel]:
    kernels: list[Kernel] = []
    for name in options.names or DEFAULT_CASES:
        if name.endswith(".ttir"):
            kernels.append(Kernel(Path(name).stem, Path(name).read_text(), options.num_warps, options.num_stages))
        elif found := stored_kernels(name):
            kernels += found
        else:
            raise Failure(f"no case of test/kernels is named {name}")
    return kernels


def run(options: argparse.Namespace, scratch: Path) -> None:
    kernels = [] if options.emulator else choose_kernels(options)
    if kernels:
        width = max(len(kernel.name) for kernel in kernels)
        print(f"{'dotptx/Triton':{width + 4}}  " + "  ".join(heading.rjust(size) for heading, size, _ in COLUMNS))
        results = {}
        for kernel in kernels:
            for cc in options.arch:
                (folder := (options.keep or scratch) / f"{kernel.name}.{cc}").mkdir(parents=True, exist_ok=True)
                if pair := compare(kernel, cc, f"{kernel.name:{width}} {cc:3}", folder, options):
                    results[kernel.name, cc] = pair
        summarise(list(results.values()), len(kernels) * len(options.arch))
        if options.json:
            rows = [{"case": n, "cc": cc, "dotptx": asdict(a), "triton": asdict(b)} for (n, cc), (a, b) in results.items()]
            options.json.write_text(json.dumps({"format_version": 1, "rows": rows}, indent=1) + "\n")
    if options.emulator or not options.names:
        time_emulator(options.arch, scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases of test/kernels, patterns such as 'matmul_fp*', or .ttir files")
    parser.add_argument("--arch", type=int, nargs="+", default=[80, 90, 100, 120])
    parser.add_argument("--num-warps", type=int, default=4, help="for .ttir files")
    parser.add_argument("--num-stages", type=int, default=3, help="for .ttir files")
    parser.add_argument("--repeats", type=int, default=3, help="each time is the least of this many")
    parser.add_argument("--reuse", action="store_true", help="take Triton's figures from an earlier run, for tuning")
    parser.add_argument("--loop", action="store_true", help="count each opcode in the two main loops")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep both compilers' PTX and SASS here")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the figures")
    parser.add_argument("--emulator", action="store_true", help="time only the emulator")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            run(parser.parse_args(), Path(scratch))
        except (Failure, OSError) as failure:
            raise SystemExit(f"error: {failure}") from None


if __name__ == "__main__":
    main()
