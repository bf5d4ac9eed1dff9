"""Counters, on accesses whose cost can be worked out by hand."""

import json

import numpy as np
import pytest

from handwritten import Kernel, wait

X = np.zeros(8192, np.uint8)


def profile(shell, body, **keywords):
    kernel = Kernel(body, "sm_90", shared=8200, header='.file 1 "a \\"b\\".py"', x=X, **keywords)
    table = shell.ok(*kernel.command(shell, ("--profile", "--profile-json", "p.json")))
    return json.loads((shell.folder / "p.json").read_text()), table


@pytest.mark.parametrize(("store", "stride", "wavefronts", "conflicts"), [
    ("b32 [%r0], 0", 4, 1, 0), ("b32 [%r0], 0", 0, 1, 0), ("b8 [%r0], 0", 1, 1, 0), ("b32 [%r0], 0", 8, 2, 1),
    ("b32 [%r0], 0", 128, 32, 31), ("b32 [%r0], 0", 132, 1, 0), ("b64 [%r0], 0", 8, 2, 0),
    ("v2.b64 [%r0], {%x, %x}", 16, 4, 0), ("v2.b64 [%r0], {%x, %x}", 64, 16, 12)])  # fmt: skip
def test_bank_conflicts(shell, store, stride, wavefronts, conflicts):
    total = profile(shell, f"mad.lo.u32 %r0, %t, {stride}, %s; st.shared.{store};")[0]["total"]
    assert (total["shared_wavefronts"], total["bank_conflicts"]) == (wavefronts, conflicts)


@pytest.mark.parametrize(
    ("stride", "offset", "sectors", "used"), [(4, 0, 4, 128), (4, 4, 5, 128), (64, 0, 32, 128), (0, 0, 1, 4)]
)
def test_sectors(shell, stride, offset, sectors, used):
    total = profile(shell, f"mad.wide.u32 %d0, %t, {stride}, %x; ld.global.b32 %r0, [%d0+{offset}];")[0]["total"]
    assert (total["global_sectors"], total["global_bytes"]) == (sectors, used)


def test_copies_in_flight(shell):
    copies = "".join(f"cp.async.ca.shared.global [%s+{4 * i}], [%x], 4; cp.async.commit_group;" for i in range(3))
    total = profile(shell, copies + "cp.async.wait_group 2; cp.async.wait_group 0;", threads=1)[0]["total"]
    assert (total["copy"], total["copy_waits"], total["copies_in_flight"]) == (3, 2, 3 + 2)
    copies = "".join(
        f"""mbarrier.init.shared.b64 [%s+{8 * i}], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%s+{8 * i}], 64;
        cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%s+{64 + 64 * i}], [%x], 64, [%s+{8 * i}];"""
        for i in range(2)
    )
    total = profile(shell, copies + wait("%s") + wait("%s+8"), threads=1)[0]["total"]
    assert (total["global_sectors"], total["copy_waits"], total["copies_in_flight"]) == (4, 2, 2 + 1)


def test_counts_go_to_source_lines(shell):
    body = ".loc 1 9 1\nadd.f32 %r0, %r0, %r0; bar.sync 0;\n.loc 1 3 1\nadd.s32 %r0, %r0, 1;\n.loc 1 9 5\nbar.sync 0;"
    counts, table = profile(shell, body, threads=64, grid=5)
    lines = {line["line"]: line for line in counts["lines"] if line["file"] == 'a "b".py'}
    assert counts["version"] == 1 and list(lines) == [3, 9]
    assert (lines[3]["integer"], lines[9]["float"], lines[9]["sync"], lines[9]["barriers"]) == (10, 10, 20, 20)
    rows = table.splitlines()
    assert rows[0].split() == ["int", "float", "mov", "control", "memory", "sync", "barriers", "line"]
    assert rows[2].split() == [".", "10", ".", "10", ".", "20", "20", "a", '"b".py:9'] and rows[-1].endswith("total")
