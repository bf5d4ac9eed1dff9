"""hide-latency: which loads start sooner, and that it costs no barrier and can be turned off. The cases check the values."""

import re

import pytest

from test_transformations import Subject

OFF = ["--disable", "hide-latency"]


def ops_of(subject, *flags):
    """The kernel's accesses, barriers, reductions and loops, in order."""
    text = subject.command("compile", "--emit", "tile", *flags).stdout
    return re.findall(r"\b(tt\.load|tt\.store|tt\.reduce(?=\")|tile\.copy|tile\.barrier|tile\.mma|scf\.for|scf\.if)\b", text)


def test_a_loop_with_no_dot_streams_its_loads_with_no_further_barrier(tmp_path):
    subject = Subject("keep_the_likely_of_known-fp32-5008-1024", 90, tmp_path)
    streamed, plain = ops_of(subject), ops_of(subject, *OFF)
    first_pass = streamed[: streamed.index("tt.reduce")]
    assert "tt.load" not in first_pass and "tile.copy" not in plain
    assert first_pass.count("tile.copy") == 2 and first_pass.count("tile.barrier") <= 1
    subject.check(*OFF)
    for seed, schedule in enumerate(("early", "mixed"), 1):
        subject.check("--schedule", schedule, "--seed", seed)


@pytest.mark.parametrize(("name", "cc"), [
    pytest.param("keep_the_likely_of_known-fp32-5008-1024", 75, id="no cp.async"),
    pytest.param("keep_the_likely", 90, id="passes that may be short"),
    pytest.param("keep_the_likely_of-bf16-999-512", 90, id="halves one by one"),
])  # fmt: skip
def test_otherwise_it_runs_a_trip_ahead_in_registers(name, cc, tmp_path):
    subject = Subject(name, cc, tmp_path)
    assert ops_of(subject)[:3] == ["tt.load", "scf.for", "tt.load"]
    assert ops_of(subject, *OFF)[:2] == ["scf.for", "tt.load"]


def test_small_loads_leave_a_branch_to_run_ahead(tmp_path):
    subject = Subject("merge_splits", 90, tmp_path)
    ahead, plain = ([op for op in ops_of(subject, *flags) if op != "tile.barrier"] for flags in ([], OFF))
    assert ahead[ahead.index("scf.if") :] == ["scf.if", "tt.store"]
    assert plain[plain.index("scf.if") :] == ["scf.if", "tt.load", "tt.load", "tt.load", "tt.store"]


@pytest.mark.parametrize("cc", [80, 100])
def test_a_page_is_looked_up_a_trip_before_its_copy(cc, tmp_path):
    subject = Subject("attention_paged_decode", cc, tmp_path)
    before_main_loop = [ops[: -ops[::-1].index("scf.for") - 1] for ops in (ops_of(subject), ops_of(subject, *OFF))]
    assert [ops[-1] for ops in before_main_loop] == ["tt.load", "tile.copy"]


def test_a_load_starts_before_a_reduction_that_it_does_not_need(tmp_path):
    subject = Subject("layer_norm", 90, tmp_path)
    early, plain = ops_of(subject, "--distinct", "all"), ops_of(subject, "--distinct", "all", *OFF)
    assert early[: early.index("tt.reduce")].count("tt.load") == 3
    assert plain[: plain.index("tt.reduce")].count("tt.load") == 1
