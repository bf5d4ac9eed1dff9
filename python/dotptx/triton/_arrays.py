"""Lets NumPy arrays stand where Triton expects tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np


class HostTensor(np.ndarray[Any, Any]):
    """A view of an array, with the methods of a PyTorch tensor that Triton and its autotuner call."""

    def data_ptr(self) -> int:
        address: int = self.__array_interface__["data"][0]
        return address

    def element_size(self) -> int:
        return self.itemsize

    def numel(self) -> int:
        return self.size

    def stride(self, dim: int | None = None) -> Any:
        strides = tuple(stride // self.itemsize for stride in self.strides)
        return strides if dim is None else strides[dim]

    def zero_(self) -> None:
        self[...] = 0

    def clone(self) -> HostTensor:
        return self.copy()

    def copy_(self, other: HostTensor) -> None:
        self[...] = other


def as_tensor(value: Any) -> Any:
    """Gives a NumPy scalar as a number, and an array as a tensor with the same memory. Anything else stays as it is."""
    if isinstance(value, np.ndarray) and not hasattr(value, "data_ptr"):
        if not value.dtype.isnative or value.dtype.hasobject:
            raise TypeError(f"a kernel cannot use an array of {value.dtype}")
        return value.view(HostTensor)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple) and any(as_tensor(item) is not item for item in value):
        items = map(as_tensor, value)
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return value


def taking_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def with_tensors(*args: Any, **keywords: Any) -> Any:
        return function(*map(as_tensor, args), **{name: as_tensor(value) for name, value in keywords.items()})

    return with_tensors


def describing_arrays(check: Callable[[Any], None]) -> Callable[[Any], None]:
    """Wraps the checks of a new tensor descriptor, one of which asks what only a type of PyTorch's can answer."""

    def with_tensor(descriptor: Any) -> None:
        descriptor.base, padding = as_tensor(descriptor.base), descriptor.padding
        if padding == "nan" and isinstance(descriptor.base, HostTensor):
            if descriptor.base.dtype.kind in "iub":
                raise TypeError(f"an array of {descriptor.base.dtype} cannot be padded with NaN")
            descriptor.padding = "zero"
        check(descriptor)
        descriptor.padding = padding

    return with_tensor
