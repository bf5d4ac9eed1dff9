"""Kernels of vLLM, SGLang, triton_kernels, flash-linear-attention, Liger and Inductor, beside the newest Triton, worst first."""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
sys.path += [str(HERE.parent), str(HERE.parents[1] / "python")]
os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"

import compilers  # noqa: E402
import recorded  # noqa: E402
import summary  # noqa: E402
import timing  # noqa: E402
import values  # noqa: E402

ARCHES = [80, 90, 100, 120]


def record(arch: int, patterns: list[str]) -> int:
    with_torch = [str(recorded.ROOT / "third_party/with-deps"), "--torch", "python", str(HERE / "record.py")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(recorded.ROOT / "python"), os.environ["PYTHONPATH"]])}
    workloads = [pattern.partition(".")[0] for pattern in patterns]
    return subprocess.run([*with_torch, str(arch), *workloads], env=environment, check=False).returncode


def measure(path: Path, options: argparse.Namespace) -> summary.Row:
    launch, renew = recorded.load(path), not options.reuse
    row: summary.Row = {"name": launch.name, "arch": launch.arch}
    codes = {}
    for compiler in ("dotptx", "triton"):
        stem = options.keep and options.keep / f"{launch.name}.{launch.arch}.{compiler}"
        try:
            codes[compiler] = code = compilers.code_of(launch, compiler, renew)
            if stem:
                Path(f"{stem}.ptx").write_text(code.ptx)
            figures = compilers.figures_of(launch, code, renew, stem and Path(f"{stem}.cubin"))
            row[compiler] = asdict(figures)
        except Exception as error:  # Triton's have no base of their own.
            row[f"{compiler}_error"] = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
    if len(codes) == 2 and not options.no_times:
        row["times"] = asdict(timing.time_launch(launch, codes["dotptx"]))
    if len(codes) == 2 and not options.no_values:
        ours, theirs = codes.values()
        key = ours.identity, theirs.identity, launch.name, launch.storages
        row["values"] = compilers.kept(key, partial(values.check, launch, ours, theirs), renew)
    return row


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of workloads such as 'vllm-moe*', or WORKLOAD.KERNEL")
    parser.add_argument("--arch", type=int, nargs="+", default=ARCHES)
    parser.add_argument("--reuse", action="store_true", help="keep the launches, and the figures of code that has not changed")
    parser.add_argument("--no-values", action="store_true", help="do not run anything on the emulator")
    parser.add_argument("--no-times", action="store_true", help="do not time the compilers")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save each compiler's PTX and cubin, and show the estimates")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--json", type=Path, metavar="FILE")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(options.jobs) as pool:
        failures: list[Any] = [] if options.reuse else list(pool.map(partial(record, patterns=options.patterns), options.arch))
        paths = [
            path
            for arch in options.arch
            for path in sorted(recorded.FOLDER.glob(f"launches/*.{arch}.pickle"))
            if any(fnmatch.fnmatch(path.name, f"{pattern}.*") for pattern in options.patterns)
        ]
        rows = list(pool.map(partial(measure, options=options), paths))
    if not rows:
        sys.exit("no recorded launch has such a name")
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))
    if options.keep:
        print(*(row[compiler]["report"] for row in rows for compiler in ("dotptx", "triton") if compiler in row), sep="\n")
    print(summary.table(rows), summary.totals(rows), sep="\n\n")
    if options.plot:
        summary.plot(rows, options.plot)
    return int(any(failures) or any(map(summary.is_faulty, rows)))


if __name__ == "__main__":
    sys.exit(main())
