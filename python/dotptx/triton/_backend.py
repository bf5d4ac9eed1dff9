"""Triton's CUDA back end, with dotptx in place of every stage after TTIR.

The target stays `cuda` and the metadata keeps Triton's conventions, so its launcher and PyTorch's need no change.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import re
import warnings
from typing import Any, ClassVar

from triton import knobs
from triton.backends.nvidia.compiler import CUDABackend, CUDAOptions, get_ptxas

from .. import _library
from .._compile import Assembler, Binary, Kernel, Note, Options, Param, assemble, compile
from .._errors import CompileError, DoesNotFit, Error
from .._targets import Target, target
from . import _releases
from ._ahead import remembered
from ._descriptors import as_fields, as_tensor_maps, can_be_tensor_maps, without_descriptors
from ._errors import for_triton, from_assembler
from ._settings import FallbackWarning, Settings

PROMISE, PLAIN, CHOOSES = "dotptx_distinct", "dotptx_plain", "dotptx_chooses_stages"
SWITCHES = ("dotptx_enable", "dotptx_disable")
WARP_SIZE = 32
MOST_THREADS = 1024
_LEAST_REGISTERS, _MOST_REGISTERS = 24, 255
_SCRATCH_ALIGNMENT = 128
_FIRST_WITH_TMA = 90
_ASSEMBLER_SECONDS = 3600  # Triton sets no limit, and a busy machine must not fail a program.
# The element types of a tensor map as Triton's metadata numbers them, with their bytes. Any other goes as ui8.
TENSOR_MAP_TYPES = {
    "ui8": (0, 1),
    "ui16": (1, 2),
    "i16": (1, 2),
    "ui32": (2, 4),
    "i32": (3, 4),
    "ui64": (4, 8),
    "i64": (5, 8),
    "f16": (6, 2),
    "f32": (7, 4),
    "f64": (9, 8),
    "bf16": (10, 2),
}


@dataclasses.dataclass(frozen=True)
class _OptionsWithPromise(CUDAOptions):
    """Being an option puts the promise into the keys of Triton's caches, and into the metadata."""

    dotptx_distinct: tuple[bool, ...] = ()  # For each pointer or descriptor, whether its allocation overlaps no other's.
    dotptx_plain: bool = False  # Whether every descriptor pads with zeros, and does not round.
    dotptx_chooses_stages: bool = False  # The launch named none, so num_stages is only Triton's default.
    dotptx_enable: str = ""  # Names of transformations, with commas between.
    dotptx_disable: str = ""


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def distinct_parameters(module: Any, options: Any) -> list[int]:
    """Their numbers, which differ from one form of a module to another: a descriptor becomes several parameters."""
    promise = getattr(options, PROMISE, ())
    types = module.get_function_signature(module.get_function(module.get_entry_func_name())) if any(promise) else []
    pointers = [number for number, type in enumerate(types) if type.startswith("*") or "tensordesc" in type]
    return list(itertools.compress(pointers, promise)) if len(pointers) == len(promise) else []


def _pairs_of_pointers(kernel: Kernel) -> list[list[int]]:
    """What the kernel relies on, counting only pointers and descriptors."""
    pointers = [number for number, param in enumerate(kernel.params) if param.kind != "scalar"]
    return [[pointers.index(number) for number in pair] for pair in kernel.apart]


def _taken_for_plain(kernel: Kernel) -> list[int]:
    """Counting only pointers and descriptors. Integers are never padded or rounded."""
    pointers = [param for param in kernel.params if param.kind != "scalar"]
    return [number for number, param in enumerate(pointers) if param.kind == "descriptor" and "f" in param.type]


class _Stage(str):
    """The text of one stage. dotptx makes them all at once, so it carries the kernel on to the next."""

    kernel: Kernel


def _stage(kernel: Kernel, name: str) -> _Stage:
    stage = _Stage(kernel.ir(name))
    stage.kernel = kernel
    return stage


