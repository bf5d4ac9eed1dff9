"""Every case, compiled from its stored TTIR and run with the emulator's checks on."""

import pytest

from cases import CASES
from run import default_runs, run_case


@pytest.mark.parametrize(
    ("name", "cc", "release", "assemble"),
    [pytest.param(name, *run, id=f"{name}-sm_{run[0]}") for name, case in CASES.items() for run in default_runs(case)],
)
def test_case(name, cc, release, assemble, tmp_path):
    run_case(CASES[name], cc, release, assemble, tmp_path)
