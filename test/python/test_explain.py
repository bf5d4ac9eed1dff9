"""dotptx.explain, for TTIR and for JIT kernels, and its drawings."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
import triton

import dotptx
from jit_kernels import ROOT, add, check_matmul, line_of, matmul, python

HALVES, FLOATS = np.zeros(1, np.float16), np.zeros(1, np.float32)
POINTERS = (HALVES, HALVES, FLOATS)


def versions(explanation):
    return [report.dots[0].version for report in explanation]


def test_the_text_is_that_of_the_command():
    path = ROOT / "examples/matmul.ttir"
    assert (
        f"{dotptx.explain(path, arch='75,sm_90,100')}\n"
        == python("-m", "dotptx", "explain", path, "--arch", "75,sm_90,100").stdout
    )


def test_with_arguments_and_no_plug_in():
    explanation = dotptx.explain(matmul, *POINTERS, 128, M=32, N=128, STEP=64, num_stages=2)
    assert [report.target.compute_capability for report in explanation] == [75, 80, 90, 100, 120]
    [dot] = explanation[90].dots
    assert f"jit_kernels.py:{line_of(matmul, 'the dot')}:" in dot.location and explanation[90].num_stages == 2
    assert (dot.version, dot.rejected[0].version) == (2, 3) and "M = 64" in dot.suggestion
    assert not dotptx.triton.is_enabled()


def test_a_kernel_as_it_last_ran(emulate):
    emulate(80)
    matmul.device_caches.clear()
    large = check_matmul(M=128)
    check_matmul(M=16)
    dotptx.triton.disable()
    assert versions(dotptx.explain(matmul, arch=[90, 100])) == [2, 2]
    assert versions(dotptx.explain(large, arch=[90, 100])) == [3, 5]
    assert versions(dotptx.explain(large, arch=(9, 0), num_warps=1)) == [2]


def test_through_an_autotuner_and_heuristics(emulate):
    configs = [triton.Config({"M": 128}, num_warps=4), triton.Config({"M": 16}, num_warps=1)]
    tuned = triton.autotune(configs, key=[])(triton.heuristics({"STEP": lambda args: args["K"]})(matmul))
    assert dotptx.explain(tuned, *POINTERS, 32, N=16, arch=90)[90].dots[0].description.startswith("128x16x32")
    emulate(80)
    tuned[(1,)](np.zeros((128, 32), np.float16), np.zeros((32, 16), np.float16), np.zeros((128, 16), np.float32), 32, N=16)
    assert dotptx.explain(tuned, arch=90)[90].dots[0].description.startswith(f"{tuned.best_config.kwargs['M']}x16x32")


def test_what_cannot_be_explained():
    with pytest.raises(TypeError, match="has not been launched"):
        dotptx.explain(triton.jit(add.fn))
    with pytest.raises(TypeError, match="not function"):
        dotptx.explain(add.fn)
    with pytest.raises(IndexError, match="has 0"):
        dotptx.explain(add, FLOATS, FLOATS, FLOATS, 1, 16).svg()


def test_a_refusal_is_a_cell_of_the_table():
    explanation = dotptx.explain(matmul, *POINTERS, 512, 128, 128, 256, arch=[80, 86])
    assert explanation.table().endswith("refused") and "does not fit" in explanation[86].error and not explanation[80].error


def test_a_notebook_gets_a_table_with_the_text_escaped():
    text = (ROOT / "examples/matmul.ttir").read_text().replace('"matmul.py"', '"<b>&.py"')
    explanation = dotptx.explain(text, arch=[80, 90])
    table = ElementTree.fromstring(f"<div>{explanation._repr_html_()}</div>")[0]
    assert [cell.text for cell in table[1]] == ["<b>&.py:25:27  128x128x32 f16 x f16 -> f32", "v2 mma.sync", "v3 wgmma.mma_async"]
    assert "<b>&.py" in "".join(ElementTree.fromstring(explanation.svg()._repr_svg_()).itertext())


def test_the_drawing_is_xml_whatever_a_path_holds():
    text = (ROOT / "examples/matmul.ttir").read_text().replace('"matmul.py"', r'"a\1B\FF.py"')
    assert "a??.py" in "".join(ElementTree.fromstring(dotptx.explain(text, arch=80).svg().encode()).itertext())


def test_the_drawing_is_the_manuals_figure(tmp_path):
    """Of the accumulator of m16n8k16, lane l holds columns 2 (l % 4) and the next, of rows l / 4 and l / 4 + 8."""
    explanation = dotptx.explain(matmul, *POINTERS, 16, 16, 8, 16, num_warps=1, arch=80)
    explanation.svg().save(tmp_path / "dot.svg")
    grids = ElementTree.parse(tmp_path / "dot.svg").findall("{*}g")
    boxes = [
        re.match(r"row (\d+), columns (\d+) to (\d+): thread (\d+);", box.find("{*}title").text).groups() for box in grids[2]
    ]
    expected = {(lane // 4 + below, lane % 4 * 2, lane % 4 * 2 + 1, lane) for lane in range(32) for below in (0, 8)}
    assert len(grids) == 3 and {tuple(map(int, box)) for box in boxes} == expected


def test_operands_that_no_thread_holds():
    explanation = dotptx.explain(matmul, *POINTERS, 128, 128, 64, 32, arch=[90, 100])
    memories = [[operand.memory for operand in (dot.a, dot.b, dot.accumulator)] for report in explanation for dot in report.dots]
    assert memories == [["shared", "shared", "registers"], ["shared", "shared", "tensor"]]
    assert len(explanation[90].dots[0].accumulator.holders()) == 128 * 64 and "in tensor memory" in explanation.svg(100)
