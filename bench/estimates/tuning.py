"""What it costs to autotune a matmul over 30 configurations: stock Triton, against dotptx timing only the best three.

Each has a process of its own, with empty caches, over a CUDA driver that runs nothing. Times are this machine's, with ptxas's.
"""

import argparse
import itertools
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE.parents[1] / "python"), str(HERE.parent), str(HERE)]

from jit import cpu_ms, in_new_process  # noqa: E402

SIDE, BEST, GOAL = 4096, 3, 0.1
# Rows, columns, depth and warps.
TILES = [
    (64, 64, 32, 4), (64, 64, 64, 4), (64, 128, 32, 4), (128, 64, 32, 4), (64, 256, 32, 4),
    (128, 128, 32, 4), (128, 128, 64, 4), (128, 128, 64, 8), (128, 256, 64, 8), (256, 128, 64, 8),
]  # fmt: skip
STAGES = (2, 3, 4)
TUNERS = ("Triton", "dotptx")


class Event:
    """Every interval is 1 ms, so `do_bench` repeats each configuration equally often."""

    def __init__(self, enable_timing: bool) -> None:
        pass

    def record(self) -> None:
        pass

    def elapsed_time(self, end: "Event") -> float:
        return 1.0


def loss(tuned: Any, grid: Any, args: tuple[Any, ...]) -> float:
    """The slowest of the leaders, over what it would be if every configuration had been compiled and assembled."""
    import dotptx

    times = {config: dotptx.estimate(tuned.fn, grid, *args, **config.all_kwargs()).microseconds for config in tuned.configs}
    return max(times[config] for config in tuned.configs_timings) / sorted(times.values())[BEST - 1]


def tune(tuner: str, tiles: int, folder: Path) -> dict[str, float]:
    """Runs in the worker."""
    import triton

    import dotptx.triton
    import idle_gpu
    import kernels

    idle_gpu.start(folder)
    os.environ["DOTPTX_TRITON"] = f"device=gpu,arch=H100,tune_best={BEST}"
    dotptx.triton.enable_from_environment() if tuner == "dotptx" else dotptx.triton.disable()
    driver: Any = triton.runtime.driver.active
    driver.get_device_interface = lambda: SimpleNamespace(Event=Event, synchronize=int)
    driver.get_empty_cache_for_benchmark, driver.clear_cache = int, int
    launches: list[object] = []
    triton.knobs.runtime.launch_enter_hook.add(launches.append)

    args = *(kernels.zeros(SIDE, SIDE).view(kernels.Tensor) for _ in range(3)), SIDE, SIDE, SIDE, SIDE, 1, SIDE, 1

    def grid(meta: dict[str, int]) -> tuple[int]:
        return (SIDE // meta["BM"] * SIDE // meta["BN"],)

    kernels.grouped_matmul[grid](*args, 16, 16, 16)  # What a process pays once, such as building the launcher, is left out.
    launches.clear()
    pairs = itertools.product(TILES[:tiles], STAGES)
    configs = [triton.Config({"BM": m, "BN": n, "BK": k}, warps, stages) for (m, n, k, warps), stages in pairs]
    tuned = triton.autotune(configs, key=[])(kernels.grouped_matmul)
    cpu, wall = cpu_ms(), time.perf_counter()
    tuned[grid](*args)
    cost = {"CPU seconds": round((cpu_ms() - cpu) / 1000, 2), "seconds by the clock": round(time.perf_counter() - wall, 2)}
    counts = {"configurations timed": len(tuned.configs_timings), "launches": len(launches)}
    return cost | counts | ({"loss": loss(tuned, grid, args)} if tuner == "dotptx" else {})


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", type=int, default=len(TILES), help=f"each is tried with {len(STAGES)} numbers of stages")
    parser.add_argument("--worker", choices=TUNERS, help=argparse.SUPPRESS)
    options = parser.parse_args(words or [])
    if options.worker:
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(tune(options.worker, options.tiles, Path(folder))))
        return
    theirs, ours = (in_new_process(__file__, "--worker", tuner, "--tiles", options.tiles) for tuner in TUNERS)
    print(f"Autotuning a {SIDE}³ f16 matmul for an H100, on a driver that runs nothing and {len(os.sched_getaffinity(0))} cores")
    print(f"{'':24}{'Triton':>8}{'dotptx':>8}   share (goal: {GOAL})")
    for name in theirs:
        print(f"{name:24}{theirs[name]:8.5g}{ours[name]:8.5g}{ours[name] / theirs[name]:8.3f}")
    print(f"The last of those timed has {ours['loss']:.3f} times the estimate that it would if all had been assembled.")


if __name__ == "__main__":
    main(sys.argv[1:])
