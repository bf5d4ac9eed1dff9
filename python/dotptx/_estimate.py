"""Estimating how long a launch takes on a card, with no GPU."""

from __future__ import annotations

import ctypes
import functools
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _library as c
from ._compile import Kernel, compile
from ._errors import Error
from ._run import Pointer, pack_launch
from ._targets import Arch, card
from ._waiting import attended


@dataclass(frozen=True)
class Estimate:
    """Every figure is an estimate, not a measurement."""

    gpu: str
    microseconds: float
    bound: str
    tflops: float
    gb_per_s: float  # Of DRAM.
    trust: str
    details: dict[str, Any] = field(repr=False)  # As `dotptx estimate --json` prints them.
    text: str = field(repr=False)
    trace: dict[str, Any] | None = field(repr=False)  # The timeline in the Chrome trace format, if it was asked for.

    def __str__(self) -> str:
        return self.text


def estimate_kernel(
    kernel: Kernel,
    grid: int | Sequence[int],
    args: Sequence[Any],
    gpu: str,
    timeline: bool = False,
    reachable: Sequence[Pointer] | None = None,
    **usage: int,
) -> Estimate:
    """Without the registers and spills of `usage`, the assembler is asked for them."""
    buffers, request = pack_launch(grid, args, reachable, keep_to_slices=False)
    options = c.EstimateOptions(ctypes.sizeof(c.EstimateOptions), c.encode(gpu), timeline, **usage)
    library = c.library()
    arguments = library.dotptx_estimate, c.compiler(), kernel, request, options
    call = functools.partial(c.create, *arguments, free=library.dotptx_estimation_free, otherwise=Error)
    made = attended(call, request, kernel.name, lambda *_: None)
    details = json.loads(library.dotptx_estimation_json(made))
    headline = {name: details[name] for name in ("gpu", "microseconds", "bound", "tflops", "gb_per_s", "trust")}
    trace = json.loads(library.dotptx_estimation_timeline(made)) if timeline else None
    return Estimate(**headline, details=details, text=c.decode(library.dotptx_estimation_text(made)), trace=trace)


def estimate(kernel: Any, grid: Any, *args: Any, gpu: Arch | None = None, timeline: bool = False, **keywords: Any) -> Estimate:
    """Estimates the time of one launch. The arrays are left as they were.

    `kernel` is what `run` takes, with the same arguments, or a `@triton.jit` function with the arguments and keywords of its
    launch; for that, `compiler="triton"` times Triton's code. `gpu` is a card, or a target for its commonest card. By default
    it is the compiled kernel's, or else an H100.
    """
    if isinstance(kernel, Kernel):
        if keywords:
            raise TypeError(f"{kernel!r} is compiled already, so it takes no {next(iter(keywords))!r}")
        return estimate_kernel(kernel, grid, args, card(gpu or kernel.target).name, timeline)
    name = card(gpu or "H100").name
    if isinstance(kernel, str | bytes | os.PathLike):
        return estimate_kernel(compile(kernel, keywords.pop("arch", gpu or name), **keywords), grid, args, name, timeline)
    from .triton import estimate_launch

    return estimate_launch(kernel, grid, args, keywords, name, timeline)
