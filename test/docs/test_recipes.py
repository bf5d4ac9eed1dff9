"""Follows the architecture page: its rows, and no other edit, must give a working target and a working instruction."""

import json
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest

from generator.builder import Builder
from generator.check import Checker
from generator.evaluate import evaluate
from generator.generate import generate
from generator.ir import Kernel, Type
from rebuild import ROOT, rebuild


def edits_of_the_page(page="architecture.md"):
    for name, body in re.findall(r"```diff\n--- (\S+)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S):
        lines = body.splitlines(keepends=True)
        yield name, "".join(line[1:] for line in lines if line[0] == " "), "".join(line[1:] for line in lines)


@pytest.fixture(scope="module")
def built():
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        yield lambda target: rebuild(list(edits_of_the_page()), target, Path(folder))


def short_fp8_dot():
    b = Builder()
    a, zeros = b.dense_load(Type("f8E4M3FN", (32, 16))), b.constant(0, Type("f32", (32, 32)))
    product = b.value("tt.dot", [a, b.transpose(a, [1, 0]), zeros], zeros.type)
    offsets = b.view("tt.reshape", b.range(zeros.type.size), zeros.shape)
    b.op("tt.store", [b.binary("tt.addptr", b.parameters["out_f32"], offsets), product], [])
    return Kernel(b.body, {"warps": "4", "stages": "1", "grid": "1", "schedule": "0", "order": "0"})


def test_the_library_runs_kernels_with_them(built):
    checker = Checker(built("dotptx_shared"))
    try:
        for seed in range(12):
            for target in ("sm_130", "sm_130a"):
                verdict = checker.check(*generate(seed), target, assembles=False)
                assert verdict.kind == "right", f"seed {seed}, {target}: {verdict.message}"
        kernel = short_fp8_dot()
        assert checker.check(kernel, evaluate(kernel), "sm_89").kind == "right"
    finally:
        checker.stop()


def test_the_command_line_follows_them(built, shell):
    shell.write("fp8.ttir", str(short_fp8_dot()))
    assert "m16n8k16.row.col.f32.e4m3" not in shell.ok("compile", "fp8.ttir", "--arch", 89, "-o", "-")
    shell.program, matmul = built("dotptx"), ROOT / "examples/matmul.ttir"
    assert "m16n8k16.row.col.f32.e4m3" in shell.ok("compile", "fp8.ttir", "--arch", 89, "-o", "-")

    assert "sm_130a" in [row["target"] for row in json.loads(shell.ok("targets", "--json"))]
    assert "130a" in shell.ok("targets", "--support")
    assert "v5: tcgen05.mma" in shell.ok("explain", matmul, "--arch", "13.0")
    assert ".version 9.2\n.target sm_130a\n" in shell.ok("compile", matmul, "--arch", 130, "-o", "-")
    assert "sm_130a" in shell.fails("compile", matmul, "--arch", 130, "--emit", "cubin", "-o", "k.cubin")

    a, b = (np.random.RandomState(0).randint(-2, 3, shape).astype(np.float16) for shape in ((200, 208), (208, 176)))
    for name, array in {"a": a, "b": b, "c": np.zeros((200, 176), np.float16)}.items():
        np.save(shell.folder / f"{name}.npy", array)
    shell.ok("run", matmul, "--arch", 130, "--grid", "2,2", "--out", "out", "--", "a.npy", "b.npy", "c.npy", 200, 176, 208)
    np.testing.assert_array_equal(np.load(shell.folder / "out/c.npy"), a @ b)


def test_the_recipe_for_an_op_still_fits_the_source():
    edits = list(edits_of_the_page("tile-ir.md"))
    assert edits and [name for name, old, _ in edits if (ROOT / name).read_text().count(old) != 1] == []
