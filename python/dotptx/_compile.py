"""Compiling Triton IR, and loading anybody's PTX."""

from __future__ import annotations

import ctypes
import functools
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from . import _library as c
from ._targets import Arch, Target, list_targets, read_target, target

Source = str | bytes | os.PathLike[str]
Strict = bool | Literal["all"]


@dataclass(frozen=True, kw_only=True)
class Assembler:
    """How PTX becomes a cubin."""

    providers: Sequence[str] = ()  # Any of "ptxas", "nvjitlink", "nvptxcompiler" and "driver". By default all.
    ptxas: str | None = None  # One to try before those that the search finds.
    flags: Sequence[str] = ()
    fail_on_spill: bool = False
    optimize: bool = True
    line_info: bool = False
    debug_info: bool = False
    timeout_seconds: int | None = None  # By default it grows with the PTX.


@dataclass(frozen=True, kw_only=True)
class Options:
    """What `compile`, `explain` and `run` take as keywords."""

    num_warps: int = 4
    num_stages: int | None = None  # 3, unless more are priced clearly lower.
    num_ctas: int = 1
    max_registers: int | None = None
    force_mma: int | None = None  # Every dot must use this version. 0 is plain FMA.
    forbid_mma: Sequence[int] = ()
    enable: Sequence[str] = ()  # Names of transformations.
    disable: Sequence[str] = ()
    distinct: str | Sequence[str | int] = ()  # Parameters whose allocations overlap no other's, by name or number; or "all".
    strict: Strict = False  # Every fallback is an error; with "all", every slow path too.
    kernel_name: str | None = None  # Needed if the module has several.
    line_info: bool = True
    cache: bool = True
    fp_fusion: bool = True  # Whether a product and a sum may become one FMA.
    flush_subnormals: bool = True  # In libdevice's functions.
    libraries: Sequence[str | os.PathLike[str]] = ()  # Files of LLVM IR to link instead of libdevice.
    keep_ir: bool = False  # For Kernel.ir.
    assembler: Assembler = Assembler()


@dataclass(frozen=True)
class Param:
    """A parameter of a kernel. A descriptor is followed by its shape and then its strides."""

    name: str
    kind: str  # "scalar", "pointer", "descriptor" or "tensor_map"
    type: str
    divisibility: int
    block: tuple[int, ...]
    box: tuple[int, ...]
    swizzle_bytes: int


@dataclass(frozen=True)
class Note:
    """A decision about a kernel as a whole, such as stages taken away to make it fit."""

    location: str
    text: str

    def __str__(self) -> str:
        return f"{self.location}: {self.text}" if self.location else self.text


@dataclass(frozen=True)
class Usage:
    """What a kernel takes once it is assembled. Registers and the stack are those of one thread."""

    registers: int
    stack_bytes: int
    spill_store_bytes: int
    spill_load_bytes: int
    shared_bytes: int
    blocks_per_sm: int
    warps_per_sm: int = 0
    max_warps_per_sm: int = 0
    limiter: str | None = None  # What runs out first, such as "registers".


@dataclass(frozen=True)
class Binary:
    data: bytes
    usage: dict[str, Usage]  # By kernel.
    log: str


def read_source(source: Source) -> tuple[bytes, str | None]:
    """The text, and the name of its file. A string is a file's name unless it has a brace, as all IR and PTX has."""
    if isinstance(source, bytes):
        return source, None
    if isinstance(source, str) and (not source.strip() or "{" in source and not os.path.isfile(source)):
        return source.encode(errors="surrogateescape"), None
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"expected text or the path of a file, not {type(source).__name__}")
    with open(source, "rb") as file:
        return file.read(), os.fspath(source)


def _versions(what: str, versions: Iterable[int]) -> int:
    return sum({1 << c.count(what, version, least=0, bits=5) for version in versions})


def _names(names: Sequence[str | int]) -> bytes | None:
    return c.encode((names if isinstance(names, str) else ",".join(map(str, names))) or None)


