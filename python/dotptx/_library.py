"""The declarations of dotptx.h for ctypes, and the loading of the library. A test holds them against the header."""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import itertools
import os
import warnings
import weakref
from collections.abc import Iterable, Iterator
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, TypeVar

from . import _errors
from ._commands import installation

MAX_RANK = 8
MAX_TENSOR_MAP_RANK = 5
EMITS = ("ptx", "llvm", "nvvm", "tile")
PARAM_KINDS = ("scalar", "pointer", "descriptor", "tensor_map")
DEVICES = ("emulator", "gpu", "auto")
SCHEDULES = ("late", "early", "mixed")
ARG_NULL, ARG_INTEGER, ARG_UNSIGNED, ARG_REAL, ARG_BUFFER, ARG_TENSOR_MAP = range(6)

ERROR_KINDS = ("bad_input", "unsupported", "does_not_fit", "toolchain", "internal", "no_device", "fault")  # From 1.
_EXCEPTIONS = {
    "does_not_fit": _errors.DoesNotFit,
    "toolchain": _errors.ToolchainError,
    "no_device": _errors.NoDevice,
    "fault": _errors.Fault,
}

Warn = CFUNCTYPE(None, c_void_p, c_char_p)
Progress = CFUNCTYPE(None, c_void_p, c_uint64, c_uint64)
Print = CFUNCTYPE(None, c_void_p, c_void_p, c_size_t)


def _struct(c_name: str, /, **fields: Any) -> Any:
    """A struct may leave out fields at its end, as the library allows."""
    return type(c_name, (ctypes.Structure,), {"_fields_": list(fields.items())})


