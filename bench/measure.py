"""Measures one kernel on one target, as dotptx and as Triton compile it."""

import hashlib
import json
import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import sass

HERE = Path(__file__).parent
ROOT = HERE.parent
DOTPTX = os.environ.get("DOTPTX") or str(ROOT / "build/bin/dotptx")
PEER_CACHE = ROOT / "build/bench"
# Each Triton, and what to put on PYTHONPATH to get it.
PEERS = {"3.6": [], "3.9": [str(ROOT / ".deps/triton-newest")]}
TIME_LIMIT_S = 240


class Failure(Exception):
    """Why a kernel could not be measured."""


@dataclass(frozen=True)
class Kernel:
    name: str
    ttir: str
    warps: int
    stages: int


@dataclass
class Figures:
    ptx_ms: float
    peak_mb: float
    shared_bytes: int
    ptxas_ms: float
    registers: int
    spill_bytes: int
    notices: list[str]  # ptxas's codes for wgmma that it serialised or repaired.
    mma: list[str]
    loop: dict[str, int]  # How often each opcode occurs in the main loop.

    @property
    def loop_length(self) -> int:
        return sum(self.loop.values())

    @property
    def loop_mma(self) -> dict[str, int]:
        return {opcode: count for opcode, count in self.loop.items() if opcode.partition(".")[0].endswith("MMA")}


def call(*words: object) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=TIME_LIMIT_S, check=False)
    except subprocess.TimeoutExpired:
        raise Failure(f"took over {TIME_LIMIT_S} s") from None
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        raise Failure(next((line for line in lines if "error" in line.lower()), lines[-1])[:200])
    return done


def cost(repeats: int, *command: object) -> tuple[dict[str, Any], str]:
    """The command's time and memory, and what it wrote to stderr."""
    done = call(sys.executable, "-S", HERE / "cost.py", repeats, *command)
    return json.loads(done.stdout), done.stderr


def ptxas_for(cc: int) -> Path:
    """Both compilers' PTX goes through the ptxas that dotptx would choose."""
    return ROOT / ".deps/cuda" / ("cuda-13" if cc in (88, 110) else "cuda-12") / "bin/ptxas"


def assemble(ptx: Path, cc: int, compile_cost: dict[str, Any]) -> Figures:
    target = re.findall(r"^\.target (\w+)", ptx.read_text(), re.M)[0]
    cubin = ptx.with_suffix(".cubin")
    ptxas_cost, log = cost(1, ptxas_for(cc), "-v", "-arch", target, ptx, "-o", cubin)
    listing = call(ROOT / ".deps/bin/nvdisasm", "--print-code", "--no-dataflow", cubin).stdout
    ptx.with_suffix(".sass").write_text(listing)
    return Figures(
        ptx_ms=compile_cost["ms"],
        peak_mb=compile_cost["mb"],
        shared_bytes=compile_cost["shared_bytes"],
        ptxas_ms=ptxas_cost["ms"],
        registers=int(re.findall(r"Used (\d+) registers", log)[0]),
        spill_bytes=int(re.findall(r"(\d+) bytes spill stores", log)[0]),
        notices=sorted(set(re.findall(r"\((C75\d\d)\)", log))),
        mma=sass.mma_families(listing),
        loop=dict(Counter(instruction.opcode for instruction in sass.main_loop(listing))),
    )


def measure_dotptx(kernel: Kernel, cc: int, folder: Path, repeats: int = 1) -> Figures:
    """The time is that of the whole process, from its start to the PTX file."""
    ttir, ptx, metadata = (folder / name for name in ("kernel.ttir", "dotptx.ptx", "dotptx.json"))
    ttir.write_text(kernel.ttir)
    options = ["--arch", cc, "--num-warps", kernel.warps, "--num-stages", kernel.stages, "--no-cache"]
    compile_cost, _ = cost(repeats, DOTPTX, "compile", ttir, *options, "-o", ptx, "--metadata", metadata)
    return assemble(ptx, cc, compile_cost | json.loads(metadata.read_text()))


def measure_triton(kernel: Kernel, cc: int, folder: Path, repeats: int = 1, reuse: bool = False) -> Figures:
    """With `reuse`, an earlier run's figures and listings will do."""
    key = hashlib.sha256(repr((kernel.ttir, kernel.warps, kernel.stages, cc)).encode()).hexdigest()[:20]
    saved, ptx = PEER_CACHE / f"v1-{key}.json", folder / "triton.ptx"
    if reuse and saved.exists():
        entry = json.loads(saved.read_text())
        for name, text in entry["files"].items():
            (folder / name).write_text(text)
        return Figures(**entry["figures"])
    (ttir := folder / "kernel.ttir").write_text(kernel.ttir)
    done = call(sys.executable, HERE / "peer.py", ttir, ptx, cc, kernel.warps, kernel.stages, repeats)
    figures = assemble(ptx, cc, json.loads(done.stdout.splitlines()[-1]))
    files = {path.name: path.read_text() for path in (ptx, ptx.with_suffix(".sass"))}
    PEER_CACHE.mkdir(parents=True, exist_ok=True)
    (partial := saved.with_suffix(f".{os.getpid()}")).write_text(json.dumps({"figures": asdict(figures), "files": files}))
    partial.replace(saved)
    return figures


def loop_ratio(ours: Figures, theirs: Figures) -> float | None:
    """ptxas may unroll one loop and not the other, so loops of the same MMA are compared per MMA."""
    if not ours.loop or not theirs.loop:
        return None
    ratio = ours.loop_length / theirs.loop_length
    if ours.loop_mma and ours.loop_mma.keys() == theirs.loop_mma.keys() and not ours.mma[0].startswith("UTC"):
        return ratio * sum(theirs.loop_mma.values()) / sum(ours.loop_mma.values())
    return ratio  # The opcode of a tcgen05 MMA does not tell its size.


def static_misses(ours: Figures, theirs: Figures) -> list[str]:
    """The goals for generated code that dotptx does not meet."""
    ratio = loop_ratio(ours, theirs)
    goals = {
        "no tensor-core opcode": theirs.mma and not ours.mma,
        "spills": ours.spill_bytes and not theirs.spill_bytes,
        f"ptxas notice {' '.join(ours.notices)}": ours.notices,
        "main loop over 10% longer": ratio and ratio > 1.1,
    }
    return [goal for goal, missed in goals.items() if missed]