def _pack_assembler(assembler: Assembler) -> Any:
    flags = c.strings(assembler.flags)
    packed = c.AssemblerOptions(
        size=ctypes.sizeof(c.AssemblerOptions),
        providers=_names(assembler.providers),
        fail_on_spill=assembler.fail_on_spill,
        no_optimize=not assembler.optimize,
        line_info=assembler.line_info,
        debug_info=assembler.debug_info,
        keep_log=True,
        flags=flags,
        flag_count=len(flags) - 1,
        timeout_seconds=assembler.timeout_seconds or 0,
        preferred_ptxas=c.encode(assembler.ptxas),
    )
    return ctypes.pointer(packed)


def check_strict(strict: Strict) -> Strict:
    if isinstance(strict, str) and strict != "all":
        raise ValueError(f"strict must be False, True or 'all', not {strict!r}")
    return strict


def pack_options(options: Options, targets: str, source_name: str | None) -> Any:
    return c.Options(
        size=ctypes.sizeof(c.Options),
        target=c.encode(targets),
        num_warps=c.count("num_warps", options.num_warps),
        num_stages=0 if options.num_stages is None else c.count("num_stages", options.num_stages),
        source_name=c.encode(source_name),
        forced_mma=_versions("force_mma", [] if options.force_mma is None else [options.force_mma]),
        forbidden_mma=_versions("forbid_mma", options.forbid_mma),
        strict=bool(options.strict),
        strict_all=check_strict(options.strict) == "all",
        no_cache=not options.cache,
        no_line_info=not options.line_info,
        num_ctas=c.count("num_ctas", options.num_ctas),
        max_registers=0 if options.max_registers is None else c.count("max_registers", options.max_registers),
        enable=_names(options.enable),
        disable=_names(options.disable),
        kernel_name=c.encode(options.kernel_name),
        assembler=_pack_assembler(options.assembler),
        no_fp_fusion=not options.fp_fusion,
        keep_subnormals=not options.flush_subnormals,
        keep_ir=options.keep_ir,
        libraries=c.strings(options.libraries) if options.libraries else None,
        distinct=_names(options.distinct),
    )


def _read_param(param: Any) -> Param:
    rank = param.rank
    return c.to_record(Param, param, kind=c.PARAM_KINDS[param.kind], block=tuple(param.block[:rank]), box=tuple(param.box[:rank]))


def _make_binary(function: Any, *arguments: object) -> Binary:
    library = c.library()
    binary = c.create(function, c.compiler(), *arguments, free=library.dotptx_binary_free)
    return Binary(
        ctypes.string_at(library.dotptx_binary_data(binary), library.dotptx_binary_size(binary)),
        {c.decode(usage.kernel): c.to_record(Usage, usage) for usage in c.items(library.dotptx_binary_usage, binary)},
        c.decode(library.dotptx_binary_log(binary) or b""),
    )


class Kernel:
    """A kernel for one target, from `compile` or `load_ptx`. ptxas runs only if `cubin`, `usage` or `log` is asked for."""

    def __init__(self, handle: ctypes.c_void_p) -> None:
        library = c.library()
        info = library.dotptx_kernel_get_info(handle).contents
        self._as_parameter_ = handle
        self.name: str = c.decode(info.name)
        self.target: Target = read_target(info.target.contents)
        self.num_warps: int = info.num_warps
        self.num_stages: int = info.num_stages  # After any were taken away to make it fit.
        self.num_ctas: int = info.num_ctas
        self.block: tuple[int, ...] = tuple(info.block)  # It may have more warps than num_warps.
        self.shared_bytes: int = info.shared_bytes
        self.tmem_columns: int = info.tmem_columns
        self.scratch_bytes: int = info.scratch_bytes
        self.params = tuple(map(_read_param, c.items(library.dotptx_kernel_param, handle)))
        # The pairs of parameters that must not overlap, because the code relies on what `distinct` has promised of them.
        self.apart = tuple((pair.first, pair.second) for pair in info.apart[: info.apart_count])
        self.notes = tuple(c.to_record(Note, note) for note in c.items(library.dotptx_kernel_note, handle))

    @functools.cached_property
    def ptx(self) -> str:
        return c.decode(c.library().dotptx_kernel_code(self))

    def ir(self, stage: str) -> str:
        """The "tile" or "llvm" IR on the way to the PTX."""
        if (text := c.library().dotptx_kernel_ir(self, c.choose("stage", stage, c.EMITS))) is None:
            raise ValueError(f"there is no {stage} IR; keep_ir=True keeps that of the stages 'tile' and 'llvm'")
        return c.decode(text)

    @property
    def metadata(self) -> dict[str, Any]:
        """As `--metadata` writes it."""
        metadata: dict[str, Any] = json.loads(c.library().dotptx_kernel_metadata(self))
        return metadata

    @functools.cached_property
    def _binary(self) -> Binary:
        return _make_binary(c.library().dotptx_assemble, self)

    @property
    def cubin(self) -> bytes:
        return self._binary.data

    @property
    def usage(self) -> Usage:
        return self._binary.usage[self.name]

    @property
    def log(self) -> str:
        """The assembler's."""
        return self._binary.log

    def __repr__(self) -> str:
        return f"<dotptx.Kernel {self.name} for {self.target}>"


