"""Checks that the aarch64 build writes the same PTX as this machine's, and that its emulator gives the same bits.

Each kernel test is compiled for one target, in turn, and run on inputs whose sums round. Both machines get the same bytes.
"""

import argparse
import fnmatch
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT / "test/kernels"), str(ROOT / "test/gpu")]

import fixtures  # noqa: E402
from cases import CASES  # noqa: E402
from launch import ALL_TARGETS, Descriptor, contents  # noqa: E402
from make_kit import with_random_fractions  # noqa: E402


def arguments_of(launch):
    for arg, (kind, _) in zip(launch.args, launch.signature()):
        if (array := contents(arg)) is not None:
            yield np.ascontiguousarray(array)
            if isinstance(arg, Descriptor):
                yield from (*array.shape, *(int(np.prod(array.shape[axis + 1 :])) for axis in range(array.ndim)))
        elif kind != "constexpr":
            yield float(arg) if "f" in kind else int(arg)


def job_of(case, turn):
    launch, targets = case.build(), [cc for cc in ALL_TARGETS if cc not in case.too_large_for]
    ttir = fixtures.ttir(case, launch, case.releases[turn % len(case.releases)])
    options = {"arch": targets[turn % len(targets)], "num_warps": launch.warps, "num_stages": launch.stages}
    with np.errstate(all="ignore"):
        arguments = list(arguments_of(with_random_fractions(launch)))
    return case.name, ttir, options, launch.grid, arguments


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="cases, or patterns such as 'reduce*'")
    names = {name for pattern in parser.parse_args().names for name in fnmatch.filter(CASES, pattern)}
    jobs = [job_of(case, turn) for turn, case in enumerate(CASES.values()) if case.name in names]
    with tempfile.TemporaryDirectory() as folder:
        (saved := Path(folder, "jobs")).write_bytes(pickle.dumps(jobs))
        command = [ROOT / "third_party/with-deps", "python", Path(__file__).with_name("digests.py"), saved]
        # It is an input too, and the two machines may have found different releases.
        libdevice = shutil.copy(ROOT / ".deps/cuda/cuda-12/nvvm/libdevice/libdevice.10.bc", folder)
        env = os.environ | {"PYTHONPATH": str(ROOT / "python"), "DOTPTX_LIBDEVICE": libdevice}
        here, arm = (
            subprocess.check_output([*machine, *command], env=env, text=True).splitlines()
            for machine in ([], [ROOT / "third_party/on-arm"])
        )
    assert jobs and arm[0] == "aarch64" and len(here) == len(arm) == 1 + 2 * len(jobs)
    differences = [f"{here[0]}: {ours}\naarch64: {theirs}" for ours, theirs in zip(here[1:], arm[1:]) if ours != theirs]
    faults = sum(" faults " in line for line in here)
    print(*differences, f"{len(differences)} differences in the PTX and results of {len(jobs)} kernels; {faults} fault", sep="\n")
    sys.exit(bool(differences))


if __name__ == "__main__":
    main()
