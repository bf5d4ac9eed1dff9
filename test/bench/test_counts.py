"""The counts of the corpus's code, against counts.json, which `bench/bench.py --record` writes. Nothing here is timed."""

import dataclasses
import json
from pathlib import Path
from statistics import geometric_mean

import pytest

from goals import MEAN_LOOP_RATIO, loop_ratio, misses
from measure import Counts, measure_dotptx
from stored import CORPUS, TARGETS, stored_kernels

ROWS = {(row["case"], row["cc"]): row for row in json.loads((Path(__file__).parent / "counts.json").read_text())["rows"]}


def recorded(name, cc):
    return Counts(**ROWS[name, cc]["dotptx"]), [Counts(**peer) for peer in ROWS[name, cc]["triton"]]


@pytest.fixture
def measured(tmp_path_factory, tmp_path, worker_id):
    """Today's counts. Each pair is measured once in a run, whichever process needs it first."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent

    def measure(name, cc):
        if not (path := shared / f"{name}-{cc}.counts").exists():
            (kernel,) = stored_kernels(name)
            (folder := tmp_path / path.stem).mkdir()
            (folder / "counts").write_text(json.dumps(dataclasses.asdict(measure_dotptx(kernel, cc, folder).counts)))
            (folder / "counts").rename(path)
        return Counts(**json.loads(path.read_text()))

    return measure


@pytest.mark.parametrize("cc", TARGETS)
@pytest.mark.parametrize("name", CORPUS)
def test_no_worse_than_the_record(name, cc, measured):
    now, (before, peers) = measured(name, cc), recorded(name, cc)
    assert (now.mma, now.products, now.notices) == (before.mma, before.products, [])
    assert now.blocks_per_sm >= before.blocks_per_sm
    assert (now.sector_efficiency or 1) >= (before.sector_efficiency or 1)
    for count in ("others", "barriers", "spill_bytes", "operand_conflicts"):
        assert (getattr(now, count) or 0) <= (getattr(before, count) or 0), count
    assert set(misses(now, peers)) <= set(misses(before, peers))


def test_the_mean_meets_its_goal(measured):
    ratios = [ratio for key in ROWS if (ratio := loop_ratio(measured(*key), recorded(*key)[1]))]
    assert len(ratios) > 80 and geometric_mean(ratios) <= MEAN_LOOP_RATIO
