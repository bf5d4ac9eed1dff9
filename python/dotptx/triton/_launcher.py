"""Launches a compiled kernel on the emulator, with the very arguments that Triton's launcher would give a GPU."""

from __future__ import annotations

import ctypes
import functools
import math
import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from triton.backends.compiler import Language
from triton.runtime import _allocation
from triton.runtime.cache import get_cache_manager

from .._compile import Kernel, Param, load_ptx
from .._errors import Error
from .._memory import Spans, View, live_allocations, view_of
from .._run import Pointer, TensorMap
from .._stand_ins import untouched_bytes
from . import _releases
from ._arrays import as_tensor
from ._backend import TENSOR_MAP_TYPES

if TYPE_CHECKING:
    from ._driver import Emulator

Allocate = Callable[[Any, int, int], Any]  # Takes the program's allocator, a size and an alignment.

_MAP_TYPE_NAMES = {code: name for name, (code, _) in reversed(TENSOR_MAP_TYPES.items())}
_FLOAT_FORMATS = {"fp16": "e", "fp32": "f", "f32": "f", "fp64": "d", "f16": "e", "f64": "d"}


def _float_bits(kind: str, value: float) -> int:
    if kind == "bf16":
        return _float_bits("fp32", value) >> 16  # Triton's launcher truncates.
    with np.errstate(over="ignore"):
        return int.from_bytes(np.array(value, _FLOAT_FORMATS[kind]).tobytes(), "little")


def _scalar(kind: str, value: Any, param: Param) -> float:
    """PTX need not declare a parameter with the type that it has in Python, so this goes by the bits."""
    if kind == "bf16" or kind in _FLOAT_FORMATS:
        bits = _float_bits(kind, float(value))
    else:
        bits = operator.index(value) % (1 << max(int(kind[1:]), 8))
    if code := _FLOAT_FORMATS.get(param.type):
        real: float = struct.unpack(code, bits.to_bytes(struct.calcsize(code), "little"))[0]
        return real
    return bits


def _find_view(value: Any) -> View | None:
    """Looks inside wrappers too, such as that of `triton.reinterpret`."""
    if view := view_of(value):
        return view
    address = value if isinstance(value, int) else value.data_ptr()
    for inner in filter(None, map(view_of, getattr(value, "__dict__", {}).values())):
        if inner.allocation.start <= address <= inner.allocation.end:
            return inner._replace(address=address)
    span = live_allocations().around(address)
    return span and View(address, span)


def _pointer(name: str, value: Any) -> Pointer | None:
    if value is None:
        return None
    if not isinstance(value, int) and not hasattr(value, "data_ptr"):
        raise TypeError(f"{name} is a pointer, so it needs a tensor or an array, not a {type(value).__name__}")
    if getattr(value, "is_cpu", True):
        if not (value if isinstance(value, int) else value.data_ptr()):
            return None
        if view := _find_view(value):
            return Pointer(view, name)
    where = getattr(value, "device", "no tensor or array")
    raise ValueError(f"the emulator runs on CPU tensors and NumPy arrays, but {name} is in {where}")


def _tensor_map(base: Pointer, descriptor: Any, layout: dict[str, Any]) -> TensorMap:
    element = "ui8" if layout["fp4_padded"] else _MAP_TYPE_NAMES[layout["elem_type"]]
    is_im2col = layout.get("is_im2col")
    return TensorMap(
        base._replace(type="tf32" if _releases.rounds_to_tf32(descriptor) else element),
        layout["block_size"],
        swizzle_bytes=16 << layout["swizzle"] if layout["swizzle"] else 0,
        pad_with_nan=descriptor.padding == "nan",
        shape=list(descriptor.shape),
        strides=list(descriptor.strides),
        element_strides=descriptor.element_strides if is_im2col else None,
        padded_fp4=layout["fp4_padded"],
        im2col_corners=(descriptor.pixel_box_lower_corner, descriptor.pixel_box_upper_corner) if is_im2col else None,
    )


def _descriptor(name: str, descriptor: Any, layout: dict[str, Any] | None) -> Iterator[tuple[str, Any]]:
    base, shape, strides = _pointer(name, descriptor.base), list(descriptor.shape), list(descriptor.strides)
    if layout and base:
        yield "", _tensor_map(base, descriptor, layout)
    else:
        yield "", base
        yield from (("i64", number) for number in shape + strides)
        yield from (("i1", flag) for flag in _releases.descriptor_flags(descriptor))
    yield from (("i32", extent) for extent in shape)
    yield from (("i64", stride) for stride in strides)


