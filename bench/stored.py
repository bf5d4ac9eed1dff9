"""The kernels of test/kernels, as each Triton wrote their TTIR."""

import fnmatch
import importlib
import math
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "test/kernels"))

CORPUS = [
    "matmul_fp16", "matmul_fp16_big_tile", "matmul_fp16_skinny", "matmul_bf16_nt", "matmul_tf32", "matmul_tf32x3",
    "matmul_fp32_ieee", "matmul_fp64", "matmul_int8", "matmul_fp8_e5m2", "matmul_fp8_e4m3", "linear_gelu", "matmul_split_k",
    "matmul_batched", "matmul_persistent", "matmul_block_ptr", "matmul_tma_device", "matmul_tma_host", "matmul_w4a16",
    "matmul_mxfp8", "matmul_mxfp4", "matmul_nvfp4", "attention_causal", "layer_norm",
    "attention_paged_decode", "latent_decode", "mixture_of_experts-64", "chunk_states", "keep_the_likely", "merge_splits",
    "gate_sums",
]  # fmt: skip
TARGETS = [80, 90, 100, 120]
SCRATCH_BYTES = 1024  # For each block; enough for eight tensor maps.


@dataclass(frozen=True)
class Kernel:
    name: str
    ttir: dict[str, str]  # By release.
    warps: int
    stages: int
    launch: Any = field(default=None, repr=False)

    def write_arguments(self, folder: Path) -> list[str]:
        """The words that run any compiler's PTX. None with descriptors from the host, which each passes its own way."""
        if not self.launch or any(kind.startswith("tensordesc") for kind, _ in self.launch.signature()):
            return []
        words = importlib.import_module("harness").write_arguments(self.launch, folder)
        scratch = f"zeros:{SCRATCH_BYTES * math.prod(self.launch.grid)}"
        return ["--grid", ",".join(map(str, self.launch.grid)), "--", *words, scratch, "null"]


def stored_kernels(pattern: str) -> list[Kernel]:
    cases, fixtures = importlib.import_module("cases").CASES, importlib.import_module("fixtures")
    launches = {name: cases[name].build() for name in fnmatch.filter(cases, pattern) if "3.6" in cases[name].releases}
    return [
        Kernel(
            name, {release: fixtures.ttir(cases[name], it, release) for release in cases[name].releases}, it.warps, it.stages, it
        )
        for name, it in launches.items()
    ]
