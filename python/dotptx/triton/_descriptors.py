"""Turns a kernel's descriptors into pointers, in the form that Triton's launcher passes where there are no tensor maps."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from typing import Any

from triton._C.libtriton import ir, passes

from .._errors import CompileError

_LOAD = re.compile(
    r"(?P<name>%[\w.$-]+) = (?P<load>tt\.descriptor_load .* : !tt\.tensordesc<(?:tensor<)?(?P<block>(?:\d+x)+).* -> )"
    r"tensor<(?P<shape>(?:\d+x)+)(?P<element>\w+)>(?P<place>.*)"
)


def _with_its_own_reshape(load: re.Match[str]) -> str:
    """Triton folds a reshape that drops dimensions into the load, and its rewrite to pointers cannot read the result."""
    if load["block"] == load["shape"]:
        return load[0]
    name, place = load["name"], load["place"]
    whole = f"%block.{name[1:]}"
    block, reshaped = (f"tensor<{load[dimensions]}{load['element']}>" for dimensions in ("block", "shape"))
    return f"{whole} = {load['load']}{block}{place}\n{name} = tt.reshape {whole} : {block} -> {reshaped}{place}"


def without_descriptors(ttir: str) -> Any:
    """A new module, since Triton may yet have to compile the one that the text is of, on another thread too."""
    context = ir.context()
    ir.load_dialects(context)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.ttir")
        path.write_text(_LOAD.sub(_with_its_own_reshape, ttir), encoding="utf-8")
        manager = ir.pass_manager(context)
        passes.ttir.add_rewrite_tensor_descriptor_to_pointer(manager)
        passes.common.add_canonicalizer(manager)
        try:
            module = ir.parse_mlir_module(str(path), context)
            manager.run(module, "rewrite_descriptors")
        except RuntimeError as problem:
            raise CompileError(
                f"the kernel's descriptors must become pointers, and Triton cannot make them so: {problem}"
            ) from None
    module.context = context  # Which must live as long.
    return module
