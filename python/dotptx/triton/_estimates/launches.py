"""`dotptx.estimate` for whatever Triton launches. It needs no plug-in, and changes nothing of one that is on."""

from __future__ import annotations

import dataclasses
from typing import Any

from triton.compiler import CompiledKernel

from ... import _library as c
from ..._compile import registers_and_stack
from ..._estimate import DEFAULT_CARD, Estimate, Scenario
from ..._stand_ins import StandIns
from ..._targets import Arch, card, target
from .._arrays import as_tensor
from .._distinct import variant_for
from .._front_end import is_jit
from .._launcher import Module, load_kernel, usage_of
from .._settings import COMPILERS, Settings
from .binding import Call, extents_of, jit_calls
from .drafts import backend_for, seeming_to_be
from .ranking import UNFIT, Candidate, estimate_code, rank_all


def _estimate_compiled(compiled: Any, grid: Any, args: tuple[Any, ...], gpu: Arch | None, scenario: Scenario) -> Estimate:
    args = StandIns().on_host(as_tensor(args))
    if len(args) == len(compiled.src.signature):
        compiled = variant_for(compiled, args)
    metadata = compiled.metadata
    kernel = load_kernel(getattr(metadata, "dotptx_ptx", None) or compiled.asm["ptx"], metadata, f"{compiled.name}.ptx")
    usage = usage_of(Module(*registers_and_stack(compiled.kernel, compiled.name)), metadata)
    return estimate_code(
        kernel, compiled.src, metadata, extents_of(grid), args, card(gpu or kernel.target).name, scenario, **usage
    )


def _best(candidates: list[Candidate]) -> Candidate:
    """To be the best of all, it must be so among all that an autotuner would time."""
    if len(candidates) == 1:
        return candidates[0]
    order = rank_all(candidates)
    errors = [each.error for each in order if each.error and not isinstance(each.error, UNFIT)]
    if error := next(iter(errors), order[0].error):
        raise error
    return order[0]


def _card_of_plug_in(plug_in: Settings | None, kernel: Any) -> Arch | None:
    """So that an estimate agrees with `do_bench`. Code that was compiled for another chip stays with that one."""
    if not plug_in or not plug_in.arch:
        return None
    if isinstance(kernel, CompiledKernel) and kernel.metadata.target.arch != plug_in.arch.compute_capability:
        return None
    return plug_in.card or plug_in.arch


def estimate_any(
    kernel: Any,
    grid: Any,
    args: tuple[Any, ...],
    keywords: dict[str, Any],
    gpu: Arch | None,
    scenario: Scenario,
    plug_in: Settings | None,
) -> Estimate:
    gpu = gpu or _card_of_plug_in(plug_in, kernel)
    if isinstance(kernel, CompiledKernel):
        if keywords:
            raise TypeError(f"{kernel.name} is compiled already, so it takes no {next(iter(keywords))!r}")
        return _estimate_compiled(kernel, grid, args, gpu, scenario)
    if not is_jit(kernel):
        raise TypeError(f"expected TTIR, PTX, a @triton.jit function or a compiled kernel, not {type(kernel).__name__}")
    keywords = {name: as_tensor(value) for name, value in keywords.items()} | {"grid": grid, "warmup": False}
    c.choose("compiler", compiler := keywords.pop("compiler", "dotptx"), COMPILERS)
    there, name, stand_ins = target(gpu or DEFAULT_CARD), card(gpu or DEFAULT_CARD).name, StandIns()
    backend = backend_for(Settings(there, "emulator", compiler), there.compute_capability)
    with seeming_to_be(there, name):
        best = _best([Candidate(call, backend, name, stand_ins) for call in jit_calls(Call(kernel, as_tensor(args), keywords))])
        best.draft.translate({})
    best.reckon(assemble=True, scenario=scenario)
    assert best.estimate
    return dataclasses.replace(best.estimate, config=best.config)
