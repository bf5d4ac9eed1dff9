"""Writes the TTIR, PTX and launch data of each workload, as the Triton of this interpreter makes them."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import triton
from jobs import SHAPES, Problem, problem_of
from workloads import EVERY_WORKLOAD, Workload

from frontend import make_target, options, source, ttir
from launch import DTYPES, Descriptor, Launch
from measure import ptx_version

SWIZZLE_BYTES = [0, 32, 64, 128]


def stand_in(problems: list[Problem], arg: Any) -> Any:
    """Something of the argument's type, and of the alignment that it has in all the problems."""
    if isinstance(arg, list):
        return Descriptor(stand_in(problems, arg[0]), tuple(arg[1:]))
    if arg in problems[0].tensors:
        return np.zeros((1, 1), DTYPES[problems[0].tensors[arg].dtype])
    return 1 if arg == 1 else next((it.scalars[arg] for it in problems if it.scalars[arg] % 16), 16)


def build(workload: Workload, cc: int, stem: Path) -> dict[str, Any]:
    problems = [problem_of(workload.job, workload.dtype, shape) for shape in SHAPES[workload.job]]
    args = [stand_in(problems, arg) for arg in workload.args]
    launch = Launch(workload.kernel, args, workload.constexprs, warps=workload.warps, stages=workload.stages or 3)
    Path(f"{stem}.ttir").write_text(ttir(launch))
    compiled = triton.compile(
        source(launch), make_target(cc), options(launch) | {"ptx_version": ptx_version(cc), "num_ctas": workload.ctas}
    )
    Path(f"{stem}.ptx").write_text(compiled.asm["ptx"])
    made = compiled.metadata
    maps = [{"box": list(it["block_size"]), "swizzle_bytes": SWIZZLE_BYTES[it["swizzle"]]} for it in made.tensordesc_meta or []]
    return {"kernel": made.name, "threads": 32 * made.num_warps, "shared_bytes": made.shared, "maps": maps}


def main() -> None:
    folder, cc, *names = sys.argv[1:]
    for workload in EVERY_WORKLOAD.values():
        if workload.name in names:
            stem = Path(folder) / workload.name
            try:
                launch = build(workload, int(cc), stem)
            except Exception as error:  # Triton's passes raise anything.
                launch = {"error": (str(error).strip() or repr(error)).splitlines()[-1]}
            Path(f"{stem}.json").write_text(json.dumps(launch))


if __name__ == "__main__":
    main()
