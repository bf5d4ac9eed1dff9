"""Instructions that compilers seldom emit but inline assembly may hold, and the limits on a launch's memory."""

import numpy as np
import pytest

from handwritten import Kernel, load, store

WORDS = np.random.default_rng(10).integers(0, 2**32, (32, 3), np.uint32)


def test_saturating_24_bit_product(shell):
    got = Kernel(f"{load('x', 0, 3)} mad24.hi.sat.s32 %r0, %r0, %r1, %r2; {store('x', 0, 3)}", x=WORDS).run(shell)["x"]
    (a, b, _), c = (WORDS.T << 8).view(np.int32).astype(np.int64) >> 8, WORDS[:, 2].astype(np.int32)
    np.testing.assert_array_equal(got[:, 0].astype(np.int32), np.clip((a * b >> 16) + c, -(2**31), 2**31 - 1))


@pytest.mark.parametrize(("name", "combine"), [("and", np.logical_and), ("or", np.logical_or)])
def test_lop3_with_a_predicate(shell, name, combine):
    body = f"""{load("x", 0, 3)} setp.lt.u32 %p0, %t, 16; lop3.{name}.b32 %r0|%p1, %r0, %r1, 1, 0x80, %p0;
        selp.b32 %r1, 1, 0, %p1; {store("x", 0, 3)}"""
    got, bits = Kernel(body, x=WORDS).run(shell)["x"], WORDS[:, 0] & WORDS[:, 1] & 1
    np.testing.assert_array_equal(got[:, :2].T, [bits, combine(bits, np.arange(32) < 16)])


def test_bulk_zeros(shell):
    body = f"""mad.lo.u32 %r9, %t, 4, %s; st.shared.b32 [%r9], 7; bar.sync 0; @%first st.bulk.weak.shared::cta [%s+8], 64, 0;
        bar.sync 0; ld.shared.b32 %r0, [%r9]; {store("x", 0)}"""
    got = Kernel(body, "sm_100", shared=128, x=np.ones(32, np.uint32)).run(shell)["x"]
    np.testing.assert_array_equal(got, [7] * 2 + [0] * 16 + [7] * 14)


def test_hints_keep_memory_and_a_discard_spoils_one_line(shell):
    body = """createpolicy.range.global.L2::evict_last.L2::evict_first.b64 %d0, [%x], 128, 256; createpolicy.cvt.L2.b64 %d1, %d0;
        applypriority.global.L2::evict_normal [%x], 128; @%first discard.global.L2 [%x+128], 128;"""
    got = Kernel(body, x=np.zeros((3, 32), np.uint32)).run(shell, "--device", "emulator")["x"]
    assert got[1].all() and not got[::2].any()


def test_a_shuffle_from_outside_its_members_gives_no_usable_value(shell):
    body = f"setp.ge.u32 %p0, %t, 16; @%p0 ret; shfl.sync.down.b32 %r0, %t, 8, 31, 0xFFFF; {store('x', 0)}"
    got = Kernel(body, x=np.zeros(32, np.uint32)).run(shell, "--device", "emulator")["x"]
    np.testing.assert_array_equal(got[:16], [*range(8, 16), *[0xCDCDCDCD] * 8])


def test_local_memory_beyond_the_limit_is_refused(shell):
    kernel = Kernel(".local .b8 big[500000];", "sm_90", 1024, grid=2, directives=".reqnctapercluster 2")
    assert "the limit is 512 MiB" in kernel.fault(shell)


def test_variables_beyond_the_limit_are_refused(shell):
    header = "".join(f".global .b8 big{i}[100000000];" for i in range(3))
    assert "too large together: the limit is 256 MiB" in Kernel("", header=header).fault(shell)


def test_more_copies_in_flight_than_are_kept_still_arrive(shell):
    body = f"""mov.u32 %r0, 0; again: cp.async.cg.shared.global [%s], [%x], 16; add.u32 %r0, %r0, 1;
        setp.lt.u32 %p0, %r0, 100000; @%p0 bra again; cp.async.wait_all; ld.shared.b32 %r0, [%s+4]; {store("x", 0)}"""
    assert Kernel(body, threads=1, shared=16, x=WORDS).run(shell, "--no-checks")["x"][0, 0] == WORDS[0, 1]
