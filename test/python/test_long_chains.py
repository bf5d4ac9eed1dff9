"""More wgmmas add to one accumulator than LLVM keeps in the same registers, or than a wait can leave pending."""

import numpy as np
import pytest
import triton
import triton.language as tl

from jit_kernels import whole_numbers


@triton.jit
def long_chain(a, b, out, trips, LINKS: tl.constexpr):
    i, k = tl.arange(0, 64), tl.arange(0, 16)
    acc = tl.zeros((64, 16), tl.float32)
    for trip in range(trips):
        x, y = tl.load(a + (trip * 64 + i)[:, None] * 16 + k), tl.load(b + (trip * 16 + k)[:, None] * 16 + k)
        for _ in tl.static_range(LINKS):
            acc = tl.dot(x, y, acc)
    tl.store(out + i[:, None] * 16 + k, acc)


@pytest.mark.parametrize(("trips", "links"), [(1, 400), (2, 400), (2, 64)])
def test_a_long_chain_gives_its_sum(emulate, trips, links):
    """Triton makes a constant of 1, and so drops the loop."""
    emulate(90)
    a, b, out = whole_numbers(trips, 64, 16), whole_numbers(trips, 16, 16), np.zeros((64, 16), np.float32)
    long_chain[(1,)](a.astype(np.float16), b.astype(np.float16), out, trips, links)
    assert (out == links * (a @ b).sum(0)).all()
