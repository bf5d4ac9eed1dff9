"""Orders the configurations of a launch by their estimates, with as few runs of ptxas as will do.

Each is first estimated as if its registers limited nothing, which flatters it. Those in the lead are then assembled and estimated
again, until all the leaders have been. So the others could only have fallen further behind.
"""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources, PTXASError

from ..._compile import Kernel
from ..._estimate import Estimate, estimate_kernel
from ..._stand_ins import StandIns, untouched_bytes
from .._ahead import Work
from .._allocations import which_are_distinct
from .._backend import PROMISE, Backend
from .._launcher import pack_arguments
from .binding import Call, bind
from .drafts import draft_of

UNFIT = (OutOfResources, CompileTimeAssertionFailure, PTXASError)  # Triton's autotuner passes over these.


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


@contextlib.contextmanager
def all_cores(**keywords: Any) -> Iterator[ThreadPoolExecutor]:
    """After Ctrl-C, what has not begun is dropped."""
    pool = ThreadPoolExecutor(usable_cores(), "dotptx", **keywords)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def estimate_code(
    kernel: Kernel, source: Any, metadata: Any, grid: tuple[int, ...], args: Any, card: str, timeline: bool, **usage: int
) -> Estimate:
    if not all(grid):
        raise ValueError("the grid is empty, so there is nothing to estimate")
    values, reachable = pack_arguments(
        kernel, source.signature, metadata, grid, args, lambda _, size, alignment: untouched_bytes(size)
    )
    return estimate_kernel(kernel, grid, values, card, timeline, reachable, **usage)


class Candidate:
    """One configuration of a launch. Its steps leave it with an estimate or with an error."""

    def __init__(self, call: Call, backend: Backend, card: str, stand_ins: StandIns) -> None:
        self.config, self._card = call.config, card
        self.estimate: Estimate | None = None
        self.error: Exception | None = None
        self.work: Work = {}
        bound = bind(call, backend)
        self._args, self._grid, options = stand_ins.on_host(bound.args), bound.extents(), bound.options
        if backend.settings.compiler == "dotptx":
            promise = which_are_distinct(bound.source.signature.values(), self._args)
            options = backend.parse_options(vars(options) | {PROMISE: promise})
        self.draft = draft_of(bound.source, options, backend)
        self.is_final = False  # It has an error, or its estimate knows its registers.

    @property
    def microseconds(self) -> float:
        return self.estimate.microseconds if self.estimate and not self.error else math.inf

    def attempt(self, step: Callable[..., object], *args: Any) -> None:
        try:
            if not self.error:
                step(*args)
        except Exception as error:
            self.error, self.is_final = error, True

    def reckon(self, assemble: bool, timeline: bool = False) -> None:
        draft = self.draft
        try:
            draft.compile()
            if assemble:
                draft.assemble()
        finally:
            self.work |= draft.work
            draft.work.clear()
        self.is_final = draft.is_assembled
        launch = draft.kernel, draft.source, draft.metadata, self._grid, self._args
        self.estimate = estimate_code(*launch, self._card, timeline, **draft.usage)


def rank(candidates: Iterable[Candidate], leaders: int, assemble_all: bool = False) -> list[Candidate]:
    """The best first, and those with errors last."""
    order, modules = list(candidates), dict[str, Any]()
    with all_cores() as pool:
        pending = []
        for candidate in order:
            candidate.attempt(candidate.draft.translate, modules)
            pending.append(pool.submit(candidate.attempt, candidate.reckon, assemble_all))
        while pending:
            for future in pending:
                future.result()
            order.sort(key=lambda candidate: candidate.microseconds)
            pending = [pool.submit(each.attempt, each.reckon, True) for each in order[:leaders] if not each.is_final]
    return order
