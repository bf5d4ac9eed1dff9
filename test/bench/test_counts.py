"""The counts of the corpus's code, against counts.json, which `bench/bench.py --record` writes. Nothing here is timed."""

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


@pytest.mark.parametrize("cc", TARGETS)
@pytest.mark.parametrize("name", CORPUS)
def test_no_worse_than_the_record(name, cc, tmp_path):
    (kernel,) = stored_kernels(name)
    now, (before, peers) = measure_dotptx(kernel, cc, tmp_path).counts, recorded(name, cc)
    assert (now.mma, now.products, now.notices) == (before.mma, before.products, [])
    assert now.blocks_per_sm >= before.blocks_per_sm
    assert (now.sector_efficiency or 1) >= (before.sector_efficiency or 1)
    for count in ("others", "barriers", "spill_bytes", "operand_conflicts"):
        assert (getattr(now, count) or 0) <= (getattr(before, count) or 0), count
    assert set(misses(now, peers)) <= set(misses(before, peers))


def test_the_record_meets_the_goal_for_the_mean():
    ratios = [ratio for key in ROWS if (ratio := loop_ratio(*recorded(*key)))]
    assert len(ratios) > 80 and geometric_mean(ratios) <= MEAN_LOOP_RATIO
