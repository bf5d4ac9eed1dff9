"""Prints this machine's name, and then digests of the PTX and the results of each job that compare.py has saved."""

import hashlib
import os
import pickle
import platform
import sys
from pathlib import Path

import numpy as np

import dotptx


def digest(*parts):
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def main(path):
    report = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Some kernels print.
    print(platform.machine(), file=report)
    for name, ttir, options, grid, arguments in pickle.loads(Path(path).read_bytes()):
        kernel = dotptx.compile(ttir, cache=False, **options)
        print(name, options["arch"], "PTX", digest(kernel.ptx.encode()), file=report)
        try:
            dotptx.run(kernel, grid, *arguments, device="emulator", threads=1)  # One thread keeps atomics in one order.
            outcome = f"results {digest(*(arg.tobytes() for arg in arguments if isinstance(arg, np.ndarray)))}"
        except dotptx.Error as error:
            outcome = f"faults {str(error)!r}"
        print(name, options["arch"], outcome, file=report, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
