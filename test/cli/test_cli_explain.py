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
