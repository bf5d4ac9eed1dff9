"""Warps with different jobs, clusters, and pairs of blocks: right answers, and each fault under every schedule."""

import numpy as np
import pytest

from handwritten import SCHEDULES, Kernel, check_fault, choose, decode, encode, load, store, vector, wait
from test_emulator_matrix import B_START, CODES, MBARRIER, SHARED_BYTES, fill_shared, in_slots, small, tensor_descriptor

X = np.arange(2048, dtype=np.uint32)
SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
# %r20 is the rank and %r21 the peer's; %r22 is the peer's shared memory; %r9 and %r8 are the thread's word in each.
PLACES = """mov.u32 %r20, %cluster_ctarank; xor.b32 %r21, %r20, 1; mapa.shared::cluster.u32 %r22, %s, %r21;
    mad.lo.u32 %r9, %t, 4, %s; mad.lo.u32 %r8, %t, 4, %r22; setp.eq.u32 %p5, %r20, 0; and.pred %p6, %p5, %first;
    mov.u32 %r23, %ctaid.x; mad.lo.u32 %r23, %r23, 128, %t; mad.wide.u32 %d9, %r23, 4, %y;\n"""
FULL, EMPTY, PEER_EMPTY = "%s+4096", "%s+4104", "%r22+4104"
UNFINISHED = "unfinished asynchronous operation"


def init(mbarrier, count):
    return f"@%first mbarrier.init.shared.b64 [{mbarrier}], {count};"


def expect(mbarrier, size, guard="%first"):
    return f"@{guard} mbarrier.arrive.expect_tx.shared.b64 _, [{mbarrier}], {size};"


def pair(body, target="sm_90a", grid=4):
    return Kernel(PLACES + body, target, 128, 4128, grid=grid, directives=".reqnctapercluster 2", x=X, y=np.zeros(512, np.uint32))


# ---- Warps with different jobs.

ROLES = "setp.lt.u32 %p0, %t, 128; @%p0 bra producer;"
DEC, INC = "setmaxnreg.dec.sync.aligned.u32", "setmaxnreg.inc.sync.aligned.u32"


def ring(produce, full_count, release="bar.warp.sync -1; @%p1 mbarrier.arrive.shared.b64 _, [%s+4104];"):
    """One warp fills a slot four times, and a warpgroup sums it. Only mbarriers order them; three warps leave at once."""
    return f"""{init(FULL, full_count)} {init(EMPTY, 4)} bar.sync 0; mov.u32 %r0, 0; mov.u32 %r5, 0; and.b32 %r4, %t, 31;
        setp.eq.u32 %p1, %r4, 0; mad.lo.u32 %r9, %r4, 16, %s; {ROLES}
        {INC} 216;
        take: and.b32 %r1, %r0, 1; {wait(FULL, "%r1")} ld.shared.b32 %r2, [%r9]; add.u32 %r5, %r5, %r2; {release}
        add.u32 %r0, %r0, 1; setp.lt.u32 %p2, %r0, 4; @%p2 bra take; {store("y", 5)} ret;
        producer: {DEC} 40; @!%first_warp ret; mad.wide.u32 %d0, %t, 16, %x;
        give: not.b32 %r1, %r0; and.b32 %r1, %r1, 1; {produce} add.u64 %d0, %d0, 512;
        add.u32 %r0, %r0, 1; setp.lt.u32 %p2, %r0, 4; @%p2 bra give;"""


COPY, SLOT_IS_FREE = "cp.async.cg.shared.global [%r9], [%d0], 16;", wait(EMPTY, "%r1")
ARRIVE = f"cp.async.mbarrier.arrive.noinc.shared.b64 [{FULL}];"
BULK = f"""bar.warp.sync -1; {expect(FULL, 512)} createpolicy.fractional.L2::evict_first.b64 %d1;
    @%first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint [%s], [%d0], 512, [{FULL}], %d1;"""
