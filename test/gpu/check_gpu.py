"""Runs every matrix instruction on random data, and every kernel, on this machine's GPU and on the emulator.

It compares the two, and records what the GPU's matrix instructions computed, for the tests to replay.
It needs Python 3.8 and the NVIDIA driver, and nothing else.
"""

from __future__ import annotations

import argparse
import json
import math
import re
import struct
import subprocess
import sys
import tempfile
import zipfile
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


def compare(outputs: dict, from_gpu: Path, from_emulator: Path) -> float:
    """Raises Failure if they differ by more than is allowed. Returns the largest difference, over the largest value."""
    worst = 0.0
    for name, limits in outputs.items():
        real, emulated = (values((folder / name).read_bytes(), limits["type"]) for folder in (from_gpu, from_emulator))
        largest = max((abs(x) for x in emulated if math.isfinite(x)), default=0) or 1
        allowed = limits.get("atol", 0) + limits.get("of_largest", 0) * largest
        for index, (x, y) in enumerate(zip(real, emulated)):
            if x == y or (x != x and y != y):
                continue
            if not math.isfinite(y) or not abs(x - y) <= allowed + limits.get("rtol", 0) * abs(y):
                raise Failure(f"{name}[{index}] is {x} on the GPU and {y} on the emulator")
            worst = max(worst, abs(x - y) / largest)
    return worst


class Checker:
    def __init__(self, program: Path, scratch: Path, vectors: zipfile.ZipFile) -> None:
        self.program, self.scratch, self.vectors = program, scratch, vectors
        self.recorded: list[dict] = []
        self.results: dict[str, str] = {}

    def run_both(self, case: dict, folder: Path, kernel: list) -> None:
        for device in ("gpu", "emulator"):
            where = ["--grid", case["grid"], "--device", device, "--out", self.scratch / device]
            dotptx(self.program, folder, "run", *kernel, *where, "--", *case["words"])

    def attempt(self, label: str, action) -> None:
        try:
            difference = action()
            self.results[label] = "passed"
            print(f"{label}: " + (f"within {difference:.1e} of the largest value" if difference else "identical"), flush=True)
        except Failure as failure:
            self.results[label] = str(failure)
            print(f"{label}: FAILED: {failure}", flush=True)

    def check_kernel(self, case: dict, folder: Path, kernel: list) -> float:
        self.run_both(case, folder, kernel)
        return compare(case["outputs"], self.scratch / "gpu", self.scratch / "emulator")

    def check_form(self, case: dict, folder: Path, kernel: list, instruction: str) -> float:
        """A disagreement is recorded too: it is then the emulator that must be put right."""
        ptx = self.scratch / "kernel.ptx"
        metadata = json.loads(dotptx(self.program, folder, "compile", *kernel, "-o", ptx, "--metadata", "-"))
        self.run_both(case, folder, [ptx, "--shared-bytes", metadata["shared_bytes"]])
        number = len(self.recorded)
        self.recorded.append(dict(case, instruction=instruction, shared_bytes=metadata["shared_bytes"]))
        for path in (ptx, *folder.glob("*.npy")):
            self.vectors.write(path, f"{number}/{path.name}")
        for name in case["outputs"]:
            self.vectors.write(self.scratch / "gpu" / name, f"{number}/gpu/{name}")
        return compare(case["outputs"], self.scratch / "gpu", self.scratch / "emulator")

    def check_case(self, case: dict, targets: list[dict]) -> None:
        folder = KIT / "cases" / case["name"]
        source = ["kernel.ttir", "--num-warps", case["warps"], "--num-stages", case["stages"], "--no-cache"]
        if not case["is_form"]:
            self.attempt(case["name"], lambda: self.check_kernel(case, folder, [*source, "--arch", "native"]))
            return
        for target in targets:
            for version in target["versions"]:
                kernel = [*source, "--arch", target["target"], "--force-mma", version]
                try:
                    dot = json.loads(dotptx(self.program, folder, "explain", *kernel, "--json"))["dots"][0]
                except Failure:
                    continue  # This version has no instruction for these types.
                # The names of tcgen05 instructions leave out the types, which are in a descriptor.
                label = f"{dot['instruction']} for {dot['description'].split(' ', 1)[1]}" if version == 5 else dot["instruction"]
                if label not in self.results:
                    self.attempt(label, lambda k=kernel, name=label: self.check_form(case, folder, k, name))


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
        partial = Path(scratch) / "vectors.zip"
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as vectors:
            checker = Checker(program, Path(scratch), vectors)
            for case in sorted(cases, key=lambda case: not case["is_form"]):
                checker.check_case(case, targets)
            index = {"format_version": FORMAT_VERSION, "gpu": gpu["gpu"], "target": gpu["target"]}
            vectors.writestr("index.json", json.dumps(dict(index, vectors=checker.recorded, results=checker.results), indent=1))
        path.write_bytes(partial.read_bytes())
    passed = list(checker.results.values()).count("passed")
    print(f"Recorded {len(checker.recorded)} vectors. Copy {path} into test/gpu/vectors/.")
    print(f"{passed} passed, {len(checker.results) - passed} failed")
    return passed == len(checker.results)


def replay(program: Path, archive: Path) -> int:
    """Raises Failure unless the emulator agrees with every recorded vector. Returns how many there are."""
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(archive) as vectors:
        index = json.loads(vectors.read("index.json"))
        if index["format_version"] != FORMAT_VERSION:
            raise Failure(f"{archive} has format {index['format_version']}, not {FORMAT_VERSION}")
        vectors.extractall(scratch)
        for number, vector in enumerate(index["vectors"]):
            folder = Path(scratch) / str(number)
            launch = ["--shared-bytes", vector["shared_bytes"], "--grid", vector["grid"], "--out", "emulator"]
            try:
                dotptx(program, folder, "run", "kernel.ptx", *launch, "--no-checks", "--", *vector["words"])
                compare(vector["outputs"], folder / "gpu", folder / "emulator")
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
