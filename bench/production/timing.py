"""How long each compiler takes over one launch, one straight after the other, in CPU time of a warm process."""

import contextlib
import resource
import time
from dataclasses import dataclass

import compilers
from recorded import FOLDER, Launch

import dotptx
from measure import Failure, ask_peer, ptx_version


@dataclass
class Times:
    """In milliseconds."""

    ours: float  # From TTIR to PTX, as are the next two.
    newest: float
    oldest: float | None  # Of Triton 3.6, if it can read this TTIR.
    our_ptxas: float
    their_ptxas: float


def our_ms(launch: Launch) -> float:
    """Without the plug-in, which also prints each stage's IR for `kernel.asm`."""
    backend, options = compilers.backend_of(launch, "dotptx")
    keywords = vars(backend.translate_options(options, compilers.parse(launch, backend), launch.arch)) | {"keep_ir": False}
    start = time.process_time()
    dotptx.compile(launch.ttir, launch.arch, **keywords)
    return 1000 * (time.process_time() - start)


def oldest_ms(launch: Launch) -> float | None:
    job = {"ttir": str(launch.path.with_suffix(".ttir")), "ptx": str(FOLDER / "oldest.ptx"), "cc": launch.arch, "repeats": 0}
    job |= {"warps": launch.options["num_warps"], "stages": launch.options["num_stages"], "ptx_version": ptx_version(launch.arch)}
    with contextlib.suppress(Failure):
        return float(ask_peer("3.6", job, warm=True)["cold_ms"])
    return None


def children_ms() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (usage.ru_utime + usage.ru_stime)


def ptxas_ms(launch: Launch, code: compilers.Code, compiler: str) -> float:
    """Each starts the same ptxas in its own way."""
    backend, options = compilers.backend_of(launch, compiler)
    start = children_ms()
    backend.make_cubin(code.ptx, {"compiler": compiler}, options, launch.arch)
    return children_ms() - start


def time_launch(launch: Launch, ours: compilers.Code) -> Times:
    theirs = compilers.compile_launch(launch, "triton")
    to_ptx = our_ms(launch), theirs.compile_ms, oldest_ms(launch)
    return Times(*to_ptx, ptxas_ms(launch, ours, "dotptx"), ptxas_ms(launch, theirs, "triton"))
