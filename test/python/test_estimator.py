"""The estimator on kernels whose time follows from the card's figures, or whose order is certain."""

import mmap
import textwrap
from pathlib import Path

import numpy as np
import pytest

import dotptx

MATMUL = Path(__file__).parents[2] / "examples/matmul.ttir"
H100 = dotptx.card("H100")
SMS = H100.multiprocessors


def ptx(body, warps=4, shared=0):
    """With a pointer in %p, a number in %n, and the thread's index in the grid in %i."""
    text = f"""
        .version 8.5
        .target sm_90a
        .address_size 64
        .extern .shared .align 16 .b8 smem[];
        .visible .entry k(.param .u64 pointer, .param .u32 number) .reqntid {32 * warps} {{
          .reg .pred %q; .reg .b32 %n, %i, %t, %b, %s, %r<8>; .reg .b64 %p, %a; .reg .f32 %f<8>;
          ld.param.u64 %p, [pointer]; ld.param.u32 %n, [number];
          mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mad.lo.u32 %i, %b, {32 * warps}, %t; mov.u32 %s, smem;
          {body}
          ret;
        }}"""
    return dotptx.load_ptx(textwrap.dedent(text), shared_bytes=shared)


def loop(body, count="%n"):
    return f"mov.u32 %r7, 0; again: {body} add.u32 %r7, %r7, 1; setp.lt.u32 %q, %r7, {count}; @%q bra again;"


def estimate(kernel, grid, array, number):
    return dotptx.estimate(kernel, grid, array, number, gpu="H100")


def cycles(result):
    return (result.microseconds - H100.launch_microseconds) * result.details["mhz"]