RINGS = {
    "no wait for the slot": (ring(f"«{SLOT_IS_FREE}» {COPY} {ARRIVE}", 32), (UNFINISHED, "data race")),
    "arrival before the copy": (
        ring(f"{SLOT_IS_FREE} {COPY} «¦{ARRIVE.replace('.noinc', '')}» mbarrier.arrive.shared.b64 _, [{FULL}];", 32), UNFINISHED),
    "release by one lane alone": (
        ring(f"{SLOT_IS_FREE} {COPY} {ARRIVE}", 32, f"«@%p1 mbarrier.arrive.shared.b64 _, [{EMPTY}]; ld.shared.b32 %r2, [%r9];¦"
             f"bar.warp.sync -1; @%p1 mbarrier.arrive.shared.b64 _, [{EMPTY}];»"), (UNFINISHED, "data race")),
    "no proxy fence": (ring(f"{SLOT_IS_FREE} «fence.proxy.async;» {BULK}", 1), "missing fence.proxy.async"),
}  # fmt: skip


def specialised(body):
    return Kernel(body, "sm_90a", 256, 4128, directives=".maxnreg 128", x=X, y=np.zeros(256, np.uint32))


@pytest.mark.parametrize("name", RINGS)
def test_ring(shell, name):
    body, expected = RINGS[name]
    got = check_fault(shell, specialised(choose(body, False)), specialised(choose(body, True)), expected)["y"]
    np.testing.assert_array_equal(got[128:], np.tile(X[:512].reshape(4, 32, 4)[:, :, 0].sum(0), 4))


WARP_FAULTS = {
    "pool too small": (f"{ROLES} {INC} «224¦216»; ret; producer: {DEC} 40;", "deadlock"),
    "exit frees no registers": (f"{ROLES} {INC} 136; ret; producer: «{DEC} 120;»", "deadlock"),
    "raised downwards": (f"{INC} «120¦128»;", "cannot raise it from 128 to 120"),
    "lowered upwards": (f"{DEC} «136¦128»;", "cannot lower it from 128 to 136"),
    "part of a warpgroup": (f"setp.lt.u32 %p0, %t, «96¦128»; @%p0 {DEC} 40;", "divergent warpgroup"),
    "twice in a row": (f"{DEC} 40; «bar.sync 0;» {INC} 128;", "missing barrier"),
    "arriving orders only what came before": (
        f"{ROLES} bar.sync 1, 256; ld.shared.b32 %r1, [%s]; ret; producer: @%first st.shared.b32 [%s], 1;"
        "«bar.arrive 1, 256; @%first st.shared.b32 [%s], 2;¦bar.arrive 1, 256;»", "data race"),
    "a counted barrier waits for warps that have left": (f"{ROLES} bar.sync 1«, 256¦»; producer:", "deadlock"),
}  # fmt: skip


@pytest.mark.parametrize("name", WARP_FAULTS)
def test_warp_fault(shell, name):
    body, expected = WARP_FAULTS[name]
    check_fault(shell, specialised(choose(body, False)), specialised(choose(body, True)), expected)


@pytest.mark.parametrize(("threads", "blocks", "registers"), [(384, 1, 168), (128, 3, 168), (256, 2, 128)])
def test_registers_at_entry_follow_from_the_directives(shell, threads, blocks, registers):
    """The figures are those that ptxas -v prints."""
    kernel = Kernel(f"{DEC} 256;", "sm_90a", threads, directives=f".minnctapersm {blocks}")
    assert f"from {registers} to 256" in kernel.fault(shell)


# ---- Clusters.


