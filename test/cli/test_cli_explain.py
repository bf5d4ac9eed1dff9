import json
import re

from samples import MATMUL, dot_kernel


def explain(shell, source, *words):
    return json.loads(shell.ok("explain", "-", "--json", *words, stdin=source.encode()))


def test_a_refused_version_has_its_cause_place_and_cure(shell):
    report = explain(shell, dot_kernel(32, 128, 64), "--arch", 90)
    assert (report["target"], report["versions"]) == ("sm_90a", [3, 2])
    (dot,) = report["dots"]
    assert (dot["location"], dot["version"]) == ("dot.py:5:10", 2)
    assert dot["instruction"].startswith("mma.sync.aligned.m16n8k16")
    assert dot["rejected"] == [{"version": 3, "reason": "M is 32; wgmma needs a multiple of 64"}]
    assert "64" in dot["suggestion"]


def test_targets_side_by_side(shell):
    arch = ["--arch", "70,80,90,100,120"]
    reports = explain(shell, MATMUL.read_text(), *arch)
    assert [report["dots"][0]["version"] for report in reports] == [1, 2, 3, 5, 2]
    assert reports[-1]["dots"][0]["rejected"] == []  # An RTX 50 has not missed v3 or v5.
    heading, row = shell.ok("explain", MATMUL, *arch).splitlines()[:2]
    assert row.startswith("matmul.py:") and row.index("v3 wgmma") == heading.index("sm_90a")


def test_a_spelled_out_target_says_what_it_loses(shell):
    (dot,) = explain(shell, MATMUL.read_text(), "--arch", "sm_90")["dots"]
    assert dot["version"] == 2 and "sm_90a" in json.dumps(dot)


def test_fallbacks_are_silent_unless_asked(shell):
    words = ["compile", shell.write("k.ttir", dot_kernel(32, 128, 64)), "--arch", 90, "-o", "k.ptx"]
    shell.ok(*words)
    assert re.search(r"^dot.py:5:10: remark: .*M is 32", shell.call(*words, "--remarks").stderr.decode(), re.M)
    assert re.match(r"dot.py:5:10: error: .*M is 32", shell.fails(*words, "--strict"))


def test_forcing_and_forbidding(shell):
    assert explain(shell, MATMUL.read_text(), "--arch", 75, "--force-mma", 0)["dots"][0]["version"] == 0
    assert explain(shell, MATMUL.read_text(), "--arch", 100, "--forbid-mma", 5)["dots"][0]["version"] == 2
    assert "tensor memory" in shell.fails("compile", MATMUL, "--arch", 120, "--force-mma", 5)


def test_stages_taken_away_are_reported(shell):
    words = [MATMUL, "--arch", 86, "--num-stages", 12]
    report = json.loads(shell.ok("explain", *words, "--json"))
    metadata = json.loads(shell.ok("compile", *words, "-o", "k.ptx", "--metadata", "-"))
    assert report["num_stages"] == metadata["num_stages"] < 12 and metadata["shared_bytes"] <= 99 * 1024
    assert report["notes"] == metadata["notes"] != []
    assert "shared memory" in shell.fails("compile", *words, "--strict")


def test_a_kernel_that_does_not_fit_is_still_explained(shell):
    done = shell.call("explain", "-", "--arch", 90, "--json", stdin=dot_kernel(128, 128, 512).encode())
    report = json.loads(done.stdout)
    assert done.returncode == 1 and report["dots"][0]["version"] == 3
    assert "shared memory" in report["error"] and report["error"].strip() == done.stderr.decode().strip()


UNALIGNED = MATMUL.read_text().replace("tt.divisibility = 16", "tt.divisibility = 2")


def test_the_strictest_level_refuses_what_strict_lets_by(shell):
    words = ["compile", shell.write("k.ttir", UNALIGNED), "--arch", 80, "-o", "k.ptx"]
    shell.ok(*words, "--strict")
    refusal = shell.call(*words, "--strict=all")
    assert refusal.returncode == 1
    assert re.match(r"matmul.py:23:20: error: .*not pipelined(.*\n)+.*a is not known to be aligned", refusal.stderr.decode())
    done = shell.call("explain", "k.ttir", "--arch", 80, "--strict=all", "--no-assemble", "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 1 and report["error"].strip() == refusal.stderr.decode().strip()
    assert [(access["parameter"], access["bytes"]) for access in report["accesses"]] == [("a", 2), ("b", 2), ("c", 2)]


def test_the_strictest_level_changes_no_code_and_refuses_spills(shell):
    words = ["compile", MATMUL, "--arch", 90]
    assert shell.ok(*words, "--strict=all") == shell.ok(*words)
    assert re.search("registers spill.*try: allow more registers", shell.fails(*words, "--strict=all", "--max-registers", 96))


def test_the_registers_are_those_of_the_cubin(shell):
    metadata = json.loads(shell.ok("compile", MATMUL, "--arch", 80, "-o", "k.cubin", "--metadata", "-"))
    usage = explain(shell, MATMUL.read_text(), "--arch", 80)["usage"]
    assert (usage["registers"], usage["warps_per_sm"]) == (metadata["registers"], metadata["occupancy"]["warps_per_sm"])


def test_without_an_assembler_only_the_registers_are_missing(shell, tmp_path):
    report = explain(shell, MATMUL.read_text(), "--arch", 80, "--cuda-path", tmp_path)
    assert report["usage"] is None and "ptxas" in report["assembler_problem"] and len(report["accesses"]) == 3
    text = shell.ok("explain", MATMUL, "--arch", 80, "--cuda-path", tmp_path)
    assert text.endswith("registers: not known: nothing here can assemble\n")
    assert "ptxas" in shell.fails("compile", MATMUL, "--arch", 80, "--cuda-path", tmp_path, "--strict=all")


def test_no_transformation_that_is_asked_for_goes_unmentioned(shell):
    names = ["overlap-tiles", "tile-epilogue", "overlap-softmax", "multicast", "two-cta", "prefetch-fragments"]
    report = explain(shell, MATMUL.read_text(), "--arch", 90, "--enable", ",".join(names), "--no-assemble")
    assert sorted(finding["text"].split(": not done: ")[0] for finding in report["findings"]) == sorted(names)
