"""Work that the compiler makes asynchronous, in kernels that would notice."""

from __future__ import annotations

import numpy as np

from cases.dots import matrices
from cases.language import jit, load_dense, offsets2, store_dense, tl
from launch import case, launch, out, typed

TARGETS = (80, 90, 100, 120)


@jit
def ordered_kernel(a, b, c, count, N: tl.constexpr, SHAPE: tl.constexpr):
    if SHAPE == "load_then_clear":
        x = load_dense(c, (N, N))
        store_dense(c, tl.zeros((N, N), tl.float16).T)
        store_dense(c + N * N, tl.dot(x, load_dense(b, (N, N))).to(tl.float16))
    elif SHAPE == "swap":
        tiles = tl.make_tensor_descriptor(c, [4 * N, N], [N, 1], [N, N])
        old = tiles.load([0, 0])
        tiles.store([0, 0], load_dense(a, (N, N)))
        store_dense(b, old)
    elif SHAPE == "store_twice":
        tl.make_tensor_descriptor(c, [4 * N, N], [N, 1], [N, N]).store([0, 0], load_dense(a, (N, N)))
        tl.store(c + tl.arange(0, N), 7.0)
    elif SHAPE == "chosen_pointer":
        chain = tl.where(count > 0, c, a)
        for step in range(count):
            x = tl.load(chain + step * N * N + offsets2(N, N))
            tl.store(chain + (step + 1) * N * N + offsets2(N, N), tl.dot(x, load_dense(b, (N, N))).to(tl.float16))
    elif SHAPE == "branch_adds":
        x, y = load_dense(a, (N, N)), load_dense(b, (N, N))
        product = tl.dot(x, y)
        if count > 0:
            store_dense(c, tl.dot(x, y, product).to(tl.float16))
        if count > 1:
            store_dense(c + N * N, product.to(tl.float16))
    elif SHAPE == "last_product":
        product = tl.zeros((N, N), tl.float32)
        for step in tl.range(count, warp_specialize=True):
            product = tl.dot(load_dense(a + step * N * N, (N, N)), load_dense(b + step * N * N, (N, N)))
        store_dense(c, product.to(tl.float16))


@case("load_then_clear", "swap", "store_twice", "chosen_pointer", "branch_adds", "last_product", targets=TARGETS)
def ordered(rng, shape):
    (a_in, _, c_in), (a, b, c) = matrices(rng, "fp16", *[(4, 64, 64)] * 3, limit=1)
    b = np.stack([np.eye(64)[rng.permutation(64)] for _ in b])
    b_in, b_out = typed(b, "fp16"), b.copy()
    if shape == "load_then_clear":
        c[0], c[1] = 0, c[0] @ b[0]
    elif shape == "swap":
        b_out[0], c[0] = c[0], a[0]
    elif shape == "store_twice":
        c[0] = np.vstack([np.full(64, 7), a[0, 1:]])
    elif shape == "chosen_pointer":
        for step in range(3):
            c[step + 1] = c[step] @ b[0]
    elif shape == "branch_adds":
        c[0], c[1] = 2 * a[0] @ b[0], a[0] @ b[0]
    else:
        c[0] = a[2] @ b[2]
    return launch(ordered_kernel, a_in, out(b_out, "fp16", b_in), out(c, "fp16", c_in), 3, N=64, SHAPE=shape)


@jit
def large_stores_kernel(a, c, count, N: tl.constexpr):
    tiles = tl.make_tensor_descriptor(c, [4 * N, N], [N, 1], [N, N])
    for step in range(count):
        tiles.store([2 * step * N, 0], load_dense(a, (N, N)))
        tiles.store([(2 * step + 1) * N, 0], -load_dense(a + N * N, (N, N)))


@case(targets=(90, 120))
def large_stores(rng):
    """On 12.x there is no room for a buffer for each."""
    tile = np.arange(128 * 128.0).reshape(128, 128)
    return launch(large_stores_kernel, typed([tile, tile], "fp32"), out([tile, -tile] * 2, "fp32"), 2, N=128)
