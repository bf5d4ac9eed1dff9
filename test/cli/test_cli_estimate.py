import itertools
import json

import numpy as np
import pytest

from samples import MATMUL, SCALE

CARDS = {"V100": 80, "T4": 40, "A100": 108, "A10": 72, "RTX3090": 82, "L4": 58, "RTX4090": 128, "H100": 132, "H200": 132}
CARDS |= {"B200": 148, "RTX5090": 170}
LAUNCH = ("--grid", "8,8", "--", *["zeros:2097152"] * 3, 1024, 1024, 1024)
COUNT_SMS = """.version 7.0
.target sm_70
.address_size 64
.visible .entry k(.param .u64 out) .reqntid 1 {
  .reg .b32 %n; .reg .b64 %p;
  ld.param.u64 %p, [out]; mov.u32 %n, %nsmid; st.global.u32 [%p], %n; ret;
}"""


def estimate(shell, file, *words):
    return json.loads(shell.ok("estimate", file, "--json", *words, *LAUNCH))


def test_cards_have_their_sms_and_sources(shell):
    cards = {card["name"]: card for card in json.loads(shell.ok("cards", "--json"))}
    assert CARDS.items() <= {name: card["multiprocessors"] for name, card in cards.items()}.items()
    assert all(card["sources"] and card["trust"] for card in cards.values())
    assert all(name in shell.ok("cards") for name in CARDS)


def test_a_card_is_a_target_and_a_target_is_its_commonest_card(shell):
    assert [it["target"] for it in json.loads(shell.ok("targets", "--json", "--arch", "l4,H200"))] == ["sm_89", "sm_90a"]
    assert [estimate(shell, MATMUL, *words)["gpu"] for words in (("--gpu", "h200"), ("--gpu", 90), ("--arch", "sm_80"))] == [
        "H200",
        "H100",
        "A100",
    ]


@pytest.mark.parametrize(("arch", "count"), [("L4", 58), ("89", 128), ("80", 108)])
def test_the_emulator_has_the_cards_sms(shell, arch, count):
    np.save(shell.folder / "n.npy", np.zeros(1, np.uint32))
    shell.ok("run", shell.write("k.ptx", COUNT_SMS), "--arch", arch, "--grid", 1, "--out", "out", "--", "n.npy")
    assert np.load(shell.folder / "out/n.npy") == count


def test_a_fat_binary_takes_as_long_as_its_source(shell):
    shell.ok("compile", MATMUL, "--arch", 80, "-o", "k.fatbin")
    binary, source = (estimate(shell, file, "--gpu", "A100") for file in ("k.fatbin", MATMUL))
    assert binary["microseconds"] == source["microseconds"]


def test_a_warm_l2_spares_dram(shell):
    cold, warm = (estimate(shell, MATMUL, "--gpu", "A100", *words) for words in ((), ("--warm-l2",)))
    assert cold["dram_bytes"] == 3 << 21 and warm["dram_bytes"] == 1 << 21 and warm["microseconds"] < cold["microseconds"]


def test_the_text_says_that_it_is_an_estimate(shell):
    text = shell.ok("estimate", MATMUL, "--gpu", "H100", *LAUNCH)
    assert "an estimated" in text and "matmul.py:" in text


def test_the_timeline_has_tracks_whose_bars_do_not_overlap(shell):
    result = estimate(shell, MATMUL, "--gpu", "H100", "--trace", "t.json")
    events = json.loads((shell.folder / "t.json").read_text())["traceEvents"]
    tracks = {event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert tracks == {"warps 0 to 3", "tensor cores", "global memory"}
    bars = sorted((event["pid"], event["tid"], event["ts"], event["dur"]) for event in events if event["ph"] == "X")
    for one, other in itertools.pairwise(bars):
        assert one[:2] != other[:2] or one[2] + one[3] <= other[2] + 1e-9
    assert 0.5 < max(start + length for _, _, start, length in bars) / result["microseconds"] < 1


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (LAUNCH, 2, "--gpu is needed"),
        (("--gpu", "H100"), 2, "--grid is needed"),
        (("--gpu", "H99", *LAUNCH), 1, "no card is known for 'H99'; the cards are V100"),
        (("--gpu", "A100", "--arch", 90, *LAUNCH), 1, "code for sm_90a does not run on the A100"),
        (("--gpu", "A100", *LAUNCH[:-1]), 1, "takes 6 arguments, but 5 were given"),
    ],
)
def test_mistakes_are_named(shell, words, status, message):
    assert message in shell.fails("estimate", MATMUL, *words, status=status)


def test_the_timeline_overwrites_no_input(shell):
    np.save(shell.folder / "x.npy", np.zeros(100, np.float32))
    shell.write("k.ttir", SCALE.read_text())
    for path in ("x.npy", "k.ttir"):
        words = "k.ttir", "--gpu", "T4", "--grid", 1, "--trace", path, "--", "x.npy", "x.npy", 1, 100
        assert "would overwrite" in shell.fails("estimate", *words)
