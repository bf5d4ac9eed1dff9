"""Each slow path is named with its cause, and taking the advice removes it."""

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import dotptx
from dotptx.triton._settings import read_variable
from jit_kernels import ROOT, line_of

A, B, C = (np.zeros(1024, np.float16) for _ in range(3))
FLOATS, INDICES = np.zeros(1024, np.float32), np.zeros(1024, np.int32)


@triton.jit
def product(a, b, c, sums, size, TILE: tl.constexpr = 64, WAY: tl.constexpr = ""):
    if WAY == "rounded":
        size = size // 8 * 8
    rows, ks = tl.arange(0, TILE), tl.arange(0, 64)
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in tl.range(0, size, 64, warp_specialize=WAY == "roles"):
        x = tl.load(a + rows[:, None] * size + k + ks, k + ks[None, :] < size, 1.0 if WAY == "ones" else 0.0)  # the load of a
        if WAY != "branch" or tl.max(total) != 64:
            total = tl.dot(x, tl.load(b + (k + ks[:, None]) * TILE + rows), total)  # the dot
        if WAY == "acq_rel" or WAY == "relaxed":
            total += tl.atomic_add(sums + k, 1.0, sem=WAY)  # the atomic
        if WAY == "store":
            tl.store(sums + k, 1.0)  # the store
    tl.store(c + rows[:, None] * TILE + rows, total.to(tl.float16))


@triton.jit
def fetch(x, starts, out, n, stride, WAY: tl.constexpr):
    at = tl.arange(0, 1024)
    if WAY == "masked":
        y = tl.load(x + at, at < n)
    elif WAY == "strided":
        y = tl.load(x + at * stride)
    elif WAY == "shifted":
        y = tl.load(x + at + 1)
    elif WAY == "gathered":
        y = tl.load(x + tl.load(starts + at))
    elif WAY == "hinted":
        y = tl.load(x + tl.multiple_of(tl.load(starts), 8) + at)
    else:
        y = tl.load(x + tl.load(starts) + at)  # the row
    tl.store(out + at, y)


@triton.jit
def through_descriptor(x, out, n):
    tile = x.load([0, 0]) if n is None else tl.make_tensor_descriptor(x, [n, n], [n, 1], [32, 32]).load([0, 0])
    tl.store(out + tl.arange(0, 1024), tile.reshape(1024))


def report_on(kernel, *args, arch=90, assemble=False, **keywords):
    return dotptx.explain(kernel, *args, arch=arch, assemble=assemble, **keywords)[arch]


def of_product(size=1024, sums=FLOATS, **keywords):
    return report_on(product, A, B, C, sums, size, **keywords)


def of_fetch(way, x=A, n=1024, stride=1):
    return report_on(fetch, x, INDICES, C, n, stride, way)


def place_of(kernel, comment):
    return f"test_slow_paths.py:{line_of(kernel, comment)}"


def load_of(report, parameter):
    [access] = (access for access in report.accesses if access.parameter == parameter)
    return access


@pytest.mark.parametrize(("arch", "transport", "trips"), [(75, "ld.global", 1), (80, "cp.async", 3), (100, "cp.async", 3)])
def test_a_healthy_kernel_lists_its_accesses_and_nothing_else(arch, transport, trips):
    report = of_product(arch=arch, num_stages=4, assemble=True)
    load = load_of(report, "a")
    assert (load.kind, load.description) == ("load", "64x64 f16")
    assert (load.transport, load.bytes, load.trips_ahead) == (transport, 16, trips)
    assert f":{line_of(product, 'the load of a')}:" in load.location and load.limit is None
    assert len(report.accesses) == 3 and not report.findings and len(str(report).splitlines()) <= 9 + bool(report.schedule)
    assert report.usage.registers > 16 and 0 < report.usage.warps_per_sm <= report.usage.max_warps_per_sm


def test_an_odd_stride_costs_the_width_and_the_pipeline():
    report = of_product(1000)
    assert (load_of(report, "a").bytes, load_of(report, "a").trips_ahead, load_of(report, "b").trips_ahead) == (2, 0, 2)
    late, narrow = report.slow_paths
    assert late.kind == "pipelining" and "not pipelined" in late.text and "4 bytes" in late.text
    assert narrow.kind == "width" and "depends on size, which is not known to be a multiple of 8" in narrow.text
    assert "multiple of 16" in narrow.fix and not of_product(1008).findings
    assert "size = size // 8 * 8" in narrow.fix and not of_product(1000, WAY="rounded").findings


@pytest.mark.parametrize(
    ("slow", "cause", "fix", "mended"),
    [
        ({"way": "masked", "n": 1001}, "its mask depends on n,", "pad n", {"way": "masked", "n": 1008}),
        ({"way": "masked", "x": A[1:]}, "x is not known to be aligned to 16", "let x start", {"way": "masked", "x": A[8:]}),
        ({"way": "strided", "stride": 32}, "unless stride is 1", "contiguous", {"way": "strided", "stride": 1}),
        ({"way": "row"}, f"loaded at {place_of(fetch, 'the row')}", "tl.multiple_of(..., 8)", {"way": "hinted"}),
        ({"way": "shifted"}, "a constant stride or offset", "multiple of 8", {"way": "strided"}),
    ],
)
def test_a_narrow_load_blames_only_its_cause(slow, cause, fix, mended):
    [finding] = of_fetch(**slow).slow_paths
    assert "2 bytes at a time, not 16" in finding.text and cause in finding.text and fix in finding.fix
    assert ";" not in finding.text  # Which would begin a second cause.
    assert load_of(of_fetch(**mended), "x").bytes == 16


