"""Instructions and syntax that compilers seldom emit but inline assembly may hold."""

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


def test_short_rows_of_an_initializer_end_in_zeros(shell):
    header = ".const .u32 table[3][2] = {{1}, {2, 3}}; .const .u32 open[][3] = {{4}, {5}};"
    places = [f"{name}+{4 * i}" for name in ("table", "open") for i in range(6)]
    body = "".join(f"ld.const.u32 %r{i}, [{place}];" for i, place in enumerate(places)) + store("x", 0, 12)
    got = Kernel(body, threads=1, header=header, x=np.ones(12, np.uint32)).run(shell)["x"]
    assert got.tolist() == [1, 0, 2, 3, 0, 0, 4, 0, 0, 5, 0, 0]


def test_decimal_numbers_are_rounded_once(shell):
    numbers = ["9007199254740993.00001", "0.1", "12.5e-1", "1.E+2", "0.0e9999"]
    body = "".join(f"mov.f64 %d{i}, {number};" for i, number in enumerate(numbers)) + store("x", 0, len(numbers), 64)
    assert Kernel(body, threads=1, x=np.ones(len(numbers))).run(shell)["x"].tolist() == list(map(float, numbers))


def test_isspacep_tells_every_window_apart(shell):
    spaces = ["const", "global", "local", "param", "shared", "shared::cluster"]
    addresses = {
        "cvta.const.u64 %d0, fixed;": ["const"],
        "mov.u64 %d0, %x;": ["global"],
        "cvta.local.u64 %d0, cell;": ["local"],
        "cvta.param.u64 %d0, x_;": ["global", "param"],
        "cvta.shared.u64 %d0, smem;": ["shared", "shared::cluster"],
        "xor.b32 %r99, %r98, 1; mapa.u64 %d0, %d0, %r99;": ["shared::cluster"],
    }
    pairs = [(address, space) for address in addresses for space in spaces]
    body = ".const .b32 fixed; .local .b32 cell; mov.u32 %r98, %cluster_ctarank;"
    body += "".join(
        f"{address} isspacep.{space} %p0, %d0; selp.b32 %r{i}, 1, 0, %p0;" for i, (address, space) in enumerate(pairs)
    )
    x = np.zeros(len(pairs), np.uint32)
    kernel = Kernel(body + store("x", 0, len(x)), "sm_90", 1, 16, grid=2, directives=".reqnctapercluster 2", x=x)
    assert kernel.run(shell)["x"].tolist() == [space in addresses[address] for address, space in pairs]
