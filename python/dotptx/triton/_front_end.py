"""Runs Triton's front end alone, for any target, whether or not the plug-in is on."""

from __future__ import annotations

from typing import Any

from triton._C.libtriton import ir
from triton.compiler import ASTSource, CompiledKernel
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.driver import driver
from triton.runtime.jit import JITFunction, MockTensor, create_function_from_signature

from .._explain import Report, report_on
from .._targets import Target
from . import _releases
from ._allocations import all_are_plain, which_are_distinct
from ._arrays import as_tensor
from ._backend import CHOOSES, PLAIN, PROMISE, SWITCHES, Backend, backend_with
from ._caches import caches_of
from ._driver import Emulator
from ._patching import replaced
from ._settings import Settings

# The options of a compiled kernel that are not its target's to choose.
_PORTABLE_OPTIONS = ("num_stages", "num_ctas", "maxnreg", "debug", "sanitize_overflow", "enable_fp_fusion", "extern_libs")


def _bind(kernel: Any, args: list[Any], keywords: dict[str, Any], backend: Backend) -> tuple[ASTSource, Any]:
    """As a launch would. An autotuner is not run: it gives the configuration that it chose last, or its first."""
    while not isinstance(kernel, JITFunction):
        if isinstance(kernel, Autotuner):
            keywords = getattr(kernel, "best_config", kernel.configs[0]).all_kwargs() | keywords
        elif isinstance(kernel, Heuristics):
            for name, heuristic in kernel.values.items():
                keywords = keywords | {name: heuristic(dict(zip(kernel.arg_names, args)) | keywords)}
        kernel = kernel.fn
    keywords = {"debug": bool(kernel.debug)} | keywords
    bound, specialization, rest = create_function_from_signature(kernel.signature, kernel.params, backend)(*args, **keywords)
    options, *description = kernel._pack_args(backend, keywords, bound, specialization, rest)
    source = ASTSource(kernel, *description)
    promise = which_are_distinct(source.signature.values(), list(bound.values()))
    plain = all_are_plain(source.signature.values(), list(bound.values()))
    return source, backend.parse_options(vars(options) | {PROMISE: promise, PLAIN: plain})


def _requested_options(compiled: Any) -> dict[str, Any]:
    metadata = compiled.metadata
    options = {name: getattr(metadata, name) for name in _PORTABLE_OPTIONS}
    options |= {PROMISE: getattr(metadata, PROMISE, ()), PLAIN: getattr(metadata, PLAIN, False)}
    options |= {name: getattr(metadata, name, "") for name in SWITCHES}
    options[CHOOSES] = getattr(metadata, CHOOSES, False)
    if _releases.steals_work(metadata):
        options["clc"] = True
    # Warp specialisation adds warps to those that were asked for; Triton's own leaves no record of how many.
    return options | {"num_warps": getattr(metadata, "dotptx_warps", 1 << metadata.num_warps.bit_length() - 1)}


def _last_compiled(kernel: Any) -> Any:
    """Of an autotuned kernel, the last with the configuration that won."""
    chosen: dict[str, Any] = {}
    while not isinstance(kernel, JITFunction):
        chosen |= kernel.best_config.all_kwargs() if hasattr(kernel, "best_config") else {}
        kernel = kernel.fn
    found = [compiled for caches in caches_of(kernel) for entry in caches.values() for compiled in entry[0].values()]
    for compiled in reversed(found):
        constants = {kernel.arg_names[path[0]]: value for path, value in compiled.src.constants.items()}
        values = constants | _requested_options(compiled)
        if all(values.get(name, value) == value for name, value in chosen.items()):
            return compiled
    raise TypeError(f"{kernel.__name__} has not been launched yet, so give explain the arguments of a launch")


def is_jit(kernel: Any) -> bool:
    return isinstance(kernel, JITFunction) or hasattr(kernel, "fn") and is_jit(kernel.fn)


def report_on_launch(kernel: Any, args: tuple[Any, ...], keywords: dict[str, Any], target: Target, assemble: bool) -> Report:
    if not isinstance(kernel, CompiledKernel) and not is_jit(kernel):
        raise TypeError(f"expected TTIR, a @triton.jit function or a compiled kernel, not {type(kernel).__name__}")
    emulator = Emulator(target)
    backend = backend_with(Settings(target, "emulator"))(emulator.get_current_target())
    keywords = {name: as_tensor(value) for name, value in keywords.items() if name != "grid"}
    # A kernel can ask the driver which GPU it is compiled for.
    with replaced(driver, "_active", emulator):
        if is_jit(kernel) and (args or keywords.keys() & set(kernel.arg_names) or not kernel.arg_names):
            source, options = _bind(kernel, [MockTensor.wrap_dtype(as_tensor(arg)) for arg in args], keywords, backend)
        else:
            compiled = _last_compiled(kernel) if is_jit(kernel) else kernel
            source, options = compiled.src, backend.parse_options(_requested_options(compiled) | keywords)
        context = ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        codegen = backend.get_codegen_implementation(options)
        module = source.make_ir(backend.target, options, codegen, backend.get_module_map(), context)
        module = backend.make_ttir(module, {}, options, target.compute_capability)
    translated = backend.translate_options(options, module, target.compute_capability)
    return report_on(str(module).encode(), None, target, translated, assemble)
