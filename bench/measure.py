"""Measures one kernel on one target, as dotptx and as each Triton compile it."""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import sass
from stored import ROOT, Kernel

HERE = Path(__file__).parent
DOTPTX = os.environ.get("DOTPTX") or str(ROOT / "build/bin/dotptx")
PEER_CACHE = ROOT / "build/bench"
# Each Triton, and what to put on PYTHONPATH to get it.
PEERS = {"3.6": [], "3.9": [str(ROOT / ".deps/triton-newest")]}
TIME_LIMIT_S = 240
NEWEST_PTX_OF_CUDA_12, LEAST_PTX_OF_PEERS = 88, 87


class Failure(Exception):
    """Why a kernel could not be measured."""


@dataclass
class Counts:
    """What is the same on every run."""

    shared_bytes: int
    registers: int
    spill_bytes: int
    blocks_per_sm: int
    specialised: bool
    notices: list[str]  # ptxas's codes for wgmma that it serialised or repaired.
    mma: list[str]
    loop: dict[str, int]  # How often each opcode occurs in the main loop.
    operand_conflicts: int | None = None  # From the emulator, as is the next.
    sector_efficiency: float | None = None

    @property
    def products(self) -> dict[str, int]:
        """The loop's MMAs, or without tensor cores its FMAs."""
        return {opcode: count for opcode, count in self.loop.items() if sass.is_product(opcode, bool(self.mma))}

    @property
    def others(self) -> int:
        return sum(self.loop.values()) - sum(self.products.values())

    @property
    def barriers(self) -> int:
        return sum(count for opcode, count in self.loop.items() if opcode.startswith("BAR"))


@dataclass
class Times:
    """In CPU milliseconds."""

    cold_ms: float
    peak_mb: float
    stages_ms: dict[str, float] = field(default_factory=dict)  # From TTIR to PTX, in a warm process.
    ptxas_ms: float = 0

    @property
    def warm_ms(self) -> float:
        return sum(self.stages_ms.values())


@dataclass
class Figures:
    counts: Counts
    times: Times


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


@functools.cache
def installed_peers() -> list[str]:
    """Without its folder, the other Triton would answer in a release's name."""
    found = [release for release, paths in PEERS.items() if all(map(os.path.isdir, paths))]
    for release in PEERS.keys() - found:
        print(f"Triton {release} is left out; `third_party/setup.sh bench` installs it.", file=sys.stderr)
    return found


def ptx_version(cc: int) -> int:
    """The one that Triton is told to write, such as 87."""
    return max(LEAST_PTX_OF_PEERS, int(target_facts(cc)["min_ptx_version"].replace(".", "")))


def ptxas_command(ptx: Path, cc: int) -> list[object]:
    """All compilers' PTX goes through the ptxas that dotptx would choose. The cubin is left beside it."""
    ptxas = ROOT / ".deps/cuda" / ("cuda-13" if ptx_version(cc) > NEWEST_PTX_OF_CUDA_12 else "cuda-12") / "bin/ptxas"
    return [ptxas, "-arch", re.findall(r"^\.target (\w+)", ptx.read_text(), re.M)[0], ptx, "-o", ptx.with_suffix(".cubin")]


@functools.cache
def target_facts(cc: int | str) -> dict[str, Any]:
    facts: dict[str, Any] = json.loads(call(DOTPTX, "targets", "--arch", cc, "--json").stdout)[0]
    return facts