def test_a_gather_is_narrow_by_nature():
    report = of_fetch("gathered")
    assert "neighbours" in load_of(report, "x").limit and not report.findings


def test_a_descriptor_from_the_host_is_wide_without_tma(emulate):
    emulate()  # For a descriptor of a NumPy array.
    descriptor = TensorDescriptor(A, [32, 32], [32, 1], [32, 32])
    report = report_on(through_descriptor, descriptor, C, None, arch=80)
    assert load_of(report, "x").bytes == 16 and not report.slow_paths
    assert not report_on(through_descriptor, A, C, 32, arch=80).findings
    assert load_of(report_on(through_descriptor, descriptor, C, None), "x").transport == "TMA"


@pytest.mark.parametrize(
    ("slow", "cause", "fix", "mended"),
    [
        ({"WAY": "acq_rel"}, f"atomic on sums at {place_of(product, 'the atomic')}", "relaxed", {"WAY": "relaxed"}),
        ({"WAY": "store", "sums": A.view(np.float32)}, "the store to sums at", "share no allocation", {"WAY": "store"}),
        ({"WAY": "ones", "num_warps": 8}, "its `other` is not zero", "other=0", {"num_warps": 8}),
        ({"WAY": "branch"}, "a branch that a dot's result decides", "before the branch", {}),
        ({"WAY": "roles", "num_warps": 2, "TILE": 32}, "4, 8 or 16 warps", "num_warps=4", {"WAY": "roles", "TILE": 32}),
        ({"num_stages": 20}, "lowered from 20 to 14", "num_stages=14", {"num_stages": 14}),
    ],
)
def test_what_holds_a_loop_back(slow, cause, fix, mended):
    found = of_product(**slow).slow_paths
    assert found and all(cause in finding.text and fix in finding.fix for finding in found)
    assert not of_product(**mended).slow_paths


@triton.jit
def byte_product(a, b, c, size, stride_k, stride_n):
    at = tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.int32)
    for k in range(0, size, 64):
        total += tl.dot(tl.load(a + at[:, None] * size + k + at), tl.load(b + (k + at[:, None]) * stride_k + at * stride_n))
    tl.store(c + at[:, None] * 64 + at, total)


def test_wgmma_wants_bytes_along_k():
    arguments = (A.view(np.int8), B.view(np.int8), INDICES, 1024)
    [finding] = report_on(byte_product, *arguments, 64, 1).slow_paths
    assert finding.text.startswith("B is transposed through registers") and "K contiguous" in finding.fix
    assert not report_on(byte_product, *arguments, 1, 1024).findings


def test_what_nobody_asked_for_or_can_mend_is_told_but_not_slow():
    for keywords, cause in [({"num_stages": 1}, "num_stages is 1"), ({"WAY": "roles", "arch": 80}, "cannot move registers")]:
        [finding] = of_product(**keywords).findings
        assert cause in finding.text and not finding.is_slow


def test_spills_blame_the_largest_tile():
    report = of_product(TILE=128, num_warps=1, arch=80, assemble=True, num_stages=2)
    [spill] = report.slow_paths
    assert report.usage.spill_store_bytes and "128x128 f32 tile alone takes 512" in spill.text
    assert f":{line_of(product, 'the dot')}:" in spill.location and spill.fix.startswith("num_warps=4")
    assert not of_product(TILE=128, num_warps=4, arch=80, assemble=True, num_stages=2).slow_paths


def test_the_strictest_level_under_the_plug_in(emulate):
    emulate(80, strict=True)
    notes = product.warmup(A, B, C, FLOATS, 1024, WAY="acq_rel", grid=(1,)).metadata.dotptx_notes
    assert notes and all('sem="relaxed"' in note for note in notes)
    emulate(80, strict="all")
    assert read_variable(str(dotptx.triton.settings()))["strict"] == "all"
    with pytest.raises(dotptx.CompileError, match="(?s)refuses a slow path: this load is not pipelined.*relaxed") as refusal:
        product.warmup(A, B, C, FLOATS, 1024, WAY="acq_rel", grid=(1,))
    assert refusal.value.lineno == line_of(product, "the load of a")
    assert product.warmup(A, B, C, FLOATS, 1024, WAY="relaxed", grid=(1,)).metadata.dotptx_notes == []


def test_a_level_that_does_not_exist(emulate):
    with pytest.raises(ValueError, match="strict must be"):
        emulate(strict="every")
    with pytest.raises(ValueError, match="strict must be"):
        dotptx.compile(ROOT / "examples/matmul.ttir", 80, strict="every")
    with pytest.raises(ValueError, match="must be all, 1 or 0"):
        read_variable("strict=every")
