"""A slice of the sweep. `run.py --sweep FIRST END` runs any other."""

import pytest

import frontend
import harness
import sweep
from cases import CASES


@pytest.mark.parametrize("seed", range(280))
def test_sweep(seed, tmp_path):
    sweep.check_point(seed, sweep.target(seed), tmp_path)


def test_only_tritons_own_size_excuses_a_kernel_that_does_not_fit(tmp_path, monkeypatch):
    def refuse(*args, **keywords):
        raise harness.Failure("run exited 1: the kernel does not fit")

    def crash(*args):
        raise RuntimeError("PassManager::run failed")

    monkeypatch.setattr(sweep, "point", lambda *_: CASES["matmul_fp16"].build())
    monkeypatch.setattr(harness, "check", refuse)
    with pytest.raises(harness.Failure):
        sweep.check_point(0, 80, tmp_path)
    monkeypatch.setitem(sweep.SHARED_LIMIT_KB, 80, 1)
    sweep.check_point(0, 80, tmp_path)
    monkeypatch.setattr(frontend, "peer_kernel", crash)
    with pytest.raises(RuntimeError):
        sweep.check_point(0, 80, tmp_path)
