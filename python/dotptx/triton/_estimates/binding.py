"""Follows a launch through autotuners and heuristics down to the JIT function, and launches nothing."""

from __future__ import annotations

import copy
import inspect
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from triton import knobs
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import JITFunction, create_function_from_signature

from ..._stand_ins import decoy, with_each_array
from .._arrays import as_tensor

_COMPILATION_KNOBS = ("instrumentation_mode", "fpsan_homomorphic_casts")  # The JIT makes options of those that it has.


@dataclass(frozen=True)
class Call:
    """What one level of a kernel is called with. Its keywords include the grid."""

    kernel: Any
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    config: Any = None  # What an autotuner above has chosen.

    @property
    def named(self) -> dict[str, Any]:
        return dict(zip(self.kernel.arg_names, self.args)) | self.keywords


@dataclass(frozen=True)
class Bound:
    """A launch of a JIT function, as its compiler and its launcher see it."""

    source: Any
    options: Any
    named: dict[str, Any]
    grid: Any

    @property
    def args(self) -> tuple[Any, ...]:
        return tuple(self.named.values())

    def extents(self) -> tuple[int, ...]:
        return extents_of(self.grid(self.named) if callable(self.grid) else self.grid)


def extents_of(grid: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, grid if isinstance(grid, Sequence) else [grid]))


def _after_hook(hook: Any, call: Call) -> Call:
    """A configuration's hook may set the blocks of descriptors, which the code depends on. It may also write to arrays."""
    originals: dict[int, tuple[Any, Any]] = {}

    def hide(array: Any) -> Any:
        stand_in = decoy(array)
        originals[id(stand_in)] = stand_in, array
        return stand_in

    def reveal(array: Any) -> Any:
        return originals.get(id(array), (None, array))[1]

    args, values = with_each_array(hide, (call.args, tuple(call.keywords.values())))
    hook(Call(call.kernel, args, dict(zip(call.keywords, values))).named)
    args, values = with_each_array(reveal, (args, values))
    return Call(call.kernel, args, dict(zip(call.keywords, values)), call.config)


def configured(call: Call, config: Any) -> Call:
    """What an autotuner calls the next level with."""
    if conflicts := call.keywords.keys() & config.kwargs.keys():
        raise ValueError(f"{', '.join(sorted(conflicts))} cannot be given, because the autotuner chooses that")
    inner = Call(call.kernel.fn, call.args, call.keywords | config.all_kwargs(), config)
    return _after_hook(config.pre_hook, inner) if config.pre_hook else inner


def _own_choices(call: Call) -> list[Any]:
    """The configurations that the autotuner's own `prune_configs_by` leaves."""
    tuner = copy.copy(call.kernel)
    if getattr(tuner.early_config_prune, "is_by_estimate", False):
        tuner.early_config_prune = None
    tuner.nargs = dict(zip(tuner.arg_names, call.args))
    return list(inspect.unwrap(type(tuner).prune_configs)(tuner, call.keywords) if len(tuner.configs) > 1 else tuner.configs)


def jit_calls(call: Call) -> Iterator[Call]:
    """One for each configuration."""
    kernel = call.kernel
    if isinstance(kernel, JITFunction):
        yield call
    elif isinstance(kernel, Autotuner):
        for config in _own_choices(call):
            yield from jit_calls(configured(call, config))
    else:
        keywords = dict(call.keywords)
        for name, heuristic in kernel.values.items() if isinstance(kernel, Heuristics) else ():
            keywords[name] = heuristic(Call(kernel, call.args, keywords).named)
        yield from jit_calls(Call(kernel.fn, call.args, keywords, call.config))


def bind(call: Call, backend: Any) -> Bound:
    """As `JITFunction.run` does, so that what is compiled has the same key in Triton's cache."""
    function, keywords = call.kernel, {name: as_tensor(value) for name, value in call.keywords.items()}
    grid, _ = keywords.pop("grid", None), keywords.pop("warmup", None)
    keywords["debug"] = keywords.get("debug", function.debug) or knobs.runtime.debug
    keywords |= {name: getattr(knobs.compilation, name) for name in _COMPILATION_KNOBS if hasattr(knobs.compilation, name)}
    binder = create_function_from_signature(function.signature, function.params, backend)
    named, specialization, rest = binder(*map(as_tensor, call.args), **keywords)
    options, *description = function._pack_args(backend, keywords, named, specialization, rest)
    return Bound((GluonASTSource if function.is_gluon() else ASTSource)(function, *description), options, named, grid)
