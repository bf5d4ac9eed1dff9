"""No PTX makes the emulator take memory or time without bound, and a refusal names the limit."""

import numpy as np

from handwritten import Kernel, store
from test_emulator_faults import X

WORDS = np.arange(4, dtype=np.uint32).reshape(1, 4)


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


def test_a_module_beyond_the_limit_is_refused(shell):
    assert "loading it takes is 512 MiB" in Kernel("{a:}" * 2000000).fault(shell)


def test_what_the_checks_remember_is_limited(shell):
    """Each mbarrier of the largest cluster has two long clocks."""
    body = """.local .b8 big[31000]; mad.lo.u32 %r0, %t, 8, %s; setp.lt.u32 %p0, %t, 160;
        @%p0 mbarrier.init.shared.b64 [%r0], 1;"""
    kernel = Kernel(body, "sm_90", 1024, 2048, grid=16, directives=".reqnctapercluster 16")
    assert "memory limit: emulating and checking this takes more than 768 MiB" in kernel.fault(shell)


def test_the_history_of_releases_is_limited(shell):
    """Each release of the largest cluster leaves a long clock."""
    body = """mov.u32 %r0, 0; again: @%first atom.acq_rel.gpu.global.add.u32 %r0, [%x], 1; shfl.sync.idx.b32 %r0, %r0, 0, 31, -1;
        setp.lt.and.u32 %p0, %r0, 80000, %first_warp; @%p0 bra again;"""
    kernel = Kernel(body, "sm_90", 1024, grid=16, directives=".reqnctapercluster 16", x=X)
    assert "releases and acquires take more than 2048 MiB" in kernel.fault(shell)
    kernel.run(shell, "--waive", "global-races")


def test_only_so_many_blocks_wait_at_once(shell):
    body = """.local .b8 big[500000]; @%first red.global.add.u32 [%x], 1;
        spin: ld.volatile.global.u32 %r0, [%x]; setp.lt.u32 %p0, %r0, 40; @%p0 bra spin;"""
    assert "only 512 MiB of blocks" in Kernel(body, grid=40, x=X).fault(shell, "--max-steps", 100000)


def test_waits_that_time_out_count_towards_the_step_limit(shell):
    body = """mov.u32 %r2, 0; again: mov.u32 %r1, 0;
        poll: ld.volatile.global.u32 %r0, [%x]; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 1000; @%p0 bra poll;
        st.volatile.global.u32 [%x+4], 1; add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, 100; @%p0 bra again;"""
    assert "step limit" in Kernel(body, x=X).fault(shell, "--max-steps", 100000)


def test_the_step_limit_does_not_wait_for_the_other_warps(shell):
    assert "step limit" in Kernel("again: @%first_warp bra again; trap;", threads=64).fault(shell, "--max-steps", 1000)


def test_a_block_writes_only_so_many_tensor_maps(shell):
    body = """mov.u32 %r0, 0; again: mad.wide.u32 %d0, %r0, 128, %x; tensormap.replace.tile.rank.global.b1024.b32 [%d0], 1;
        add.u32 %r0, %r0, 1; setp.le.u32 %p0, %r0, 16384; @%p0 bra again;"""
    assert "more than 16384 tensor maps" in Kernel(body, "sm_90a", 1, x=np.zeros((16385, 128), np.uint8)).fault(shell)


def test_printf_takes_32_arguments(shell):
    text = list(b"%d" * 33 + b"\0")
    header = f""".extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 values);
        .global .b8 format[{len(text)}] = {{{", ".join(map(str, text))}}};"""
    body = """cvta.global.u64 %d0, format; .param .b64 a; .param .b64 b; .param .b32 c;
        st.param.b64 [a], %d0; st.param.b64 [b], %x; call (c), vprintf, (a, b);"""
    assert Kernel(body, threads=1, header=header, x=X).run(shell, "--device", "emulator")["stdout"] == "0" * 32 + "%d"