def test_special_registers(shell):
    names = [f"%{name}.{axis}" for name in ("clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid") for axis in "xy"]
    body = "".join(f"mov.u32 %r{i}, {name};" for i, name in enumerate([*names, "%cluster_ctarank", "%cluster_nctarank"]))
    body += f"""getctarank.shared::cluster.u32 %r10, %s; mov.pred %p0, %is_explicit_cluster; selp.u32 %r11, 1, 0, %p0;
        mov.u32 %r20, %ctaid.x; mov.u32 %r21, %ctaid.y; mad.lo.u32 %t, %r21, 4, %r20; {store("y", 0, 12)}"""
    directives = ".explicitcluster .reqnctapercluster 2, 3"
    got = Kernel(body, "sm_90", 1, grid="4,6", directives=directives, y=np.zeros((24, 12), np.uint32)).run(shell)["y"]
    ranks = [[x // 2, y // 3, 2, 2, x % 2, y % 3, 2, 3, x % 2 + y % 3 * 2] for y in range(6) for x in range(4)]
    np.testing.assert_array_equal(got, [[*row, 6, row[-1], 1] for row in ranks])


@pytest.mark.parametrize(
    ("directives", "grid", "message"),
    [(".reqnctapercluster 2", 3, "must be a multiple of the cluster's, 2"), (".explicitcluster", 2, "nothing gives the size"),
     (".reqnctapercluster 32", 32, "the limit is 16")],
)  # fmt: skip
def test_impossible_launches(shell, directives, grid, message):
    assert message in Kernel("", "sm_90", grid=grid, directives=directives).fault(shell)


def multicast(mask, mbarrier=FULL):
    """Each block fetches 256 bytes for both."""
    return f"""mad.lo.u32 %r1, %r20, 256, %s; mad.wide.u32 %d0, %r20, 256, %x; mov.b16 %h0, {mask};
        @%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
            [%r1], [%d0], 256, [{mbarrier}], %h0;"""


PUT, GET, KEEP = "st.shared.b32 [%r9], %r23;", "ld.shared::cluster.b32 %r2, [%r8];", "st.global.b32 [%d9], %r2;"
TAKE = f"ld.shared.b32 %r2, [%r9]; {KEEP}"
RELAXED = "barrier.cluster.arrive.relaxed; barrier.cluster.wait;"
TELL = f"mbarrier.arrive.release.cluster.shared::cluster.b64 _, [{PEER_EMPTY}];"
FIRST_TRIP = f"{init(FULL, 1)} {init(EMPTY, 128)} {SYNC} {expect(FULL, 512)} {multicast(3)} {wait(FULL)} {TAKE}"
PEERS, SHARED_X = np.arange(512) ^ 128, np.tile(X[:128], 4)
SIGNALS, PEER_FULL = "mbarrier::complete_tx::bytes", "%r22+4096"
READY = f"{init(FULL, 1)} {SYNC} {expect(FULL, 512)}"
SEND = f"st.async.shared::cluster.{SIGNALS}.b32 [%r8], %r23, [{PEER_FULL}];"
ADD = f"red.async.relaxed.cluster.shared::cluster.{SIGNALS}.add.u32 [%r8], %r23, [{PEER_FULL}];"
# Each block has its numbers in its second 512 bytes, and ones in its first.
STAGE = "st.shared.b32 [%r9], 1; st.shared.b32 [%r9+512], %r23;"
PASS_ON = f"@%first cp.async.bulk.shared::cluster.shared::cta.{SIGNALS} [%r22], [%s+512], 512, [{PEER_FULL}];"
ADD_ON = PASS_ON.replace("cp.", "cp.reduce.").replace(SIGNALS, f"{SIGNALS}.add.u32")
STORE_ALL = "mad.wide.u32 %d0, %r23, 4, %y; @%first cp.async.bulk.global.shared::cta.bulk_group [%d0], [%s], 512;"
STORE_ALL += "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
CLUSTER_FAULTS = {
    "store not awaited": (f"{PUT} {READY} {SEND} «{wait(FULL)}» {TAKE} {wait(FULL)}", (UNFINISHED, "data race"), PEERS),
    "store over what the peer reads": (
        f"{PUT} {READY} {TAKE} «{SYNC}» {SEND} {wait(FULL)} {TAKE}", (UNFINISHED, "data race"), PEERS),
    "store outlives the peer": (f"{READY} {SEND} «{wait(FULL)}»", "early exit", 0),
    "store signals its own block": (
        f"{READY} {SEND.replace(PEER_FULL, f'«{FULL}¦{PEER_FULL}»')} {wait(FULL)}", "cannot signal an mbarrier in", 0),
    "store is in the generic proxy": (
        f"{READY} {SEND} {wait(FULL)} «fence.proxy.async;» {STORE_ALL}", "missing fence.proxy.async", PEERS),
    "store of a vector": (
        f"""{READY} and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, «1¦0»; add.u32 %r1, %r23, 1;
        @%p0 {SEND.replace(".b32", ".v2.b32").replace("%r23", "{%r23, %r1}")} {wait(FULL)} {TAKE}""", "misaligned", PEERS),
    "reduction into nothing": (f"«{STAGE}» {READY} {ADD} {wait(FULL)} {TAKE}", "unwritten", PEERS + 1),
    "reduction in its own block": (
        f"{STAGE} {READY} «mov.u32 %r22, %s; mov.u32 %r8, %r9;¦» {ADD} {wait(FULL)}", "must be in another block", 0),
    "copy between blocks without a fence": (
        f"{STAGE} «fence.proxy.async;» {READY} {PASS_ON} {wait(FULL)} {TAKE} {SYNC}", "missing fence.proxy.async", PEERS),
    "copy between blocks outlives its source": (
        f"{STAGE} fence.proxy.async; {READY} {ADD_ON} {wait(FULL)} {TAKE} «{SYNC}»", UNFINISHED, PEERS + 1),
    "copy from the peer": (
        f"{STAGE} fence.proxy.async; {READY} {PASS_ON.replace('%s+512', '«%r22¦%s»+512')} {wait(FULL)} {SYNC}",
        "the block's own shared memory", 0),
    "relaxed barrier within a block": (
        f"{PUT} «{RELAXED}¦{SYNC}» ld.shared.b32 %r2, [%s];", ("data race", "unwritten"), 0),
    "relaxed barrier after a proxy fence": (
        f"{PUT} «fence.proxy.async¦fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster»; {RELAXED} {GET} "
        f"{KEEP} {SYNC}", "data race", PEERS),
    "block barrier for a cluster's": (f"{PUT} «{RELAXED} bar.sync 0;¦{SYNC}» {GET} {KEEP} {SYNC}", "data race", PEERS),
    "relaxed arrival": (f"{PUT} «fence.acq_rel.cluster;» {RELAXED} {GET} {KEEP} {SYNC}", "data race", PEERS),
    "between arrival and wait": (
        f"«¦{PUT}» barrier.cluster.arrive; «{PUT}¦» barrier.cluster.wait; {GET} {KEEP} {SYNC}",
        ("data race", "unwritten"), PEERS),
    "peer may have ended": (f"{PUT} {SYNC} {GET} {KEEP} «{SYNC}»", "early exit", PEERS),
    "peer may not have started": (
        f"«{RELAXED}» st.shared::cluster.b32 [%r8], %r23; {SYNC} {TAKE}", "may not have started", PEERS),
    "generic address": (
        f"""{SYNC} cvt.u64.u32 %d0, %r9; cvta.shared.u64 %d0, %d0; mapa.u64 %d0, %d0, %r21; st.b32 [%d0], %r23;
        «bar.sync 0;¦{SYNC}» {TAKE}""", ("data race", "unwritten"), PEERS),
    "remote address in the block's own space": (
        f"{PUT} {SYNC} ld.shared::«cta¦cluster».b32 %r2, [%r8]; {KEEP} {SYNC}", "which this cannot reach", PEERS),
    "no such rank": ("mapa.shared::cluster.u32 %r1, %s, «2¦1»;", "no rank 2 in a cluster of 2", 0),
    "remote atomics": (
        f"""st.shared.b32 [%r9], 1; {SYNC} red.shared::cluster.add.u32 [%r8], %r23; «{SYNC}» {TAKE} {SYNC}""",
        "data race", PEERS + 1),
    "remote arrival": (
        f"""{init(EMPTY, 128)} fence.mbarrier_init.release.cluster; {RELAXED} st.shared::cluster.b32 [%r8], %r23; {TELL}
        «{wait(EMPTY)}» {TAKE}""", ("data race", "unwritten"), PEERS),
    "mbarrier not published": (
        f"{init(EMPTY, 128)} «fence.mbarrier_init.release.cluster;» bar.sync 0; {RELAXED} {TELL} {wait(EMPTY)}", "data race", 0),
    "arrival outlives the peer": (f"{init(EMPTY, 128)} {SYNC} {TELL} «{wait(EMPTY)}»", "early exit", 0),
    "state of a remote mbarrier": (
        f"{init(EMPTY, 128)} {SYNC} cvt.u64.u32 %d0, %r22; cvta.shared.u64 %d0, %d0;"
        f"mbarrier.arrive.b64 «%d1¦_», [%d0+4104]; {wait(EMPTY)}", "cannot return its state", 0),
    "one block skips the barrier": ("«@%p5¦» barrier.cluster.arrive; barrier.cluster.wait;", "deadlock", 0),
    "two arrivals": (f"barrier.cluster.arrive; «barrier.cluster.wait;» {SYNC}", "arrives twice", 0),
    "a block that has ended is not waited for": (f"@%p5 ret; «trap;¦{SYNC}»", "trapped", 0),
    "multicast expects both halves": (
        f"{init(FULL, 1)} {SYNC} {expect(FULL, '«256¦512»')} {multicast(3)} {wait(FULL)} {TAKE}",
        (UNFINISHED, "unwritten"), SHARED_X),
    "multicast beyond the cluster": (FIRST_TRIP.replace("%h0, 3", "%h0, «7¦3»"), "the mask 0x7", SHARED_X),
    "multicast over what the peer reads": (
        f"""{FIRST_TRIP} fence.proxy.async; bar.sync 0; «{TELL} {wait(EMPTY)}» {expect(FULL, 512)} {multicast(3)}
        {wait(FULL, 1)}""", (UNFINISHED, "data race", "unwritten"), SHARED_X),
    "multicast outlives the peer": (
        f"{init(FULL, 1)} {SYNC} {expect(FULL, 512)} {multicast(3)} «@%p5 ret;¦» {wait(FULL)}", ("early exit", UNFINISHED), 0),
}  # fmt: skip


@pytest.mark.parametrize("name", CLUSTER_FAULTS)
def test_cluster_fault(shell, name):
    body, expected, result = CLUSTER_FAULTS[name]
    got = check_fault(shell, pair(choose(body, False)), pair(choose(body, True)), expected)["y"]
    np.testing.assert_array_equal(got, result)


@pytest.mark.parametrize(
    ("waiver", "name"),
    [("relaxed-cluster-barrier", "relaxed barrier within a block"), ("first-cluster-barrier", "peer may not have started"),
     ("relaxed-cluster-barrier", "relaxed barrier after a proxy fence")],
)  # fmt: skip
def test_cluster_waivers(shell, waiver, name):
    body, _, result = CLUSTER_FAULTS[name]
    np.testing.assert_array_equal(pair(choose(body, False)).run(shell, "--waive", waiver)["y"], result)


def test_no_waiver_lets_a_relaxed_barrier_alone_order_two_blocks(shell):
    assert "data race" in pair(choose(CLUSTER_FAULTS["relaxed arrival"][0], False)).fault(shell, "--waive", "all")


def test_an_asynchronous_store_needs_a_cluster(shell):
    body = f"{init(FULL, 1)} st.async.shared::cluster.{SIGNALS}.b32 [%s], 1, [{FULL}];"
    assert "more than one block" in Kernel(body, "sm_90", 1, 4128).fault(shell)


def test_report_names_the_other_block(shell):
    message = pair(choose(CLUSTER_FAULTS["relaxed arrival"][0], False)).fault(shell)
    assert "of shared memory of block (" in message and "by thread" in message


# ---- Cluster launch control.

AWAIT_RESPONSE = wait(FULL, "%r1")
FENCED_BARRIER = f"fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster; {RELAXED}"


def stealing(blocks=2, after_reading=FENCED_BARRIER, awaits=AWAIT_RESPONSE, goes_on="@%p0 bra again;"):
    """For each place in the grid that it gets, a block counts a visit, and notes where it was launched itself."""
    body = f"""{PLACES.replace("%r20, 1;", "%r20, 0;")} {init(FULL, 1)} {SYNC}
        mov.u32 %r0, 0; mov.u32 %r2, %clusterid.x; mul.lo.u32 %r2, %r2, {blocks}; mov.u32 %r3, %ctaid.y;
        mad.lo.u32 %r6, %r3, 6, %r2;
        again: {expect(FULL, 16)}
        @%p6 clusterlaunchcontrol.try_cancel.async.shared::cta.{SIGNALS}{".multicast::cluster::all" * (blocks > 1)}.b128
            [%s], [{FULL}];
        mad.lo.u32 %r4, %r3, 6, %r2; add.u32 %r4, %r4, %r20; mad.wide.u32 %d0, %r4, 8, %y;
        @%first red.global.add.u32 [%d0], 1; @%first st.global.b32 [%d0+4], %r6;
        and.b32 %r1, %r0, 1; add.u32 %r0, %r0, 1; {awaits}
        .reg .b128 response; ld.shared.b128 response, [%s];
        clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p0, response;
        clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {{%r2, _, _, _}}, response;
        clusterlaunchcontrol.query_cancel.get_first_ctaid::y.b32.b128 %r3, response;
        {after_reading} {goes_on}"""
    directives = f".reqnctapercluster {blocks}"
    return Kernel(body, "sm_100a", 64, 4128, grid="6,4", directives=directives, y=np.zeros((24, 2), np.uint32))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("blocks", "multiprocessors"), [(1, 5), (2, 4), (2, 128)])
def test_cancelled_clusters_are_done_by_those_that_run(shell, blocks, multiprocessors, threads):
    visits, launched = stealing(blocks).run(shell, "--multiprocessors", multiprocessors, "--threads", threads)["y"].T
    assert (visits == 1).all()
    np.testing.assert_array_equal(launched, np.arange(24) % multiprocessors // blocks * blocks)


def test_clusters_that_are_not_cancelled_start(shell):
    """Each cancels one, and drops it."""
    visits = stealing(1, goes_on="").run(shell, "--multiprocessors", 4)["y"][:, 0]
    np.testing.assert_array_equal(visits, np.arange(24) // 4 % 2 == 0)


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"awaits": "bar.sync 0;"}, (UNFINISHED, "unwritten")), ({"after_reading": SYNC}, ("missing fence.proxy.async",)),
     ({"after_reading": "fence.proxy.async; bar.sync 0;"}, ("data race", UNFINISHED)),
     ({"goes_on": "mov.u32 %r2, 0; mov.u32 %r3, 0; bra again;"}, ("a try has failed",))],
    ids=["response not awaited", "no proxy fence", "the peer still reads", "a try after a failure"],
)  # fmt: skip
def test_launch_control_fault(shell, change, expected):
    for flags in SCHEDULES:
        message = stealing(**change).fault(shell, "--multiprocessors", 2, *flags)
        assert any(text in message for text in expected), message


