"""Compiles a TTIR file to PTX with Triton, and prints the cost as JSON.

Only the stages from TTIR to PTX are timed: not importing Triton, not parsing, and not ptxas.
"""

import json
import re
import sys
import time
from pathlib import Path
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import make_backend
from triton.compiler.compiler import Language


def compile_once(ttir: str, cc: int, warps: int, stages: int) -> tuple[float, str, dict[str, Any]]:
    backend, context = make_backend(GPUTarget("cuda", cc, 32)), ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    steps: dict[str, Any] = {}
    backend.add_stages(steps, backend.parse_options({"num_warps": warps, "num_stages": stages}), Language.TRITON)
    module = ir.parse_mlir_module(ttir, context)
    module.context = context
    metadata: dict[str, Any] = {}
    module = steps["ttir"](module, metadata)  # Below sm_90, this turns descriptors into pointers.
    start = time.process_time()
    for step in ("ttgir", "llir", "ptx"):
        module = steps[step](module, metadata)
    return 1000 * (time.process_time() - start), module, metadata


def main() -> None:
    ttir, output, *numbers = sys.argv[1:]
    cc, warps, stages, repeats = map(int, numbers)
    milliseconds, ptx, metadata = min((compile_once(ttir, cc, warps, stages) for _ in range(repeats)), key=lambda r: r[0])
    Path(output).write_text(ptx)
    peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    cost = {"ms": milliseconds, "mb": peak_kib * 1024 / 1e6, "shared_bytes": metadata["shared"], "version": triton.__version__}
    print(json.dumps(cost))


if __name__ == "__main__":
    main()
