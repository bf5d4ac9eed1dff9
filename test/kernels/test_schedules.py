"""What the scheduler chooses when nothing is asked for, and what `explain` says of it."""

import json

import pytest

import harness
from cases.variants import ATTENTIONS
from test_transformations import PAIR, Subject
from transformations import fired_in

DISTINCT = ["--distinct", "all"]


def report(subject, *flags):
    return json.loads(subject.explained("--json", *flags))


def with_no_stages_named(subject, *flags):
    options = ["--arch", subject.cc, "--num-warps", subject.launch.warps, *flags, "--no-assemble", "--json"]
    return json.loads(harness.dotptx("explain", subject.folder / "kernel.ttir", *options).stdout)


@pytest.mark.parametrize("cc", [90, 100])
@pytest.mark.parametrize("kind", ATTENTIONS)
def test_an_edit_leaves_attention_its_overlap(kind, cc, tmp_path):
    assert {"warp-specialize", "overlap-softmax"} <= {*fired_in(report(Subject(f"attention_variant_of-{kind}", cc, tmp_path)))}


@pytest.mark.parametrize("kind", ["plain", "bias", "residual", "gated", "scaled", "grouped"])
def test_an_edit_leaves_a_matmul_its_issuer(kind, tmp_path):
    subject = Subject(f"matmul_variant_of-{kind}", 100, tmp_path)
    said = report(subject, *DISTINCT)
    assert "an issuer" in said["schedule"].partition(";")[0]
    assert ("overlap-softmax" if kind == "scaled" else "double-accumulator") in fired_in(said)
    for flags in ([], ["--disable", "double-accumulator"]):
        subject.check(*DISTINCT, *flags, "--enable", "warp-specialize", "--schedule", "mixed")


@pytest.mark.parametrize(("cc", "expected"), [(90, "multicast"), (100, "two-cta")])
def test_two_blocks_share_their_loads_unasked(cc, expected, tmp_path):
    subject = Subject("persistent_descriptors-256-208-False", cc, tmp_path)
    assert expected in fired_in(with_no_stages_named(subject, *PAIR, *DISTINCT))


@pytest.mark.parametrize("cc", [90, 120])
def test_a_plain_matmul_gets_no_loader(cc, tmp_path):
    said = report(Subject("matmul_tma_host", cc, tmp_path))
    assert "warp-specialize" not in fired_in(said) and said["schedule"].startswith("4 stages, no roles")


def test_stages_are_chosen_only_if_none_are_named(tmp_path):
    subject = Subject("matmul_variant_of-plain", 100, tmp_path)
    chosen = with_no_stages_named(subject, *DISTINCT)
    assert chosen["num_stages"] > 4 and chosen["schedule"].startswith(f"{chosen['num_stages']} stages")
    assert with_no_stages_named(subject, *DISTINCT, "--num-stages", 3)["num_stages"] == 3


def test_explain_names_the_runner_up(tmp_path):
    subject = Subject("attention_variant_of-plain", 100, tmp_path)
    chosen, priced, second = report(subject)["schedule"].split("; ")
    assert chosen == "3 stages, a loader, an issuer, dots beside other work, 1 block to an SM"
    assert priced.startswith("priced for the B200") and second.startswith("the next best (3 stages, ")
    assert f"  schedule: {chosen}" in subject.explained()


def test_a_kernel_with_no_loads_to_run_ahead_has_no_schedule(tmp_path):
    assert report(Subject("layer_norm", 90, tmp_path))["schedule"] is None


def test_a_sum_stays_in_its_columns_from_one_loop_to_the_next(tmp_path):
    """128 columns of output, 32 of weights and the issuer's 64 of scores. With a second output, it would take 512."""
    said = report(Subject("attention_head-128-fp16-128x64-8", 100, tmp_path))
    assert "an issuer" in said["schedule"].partition(";")[0] and said["tmem_columns"] == 256
