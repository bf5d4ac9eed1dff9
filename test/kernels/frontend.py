"""Hands a launch to Triton, with no GPU. Only this file and the kernels themselves use Triton."""

import math
import os
import re
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend

from launch import Descriptor, Launch, contents

RELEASE = ".".join(triton.__version__.split(".")[:2])


def make_target(cc: int) -> GPUTarget:
    """Also stands in for the driver, which a few of the language's functions ask about the GPU."""
    target = GPUTarget("cuda", cc, 32)
    triton.runtime.driver.set_active(SimpleNamespace(get_current_target=lambda: target))
    return target


def source(launch: Launch) -> ASTSource:
    names, signature = launch.kernel.arg_names, list(launch.signature())
    types: dict[str, Any] = dict.fromkeys(names, "constexpr") | {name: kind for name, (kind, _) in zip(names, signature)}
    folded = {name: 1 for name, (kind, _) in zip(names, signature) if kind == "constexpr"}
    hints = {(i,): [["tt.divisibility", 16]] for i, (_, aligned) in enumerate(signature) if aligned}
    constants: dict[Any, Any] = folded | launch.constexprs
    for name, value in launch.constexprs.items():
        if isinstance(value, tuple):  # A tuple of constants, not a constant tuple, which Triton 3.6 cannot index.
            types[name] = ("constexpr",) * len(constants.pop(name))
            constants |= {(names.index(name), i): item for i, item in enumerate(value)}
    return ASTSource(launch.kernel, types, constants, hints)


def options(launch: Launch) -> dict[str, Any]:
    return {"num_warps": launch.warps, "num_stages": launch.stages, "debug": launch.debug}


def ttir(launch: Launch) -> str:
    """The text of `triton.compile(...).asm["ttir"]`, with relative file names."""
    target = make_target(launch.frontend_cc)
    backend, context = make_backend(target), ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        parsed = backend.parse_options(options(launch))
        codegen = backend.get_codegen_implementation(parsed)
        module = source(launch).make_ir(target, parsed, codegen, backend.get_module_map(), context)
    text = str(backend.make_ttir(module, {}, parsed, launch.frontend_cc) if launch.optimised else module)
    for folder in (Path(__file__).parent, Path(triton.__file__).parent.parent):
        text = text.replace(f'"{folder}{os.sep}', '"')
    return text


def peer_kernel(launch: Launch, cc: int) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return triton.compile(source(launch), make_target(cc), options(launch))


def peer_ptx(launch: Launch, cc: int) -> tuple[str, int, list[str]]:
    """Triton's own PTX, its shared memory, and the arguments that follow the kernel's."""
    compiled = peer_kernel(launch, cc)
    sizes = (compiled.metadata.global_scratch_size, compiled.metadata.profile_scratch_size)
    hidden = [f"zeros:{size * math.prod(launch.grid)}" if size else "null" for size in sizes]
    return compiled.asm["ptx"], compiled.metadata.shared, hidden


def peer_descriptor_words(descriptor: Descriptor, ptx: str) -> list[str]:
    """Before sm_90, Triton passes a pointer, then a second shape and strides, then some flags."""
    if re.search(r"\.b8 \w+_param_\d+\[128\]", ptx):
        raise NotImplementedError("Triton's PTX needs a tensor map from the host")
    array = contents(descriptor)
    flags = ["0"] * (1 if RELEASE == "3.6" else 2)
    return [*map(str, array.shape), *(str(stride // array.itemsize) for stride in array.strides), *flags]