Target = _struct(
    "dotptx_target",
    name=c_char_p,
    products=c_char_p,
    compute_capability=c_int,
    versions=POINTER(c_int),
    version_count=c_size_t,
    shared_bytes=c_uint32,
    tmem_columns=c_uint32,
    min_ptx_version=c_uint32,
    is_default=c_bool,
    in_portable_fatbin=c_bool,
    other_name=c_void_p,
    has_tma=c_bool,
    reserved_shared_bytes=c_uint32,
    max_warps_per_sm=c_uint32,
)
Card = _struct(
    "dotptx_card",
    name=c_char_p,
    target=POINTER(Target),
    is_default=c_bool,
    multiprocessors=c_uint32,
    mhz=c_double,
    loaded_mhz=c_double,
    f16_tflops=c_double,
    dram_gb_per_s=c_double,
    l2_gb_per_s=c_double,
    l2_bytes=c_uint64,
    l2_latency=c_double,
    dram_latency=c_double,
    launch_microseconds=c_double,
    sources=c_char_p,
    trust=c_char_p,
)
CompilerOptions = _struct(
    "dotptx_compiler_options",
    size=c_size_t,
    cuda_path=c_char_p,
    cache_path=c_char_p,
    cache_bytes=c_uint64,
    warn=Warn,
)
AssemblerOptions = _struct(
    "dotptx_assembler_options",
    size=c_size_t,
    providers=c_char_p,
    fail_on_spill=c_bool,
    no_optimize=c_bool,
    line_info=c_bool,
    debug_info=c_bool,
    relocatable=c_bool,
    keep_log=c_bool,
    flags=POINTER(c_char_p),
    flag_count=c_size_t,
    timeout_seconds=c_uint32,
    preferred_ptxas=c_char_p,
)
Options = _struct(
    "dotptx_options",
    size=c_size_t,
    target=c_char_p,
    num_warps=c_uint32,
    num_stages=c_uint32,
    source_name=c_char_p,
    emit=c_int,
    forced_mma=c_uint32,
    forbidden_mma=c_uint32,
    strict=c_bool,
    no_cache=c_bool,
    no_line_info=c_bool,
    remark=c_void_p,
    remark_context=c_void_p,
    num_ctas=c_uint32,
    max_registers=c_uint32,
    enable=c_char_p,
    disable=c_char_p,
    kernel_name=c_char_p,
    assembler=POINTER(AssemblerOptions),
    no_fp_fusion=c_bool,
    keep_subnormals=c_bool,
    keep_ir=c_bool,
    libraries=POINTER(c_char_p),
    distinct=c_char_p,
    strict_all=c_bool,
    assemble_report=c_bool,
)
PtxOptions = _struct(
    "dotptx_ptx_options",
    size=c_size_t,
    target=c_char_p,
    source_name=c_char_p,
    kernel_name=c_char_p,
    shared_bytes=c_uint32,
    block=c_uint32 * 3,
    num_warps=c_uint32,
    no_cache=c_bool,
    assembler=POINTER(AssemblerOptions),
    max_registers=c_uint32,
    assemble_only=c_bool,
    num_ctas=c_uint32,
)
Param = _struct(
    "dotptx_param",
    name=c_char_p,
    kind=c_int,
    type=c_char_p,
    type_bits=c_uint32,
    divisibility=c_uint32,
    rank=c_uint32,
    block=c_uint32 * MAX_RANK,
    box=c_uint32 * MAX_RANK,
    swizzle_bytes=c_uint32,
)
ParamPair = _struct("dotptx_param_pair", first=c_uint32, second=c_uint32)
KernelInfo = _struct(
    "dotptx_kernel_info",
    name=c_char_p,
    target=POINTER(Target),
    num_warps=c_uint32,
    num_stages=c_uint32,
    block=c_uint32 * 3,
    shared_bytes=c_uint32,
    tmem_columns=c_uint32,
    scratch_bytes=c_uint32,
    param_count=c_size_t,
    num_ctas=c_uint32,
    max_registers=c_uint32,
    scratch_params=c_uint32,
    apart=POINTER(ParamPair),
    apart_count=c_size_t,
)
Usage = _struct(
    "dotptx_usage",
    kernel=c_char_p,
    target=POINTER(Target),
    provider=c_char_p,
    registers=c_uint32,
    stack_bytes=c_uint32,
    spill_store_bytes=c_uint32,
    spill_load_bytes=c_uint32,
    shared_bytes=c_uint32,
    blocks_per_sm=c_uint32,
    warps_per_sm=c_uint32,
    max_warps_per_sm=c_uint32,
    limiter=c_char_p,
)
ModuleOptions = _struct("dotptx_module_options", size=c_size_t, device=c_int, target=c_char_p, kernel_name=c_char_p)
ImageKernel = _struct("dotptx_image_kernel", name=c_char_p, registers=c_uint32, stack_bytes=c_uint32)
Note = _struct("dotptx_note", location=c_char_p, text=c_char_p)
Rejection = _struct("dotptx_rejection", version=c_int, reason=c_char_p)
Access = _struct(
    "dotptx_access",
    location=c_char_p,
    kind=c_char_p,
    parameter=c_char_p,
    description=c_char_p,
    transport=c_char_p,
    bytes=c_uint32,
    trips_ahead=c_uint32,
    limit=c_char_p,
    is_narrow=c_bool,
)
Finding = _struct("dotptx_finding", location=c_char_p, kind=c_char_p, text=c_char_p, fix=c_char_p, is_slow=c_bool)
Operand = _struct(
    "dotptx_operand",
    memory=c_char_p,
    rank=c_uint32,
    shape=c_uint32 * 3,
    register_bits=c_uint32,
    register_bases=c_uint32 * 32,
    thread_bits=c_uint32,
    thread_bases=c_uint32 * 32,
)
Dot = _struct(
    "dotptx_dot",
    location=c_char_p,
    description=c_char_p,
    version=c_int,
    instruction=c_char_p,
    rejected=POINTER(Rejection),
    rejected_count=c_size_t,
    steps=POINTER(c_char_p),
    step_count=c_size_t,
    suggestion=c_char_p,
    a=POINTER(Operand),
    b=POINTER(Operand),
    accumulator=POINTER(Operand),
)
Arg = _struct(
    "dotptx_arg",
    kind=c_int,
    integer=c_int64,
    real=c_double,
    data=c_void_p,
    bytes=c_size_t,
    misalignment=c_uint32,
    name=c_char_p,
    type=c_char_p,
    rank=c_uint32,
    box=c_uint32 * MAX_TENSOR_MAP_RANK,
    swizzle_bytes=c_uint32,
    shape=c_uint64 * MAX_TENSOR_MAP_RANK,
    strides=c_uint64 * MAX_TENSOR_MAP_RANK,
    offset=c_size_t,
    pad_with_nan=c_bool,
    in_slice=c_void_p,
    padded_fp4=c_bool,
    im2col=c_bool,
    lower_corner=c_int32 * (MAX_TENSOR_MAP_RANK - 2),
    upper_corner=c_int32 * (MAX_TENSOR_MAP_RANK - 2),
    element_strides=c_uint32 * MAX_TENSOR_MAP_RANK,
)
Launch = _struct(
    "dotptx_launch",
    size=c_size_t,
    grid=c_uint32 * 3,
    args=POINTER(Arg),
    arg_count=c_size_t,
    arg_size=c_size_t,
    device=c_int,
    no_checks=c_bool,
    profile=c_bool,
    waive=c_char_p,
    schedule=c_int,
    seed=c_uint64,
    max_steps=c_uint64,
    threads=c_uint32,
    progress=Progress,
    print=Print,
    context=c_void_p,
    stream=c_void_p,
    wait=c_bool,
    host_addresses=c_bool,
    extra_buffers=POINTER(Arg),
    extra_buffer_count=c_size_t,
    cooperative=c_bool,
    multiprocessors=c_uint32,
    registers=c_uint32,
    stop=POINTER(c_int),
    unwritten_word=c_uint32,
    count_from_buffer_starts=c_bool,
)
EstimateOptions = _struct(
    "dotptx_estimate_options",
    size=c_size_t,
    gpu=c_char_p,
    timeline=c_bool,
    registers=c_uint32,
    spill_store_bytes=c_uint32,
    spill_load_bytes=c_uint32,
    warm_l2=c_bool,
)

