"""Running a kernel on arrays in host memory."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import numbers
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _library as c
from ._compile import Kernel, Source, compile
from ._errors import Error, Fault, NoDevice
from ._memory import Span, Spans, View, bytes_in_slices, is_array, view_of
from ._targets import Arch, named_card
from ._waiting import attended

_BUFFER_ALIGNMENT = 256
# From the names of NumPy, ml_dtypes and PyTorch to TTIR's. Arrays of other types are not checked.
_ELEMENT_TYPES = {
    "bool": "i1",
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8E4M3FN",
    "float8_e5m2": "f8E5M2",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"{sign}int{bits}": f"{sign}i{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


class Pointer(NamedTuple):
    view: View
    name: str | None = None
    type: str | None = None


@dataclass(frozen=True)
class TensorMap:
    """The argument for a CUtensorMap that loaded PTX takes by value. Dimensions are outermost first."""

    array: Any
    box: Sequence[int]
    swizzle_bytes: int = 0
    pad_with_nan: bool = False
    shape: Sequence[int] | None = None  # The array's own by default,
    strides: Sequence[int] | None = None  # as are these, in elements.
    element_strides: Sequence[int] | None = None  # The step of a box along each dimension.
    padded_fp4: bool = False  # The array is of bytes that each hold two elements, and the box counts elements.
    # The lower and the upper one, without the first dimension and the last. The box is then (pixels, channels).
    im2col_corners: tuple[Sequence[int], Sequence[int]] | None = None


@dataclass(frozen=True)
class Result:
    """The arrays themselves hold what the kernel wrote."""

    device: str  # "emulator", or the GPU's name.
    profile: dict[str, Any] | None = None  # The emulator's counters, if they were asked for,
    profile_table: str | None = None  # and the same for people.


def _pointer(value: Any) -> Pointer | None:
    if isinstance(value, TensorMap):
        return _pointer(value.array)
    if isinstance(value, Pointer):
        return value
    view = view_of(value)
    if view and is_array(value) and (value.dtype.hasobject or not value.dtype.isnative):
        raise TypeError(f"a kernel cannot use an array of {value.dtype}")
    return view and Pointer(view, type=_ELEMENT_TYPES.get(str(value.dtype).removeprefix("torch.")))


def _number(position: int, value: Any) -> Any:
    if value is None:
        return c.Arg(kind=c.ARG_NULL)
    if hasattr(value, "item") and getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, numbers.Integral):
        if not -(1 << 63) <= int(value) < 1 << 64:
            raise OverflowError(f"argument {position} does not fit in 64 bits")
        return c.Arg(kind=c.ARG_UNSIGNED if int(value) >= 1 << 63 else c.ARG_INTEGER, integer=int(value))
    if isinstance(value, numbers.Real):
        return c.Arg(kind=c.ARG_REAL, real=float(value))
    raise TypeError(f"argument {position} is a {type(value).__name__}, not a number, None, or an array in host memory")


def _describe_map(arg: Any, tensor_map: TensorMap) -> None:
    array = tensor_map.array
    shape = tensor_map.shape or array.shape
    strides = tensor_map.strides or (
        [stride // array.itemsize for stride in array.strides] if is_array(array) else array.stride()
    )
    steps, corners = tensor_map.element_strides or [1] * len(shape), tensor_map.im2col_corners
    if not len(shape) == len(strides) == len(steps) == len(shape if corners else tensor_map.box) <= c.MAX_TENSOR_MAP_RANK:
        raise ValueError(f"a tensor map needs a shape, strides and a box of one rank, which is at most {c.MAX_TENSOR_MAP_RANK}")
    if corners:
        if len(tensor_map.box) != 2 or any(len(corner) != len(shape) - 2 for corner in corners):
            raise ValueError(
                "an im2col map needs a box of pixels and channels, and corners of two dimensions fewer than its shape"
            )
        arg.im2col, (arg.lower_corner, arg.upper_corner) = True, map(tuple, corners)
    arg.element_strides, arg.padded_fp4 = tuple(steps), tensor_map.padded_fp4
    arg.kind, arg.rank = c.ARG_TENSOR_MAP, len(shape)
    arg.shape, arg.strides, arg.box = tuple(shape), tuple(strides), tuple(tensor_map.box)
    arg.swizzle_bytes, arg.pad_with_nan = tensor_map.swizzle_bytes, tensor_map.pad_with_nan


class _Buffers:
    """The memory of one launch. The kernel gets a copy of what may not be written, which might be mapped read-only."""

    def __init__(self, pointers: Sequence[Pointer], keep_to_slices: bool, is_estimate: bool) -> None:
        self.spans = Spans(pointer.view.allocation for pointer in pointers)
        # A GPU's allocator would align them, and the host's does so only by chance. Code may rely on 16 bytes, or on less.
        self.alignment = 16 if is_estimate else _BUFFER_ALIGNMENT
        writable = {self.span_of(pointer) for pointer in pointers if pointer.view.writable or is_estimate}
        self.copies = {span: ctypes.create_string_buffer(_read(span)) for span in self.spans.all if span not in writable}
        self.slices = {
            span: bytes_in_slices(span, (pointer.view for pointer in pointers if self.span_of(pointer) == span))
            for span in (self.spans.all if keep_to_slices else ())
        }

    def span_of(self, pointer: Pointer) -> Span:
        return self.spans.around(pointer.view.allocation.start) or pointer.view.allocation

    def arg(self, pointer: Pointer) -> Any:
        span = self.span_of(pointer)
        inside = self.slices.get(span)
        return c.Arg(
            kind=c.ARG_BUFFER,
            data=ctypes.addressof(self.copies[span]) if span in self.copies else span.start,
            bytes=span.end - span.start,
            misalignment=span.start % self.alignment,
            offset=max(pointer.view.address - span.start, 0),
            name=c.encode(pointer.name),
            type=c.encode(pointer.type),
            in_slice=None if inside is None else inside.ctypes.data,
        )

    def check_unchanged(self, kernel: Kernel) -> None:
        if any(copy.raw[:-1] != _read(span) for span, copy in self.copies.items()):
            raise Fault(f"{kernel.name} writes to an array that is read-only")


def _read(span: Span) -> bytes:
    return ctypes.string_at(span.start, span.end - span.start)


@c.Print
def _print(context: int, text: int, length: int) -> None:
    sys.stdout.write(ctypes.string_at(text, length).decode(errors="replace"))


def pack_launch(
    grid: int | Sequence[int],
    args: Sequence[Any],
    reachable: Sequence[Pointer] | None,
    keep_to_slices: bool = False,
    is_estimate: bool = False,
    **fields: Any,
) -> tuple[_Buffers, Any]:
    """The memory, which must outlive the launch, and the launch."""
    extents = list(map(operator.index, grid if isinstance(grid, Sequence) else [grid]))
    if not 1 <= len(extents) <= 3:
        raise ValueError(f"a grid has 1 to 3 dimensions, not {len(extents)}")
    pointers, extra = list(map(_pointer, args)), reachable or ()
    buffers = _Buffers([*filter(None, pointers), *extra], keep_to_slices, is_estimate)
    packed = [buffers.arg(p) if p else _number(i + 1, value) for i, (value, p) in enumerate(zip(args, pointers))]
    for arg, value in zip(packed, args):
        if isinstance(value, TensorMap):
            _describe_map(arg, value)
    return buffers, c.Launch(
        size=ctypes.sizeof(c.Launch),
        grid=tuple(c.count("a dimension of the grid", extent) for extent in extents),
        args=(c.Arg * len(packed))(*packed),
        arg_count=len(packed),
        arg_size=ctypes.sizeof(c.Arg),
        host_addresses=reachable is not None,
        extra_buffers=(c.Arg * len(extra))(*map(buffers.arg, extra)),
        extra_buffer_count=len(extra),
        **fields,
    )


def _launch_on(device: str, launch: Callable[[], Any], request: Any, name: str) -> Any:
    """Makes the library's choice for "auto" here, since only a launch on the emulator may move to another thread.

    On a GPU, each thread has a current context of its own.
    """
    if device == "gpu":
        return launch()
    if device == "auto" and not (request.profile or request.host_addresses):
        request.device = c.choose("device", "gpu", c.DEVICES)
        with contextlib.suppress(NoDevice):  # Nothing has run by then.
            return launch()
    request.device = c.choose("device", "emulator", c.DEVICES)
    return attended(launch, request, name, _print)


def run(
    kernel: Kernel | Source,
    grid: int | Sequence[int],
    *args: Any,
    arch: Arch | None = None,
    device: str = "auto",
    cooperative: bool = False,
    checks: bool = True,
    profile: bool = False,
    waive: str | None = None,
    schedule: str = "late",
    seed: int = 0,
    max_steps: int = 0,
    threads: int = 0,
    multiprocessors: int = 0,
    _registers: int = 0,  # Of each thread, as assembled.
    _reachable: Sequence[Pointer] | None = None,  # The kernel then sees host addresses, and may also use this memory.
    _keep_to_slices: bool = False,
    _unwritten_word: int = 0,
    **options: Any,
) -> Result:
    """Runs a kernel to its end, with one argument for each parameter: a number, None, a NumPy array or a CPU tensor.

    The arrays hold the results afterwards; the emulator works on them in place. TTIR is first compiled for `arch`, with the
    fields of `Options` as further keywords. The other keywords are those of `dotptx run`.
    """
    if not isinstance(kernel, Kernel):
        kernel = compile(kernel, "native" if arch is None else arch, **options)
    elif options or arch is not None:
        raise TypeError(f"{kernel!r} is compiled already, so it takes no {next(iter(options), 'arch')!r}")
    if not multiprocessors and arch and (card := named_card(arch)):
        multiprocessors = card.multiprocessors
    buffers, request = pack_launch(
        grid,
        args,
        _reachable,
        _keep_to_slices,
        device=c.choose("device", device, c.DEVICES),
        no_checks=not checks,
        profile=profile,
        waive=c.encode(waive),
        schedule=c.choose("schedule", schedule, c.SCHEDULES),
        seed=c.count("seed", seed, least=0, bits=64),
        max_steps=c.count("max_steps", max_steps, least=0, bits=64),
        threads=c.count("threads", threads, least=0),
        print=_print,
        cooperative=cooperative,
        multiprocessors=c.count("multiprocessors", multiprocessors, least=0),
        registers=_registers,
        unwritten_word=_unwritten_word,
        count_from_buffer_starts=True,  # A GPU's allocator would align them, and the host's does so only by chance.
    )
    library = c.library()
    launch = functools.partial(
        c.create, library.dotptx_run, c.compiler(), kernel, request, free=library.dotptx_result_free, otherwise=Error
    )
    result = _launch_on(device, launch, request, kernel.name)
    buffers.check_unchanged(kernel)
    used = c.decode(library.dotptx_result_device(result))
    if not profile:
        return Result(used)
    return Result(
        used, json.loads(library.dotptx_result_profile_json(result)), c.decode(library.dotptx_result_profile_table(result))
    )