def _describe_tensor_map(param: Param) -> dict[str, Any]:
    code, size = TENSOR_MAP_TYPES.get(param.type, TENSOR_MAP_TYPES["ui8"])
    swizzle = (0, 32, 64, 128).index(param.swizzle_bytes)
    return {"swizzle": swizzle, "elem_size": size, "elem_type": code, "block_size": list(param.box), "fp4_padded": False}


def _launch_metadata(kernel: Kernel, options: Any) -> dict[str, Any]:
    return {
        "name": kernel.name,
        "num_warps": kernel.block[0] // WARP_SIZE,  # The launcher sizes the block by this.
        "num_ctas": kernel.num_ctas,
        "shared": max(kernel.shared_bytes, _releases.least_shared_bytes(options)),
        "tmem_size": kernel.tmem_columns,
        "global_scratch_size": kernel.scratch_bytes,
        "global_scratch_align": _SCRATCH_ALIGNMENT if kernel.scratch_bytes else 1,
        "profile_scratch_size": 0,
        "profile_scratch_align": 1,
        "tensordesc_meta": [_describe_tensor_map(param) for param in kernel.params if param.kind == "tensor_map"],
        "compiler": "dotptx",
        "dotptx_target": kernel.target.name,
        "dotptx_warps": options.num_warps,
        "dotptx_stages": kernel.num_stages,
        "dotptx_apart": _pairs_of_pointers(kernel),
        "dotptx_notes": list(map(str, kernel.notes)),
    }


def _tritons_ptxas(capability: int) -> Any:
    """conda-forge's Triton has none of its own for Blackwell, and uses the toolkit's for the rest. None if there is neither."""
    with contextlib.suppress(RuntimeError):
        return get_ptxas(capability)
    with contextlib.suppress(RuntimeError):
        return knobs.nvidia.ptxas
    return None


def _assembler(options: Any, capability: int) -> Assembler:
    return Assembler(
        ptxas=getattr(_tritons_ptxas(capability), "path", None),
        flags=[*_releases.current_release().ptxas_flags, *(options.ptx_options or "").split()],
        optimize=not knobs.nvidia.disable_ptxas_opt,
        line_info=not knobs.compilation.disable_line_info,
        timeout_seconds=_ASSEMBLER_SECONDS,
    )


