"""Lets a program that says "cuda" run on the emulator as it is.

One rule holds throughout: PyTorch's C++ sees only the CPU, and Python sees only `cuda:0`. This file uses PyTorch's public names.
"""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch

from . import _torch_private
from ._backend import MOST_THREADS, WARP_SIZE
from ._clock import Event
from ._driver import Emulator
from ._patching import Change, all_of, each_replaced, replaced, standing_in

_CPU, _CUDA = torch.device("cpu"), torch.device("cuda", 0)
# Those that take a device.
_FUNCTIONS = (
    *("tensor", "as_tensor", "asarray", "scalar_tensor", "empty_strided", "arange", "linspace", "logspace", "eye"),
    *("normal", "randperm", "tril_indices", "triu_indices", "set_default_device"),
    *(name + suffix for name in ("empty", "zeros", "ones", "full", "rand", "randn", "randint") for suffix in ("", "_like")),
)
_TENSOR_METHODS = ("to", "new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full", "new_tensor")


def _is_cuda(value: object) -> bool:
    if isinstance(value, torch.device):
        return bool(value.type == "cuda")
    return isinstance(value, str) and value.partition(":")[0] == "cuda"


def _on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def redirected(*args: Any, **keywords: Any) -> Any:
        keywords.pop("pin_memory", None)
        if _is_cuda(keywords.get("device")) or isinstance(keywords.get("device"), int):
            keywords["device"] = _CPU
        return function(*(_CPU if _is_cuda(arg) else arg for arg in args), **keywords)

    return redirected


def _tensor_members() -> dict[str, Any]:
    """A mode of `__torch_function__` would not reach backward passes, custom operators or other threads."""
    real_device = torch.Tensor.device.__get__
    return {
        **{name: _on_cpu(getattr(torch.Tensor, name)) for name in _TENSOR_METHODS},
        "device": property(lambda tensor: _CUDA if tensor.is_cpu else real_device(tensor)),
        "is_cuda": property(lambda tensor: tensor.is_cpu),
        "cuda": lambda tensor, *args, **keywords: tensor,
        "pin_memory": lambda tensor, *args, **keywords: tensor,
    }


def _for_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda device_type="cuda", *args: function("cpu" if device_type == "cuda" else device_type, *args)


def _autocast_on_cpu() -> Iterator[Change]:
    """The CPU's autocast takes over, with CUDA's default type."""
    undo = contextlib.ExitStack()
    undo.callback(torch.set_autocast_dtype, "cpu", torch.get_autocast_dtype("cpu"))
    torch.set_autocast_dtype("cpu", torch.get_autocast_dtype("cuda"))
    yield undo
    names = ("is_autocast_enabled", "get_autocast_dtype", "set_autocast_enabled", "set_autocast_dtype")
    yield from standing_in(torch, {name: _for_cpu(getattr(torch, name)) for name in names})


def _loading_to_cpu() -> Change:
    """Serves `map_location="cuda"`, and files that a GPU saved."""
    restore = torch.serialization.default_restore_location
    return replaced(
        torch.serialization, "default_restore_location", lambda data, place: restore(data, "cpu" if _is_cuda(place) else place)
    )


class _Stream:
    cuda_stream = 0

    def __init__(self, *args: object, **keywords: object) -> None:
        pass

    def synchronize(self, *other: object) -> None:
        pass

    wait_stream = wait_event = synchronize


class _Scope:
    """A class, because `torch.cuda.device` is one."""

    def __init__(self, *args: object) -> None:
        pass

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


class Properties(types.SimpleNamespace):
    """What `torch.cuda.get_device_properties` gives."""


def _properties(emulator: Emulator) -> Properties:
    target, (major, minor) = emulator.target, emulator.get_device_capability()
    card, memory = emulator.card, emulator.get_device_properties()
    name = f"NVIDIA {card.name} (emulated)"  # Inductor files its timings under this, apart from any real GPU's.
    return Properties(
        name=name,
        gcnArchName=name,
        major=major,
        minor=minor,
        multi_processor_count=emulator.multiprocessors,
        warp_size=WARP_SIZE,
        shared_memory_per_block=48 * 1024,
        shared_memory_per_block_optin=target.shared_bytes,
        shared_memory_per_multiprocessor=target.shared_bytes + target.reserved_shared_bytes,
        regs_per_multiprocessor=65536,
        max_threads_per_block=MOST_THREADS,
        max_threads_per_multi_processor=target.max_warps_per_sm * WARP_SIZE,
        total_memory=16 << 30,
        L2_cache_size=card.l2_bytes,
        clock_rate=memory["sm_clock_rate"],
        memory_clock_rate=memory["mem_clock_rate"],
        memory_bus_width=memory["mem_bus_width"],
    )


def _constant(value: object) -> Callable[..., Any]:
    return lambda *args, **keywords: value


def _cuda_functions(properties: Properties) -> dict[str, Callable[..., Any]]:
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "current_stream": _Stream(),
        "default_stream": _Stream(),
        "stream": _Scope(),
        "get_device_name": properties.name,
        "get_device_capability": (properties.major, properties.minor),
        "get_device_properties": properties,
        "mem_get_info": (properties.total_memory, properties.total_memory),
        **dict.fromkeys(("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"), 0),
        **dict.fromkeys(("init", "synchronize", "set_device", "empty_cache", "manual_seed", "manual_seed_all")),
        "reset_peak_memory_stats": None,
    }
    return {name: _constant(answer) for name, answer in answers.items()} | {
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
    }


def _refusing_compile(reason: str) -> Callable[..., Any]:
    """Libraries apply `torch.compile` to functions that a program may never call, so only a call is an error."""

    def refuse(*args: Any, **keywords: Any) -> None:
        raise _torch_private.UnsupportedTorch(reason)

    def compile(model: Any = None, *, disable: bool = False, **keywords: Any) -> Any:
        if model is None:
            return functools.partial(compile, disable=disable)
        if disable or isinstance(model, torch.nn.Module):
            return model if disable else refuse()
        return functools.wraps(model)(functools.partial(refuse))

    return compile


def _changes(emulator: Emulator) -> Iterator[Change]:
    properties = _properties(emulator)
    if reason := _torch_private.why_unsupported():
        yield replaced(torch, "compile", _refusing_compile(reason))
    else:
        yield from _torch_private.compiling_for(emulator, properties, _on_cpu)
    yield from standing_in(torch, {name: _on_cpu(getattr(torch, name)) for name in _FUNCTIONS})
    yield from _autocast_on_cpu()
    yield _loading_to_cpu()
    yield from each_replaced(torch.Tensor, _tensor_members())
    yield from standing_in(torch.cuda, _cuda_functions(properties))
    yield from each_replaced(torch.cuda, {"Stream": _Stream, "Event": Event, "device": _Scope})
    yield replaced(torch.accelerator, "device_index", _Scope)


def cuda_on_cpu(emulator: Emulator) -> Change:
    return all_of(_changes(emulator))
