"""What a launch under the JIT can tell the scheduler."""

import numpy as np
import triton
import triton.language as tl

from jit_kernels import whole_numbers


@triton.jit
def product(a, b, c, K):
    side, depth = tl.arange(0, 128), tl.arange(0, 64)
    acc = tl.zeros((128, 256), tl.float32)
    for k in range(0, K, 64):
        x = tl.load(a + side[:, None] * K + k + depth[None, :])
        acc = tl.dot(x, tl.load(b + (k + depth[:, None]) * 256 + tl.arange(0, 256)[None, :]), acc)
    tl.store(c + side[:, None] * 256 + tl.arange(0, 256)[None, :], acc)


def launched(**options):
    a, b = (whole_numbers(*shape).astype(np.float16) for shape in ((128, 384), (384, 256)))
    c = np.zeros((128, 256), np.float32)
    kernel = product[(1,)](a, b, c, 384, num_warps=8, **options)
    assert (c == a.astype(float) @ b).all()
    return kernel


def test_the_depth_is_chosen_unless_it_is_named(emulate):
    emulate(90)
    assert [launched(**named).metadata.dotptx_stages for named in ({}, {"num_stages": 3}, {})] == [4, 3, 4]


def test_a_launch_forces_and_forbids(emulate):
    emulate(90)
    usual, other = launched(), launched(dotptx_enable="warp-specialize, take-turns", dotptx_disable="promote-tma")
    assert (usual.metadata.num_warps, other.metadata.num_warps) == (8, 12)
    assert "cp.async.bulk.tensor" in usual.asm["ptx"] and "cp.async.bulk.tensor" not in other.asm["ptx"]