def matmul(gpu, m, n, k, **options):
    arrays = np.zeros(m * k, np.float16), np.zeros(k * n, np.float16), np.zeros(m * n, np.float16)
    return dotptx.estimate(MATMUL, (m // 128, n // 128), *arrays, m, n, k, gpu=gpu, **options)


WORD = np.zeros(1, np.uint32)
EXPONENTIALS = "".join(f"ex2.approx.ftz.f32 %f{i}, %f{i};" for i in range(8))
COPY = "mad.wide.u32 %a, %i, 16, %p; ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%a]; st.global.v4.u32 [%a], {%r3, %r2, %r1, %r0};"

# ---- Each bound, at the card's rate.


def test_dependent_loads_take_drams_latency_each():
    steps = np.arange(32, 32 * 1002, dtype=np.uint32)
    chase = ptx("mov.u32 %r0, 0;" + loop("mad.wide.u32 %a, %r0, 4, %p; ld.global.u32 %r0, [%a];"), warps=1)
    result = estimate(chase, 1, steps, 1000)
    assert result.bound == "too few blocks" and 1 <= cycles(result) / 1000 / H100.dram_latency < 1.15


def test_latency_is_the_bound_when_every_sm_waits():
    address = "mad.lo.u32 %r0, %b, %n, %r7; mad.wide.u32 %a, %r0, 128, %p;"
    chase = ptx(loop(address + "ld.global.u32 %r1, [%a]; st.shared.u32 [%s], %r1;"), 1, 4)
    assert estimate(chase, SMS, np.zeros(SMS * 100 * 32, np.uint32), 100).bound == "latency"


def test_a_copy_in_place_runs_at_drams_rate():
    array = np.zeros(1 << 30, np.uint8)
    result = estimate(ptx(COPY), array.size // 2048, array, 0)
    assert result.details["dram_bytes"] == 2 * array.size and result.bound == "DRAM"
    assert result.details["l2_bytes"] == 2 * array.size and 0.85 < result.gb_per_s / H100.dram_gb_per_s <= 1


def test_a_small_array_that_every_block_reads_comes_from_l2():
    array = np.zeros(1 << 20, np.uint8)
    load = "ld.global.cg.v4.u32 {%r0, %r1, %r2, %r3}, [%a]; st.shared.u32 [%s], %r0;"
    reread = ptx(loop(f"mad.lo.u32 %r4, %r7, 1024, %t; mad.wide.u32 %a, %r4, 16, %p; {load}"), warps=32, shared=4)
    result = estimate(reread, 20 * SMS, array, 64)
    assert result.bound == "L2" and result.details["dram_bytes"] == pytest.approx(array.size, rel=0.01)


def test_special_functions_give_sixteen_results_a_cycle():
    result = estimate(ptx(loop(EXPONENTIALS), warps=16), SMS, WORD, 10_000)
    assert result.bound == "special functions" and cycles(result) == pytest.approx(10_000 * 8 * 512 / 16, rel=0.03)


def test_four_instructions_issue_in_a_cycle():
    products = "".join(f"fma.rn.f32 %f{i % 8}, %f{i % 8}, %f{i % 8}, %f{i % 8};" for i in range(61))
    result = estimate(ptx(loop(products), warps=16), SMS, WORD, 1000)
    assert result.bound == "issue slots" and cycles(result) == pytest.approx(1000 * 64 * 16 / 4, rel=0.05)
    assert result.details["operations"] == SMS * 512 * 1000 * 61 * 2


@pytest.mark.parametrize("ways", [2, 32])
def test_each_bank_conflict_costs_a_cycle(ways):
    stores = f"mad.lo.u32 %r0, %t, {4 * ways}, %s;" + loop("st.shared.u32 [%r0], %t;" * 8)
    result = estimate(ptx(stores, warps=8, shared=1 << 15), SMS, WORD, 1000)
    assert result.bound == "shared memory" and cycles(result) == pytest.approx(1000 * 8 * 8 * ways, rel=0.03)


@pytest.mark.parametrize("card", dotptx.cards(), ids=str)
def test_a_matmul_does_its_work_once_and_never_beats_the_card(card):
    result = matmul(card.name, 2048, 2048, 8192)
    assert result.details["operations"] == pytest.approx(2 * 2048 * 2048 * 8192, rel=1e-3)
    assert result.details["dram_bytes"] >= 2 * (2 * 2048 * 8192 + 2048 * 2048) * 0.999
    assert 0.15 < result.tflops / card.f16_tflops < 1 and "estimated" in str(result)


# ---- What it must see.


def test_stages_cover_latency():
    times = [matmul("A100", 128, 128, 8192, num_stages=stages).microseconds for stages in (1, 2, 4)]
    assert times[0] > times[1] > 1.4 * times[2]


def test_spills_cost_time():
    held, spilled = (matmul("A100", 1024, 1024, 1024, max_registers=registers) for registers in (255, 96))
    assert spilled.details["spill_bytes"] > held.details["spill_bytes"] and spilled.microseconds > 1.5 * held.microseconds


def test_one_block_more_than_a_wave_takes_another():
    kernel = ptx(loop(EXPONENTIALS), shared=200_000)
    half, full, more = (cycles(estimate(kernel, blocks, WORD, 1000)) for blocks in (SMS // 2, SMS, SMS + 1))
    assert half == pytest.approx(full) and more == pytest.approx(2 * full)


def test_a_loop_that_is_cut_short_keeps_its_rate():
    short, long = (matmul("H100", 128, 128, k) for k in (2048, 131072))
    shorter = matmul("H100", 128, 128, 1024)
    assert long.microseconds - short.microseconds == pytest.approx(126 * (short.microseconds - shorter.microseconds), rel=0.05)


THROUGH_SHARED = "st.shared.u32 [%s], %b; bar.sync 0; ld.shared.u32 %b, [%s];"


@pytest.mark.parametrize("way", ["", THROUGH_SHARED], ids=["in registers", "through shared memory"])
def test_blocks_of_growing_length_take_half_as_long_as_the_longest(way):
    blocks, period = 64 * SMS, 64
    growing = ptx(f"{way} rem.u32 %r0, %b, {period}; mad.lo.u32 %r0, %r0, %n, %n;" + loop(EXPONENTIALS, "%r0"), 32, 4)
    even = ptx(f"mul.lo.u32 %r0, %n, {period};" + loop(EXPONENTIALS, "%r0"), 32, 4)
    ratio = cycles(estimate(growing, blocks, WORD, 4)) / cycles(estimate(even, blocks, WORD, 4))
    assert ratio == pytest.approx(0.5, abs=0.08)


def test_a_queue_of_work_is_shared_out_and_never_written():
    take = """next: setp.eq.u32 %q, %t, 0; @%q atom.global.add.u32 %r0, [%p], 1; @%q st.shared.u32 [%s], %r0; bar.sync 0;
              ld.shared.u32 %r1, [%s]; bar.sync 0; setp.ge.u32 %q, %r1, %n; @%q bra done;"""
    counter = np.frombuffer(mmap.mmap(-1, 4, prot=mmap.PROT_READ), np.uint32)  # Even a write that is undone would crash.
    result = estimate(ptx(take + EXPONENTIALS + "bra next; done:", shared=4), SMS, counter, 10 * SMS)
    assert result.details["operations"] == 10 * SMS * 128 * 8 and counter[0] == 0


def test_lanes_join_where_their_paths_meet():
    """One lane leaves for a block further down the text than the rest of the loop."""
    body = f"""mov.u32 %r7, 0; bra head; latch: add.u32 %r7, %r7, 1; setp.ge.u32 %q, %r7, %n; @%q bra done;
               head: {EXPONENTIALS} setp.ne.u32 %q, %t, 0; @%q bra latch; st.global.u32 [%p], %r7; bra latch; done:"""
    assert estimate(ptx(body), 1, WORD, 100).details["operations"] == 100 * 128 * 8


def test_the_slowest_line_comes_first():
    kernel = ptx(loop("\n" + EXPONENTIALS * 4 + "\n"), warps=8)
    first = estimate(kernel, SMS, WORD, 100).details["lines"][0]
    assert "ex2" in kernel.ptx.splitlines()[first["line"] - 1] and first["share"] > 0.8


def test_a_wait_for_another_block_is_refused():
    kernel = ptx("spin: ld.acquire.gpu.global.u32 %r0, [%p]; setp.eq.u32 %q, %r0, 0; @%q bra spin;")
    with pytest.raises(dotptx.Error, match="cannot be estimated, because this waits for what another block writes"):
        estimate(kernel, 2, WORD, 0)


def test_a_loop_that_a_dot_ends_is_refused():
    mma = "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r0, %r1}, {%n, %n}, {%n}, {%n, %n};"
    with pytest.raises(dotptx.Error, match="cannot be estimated, because a long loop depends on the result of this"):
        estimate(ptx(f"spin: {mma} setp.eq.u32 %q, %r0, 0; @%q bra spin;"), 1, WORD, 1)


def test_a_block_of_many_warps_that_waits_is_refused_too():
    poll = "setp.eq.u32 %q, %t, 0; @%q atom.global.add.u32 %r0, [%p], 0; @%q st.shared.u32 [%s], %r0; bar.sync 0;"
    kernel = ptx(f"spin: {poll} ld.shared.u32 %r1, [%s]; bar.sync 0; setp.eq.u32 %q, %r1, 0; @%q bra spin;", 8, 4)
    with pytest.raises(dotptx.Error, match="waits for what another block writes"):
        estimate(kernel, 2, WORD, 0)


def test_blocks_that_read_overlapping_ranges_share_them():
    """Each starts one line after the one before, and reads to the end."""
    array = np.zeros(1024 * 128, np.uint8)
    read = "add.u32 %r0, %r7, %b; mad.lo.u32 %r0, %r0, 32, %t; mad.wide.u32 %a, %r0, 4, %p; ld.global.u32 %r1, [%a];"
    result = estimate(ptx("sub.u32 %n, %n, %b;" + loop(read), warps=1), 512, array, 1024)
    assert result.details["dram_bytes"] == pytest.approx(array.size, rel=0.05)


@pytest.mark.parametrize("skip", ["@%q bra end;", ""], ids=["by a branch", "by a mask"])
def test_blocks_with_nothing_to_do_move_no_bytes(skip):
    """Only the last of every eight works."""
    guarded = COPY.replace("; ", "; @!%q ")
    array = np.zeros(1 << 26, np.uint8)
    kernel = ptx(f"and.b32 %r4, %b, 7; setp.ne.u32 %q, %r4, 7; {skip} {guarded} end:")
    assert estimate(kernel, array.size // 2048, array, 0).details["dram_bytes"] == pytest.approx(array.size / 4, rel=0.06)


def test_a_block_finds_its_own_reads_of_many_trips_ago():
    array = np.zeros(SMS * 64 * 512, np.uint8)
    address = "and.b32 %r0, %r7, 63; mad.lo.u32 %r0, %b, 64, %r0; mad.lo.u32 %r0, %r0, 32, %t; mad.wide.u32 %a, %r0, 16, %p;"
    result = estimate(ptx(loop(address + "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%a];"), warps=1), SMS, array, 256)
    assert result.details["dram_bytes"] == result.details["l2_bytes"] == array.size


def test_atomics_on_few_lines_wait_for_each_other():
    kernel = ptx("rem.u32 %r0, %i, %n; mad.wide.u32 %a, %r0, 4, %p; red.global.add.u32 [%a], 1;")
    few, many = (cycles(estimate(kernel, 8192, np.zeros(bins, np.uint32), bins)) for bins in (32, 1 << 16))
    assert few > 5 * many
