"""Builds every workload with dotptx and with each Triton, into a folder that throughput.py times on any GPU machine."""

import argparse
import fnmatch
import hashlib
import json
import os
import re
import shlex
import shutil
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
SEARCH_PATH = [str(HERE), str(HERE.parent), str(HERE.parents[1] / "test/kernels")]
sys.path[:0] = SEARCH_PATH

import probes  # noqa: E402
from jobs import Entry  # noqa: E402
from workloads import EVERY_WORKLOAD, WORKLOADS, Workload  # noqa: E402

from measure import (  # noqa: E402
    DOTPTX,
    PEER_CACHE,
    PEERS,
    Failure,
    call,
    installed_peers,
    ptx_version,
    ptxas_command,
    target_facts,
)

TRANSFORMATIONS = "warp-specialize,overlap-softmax,multicast,two-cta,prefetch-fragments"
VARIANTS = {"dotptx": [], "dotptx-all": ["--enable", TRANSFORMATIONS]}
FIRST_WITH_FP8 = 89
RUNNER = ("throughput.py", "cuda.py", "jobs.py", "references.py", "microbenchmarks.py", "probes.py", "tables.py")


def build_with_triton(release: str, workloads: list[Workload], cc: int) -> Path:
    """Triton's output depends on the kernels' source alone, so it is kept between runs."""
    kernels = "".join(sorted({f"{it.kernel.cache_key}{it.args}{it.constexprs}" for it in EVERY_WORKLOAD.values()}))
    folder = PEER_CACHE / f"gpu-{release}-{cc}-{hashlib.sha256(kernels.encode()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    for workload in workloads:
        if not (folder / f"{workload.name}.json").exists():
            missing = [it.name for it in workloads if not (folder / f"{it.name}.json").exists()][:8]
            path = os.pathsep.join([*SEARCH_PATH, *PEERS[release]])
            call("env", f"PYTHONPATH={path}", sys.executable, HERE / "with_triton.py", folder, cc, *missing)
    return folder


def assemble(ptx: Path, cc: int) -> Path:
    cubin = ptx.with_suffix(".cubin")
    if not cubin.exists() or cubin.stat().st_mtime < ptx.stat().st_mtime:
        call(*ptxas_command(ptx, cc))
    return cubin


def build_with_dotptx(workload: Workload, ttir: Path, cc: int, flags: list[str], ptx: Path) -> dict[str, Any]:
    options = ["--arch", cc, "--num-warps", workload.warps, "--num-ctas", workload.ctas, *flags]
    options += ["--num-stages", workload.stages] if workload.stages else []
    made = json.loads(
        call(DOTPTX, "compile", ttir, *options, "--no-cache", "-o", ptx.with_suffix(".new"), "--metadata", "-").stdout
    )
    if not ptx.exists() or ptx.read_text() != ptx.with_suffix(".new").read_text():
        ptx.with_suffix(".new").replace(ptx)
    maps = [param for param in made["params"] if param["kind"] == "tensor_map"]
    return {"kernel": made["kernel"], "threads": made["block"][0], "shared_bytes": made["shared_bytes"], "maps": maps}


def digest(ptx: str) -> str:
    """Of the instructions. It is the same in any checkout, and wherever the kernel's source has moved to."""
    code = re.sub(r"//.*|^\s*\.(loc|file)\s.*|^\$L__(tmp|func_\w+?)\d+:", "", ptx.partition(".section")[0], flags=re.M)
    return hashlib.sha256(" ".join(code.split()).encode()).hexdigest()[:16]


def build(workloads: list[Workload], cc: int, variants: dict[str, list[str]], tritons: list[str]) -> Iterator[tuple[Entry, Path]]:
    """Each kernel that compiles and fits, and its PTX."""
    folders = {release: build_with_triton(release, workloads, cc) for release in {"3.6", *tritons}}
    (ours := PEER_CACHE / f"gpu-dotptx-{cc}").mkdir(exist_ok=True)
    for workload in workloads:
        for compiler in (*variants, *tritons):
            ptx = ours / f"{workload.name}.{compiler}.ptx" if compiler in variants else folders[compiler] / f"{workload.name}.ptx"
            try:
                if compiler in variants:
                    launch = build_with_dotptx(workload, folders["3.6"] / f"{workload.name}.ttir", cc, variants[compiler], ptx)
                elif "error" in (launch := json.loads(ptx.with_suffix(".json").read_text())):
                    raise Failure(launch["error"])
            except Failure as failure:
                print(f"{workload.name}: {compiler}: {failure}"[:200])
                continue
            if launch["shared_bytes"] <= target_facts(cc)["shared_bytes"]:
                about = {name: getattr(workload, name) for name in ("job", "style", "dtype", "config", "args", "tile", "ctas")}
                about |= {"compiler": compiler if compiler in variants else f"Triton {compiler}"}
                yield about | launch | {"name": f"{workload.name}.{compiler}", "digest": digest(ptx.read_text())}, ptx


def commit() -> str | None:
    try:
        return call("git", "-C", HERE, "describe", "--always", "--dirty", "--exclude=*").stdout.strip()
    except (Failure, OSError):
        return None


def prebuild(out: Path, workloads: list[Workload], cc: int, variants: dict[str, list[str]], tritons: list[str]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    entries = []
    with zipfile.ZipFile(out / "kernels.zip", "w", zipfile.ZIP_DEFLATED) as archive:

        def pack(name: str, ptx: Path) -> None:
            archive.write(assemble(ptx, cc), f"{name}.cubin")
            archive.write(ptx, f"{name}.ptx")

        for entry, ptx in build(workloads, cc, variants, tritons):
            try:
                pack(entry["name"], ptx)
                entries.append(entry)
            except Failure as failure:
                print(f"{entry['name']}: {failure}"[:200])
        (ptx := PEER_CACHE / f"probes-{cc}.ptx").write_text(probes.module(cc, target_facts(cc)["target"], ptx_version(cc)))
        pack("probes", ptx)
        archive.writestr("index.json", json.dumps({"cc": cc, "commit": commit(), "variants": variants, "kernels": entries}))
    for script in RUNNER:
        shutil.copy(HERE / script, out)
    print(f"{len(entries)} kernels for sm_{cc}. On a machine with that GPU and PyTorch: python3 {out}/throughput.py")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of names such as matmul.fp16.pointers.128x256x64-w8-s3")
    parser.add_argument("--arch", default="90", help="such as 80, 100 or native")
    parser.add_argument("--variant", action="append", default=[], metavar="NAME=FLAGS", help="also dotptx with these flags")
    parser.add_argument("--triton", action="append", choices=PEERS, help="only this release, not each that is installed")
    options = parser.parse_args()
    variants = VARIANTS | {name: shlex.split(flags) for name, _, flags in (it.partition("=") for it in options.variant)}
    chosen = [it for it in WORKLOADS if any(fnmatch.fnmatch(it.name, pattern) for pattern in options.patterns)]
    try:
        facts = target_facts(options.arch)
        # Without TMA, the compilers pass descriptors in different ways.
        chosen = [it for it in chosen if facts["has_tma"] or it.style == "pointers"]
        chosen = [it for it in chosen if facts["compute_capability"] >= FIRST_WITH_FP8 or "fp8" not in it.dtype]
        if not chosen:
            raise Failure(f"no workload for {facts['target']} matches {' '.join(options.patterns)}")
        prebuild(options.out, chosen, facts["compute_capability"], variants, options.triton or installed_peers())
    except (Failure, OSError) as failure:
        raise SystemExit(f"error: {failure}") from None


if __name__ == "__main__":
    main()
