"""Estimating how long a launch takes on a card, with no GPU."""

from __future__ import annotations

import ctypes
import functools
import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from . import _charts
from . import _library as c
from ._compile import Kernel, compile, load_ptx, read_source
from ._errors import Error
from ._run import Pointer, pack_launch
from ._stand_ins import StandIns
from ._svg import Svg, escaped
from ._targets import Arch, card
from ._waiting import attended

DEFAULT_CARD = "H100"


class Scenario(NamedTuple):
    timeline: bool = False
    warm_l2: bool = False


USUAL_SCENARIO = Scenario()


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
    trace_text: str | None = field(repr=False)
    config: Any = field(default=None, repr=False)  # Of an autotuned kernel, the one with the best estimate.

    @functools.cached_property
    def trace(self) -> dict[str, Any] | None:
        """The timeline in the Chrome trace format."""
        return json.loads(self.trace_text) if self.trace_text else None

    def _require_trace(self) -> str:
        if not self.trace_text:
            raise ValueError("this estimate has no timeline; pass timeline=True to dotptx.estimate")
        return self.trace_text

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Perfetto and chrome://tracing open the file."""
        Path(path).write_text(self._require_trace(), encoding="utf-8")

    def roofline(self) -> Svg:
        return _charts.roofline(self.details)

    def timeline(self, start: float = 0, end: float | None = None) -> Svg:
        """All of it, or the part between two times in microseconds."""
        return _charts.timeline(json.loads(self._require_trace()), start, end)

    def __str__(self) -> str:
        return self.text

    def _repr_svg_(self) -> str:
        return self.roofline()._repr_svg_()

    def _repr_html_(self) -> str:
        pictures = [self.roofline(), *([self.timeline()] if self.trace_text else [])]
        text = "\n".join(map(escaped, self.text.splitlines()))
        return f"<div><pre>{text}</pre>{''.join(f'<div>{picture}</div>' for picture in pictures)}</div>"


def estimate_kernel(
    kernel: Kernel,
    grid: int | Sequence[int],
    args: Sequence[Any],
    gpu: str,
    scenario: Scenario = USUAL_SCENARIO,
    reachable: Sequence[Pointer] | None = None,
    max_steps: int = 0,
    **usage: int,
) -> Estimate:
    """Without the registers and spills of `usage`, the assembler is asked for them."""
    buffers, request = pack_launch(grid, args, reachable, is_estimate=True, max_steps=max_steps)
    options = c.EstimateOptions(ctypes.sizeof(c.EstimateOptions), c.encode(gpu), **scenario._asdict(), **usage)
    library = c.library()
    arguments = library.dotptx_estimate, c.compiler(), kernel, request, options
    call = functools.partial(c.create, *arguments, free=library.dotptx_estimation_free, otherwise=Error)
    made = attended(call, request, kernel.name, lambda *_: None)
    details = json.loads(library.dotptx_estimation_json(made))
    headline = {name: details[name] for name in ("gpu", "microseconds", "bound", "tflops", "gb_per_s", "trust")}
    trace = c.decode(library.dotptx_estimation_timeline(made)) if scenario.timeline else None
    return Estimate(**headline, details=details, text=c.decode(library.dotptx_estimation_text(made)), trace_text=trace)


def _from_source(source: Any, gpu: Arch | None, keywords: dict[str, Any]) -> Kernel:
    text, name = read_source(source)
    arch = keywords.pop("arch", None)
    if re.search(rb"^\s*\.version\s+\d", text, re.MULTILINE):
        return load_ptx(name or text, arch, **keywords)
    return compile(name or text, arch or gpu or DEFAULT_CARD, **keywords)


def estimate(
    kernel: Any,
    grid: Any,
    *args: Any,
    gpu: Arch | None = None,
    timeline: bool | None = None,
    warm_l2: bool = False,
    **keywords: Any,
) -> Estimate:
    """Estimates the time of one launch. The arrays are left as they were.

    `kernel` is TTIR, PTX or a `Kernel`, with the arguments of `run` and the keywords of `compile` or `load_ptx`. Or it is
    anything that Triton launches, with the arguments and keywords of that launch; then `compiler="triton"` times Triton's code.
    `gpu` is a card, or a target for its commonest card. By default it is that of compiled code, or else an H100;
    for what Triton launches, the plug-in's comes first.
    A `timeline` takes longer than the estimate, so by default there is one only in a notebook.
    With `warm_l2`, the inputs are in L2 already, as far as they fit.
    """
    scenario = Scenario("ipykernel" in sys.modules if timeline is None else timeline, warm_l2)
    if isinstance(kernel, str | bytes | os.PathLike):
        gpu = gpu or keywords.get("arch")
        kernel = _from_source(kernel, gpu, keywords)
    elif not isinstance(kernel, Kernel):
        from .triton import estimate_launch

        return estimate_launch(kernel, grid, args, keywords, gpu, scenario)
    elif keywords:
        raise TypeError(f"{kernel!r} is compiled already, so it takes no {next(iter(keywords))!r}")
    return estimate_kernel(kernel, grid, StandIns().on_host(args), card(gpu or kernel.target).name, scenario)
