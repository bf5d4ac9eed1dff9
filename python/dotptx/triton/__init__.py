"""Puts dotptx under `@triton.jit`, on a GPU or on the emulator.

Triton is imported only by the functions here, and only after its release has been checked.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ._profiles import Profile, take_profiles
from ._releases import SUPPORTED_RELEASES, UnsupportedTriton, current_release
from ._settings import VARIABLE, FallbackWarning, Settings, choose_settings, read_variable
from ._torch_private import UnsupportedTorch

if TYPE_CHECKING:
    from .._compile import Strict
    from .._estimate import Estimate, Scenario
    from .._explain import Report
    from .._targets import Arch, Target

__all__ = [
    "SUPPORTED_RELEASES",
    "FallbackWarning",
    "Profile",
    "Settings",
    "UnsupportedTorch",
    "UnsupportedTriton",
    "disable",
    "enable",
    "enabled",
    "is_enabled",
    "prune_by_estimate",
    "settings",
    "take_profiles",
]

_lock = threading.RLock()
_current: Settings | None = None
_installed = contextlib.ExitStack()

# Tracebacks and pickles then have the names by which programs know them.
for _kind in (FallbackWarning, UnsupportedTorch, UnsupportedTriton):
    _kind.__module__ = __name__


def __getattr__(name: str) -> object:
    """The errors that are also Triton's cannot be defined before Triton is imported."""
    if name not in ("CompilationError", "OutOfResources", "PTXASError"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("._errors", __name__), name)


def _switch(new: Settings | None) -> None:
    global _current
    with _lock:
        if new == _current:
            return
        from ._caches import forget_device
        from ._install import install

        _current = None
        _installed.close()
        try:
            if new:
                _installed.enter_context(install(new))
            _current = new
        finally:
            forget_device()


def enable(
    arch: Arch | None = None,
    device: str = "auto",
    *,
    compiler: str = "dotptx",
    fallback: bool = False,
    strict: Strict = False,
    checks: bool = True,
    waive: str | None = None,
    max_steps: int = 0,
    multiprocessors: int = 0,
    fake_cuda: bool = False,
    check_empty: bool = False,
    check_slices: bool = False,
    profile: bool = False,
    tune_best: int = 0,
) -> None:
    """Sends every Triton kernel through dotptx from now on, those that have run before included.

    Args:
        arch: The GPU to compile for, such as 90, "sm_120a" or "L4". By default the one that is there, or else an emulated H100.
        device: "gpu", "emulator", or "auto" for the GPU if there is one of that `arch`.
        compiler: "triton" leaves the compiling to Triton, so that the emulator checks its PTX.
        fallback: A kernel that dotptx cannot compile goes to Triton with a warning, instead of raising an error.
        strict: A dot that misses its target's best instruction is an error, as are fewer stages. With "all", every slow path is.
        checks: Whether the emulator looks for races, unwritten memory and missing fences.
        waive: Checks to leave out besides the default ones, with commas between, such as "global-races".
        max_steps: The warp instructions after which the emulator takes a block to be stuck, if not 50 million.
        multiprocessors: Those of the emulated GPU, if not the card's. A cooperative grid must fit them.
        fake_cuda: On the emulator, PyTorch takes "cuda" to mean the CPU, and `torch.cuda` describes `arch`.
        check_empty: On the emulator, to read memory from `torch.empty` that nothing has written is a fault.
        check_slices: On the emulator, to leave the arguments is a fault even within their allocations.
        profile: The emulator counts what each line costs: see `take_profiles`.
        tune_best: On a GPU, an autotuner times only this many configurations: those with the best estimates.
    """
    current_release()
    emulation: dict[str, Any] = {"checks": checks, "waive": waive, "max_steps": max_steps, "multiprocessors": multiprocessors}
    emulation |= {"check_empty": check_empty, "check_slices": check_slices, "profile": profile}
    choices: dict[str, Any] = {"compiler": compiler, "fallback": fallback, "strict": strict, "tune_best": tune_best}
    _switch(choose_settings(arch, device, fake_cuda=fake_cuda, **choices, **emulation))


def disable() -> None:
    """Gives Triton back its own compiler and driver, also in processes that start from now on."""
    _switch(None)
    os.environ.pop(VARIABLE, None)


@contextlib.contextmanager
def enabled(arch: Arch | None = None, device: str = "auto", **keywords: Any) -> Iterator[None]:
    """`enable` for the length of a `with` block, after which things are as they were."""
    before = _current
    enable(arch, device, **keywords)
    try:
        yield
    finally:
        _switch(before)


def settings() -> Settings | None:
    """What `enable` has chosen, or None if the plug-in is off."""
    return _current


def is_enabled() -> bool:
    return _current is not None


def enable_from_environment() -> None:
    """Does what DOTPTX_TRITON says."""
    if (keywords := read_variable(os.environ.get(VARIABLE, ""))) is not None:
        current_release()
        _switch(choose_settings(**keywords, trust_gpu=True))


def explain_launch(kernel: Any, args: tuple[Any, ...], keywords: dict[str, Any], target: Target, assemble: bool) -> Report:
    """The part of `dotptx.explain` that needs Triton."""
    current_release()
    from ._front_end import report_on_launch

    with _lock:
        return report_on_launch(kernel, args, keywords, target, assemble)


def estimate_launch(
    kernel: Any, grid: Any, args: tuple[Any, ...], keywords: dict[str, Any], gpu: Arch | None, scenario: Scenario
) -> Estimate:
    """The part of `dotptx.estimate` that needs Triton."""
    current_release()
    from ._estimates.launches import estimate_any

    return estimate_any(kernel, grid, args, keywords, gpu, scenario, settings())


def prune_by_estimate(top_k: int = 3, gpu: Arch | None = None) -> dict[str, Any]:
    """For `triton.autotune(..., prune_configs_by=...)`: only the configurations with the best estimates are timed.

    The plug-in need not be on. The estimates are of the code that will run, and by default for the card nearest to the device.
    """
    current_release()
    from ._estimates.tuning import early_prune

    if top_k < 1:
        raise ValueError(f"top_k cannot be {top_k}")
    return {"early_config_prune": early_prune(top_k, gpu, settings)}