# ---- Pairs.


@pytest.mark.parametrize("paired", [False, True])
def test_tensor_multicast(shell, paired):
    """Blocks 0 and 2 of four share one row, and 1 and 3 another. With .cta_group::2, the even blocks count all the bytes."""
    np.save(shell.folder / "rows.npy", X[:256].reshape(2, 128))
    copy = f"cp.async.bulk.tensor.2d{'.cta_group::2' * paired}.shared::cluster.global.mbarrier::complete_tx::bytes"
    body = f"""{PLACES} {init(FULL, 1)} prefetch.tensormap [%map]; {SYNC} and.b32 %r1, %r20, 1; setp.eq.u32 %p0, %r1, 0;
        setp.lt.and.u32 %p1, %r20, 2, %first; mov.b16 %h0, 5; shl.b16 %h0, %h0, %r1;
        and.b32 %r3, %s, {0xFEFFFFFF if paired else -1};
        @%p1 {copy}.multicast::cluster [%s], [%map, {{0, %r1}}], [%r3+4096], %h0;
        {"@!%p0 bra waited;" * paired} {expect(FULL, 512 << paired)} {wait(FULL)} waited: {SYNC} {TAKE}"""
    buffers = dict(map="tensormap:rows.npy:1x128:0", y=np.zeros(512, np.uint32))
    kernel = Kernel(body, "sm_100a", 128, 4128, grid=4, directives=".reqnctapercluster 4", **buffers)
    for flags in SCHEDULES:
        np.testing.assert_array_equal(kernel.run(shell, *flags)["y"], np.tile(X[:256], 2))


