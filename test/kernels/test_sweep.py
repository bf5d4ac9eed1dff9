"""A slice of the sweep. `run.py --sweep FIRST END` runs any other."""

import pytest

import sweep


@pytest.mark.parametrize("seed", range(280))
def test_sweep(seed, tmp_path):
    sweep.check_point(seed, sweep.target(seed), tmp_path)
