"""The emulated GPU's time. Each launch moves it on by its estimate, and events and benchmarks read it."""

from __future__ import annotations

import functools
import inspect
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import triton.testing
from triton.runtime.driver import driver

from ._patching import Change, replaced

_MICROSECONDS_AN_INSTRUCTION = 1e-3
# Triton's own `do_bench` counts the clearing only when it works out how often to repeat. With this, it repeats once.
_CLEARING_MICROSECONDS = 1e6


class _Trial(threading.local):
    microseconds: float | None = None  # None outside a trial.


class Clock:
    def __init__(self) -> None:
        self.microseconds = 0.0
        self.readers: weakref.WeakSet[Event] = weakref.WeakSet()
        self._trial = _Trial()

    def is_trial(self) -> bool:
        """An autotuner wants only a time from this thread's launches, so those that have an estimate need not run."""
        return self._trial.microseconds is not None

    def is_read(self) -> bool:
        return self.is_trial() or bool(self.readers)

    def advance(self, microseconds: float) -> None:
        if self._trial.microseconds is None:
            self.microseconds += microseconds
        else:
            self._trial.microseconds += microseconds

    def advance_by_count(self, instructions: int, kernel: str, obstacle: Exception) -> None:
        if not self.is_trial():
            warnings.warn(f"{kernel} has no estimate, so it is timed at 1 ns for each instruction: {obstacle}", stacklevel=1)
        self.advance(instructions * _MICROSECONDS_AN_INSTRUCTION)

    def clear_cache(self) -> None:
        if not self.is_trial():
            self.advance(_CLEARING_MICROSECONDS)

    def benchmark_trial(self, call: Callable[[], object], quantiles: Sequence[float] | None = None, **others: object) -> Any:
        """For autotuners: the estimated milliseconds of a call's launches. The events around it see none of them."""
        outer, self._trial.microseconds = self._trial.microseconds, 0.0
        try:
            call()
            milliseconds = self._trial.microseconds / 1000
        finally:
            self._trial.microseconds = outer
        return [milliseconds] * len(quantiles) if quantiles else milliseconds


clock = Clock()


class Event:
    """The time between two is the sum of the estimates of the launches between them; if there are none, it is the host's."""

    def __init__(self, enable_timing: bool = False, **others: object) -> None:
        self._is_timing, self._microseconds, self._host_seconds = enable_timing, 0.0, 0.0

    def record(self, stream: object = None) -> None:
        self._microseconds, self._host_seconds = clock.microseconds, time.perf_counter()
        if self._is_timing:
            clock.readers.add(self)

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: Event) -> float:
        estimated = round(end._microseconds - self._microseconds, 4) / 1000  # Rounded, so as not to depend on earlier launches.
        return estimated or (end._host_seconds - self._host_seconds) * 1000


def do_bench(
    fn: Callable[[], object], grad_to_none: Any = None, quantiles: Sequence[float] | None = None, return_mode: str = "mean"
) -> Any:
    """Two calls, of which the second is timed: the first may launch what later ones do not."""
    start, end = Event(enable_timing=True), Event(enable_timing=True)
    fn()
    for tensor in grad_to_none or ():
        tensor.grad = None
    start.record()
    fn()
    end.record()
    return triton.testing._summarize_statistics([start.elapsed_time(end)], quantiles, return_mode)


def _on_the_emulator(original: Callable[..., Any], emulator: object) -> Callable[..., Any]:
    """A program may keep the function after the plug-in is off."""

    @functools.wraps(original)
    def benchmark(*args: Any, **keywords: Any) -> Any:
        if type(driver.active) is not type(emulator):
            return original(*args, **keywords)
        given = inspect.signature(original).bind(*args, **keywords).arguments
        return do_bench(**{name: value for name, value in given.items() if name not in ("warmup", "rep")})

    return benchmark


def timing_by_estimate(emulator: object) -> Iterator[Change]:
    for name in ("do_bench", "do_bench_cudagraph"):
        yield replaced(triton.testing, name, _on_the_emulator(getattr(triton.testing, name), emulator))