FENCED_SYNC = f"tcgen05.fence::before_thread_sync; {SYNC} tcgen05.fence::after_thread_sync;"
COMMIT = "@%p6 tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [{}], %h1;"
STARTED = "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;"
ALLOC = f"@%first_warp tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [{MBARRIER}+8],"
FREE = "@%first_warp tcgen05.dealloc.cta_group::2.sync.aligned.b32 %r280, 128;"


def paired_kernel(before, work, cells, images, edit=lambda body: body):
    """Each block fills its shared memory and 128 columns; the even one does the work; both return their columns."""
    body = f"""mov.u32 %r290, %cluster_ctarank; setp.eq.u32 %p5, %r290, 0; and.pred %p6, %p5, %first; mov.b16 %h1, 3;
        mad.wide.u32 %image, %r290, {SHARED_BYTES}, %image; mad.wide.u32 %cells, %r290, 65536, %cells;
        {fill_shared(SHARED_BYTES, 128)}
        {STARTED} {ALLOC} 128;
        @%first_warp tcgen05.relinquish_alloc_permit.cta_group::2.sync.aligned;
        {init(MBARRIER, 1)} fence.proxy.async; bar.sync 0;
        ld.shared.b32 %r280, [{MBARRIER}+8]; and.b32 %r281, %t, 96; mad.lo.u32 %r281, %r281, 65536, %r280;
        {load("cells", 0, 128)} and.b32 %s, %s, 0x3FFFF; {before} mov.u32 %s, smem;
        tcgen05.st.sync.aligned.32x32b.x128.b32 [%r281], {vector(0, 128)}; tcgen05.wait::st.sync.aligned;
        {FENCED_SYNC} {work} {COMMIT.format(MBARRIER)} {wait(MBARRIER)} tcgen05.fence::after_thread_sync;
        tcgen05.ld.sync.aligned.32x32b.x128.b32 {vector(0, 128)}, [%r281]; tcgen05.wait::ld.sync.aligned;
        {store("cells", 0, 128)} {FENCED_SYNC} {FREE}"""
    directives = ".reqnctapercluster 2"
    return Kernel(edit(body), "sm_100a", 128, SHARED_BYTES + 16, grid=2, directives=directives, image=images, cells=cells)