# The result, then the parameters. Objects, errors and the places for results are all plain pointers here.
_P = c_void_p
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "build_id": (c_char_p,),
    "error_get_kind": (c_int, _P),
    "error_message": (c_char_p, _P),
    "error_free": (None, _P),
    "target_at": (POINTER(Target), c_size_t),
    "target_find": (_P, c_char_p, _P),
    "card_at": (POINTER(Card), c_size_t),
    "card_find": (_P, c_char_p, _P),
    "compiler_create_with": (_P, POINTER(CompilerOptions), _P),
    "compile": (_P, _P, c_char_p, c_size_t, POINTER(Options), _P),
    "load_ptx": (_P, c_char_p, c_size_t, POINTER(PtxOptions), _P),
    "kernel_get_info": (POINTER(KernelInfo), _P),
    "kernel_param": (POINTER(Param), _P, c_size_t),
    "kernel_note": (POINTER(Note), _P, c_size_t),
    "kernel_code": (c_char_p, _P),
    "kernel_ir": (c_char_p, _P, c_int),
    "kernel_metadata": (c_char_p, _P),
    "kernel_free": (None, _P),
    "assemble": (_P, _P, _P, _P),
    "compile_fatbin": (_P, _P, c_char_p, c_size_t, POINTER(Options), _P),
    "binary_data": (_P, _P),
    "binary_size": (c_size_t, _P),
    "binary_usage": (POINTER(Usage), _P, c_size_t),
    "binary_log": (c_char_p, _P),
    "binary_free": (None, _P),
    "explain": (_P, _P, c_char_p, c_size_t, POINTER(Options), _P),
    "report_target": (POINTER(Target), _P),
    "report_dot": (POINTER(Dot), _P, c_size_t),
    "report_note": (POINTER(Note), _P, c_size_t),
    "report_access": (POINTER(Access), _P, c_size_t),
    "report_finding": (POINTER(Finding), _P, c_size_t),
    "report_usage": (POINTER(Usage), _P),
    "report_schedule": (c_char_p, _P),
    "report_assembler_problem": (c_char_p, _P),
    "report_kernel": (POINTER(KernelInfo), _P),
    "report_refusal": (_P, _P),
    "report_free": (None, _P),
    "run": (_P, _P, _P, POINTER(Launch), _P),
    "result_device": (c_char_p, _P),
    "result_profile_table": (c_char_p, _P),
    "result_profile_json": (c_char_p, _P),
    "result_free": (None, _P),
    "estimate": (_P, _P, _P, POINTER(Launch), POINTER(EstimateOptions), _P),
    "estimation_text": (c_char_p, _P),
    "estimation_json": (c_char_p, _P),
    "estimation_timeline": (c_char_p, _P),
    "estimation_free": (None, _P),
    "module_from_kernel": (_P, _P, _P, POINTER(ModuleOptions), _P),
    "module_launch": (_P, _P, POINTER(Launch), _P),
    "module_free": (None, _P),
    "inspect": (_P, c_char_p, c_size_t, _P),
    "contents_image": (_P, _P, c_size_t),
    "image_kernel_at": (POINTER(ImageKernel), _P, c_size_t),
    "contents_free": (None, _P),
}


