import json

from samples import MATMUL, SCALE, STORE

LAUNCH = ("--gpu", "A100", "--num-warps", 8, "--grid", "2,2", "--json", "--", *["zeros:1048576"] * 3, 256, 256, 1024)


def test_the_ranking_is_that_of_the_estimates(shell):
    tuned = json.loads(shell.ok("tune", MATMUL, *LAUNCH))
    ranking, times = tuned["ranking"], [row["microseconds"] for row in tuned["ranking"]]
    assert (
        tuned["estimated"] and tuned["gpu"] == "A100" and times == sorted(times) and {row["num_warps"] for row in ranking} == {8}
    )
    assert ranking[0]["num_stages"] > 1
    assert json.loads(shell.ok("estimate", MATMUL, "--num-stages", ranking[0]["num_stages"], *LAUNCH))["microseconds"] == times[0]


def test_stages_that_change_nothing_are_not_listed(shell):
    lines = shell.ok("tune", SCALE, "--gpu", "L4", "--grid", 1, "--", "zeros:400", "zeros:400", 2, 100).splitlines()
    assert "by estimate, the best is" in lines[0]
    assert sorted((int(line.split()[0]), line.split()[1]) for line in lines[2:-1]) == [(warps, "1") for warps in (1, 2, 4, 8, 16)]


def test_what_cannot_be_tuned_is_refused(shell):
    assert "takes Triton IR" in shell.fails("tune", STORE, "--gpu", "L4", "--grid", 1, status=2)
    assert "argument" in shell.fails("tune", SCALE, "--gpu", "L4", "--num-warps", 4, "--grid", 1, "--", 1)