def paired_product(m, a_in_cells=False, scaled=False, **keywords):
    """Returns the kernel, and what the accumulator's columns must hold in each block. The layouts are CuTe's."""
    rng, n, rows, name = np.random.default_rng(8), 64, m // 2, "e4m3" if scaled else "f16"
    slot, copies = 8 if scaled else 16, 256 // m
    a, b, c = small(rng, name, m, 256 // slot), small(rng, name, n, 256 // slot), small(rng, "f32", m, n)
    images, cells = np.zeros((2, SHARED_BYTES), np.uint8), np.zeros((2, 128, 128), np.uint32)

    def in_lanes(d):
        return np.stack([np.concatenate(np.split(half, copies, 1)) for half in np.split(d, 2)])

    cells[:, :, : n // copies] = encode(in_lanes(c), "f32")
    a_scales, b_scales = (2.0 ** rng.integers(-2, 3, (size, 1)) if scaled else np.ones((size, 1)) for size in (m, n))
    for rank, (image, own) in enumerate(zip(images, np.split(a, 2))):
        cells[rank, :, 64:72] = np.tile(in_slots(own, name, slot).view(np.uint32), (copies, 1))
        cells[rank, :, 80 : 80 + rows // 32] = np.tile(encode(np.split(a_scales, 2)[rank], "ue8m0").reshape(-1, 32).T, (4, 1))
        halves = [np.tile(encode(half, "ue8m0").reshape(-1, 32).T, (4 // copies, 1)) for half in np.split(b_scales, copies)]
        cells[rank, :, 84 : 84 + 2 // copies] = np.concatenate(halves)
        before = tensor_descriptor("%d0", image, 0, own, name, 32)
        before += tensor_descriptor("%d1", image, B_START, np.split(b, 2)[rank], name, 32)
    instruction = CODES[name] << 7 | CODES[name] << 10 | n >> 3 << 17 | m >> 4 << 24 | (1 << 23 if scaled else 1 << 4)
    work = f"""mov.b32 %r283, {instruction:#x}; mov.pred %p0, 1;
        @%p6 tcgen05.mma.cta_group::2.kind::{"mxf8f6f4.block_scale" if scaled else "f16"} [%r280],
            {"[%r280+64]" if a_in_cells else "%d0"}, %d1, %r283, {"[%r280+80], [%r280+84]," * scaled} %p0;"""
    return paired_kernel(before, work, cells, images, **keywords), in_lanes((a * a_scales) @ (b * b_scales).T + c)


@pytest.mark.parametrize("m", [128, 256])
@pytest.mark.parametrize("variant", [{}, {"a_in_cells": True}, {"scaled": True}], ids=str)
def test_paired_mma(shell, m, variant):
    kernel, expected = paired_product(m, **variant)
    np.testing.assert_array_equal(decode(kernel.run(shell)["cells"][:, :, : expected.shape[2]], "f32"), expected)


def test_paired_copy(shell):
    rows, images = np.random.default_rng(9).integers(0, 256, (2, 128, 32), np.uint8), np.zeros((2, SHARED_BYTES), np.uint8)
    before, _ = (tensor_descriptor("%d0", image, 0, own, "u8", 32) for image, own in zip(images, rows))
    work = "@%p6 tcgen05.cp.cta_group::2.128x256b [%r280], %d0;"
    kernel = paired_kernel(before, work, np.zeros((2, 128, 512), np.uint8), images)
    np.testing.assert_array_equal(kernel.run(shell)["cells"][:, :, :32], rows)


LOCAL_SYNC = FENCED_SYNC.replace(SYNC, f"bar.sync 0; {RELAXED}")
PAIR_FAULTS = {
    "peer not ready": (f"{FENCED_SYNC} mov.b32", f"{LOCAL_SYNC} mov.b32", ("data race", "unwritten")),
    "peer not told": ("%h1, 3", "%h1, 1", "deadlock"),
    "peer does not wait": (wait(MBARRIER), f"@!%p5 bra on; {wait(MBARRIER)} on:", (UNFINISHED, "data race")),
    "freed while the peer reads": (f"{FENCED_SYNC} {FREE}", f"{LOCAL_SYNC} {FREE}", "data race"),
    "freed by one block": (FREE, f"@!%p5 ret; {FREE}", "deadlock"),
    "peer not started": (STARTED, "", "missing barrier.cluster: this allocates"),
    "different sizes": (f"{ALLOC} 128", f"selp.u32 %r1, 128, 256, %p5; {ALLOC} %r1", "divergent pair"),
    "mixed groups": ("dealloc.cta_group::2", "dealloc.cta_group::1", "the same .cta_group"),
    "too few rows": ("mov.pred %p0, 1;", "mov.pred %p0, 1; xor.b32 %r283, %r283, 0x14000000;", "M must be 128 or 256"),
}  # fmt: skip


@pytest.mark.parametrize("name", PAIR_FAULTS)
def test_pair_fault(shell, name):
    right, wrong, expected = PAIR_FAULTS[name]
    faulty, _ = paired_product(256, edit=lambda body: body.replace(right, wrong))
    check_fault(shell, faulty, paired_product(256)[0], expected)


def test_a_pair_needs_a_cluster(shell):
    kernel = Kernel("tcgen05.relinquish_alloc_permit.cta_group::2.sync.aligned;", "sm_100a")
    assert "an even number of blocks" in kernel.fault(shell)
