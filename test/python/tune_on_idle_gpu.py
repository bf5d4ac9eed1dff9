"""Autotunes over a driver that runs nothing, in a process of its own, and prints what was timed for test_estimates.py."""

import json
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import triton

import dotptx
from dotptx.triton import _backend
from dotptx.triton._arrays import as_tensor
from jit_kernels import ROOT, matmul
from test_estimates import operands, wait_for_all

sys.path.append(str(ROOT / "bench"))
import idle_gpu  # noqa: E402

MEASURED = 1234.5
folder, args, assembled, seen = Path(sys.argv[1]), as_tensor(operands()), [], {"measured": MEASURED}


def timed_stages(kernel=matmul, args=(*args, 32), stages=(1, 2, 3, 4), grid=1, warps=4, **keywords):
    tuned = triton.autotune([triton.Config({}, warps, count) for count in stages], [], **keywords)(kernel)
    tuned[(grid,)](*args)
    return sorted(config.num_stages for config, times in tuned.configs_timings.items() if times[0] == MEASURED)


def enable(settings):
    os.environ["DOTPTX_TRITON"] = f"device=gpu,{settings}"
    dotptx.triton.enable_from_environment()


def assemble(*args, assemble=_backend.assemble):
    assembled.append(1)
    return assemble(*args)


with dotptx.triton.enabled("H100", "emulator"):
    timed_stages(cache_results=True)
estimated = set(folder.rglob("*.autotune.json"))
assert len(estimated) == 1

idle_gpu.start(folder)
idle_gpu.IdleDriver.get_benchmarker = lambda self: lambda call, quantiles: (call(), [MEASURED] * 3)[1]
enable("arch=H100,tune_best=2")
_backend.assemble = assemble
seen |= {"setting": timed_stages(cache_results=True), "assembled": len(assembled)}
seen["best_two"] = sorted(
    sorted((1, 2, 3, 4), key=lambda n: dotptx.estimate(matmul, 1, *args, 32, num_stages=n).microseconds)[:2]
)
with warnings.catch_warnings(record=True):
    seen["without_estimates"] = timed_stages(
        wait_for_all, as_tensor((np.zeros(1, np.int32), np.zeros(2, np.int32), 5)), (1, 2, 3), grid=2, warps=1
    )
enable("arch=H100")
seen["after_the_emulator"] = timed_stages(cache_results=True)
dotptx.triton.disable()
seen["pruned"] = timed_stages(stages=(1, 3, 4), cache_results=True, prune_configs_by=dotptx.triton.prune_by_estimate(2))
stored = (json.loads(path.read_text())["configs_timings"] for path in set(folder.rglob("*.autotune.json")) - estimated)
seen["stored"] = [min(times[0] for _, times in timings) for timings in stored]
print(json.dumps(seen))
