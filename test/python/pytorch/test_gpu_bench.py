"""`make gpu-bench` from end to end: its folder runs on the mock driver, and the accuracy report reads the result.

The mock's times are the emulator's, so nothing here depends on them.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]
MOCK = {"MOCK_CUDA_CC": "90", "LD_LIBRARY_PATH": f"{ROOT / 'build/test/mock'}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
WORKLOADS = ["matmul.fp8e4nv.descriptors.64x128x128-w4-s2", "paged-32.fp16.pointers.16x32-w4-s1", "rmsnorm-1024.*-w4-s1"]


def python(*words, status=0, **env):
    """Without PYTHONPATH, which might name another Triton."""
    done = subprocess.run([sys.executable, *words], env=os.environ | {"PYTHONPATH": ""} | env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def time_on_mock(kit, out, *words, **keywords):
    text = python(kit / "throughput.py", "--small", "--rounds", "1", "--out", out, *words, **MOCK | keywords)
    (path,) = out.glob("*.json")
    return text, json.loads(path.read_text())


def report(folder, sweep, status=0):
    folder.mkdir(exist_ok=True)
    (folder / "sweep.json").write_text(json.dumps(sweep))
    return python(ROOT / "bench/estimates/accuracy.py", folder, "sweeps", "--sweeps", folder, status=status)


def test_from_the_build_to_the_report(tmp_path):
    kit = tmp_path / "kit"
    python(ROOT / "bench/gpu/prebuild.py", kit, *WORKLOADS, "--triton", "3.6")
    _, sweep = time_on_mock(kit, tmp_path / "right")
    rows = sweep["rows"]
    assert (sweep["failures"], len(rows)) == ([], 9)
    assert {row["compiler"] for row in rows} == {"dotptx", "dotptx-all", "Triton 3.6"}
    assert {"mhz", "loaded_mhz", "l2_latency", "dram_gb_per_s", "launch_microseconds"} < sweep["microbenchmarks"].keys()

    text, wrong = time_on_mock(kit, tmp_path / "wrong", "rmsnorm*", "--skip", "*.3.6", status=1, MOCK_CUDA_MISCOMPUTE="1")
    assert (wrong["rows"], text.count("WRONG RESULT in y")) == ([], 2)

    rows[0]["digest"], rows[1]["config"] = "0" * 16, "1x1-w1-s1"
    text = report(tmp_path / "measured", sweep | {"gpu": "NVIDIA H100 80GB HBM3", "small": False})
    assert "estimated for the H100" in text and "matmul fp8e4nv  Triton 3.6" in text and "paged fp16      dotptx " in text
    assert "1 times of code that has changed" in text and "1 times of kernels that cannot be built" in text
    assert "no estimate" not in text
    assert "mean nothing" in report(tmp_path / "measured", sweep)
    assert "format_version" in report(tmp_path / "measured", sweep | {"format_version": 3}, status=1)