def default_path() -> str:
    return os.environ.get("DOTPTX_LIBRARY") or os.path.join(installation(), "lib", "libdotptx.so")


def load(path: str) -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(path)
        for name, (result, *parameters) in FUNCTIONS.items():
            function = getattr(loaded, f"dotptx_{name}")
            function.restype, function.argtypes = result, parameters
    except (OSError, AttributeError) as problem:
        raise ImportError(f"cannot load dotptx's library; in a checkout, run `make` first: {problem}") from None
    return loaded


@functools.cache
def library() -> ctypes.CDLL:
    return load(default_path())


def version() -> str:
    return decode(library().dotptx_version())


def build_id() -> str:
    """Differs for every build of the library, so it can key a cache."""
    return f"{version()}-{decode(library().dotptx_build_id())}"


def encode(text: str | None) -> bytes | None:
    return None if text is None else text.encode(errors="surrogateescape")


def strings(words: Iterable[str | os.PathLike[str]] | os.PathLike[str]) -> Any:
    """A C array, with NULL after the last. A lone string or path is one word."""
    encoded = list(map(os.fsencode, [words] if isinstance(words, str | os.PathLike) else words))
    return (c_char_p * (len(encoded) + 1))(*encoded)


def decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def error_kind(number: int) -> str:
    """The later kinds are the ways in which assembling fails."""
    return ERROR_KINDS[number - 1] if number <= len(ERROR_KINDS) else "toolchain"


def exception(error: int, otherwise: type[_errors.Error] = _errors.CompileError) -> _errors.Error:
    kind = _EXCEPTIONS.get(error_kind(library().dotptx_error_get_kind(error)), otherwise)
    message = decode(library().dotptx_error_message(error))
    return kind(_errors.fault_at_source(message) if kind is _errors.Fault else message.removeprefix("dotptx: error: "))


def check(error: int | None, otherwise: type[_errors.Error] = _errors.Error) -> None:
    """Raises and frees what a call returned, if it failed."""
    if error:
        try:
            raise exception(error, otherwise)
        finally:
            library().dotptx_error_free(error)


def create(function: Any, *arguments: object, free: Any, otherwise: type[_errors.Error] = _errors.CompileError) -> c_void_p:
    """Makes a call whose last parameter receives an object, which then lives as long as the pointer that this returns."""
    handle = c_void_p()
    check(function(*arguments, ctypes.byref(handle)), otherwise)
    weakref.finalize(handle, free, handle.value).atexit = False  # At exit, a daemon thread may still be using it.
    return handle


@Warn
def _warn(context: int, message: bytes) -> None:
    warnings.warn(decode(message), stacklevel=1)


@functools.cache
def compiler() -> c_void_p:
    """All threads share it, for the life of the process."""
    handle = c_void_p()
    check(
        library().dotptx_compiler_create_with(CompilerOptions(ctypes.sizeof(CompilerOptions), warn=_warn), ctypes.byref(handle))
    )
    return handle


# A thread of the parent may have held one of its locks.
os.register_at_fork(after_in_child=compiler.cache_clear)


def items(accessor: Any, *owner: object) -> Iterator[Any]:
    """Follows one of the accessors that return NULL past the last."""
    return (item.contents for item in itertools.takewhile(bool, (accessor(*owner, i) for i in itertools.count())))


Record = TypeVar("Record")


def to_record(kind: type[Record], struct: object, /, **given: object) -> Record:
    """Fills a dataclass with the fields of a struct that have the same names, but for those given."""
    names = (field.name for field in dataclasses.fields(kind) if field.name not in given)  # type: ignore[arg-type]
    values = ((name, getattr(struct, name)) for name in names)
    return kind(**{name: decode(value) if isinstance(value, bytes) else value for name, value in values}, **given)


def choose(what: str, value: str, choices: tuple[str, ...]) -> int:
    """The number of an enumerator."""
    if value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


def count(what: str, value: int, least: int = 1, bits: int = 32) -> int:
    """ctypes would wrap a number that is out of range, and the library takes 0 for the default."""
    if not least <= value < 1 << bits:
        raise ValueError(f"{what} cannot be {value}")
    return int(value)
