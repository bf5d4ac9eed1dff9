"""Finds the configurations of a launch with the best estimates, and compiles as little as will do.

Each has a time that flatters it, which is made truer only while it is among the leaders:
1. Those that differ only in their stages are a family, of which one is compiled. The others have the same work for the tensor
   cores and the L2, so they start with the time that this work takes.
2. Once compiled to PTX, it is estimated as if its registers limited nothing.
3. Once assembled, it is estimated with its registers and spills.
When all the leaders have come to the third step, the rest could only have fallen further behind.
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
from ..._estimate import USUAL_SCENARIO, Estimate, Scenario, estimate_kernel
from ..._stand_ins import StandIns, untouched_bytes
from .._ahead import Work
from .._allocations import all_are_plain, which_are_distinct
from .._backend import PLAIN, PROMISE, Backend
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
    kernel: Kernel, source: Any, metadata: Any, grid: tuple[int, ...], args: Any, card: str, scenario: Scenario, **usage: int
) -> Estimate:
    if not all(grid):
        raise ValueError("the grid is empty, so there is nothing to estimate")
    values, reachable = pack_arguments(
        kernel, source.signature, metadata, grid, args, lambda _, size, alignment: untouched_bytes(size)
    )
    return estimate_kernel(kernel, grid, values, card, scenario, reachable, **usage)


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
            plain = all_are_plain(bound.source.signature.values(), self._args)
            options = backend.parse_options(vars(options) | {PROMISE: promise, PLAIN: plain})
        self.draft = draft_of(bound.source, options, backend)
        numbers = [arg for arg in self._args if isinstance(arg, int | float)]
        self.family = repr((self.draft.family, self._grid, numbers))
        self.floor = 0.0  # Its time until it has an estimate.
        self.is_final = False  # It has an error, or its estimate knows its registers.

    @property
    def microseconds(self) -> float:
        if self.error:
            return math.inf
        return self.estimate.microseconds if self.estimate else self.floor

    @property
    def floor_of_family(self) -> float:
        """Spills go through the L2 too, and other stages may have none."""
        if not self.estimate or self.estimate.details["spill_bytes"]:
            return 0.0
        return self.estimate.microseconds * float(max(self.estimate.details["busy"][unit] for unit in ("tensor cores", "L2")))

    def attempt(self, step: Callable[..., object], *args: Any) -> None:
        try:
            if not self.error:
                step(*args)
        except Exception as error:
            self.error, self.is_final = error, True

    def reckon(self, assemble: bool, scenario: Scenario = USUAL_SCENARIO) -> None:
        draft = self.draft
        try:
            draft.compile()
            if assemble:
                draft.assemble()
        finally:
            self.work |= draft.work
            draft.work.clear()
        self.is_final = draft.is_assembled
        self.estimate = estimate_code(
            draft.kernel, draft.source, draft.metadata, self._grid, self._args, self._card, scenario, **draft.usage
        )


def _advance(candidates: Iterable[Candidate], modules: dict[str, Any], assemble: bool = False) -> None:
    """Takes each one step further, or with `assemble` to the last."""
    with all_cores() as pool:
        pending = []
        for candidate in candidates:
            candidate.attempt(candidate.draft.translate, modules)
            pending.append(pool.submit(candidate.attempt, candidate.reckon, assemble or bool(candidate.estimate)))
        for future in pending:
            future.result()


def _by_time(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: candidate.microseconds)


def rank_all(candidates: list[Candidate]) -> list[Candidate]:
    """The best first, and those with errors last."""
    _advance(candidates, {}, assemble=True)
    return _by_time(candidates)


def rank_leaders(candidates: list[Candidate], count: int) -> list[Candidate]:
    """The same, but only the first few are sure to be in order."""
    modules: dict[str, Any] = {}
    firsts = {candidate.family: candidate for candidate in reversed(candidates)}
    _advance(firsts.values(), modules)
    for candidate in candidates:
        candidate.floor = firsts[candidate.family].floor_of_family
    while True:
        order = _by_time(candidates)
        unsure = [each for each in order[:count] if not each.is_final]
        if not unsure:
            return order
        _advance([each for each in unsure if not each.estimate] or unsure, modules)  # ptxas costs the most, so it goes last.
