"""Hands what was compiled for an estimate on to the JIT, so that an autotuner's leaders are compiled only once."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Made = TypeVar("Made")
Work = dict[str, Any]  # Results, by the call that made each.

_this_thread = threading.local()
_offered: Work = {}


def remembered(make: Callable[..., Made], *args: Any, **keywords: Any) -> Made:
    """For a function whose result depends only on what its arguments print as."""
    work = getattr(_this_thread, "work", None)
    if work is None and not _offered:
        return make(*args, **keywords)
    call = repr((make.__name__, args, keywords))
    made: Made = _offered.pop(call, None) or make(*args, **keywords)
    if work is not None:
        work[call] = made
    return made


@contextlib.contextmanager
def keeping(work: Work) -> Iterator[None]:
    _this_thread.work = work
    try:
        yield
    finally:
        _this_thread.work = None


def offer(work: Work) -> None:
    """Each result is taken once. What nobody has taken is dropped at the next offer."""
    _offered.clear()
    _offered.update(work)
