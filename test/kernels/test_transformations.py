"""Each transformation applies where it should, shows in `explain`, can be turned off, and leaves the kernel right."""

import json

import pytest

import fixtures
import harness
import transformations
from cases import CASES

ROLES = ["--enable", "warp-specialize"]
PAIR = ["--num-ctas", 2]
# A transformation, a case and a target, what else it needs, and something that it leaves in the PTX.
APPLIES = [
    ("overlap-mma", "matmul_fp16", 90, [], "wgmma.wait_group.sync.aligned 1"),
    ("overlap-mma", "matmul_fp16", 100, [], None),
    ("overlap-tiles", "matmul_persistent", 80, ["--distinct", "all"], None),
    *(("tile-epilogue", f"persistent_descriptors-128-208-{halves}", 90, [], None) for halves in (False, True)),
    ("tile-epilogue", "persistent_descriptors-128-208-False", 120, [], None),
    *(("warp-specialize", name, cc, [], "setmaxnreg") for name in ("matmul_fp16_big_tile", "matmul_tma_host")
      for cc in (90, 100)),
    *(("warp-specialize", name, 120, [], "setmaxnreg") for name in ("matmul_tma_device", "persistent_descriptors-128-208-False")),
    *(("warp-specialize", name, cc, [], "setmaxnreg") for name in ("matmul_persistent", "matmul_mxfp8") for cc in (90, 100)),
    *(("overlap-softmax", "attention_causal_descriptors", cc, ROLES, None) for cc in (90, 100)),
    ("overlap-softmax", "attention_descriptors", 100, ROLES, None),
    ("overlap-softmax", "attention_head-128-fp16-128x64-8", 90, ROLES, "pmevent"),
    *(("double-accumulator", name, 100, ROLES, None)
      for name in ("matmul_persistent", "persistent_descriptors-128-208-True", "persistent_descriptors-128-0-False")),
    ("multicast", "persistent_descriptors-256-208-False", 90, ROLES + PAIR, "multicast::cluster"),
    ("multicast", "persistent_descriptors-256-208-False", 100, [*ROLES, *PAIR, "--disable", "two-cta"], "multicast::cluster"),
    ("overlap-softmax", "attention_backward-32x128-8", 100, [*ROLES, "--distinct", "all"], None),
    ("take-turns", "attention_variant_of-rotary", 90, ROLES, "bar.arrive"),
    ("take-turns", "attention_backward-32x128-8", 90, [*ROLES, "--distinct", "all"], "bar.arrive"),
    ("multicast", "persistent_descriptors-256-208-False", 90, [*ROLES, "--num-ctas", 4], "multicast::cluster"),
    ("multicast", "attention_causal_descriptors", 90, ROLES + PAIR, "multicast::cluster"),
    ("two-cta", "persistent_descriptors-256-208-False", 100, ROLES + PAIR, "tcgen05.mma.cta_group::2"),
    *(("prefetch-fragments", name, cc, [], None) for name in ("matmul_fp16", "matmul_bf16_nt", "matmul_persistent")
      for cc in (80, 120)),
    *(("prefetch-fragments", name, 75, [], None) for name in ("matmul_fp16", "matmul_persistent")),
]  # fmt: skip


class Subject:
    def __init__(self, name, cc, folder):
        self.launch, self.cc, self.folder = CASES[name].build(), cc, folder
        self.ttir = fixtures.ttir(CASES[name], self.launch, "3.6")
        (folder / "kernel.ttir").write_text(self.ttir)

    def command(self, verb, *flags, status=0):
        return harness.dotptx(
            verb, self.folder / "kernel.ttir", *harness.compile_options(self.launch, self.cc), *flags, status=status
        )

    def explained(self, *flags):
        return self.command("explain", "--no-assemble", *flags).stdout

    def check(self, *flags, assemble=False):
        harness.check(self.launch, self.ttir, self.cc, self.folder, *flags, assemble=assemble)


def adding(option, name, flags):
    if option not in flags:
        return [*flags, option, name]
    return [f"{flag},{name}" if before == option else flag for before, flag in zip([None, *flags], flags)]


