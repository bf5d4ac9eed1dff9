"""Waiting for a launch on the emulator, so that Ctrl-C ends it and a terminal shows how far it is."""

from __future__ import annotations

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from . import _library as c

_QUIET_SECONDS = 1.0  # A short launch shows nothing.
_REFRESH_SECONDS = 0.1
Outcome = TypeVar("Outcome")


class _ProgressLine:
    def __init__(self, name: str) -> None:
        self.name, self.start, self.blocks = name, time.monotonic(), ""
        self.lock, self.is_shown = threading.RLock(), False

    def note(self, context: int, done: int, blocks: int) -> None:
        self.blocks = f"{done} of {blocks} blocks, "

    def show(self) -> None:
        if (seconds := time.monotonic() - self.start) >= _QUIET_SECONDS:
            with self.lock:
                self.is_shown = True
                print(f"\remulating {self.name:.40}: {self.blocks}{seconds:.0f} s\033[K", end="", file=sys.stderr, flush=True)

    def hide(self) -> None:
        with self.lock:
            if self.is_shown:
                print("\r\033[K", end="", file=sys.stderr, flush=True)
            self.is_shown = False

    def clearing_for(self, write: Callable[..., None]) -> Callable[..., None]:
        def write_on_a_clear_line(*args: Any) -> None:
            with self.lock:
                self.hide()
                write(*args)

        return write_on_a_clear_line


def _fulfil(outcome: Future[Outcome], launch: Callable[[], Outcome]) -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(launch())
        except BaseException as error:
            outcome.set_exception(error)


def attended(launch: Callable[[], Outcome], request: Any, name: str, write: Callable[..., None]) -> Outcome:
    """Python handles signals only on the main thread, between calls into C. So that thread waits while another launches.

    `write` is the request's callback for the kernel's printf.
    """
    main = threading.main_thread()
    if threading.current_thread() is not main or not main.is_alive():  # No thread may start while Python exits.
        return launch()
    stop, line = ctypes.c_int(0), _ProgressLine(name)
    request.stop = ctypes.pointer(stop)
    if is_watched := bool(sys.stderr and sys.stderr.isatty()):
        request.progress, request.print = c.Progress(line.note), c.Print(line.clearing_for(write))
    outcome: Future[Outcome] = Future()
    try:
        threading.Thread(target=_fulfil, args=(outcome, launch), name=f"dotptx: {name}").start()
        while not wait([outcome], _REFRESH_SECONDS).done:
            if is_watched:
                line.show()
        return outcome.result()
    finally:
        stop.value = 1
        if not outcome.cancel():  # A launch that has begun must be over before its arrays can go away.
            wait([outcome])
        line.hide()
