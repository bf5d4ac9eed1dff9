"""Each kind of fault is found under every schedule, and the same kernel passes once it is put right."""

import numpy as np
import pytest

from handwritten import Kernel, check_fault, choose, wait

X = np.zeros(4096, np.uint8)
ADDRESSES = "mad.lo.u32 %r9, %t, 16, %s; xor.b32 %r8, %r9, 512; xor.b32 %r7, %r9, 16; mad.wide.u32 %d9, %t, 16, %x;\n"
WRITE, READ = "st.shared.v4.b32 [%r9], {%t, %t, %t, %t};", "ld.shared.b32 %r1, [%r9];"
READ_OTHER_WARP, READ_OTHER_LANE = "ld.shared.b32 %r1, [%r8];", "ld.shared.b32 %r1, [%r7];"
COPY = "cp.async.cg.shared.global [%r9], [%d9], 16;"
INIT = "@%first mbarrier.init.shared.b64 [%s+4096], 1;"
EXPECT = "@%first mbarrier.arrive.expect_tx.shared.b64 _, [%s+4096], 2048;"
BULK_LOAD = "@%first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%s], [%x], 2048, [%s+4096];"
BULK_STORE = "@%first cp.async.bulk.global.shared::cta.bulk_group [%x], [%s], 2048; cp.async.bulk.commit_group;"
WAIT, PUBLISH = wait("%s+4096"), "fence.proxy.async; bar.sync 0;"
DESCRIPTOR = "shr.u32 %r6, %s, 4; cvt.u64.u32 %d0, %r6; or.b64 %d0, %d0, 0x1000080000;"
WGMMA = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, %d0, %d0, 0, 1, 1, 0, 0;"
WGMMA_FENCE, WGMMA_COMMIT, WGMMA_WAIT = (
    f"wgmma.{x};" for x in ("fence.sync.aligned", "commit_group.sync.aligned", "wait_group.sync.aligned 0")
)
START_WGMMA = f"{DESCRIPTOR} {WGMMA_FENCE} {WGMMA} {WGMMA_COMMIT}"
ALLOC = f"""@%first_warp tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s+4104], 32; {INIT} {WRITE} {PUBLISH}
    ld.shared.b32 %r10, [%s+4104]; and.b32 %r11, %t, 96; mad.lo.u32 %r11, %r11, 65536, %r10;
    {DESCRIPTOR} or.b64 %d0, %d0, 0x400000000000; mov.pred %p0, 0; mov.b32 %r12, 0x04020010;"""
FREE = "bar.sync 0; @%first_warp tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r10, 32;"
MMA = "@%first tcgen05.mma.cta_group::1.kind::f16 [%r10], %d0, %d0, %r12, %p0;"
COMMIT = "@%first tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%s+4096];"
CELL_LOAD, CELL_STORE = (
    "tcgen05.ld.sync.aligned.16x64b.x1.b32 {%r1}, [%r11];",
    "tcgen05.st.sync.aligned.32x32b.x2.b32 [%r11], {%t, %t};",
)
WAIT_LD, WAIT_ST = "tcgen05.wait::ld.sync.aligned;", "tcgen05.wait::st.sync.aligned;"
BEFORE, AFTER = "tcgen05.fence::before_thread_sync;", "tcgen05.fence::after_thread_sync;"
FIELDS = ["global_address.global.b1024.b64 [%x], %d8", "box_dim.global.b1024.b32 [%x], 0, 16",
          "global_dim.global.b1024.b32 [%x], 0, 16", "element_stride.global.b1024.b32 [%x], 0, 1"]  # fmt: skip