def compile(source: Source, arch: Arch = "native", **options: Any) -> Kernel:
    """Compiles TTIR, given as text or as a file. The keywords are the fields of `Options`."""
    text, name = read_source(source)
    packed = pack_options(Options(**options), target(arch).name, name)
    library = c.library()
    return Kernel(c.create(library.dotptx_compile, c.compiler(), text, len(text), packed, free=library.dotptx_kernel_free))


def compile_fatbin(source: Source, arch: Arch | Iterable[Arch] = "portable", **options: Any) -> bytes:
    """Makes a fat binary with each target's own best kernel. "portable" serves every GPU."""
    text, name = read_source(source)
    targets = arch if isinstance(arch, str) else ",".join(there.name for there in list_targets(arch))
    return _make_binary(c.library().dotptx_compile_fatbin, text, len(text), pack_options(Options(**options), targets, name)).data


def _load(source: Source, source_name: str | None, arch: Arch | None, **fields: object) -> ctypes.c_void_p:
    text, name = read_source(source)
    spelling = None if arch is None else target(arch).name
    options = c.PtxOptions(ctypes.sizeof(c.PtxOptions), c.encode(spelling), c.encode(source_name or name), **fields)
    return c.create(c.library().dotptx_load_ptx, text, len(text), options, free=c.library().dotptx_kernel_free)


def load_ptx(
    source: Source,
    arch: Arch | None = None,
    *,
    shared_bytes: int = 0,
    num_warps: int = 4,
    num_ctas: int | None = None,
    kernel_name: str | None = None,
    source_name: str | None = None,
) -> Kernel:
    """Takes anybody's PTX for `run`. The target is the text's own by default; `num_warps` counts if it names no block size.

    With `num_ctas`, a grid counts clusters of that many blocks.
    """
    fields = {
        "kernel_name": c.encode(kernel_name),
        "shared_bytes": c.count("shared_bytes", shared_bytes, least=0),
        "num_warps": c.count("num_warps", num_warps),
        "num_ctas": 0 if num_ctas is None else c.count("num_ctas", num_ctas),
    }
    return Kernel(_load(source, source_name, arch, **fields))


def assemble(ptx: bytes, arch: Arch, assembler: Assembler) -> Binary:
    """Takes any PTX, whether or not the emulator knows its instructions, and leaves the cache alone."""
    kernel = _load(ptx, None, arch, assembler=_pack_assembler(assembler), assemble_only=True, no_cache=True)
    return _make_binary(c.library().dotptx_assemble, kernel)


def registers_and_stack(cubin: bytes, kernel_name: str) -> tuple[int, int]:
    """Of a kernel in anybody's cubin."""
    library = c.library()
    contents = c.create(library.dotptx_inspect, cubin, len(cubin), free=library.dotptx_contents_free)
    kernels = c.items(library.dotptx_image_kernel_at, library.dotptx_contents_image(contents, 0))
    return {c.decode(kernel.name): (kernel.registers, kernel.stack_bytes) for kernel in kernels}[kernel_name]
