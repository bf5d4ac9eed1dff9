"""Puts the back end and the driver into Triton, and takes them out again."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import triton.backends
from triton.compiler.compiler import CompiledKernel
from triton.language.semantic import TritonSemantic
from triton.runtime.autotuner import Autotuner
from triton.runtime.driver import driver
from triton.runtime.jit import JITFunction
from triton.tools.tensor_descriptor import TensorDescriptor

from .._library import build_id
from ._backend import backend_with
from ._caches import caches_apart
from ._distinct import compiling_distinct, returning_variants
from ._errors import OutOfResources
from ._estimates.tuning import preparing_candidates
from ._guard import describing_only_for_hooks
from ._identity import identifying_by_build
from ._patching import Change, all_of, replaced, replaced_item
from ._settings import VARIABLE, Settings
from ._torch_private import if_imported


def _warm_those_that_fit(tuner: Any, *args: Any, **keywords: Any) -> list[Any]:
    """Triton finds that a configuration is too large when it is launched, and dotptx when it is compiled."""
    tuner.nargs = dict(zip(tuner.arg_names, args))
    compiled = []
    for config in tuner.prune_configs(keywords):
        with contextlib.suppress(OutOfResources):
            compiled.append(tuner.fn.warmup(*args, **keywords, **config.all_kwargs()))
    tuner.nargs = None
    return compiled


def _without_negative_values(histogram: Callable[..., Any]) -> Callable[..., Any]:
    """TTIR does not say which integers are signed, so only the front end can tell a byte of -1 from one of 255."""

    def masking(semantic: Any, values: Any, bins: int, mask: Any) -> Any:
        if values.dtype.is_int_signed() and bins > 1 << values.dtype.int_bitwidth - 1:
            natural = semantic.greater_equal(values, semantic.to_tensor(0))
            mask = natural if mask is None else semantic.and_(natural, mask)
        return histogram(semantic, values, bins, mask)

    return masking


def _emulator(settings: Settings) -> Iterator[Change]:
    from triton.experimental.gluon.nvidia import hopper

    from ._arrays import describing_arrays, taking_arrays
    from ._clock import timing_by_estimate
    from ._driver import Emulator
    from ._unwritten import UNWRITTEN_WORD, marking_empty_tensors

    assert settings.arch
    emulator = Emulator(
        settings.arch,
        settings.card,
        settings.multiprocessors,
        settings.profile,
        settings.waive.split("+") if settings.waive else (),
        checks=settings.checks,
        max_steps=settings.max_steps,
        _keep_to_slices=settings.check_slices,
        _unwritten_word=UNWRITTEN_WORD if settings.check_empty else 0,
    )
    backends = triton.backends.backends  # Inductor takes any driver that is not of the class given there for a mistake.
    yield replaced_item(backends, "nvidia", dataclasses.replace(backends["nvidia"], driver=Emulator))
    # The default too, so that `reset_active` comes back to the emulator.
    yield from (replaced(driver, name, emulator) for name in ("_active", "_default"))
    # Triton has no hook for new kinds of argument.
    yield from (replaced(owner, "run", taking_arrays(owner.run)) for owner in (JITFunction, Autotuner))
    for descriptor in (TensorDescriptor, *(getattr(hopper, name) for name in hopper.__all__)):
        yield replaced(descriptor, "__post_init__", describing_arrays(descriptor.__post_init__))
        yield replaced(descriptor, "from_tensor", staticmethod(taking_arrays(descriptor.from_tensor)))
    yield from timing_by_estimate(emulator)
    if settings.fake_cuda:
        from ._fake_cuda import cuda_on_cpu

        yield cuda_on_cpu(emulator)
    if settings.check_empty:
        yield from marking_empty_tensors()


def _set_inductor_tag(tag: str) -> None:
    """PyTorch reads the environment only as it is imported."""
    if if_imported("torch.compiler.config", "cache_key_tag") is not None:
        config: Any = sys.modules["torch.compiler.config"]
        config.cache_key_tag = tag


@contextlib.contextmanager
def _inductor_apart(settings: Settings) -> Iterator[None]:
    """torch.compile has caches of its own that hold cubins and timings."""
    variable, mark = "TORCH_COMPILE_CACHE_KEY_TAG", f"+dotptx-{build_id()}-{settings}"
    own = if_imported("torch.compiler.config", "cache_key_tag") or os.environ.get(variable, "")
    tag = own if own.endswith(mark) else own + mark
    with replaced_item(os.environ, variable, tag):
        _set_inductor_tag(tag)
        yield
        _set_inductor_tag(own)  # Not under `finally`, which would also run as Python exits, when this module is gone.


def _changes(settings: Settings) -> Iterator[Change]:
    backends = triton.backends.backends
    yield replaced_item(backends, "nvidia", dataclasses.replace(backends["nvidia"], compiler=backend_with(settings)))
    yield from caches_apart(settings)
    yield from identifying_by_build()
    yield replaced(Autotuner, "warmup", _warm_those_that_fit)
    yield replaced(Autotuner, "prune_configs", preparing_candidates(Autotuner.prune_configs, settings))
    if settings.compiler == "dotptx":
        yield replaced(JITFunction, "compile", compiling_distinct())
        yield replaced(JITFunction, "run", returning_variants(JITFunction.run))
        yield replaced(CompiledKernel, "launch_metadata", describing_only_for_hooks(CompiledKernel.launch_metadata))
        yield replaced(TritonSemantic, "histogram", _without_negative_values(TritonSemantic.histogram))
    if settings.emulated:
        yield from _emulator(settings)
    else:
        yield replaced_item(os.environ, VARIABLE, str(settings))  # For the workers of torch.compile.
    yield _inductor_apart(settings)


def install(settings: Settings) -> Change:
    return all_of(_changes(settings))