MAKE_MAP = "add.u64 %d8, %x, 128;" + " ".join(f"@%first tensormap.replace.tile.{field};" for field in FIELDS)
RELEASE_MAP, ACQUIRE_MAP = "fence.proxy.tensormap::generic.release.gpu;", "fence.proxy.tensormap::generic.acquire.gpu [%x], 128;"
USE_MAP = f"""{INIT} bar.sync 0; {EXPECT.replace("2048", "16")}
    @%first cp.async.bulk.tensor.1d.shared::cta.global.mbarrier::complete_tx::bytes [%s], [%x, {{0}}], [%s+4096]; {WAIT}"""
HALF_WGMMA = WGMMA.replace("f32", "f16").replace(", %r2, %r3", "")
REPACK = "mov.b32 {%h0, %h1}, %r0; mov.b32 %r4, {%h0, %h1};"
CELL_COPY = "@%first tcgen05.cp.cta_group::1.32x128b.warpx4 [%r10], %d0;"
WIDE_READ = "ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [%r9];"
UNFINISHED = "unfinished asynchronous operation"

FAULTS = {
    "global bounds": ("ld.global.b32 %r1, [%x+«4096¦4092»];", "out of bounds: this reads 4 bytes at offset 4096 of x.npy"),
    "global bounds below": ("st.global.b8 [%x+«-1¦0»], 7;", "at offset -1 of x.npy"),
    "null": ("mov.u64 %d0, «0¦%x»; ld.b32 %r1, [%d0];", "in no buffer"),
    "shared bounds": ("st.shared.b32 [%s+«4112¦4108»], 0;", "at offset 4112 of shared memory"),
    "local bounds": (".local .b32 cell; st.local.b32 [cell+«4¦0»], 0;", "of local memory"),
    "parameter bounds": ("mov.u64 %d0, x_; ld.param.b32 %r1, [%d0+«8¦4»];", "of parameter memory"),
    "constant bounds": (".const .b32 fixed = 1; ld.const.b32 %r1, [fixed+«4¦0»];", "at offset 4 of fixed"),
    "global alignment": ("ld.global.v2.b32 {%r1, %r2}, [%x+«4¦8»];", "misaligned: global"),
    "shared alignment": ("st.shared.b32 [%r9+«2¦4»], 0;", "misaligned: shared"),
    "copy alignment": ("cp.async.ca.shared.global [%r9], [%d9+«4¦8»], 8; cp.async.wait_all;", "misaligned: global"),
    "unwritten": (f"st.shared.b«16¦32» [%r9], 0; {READ}", "unwritten memory: this reads byte"),
    "unused bytes unwritten": (
        f'st.shared.b32 [%r9], 0; st.shared.b32 [%r9+8], 0; .pragma "used_bytes_mask «0xf1f¦0xf0f»"; {WIDE_READ}', "unwritten"),
    "unused bytes racing": (
        f'{WRITE} bar.sync 0; st.shared.b32 [%r8+12], 999; .pragma "used_bytes_mask «8191¦4095»"; {WIDE_READ}', "data race"),
    "a mask is for one load": (
        f'st.shared.b32 [%r9], 0; .pragma "used_bytes_mask 15"; {WIDE_READ} «{WIDE_READ}¦»', "unwritten"),
    "a masked load is still aligned": (
        f'{WRITE} .pragma "used_bytes_mask 15"; {WIDE_READ.replace("%r9", "%r9+«4¦0»")}', "misaligned"),
    "read after write": (f"{WRITE} «bar.sync 0;» {READ_OTHER_WARP}", ("data race", "unwritten memory")),
    "write after read": (f"{WRITE} bar.sync 0; {READ_OTHER_WARP} «bar.sync 0;» st.shared.b32 [%r9], 999;", "data race"),
    "write after a read and many more": (
        f"{WRITE} bar.sync 0; {READ_OTHER_WARP} {READ * 300} «bar.sync 0;» st.shared.b32 [%r9], 999;", "data race"),
    "write after another lane's read": (
        f"{WRITE} bar.sync 0; {READ_OTHER_LANE} «bar.warp.sync -1;» st.shared.b32 [%r9], 999;", "data race"),
    "copy after read": (f"{WRITE} bar.sync 0; {READ_OTHER_WARP} «bar.sync 0;» {COPY} cp.async.wait_all;", "data race"),
    "read again after a write": (
        f"{WRITE} bar.sync 0; {READ_OTHER_LANE} bar.sync 0; {WRITE} «bar.warp.sync -1;» {READ_OTHER_LANE}", "data race"),
    "write after write": ("st.shared.b32 [%s], «%t¦7»;", "data race"),
    "race within a warp": (f"{WRITE} «bar.warp.sync -1;» {READ_OTHER_LANE}", "data race"),
    "a fence is no barrier": (
        f"{WRITE} bar.sync 0; {READ_OTHER_WARP} «fence.sc.cta¦bar.sync 0»; st.shared.b32 [%r9], 999;", "data race"),
    "atomic and plain": (f"{WRITE} bar.sync 0; red.shared.add.u32 [%s], 1; «bar.sync 0;» ld.shared.b32 %r1, [%s];", "data race"),
    "replicated load": (
        "ld.global.b32 %r1, [%x]; add.u32 %r1, %r1, 1; «bar.sync 0;» @%first st.global.b32 [%x], %r1;", "data race"),
    "copy not awaited": (f"{COPY} cp.async.commit_group; cp.async.wait_group «1¦0»; {READ}", UNFINISHED),
    "copy not committed": (f"{COPY} «cp.async.commit_group;» cp.async.wait_group 0; {READ}", UNFINISHED),
    "another lane's copy": (f"{COPY} cp.async.wait_all; «bar.warp.sync -1;» {READ_OTHER_LANE}", "data race"),
    "copy outlives the block": (f"{COPY} «cp.async.wait_all;»", "the block ends without waiting"),
    "copy overwritten": (f"{COPY} «cp.async.wait_all;» {WRITE}", UNFINISHED),
    "copy's source overwritten": (f"{COPY} «cp.async.wait_all;» st.global.b32 [%d9], 1;", "of x.npy, which PTX line"),
    "bulk load's source overwritten": (
        f"{INIT} bar.sync 0; {EXPECT} {BULK_LOAD} bar.sync 0; «{WAIT}» st.global.b32 [%d9], 1; {WAIT}", UNFINISHED),
    "bulk store's result read early": (
        f"{WRITE} {PUBLISH} {BULK_STORE} cp.async.bulk.wait_group«.read¦» 0; bar.sync 0; ld.global.b32 %r1, [%d9];", UNFINISHED),
    "bulk load not awaited": (f"{INIT} bar.sync 0; {EXPECT} {BULK_LOAD} bar.sync 0; «{WAIT}» {READ}", UNFINISHED),
    "bulk load outlives the block": (f"{INIT} bar.sync 0; {EXPECT} {BULK_LOAD} «{WAIT}»", "the block ends without waiting"),
    "bulk store outlives the block": (f"{WRITE} {PUBLISH} {BULK_STORE} «cp.async.bulk.wait_group.read 0;»", "the block ends"),
    "bulk store's input overwritten": (
        f"{WRITE} {PUBLISH} {BULK_STORE} «cp.async.bulk.wait_group.read 0;» bar.sync 0; st.shared.b32 [%r9], 999;", UNFINISHED),
    "bulk store awaited by another thread": (
        f"{WRITE} {PUBLISH} {BULK_STORE.replace('; cp', '; @«!¦»%first cp')} cp.async.bulk.wait_group 0;",
        "the block ends without waiting"),
    "fence before a bulk store": (
        f"{WRITE} «fence.proxy.async;» bar.sync 0; {BULK_STORE} cp.async.bulk.wait_group 0;", "missing fence.proxy.async"),
    "fence too early": (
        f"«fence.proxy.async; {WRITE}¦{WRITE} fence.proxy.async;» bar.sync 0; {START_WGMMA} {WGMMA_WAIT}",
        "missing fence.proxy.async"),
    "fence after cp.async": (
        f"{COPY} cp.async.wait_all; bar.sync 0; «fence.proxy.async;» {START_WGMMA} {WGMMA_WAIT}", "missing fence.proxy.async"),
    "fence before a bulk load": (
        f"{INIT} {WRITE} {PUBLISH} {READ} «fence.proxy.async;» bar.sync 0; {EXPECT} {BULK_LOAD} {WAIT}",
        "missing fence.proxy.async"),
    "map not released": (f"{MAKE_MAP} «{RELEASE_MAP}» {ACQUIRE_MAP} {USE_MAP}", "tensormap::generic.release"),
    "map not acquired": (f"{MAKE_MAP} {RELEASE_MAP} «{ACQUIRE_MAP}» {USE_MAP}", "tensormap::generic.acquire"),
    "map copied too soon": (
        f"{WRITE} «bar.warp.sync -1;» @%first_warp tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu"
        ".sync.aligned [%x], [%s], 128;", "data race"),
    "no map": (f"«{MAKE_MAP}» {RELEASE_MAP} {ACQUIRE_MAP} {USE_MAP}", "bad tensor map"),
    "mbarrier not published": (f"{INIT} «bar.sync 0;» {EXPECT} {BULK_LOAD} {WAIT}", ("data race", "no mbarrier is initialised")),
    "mbarrier not invalidated": (
        f"{INIT} «@%first mbarrier.inval.shared.b64 [%s+4096];» {INIT.replace('mbarrier.init', 'st')}", "missing mbarrier.inval"),
    "mbarrier initialised twice": (f"{INIT} «@%first mbarrier.inval.shared.b64 [%s+4096];» {INIT}", "missing mbarrier.inval"),
    "too few bytes": (f"{INIT} bar.sync 0; {EXPECT.replace('2048', '«1024¦2048»')} {BULK_LOAD} {WAIT}", "deadlock"),
    "phase may be missed": (
        f"{INIT} bar.sync 0; {EXPECT} {BULK_LOAD} {WAIT} «bar.sync 0;» {EXPECT} {BULK_LOAD} {wait('%s+4096', 1)}",
        ("data race", "deadlock")),
    "parity of more than a bit": (f"{INIT} bar.sync 0; mov.u32 %r1, «-1¦1»; {wait('%s+4096', '%r1')}", "parity is 0 or 1"),
    "accumulator read early under another name": (
        f"{WRITE} {PUBLISH} {START_WGMMA.replace(WGMMA, HALF_WGMMA)} {REPACK} «{WGMMA_WAIT}» neg.f16x2 %r5, %r4; {WGMMA_WAIT}",
        UNFINISHED),
    "accumulator overwritten by a move": (f"{WRITE} {PUBLISH} {START_WGMMA} «{WGMMA_WAIT}» mov.b32 %r0, 0;", UNFINISHED),
    "base offset without a swizzle": (
        f"{WRITE} {PUBLISH} {START_WGMMA.replace('0x1000080000', '«0x2001000080000¦0x1000080000»')} {WGMMA_WAIT}",
        "needs a swizzle"),
    "setmaxnreg twice": (
        "setmaxnreg.dec.sync.aligned.u32 40; «bar.sync 0;» setmaxnreg.dec.sync.aligned.u32 32;", "missing barrier"),
    "setmaxnreg in two places": (
        "«@%first_warp bra other;¦» setmaxnreg.dec.sync.aligned.u32 40; ret; other: setmaxnreg.dec.sync.aligned.u32 40;",
        "divergent warpgroup"),
    "accumulator read early": (f"{WRITE} {PUBLISH} {START_WGMMA} «{WGMMA_WAIT}» add.f32 %r4, %r0, %r1;", UNFINISHED),
    "wgmma's input overwritten": (
        f"{WRITE} {PUBLISH} {START_WGMMA} {WGMMA_WAIT} «bar.sync 0;» st.shared.b32 [%r9], 999;", "data race"),
    "wgmma.fence": (
        f"{WRITE} {PUBLISH} {START_WGMMA} {WGMMA_WAIT} neg.f32 %r0, %r0; «{WGMMA_FENCE}» {WGMMA}", "missing wgmma.fence"),
    "wgmma descriptor": (
        f"{WRITE} {PUBLISH} {START_WGMMA.replace('0x1000080000', '«0x401000080000¦0x1000080000»')}", "reserved bits"),
    "wgmma by one warp": (f"{WRITE} {PUBLISH} «@!%first_warp exit;¦» {START_WGMMA}", "divergent warpgroup"),
    "cells unwritten": (f"{ALLOC} «{CELL_STORE} {WAIT_ST}» {CELL_LOAD} {WAIT_LD} {FREE}", "unwritten memory: this reads lane"),
    "cell store not awaited": (f"{ALLOC} {CELL_STORE} «{WAIT_ST}» {CELL_LOAD} {WAIT_LD} {FREE}", UNFINISHED),
    "cell load not awaited": (f"{ALLOC} {CELL_STORE} {WAIT_ST} {CELL_LOAD} «{WAIT_LD}» {FREE}", UNFINISHED),
    "cells of another warp": (f"{ALLOC} {CELL_STORE.replace('%r11', '«%r10¦%r11»')} {WAIT_ST} {FREE}", "can reach lanes"),
    "cells not allocated": (f"{ALLOC} {CELL_STORE.replace('%r11', '%r11+«31¦30»')} {WAIT_ST} {FREE}", "not all allocated"),
    "mma not awaited": (f"{ALLOC} {MMA} {COMMIT} bar.sync 0; «{WAIT}» {AFTER} {CELL_LOAD} {WAIT_LD} {FREE}", UNFINISHED),
    "mma's input overwritten": (
        f"{ALLOC} {MMA} {COMMIT} bar.sync 0; «{WAIT}» st.shared.b32 [%r9], 999; {WAIT} {FREE}", UNFINISHED),
    "fence after the wait": (f"{ALLOC} {MMA} {COMMIT} {WAIT} «{AFTER}» {CELL_LOAD} {WAIT_LD} {FREE}", "after_thread_sync"),
    "fence before the barrier": (
        f"{ALLOC} {CELL_STORE} {WAIT_ST} «{BEFORE}» bar.sync 0; {AFTER} {MMA} {COMMIT} {WAIT} {FREE}", "before_thread_sync"),
    "copy over an mma's cells": (
        f"{ALLOC} @!%first bra on; {MMA} «{COMMIT} {WAIT} {AFTER}» {CELL_COPY} {COMMIT} {wait('%s+4096', '«0¦1»')} on: {FREE}",
        UNFINISHED),
    "fence before a bulk load over an allocation's result": (
        f"""@%first_warp tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s+4], 32; {INIT} bar.sync 0;
        ld.shared.b32 %r10, [%s+4]; «fence.proxy.async;» bar.sync 0; {EXPECT} {BULK_LOAD} {WAIT} {FREE}""",
        "missing fence.proxy.async"),
    "commit's address": (f"{ALLOC} cvt.u64.u32 %d1, %s; «cvta.shared.u64 %d1, %d1;» "
                         f"{COMMIT.replace('.shared::cluster', '').replace('%s', '%d1')} {WAIT} {FREE}",
                         "is not in shared memory"),
    "disabled lanes' columns": (
        f"{ALLOC} mov.b32 %r0, -1; {MMA.replace('%r10', '%r10+«600¦0»').replace('%p0', '{%r0, %r0, %r0, %r0}, %p0')}"
        f"{COMMIT} {WAIT} {FREE}",
        "are not all allocated"),
    "instruction descriptor": (f"{ALLOC} «or.b32 %r12, %r12, 64;¦» {MMA} {COMMIT} {WAIT} {FREE}", "bad instruction descriptor"),
    "left allocated": (f"{ALLOC} «{FREE}»", "tensor memory left allocated"),
    "barrier under a guard": ("«@%first¦» bar.sync 0;", "divergent barrier"),
    "barriers in two branches": ("@%first«¦_warp» bra other; bar.sync 0, 128; ret; other: bar.sync 0, 128;", "divergent barrier"),
    "warps at different barriers": (
        "@%first_warp bra other; bar«¦rier».sync 0; ret; other: bar«¦rier».sync 0;", "divergent barrier"),
    "shuffle by too few": (
        "and.b32 %r0, %t, 31; setp.eq.u32 %p0, %r0, 0; @%p0 bra skip; shfl.sync.idx.b32 %r1, %t, 1, 31, «-1¦-2»;"
        "skip: bar.sync 0;", "divergent"),
    "reduction by some warps": (
        "@%first_warp bra other; «barrier.sync 0, 128¦barrier.red.or.pred %p0, 0, 128, %first»; ret;"
        "other: barrier.red.or.pred %p0, 0, 128, %first;", "only some warps reduce"),
    "arrival without a count": ("mov.u32 %r0, «0¦128»; bar.arrive 1, %r0;", "no barrier 1 for 0 threads"),
    "barrier never full": ("bar.sync 1, «160¦128»;", "deadlock"),
    "mbarrier never full": (f"{INIT} bar.sync 0; «@%first mbarrier.arrive.shared.b64 _, [%s+4096];» {WAIT}", "deadlock"),
    "trap": ("setp.eq.u32 %p0, %t, «77¦777»; @%p0 trap;", "thread (77, 0, 0)"),
}  # fmt: skip
WAIVED = {
    "cp-async-proxy-fence": "fence after cp.async", "tcgen05-fence": "fence before the barrier",
    "commit-address": "commit's address", "unwritten-tcgen05-ld": "cells unwritten", "tensormap-warp-sync": "map copied too soon",
    "overwrite-proxy-fence": "fence before a bulk load", "replicated-loads": "replicated load",
    "phase-parity": "parity of more than a bit", "setmaxnreg-by-warp": "setmaxnreg in two places",
    "tcgen05-order": "copy over an mma's cells", "exit-during-store": "bulk store outlives the block",
}  # fmt: skip


