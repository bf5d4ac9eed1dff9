"""Kernels that JAX lowers: its own, and a few with int4. Each is read both as bytecode and as the log of debug=True."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="module")
def lowered():
    return pickle.loads(subprocess.check_output([sys.executable, Path(__file__).with_name("pallas_kernels.py")]))


@pytest.mark.parametrize(("arch", "form"), [(80, "bytecode"), (90, "bytecode"), (100, "bytecode"), (90, "log")])
@pytest.mark.parametrize("kernel", ["causal_attention", "normalised", "soft_maximum", "int4_weights"])
def test_is_right(shell, lowered, kernel, arch, form):
    forms, options, inputs, expected, error = lowered[kernel]
    names = [f"{index}.npy" for index in range(len(inputs) + 1)]
    for name, array in zip(names, (*inputs, np.full_like(expected, np.nan))):
        np.save(shell.folder / name, array)
    shell.ok("run", shell.write("kernel", forms[form]), "--arch", arch, *options, "--out", "out", "--", *names)
    np.testing.assert_allclose(np.load(shell.folder / "out" / names[-1]), expected, rtol=0, atol=error)


def test_both_forms_give_the_same_code_and_lines(shell, lowered):
    forms = lowered["causal_attention"][0]
    log = f"Starting\n{forms['log']}Done\n"
    from_bytecode, from_log = (shell.ok("compile", shell.write("k", form), "--arch", 90) for form in (forms["bytecode"], log))
    assert from_bytecode == from_log and "attention.py" in from_log
    assert "several kernels" in shell.fails("compile", shell.write("k", 2 * log), "--arch", 90)


def test_bytecode_that_is_cut_short(shell, lowered):
    bytecode = lowered["soft_maximum"][0]["bytecode"]
    for size in range(4, len(bytecode), len(bytecode) // 8):
        assert "Triton 3.6 to 3.9" in shell.fails("compile", shell.write("k", bytecode[:size]), "--arch", 90)
