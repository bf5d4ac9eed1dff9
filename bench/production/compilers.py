"""Compiles a recorded launch with one compiler, as the JIT would, and estimates its time."""

import hashlib
import pickle
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import triton
from recorded import FOLDER, Launch
from triton._C.libtriton import ir
from triton.backends.compiler import Language

import dotptx
from dotptx._estimate import USUAL_SCENARIO
from dotptx.triton._estimates.drafts import backend_for
from dotptx.triton._estimates.ranking import estimate_code
from dotptx.triton._launcher import load_kernel
from dotptx.triton._settings import Settings

Made = TypeVar("Made")


@dataclass
class Code:
    ptx: str
    metadata: SimpleNamespace
    compile_ms: float  # Of CPU time, from TTIR to PTX.

    @property
    def identity(self) -> str:
        """The same for the same instructions."""
        return re.sub(r"^\s*(//|\.loc|\.file).*\n", "", self.ptx, flags=re.M) + str(self.metadata.shared)


@dataclass
class Figures:
    microseconds: float
    bound: str
    registers: int
    spill_bytes: int
    blocks_per_sm: int
    serialised: bool  # Whether ptxas says so of a wgmma.
    report: str


def kept(key: object, make: Callable[[], Made], renew: bool) -> Made:
    path = FOLDER / "kept" / hashlib.sha256(repr(key).encode()).hexdigest()[:24]
    if renew or not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(make()))
    made: Made = pickle.loads(path.read_bytes())
    return made


def backend_of(launch: Launch, compiler: str) -> tuple[Any, Any]:
    """With the launch's options."""
    backend = backend_for(Settings(dotptx.target(launch.arch), "emulator", compiler), launch.arch)
    options = {name: tuple(value) if isinstance(value, list) else value for name, value in launch.options.items()}  # From JSON.
    return backend, backend.parse_options(options)


def parse(launch: Launch, backend: Any) -> Any:
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    module = ir.parse_mlir_module(str(launch.path.with_suffix(".ttir")), context)
    module.context = context
    return module


def compile_launch(launch: Launch, compiler: str) -> Code:
    backend, options = backend_of(launch, compiler)
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, Language.TRITON)
    metadata, module = dict(vars(options)), parse(launch, backend)
    if compiler == "triton":
        module = stages["ttir"](module, metadata)  # Below sm_90, this turns descriptors into pointers.
    start = time.process_time()
    for stage in ("ttgir", "llir", "ptx"):
        module = stages[stage](module, metadata)
    spent_ms = 1000 * (time.process_time() - start)
    if metadata["shared"] > dotptx.target(launch.arch).shared_bytes:
        raise dotptx.DoesNotFit(f"it needs {metadata['shared']} bytes of shared memory")
    return Code(str(module), SimpleNamespace(**metadata), spent_ms)


def assemble_and_estimate(launch: Launch, code: Code, listing: Path | None) -> Figures:
    """Both compilers' PTX goes through Triton's ptxas, with Triton's flags."""
    backend, options = backend_of(launch, "dotptx")
    binary = backend.assemble(code.ptx, {}, options, launch.arch)
    usage = binary.usage[code.metadata.name]
    if listing:
        listing.write_bytes(binary.data)
    estimate = estimate_code(
        *(load_kernel(code.ptx, code.metadata, launch.name), launch, code.metadata, launch.grid),
        *(launch.make_arguments(with_values=False)[0], dotptx.card(launch.arch).name, USUAL_SCENARIO),
        registers=usage.registers,
        spill_store_bytes=usage.spill_store_bytes,
        spill_load_bytes=usage.spill_load_bytes,
    )
    return Figures(
        *(estimate.microseconds, estimate.bound, usage.registers, usage.spill_store_bytes),
        *(estimate.details["blocks_per_sm"], "serialized" in binary.log, estimate.text),
    )


def code_of(launch: Launch, compiler: str, renew: bool) -> Code:
    if compiler == "dotptx":
        return compile_launch(launch, compiler)
    key = triton.__version__, launch.ttir, launch.options, launch.arch
    return kept(key, lambda: compile_launch(launch, compiler), renew)


def figures_of(launch: Launch, code: Code, renew: bool, listing: Path | None = None) -> Figures:
    key = code.identity, launch.name, launch.arch, launch.grid, launch.args
    return kept(key, lambda: assemble_and_estimate(launch, code, listing), renew or bool(listing))