def variant(name, sound):
    body = choose(FAULTS[name][0], sound)
    return Kernel(ADDRESSES + body, "sm_100a" if "tcgen05" in body else "sm_90a", 128, 4112, x=X)


@pytest.mark.parametrize("name", FAULTS)
def test_fault(shell, name):
    check_fault(shell, variant(name, False), variant(name, True), FAULTS[name][1])


@pytest.mark.parametrize("waiver", WAIVED)
def test_a_waiver_lifts_only_its_own_rule(shell, waiver):
    kernel = variant(WAIVED[waiver], False)
    kernel.run(shell, "--waive", waiver)
    kernel.fault(shell, "--waive", ",".join(other for other in WAIVED if other != waiver))


def test_what_the_waivers_leave(shell):
    variant("setmaxnreg twice", False).run(shell, "--waive", "setmaxnreg-by-warp")
    unlike = variant("setmaxnreg in two places", False)
    unlike.text = unlike.text.replace(" 40;", " 48;", 1)
    assert "divergent warpgroup" in unlike.fault(shell, "--waive", "all")
    for name in ("bulk load outlives the block", "copy outlives the block", "mma not awaited"):
        assert UNFINISHED in variant(name, False).fault(shell, "--waive", "all")


@pytest.mark.parametrize("waiver", WAIVED)
def test_gluon_is_forgiven_only_what_its_compiler_does(shell, waiver):
    kernel = variant(WAIVED[waiver], False)
    kernel.text += "// [ %rd1 + 0 ]\n"
    kernel.run(shell, "--waive", "default")
    if waiver in ("cp-async-proxy-fence", "overwrite-proxy-fence", "unwritten-tcgen05-ld"):
        kernel.fault(shell, "--waive", "gluon")
    else:
        kernel.run(shell, "--waive", "gluon")


