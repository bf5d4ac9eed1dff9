"""Fits descriptors that TMA does not serve to Triton's launcher, which passes either all of a kernel's as tensor maps or none.

dotptx takes such a descriptor to be *plain*: it pads with zeros, and does not round to tf32. Unless that is promised, Triton's
own rewrite to pointers is used, which reads both at run time but forgets that rows are aligned.
"""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from triton._C.libtriton import ir, passes

from .._compile import Param
from .._errors import CompileError
from . import _releases

_LOAD = re.compile(
    r"(?P<name>%[\w.$-]+) = (?P<load>tt\.descriptor_load .* : !tt\.tensordesc<(?:tensor<)?(?P<block>(?:\d+x)+).* -> )"
    r"tensor<(?P<shape>(?:\d+x)+)(?P<element>\w+)>(?P<place>.*)"
)

_SIGNATURE = re.compile(r"tt\.func public .*\n")
_PARAMETER = re.compile(r"(?P<name>%[\w.$-]+): (?P<type>(?:!tt\.tensordesc<(?:tensor<[^>]*>|[^>]*)>)?)(?P<attributes> \{)?")
_MOST_MAP_RANK = 5


def can_be_tensor_maps(params: Sequence[Param]) -> bool:
    return all(len(param.block) <= _MOST_MAP_RANK for param in params)


def _parameters(ttir: str) -> tuple[list[re.Match[str]], int]:
    """And where the kernel's body starts."""
    signature = _SIGNATURE.search(ttir)
    assert signature
    return list(_PARAMETER.finditer(ttir, *signature.span())), signature.end()


def as_tensor_maps(ttir: str, params: Sequence[Param]) -> str:
    """The kernel takes the base of each from its map."""
    for found, param in reversed(list(zip(_parameters(ttir)[0], params, strict=True))):
        if param.kind == "descriptor":
            mark = "dotptx.tensor_map, " if found["attributes"] else " {dotptx.tensor_map}"
            ttir = ttir[: found.end()] + mark + ttir[found.end() :]
    return ttir


def as_fields(ttir: str, params: Sequence[Param]) -> tuple[str, list[int]]:
    """The kernel makes each from its base, shape and strides. Also gives the new number of each parameter."""
    found, body = _parameters(ttir)
    pieces, makers, numbers, copied, added = [], [], [], 0, 0
    for number, param in enumerate(params):
        numbers.append(number + added)
        if param.kind != "descriptor":
            continue
        name, rank, following = found[number]["name"], len(param.block), found[number + 1].start()
        base, pointer = f"%base.{name[1:]}", f"!tt.ptr<{param.type.removeprefix('u')}>"
        unused = ["i64"] * 2 * rank + ["i1"] * len(_releases.current_release().descriptor_flags)
        pieces += [ttir[copied : found[number].start()], f"{base}: {pointer}", ttir[found[number].end("type") : following]]
        pieces += [f"%unused.{number}.{index}: {type}, " for index, type in enumerate(unused)]
        copied, added = following, added + len(unused)
        fields = ", ".join(field["name"] for field in found[number + 1 : number + 1 + 2 * rank])
        types = ", ".join(["i32"] * rank + ["i64"] * rank)
        makers.append(
            f'{name} = "tt.make_tensor_descriptor"({base}, {fields}) : ({pointer}, {types}) -> {found[number]["type"]}\n'
        )
    return "".join([*pieces, ttir[copied:body], *makers, ttir[body:]]), numbers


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
