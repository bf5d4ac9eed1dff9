"""Every row of the target table gives a cubin, plain and family variants too."""

import json
import subprocess

import pytest

from measure import DOTPTX
from stored import stored_kernels

TARGETS = [row["target"] for row in json.loads(subprocess.check_output([DOTPTX, "targets", "--json"]))]


@pytest.mark.parametrize("name", ["matmul_fp16", "attention_causal", "matmul_int8", "matmul_nvfp4", "matmul_tma_device"])
@pytest.mark.parametrize("target", TARGETS)
def test_assembles(shell, name, target):
    (kernel,) = stored_kernels(name)
    options = ["--arch", target, "--num-warps", kernel.warps, "--num-stages", kernel.stages, "--emit", "cubin"]
    printed = shell.ok("compile", "-", *options, "-o", "k.cubin", "--metadata", "-", stdin=kernel.ttir["3.6"].encode())
    assert json.loads(printed)["ptxas"]["target"] == target
    assert json.loads(printed)["ptxas"]["notices"] == []