def test_the_waiver_for_an_allocation_covers_one_word(shell):
    kernel = variant("fence before a bulk load over an allocation's result", False)
    kernel.run(shell, "--waive", "alloc-proxy-fence")
    kernel.text = kernel.text.replace("ld.shared.b32 %r10,", "st.shared.b32 [%s+8], 0; ld.shared.b32 %r10,")
    assert "writes byte 8 of shared memory" in kernel.fault(shell, "--waive", "alloc-proxy-fence")


def test_unused_bytes_may_lie_past_the_end(shell):
    body = '.pragma "used_bytes_mask 0xff0"; ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%x]; st.global.v2.b32 [%x], {%r2, %r1};'
    np.testing.assert_array_equal(Kernel(body, threads=1, x=np.uint32([5, 6, 7])).run(shell)["x"], [7, 6, 7])
    assert "out of bounds" in Kernel(body, threads=1, x=np.uint32([5, 6])).fault(shell)


def test_only_tritons_ptx_gets_waivers(shell):
    kernel = variant("fence after cp.async", False)
    words = [word for word in kernel.command(shell, ()) if word not in ("--waive", "none")]
    assert "missing fence.proxy.async" in shell.fails(*words)
    for text in kernel.text + "\n.extern .shared .align 16 .b8 global_smem[];\n", kernel.text.replace("[%d9]", "[ %d9 + 0 ]"):
        shell.write("k.ptx", text)
        shell.ok(*words)
        shell.write("k.ptx", "// Generated by dotptx\n" + text)
        assert "missing fence.proxy.async" in shell.fails(*words)


