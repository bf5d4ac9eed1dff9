"""Triton's own PTX gives the right answers, which is what entitles the emulator to judge ours."""

import re

import numpy as np
import pytest

import frontend
import harness
from cases import CASES

RUNS = [("matmul_fp16", cc) for cc in (80, 90, 100, 120)] + [("attention_causal", cc) for cc in (90, 100)]
RUNS += [("matmul_tf32", 80), ("matmul_int8", 90), ("matmul_fp8_e4m3", 89), ("matmul_fp64", 90), ("matmul_split_k", 90)]
RUNS += [("matmul_mxfp8", 100), ("matmul_nvfp4", 100), ("matmul_mxfp4", 120), ("matmul_tma_device", 90), ("layer_norm", 80)]


@pytest.mark.parametrize(("name", "cc"), RUNS)
def test_triton_ptx(name, cc, tmp_path):
    harness.check_peer(CASES[name].build(), cc, tmp_path)


@pytest.mark.parametrize("cc", [90, 100, 120])
def test_descriptors_made_by_the_host(shell, cc):
    """Each becomes a tensor map, then its shape and strides. A row of every box is 128 bytes."""
    launch = CASES["matmul_tma_host"].build()
    launch.stages = 2  # More would not fit sm_120.
    ptx, shared_bytes, hidden = frontend.peer_ptx(launch, cc)
    assert len(re.findall(r"\.b8 \w+\[128\]", ptx)) == 3
    words = harness.write_arguments(launch, shell.folder)
    words = [f"tensormap:{word}:128x64:128" if word.endswith(".npy") else word for word in words]
    kernel = [shell.write("k.ptx", ptx), "--shared-bytes", shared_bytes]
    harness.execute(launch, kernel, words + hidden, shell.folder)

    wrong = [word.replace("128x64:128", "128x64:0") for word in words]
    shell.ok("run", *kernel, "--grid", ",".join(map(str, launch.grid)), "--out", "wrong", "--", *wrong, *hidden)
    assert not np.array_equal(np.load(shell.folder / "wrong/arg2.npy"), np.load(shell.folder / "out/arg2.npy"))
