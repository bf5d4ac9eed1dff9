"""Gluon kernels go to Triton's compiler, and run on the emulator with its checks."""

import re
import warnings

import ml_dtypes
import numpy as np
import pytest
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

import dotptx
from jit_kernels import check_add, is_ours, whole_numbers

load_tile = getattr(tma, "async_load", None) or tma.async_copy_global_to_shared  # Its older name.
store_tile = getattr(tma, "async_store", None) or tma.async_copy_shared_to_global


@gluon.jit
def doubled(tiles, out, WAITS: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
    tile, arrived = (
        gl.allocate_shared_memory(gl.float32, [16, 32], tiles.layout),
        gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout()),
    )
    mbarrier.init(arrived, count=1)
    mbarrier.expect(arrived, 16 * 32 * 4)
    load_tile(tiles, [0, 0], arrived, tile)
    if WAITS:
        mbarrier.wait(arrived, 0)
    rows, columns = gl.arange(0, 16, gl.SliceLayout(1, layout)), gl.arange(0, 32, gl.SliceLayout(0, layout))
    gl.store(out + rows[:, None] * 32 + columns[None, :], 2 * tile.load(layout))


def run_doubled(waits):
    x, out = np.arange(512, dtype=np.float32).reshape(16, 32), np.zeros((16, 32), np.float32)
    compiled = doubled[(1,)](TensorDescriptor.from_tensor(x, [16, 32], gl.NVMMASharedLayout(128, 32)), out, waits)
    np.testing.assert_array_equal(out, 2 * x)
    return compiled


@pytest.mark.parametrize("fallback", [False, True])
def test_gluon_needs_no_fallback(emulate, fallback):
    emulate(90, fallback=fallback)
    with warnings.catch_warnings():
        warnings.simplefilter("error", dotptx.triton.FallbackWarning)
        assert run_doubled(True).metadata.compiler == "triton"
    assert is_ours(check_add())


def test_gluon_is_checked(emulate):
    emulate(90)
    with pytest.raises(dotptx.Fault, match="unfinished asynchronous operation"):
        run_doubled(False)


def test_tritons_sanitizer_gets_its_memory(emulate, monkeypatch):
    monkeypatch.setenv("TRITON_INSTRUMENTATION_MODE", "consan")
    monkeypatch.setattr(triton.knobs.compilation, "instrumentation_mode", "consan")
    emulate(90, checks=False)  # They report the code that it adds.
    metadata = run_doubled(True).metadata
    assert metadata.profile_scratch_size or metadata.global_scratch_size  # Which of them, depends on the release.


@gluon.jit
def filled(tiles, WAITS: gl.constexpr):
    sevens = gl.full([16, 32], 7, gl.float32, gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0]))
    tile = gl.allocate_shared_memory(gl.float32, [16, 32], tiles.layout, sevens)
    fence_async_shared()
    store_tile(tiles, [0, 0], tile)
    if WAITS:
        tma.store_wait(0)


def run_filled(waits):
    out = np.zeros((16, 32), np.float32)
    filled[(1,)](TensorDescriptor.from_tensor(out, [16, 32], gl.NVMMASharedLayout(128, 32)), waits)
    assert (out == 7).all()


def test_the_default_waivers_can_be_dropped(emulate):
    emulate(90)
    run_filled(True)
    run_filled(False)
    emulate(90, waive="none")
    run_filled(True)
    with pytest.raises(dotptx.Fault, match="the block ends without waiting"):
        run_filled(False)


@gluon.jit
def read_cells(out, WRITES: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1, 32], [32, 1], [4, 1], [0, 1])
    cells = blackwell.allocate_tensor_memory(gl.float32, [128, 32], blackwell.TensorMemoryLayout((128, 32), 1))
    if WRITES:
        cells.store(gl.full([128, 32], 7, gl.float32, layout))
    gl.store(out + gl.arange(0, 128, gl.SliceLayout(1, layout)), gl.max(cells.load(layout), 1))


def test_what_gluon_leaves_to_the_author_is_not_waived(emulate):
    emulate(100)
    out = np.zeros(128, np.float32)
    read_cells[(1,)](out, True)
    assert (out == 7).all()
    with pytest.raises(dotptx.Fault, match="unwritten memory"):
        read_cells[(1,)](out, False)
    emulate(100, waive="default")
    read_cells[(1,)](out, False)
    assert np.isnan(out).all()


# ---- Gluon as a second opinion on pairs, multicast and descriptors.

OUR_PRODUCT = """
!a = !tt.tensordesc<256x{k}x{type}>
!b = !tt.tensordesc<{b}x{type}>
!c = !tt.tensordesc<256x128xf32>
tt.func public @product(%a: !a, %m: i32, %k: i32, %a0: i64, %a1: i64, %b: !b, %bk: i32, %n: i32, %b0: i64, %b1: i64,
                        %c: !c, %cm: i32, %cn: i32, %c0: i64, %c1: i64) {{
  %zero = arith.constant 0 : i32
  %step = arith.constant {k} : i32
  %zeros = arith.constant dense<0.0> : tensor<256x128xf32>
  %sum = scf.for %i = %zero to %k step %step iter_args(%acc = %zeros) -> tensor<256x128xf32> : i32 {{
    %x = tt.descriptor_load %a[%zero, %i] : !a -> tensor<256x{k}x{type}>
    %read = tt.descriptor_load %b[{b_at}] : !b -> tensor<{b}x{type}>
    %y = tt.trans %read {{order = array<i32: {order}>}} : tensor<{b}x{type}> -> tensor<{k}x128x{type}>
    %next = tt.dot %x, %y, %acc : tensor<256x{k}x{type}> * tensor<{k}x128x{type}> -> tensor<256x128xf32>
    scf.yield %next : tensor<256x128xf32>
  }}
  tt.descriptor_store %c[%zero, %zero], %sum : !c, tensor<256x128xf32>
  tt.return
}}
"""


