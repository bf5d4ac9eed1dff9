"""Inductor as it works on a GPU, with worker processes and its static launcher, over the mock driver.

One process compiles one function again and again with one folder of caches: first on the emulator, and then on the mock.
"""

import contextlib
import json
import os
import sys
from pathlib import Path
from unittest import mock

import torch

import dotptx
from jit_kernels import ROOT, python


def function(a, b):
    return (a @ b).float().sum(0).relu()


@contextlib.contextmanager
def a_real_h100():
    """Tensors still lie in host memory. All that keeps the emulator's results apart, or changes how kernels start, is undone."""
    from torch._inductor import async_compile, config

    from dotptx.triton import _driver, _fake_cuda

    emulator = _driver.Emulator(dotptx.target(90))
    properties = _fake_cuda._properties(emulator)
    properties.name = properties.gcnArchName = "NVIDIA H100 80GB HBM3"
    options = {"use_static_cuda_launcher": True, "strict_static_cuda_launcher": True, "use_fast_triton_launcher": False}
    with mock.patch.object(_fake_cuda, "_properties", lambda emulator: properties), _fake_cuda.cuda_on_cpu(emulator):
        with mock.patch.object(async_compile, "get_compile_threads", lambda: 2), config.patch(compile_threads=2, **options):
            yield async_compile.AsyncCompile


def compile_and_describe():
    from torch._dynamo.utils import counters
    from torch._inductor import config

    counters.clear()
    (compilations := Path(os.environ["COMPILATIONS"])).write_text("")
    (loaded := torch._C._StaticCudaLauncher.loaded).clear()
    a, b = torch.randint(-3, 4, (2, 64, 64), device="cuda").half()
    with config.patch({"max_autotune": True, "max_autotune_gemm_backends": "TRITON", "test_configs.max_mm_configs": 2}):
        is_right = torch.equal(torch.compile(function)(a, b), function(a, b))
    return {
        "is_right": is_right,
        "in_workers": sorted({name for pid, name in map(str.split, compilations.open()) if int(pid) != os.getpid()}),
        "loaded": sorted(set(loaded)),
        "cached_graphs": counters["inductor"]["fxgraph_cache_hit"],
        "templates_tuned": counters["inductor"]["select_algorithm_autotune"],
        "kernels_timed": counters["inductor"]["benchmarking.InductorBenchmarker.benchmark"],
    }


def main():
    with dotptx.triton.enabled(90, "emulator", fake_cuda=True):
        runs = {"emulator": compile_and_describe()}
    for name in ("triton", "dotptx", "dotptx again"):
        dotptx.triton.disable() if name == "triton" else dotptx.triton.enable(device="gpu")
        with a_real_h100() as workers:
            workers.wait_pool_ready()
            runs[name] = compile_and_describe()
    json.dump(runs, sys.stdout)


def run_main(folder):
    start = f"import site; site.addsitedir({str(ROOT / 'python')!r})"  # An installed package needs no help to read its .pth.
    (folder / "sitecustomize.py").write_text(f"{start}; import mock_gpu; mock_gpu.attach()")
    done = python(
        __file__,
        PYTHONPATH=os.pathsep.join(map(str, [folder, Path(__file__).parent, *filter(None, sys.path)])),
        LD_LIBRARY_PATH=os.pathsep.join(filter(None, [str(ROOT / "build/test/mock"), os.environ.get("LD_LIBRARY_PATH")])),
        MOCK_CUDA_CC="90",
        COMPILATIONS=str(folder / "compilations"),
        TORCHINDUCTOR_CACHE_DIR=str(folder / "inductor"),
        TRITON_CACHE_DIR=str(folder / "triton-cache"),
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_workers_static_launcher_and_caches(tmp_path):
    runs = run_main(tmp_path)
    assert all(run["is_right"] for run in runs.values())
    assert runs["emulator"]["in_workers"] == runs["emulator"]["loaded"] == []
    for compiler in ("triton", "dotptx"):
        assert runs[compiler]["in_workers"] == runs[compiler]["loaded"] == [compiler]
    # Nothing that the emulator left spares a GPU any work.
    assert runs["triton"]["cached_graphs"] == runs["dotptx"]["cached_graphs"] == 0
    assert runs["triton"]["templates_tuned"] == runs["emulator"]["templates_tuned"] == 1
    assert runs["triton"]["kernels_timed"] == runs["emulator"]["kernels_timed"] > 0
    assert len(list((tmp_path / "inductor/cache").iterdir())) == 2  # A file of timings for each device.
    again = runs["dotptx again"]
    assert (again["cached_graphs"], again["in_workers"], again["loaded"]) == (1, [], ["dotptx"])


if __name__ == "__main__":
    main()
