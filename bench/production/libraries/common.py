"""The table of workloads, and tensors for them."""

import functools
import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

BF16, FP8 = torch.bfloat16, torch.float8_e4m3fn
RANDOM_VALUES = 65537


@dataclass(frozen=True)
class Workload:
    call: Callable[[], object]
    least_arch: int
    runs: tuple[str, ...]  # Patterns of the kernels whose results steer later launches.


WORKLOADS: dict[str, Workload] = {}


def workload(name: str, *args: Any, least_arch: int = 0, runs: tuple[str, ...] = (), **keywords: Any) -> Callable[[Any], Any]:
    """Enters the function, to be called with the other arguments."""

    def enter(function: Any) -> Any:
        WORKLOADS[name] = Workload(functools.partial(function, *args, **keywords), least_arch, runs)
        return function

    return enter


def find(path: str) -> Any:
    """A name within a module, as in `package.module.name`."""
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def repeated(values: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    """Drawing every element of a large tensor would take longer than all the rest."""
    count = math.prod(shape)
    return values[:count].repeat(-(-count // len(values)))[:count].view(shape)


def normal(*shape: int, dtype: torch.dtype = BF16, scale: float = 1) -> torch.Tensor:
    return repeated((torch.randn(RANDOM_VALUES) * scale).to(dtype), shape)


def positive(*shape: int, dtype: torch.dtype = torch.float32, scale: float = 1) -> torch.Tensor:
    return repeated(((torch.rand(RANDOM_VALUES) + 0.1) * scale).to(dtype), shape)


def integers(*shape: int, low: int = 0, high: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return repeated(torch.randint(low, high, (RANDOM_VALUES,)).to(dtype), shape)


def starts(count: int, length: int) -> torch.Tensor:
    """Where each of some equal sequences begins, and where the last one ends."""
    return torch.arange(count + 1, dtype=torch.int32) * length


def lengths(count: int, length: int) -> torch.Tensor:
    return torch.full((count,), length, dtype=torch.int32)


def shuffled(*shape: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.randperm(math.prod(shape)).to(dtype).view(shape)