@pytest.mark.parametrize(("transformation", "name", "cc", "flags", "mark"), APPLIES)
def test_applies_and_turns_off(transformation, name, cc, flags, mark, tmp_path):
    subject, on, off = (
        Subject(name, cc, tmp_path),
        adding("--enable", transformation, flags),
        adding("--disable", transformation, flags),
    )
    said = subject.explained(*on)
    assert f": {transformation}: " in said and f"{transformation}: not done" not in said
    assert "warp-specialize: not done" not in said
    assert f": {transformation}: " not in subject.explained(*off)
    with_it, without = (" ".join(subject.command("compile", *words).stdout.split()) for words in (on, off))
    assert with_it != without and (not mark or (mark in with_it and mark not in without))
    subject.check(*on, assemble=True)
    subject.check(*off)
    for seed, schedule in enumerate(("early", "mixed"), 1):
        subject.check(*on, "--schedule", schedule, "--seed", seed)


@pytest.mark.parametrize("topic", sorted({case.topic for case in CASES.values()}))
def test_each_fires_where_the_record_says(topic):
    names = sorted(name for name, case in CASES.items() if case.topic == topic)
    recorded = [line for line in transformations.RECORD.read_text().splitlines() if line.split()[0] in names]
    found = [line for name in names for line in transformations.lines_of(CASES[name])]
    assert found == recorded, "if this change is meant, run test/kernels/transformations.py"


def test_the_record_knows_every_transformation(tmp_path):
    """But steal-work and hide-latency, which apply to nearly any kernel."""
    refusal = Subject("matmul_fp16", 80, tmp_path).command("explain", "--enable", "none", status=1).stderr
    assert refusal.strip().endswith(f"the names are {', '.join([*transformations.NAMES, 'steal-work', 'hide-latency'])}")
    assert all(f" {name} on " in transformations.RECORD.read_text() for name in transformations.NAMES)


@pytest.mark.parametrize("cc", [90, 100, 120])
def test_the_source_can_ask_for_roles(cc, tmp_path):
    metadata = Subject("matmul_asks_for_roles", cc, tmp_path).command("compile", "-o", tmp_path / "k.ptx", "--metadata", "-")
    assert (json.loads(metadata.stdout)["num_warps"], json.loads(metadata.stdout)["block"]) == (8, [256, 1, 1])


@pytest.mark.parametrize(
    ("name", "cc", "reason"),
    [
        ("matmul_fp16", 80, "cannot move registers"),
        ("matmul_w4a16", "sm_90", "cannot move registers"),
        ("layer_norm", 90, "no loop"),
        ("attention_head-32-fp16-32x16-2", 90, "4, 8 or 16 warps"),
    ],
)
def test_says_why_it_does_not_specialise(name, cc, reason, tmp_path):
    (line,) = (line for line in Subject(name, cc, tmp_path).explained(*ROLES).splitlines() if "warp-specialize" in line)
    assert "not done" in line and reason in line


@pytest.mark.parametrize("blocks", [2, 8])
@pytest.mark.parametrize(
    "name", ["matmul_fp16", "matmul_split_k", "matmul_mxfp4", "attention_causal", "layer_norm", "grouped_matmul"]
)
def test_any_kernel_runs_as_a_cluster(name, blocks, tmp_path):
    subject = Subject(next(full for full in CASES if full.partition("-")[0] == name), 90, tmp_path)
    assert f"{blocks} blocks" in subject.explained("--num-ctas", blocks)
    subject.check("--num-ctas", blocks)


def test_refusals(tmp_path):
    subject = Subject("matmul_fp16", 80, tmp_path)
    assert "has no clusters" in subject.command("compile", *PAIR, status=1).stderr
    assert "the names are overlap-mma" in subject.command("compile", "--enable", "overlap", status=1).stderr
    assert "both" in subject.command("compile", "--enable", "multicast", "--disable", "multicast", status=1).stderr


def test_packed_weights_are_loaded_once_and_converted_in_pairs(tmp_path):
    subject = Subject("matmul_w4a16", 80, tmp_path)
    assert "memref<8x64xi32" in subject.command("compile", "--emit", "tile").stdout
    ptx = subject.command("compile").stdout
    assert "cvt.rn.f16.s" not in ptx and "sub.f16x2" in ptx.replace(".rn", "")
