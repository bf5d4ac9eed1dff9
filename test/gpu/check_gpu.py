"""Runs every matrix instruction on random data, and every kernel, on this machine's GPU and on the emulator.

It compares the two, and records what the GPU's matrix instructions computed, for the tests to replay.
It needs Python 3.8 and the NVIDIA driver, and nothing else.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import struct
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

KIT = Path(__file__).resolve().parent
FORMAT_VERSION = 1
# A GPU also runs the PTX of these, if they are older, and so the instructions that dotptx would pass over.
PLAIN_TARGETS = (89, 80, 75, 70)


class Failure(Exception):
    """Why a run does not pass."""


def dotptx(program: Path, folder: Path, *words: object) -> str:
    try:
        done = subprocess.run([str(program), *map(str, words)], cwd=folder, capture_output=True, text=True, timeout=300)
    except subprocess.TimeoutExpired:
        raise Failure(f"{words[0]} did not finish") from None
    if done.returncode:
        raise Failure(done.stderr.strip())
    return done.stdout


def values(npy: bytes, kind: str) -> tuple:
    """Floats of 16 bits or more as numbers, and anything else as bytes."""
    data = npy[npy.index(b"\n", 10) + 1 :]
    if kind == "bf16":
        data, kind = b"".join(b"\0\0" + data[i : i + 2] for i in range(0, len(data), 2)), "fp32"
    code = {"fp16": "e", "fp32": "f", "fp64": "d"}.get(kind, "B")
    return struct.unpack(f"<{len(data) // struct.calcsize(code)}{code}", data)


def compare_bits(outputs: dict, from_gpu: Path, from_emulator: Path) -> None:
    """Raises Failure unless they are the same."""
    compare({name: {"type": limits["type"]} for name, limits in outputs.items()}, from_gpu, from_emulator)
    for name in outputs:
        if values((from_gpu / name).read_bytes(), "bytes") != values((from_emulator / name).read_bytes(), "bytes"):
            raise Failure(f"a zero or a NaN in {name} has some bits on the GPU and others on the emulator")


def compare(outputs: dict, from_gpu: Path, from_emulator: Path) -> float:
    """Raises Failure if they differ by more than is allowed. Returns the largest difference, over the largest value."""
    worst = 0.0
    for name, limits in outputs.items():
        real, emulated = (values((folder / name).read_bytes(), limits["type"]) for folder in (from_gpu, from_emulator))
        largest = max((abs(x) for x in emulated if math.isfinite(x)), default=0) or 1
        for index, (x, y) in enumerate(zip(real, emulated)):
            if x == y or (x != x and y != y):
                continue
            if not math.isfinite(y) or not abs(x - y) <= limits.get("atol", 0) + limits.get("rtol", 0) * abs(y):
                raise Failure(f"{name}[{index}] is {x} on the GPU and {y} on the emulator")
            worst = max(worst, abs(x - y) / largest)
    return worst


@dataclass
class Run:
    """One kernel, on both devices."""

    label: str
    case: dict
    kernel: list
    scratch: Path
    vector: dict | None = None  # A disagreement is recorded too: it is then the emulator that must be put right.

    @property
    def folder(self) -> Path:
        return KIT / "cases" / self.case["name"]

    def difference(self, program: Path) -> float:
        self.scratch.mkdir()
        kernel, case = self.kernel, self.case
        if case["is_form"]:
            ptx = self.scratch / "kernel.ptx"
            shared = json.loads(dotptx(program, self.folder, "compile", *kernel, "-o", ptx, "--metadata", "-"))["shared_bytes"]
            kernel = [ptx, "--shared-bytes", shared, "--arch", "native"]
        for device in ("gpu", "emulator"):
            where = ["--grid", case["grid"], "--device", device, "--out", self.scratch / device]
            dotptx(program, self.folder, "run", *kernel, *where, "--", *case["words"])
        if not case["is_form"]:
            return compare(case["outputs"], self.scratch / "gpu", self.scratch / "emulator")
        self.vector = dict(case, instruction=self.label, shared_bytes=shared)
        compare_bits(case["outputs"], self.scratch / "gpu", self.scratch / "emulator")
        return 0

    def attempt(self, program: Path) -> str:
        try:
            difference = self.difference(program)
        except Failure as failure:
            print(f"{self.label}: FAILED: {failure}", flush=True)
            return str(failure)
        print(f"{self.label}: " + (f"within {difference:.1e} of the largest value" if difference else "identical"), flush=True)
        return "passed"

    def record(self, vectors: zipfile.ZipFile, number: int) -> None:
        for path in (self.scratch / "kernel.ptx", *self.folder.glob("*.npy")):
            vectors.write(path, f"{number}/{path.name}")
        for name in self.case["outputs"]:
            vectors.write(self.scratch / "gpu" / name, f"{number}/gpu/{name}")


def kernels_of(program: Path, case: dict, targets: list[dict]) -> Iterator[tuple[str, list]]:
    """A label and the words that compile it: once for a kernel, and for a form once with each MMA version."""
    source = ["kernel.ttir", "--num-warps", case["warps"], "--num-stages", case["stages"], "--no-cache"]
    if not case["is_form"]:
        yield case["name"], [*source, "--arch", targets[0]["target"]]
        return
    for target in targets:
        for version in target["versions"]:
            kernel = [*source, "--arch", target["target"], "--force-mma", version]
            try:
                words = ["explain", *kernel, "--json", "--no-assemble"]
                dot = json.loads(dotptx(program, KIT / "cases" / case["name"], *words))["dots"][0]
            except Failure:
                continue  # This version has no instruction for these types.
            # The names of tcgen05 instructions leave out the types, which are in a descriptor.
            yield dot["instruction"] + (f" for {dot['description'].split(' ', 1)[1]}" if version == 5 else ""), kernel


def check_gpu(program: Path, destination: Path) -> bool:
    try:
        (gpu,) = json.loads(dotptx(program, KIT, "targets", "--arch", "native", "--json"))
    except Failure as failure:
        print(f"Nothing was done: {str(failure).partition('error: ')[2] or failure}")
        return "there is no GPU" in str(failure)
    older = ",".join(f"sm_{cc}" for cc in PLAIN_TARGETS if cc <= gpu["compute_capability"])
    targets = [gpu, *json.loads(dotptx(program, KIT, "targets", "--arch", older, "--json"))]
    path = destination / f"{gpu['target']}-{re.sub('[^a-z0-9]+', '-', gpu['gpu'].lower())}.zip"
    cases = json.loads((KIT / "cases.json").read_text())["cases"]
    print(f"{gpu['gpu']} ({gpu['target']})")
    with tempfile.TemporaryDirectory() as scratch:
        runs: dict[str, Run] = {}
        for case in sorted(cases, key=lambda case: not case["is_form"]):
            for label, kernel in kernels_of(program, case, targets):
                runs.setdefault(label, Run(label, case, kernel, Path(scratch) / str(len(runs))))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            results = dict(zip(runs, pool.map(lambda run: run.attempt(program), runs.values())))
        recorded, partial = [run for run in runs.values() if run.vector], Path(scratch) / "vectors.zip"
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as vectors:
            for number, run in enumerate(recorded):
                run.record(vectors, number)
            index = {"format_version": FORMAT_VERSION, "gpu": gpu["gpu"], "target": gpu["target"], "results": results}
            vectors.writestr("index.json", json.dumps(dict(index, vectors=[run.vector for run in recorded]), indent=1))
        path.write_bytes(partial.read_bytes())
    passed = list(results.values()).count("passed")
    print(f"Recorded {len(recorded)} vectors. Copy {path} into test/gpu/vectors/.")
    print(f"{passed} passed, {len(results) - passed} failed")
    return passed == len(results)


def replay(program: Path, archive: Path) -> int:
    """Raises Failure unless the emulator gives the bits of every recorded vector. Returns how many there are."""
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(archive) as vectors:
        index = json.loads(vectors.read("index.json"))
        if index["format_version"] != FORMAT_VERSION:
            raise Failure(f"{archive} has format {index['format_version']}, not {FORMAT_VERSION}")
        vectors.extractall(scratch)
        for number, vector in enumerate(index["vectors"]):
            folder = Path(scratch) / str(number)
            launch = ["--arch", index["target"], "--shared-bytes", vector["shared_bytes"], "--grid", vector["grid"]]
            try:
                dotptx(program, folder, "run", "kernel.ptx", *launch, "--out", "emulator", "--no-checks", "--", *vector["words"])
                compare_bits(vector["outputs"], folder / "gpu", folder / "emulator")
            except Failure as failure:
                raise Failure(f"{vector['instruction']} on {index['gpu']}: {failure}") from None
    return len(index["vectors"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(), metavar="DIR", help="where the vectors go (default: here)")
    options = parser.parse_args()
    if not options.out.is_dir():
        parser.error(f"{options.out} is not a folder")
    if not (KIT / "bin/dotptx").exists():
        parser.error("this runs from the archive that `make gpu-kit` packs")
    sys.exit(not check_gpu(KIT / "bin/dotptx", options.out))


if __name__ == "__main__":
    main()
