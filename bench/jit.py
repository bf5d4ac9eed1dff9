"""Times Triton's JIT with and without dotptx, from Python source to a cubin with empty caches; a launch; and `import dotptx`.

Times are CPU milliseconds on this machine, those of ptxas included. Each compiler has a process of its own.
"""

import argparse
import importlib.util
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
CASES = [
    "matmul_fp16", "matmul_fp16_skinny", "matmul_bf16_nt", "matmul_int8", "matmul_mxfp4", "matmul_tma_host",
    "linear_gelu", "attention_causal", "layer_norm", "softmax-781",
]  # fmt: skip
ARCHS = [80, 90, 100, 120]
COMPILERS = ("dotptx", "Triton")
LEAST_SPEEDUP, MOST_IMPORT_MS, MOST_LAUNCH_RATIO = 1.7, 100, 1.1


def cpu_ms() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (time.process_time() + children.ru_utime + children.ru_stime)


def compile_all(compiler: str, names: list[str], archs: list[int]) -> dict[str, float]:
    """Runs in the worker. What each process pays once is timed apart, as "start"."""
    triton, frontend = importlib.import_module("triton"), importlib.import_module("frontend")
    cases = importlib.import_module("cases").CASES
    launches = {name: cases[name].build() for name in names}
    start = cpu_ms()
    if compiler == "dotptx":
        importlib.import_module("dotptx").triton.enable(archs[0], "emulator")
    triton.runtime.cache.triton_key()
    times = {"start": cpu_ms() - start}
    for cc in archs:
        for name, launch in launches.items():
            target, start = frontend.make_target(cc), cpu_ms()
            compiled = triton.compile(frontend.source(launch), target, frontend.options(launch))
            times[f"{name} {cc}"] = cpu_ms() - start
            assert compiled.asm["cubin"] and getattr(compiled.metadata, "compiler", "Triton") == compiler
    return times


def in_new_process(*words: object) -> Any:
    with tempfile.TemporaryDirectory() as caches:
        paths = os.pathsep.join([str(ROOT / "python"), str(ROOT / "test/kernels"), *filter(None, [os.environ.get("PYTHONPATH")])])
        environment = os.environ | {
            "PYTHONPATH": paths,
            "TRITON_CACHE_DIR": caches,
            "DOTPTX_CACHE_DIR": caches,
            "DOTPTX_TRITON": "",
        }
        return json.loads(subprocess.check_output([sys.executable, *map(str, words)], env=environment))


def import_ms() -> float:
    """By the clock, as a user waits for it: the median of several."""
    program = "import time; start = time.perf_counter(); import dotptx; print(1000 * (time.perf_counter() - start))"
    return float(statistics.median(in_new_process("-c", program) for _ in range(7)))


def print_launches() -> None:
    if not importlib.util.find_spec("torch"):
        print("Launches are timed only where PyTorch is installed.")
        return
    print(f"One launch on a driver that runs nothing, in CPU microseconds: dotptx / Triton (goal: at most {MOST_LAUNCH_RATIO}x)")
    for name, times in in_new_process(ROOT / "bench/launches.py").items():
        ours, theirs = (times[compiler] for compiler in COMPILERS)
        print(f"{name:32}{ours:5.1f}/{theirs:.1f}  {ours / theirs:.2f}x")


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=CASES, help="names from test/kernels")
    parser.add_argument("--arch", nargs="+", type=int, default=ARCHS)
    parser.add_argument("--launches", action="store_true", help="time only the launches")
    parser.add_argument("--worker", choices=COMPILERS, help=argparse.SUPPRESS)
    options = parser.parse_args(words or [])
    if options.worker:
        print(json.dumps(compile_all(options.worker, options.cases, options.arch)))
        return
    if options.launches:
        print_launches()
        return
    shared = ["--cases", *options.cases, "--arch", *options.arch]
    ours, theirs = (in_new_process(__file__, "--worker", compiler, *shared) for compiler in COMPILERS)
    print("Cold JIT compile, Python source to cubin, in CPU ms: dotptx / Triton")
    print(f"{'':20}" + "".join(f"{f'sm_{cc}':>13}" for cc in options.arch))
    for name in options.cases:
        print(
            f"{name:20}"
            + "".join(f"{ours[key]:.0f}/{theirs[key]:.0f}".rjust(13) for key in (f"{name} {cc}" for cc in options.arch))
        )
    ratios = [theirs[key] / ours[key] for key in ours if key != "start"]
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}x faster, least {min(ratios):.2f}x (goal: {LEAST_SPEEDUP}x)")
    print(f"Once in each process, for imports and for the key that names Triton: {ours['start']:.0f}/{theirs['start']:.0f} ms")
    print(f"import dotptx: {import_ms():.0f} ms (goal: under {MOST_IMPORT_MS})")
    print_launches()


if __name__ == "__main__":
    main(sys.argv[1:])
