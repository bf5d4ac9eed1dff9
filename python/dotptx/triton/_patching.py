"""Changes to other people's modules that are undone at the end of a `with` block."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

Change = contextlib.AbstractContextManager[Any]


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    was_there, before = name in vars(owner), vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before) if was_there else delattr(owner, name)


@contextlib.contextmanager
def replaced_item(items: MutableMapping[str, Any], key: str, value: Any) -> Iterator[None]:
    before = {key: items[key]} if key in items else {}
    items[key] = value
    try:
        yield
    finally:
        items.update(before) if before else items.pop(key, None)


def each_replaced(owner: Any, members: Mapping[str, Any]) -> Iterator[Change]:
    return (replaced(owner, name, value) for name, value in members.items())


class _StandIn:
    """Takes the place of a function and equals it, so that it is found in PyTorch's tables whenever those were made."""

    def __init__(self, original: Callable[..., Any], replacement: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._original, self._replacement = original, replacement

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._replacement(*args, **keywords)

    def __eq__(self, other: object) -> bool:
        return other is self or other == self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> str:
        return self._original.__name__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._original.__class__


def standing_in(owner: Any, functions: Mapping[str, Callable[..., Any]]) -> Iterator[Change]:
    return each_replaced(owner, {name: _StandIn(getattr(owner, name), function) for name, function in functions.items()})


@contextlib.contextmanager
def all_of(changes: Iterable[Change]) -> Iterator[None]:
    """Makes each change before it asks for the next."""
    with contextlib.ExitStack() as stack:
        for change in changes:
            stack.enter_context(change)
        yield
