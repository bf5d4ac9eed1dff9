"""Compiles TTIR files to PTX with Triton. It reads one job a line, and answers each with its cost, both as JSON.

Each job has a forked process, in which Triton is imported but has compiled nothing, unless `--warm` is given. Only
the stages from TTIR to PTX are timed: not importing, not parsing, and not ptxas.
"""

import json
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import make_backend
from triton.compiler.compiler import Language


def compile_once(job: dict[str, Any]) -> tuple[dict[str, float], str, dict[str, Any]]:
    backend, context = make_backend(GPUTarget("cuda", job["cc"], 32)), ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    steps: dict[str, Any] = {}
    options = backend.parse_options({"num_warps": job["warps"], "num_stages": job["stages"], "ptx_version": job["ptx_version"]})
    backend.add_stages(steps, options, Language.TRITON)
    module = ir.parse_mlir_module(job["ttir"], context)
    module.context = context
    metadata: dict[str, Any] = {}
    module = steps["ttir"](module, metadata)  # Below sm_90, this turns descriptors into pointers.
    spans = {}
    for step in ("ttgir", "llir", "ptx"):
        start = time.process_time()
        module = steps[step](module, metadata)
        spans[step] = 1000 * (time.process_time() - start)
    return spans, module, metadata


def answer(job: dict[str, Any]) -> dict[str, Any]:
    cold, ptx, metadata = compile_once(job)
    Path(job["ptx"]).write_text(ptx)
    peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    warm = min([cold, *(compile_once(job)[0] for _ in range(job["repeats"]))], key=lambda spans: sum(spans.values()))
    return {
        "cold_ms": sum(cold.values()),
        "peak_mb": peak_kib * 1024 / 1e6,
        "stages_ms": warm,
        "shared_bytes": metadata["shared"],
    }


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Triton prints as it fails.
    if "--warm" in sys.argv:
        example = Path(__file__).parents[1] / "examples/matmul.ttir"
        compile_once({"ttir": str(example), "cc": 80, "warps": 4, "stages": 3, "ptx_version": 87})
    for line in sys.stdin:
        child = os.fork()
        if not child:
            try:
                print(json.dumps(answer(json.loads(line))), file=answers, flush=True)
                os._exit(0)
            finally:
                os._exit(1)
        if os.waitpid(child, 0)[1]:
            print(json.dumps({"error": "it cannot compile this"}), file=answers, flush=True)


if __name__ == "__main__":
    main()
