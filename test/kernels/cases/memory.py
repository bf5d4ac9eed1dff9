"""Loads and stores: every width, alignment, mask and hint, and addresses that defeat a hasty analysis."""

from __future__ import annotations

import numpy as np

from cases.language import jit, load_dense, offsets2, store_dense, store_rows, tl
from launch import DTYPES, NEWEST, OLDEST, Shifted, bit_patterns, case, integers, launch, out, table, typed


@jit
def copy_kernel(x, fill, y, n, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(y + i, tl.load(x + i, i < n, tl.load(fill)), i < n + 16)


@case(*([dtype, how] for dtype in ("u1", "i8", "fp8e4nv", "i16", "bf16", "fp32", "i64", "fp64") for how in ("aligned", "ragged")),
      ["u8", "shifted"], ["fp16", "shifted"], ["i32", "shifted"], ["fp64", "shifted"])
def copy(rng, dtype, how):
    n = 1003 if how == "ragged" else 1008
    x, fill = bit_patterns(rng, n, dtype), typed(1, dtype)
    wrap = Shifted if how == "shifted" else lambda buffer: buffer
    return launch(copy_kernel, wrap(x), fill, wrap(out(np.append(x, fill.repeat(16)))), n, B=2048)


@jit
def scalars_kernel(y, flag, tiny, small, whole, long, unsigned, huge, single, double, half, brain):
    store_rows(y, (flag, tiny, small, whole, long, unsigned, huge, single, double, half, brain))


@case()
def scalar_arguments(rng):
    values = {"u1": 1, "i8": -100, "i16": -30000, "i32": -(2**31), "i64": -(2**40), "u32": 2**32 - 5, "u64": 2**63 + 2**20}
    values |= {"fp32": 0.1, "fp64": 1e-300, "fp16": -2.5, "bf16": 3.0 * 2**100}
    scalars = {dtype: DTYPES[dtype].type(value) for dtype, value in values.items()}
    return launch(scalars_kernel, table("fp64", scalars), *scalars.values())


@jit
def scalar_access_kernel(x, y, n):
    pid = tl.program_id(0)
    tl.store(y + pid, tl.load(x + pid, pid < n, -1) + 1, pid != 1)


@case("i8", "fp16", "i64")
def scalar_access(rng, dtype):
    return launch(scalar_access_kernel, typed([5, 6, 7], dtype), out([6, 9, 8, 0], dtype, 9), 3, grid=(4,))


@jit
def in_place_kernel(x, N: tl.constexpr):
    store_dense(x, load_dense(x, (N,)) * 2 + 1)


@case([8, 4], [64, 8], [4096, 4])
def update_in_place(rng, n, warps):
    """With more threads than elements, one that holds a copy must not read what another has already stored."""
    x = integers(rng, n, 100, "i32")
    return launch(in_place_kernel, out(x * 2 + 1, before=x), warps=warps, N=n)


@jit
def addresses_kernel(x, y, n, m):
    """n is a multiple of 16 and m is not."""
    i = tl.arange(0, 512)
    store_rows(y, (
        tl.load(x + i + 1), tl.load(x + m + i), tl.load(x + 511 - i), tl.load(x + i * 2), tl.load(x + i // 2),
        tl.load(x + i % n), tl.load(x + i % m), tl.load(x + (i + 3) % n), tl.load(x + (i ^ 5)),
        tl.load(x + (i | 2)), tl.load(x + (i & -3)), tl.load(x + tl.minimum(i, n + 2)), tl.load(x + i // 6 * 8 + i % 6),
        tl.load(x + (i << 1 >> 2)), tl.load(x + tl.where(i < m, i, i + 4)),
        tl.load(x + 128 + i.to(tl.int8)), tl.load(x + tl.arange(2, 514)), tl.load(x + i + i), tl.load((x + 600) + (-i)),
        tl.load(x + (i + n) // n), tl.load(x + (i + 250).to(tl.uint8).to(tl.int32)),
    ))


@case("fp16", "i32")
def address_patterns(rng, dtype):
    x, i, n, m = typed(rng.permutation(1024), dtype), np.arange(512), 48, 21
    places = {
        "+1": i + 1, "+m": m + i, "reversed": 511 - i, "*2": i * 2, "//2": i // 2,
        "%n": i % n, "%m": i % m, "+3%n": (i + 3) % n, "xor": i ^ 5,
        "or": i | 2, "and": i & -3, "min": np.minimum(i, n + 2), "rows of 6": i // 6 * 8 + i % 6,
        "shifts": i << 1 >> 2, "where": np.where(i < m, i, i + 4),
        "i8": 128 + i.astype(np.int8).astype(int), "from 2": i + 2, "i+i": i + i, "negated": 600 - i,
        "//n": (i + n) // n, "u8": (i + 250) % 256,
    }
    return launch(addresses_kernel, x, table(dtype, {name: x[place] for name, place in places.items()}), n, m)


@jit
def negative_dividends_kernel(x, y):
    i = tl.arange(0, 512)
    store_rows(y, (tl.load(x + 64 + (i - 48) % 16), tl.load(x + 64 + (i - 64) // 8)))


@case()
def address_negative_dividends(rng):
    """Division rounds towards zero, so runs of remainders and of quotients shift by one below zero."""
    x, i = typed(rng.permutation(128), "fp16"), np.arange(512)
    rows = {"%": x[64 + np.fmod(i - 48, 16)], "//": x[64 + np.trunc((i - 64) / 8).astype(int)]}
    return launch(negative_dividends_kernel, x, table("fp16", rows))


@jit
def masks_kernel(x, y, n, m):
    """n is a multiple of 16, yet only some comparisons with it are constant over a vector."""
    i = tl.arange(0, 1024)
    masks = (i < n, i <= n, i > n, i >= n, n > i, n >= i, i == n, i != n, i < m, i + 1 < n, n - i > 0, n - i >= 0, i % 2 == 0,
             (i >= m) & (i < n), (i < 16) | (i > n), ~(i < m), i * 2 < n, i // 3 < n, tl.load(x + i) > 0)
    for row in tl.static_range(len(masks)):
        tl.store(y + row * 1024 + i, tl.load(x + i, masks[row], i))
        tl.store(y + (len(masks) + row) * 1024 + i, i, masks[row])


@case()
def mask_patterns(rng):
    x, i, n, m = integers(rng, 1024, 1000, "i16"), np.arange(1024), 208, 21
    masks = [i < n, i <= n, i > n, i >= n, n > i, n >= i, i == n, i != n, i < m, i + 1 < n, n - i > 0, n - i >= 0, i % 2 == 0,
             (i >= m) & (i < n), (i < 16) | (i > n), ~(i < m), i * 2 < n, i // 3 < n, x > 0]
    return launch(masks_kernel, x, out([*np.where(masks, x, i), *np.where(masks, i, -1)], "i16", -1), n, m)


@jit
def strided_kernel(x, y, stride_0, stride_1, stride_2, n_0, n_1, n_2):
    i, j, k = tl.arange(0, 4)[:, None, None], tl.arange(0, 16)[None, :, None], tl.arange(0, 32)[None, None, :]
    inside = (i < n_0) & (j < n_1) & (k < n_2)
    tl.store(y + (i * n_1 + j) * n_2 + k, tl.load(x + i * stride_0 + j * stride_1 + k * stride_2, inside), inside)


@case((0, 1, 2), (2, 0, 1), (0, 2, 1))
def strided_copy(rng, order):
    x = integers(rng, (3, 16, 32), 1000, "fp16")
    stored = np.ascontiguousarray(x.transpose(order))
    return launch(strided_kernel, stored, out(x), *(stored.strides[order.index(axis)] // 2 for axis in range(3)), *x.shape)


@jit
def embedding_kernel(rows, weights, y, n, D: tl.constexpr):
    """Gathers rows, and scatters them in reverse order of index."""
    i, cols = tl.arange(0, 32), tl.arange(0, D)[None, :]
    row, live = tl.load(rows + i, i < n, 0)[:, None], (i < n)[:, None]
    tl.store(y + (n - 1 - row) * D + cols, tl.load(weights + row * D + cols, live), live)


@case("i64", "i32", "i16")
def indirect_rows(rng, index_type):
    weights = integers(rng, (27, 64), 1000, "fp16")
    return launch(embedding_kernel, typed(rng.permutation(27), index_type), weights, out(weights[::-1]), 27, D=64)


@jit
def far_offsets_kernel(x, y, far, near):
    """Offsets that cancel only in 64 bits, and a 32-bit sum that must wrap before it is widened."""
    i = tl.arange(0, 128)
    store_rows(y, (
        tl.load((x - far) + (far + i)),
        tl.load((x - near.to(tl.int64) * 2 + near) + near + i),
        tl.load(x + 384 + (near + near + i)),
        tl.load((x - near.to(tl.int64) * 2) + (near + i) + near),
    ))


@case()
def wide_offsets(rng):
    x = integers(rng, 256, 1000, "i8")
    return launch(far_offsets_kernel, x, out([x[:128]] * 4), 2**40, 2**31 - 192)


@jit
def long_walk_kernel(x, y, stride, n):
    """Each step fits 32 bits, but their sum does not."""
    i = tl.arange(0, 128)
    pointers = x - stride.to(tl.int64) * n + i
    total = tl.zeros((128,), tl.int32)
    for step in range(n):
        pointers += stride
        total += tl.load(pointers, step == n - 1, 1)
    store_dense(y, total)


@case()
def pointer_walks_far(rng):
    x = integers(rng, 128, 1000, "i32")
    return launch(long_walk_kernel, x, out(x + 5), 2**30, 6)


@jit
def pointer_casts_kernel(x, as_bytes, as_words, distances):
    i = tl.arange(0, 128)
    store_dense(as_bytes, tl.load((x + i).to(tl.pointer_type(tl.uint8)) + 1))
    store_rows(as_words, (
        tl.load(x.to(tl.pointer_type(tl.int32)) + i),
        tl.load(((x + i).to(tl.int64) + 4).to(tl.pointer_type(tl.int32))),
        tl.load((x.to(tl.int64) + 8).to(tl.pointer_type(tl.int32)) + i),
    ))
    store_dense(distances, (x + 2 * i).to(tl.int64) - x.to(tl.int64))


@case()
def pointer_casts(rng):
    x = integers(rng, 130, 1000, "fp32")
    words = x.view(np.int32)
    results = out(x.view(np.uint8)[1:512:4]), out([words[:128], words[1:129], words[2:]]), out(np.arange(128) * 8)
    return launch(pointer_casts_kernel, x, *results)


@jit
def cache_hints_kernel(x, y):
    i = tl.arange(0, 512)
    tl.store(y + i, tl.load(x + i, cache_modifier=".ca"), cache_modifier=".wb")
    tl.store(y + 512 + i, tl.load(x + 512 + i, i < 512, cache_modifier=".cg"), cache_modifier=".cg")
    tl.store(y + 1024 + i, tl.load(x + 1024 + i, cache_modifier=".cv"), cache_modifier=".cs")
    tl.store(y + 1536 + i, tl.load(x + 1536 + i, volatile=True), cache_modifier=".wt")
    tl.store(y + 2048 + i, tl.load(x + 2048 + i, eviction_policy="evict_first"), eviction_policy="evict_last")
    tl.store(y + 2560, tl.load(x + 2560, eviction_policy="evict_last"), eviction_policy="evict_first")


@case("fp32", "i8", targets=(70, 75, 80, 120))
def cache_hints(rng, dtype):
    x = integers(rng, 2561, 100, dtype)
    return launch(cache_hints_kernel, x, out(x))


@jit
def combined_hints_kernel(x, y):
    """PTX has no instruction with both kinds of hint, but hints may be dropped."""
    i = tl.arange(0, 512)
    tile = tl.load(x + i, cache_modifier=".cg", eviction_policy="evict_first")
    tile += tl.load(x + i, volatile=True, eviction_policy="evict_last")
    tl.store(y + i, tile, cache_modifier=".cs", eviction_policy="evict_last")


@case(targets=(70, 90))
def cache_hints_combined(rng):
    x = integers(rng, 512, 100, "fp32")
    return launch(combined_hints_kernel, x, out(2 * x))


@jit
def promises_kernel(x: tl.const, starts, y, n):
    tl.assume(n > 0)
    i = tl.arange(0, 512)
    runs = tl.max_contiguous(tl.multiple_of(tl.load(starts + i // 8) + i % 8, 8), 8)
    same = tl.max_constancy(tl.load(starts + i // 8), 8)
    square = tl.max_contiguous(tl.multiple_of(offsets2(8, 64) % n, (1, 4)), (1, 4))
    store_rows(y, (tl.load(x + runs), tl.load(x + i, same < n, 0), tl.load(x + square).reshape(512)))


@case()
def alignment_promises(rng):
    x, starts, i = integers(rng, 512, 1000, "fp16"), rng.permutation(64) * 8, np.arange(512)
    expected = [x[starts[i // 8] + i % 8], np.where(starts[i // 8] < 100, x, 0), x[i % 100]]
    return launch(promises_kernel, x, typed(starts, "i32"), out(expected, "fp16"), 100)


@jit
def block_pointer_kernel(x, y, M, N, PADDING: tl.constexpr):
    source = tl.make_block_ptr(x, (N, M), (1, N), (-3, 0), (32, 16), (0, 1))
    target = tl.make_block_ptr(y, (32, 48), (48, 1), (0, 0), (32, 16), (1, 0))
    for _ in range(3):
        tl.store(target, tl.load(source, boundary_check=(0, 1), padding_option=PADDING))
        source, target = source.advance((0, 16)), target.advance((0, 16))


@case(["zero", "ttir"], ["nan", "ttir"], ["nan", "source"], releases=(OLDEST,))
def block_pointers(rng, padding, stage):
    x = integers(rng, (40, 25), 1000, "fp32")
    expected = np.pad(x.T, ((3, 4), (0, 8)), constant_values=np.nan if padding == "nan" else 0)
    return launch(block_pointer_kernel, x, out(expected), 40, 25, optimised=stage == "ttir", PADDING=padding)


@jit
def travelling_block_kernel(a, b, y, n):
    if tl.program_id(0) == 0:
        block = tl.make_block_ptr(a, (n,), (1,), (0,), (32,), (0,))
    else:
        block = tl.make_block_ptr(b, (n // 2,), (2,), (-16,), (32,), (0,))
    total, left = tl.zeros((32,), tl.int32), n
    while left > 0:
        total += tl.load(block, boundary_check=(0,), padding_option="zero")
        if left > 32:
            block = block.advance((32,))
        left -= 32
    tl.store(tl.make_block_ptr(y, (32,), (1,), (tl.program_id(0) * 32,), (32,), (0,)), total)


@case(releases=(OLDEST,))
def block_pointers_travel(rng):
    a, b = integers(rng, (2, 80), 100, "i32")
    sums = [np.pad(a, (0, 16)).reshape(3, 32).sum(0), np.pad(b[::2], (16, 40)).reshape(3, 32).sum(0)]
    return launch(travelling_block_kernel, a, b, out(sums, "i32"), 80, grid=(2,), optimised=False)


@jit
def dependent_launch_kernel(x, y):
    tl.extra.cuda.gdc_wait()
    tile = load_dense(x, (128,))
    tl.extra.cuda.gdc_launch_dependents()
    store_dense(y, tile)


@case(targets=(80, 90), releases=(NEWEST,))
def dependent_launch(rng):
    """Before sm_90 a kernel starts only when the one before it has ended, so there is nothing to wait for."""
    x = integers(rng, 128, 100, "i32")
    return launch(dependent_launch_kernel, x, out(x))
