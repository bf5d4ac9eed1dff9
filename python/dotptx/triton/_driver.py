"""The emulator as one of Triton's drivers."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.backends.nvidia.driver import ty_to_cpp

from .._compile import Kernel, registers_and_stack
from .._estimate import Estimate, estimate_kernel
from .._run import run
from .._targets import Target
from ._backend import MOST_THREADS, WARP_SIZE
from ._launcher import Launcher
from ._profiles import add_launch, instructions
from ._settings import MULTIPROCESSORS

_REGISTERS_PER_BLOCK = 65536
# Those of the first product of each compute capability: V100, Xavier, T4, A100, A10, Orin, L40, H100 SXM, B200, Thor, B300,
# RTX 5090 and DGX Spark.
_CARD_MULTIPROCESSORS = {
    **{70: 80, 72: 8, 75: 40, 80: 108, 86: 72, 87: 16, 89: 142, 90: 132},
    **{100: 148, 101: 20, 103: 148, 110: 20, 120: 170, 121: 48},
}


class Module:
    """Marks a kernel as loaded on the emulator. Its launcher has the code."""

    def __init__(self, registers: int = 0, stack_bytes: int = 0) -> None:
        self.registers, self.stack_bytes = registers, stack_bytes


class Event:
    """Of the host's clock, since a launch returns only when it has finished."""

    def __init__(self, enable_timing: bool = False, **others: object) -> None:
        self.time = 0.0

    def record(self, stream: object = None) -> None:
        self.time = time.perf_counter()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: Event) -> float:
        return (end.time - self.time) * 1000


class Emulator(DriverBase):
    def __init__(
        self,
        target: Target,
        multiprocessors: int = MULTIPROCESSORS,
        profile: bool = False,
        waivers: Sequence[str] = (),
        **launch_options: Any,
    ):
        self.target, self.multiprocessors, self._profiles, self._waivers = target, multiprocessors, profile, waivers
        self._launch_options = {"device": "emulator", "multiprocessors": multiprocessors, **launch_options}
        self.launcher_cls = functools.partial(Launcher, self)
        self.utils = self
        self._instructions: int | None = None
        self._estimate: Callable[..., None] | None = None

    @property
    def card_multiprocessors(self) -> int:
        """What a compiler should plan for: those of the real card, unless a number was asked for."""
        if self.multiprocessors != MULTIPROCESSORS:
            return self.multiprocessors
        return _CARD_MULTIPROCESSORS.get(self.target.compute_capability, MULTIPROCESSORS)

    @classmethod
    def is_active(cls) -> bool:
        return True

    def map_python_to_cpp_type(self, ty: str) -> str:
        return str(ty_to_cpp(ty))

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self.target.compute_capability, WARP_SIZE)

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(self.target.compute_capability, 10)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: object) -> None:
        pass

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.empty(0, device="cpu").device  # Which fake_cuda gives another name.

    def get_device_interface(self) -> SimpleNamespace:
        return SimpleNamespace(Event=Event, synchronize=lambda device=None: None, current_device=self.get_current_device)

    # Benchmarks

    def get_empty_cache_for_benchmark(self) -> None:
        pass

    def clear_cache(self, cache: None) -> None:
        pass

    def get_benchmarker(self) -> Callable[..., Any]:
        return self._benchmark

    def _benchmark(self, call: Callable[[], object], quantiles: Sequence[float] | None = None, **others: object) -> Any:
        """For the autotuner: one run, at a nanosecond for each instruction, so that it always makes the same choice."""
        self._instructions = 0
        try:
            call()
            milliseconds = self._instructions * 1e-6
        finally:
            self._instructions = None
        return [milliseconds] * len(quantiles) if quantiles else milliseconds

    @contextlib.contextmanager
    def estimating(self, gpu: str, timeline: bool = False) -> Iterator[list[Estimate]]:
        """Launches then change nothing, and add their estimates to the list."""
        estimates: list[Estimate] = []

        def estimate(kernel: Kernel, grid: Sequence[int], args: Sequence[Any], loaded: Module, reachable: Any) -> None:
            spills = dict.fromkeys(("spill_store_bytes", "spill_load_bytes"), loaded.stack_bytes)
            estimates.append(estimate_kernel(kernel, grid, args, gpu, timeline, reachable, registers=loaded.registers, **spills))

        before, self._estimate = self._estimate, estimate
        try:
            yield estimates
        finally:
            self._estimate = before

    def run(self, kernel: Kernel, grid: Sequence[int], args: Sequence[Any], loaded: Module, is_gluon: bool, **options: Any) -> None:
        if self._estimate:
            return self._estimate(kernel, grid, args, loaded, options["_reachable"])
        waive = ",".join(("gluon" if is_gluon else "default", *self._waivers))
        counts = self._profiles or self._instructions is not None
        result = run(kernel, grid, *args, profile=counts, waive=waive, _registers=loaded.registers, **options, **self._launch_options)
        if self._instructions is not None and result.profile:
            self._instructions += instructions(result.profile["total"])
        elif result.profile:
            add_launch(kernel.name, result.profile)

    # What Triton's own driver keeps in `utils`

    def get_device_properties(self, device: object = None) -> dict[str, int]:
        return {
            "max_shared_mem": self.target.shared_bytes,
            "max_num_regs": _REGISTERS_PER_BLOCK,
            "multiprocessor_count": self.multiprocessors,
            "warpSize": WARP_SIZE,
            # Nothing is timed by these. They only keep formulas for a GPU's peak from dividing by zero.
            "sm_clock_rate": 1_000_000,
            "mem_clock_rate": 1_000_000,
            "mem_bus_width": 256,
        }

    def load_binary(self, name: str, cubin: bytes, shared_bytes: int, device: int) -> tuple[Module, Module, int, int, int]:
        """The module, the function, registers, spilled words and the most threads, as the CUDA driver would give them."""
        registers, stack_bytes = registers_and_stack(cubin, name)
        loaded = Module(registers, stack_bytes)
        return loaded, loaded, registers, stack_bytes // 4, MOST_THREADS

    def unload_module(self, module: object) -> None:
        pass

    def set_printf_fifo_size(self, size: int) -> None:
        pass
