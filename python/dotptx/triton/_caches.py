"""Keeps what Triton remembers under one setting from being used under another.

Triton's caches in memory are keyed on the device alone, and lie in the attributes of each function. While the plug-in is on,
properties of the class hide those attributes, and give each function a cache for the current setting instead. No cache is ever
dropped, because a GPU may still be running its kernels.
"""

from __future__ import annotations

import contextlib
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from triton.compiler.compiler import CompiledKernel, max_shared_mem
from triton.runtime.autotuner import Autotuner
from triton.runtime.driver import driver
from triton.runtime.jit import JITFunction

from ._patching import Change, replaced
from ._releases import forget_module
from ._settings import Settings
from ._torch_private import forget_backend

_CACHES = "_dotptx_caches"  # By setting, the most recently used last.


def _cache_for(settings: Settings, attribute: str, make_empty: Callable[[Any], Any]) -> property:
    key = repr(settings)  # A string remembers its hash, which each launch needs.

    def put(owner: Any, cache: Any) -> None:
        vars(owner).setdefault(attribute, make_empty(owner))  # For when the plug-in is off.
        vars(owner).setdefault(_CACHES, OrderedDict())[key] = cache

    def get(owner: Any) -> Any:
        caches = owner.__dict__.get(_CACHES)
        if not caches or key not in caches:
            caches = vars(owner).setdefault(_CACHES, OrderedDict())
            caches.setdefault(key, make_empty(owner))
        caches.move_to_end(key)
        return caches[key]

    return property(get, put)


@contextlib.contextmanager
def _forgetting_modules() -> Iterator[None]:
    """What the emulator has loaded means nothing to the next driver."""
    loaded: weakref.WeakSet[Any] = weakref.WeakSet()
    load = CompiledKernel._init_handles

    def load_and_register(kernel: Any) -> None:
        if kernel.module is None:
            loaded.add(kernel)
        load(kernel)

    with replaced(CompiledKernel, "_init_handles", load_and_register):
        yield
    for kernel in loaded:
        forget_module(kernel)


def _on_the_emulator(find_timer: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`warmup`, `rep` and `use_cuda_graph` say how to time a GPU. With them, every candidate would run in full."""

    def find(tuner: Any) -> Any:
        is_for_a_gpu = tuner.num_warmups is not None or tuner.num_reps is not None or tuner.use_cuda_graph
        return driver.active.get_benchmarker() if is_for_a_gpu else find_timer(tuner)

    return find


def caches_apart(settings: Settings) -> Iterator[Change]:
    kernels = _cache_for(settings, "device_caches", lambda function: defaultdict(function.create_binder))
    yield replaced(JITFunction, "device_caches", kernels)
    yield replaced(Autotuner, "cache", _cache_for(settings, "cache", lambda tuner: {}))
    # Triton would remember the timer of whichever driver it met first.
    find = _on_the_emulator(Autotuner.do_bench.func) if settings.emulated else Autotuner.do_bench.func
    timer = property(find, lambda tuner, given: setattr(tuner, "_do_bench", given))
    yield replaced(Autotuner, "do_bench", timer)
    if settings.emulated:
        yield _forgetting_modules()


def caches_of(function: Any) -> list[dict[Any, Any]]:
    """The `device_caches` of a JIT function under all settings, the most recently used last."""
    return [vars(function)["device_caches"], *vars(function).get(_CACHES, {}).values(), function.device_caches]


def forget_device() -> None:
    """For what is remembered once for the whole process."""
    max_shared_mem.cache_clear()
    forget_backend()