def _flatten(name: str, kind: Any, value: Any, layouts: Iterator[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    """The parameters of PTX that one of Python becomes, each with Triton's name for its type if it is a number."""
    if isinstance(kind, tuple):
        for index, (inner_kind, inner) in enumerate(zip(kind, value, strict=True)):
            yield from _flatten(f"{name}[{index}]", inner_kind, inner, layouts)
    elif kind.startswith("tensordesc"):
        yield from _descriptor(name, value, next(layouts, None))
    elif kind.startswith("*"):
        yield "", _pointer(name, value)
    elif kind != "constexpr":
        yield kind, value


def _allocations_pointed_at(args: list[Any]) -> list[Pointer]:
    """A kernel that makes pointers of integers may reach any tensor whose address it is given, or can load."""
    live, given = live_allocations(), Spans(arg.view.allocation for arg in args if isinstance(arg, Pointer)).all
    if not live.all:
        return []
    starts, ends = np.array(live.all, np.uint64).T
    pending = [np.array([arg for arg in args if isinstance(arg, int)], np.uint64), *map(_words, given)]
    found: set[int] = set()
    while pending:
        words = pending.pop()
        indices = np.searchsorted(starts, words, side="right") - 1
        for index in set(np.unique(indices[(indices >= 0) & (words < ends[indices])]).tolist()) - found:
            found.add(index)
            pending.append(_words(live.all[index]))
    return [Pointer(View(live.all[index].start, live.all[index]), "a tensor reached by its address") for index in sorted(found)]


def _words(span: tuple[int, int]) -> Any:
    first = span[0] + -span[0] % 8
    return np.frombuffer(memoryview((ctypes.c_uint64 * max((span[1] - first) // 8, 0)).from_address(first)), np.uint64)


class Module:
    """Marks a kernel as loaded on the emulator. Its launcher has the code."""

    def __init__(self, registers: int = 0, stack_bytes: int = 0) -> None:
        self.registers, self.stack_bytes = registers, stack_bytes


def usage_of(loaded: Module, metadata: Any) -> dict[str, int]:
    """For an estimate. Triton throws away what ptxas says of spills, so for its cubins the stack stands for them."""
    stores, loads = getattr(metadata, "dotptx_spills", (loaded.stack_bytes,) * 2)
    return {"registers": loaded.registers, "spill_store_bytes": stores, "spill_load_bytes": loads}


def load_kernel(ptx: str, metadata: Any, path: str) -> Kernel:
    sizes = {"shared_bytes": metadata.shared, "num_warps": metadata.num_warps, "num_ctas": metadata.num_ctas}
    return load_ptx(ptx.encode(errors="surrogateescape"), source_name=path, **sizes)


def _allocate(allocator: Any, size: int, alignment: int, stream: int) -> Any:
    """On a GPU the program must have set an allocator. Here it need not, and the host's may align too little."""
    if not isinstance(allocator, _allocation.NullAllocator):
        if (given := as_tensor(allocator(size, alignment, stream))).data_ptr() % alignment == 0:
            return given
    return untouched_bytes(size)


def _scratch(metadata: Any, grid: tuple[int, ...], allocate: Allocate) -> Iterator[Pointer | None]:
    """The kernel's own, and that of Triton's profiler and sanitizers."""
    for name, allocator, size, alignment in (
        ("scratch", _allocation._allocator, metadata.global_scratch_size, metadata.global_scratch_align),
        ("profile scratch", _allocation._profile_allocator, metadata.profile_scratch_size, metadata.profile_scratch_align),
    ):
        size *= math.prod(grid) * metadata.num_ctas
        yield _pointer(name, as_tensor(allocate(allocator.get(), size, alignment))) if size else None


def pack_arguments(
    kernel: Kernel, signature: dict[Any, Any], metadata: Any, grid: tuple[int, ...], args: Sequence[Any], allocate: Allocate
) -> tuple[list[Any], list[Pointer] | None]:
    """One value for each parameter of the PTX, and what else the kernel may reach if it makes pointers of integers."""
    if len(args) != len(signature):
        raise TypeError(f"{metadata.name} takes {len(signature)} arguments, but {len(args)} were given")
    layouts = iter(getattr(metadata, "tensordesc_meta", None) or ())
    named = zip(signature.items(), map(as_tensor, args))
    flat = [item for (name, kind), value in named for item in _flatten(str(name), kind, value, layouts)]
    values: list[Any] = [_scalar(kind, value, param) if kind else value for (kind, value), param in zip(flat, kernel.params)]
    values += _scratch(metadata, grid, allocate)
    return values, _allocations_pointed_at(values) if getattr(metadata, "dotptx_uses_addresses", False) else None


class Launcher:
    def __init__(self, emulator: Emulator, source: Any, metadata: Any) -> None:
        self.emulator, self.signature, self.metadata = emulator, source.signature, metadata
        self.file_name = f"{source.name[:150]}.ptx"
        self.is_gluon = getattr(source, "language", None) == Language.GLUON

    @functools.cached_property
    def kernel(self) -> Kernel:
        metadata = self.metadata
        if not hasattr(metadata, "dotptx_ptx"):
            raise Error(f"{metadata.name} was not compiled for the emulator; call dotptx.triton.enable() before compiling it")
        # A fault names lines of the PTX, which can be looked up in Triton's cache.
        return load_kernel(
            metadata.dotptx_ptx, metadata, get_cache_manager(metadata.hash).get_file(self.file_name) or self.file_name
        )

    def _run(self, grid: tuple[int, ...], stream: int, loaded: Any, args: tuple[Any, ...]) -> None:
        metadata, kernel = self.metadata, self.kernel
        allocate = functools.partial(_allocate, stream=stream)
        values, reachable = pack_arguments(kernel, self.signature, metadata, grid, args, allocate)
        cooperative = getattr(metadata, "launch_cooperative_grid", False)
        self.emulator.run(kernel, grid, values, loaded, self, cooperative=cooperative, _reachable=reachable)

    def __call__(self, x: int, y: int, z: int, stream: int, function: Any, packed: Any, about: Any, *rest: Any) -> None:
        on_entry, on_exit, *args = rest
        grid = tuple(map(operator.index, (x, y, z)))
        if on_entry is not None:
            on_entry(about)
        if all(grid):
            self._run(grid, stream, function, tuple(args))
        if on_exit is not None:
            on_exit(about)
