"""Every row of the target table gives a cubin, plain and family variants too."""

import importlib.util
import json
import re
import subprocess
from pathlib import Path

import pytest

from measure import DOTPTX
from samples import PTXAS_12, ROOT, SCALE, script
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


def test_no_tool_knows_another_target():
    """Neither set-up's assemblers nor Triton's, nor Triton's own source. If one does, see docs/architecture.md."""
    triton = Path(importlib.util.find_spec("triton").origin).parent
    assemblers = [*ROOT.glob(".deps/cuda/*/bin/ptxas"), *triton.glob("backends/nvidia/bin/ptxas*")]
    known = {name for path in assemblers for name in re.findall(r"'(sm_\d+[af]?)'", subprocess.getoutput(f"'{path}' --help"))}
    source = "".join((triton / name).read_text() for name in ("backends/nvidia/compiler.py", "compiler/compiler.py"))
    known |= {f"sm_{number}" for number in re.findall(r"(?:capability|arch) *(?:==|>=) *(\d{2,3})\b", source)}
    assert {"sm_70", "sm_107a", "sm_121f"} <= known
    assert {name for name in known if int(name[3:].rstrip("af")) >= 70} <= set(TARGETS)


def test_portable_binary_has_rubins_image(shell):
    assert shell.call("compile", SCALE, "--arch", "portable", "-o", "k.fatbin").returncode == 0
    assert "optimal: the cubin for sm_107a" in shell.ok("inspect", "k.fatbin", "--arch", 107)


def test_older_assemblers_give_it_its_familys(shell):
    older = script(shell.folder / "ptxas", '''case "$*" in
      *--version*) echo "Cuda compilation tools, release 13.2, V13.2.86" ;;
      *sm_107*) echo "ptxas fatal   : Value 'sm_107a' is not defined for option 'gpu-name'" >&2; exit 255 ;;
      *) exec "$REAL" "$@" ;; esac''')
    both = f"{PTXAS_12}:{older}"
    done = shell.call("compile", SCALE, "--arch", "portable", "-o", "k.fatbin", DOTPTX_PTXAS=both)
    assert done.returncode == 0 and b"nothing here assembles sm_107a" in done.stderr
    assert "the cubin for sm_100f runs" in shell.ok("inspect", "k.fatbin", "--arch", 107)
    assert "upgrade" in shell.fails("compile", SCALE, "--arch", "portable,107", "-o", "k.fatbin", DOTPTX_PTXAS=both)
