"""pytest --dotptx-arch"""

import re

from jit_kernels import python

SUITE = """
import triton
from jit_kernels import check_add, is_ours

AT_IMPORT = triton.runtime.driver.active.get_current_target().arch

def test_plain():
    assert AT_IMPORT == 75 and is_ours(check_add())

def test_knows_its_gpu(dotptx_arch):
    assert check_add().metadata.target.arch == dotptx_arch.compute_capability != 100
"""


def run_suite(folder, text, *words):
    (folder / "test_suite.py").write_text(text)
    return python("-m", "pytest", "-p", "dotptx.pytest_plugin", "-v", "--rootdir", folder, folder, *words)


def test_each_test_runs_as_each_gpu(tmp_path):
    outcomes = re.findall(r"::(\S+) (PASSED|FAILED)", run_suite(tmp_path, SUITE, "--dotptx-arch", "75,10.0").stdout)
    assert outcomes == [
        ("test_plain[sm_75]", "PASSED"),
        ("test_knows_its_gpu[sm_75]", "PASSED"),
        ("test_plain[sm_100a]", "PASSED"),
        ("test_knows_its_gpu[sm_100a]", "FAILED"),
    ]


def test_without_the_option_nothing_changes(tmp_path):
    text = "import sys\ndef test_alone(dotptx_arch):\n    assert dotptx_arch is None and 'triton' not in sys.modules\n"
    assert "::test_alone PASSED" in run_suite(tmp_path, text).stdout


def test_options_reach_the_settings(tmp_path):
    text = "import dotptx\ndef test_it():\n    assert dotptx.triton.settings().check_slices\n"
    assert "PASSED" in run_suite(tmp_path, text, "--dotptx-arch", "90", "--dotptx-check-slices").stdout


def test_an_unknown_gpu_is_a_usage_error(tmp_path):
    done = run_suite(tmp_path, SUITE, "--dotptx-arch", "90,130")
    assert done.returncode == 4 and "--dotptx-arch" in done.stderr and "130" in done.stderr