def test_report_names_both_accesses_and_the_lowest_block(shell):
    body = f"""mov.u32 %r0, %ctaid.x; setp.lt.u32 %p0, %r0, 5; @%p0 ret; {ADDRESSES}
        .loc 1 12 4
        {WRITE}
        .loc 1 14 8
        {READ_OTHER_LANE}"""
    kernel = Kernel(body, header='.file 1 "mod\\303\\250le.py"', shared=512, grid=40, x=X)
    write, read = kernel.line_of(WRITE), kernel.line_of(READ_OTHER_LANE)
    assert kernel.fault(shell, "--threads", 4).splitlines() == [
        f"k.ptx:{read}:9: error: data race: this reads byte 16 of shared memory, which PTX line {write} writes",
        f"k.ptx:{read}:9: note: in block (5, 0, 0), thread (0, 0, 0): ld.shared.b32, from modèle.py:14:8",
        f"k.ptx:{write}:9: note: the earlier access, by thread 1: st.shared.v4.b32, from modèle.py:12:4",
    ]


def test_no_checks_still_guards_the_bounds(shell):
    variant("race within a warp", False).run(shell, "--no-checks")
    assert "out of bounds" in variant("shared bounds", False).fault(shell, "--no-checks")


def test_step_limit_can_be_raised(shell):
    kernel = Kernel("mov.u32 %r0, 0; again: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 20000; @%p0 bra again;")
    assert "--max-steps raises the limit" in kernel.fault(shell, "--max-steps", 50000)
    kernel.run(shell, "--max-steps", 70000)


@pytest.mark.parametrize(
    "body",
    [
        "again: bra again;",
        "again: ld.volatile.global.b32 %r0, [%x]; bra again;",
        "@%first bra out; again: bra again; out:",  # Every turn ends as the lanes branch.
    ],
)
def test_endless_kernels_stop(shell, body):
    assert "step limit" in Kernel(body, grid=5, x=X).fault(shell, "--max-steps", 100000)
