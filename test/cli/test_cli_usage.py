import json
import subprocess

import pytest

from samples import MATMUL, ROOT, SCALE, STORE


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "a command is needed"),
        (["build"], "unknown command 'build'"),
        (["targets", "extra"], "unexpected 'extra'"),
        (["compile"], "FILE"),
        (["compile", SCALE], "--arch is needed, because there is no GPU to take it from; the choices are 70, 72, 75, 80"),
        (["link", "--arch", 80], "FILE"),
        (["inspect", STORE, "--require", "runs"], "--arch"),
        (["compile", SCALE, "--arch", 80, "--relocatable"], "--emit cubin"),
        (["compile", SCALE, "--arch", 80, "--emit", "c", "--name", "a b"], "C identifier"),
        (["compile", SCALE, "--arch"], "--arch needs"),
        (["compile", SCALE, "--arch", 80, "--fast"], "unknown option '--fast'"),
        (["compile", SCALE, "--arch", 80, "-xy"], "unknown option '-xy'"),
        (["compile", SCALE, "--arch", 80, "--num", 4], "unknown option '--num'"),
        (["compile", SCALE, "--arch", 80, "-o"], "-o needs OUT"),
        (["compile", SCALE, "--arch", 80, "--", SCALE], "unexpected"),
        (["compile", SCALE, "--arch", 80, "--grid", 1], "not an option of `dotptx compile`"),
        (["compile", SCALE, "--arch", 80, "--emit", "sass"], "nvvm|llvm|ptx|cubin|fatbin"),
        (["compile", SCALE, "--arch", 80, "--num-warps", "four"], "whole number"),
        (["compile", SCALE, "--arch", 80, "--num-warps", -4], "whole number"),
        (["compile", SCALE, "--arch", 80, "--remarks=no"], "takes no value"),
        (["compile", SCALE, "--arch", 80, "--strict=no"], "--strict takes all, not 'no'"),
        (["compile", SCALE, "--arch", 80, "--force-mma", 4], "0, 1, 2, 3 or 5"),
        (["compile", SCALE, "--arch", "80,90", "--emit", "cubin", "-o", "k"], "--emit fatbin"),
        (["compile", SCALE, "--arch", 80, "-o", "k", "--metadata", "k"], "cannot both"),
        (["run", SCALE, "--arch", 80], "--grid"),
        (["run", SCALE, "--arch", 80, "--grid", "1,1,1,1"], "X[,Y[,Z]]"),
        (["run", SCALE, "--arch", 80, "--grid", 1, "x.npy"], "after --"),
        (["run", SCALE, "--arch", 80, "--grid", 1, "--shared-bytes", 4], "does not apply to Triton IR"),
        (["run", STORE, "--grid", 1, "--strict"], "does not apply to PTX"),
    ],
)
def test_wrong_usage_exits_2(shell, words, complaint):
    assert complaint in shell.fails(*words, status=2)


def test_the_manual_has_every_option(shell):
    manual = (ROOT / "docs/command-line.md").read_text()
    assert "dotptx explain" in shell.ok("--help")
    for command in ("targets", "explain", "compile", "run", "link", "inspect", "doctor"):
        options = [line.split()[0] for line in shell.ok(command, "--help").splitlines() if line.startswith("  -")]
        assert len(options) > 2 and [option for option in options if f"`{option}" not in manual] == []


def test_options_are_spelled_as_for_any_gnu_program(shell):
    shell.write("-k", SCALE.read_text())
    shell.ok("compile", "--arch=80", "-ok.ptx", "--", "-k")
    assert (shell.folder / "k.ptx").read_text() == shell.ok("compile", "--arch", 80, "--", "-k")
    assert ".entry" in shell.ok("compile", SCALE, "--arch", 80, POSIXLY_CORRECT=1)
    assert shell.ok("compile", "-h") == shell.ok("compile", "--help")


def test_versions_of_each_generation(shell):
    versions = {row["target"]: row["versions"] for row in json.loads(shell.ok("targets", "--json"))}
    expected = {"sm_70": [1], "sm_75": [2, 1], "sm_90": [2], "sm_90a": [3, 2], "sm_100": [2]}
    expected |= {f"sm_{number}": [2] for number in (80, 86, 87, 89, 120, "120a", "120f", "121a")}
    expected |= {f"sm_{number}{suffix}": [5, 2] for number in (100, 101, 103, 107, 110) for suffix in "af"}
    assert {name: versions[name] for name in expected} == expected
    assert all(name in shell.ok("targets") for name in versions)


def test_resources_of_a_target(shell):
    rows = json.loads(shell.ok("targets", "--arch", "75,86,90", "--json"))
    facts = [(row["has_tma"], row["reserved_shared_bytes"], row["max_warps_per_sm"]) for row in rows]
    assert facts == [(False, 0, 32), (False, 1024, 48), (True, 1024, 64)]


@pytest.mark.parametrize(
    ("spelling", "target"), [("12.0", "sm_120a"), ("SM_120F", "sm_120f"), ("sm_120", "sm_120"), ("Portable", "sm_75")]
)
def test_spellings(shell, spelling, target):
    assert f"\n.target {target}\n" in shell.ok("compile", SCALE, f"--arch={spelling}")


def test_the_support_table_in_the_manual_is_current(shell):
    table = shell.ok("targets", "--support")
    assert "| no " not in table
    assert table in (ROOT / "docs/support.md").read_text(), "paste `dotptx targets --support` into docs/support.md"


def test_a_full_disk_is_an_error_and_leaves_nothing(shell):
    with open("/dev/full", "wb") as full:
        command = [shell.program, "compile", MATMUL, "--arch", "80", "--metadata", "k.json"]
        done = subprocess.run(command, cwd=shell.folder, env=shell.env, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "cannot write" in done.stderr
    assert shell.snapshot() == {}