class Backend(CUDABackend):
    """Triton makes one of these whenever it needs one, so the settings belong to a subclass: see `backend_with`."""

    settings: ClassVar[Settings]

    def hash(self) -> str:
        """Part of the key of every kernel and autotuning result in Triton's caches."""
        settings = self.settings
        choices = (settings.arch, settings.device, settings.compiler, settings.fallback, settings.strict, settings.card)
        try:
            tritons = super().hash()
        except RuntimeError:  # It asks for the version of a ptxas that is missing.
            tritons = f"{getattr(_tritons_ptxas(self.target.arch), 'version', None)}-{self.target.arch}"
        return f"{tritons}-dotptx-{_library.build_id()}-{'-'.join(map(str, choices))}"

    def parse_options(self, opts: dict[str, Any]) -> Any:
        if self.settings.compiler == "dotptx" and opts.get("clc"):  # Triton would refuse it before Blackwell; a note does here.
            options = dataclasses.replace(super().parse_options(opts | {"clc": False}), clc=True)
        else:
            options = super().parse_options(opts)
        stages = opts.get("num_stages")
        chooses = stages is None or (opts.get(CHOOSES, False) and stages == CUDAOptions.num_stages)
        if PROMISE in opts or self.settings.compiler == "dotptx":
            ours = {PROMISE: tuple(opts.get(PROMISE, ())), PLAIN: opts.get(PLAIN, False), CHOOSES: chooses}
            options = _OptionsWithPromise(**vars(options) | ours | {name: opts.get(name, "") for name in SWITCHES})
        if self.settings.compiler == "dotptx" and "supported_fp8_dtypes" not in opts:
            # dotptx widens e4m3 on GPUs that lack it.
            return dataclasses.replace(options, supported_fp8_dtypes=tuple(sorted({*options.supported_fp8_dtypes, "fp8e4nv"})))
        return options

    def pack_metadata(self, metadata: Any) -> Any:
        """Called for every compiled kernel, so a fallback warns even if it comes from the cache."""
        if reason := getattr(metadata, "dotptx_fallback", None):
            error = Error(reason)
            message = f"Triton compiled {metadata.name}, because dotptx cannot: {reason}"
            warnings.warn_explicit(message, FallbackWarning, error.filename or metadata.name, error.lineno or 0)
        return super().pack_metadata(metadata)

    def choose_target(self, capability: int) -> Target:
        """TRITON_OVERRIDE_ARCH names an older GPU than the real one, which runs only its plain code."""
        named = self.settings.arch
        if capability != self.target.arch:
            return target(f"sm_{capability}")
        return named if named and named.compute_capability == capability else target(capability)

    def translate_options(self, options: Any, module: Any, capability: int) -> Options:
        if options.instrumentation_mode:
            raise CompileError(f"Triton's instrumentation mode {options.instrumentation_mode!r} is not supported")
        if (threads := options.num_warps * WARP_SIZE) > MOST_THREADS:
            raise DoesNotFit(f"the kernel needs {threads} threads, and a block has {MOST_THREADS}")
        return Options(
            num_warps=options.num_warps,
            num_stages=None if getattr(options, CHOOSES, False) else max(options.num_stages, 1),
            num_ctas=options.num_ctas,
            max_registers=options.maxnreg and min(max(options.maxnreg, _LEAST_REGISTERS), _MOST_REGISTERS),
            distinct=distinct_parameters(module, options),
            enable=_names(options.dotptx_enable) + (["steal-work"] if _releases.steals_work(options) else []),
            disable=_names(options.dotptx_disable),
            strict=self.settings.strict,
            line_info=not knobs.compilation.disable_line_info,
            fp_fusion=options.enable_fp_fusion,
            flush_subnormals=options.enable_reflect_ftz,
            libraries=[path for _, path in options.extern_libs],
            keep_ir=True,
            cache=False,  # Triton has one.
            assembler=_assembler(options, capability),
        )

    def _compile(self, module: Any, ttir: str, options: Any, capability: int) -> tuple[Kernel, list[int]]:
        """Also gives the descriptors that the code takes for plain."""
        there, keywords = self.choose_target(capability), vars(self.translate_options(options, module, capability))
        kernel = remembered(compile, ttir, there, **keywords)
        if options.maxnreg and there.tmem_columns and "tt.warp_specialize" in ttir and kernel.num_warps == options.num_warps:
            # Triton would add warps, and maxnreg is their average: those that compute would get far more.
            keywords = keywords | {"max_registers": None}
            kernel = compile(ttir, there, **keywords)
            kernel.notes += (Note("", "maxnreg is ignored, because it is meant for specialised warps and the kernel has none"),)
        kinds = {param.kind for param in kernel.params}
        if "descriptor" not in kinds:
            return kernel, []
        plain = _taken_for_plain(kernel)
        if (plain and not getattr(options, PLAIN, False)) or ("tensor_map" in kinds and not can_be_tensor_maps(kernel.params)):
            rewritten = without_descriptors(ttir)
            ttir, distinct, plain = str(rewritten), distinct_parameters(rewritten, options), []
        elif "tensor_map" in kinds:
            ttir, distinct = as_tensor_maps(ttir, kernel.params), keywords["distinct"]
        else:
            ttir, numbers = as_fields(ttir, kernel.params)
            distinct = [numbers[number] for number in keywords["distinct"]]
        fitted = remembered(compile, ttir, there, **keywords | {"distinct": distinct})
        fitted.notes = tuple(dict.fromkeys(kernel.notes + fitted.notes))
        return fitted, plain

    def _give_up(self, error: Error, ir_text: str, metadata: dict[str, Any]) -> None:
        """Raises the error, unless Triton may take over."""
        located = for_triton(error, ir_text)
        if not self.settings.fallback or isinstance(error, DoesNotFit):
            raise located from None
        metadata.update(compiler="triton", dotptx_fallback=located.message)

    def _note_addresses(self, ir_text: str, metadata: dict[str, Any]) -> None:
        if self.settings.emulated:
            metadata["dotptx_uses_addresses"] = bool(re.search(r"tt\.(int_to_ptr|ptr_to_int|ptr<!tt\.ptr)", ir_text))

    def gluon_to_ttgir(self, module: Any, metadata: dict[str, Any], options: Any, capability: int) -> Any:
        """A Gluon kernel has made every choice that dotptx would make, so it is Triton's to compile."""
        self._note_addresses(str(module), metadata)
        metadata["compiler"] = "triton"
        return super().gluon_to_ttgir(module, metadata, options, capability)

    def make_ttir(self, module: Any, metadata: dict[str, Any], options: Any, capability: int) -> Any:
        """Before Hopper, Triton would turn descriptors into pointers whose alignment is lost."""
        keeps_descriptors = self.settings.compiler == "dotptx"
        return super().make_ttir(module, metadata, options, max(capability, _FIRST_WITH_TMA) if keeps_descriptors else capability)

    def make_ttgir(self, module: Any, metadata: dict[str, Any], options: Any, capability: int) -> Any:
        ttir = str(module)
        self._note_addresses(ttir, metadata)
        metadata["compiler"] = self.settings.compiler
        if self.settings.compiler == "dotptx":
            try:
                kernel, plain = self._compile(module, ttir, options, capability)
                metadata.update(_launch_metadata(kernel, options), dotptx_taken_for_plain=plain)
                return _stage(kernel, "tile")
            except Error as error:
                self._give_up(error, ttir, metadata)
            if capability < _FIRST_WITH_TMA:
                module = super().make_ttir(module, metadata, options, capability)
        return super().make_ttgir(module, metadata, options, capability)

    def _continues(self, source: Any, metadata: dict[str, Any], what: str) -> bool:
        """Whether dotptx made the stage before. It cannot begin from one that a file or an override made."""
        if not isinstance(source, _Stage) and metadata.setdefault("compiler", "") != "triton":
            if self.settings.compiler == "dotptx":
                self._give_up(CompileError(f"dotptx compiles from TTIR, not from {what}"), str(source), metadata)
            metadata["compiler"] = "triton"
        return isinstance(source, _Stage)

    def make_llir(self, source: Any, metadata: dict[str, Any], options: Any, capability: int) -> Any:
        if self._continues(source, metadata, "TTGIR"):
            return _stage(source.kernel, "llvm")
        return super().make_llir(source, metadata, options, capability)

    def make_ptx(self, source: Any, metadata: dict[str, Any], options: Any, capability: int) -> Any:
        if not self._continues(source, metadata, "LLVM IR"):
            return super().make_ptx(source, metadata, options, capability)
        if knobs.nvidia.dump_nvptx:
            print(source.kernel.ptx)
        return source.kernel.ptx

    def assemble(self, ptx: str, metadata: dict[str, Any], options: Any, capability: int) -> Binary:
        assembler = _assembler(options, capability)
        if not options.enable_fp_fusion:
            assembler = dataclasses.replace(assembler, flags=["--fmad=false", *assembler.flags])
        try:
            binary = remembered(assemble, ptx.encode(errors="surrogateescape"), self.choose_target(capability), assembler)
        except Error as error:
            raise from_assembler(error, ptx) from None
        if usage := binary.usage.get(metadata.get("name", "")):
            metadata["dotptx_spills"] = [usage.spill_store_bytes, usage.spill_load_bytes]
        return binary

    def make_cubin(self, source: Any, metadata: dict[str, Any], options: Any, capability: int) -> Any:
        if self.settings.emulated:
            # A launcher is given only the metadata.
            metadata["dotptx_ptx"] = str(source)
        if metadata.get("compiler", self.settings.compiler) == "triton":
            return super().make_cubin(source, metadata, options, capability)
        binary = self.assemble(source, metadata, options, capability)
        if knobs.nvidia.dump_ptxas_log:
            print(binary.log)
        return binary.data


def backend_with(settings: Settings) -> type[Backend]:
    return type("DotptxBackend", (Backend,), {"settings": settings})
