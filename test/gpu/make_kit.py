"""Packs all that check_gpu.py needs on a machine with a GPU: dotptx itself, and the kernels with their inputs."""

import argparse
import dataclasses
import fnmatch
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "kernels"))

import fixtures  # noqa: E402
import harness  # noqa: E402
from cases import CASES  # noqa: E402
from launch import NAMES, Descriptor, Launch, Out  # noqa: E402

LIBDEVICE = "libexec/dotptx/cuda-12/nvvm/libdevice/libdevice.10.bc"
# Between them these reach every matrix instruction that the compiler has, given each version in turn.
FORM_CASES = [
    "matmul_fp16", "matmul_bf16_nt", "matmul_tf32", "matmul_fp64", "matmul_int8", "matmul_fp8_*", "matmul_transposed-*",
    "dot_into_fp16-*", "matmul_mxfp8", "matmul_mxfp4", "matmul_nvfp4", "scaled_formats-*-ab",
]  # fmt: skip


def with_random_fractions(launch: Launch) -> Launch:
    """The cases use whole numbers, whose sums never round. These inputs fill every bit of their type."""
    rng = np.random.default_rng(0)

    def shaken(arg):
        if not isinstance(arg, np.ndarray) or arg.dtype.kind in "iub":
            return arg
        return (arg.astype(np.float64) * rng.uniform(0.5, 1, arg.shape)).astype(arg.dtype)

    return dataclasses.replace(launch, args=[shaken(arg) for arg in launch.args])


def describe(name: str, launch: Launch, ttir: str, kit: Path, is_form: bool) -> dict:
    (folder := kit / "cases" / name).mkdir(parents=True)
    (folder / "kernel.ttir").write_text(ttir)
    outputs = {}
    for index, arg in enumerate(launch.args):
        result = getattr(arg, "buffer", arg)
        if isinstance(result, Out) and not result.canonical:
            # Each device may be as far from the true answer as the case allows, and on either side.
            limits = {} if is_form else {"atol": 2 * float(np.max(result.atol)), "rtol": 2 * result.rtol}
            outputs[f"arg{index}.npy"] = {"type": NAMES[result.before.dtype], **limits}
    words = [word.removeprefix(f"{folder}/") for word in harness.write_arguments(launch, folder)]
    grid = ",".join(map(str, launch.grid))
    return dict(name=name, is_form=is_form, warps=launch.warps, stages=launch.stages, grid=grid, words=words, outputs=outputs)


def write_kit(kit: Path, patterns: list[str]) -> None:
    cases = []
    for name, case in CASES.items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            continue
        launch = case.build()
        ttir = fixtures.ttir(case, launch, case.releases[0])
        if not launch.fault:
            cases.append(describe(name, launch, ttir, kit, False))
        if any(fnmatch.fnmatch(name, pattern) for pattern in FORM_CASES):
            assert not any(isinstance(arg, Descriptor) for arg in launch.args), "vectors are replayed as plain PTX"
            cases.append(describe(f"{name}.random", with_random_fractions(launch), ttir, kit, True))
    (kit / "cases.json").write_text(json.dumps({"format_version": 1, "cases": cases}))
    shutil.copy(HERE / "check_gpu.py", kit)
    for path in (kit / "bin/dotptx", kit / LIBDEVICE):
        path.parent.mkdir(parents=True)
    subprocess.run(["strip", "-o", kit / "bin/dotptx", harness.DOTPTX], check=True)
    shutil.copy(Path(harness.DOTPTX).parents[1] / LIBDEVICE, kit / LIBDEVICE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], help="the cases to take (default: all)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_kit(Path(scratch), options.patterns)
        with tarfile.open(options.archive, "w:gz", compresslevel=4) as archive:
            archive.add(scratch, "dotptx-gpu-kit")
    print(f"{options.archive}: {options.archive.stat().st_size / 1e6:.0f} MB. On a machine with a GPU:")
    print(f"  tar xf {options.archive.name} && python3 dotptx-gpu-kit/check_gpu.py")


if __name__ == "__main__":
    main()