def blocks_per_sm(ptx: str, cc: int, registers: int, shared_bytes: int) -> int:
    """As far as registers, shared memory and tensor memory allow."""
    warps = int(re.findall(r"\.(?:req|max)ntid (\d+)", ptx)[0]) // 32
    facts = target_facts(cc)
    reserved = facts["reserved_shared_bytes"]
    limits = [
        4 * (512 // (-(-registers // 8) * 8)) // warps,
        (facts["shared_bytes"] + reserved) // (shared_bytes + reserved or 1),
    ]
    limits += [facts["tmem_columns"] // int(columns) for columns in re.findall(r"tcgen05\.alloc.*\], (\d+);", ptx)]
    return int(min(limits))


def emulate(kernel: Kernel, ptx: Path, shared_bytes: int) -> dict[str, Any]:
    """Operands are all that passes through shared memory before the last product. Rows are PTX lines, given no .loc."""
    arguments = kernel.write_arguments(ptx.parent)
    if not arguments:
        return {}
    lines = [line for line in ptx.read_text().splitlines() if not re.match(r"\s*\.loc\s", line)]
    (bare := ptx.with_suffix(".bare.ptx")).write_text("\n".join(lines))
    flags = ["--shared-bytes", shared_bytes, "--no-checks", "--device", "emulator", "--profile-json", "-"]
    profile = json.loads(call(DOTPTX, "run", bare, *flags, "--out", ptx.parent / "out", *arguments).stdout)
    products = [[n for n, line in enumerate(lines, 1) if re.search(word, line)] for word in (r"mma[._]", r"fma\.")]
    last = max(products[0] or products[1], default=0) if "tt.dot" in kernel.ttir["3.6"] else 0
    total = profile["total"]
    return {
        "operand_conflicts": sum(row["bank_conflicts"] for row in profile["lines"] if row["line"] <= last),
        "sector_efficiency": round(total["global_bytes"] / (32 * total["global_sectors"]), 2)
        if total["global_sectors"]
        else None,
    }


def assemble(kernel: Kernel, ptx: Path, cc: int, shared_bytes: int, times: Times) -> Figures:
    text, cubin = ptx.read_text(), ptx.with_suffix(".cubin")
    ptxas_cost, log = cost(1, *ptxas_command(ptx, cc), "-v")
    times.ptxas_ms = ptxas_cost["ms"]
    listing = call(ROOT / ".deps/bin/nvdisasm", "--print-code", "--no-dataflow", cubin).stdout
    ptx.with_suffix(".sass").write_text(listing)
    registers = int(re.findall(r"Used (\d+) registers", log)[0])
    counts = Counts(
        shared_bytes=shared_bytes,
        registers=registers,
        spill_bytes=int(re.findall(r"(\d+) bytes spill stores", log)[0]),
        blocks_per_sm=blocks_per_sm(text, cc, registers, shared_bytes),
        specialised="setmaxnreg" in text,
        notices=sorted(set(re.findall(r"\((C75\d\d)\)", log))),
        mma=sass.mma_families(listing),
        loop=dict(sorted(Counter(instruction.opcode for instruction in sass.main_loop(listing)).items())),
    )
    fits = shared_bytes <= target_facts(cc)["shared_bytes"]
    return Figures(Counts(**asdict(counts) | (emulate(kernel, ptx, shared_bytes) if fits else {})), times)


def warm_stages(kernel: Kernel, cc: int, repeats: int) -> dict[str, float]:
    """Explaining runs all of our own passes, so what compiling adds to that is LLVM's."""
    os.environ.setdefault("DOTPTX_LIBRARY", str(Path(DOTPTX).parents[1] / "lib/libdotptx.so"))
    sys.path.insert(0, str(ROOT / "python"))
    import dotptx

    least = []
    for action in (functools.partial(dotptx.explain, assemble=False), dotptx.compile):
        spans = []
        for _ in range(repeats + 1):
            start = time.process_time()
            action(kernel.ttir["3.6"], arch=cc, num_warps=kernel.warps, num_stages=kernel.stages, cache=False)
            spans.append(1000 * (time.process_time() - start))
        least.append(min(spans))
    return {"passes": least[0], "LLVM": max(least[1] - least[0], 0.01)}  # Means need it positive, despite noise.


def measure_dotptx(kernel: Kernel, cc: int, folder: Path, repeats: int = 0, flags: tuple[str, ...] = ()) -> Figures:
    """The cold time is that of a whole process, from its start to the PTX file. With no repeats there is no warm one."""
    ttir, ptx, metadata = (folder / name for name in ("kernel.ttir", "dotptx.ptx", "dotptx.json"))
    ttir.write_text(kernel.ttir["3.6"])
    options = ["--arch", cc, "--num-warps", kernel.warps, "--num-stages", kernel.stages, "--no-cache", *flags]
    spent, _ = cost(repeats or 1, DOTPTX, "compile", ttir, *options, "-o", ptx, "--metadata", metadata)
    times = Times(spent["ms"], spent["mb"], warm_stages(kernel, cc, repeats) if repeats else {})
    return assemble(kernel, ptx, cc, json.loads(metadata.read_text())["shared_bytes"], times)


@functools.cache
def peer_process(release: str, warm: bool) -> subprocess.Popen[str]:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(PEERS[release])}
    pipe, command = subprocess.PIPE, [sys.executable, str(HERE / "peer.py"), *["--warm"] * warm]
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True, env=environment)


def ask_peer(release: str, job: dict[str, Any], warm: bool = False) -> dict[str, Any]:
    peer = peer_process(release, warm)
    assert peer.stdin and peer.stdout
    print(json.dumps(job), file=peer.stdin, flush=True)
    answer: dict[str, Any] = json.loads(peer.stdout.readline() or '{"error": "it is not installed"}')
    if "error" in answer:
        raise Failure(answer["error"])
    return answer


def measure_triton(release: str, kernel: Kernel, cc: int, folder: Path, repeats: int = 1, reuse: bool = False) -> Figures:
    """With `reuse`, an earlier run's figures and listings will do."""
    if release not in kernel.ttir:
        raise Failure("this release has dropped what the kernel uses")
    key = hashlib.sha256(repr((kernel.ttir[release], kernel.warps, kernel.stages, cc)).encode()).hexdigest()[:20]
    saved, ptx = PEER_CACHE / f"v2-{release}-{key}.json", folder / f"triton{release.replace('.', '')}.ptx"
    if reuse and saved.exists():
        entry = json.loads(saved.read_text())
        for name, text in entry["files"].items():
            (folder / name).write_text(text)
        return Figures(Counts(**entry["counts"]), Times(**entry["times"]))
    (ttir := ptx.with_suffix(".ttir")).write_text(kernel.ttir[release])
    job = {"ttir": str(ttir), "ptx": str(ptx), "cc": cc, "warps": kernel.warps, "stages": kernel.stages, "repeats": repeats}
    answer = ask_peer(release, job | {"ptx_version": ptx_version(cc)})
    figures = assemble(kernel, ptx, cc, answer.pop("shared_bytes"), Times(**answer))
    files = {path.name: path.read_text() for path in (ptx, ptx.with_suffix(".sass"))}
    PEER_CACHE.mkdir(parents=True, exist_ok=True)
    (partial := saved.with_suffix(f".{os.getpid()}")).write_text(json.dumps(asdict(figures) | {"files": files}))
    partial.replace(saved)
    return figures
