"""Gluon kernels go to Triton's compiler, and run on the emulator with its checks."""

import warnings

import numpy as np
import pytest
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

import dotptx
from jit_kernels import check_add, is_ours

load_tile = getattr(tma, "async_load", None) or tma.async_copy_global_to_shared  # Its older name.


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
