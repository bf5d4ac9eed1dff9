"""Arrays that stand for the arguments of a launch which is only estimated. They take no memory until they are touched."""

from __future__ import annotations

import copy
import dataclasses
import mmap
from collections.abc import Callable
from typing import Any

from ._memory import is_array, is_tensor
from ._run import TensorMap

_MAP_NORESERVE = 0x4000
_MOST_INDEX_BYTES = 64 << 20


def untouched_bytes(size: int) -> Any:
    """Zeros that begin at a page."""
    import numpy as np

    return np.frombuffer(mmap.mmap(-1, max(size, 1), mmap.MAP_PRIVATE | _MAP_NORESERVE), np.uint8)[:size]


def with_each_array(change: Callable[[Any], Any], value: Any) -> Any:
    """Goes into tuples, and makes copies of descriptors and of other wrappers around a tensor."""
    if is_array(value) or is_tensor(value):
        return change(value)
    if isinstance(value, tuple):
        items = [with_each_array(change, item) for item in value]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    if isinstance(value, TensorMap):
        return dataclasses.replace(value, array=change(value.array))
    if "base" in getattr(value, "__dict__", ()):
        value = copy.copy(value)
        vars(value)["base"] = with_each_array(change, value.base)
    return value


def decoy(value: Any) -> Any:
    """Has the shape, strides and type of an array or a tensor, and none of its memory."""
    if is_tensor(value):
        return value.new_empty_strided(value.shape, value.stride(), device="meta")
    import numpy as np

    strides = tuple(map(abs, value.strides))
    size = sum(max(extent - 1, 0) * stride for extent, stride in zip(value.shape, strides)) + value.itemsize
    return np.ndarray(value.shape, value.dtype, untouched_bytes(size), 0, strides).view(type(value))


class StandIns:
    """Tensors in host memory for those on a GPU or on the meta device. Those that share a storage still do."""

    def __init__(self) -> None:
        self._storages: dict[int, tuple[Any, Any]] = {}  # By identity: the original, which must stay alive, and its stand-in.

    def on_host(self, value: Any) -> Any:
        return with_each_array(self._tensor_on_host, value)

    def _tensor_on_host(self, tensor: Any) -> Any:
        if is_array(tensor) or tensor.is_cpu:
            return tensor
        import torch

        storage = tensor.untyped_storage()
        if id(storage) not in self._storages:
            host = torch.from_numpy(untouched_bytes(storage.nbytes())).untyped_storage()
            # Addresses and trip counts may come from integers, but hardly from the many that are quantised weights.
            is_integer = not (tensor.is_floating_point() or tensor.is_complex())
            if is_integer and not tensor.is_meta and storage.nbytes() <= _MOST_INDEX_BYTES:
                host.copy_(storage)
            self._storages[id(storage)] = storage, host
        _, host = self._storages[id(storage)]
        return torch.empty(0, dtype=tensor.dtype, device="cpu").set_(host, tensor.storage_offset(), tensor.shape, tensor.stride())
