"""Calls the libraries as their users do, on one emulated card, and keeps each distinct launch that results.

usage: record.py ARCH [PATTERN...]. The launches are compiled but not run, unless later ones need what they compute.
"""

import dataclasses
import fnmatch
import os
import sys
import traceback
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from recorded import FOLDER, ROOT, Launch, Storage, Tensor
from triton.runtime.autotuner import Autotuner
from triton.runtime.cache import get_cache_manager
from triton.runtime.jit import TensorWrapper

import dotptx.triton
from dotptx.triton._backend import _OptionsWithPromise
from dotptx.triton._clock import clock
from dotptx.triton._launcher import Launcher

PACKAGES = ROOT / ".deps/production"
LOCAL_OPTIONS = {"extern_libs", "arch", "ir_override", "supported_fp8_dtypes"}
OPTIONS = [field.name for field in dataclasses.fields(_OptionsWithPromise) if field.name not in LOCAL_OPTIONS]


class Recorder:
    def __init__(self, workload: str, arch: int) -> None:
        self.workload, self.arch = workload, arch
        self.seen: set[str] = set()
        self.names: Counter[str] = Counter()

    def record(self, launcher: Launcher, grid: tuple[int, ...], args: tuple[Any, ...]) -> None:
        metadata = launcher.metadata
        if metadata.hash in self.seen:
            return
        self.seen.add(metadata.hash)
        kernel = metadata.name.strip("_")[:60]
        self.names[kernel] += 1
        numbers: dict[int, int] = {}
        storages: list[Storage] = []

        def describe(kind: Any, value: Any) -> Any:
            if isinstance(kind, tuple):
                return tuple(map(describe, kind, value))
            if kind == "constexpr" or value is None:
                return None
            if kind.startswith("tensordesc"):
                return SimpleNamespace(**vars(value) | {"base": describe("*", value.base), "shape": list(value.shape)})
            if not kind.startswith("*"):
                return value
            tensor = value.base if isinstance(value, TensorWrapper) else value.data
            storage = tensor.untyped_storage()
            if numbers.setdefault(storage.data_ptr(), len(numbers)) == len(storages):
                memory = torch.empty(0, dtype=torch.uint8).set_(storage).numpy()
                storages.append(Storage.of(memory, str(tensor.dtype).removeprefix("torch.")))
            return Tensor(numbers[storage.data_ptr()], value.data_ptr() - storage.data_ptr())

        described = describe(tuple(launcher.signature.values()), args)
        ttir = get_cache_manager(metadata.hash).get_file(launcher.file_name.removesuffix(".ptx") + ".ttir")
        options = {name: getattr(metadata, name) for name in OPTIONS} | {"num_warps": metadata.dotptx_warps}
        name = f"{self.workload}.{kernel}" + f"-{self.names[kernel]}" * (self.names[kernel] > 1)
        Launch(name, self.arch, Path(ttir).read_text(), options, grid, dict(launcher.signature), described, storages).save()


def middle_configuration(prune: Any) -> Any:
    """To tune by either compiler's estimates would favour that one."""

    def choose(tuner: Autotuner, keywords: dict[str, Any]) -> list[Any]:
        configs = list(prune(tuner, keywords))
        usual = [config for config in configs if config.num_warps == 4] or configs
        return [usual[len(usual) // 2]]

    return choose


def record_workload(name: str, workload: Any, arch: int) -> None:
    recorder, run = Recorder(name, arch), Launcher._run

    def intercept(launcher: Launcher, grid: tuple[int, ...], stream: int, loaded: Any, args: tuple[Any, ...]) -> None:
        if not clock.is_read():  # Else Inductor is timing its candidates.
            recorder.record(launcher, grid, args)
        if clock.is_read() or any(fnmatch.fnmatch(launcher.metadata.name, pattern) for pattern in workload.runs):
            run(launcher, grid, stream, loaded, args)

    for stale in FOLDER.glob(f"launches/{name}.*.{arch}.*"):
        stale.unlink()
    torch.manual_seed(0)
    with mock.patch.object(Launcher, "_run", intercept):
        workload.call()
    if not recorder.seen:
        raise RuntimeError("it launched no Triton kernel")


def main() -> int:
    arch, patterns = int(sys.argv[1]), sys.argv[2:] or ["*"]
    os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"
    os.environ["TRITON_CACHE_DIR"], os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(FOLDER / "triton"), str(FOLDER / "inductor")
    sys.path += [str(PACKAGES), str(PACKAGES / "vllm/third_party")]  # vLLM carries triton_kernels.
    dotptx.triton.enable(arch, device="emulator", fake_cuda=True, check_empty=True)
    Autotuner.prune_configs = middle_configuration(Autotuner.prune_configs.__wrapped__)
    import stubs
    from libraries import all_workloads

    stubs.install()
    failures = 0
    for name, workload in all_workloads().items():
        if arch >= workload.least_arch and any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            try:
                record_workload(name, workload, arch)
            except Exception:
                failures += 1
                print(f"{name} on {arch} failed:\n{traceback.format_exc(limit=-2)[-700:]}", file=sys.stderr, flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
