"""Where arrays and tensors lie in host memory, so that a kernel can work on them in place."""

from __future__ import annotations

import bisect
import gc
import inspect
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple


class Span(NamedTuple):
    start: int
    end: int


class View(NamedTuple):
    """An address, and the allocation around it: as on a GPU, a kernel that is given a slice may reach the rest."""

    address: int
    allocation: Span
    writable: bool = True
    source: Any = None  # The array or tensor, if there is one.


def _loaded_class(module: str, name: str) -> tuple[type, ...]:
    """Empty unless the program has imported the module, since it can have no instances until then."""
    found = getattr(sys.modules.get(module), name, None)
    return (found,) if found else ()


def is_array(value: object) -> bool:
    return issubclass(type(value), _loaded_class("numpy", "ndarray"))


def is_tensor(value: object) -> bool:
    return issubclass(type(value), _loaded_class("torch", "Tensor"))


def _array_span(array: Any) -> Span:
    address = array.__array_interface__["data"][0]
    if not array.size:
        return Span(address, address)
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides)]
    return Span(address + sum(r for r in reaches if r < 0), address + sum(r for r in reaches if r > 0) + array.itemsize)


def view_of(value: Any) -> View | None:
    """For a NumPy array or a PyTorch tensor in host memory; otherwise None."""
    if is_array(value):
        owner = value
        while is_array(owner.base):
            owner = owner.base
        return View(value.__array_interface__["data"][0], _array_span(owner), value.flags.writeable, value)
    if is_tensor(value) and value.is_cpu:
        storage = value.untyped_storage()
        return View(value.data_ptr(), Span(storage.data_ptr(), storage.data_ptr() + storage.nbytes()), source=value)
    return None


def bytes_in_slices(span: Span, views: Iterable[View]) -> Any:
    """An array with a bool for each byte of the span: whether it is in an element of one of the views. None if all are."""
    import numpy as np

    inside = np.zeros(span.end - span.start, bool)
    for source in (view.source for view in views):
        if source is None:
            return None
        if is_array(source):
            address, size, strides = source.__array_interface__["data"][0], source.itemsize, source.strides
        else:
            address, size = source.data_ptr(), source.element_size()
            strides = [stride * size for stride in source.stride()]
        if all(source.shape):
            shape = [extent if stride else 1 for extent, stride in zip(source.shape, strides)]
            np.ndarray((*shape, size), bool, inside, address - span.start, (*strides, 1)).fill(True)
    return None if inside.all() else inside


class Spans:
    """Allocations, with those that overlap joined into one."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.all: list[Span] = []
        for span in sorted(spans):
            if self.all and span.start < self.all[-1].end:
                self.all[-1] = Span(self.all[-1].start, max(span.end, self.all[-1].end))
            else:
                self.all.append(span)

    def around(self, address: int) -> Span | None:
        index = bisect.bisect_right(self.all, address, key=lambda span: span.start) - 1
        return self.all[index] if index >= 0 and address <= self.all[index].end else None


def _live_objects() -> Iterator[object]:
    """The collector lists tensors. It does not list arrays, nor tuples and dictionaries that hold only such things."""
    tracked = gc.get_objects()
    held = gc.get_referents(*tracked)
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        held += frame.f_locals.values()
    yield from tracked
    yield from held
    yield from gc.get_referents(*(item for item in held if type(item) in (tuple, dict) and not gc.is_tracked(item)))


def live_allocations() -> Spans:
    """Those of every array and CPU tensor that the program holds. This takes a walk over all its objects.

    No registry can stand in for the walk: NumPy has no hook for making an array, or for taking its address.
    """
    kinds = _loaded_class("numpy", "ndarray") + _loaded_class("torch", "Tensor")
    spans = []
    for value in _live_objects():
        if issubclass(type(value), kinds):
            try:
                view = view_of(value)
            except RuntimeError:  # Sparse and fake tensors have no storage.
                continue
            if view and view.writable and view.allocation.start:
                spans.append(view.allocation)
    return Spans(spans)