@gluon.jit
def product(a, b, c, PAIRED: gl.constexpr, TRANSPOSED: gl.constexpr):
    x, y = (
        gl.allocate_shared_memory(a.dtype, a.block_shape, a.layout),
        gl.allocate_shared_memory(b.dtype, b.block_shape, b.layout),
    )
    cells: gl.constexpr = blackwell.TensorMemoryLayout((128, 128), 1, cga_layout=[(1, 0)], two_ctas=PAIRED)
    total = blackwell.allocate_tensor_memory(gl.float32, [256, 128], cells)
    loaded, done = mbarrier.allocate_mbarrier(two_ctas=PAIRED), mbarrier.allocate_mbarrier()
    mbarrier.init(loaded, count=1)
    mbarrier.init(done, count=1 if PAIRED else 2)
    mbarrier.expect(loaded, a.nbytes_per_cta + b.nbytes_per_cta)
    load_tile(a, [0, 0], loaded, x)
    load_tile(b, [0, 0], loaded, y, multicast=not PAIRED)
    mbarrier.wait(loaded, 0, deps=[x, y])
    if TRANSPOSED:
        y = y.permute((1, 0))
    blackwell.tcgen05_mma(x, y, total, use_acc=False, multicast=not PAIRED, mbarriers=[done])
    mbarrier.wait(done, 0, deps=[x, y])
    gl.store(c + gl.arange(0, 256)[:, None] * 128 + gl.arange(0, 128)[None, :], total.load())


def forms(ptx):
    """The instructions that involve both blocks, less the modifiers that only spell out a default."""
    names = re.findall(r"\S*(?:cta_group::2|multicast::cluster)\S*", ptx)
    return {frozenset(name.split(".")) - {"tile", "collector::a::discard"} for name in names}


def descriptor_words(ptx):
    """The instruction descriptor, and the half of a matrix descriptor that has its stride and swizzle."""
    return set(re.findall(r"mov\.b32\s+%r\d+, (-?\d{9,});", ptx))


@pytest.mark.skipif(triton.__version__.startswith(("3.6.", "3.7.", "3.8.")), reason="it takes the Gluon of Triton 3.9")
@pytest.mark.parametrize("switch", ["two-cta", "multicast"])
@pytest.mark.parametrize(
    "name, dtype, k, transposed",
    [("f16", np.float16, 64, False), ("bf16", ml_dtypes.bfloat16, 32, True), ("f8E5M2", ml_dtypes.float8_e5m2, 32, True)],
)
def test_two_blocks_multiply_as_gluons_do(emulate, switch, name, dtype, k, transposed):
    emulate(100)
    paired, element = switch == "two-cta", {"f16": gl.float16, "bf16": gl.bfloat16, "f8E5M2": gl.float8e5}[name]
    a, b, c = whole_numbers(256, k, dtype=dtype), whole_numbers(k, 128, dtype=dtype), np.zeros((256, 128), np.float32)
    stored, halves = (np.ascontiguousarray(b.T), (1, 0)) if transposed else (b, (0, 1))
    tiles = [
        TensorDescriptor.from_tensor(x, list(x.shape), gl.NVMMASharedLayout.get_default_for(x.shape, element, cga_layout=[split]))
        for x, split in ((a, (1, 0)), (stored, halves if paired else (0, 0)))
    ]
    theirs = product[(1,)](*tiles, c, paired, transposed, num_ctas=2).asm["ptx"]
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))

    b_at, order = ("%zero, %i", "1, 0") if transposed else ("%i, %zero", "0, 1")
    ttir = OUR_PRODUCT.format(type=name, k=k, b="x".join(map(str, stored.shape)), b_at=b_at, order=order)
    ours = dotptx.compile(ttir, 100, num_ctas=2, enable=f"warp-specialize,{switch}").ptx
    assert len(forms(theirs)) >= 2 and forms(ours) == forms(theirs)
    assert len(descriptor_words(theirs)) == 2 and descriptor_words(ours) == descriptor_words(theirs)


@gluon.jit
def cancels_once(out):
    answer = gl.allocate_shared_memory(gl.int64, [2], gl.SwizzledSharedLayout(1, 1, 1, [0], cga_layout=[[0]]))
    arrived = mbarrier.allocate_mbarrier()
    mbarrier.init(arrived, count=1)
    mbarrier.expect(arrived, 16)
    blackwell.clc.try_cancel(answer, arrived)
    mbarrier.wait(arrived, 0)
    gl.store(out, blackwell.clc.load_result(answer).is_canceled())


@pytest.mark.skipif(triton.__version__.startswith(("3.6.", "3.7.", "3.8.")), reason="it takes the Gluon of Triton 3.9")
def test_a_cluster_steals_as_gluons_does(emulate):
    emulate(100, multiprocessors=2)
    out = np.zeros(1, np.int8)
    theirs = cancels_once[(2,)](out, num_ctas=2).asm["ptx"]
    ours = dotptx.compile("tt.func public @nothing() { tt.return }", 100, num_ctas=2, enable="steal-work").ptx
    assert out[0] and len(forms(theirs)) == 1 and forms(ours) == forms(theirs)
