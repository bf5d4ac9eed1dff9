"""Builds every workload with dotptx and with each Triton, into a folder that throughput.py times on any GPU machine."""

import argparse
import fnmatch
import hashlib
import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
SEARCH_PATH = [str(HERE), str(HERE.parent), str(HERE.parents[1] / "test/kernels")]
sys.path[:0] = SEARCH_PATH

from workloads import WORKLOADS, Workload  # noqa: E402

from measure import DOTPTX, PEER_CACHE, PEERS, Failure, call, installed_peers, ptxas_command, target_facts  # noqa: E402

FORMAT_VERSION = 1
TRANSFORMATIONS = "warp-specialize,overlap-softmax,multicast,two-cta,prefetch-fragments"


def build_with_triton(release: str, workloads: list[Workload], cc: int) -> Path:
    """Triton's output depends on the kernels' source alone, so it is kept between runs."""
    kernels = "".join(sorted({workload.kernel.src for workload in WORKLOADS}))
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
    options = ["--arch", cc, "--num-warps", workload.warps, "--num-stages", workload.stages, "--num-ctas", workload.ctas, *flags]
    made = json.loads(
        call(DOTPTX, "compile", ttir, *options, "--no-cache", "-o", ptx.with_suffix(".new"), "--metadata", "-").stdout
    )
    if not ptx.exists() or ptx.read_text() != ptx.with_suffix(".new").read_text():
        ptx.with_suffix(".new").replace(ptx)
    maps = [param for param in made["params"] if param["kind"] == "tensor_map"]
    return {"kernel": made["kernel"], "threads": made["block"][0], "shared_bytes": made["shared_bytes"], "maps": maps}


def prebuild(out: Path, workloads: list[Workload], cc: int, variants: dict[str, list[str]]) -> None:
    folders = {release: build_with_triton(release, workloads, cc) for release in installed_peers()}
    (ours := PEER_CACHE / f"gpu-dotptx-{cc}").mkdir(exist_ok=True)
    out.mkdir(parents=True, exist_ok=True)
    entries = []
    for workload in workloads:
        for compiler in (*variants, *folders):
            ptx = ours / f"{workload.name}.{compiler}.ptx" if compiler in variants else folders[compiler] / f"{workload.name}.ptx"
            try:
                if compiler in variants:
                    launch = build_with_dotptx(workload, folders["3.6"] / f"{workload.name}.ttir", cc, variants[compiler], ptx)
                elif "error" in (launch := json.loads(ptx.with_suffix(".json").read_text())):
                    raise Failure(launch["error"])
                label = compiler if compiler in variants else f"Triton {compiler}"
                if launch["shared_bytes"] > target_facts(cc)["shared_bytes"]:
                    continue
                cubin = shutil.copy(assemble(ptx, cc), out / f"{workload.name}.{compiler}.cubin")
                shutil.copy(ptx, Path(cubin).with_suffix(".ptx"))  # For estimates of the same code.
            except Failure as failure:
                print(f"{workload.name}: {compiler}: {failure}"[:200])
                continue
            about = {name: getattr(workload, name) for name in ("job", "style", "dtype", "config", "args", "tile", "ctas")}
            entries.append(about | launch | {"compiler": label, "cubin": Path(cubin).name})
    (out / "kernels.json").write_text(json.dumps({"format_version": FORMAT_VERSION, "cc": cc, "kernels": entries}))
    for script in ("throughput.py", "cuda.py"):
        shutil.copy(HERE / script, out)
    print(f"{len(entries)} kernels for sm_{cc}. On a machine with that GPU and PyTorch: python3 {out}/throughput.py")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of names such as matmul.fp16.pointers.128x256x64-w8-s3")
    parser.add_argument("--arch", default="90", help="such as 80, 100 or native")
    parser.add_argument("--variant", action="append", default=[], metavar="NAME=FLAGS", help="also dotptx with these flags")
    options = parser.parse_args()
    variants: dict[str, list[str]] = {"dotptx": [], "dotptx-all": ["--enable", TRANSFORMATIONS]}
    variants |= {name: shlex.split(flags) for name, _, flags in (it.partition("=") for it in options.variant)}
    chosen = [it for it in WORKLOADS if any(fnmatch.fnmatch(it.name, pattern) for pattern in options.patterns)]
    try:
        facts = target_facts(options.arch)
        # Without TMA, the compilers pass descriptors in different ways.
        chosen = [it for it in chosen if facts["has_tma"] or it.style == "pointers"]
        if not chosen:
            raise Failure(f"no workload for {facts['target']} matches {' '.join(options.patterns)}")
        prebuild(options.out, chosen, facts["compute_capability"], variants)
    except (Failure, OSError) as failure:
        raise SystemExit(f"error: {failure}") from None


if __name__ == "__main__":
    main()
