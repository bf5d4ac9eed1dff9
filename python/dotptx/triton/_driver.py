"""The emulator as one of Triton's drivers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.backends.nvidia.driver import ty_to_cpp

from .._compile import Kernel, registers_and_stack
from .._errors import Error
from .._estimate import USUAL_SCENARIO, estimate_kernel
from .._run import run
from .._targets import Card, Target, card, cards
from ._backend import MOST_THREADS, WARP_SIZE
from ._clock import Event, clock
from ._launcher import Launcher, Module, usage_of
from ._profiles import add_launch, instructions

_REGISTERS_PER_BLOCK = 65536
_BUS_BITS = 4096  # The table of cards has only the rate of DRAM, so the memory's clock is what gives that with this width.


def _card_of(target: Target, name: str) -> Card:
    """A chip that no known product has borrows the figures of the one before it."""
    try:
        return card(name or target)
    except Error:
        return [each for each in cards() if each.is_default and each.target.compute_capability < target.compute_capability][-1]


class Emulator(DriverBase):
    def __init__(
        self,
        target: Target,
        card_name: str = "",
        multiprocessors: int = 0,
        profile: bool = False,
        waivers: Sequence[str] = (),
        **launch_options: Any,
    ):
        self.target, self._profiles, self._waivers = target, profile, waivers
        self.card = _card_of(target, card_name)
        self.multiprocessors = multiprocessors or self.card.multiprocessors
        self._launch_options = {"device": "emulator", "multiprocessors": self.multiprocessors, **launch_options}
        self.launcher_cls = functools.partial(Launcher, self)
        self.utils = self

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
        clock.clear_cache()

    def get_benchmarker(self) -> Callable[..., Any]:
        return clock.benchmark_trial

    # Launches

    def run(
        self, kernel: Kernel, grid: Sequence[int], args: Sequence[Any], loaded: Module, launcher: Launcher, **options: Any
    ) -> None:
        """Time passes only while somebody reads it. A launch that has no estimate is timed by its instructions."""
        obstacle = None
        if clock.is_read():
            usage = usage_of(loaded, launcher.metadata) | {"max_steps": self._launch_options.get("max_steps", 0)}
            try:
                estimate = estimate_kernel(kernel, grid, args, self.card.name, USUAL_SCENARIO, options["_reachable"], **usage)
            except Error as error:
                obstacle = error
            else:
                clock.advance(estimate.microseconds)
                if clock.is_trial():
                    return
        options |= {"waive": ",".join(("gluon" if launcher.is_gluon else "default", *self._waivers)), **self._launch_options}
        counters = run(
            kernel, grid, *args, profile=self._profiles or bool(obstacle), _registers=loaded.registers, **options
        ).profile
        if counters and obstacle:
            clock.advance_by_count(instructions(counters["total"]), kernel.name, obstacle)
        if counters and self._profiles and not clock.is_trial():
            add_launch(kernel.name, counters)

    # What Triton's own driver keeps in `utils`

    def get_device_properties(self, device: object = None) -> dict[str, int]:
        return {
            "max_shared_mem": self.target.shared_bytes,
            "max_num_regs": _REGISTERS_PER_BLOCK,
            "multiprocessor_count": self.multiprocessors,
            "warpSize": WARP_SIZE,
            "sm_clock_rate": round(self.card.mhz * 1000),  # In kHz, as is the next.
            "mem_clock_rate": round(self.card.dram_gb_per_s * 1e6 / (2 * _BUS_BITS / 8)),
            "mem_bus_width": _BUS_BITS,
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
