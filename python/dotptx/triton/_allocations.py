"""The allocations behind the arguments of a launch. They count whole, because a kernel may leave the slice that it is given."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .._memory import is_array, view_of

Allocation = tuple[int, int]  # Its first address, and the one past its last.
Path = tuple[int, ...]  # The position of an argument, and then its place within any tuples.
Pair = tuple[int, int]  # Of pointers, by their places among the paths.
UNSEEN: Allocation = (0, 1 << 64)  # It may overlap any other.


def allocation_of(value: Any) -> Allocation:
    """Of a tensor or an array, or of what stands on one, such as a descriptor."""
    try:
        if hasattr(value, "untyped_storage"):
            storage = value.untyped_storage()
            start = storage.data_ptr()
            end = start + storage.nbytes()
        elif is_array(value) and (view := view_of(value)):
            return view.allocation
        else:
            start, end = allocation_of(value.base)
        # A wrapper's own address must bear out what it seems to stand on.
        return (start, end) if not hasattr(value, "data_ptr") or start <= value.data_ptr() <= end else UNSEEN
    except (AttributeError, RuntimeError):  # A bare address has no base, and some tensors have no storage.
        return UNSEEN


def pointer_paths(kinds: Iterable[Any]) -> Iterator[Path]:
    """Of the pointers and descriptors in a signature. Whatever else becomes of it, a kernel's parameters keep their order."""
    for position, kind in enumerate(kinds):
        if isinstance(kind, tuple):
            yield from ((position, *path) for path in pointer_paths(kind))
        elif kind.startswith(("*", "tensordesc")):
            yield (position,)


def overlap(args: Sequence[Any], *paths: Path) -> bool:
    (start, end), (other_start, other_end) = (allocation_of(functools.reduce(operator.getitem, path, args)) for path in paths)
    return start < other_end and other_start < end


def which_are_distinct(kinds: Iterable[Any], args: Sequence[Any]) -> tuple[bool, ...]:
    """For each pointer or descriptor, whether its allocation overlaps no other."""
    paths = list(pointer_paths(kinds))
    return tuple(not any(overlap(args, path, other) for other in paths if other != path) for path in paths)


def is_plain(descriptor: Any) -> bool:
    return bool(descriptor.padding != "nan" and not getattr(descriptor, "round_f32_to_tf32", False))


def all_are_plain(kinds: Iterable[Any], args: Sequence[Any]) -> bool:
    """Of the descriptors."""
    values = (functools.reduce(operator.getitem, path, args) for path in pointer_paths(kinds))
    return all(is_plain(value) for value in values if hasattr(value, "block_shape"))
