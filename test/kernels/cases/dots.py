"""Single dots of every size, and dots in unusual places. Sums are exact, so no error is allowed."""

from __future__ import annotations

import numpy as np

from cases.language import jit, load_dense, offsets2, store_dense, tl
from launch import DOT_TARGETS, NEWEST, case, integers, launch, out, typed, wide

ACCUMULATOR = {"i8": "i32", "fp64": "fp64"}


def matrices(rng, dtype, *shapes, limit=4):
    """Arrays for the kernel, and the same in float64."""
    arrays = [integers(rng, shape, limit, dtype) for shape in shapes]
    return arrays, [wide(array) for array in arrays]


@jit
def dot_kernel(a, b, c, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr, PRECISION: tl.constexpr, IMPRECISE: tl.constexpr):
    """C += A @ B."""
    x, y = load_dense(a, A), load_dense(b, B)
    store_dense(c, tl.dot(x, y, load_dense(c, C), PRECISION, max_num_imprecise_acc=IMPRECISE, out_dtype=c.dtype.element_ty))


def one_dot(a, b, before, dtype, precision=None, imprecise=None, **fields):
    c = out(before + wide(a) @ wide(b), dtype, before)
    return launch(dot_kernel, a, b, c, A=a.shape, B=b.shape, C=before.shape, PRECISION=precision, IMPRECISE=imprecise, **fields)


def random_dot(rng, dtype, size, result=None, **fields):
    *batch, m, n, k = size
    (a, b), _ = matrices(rng, dtype, (*batch, m, k), (*batch, k, n))
    return one_dot(a, b, integers(rng, (*batch, m, n), 100), result or ACCUMULATOR.get(dtype, "fp32"), **fields)


@case(["fp16", (1, 1, 16)], ["fp16", (1, 64, 64)], ["fp16", (64, 1, 32)], ["fp16", (8, 8, 16)], ["fp16", (16, 16, 16)],
      ["fp16", (64, 8, 16)], ["fp16", (256, 16, 16)], ["bf16", (4, 256, 32)], ["fp16", (16, 16, 512)], ["fp32", (2, 4, 16)],
      ["fp32", (64, 16, 16)], ["i8", (8, 4, 32)], ["i8", (64, 16, 32)], ["fp8e4nv", (16, 8, 32)], ["fp64", (4, 16, 16)],
      targets=DOT_TARGETS)
def dot_small(rng, dtype, size):
    return random_dot(rng, dtype, size)


@case(["fp32", (64, 32, 8)], ["fp64", (16, 16, 4)], ["fp64", (32, 8, 8)], targets=DOT_TARGETS, releases=(NEWEST,))
def dot_short(rng, dtype, size):
    return random_dot(rng, dtype, size)


@case([(256, 128, 16), 8], [(64, 512, 16), 8], [(128, 64, 32), 4], targets=DOT_TARGETS)
def dot_large(rng, size, warps):
    return random_dot(rng, "fp16", size, warps=warps)


@case(["fp16", (2, 32, 32, 32), 4], ["fp16", (8, 16, 16, 16), 4], ["bf16", (2, 64, 64, 16), 8], ["fp32", (4, 16, 32, 16), 2],
      ["i8", (2, 16, 16, 64), 1], ["fp16", (1, 64, 32, 32), 4], ["fp64", (2, 16, 16, 16), 4], targets=DOT_TARGETS)
def dot_batched(rng, dtype, size, warps):
    return random_dot(rng, dtype, size, warps=warps)


@case((2, 8, 16, 16), (4, 4, 16), targets=(80,))
def dot_ieee(rng, size):
    return random_dot(rng, "fp32", size, precision="ieee")


@case(["fp16", (128, 64, 32)], ["fp16", (32, 32, 64)], ["fp8e5", (64, 32, 64)], targets=(*DOT_TARGETS, 89))
def dot_into_fp16(rng, dtype, size):
    return random_dot(rng, dtype, size, "fp16")


@case(0, 32, 64, targets=(90,))
def dot_imprecise_runs(rng, length):
    return random_dot(rng, "fp8e4nv", (64, 64, 128), imprecise=length)


@case("fp8e4nv", "fp8e5", targets=(70, 75, 80, 86, 89, 90, 100, 120))
def dot_every_fp8_code(rng, dtype):
    """Each code, subnormals, infinities and NaNs too, is alone in its row of A. B is all ones."""
    a = typed(np.zeros((256, 32)), dtype)
    a.view(np.uint8)[np.arange(256), np.arange(256) % 32] = np.arange(256)
    return one_dot(a, typed(np.ones((32, 16)), dtype), np.zeros((256, 16)), "fp32")


@case("bf16", "fp32", targets=DOT_TARGETS)
def dot_beyond_fp16_range(rng, dtype):
    """No fallback may narrow these to fp16."""
    _, (a, b) = matrices(rng, dtype, (64, 32), (32, 32))
    return one_dot(typed(a * 2.0**40, dtype), typed(b * 2.0**-30, dtype), np.zeros((64, 32)), "fp32")


@jit
def chain_kernel(a, b, c, d, M: tl.constexpr, N: tl.constexpr, AS: tl.constexpr):
    """The product of A and B, M x N, is an operand of a second dot."""
    first = tl.dot(load_dense(a, (M, 32)), load_dense(b, (32, N))).to(c.dtype.element_ty)
    if AS == "a":
        second = tl.dot(first, load_dense(c, (N, 64)))
    elif AS == "b":
        second = tl.dot(load_dense(c, (64, M)), first)
    elif AS == "at":
        second = tl.dot(first.T, load_dense(c, (M, 64)))
    else:
        second = tl.dot(first, first.T)
    store_dense(d, second)


@case(["a", "fp16", (128, 64), 4], ["a", "fp16", (64, 64), 8], ["a", "bf16", (16, 128), 4], ["a", "fp32", (64, 32), 4],
      ["a", "i8", (64, 64), 4], ["a", "fp8e4nv", (128, 64), 4], ["a", "fp64", (32, 32), 4], ["b", "fp16", (64, 64), 4],
      ["at", "fp16", (32, 64), 4], ["both", "fp16", (64, 32), 4], targets=DOT_TARGETS)
def dot_chain(rng, role, dtype, size, warps):
    m, n = size
    arrays, (a, b, c) = matrices(rng, dtype, (m, 32), (32, n), {"a": (n, 64), "b": (64, m)}.get(role, (m, 64)), limit=1)
    first = wide(typed(a @ b, dtype))
    left, right = {"a": (first, c), "b": (c, first), "at": (first.T, c), "both": (first, first.T)}[role]
    return launch(chain_kernel, *arrays, out(left @ right, ACCUMULATOR.get(dtype, "fp32")), warps=warps, M=m, N=n, AS=role)


@jit
def step_tiles(a, b, step, M: tl.constexpr, N: tl.constexpr):
    return load_dense(a + step * M * 32, (M, 32)), load_dense(b + step * 32 * N, (32, N))


def steps(rng, count, m=64, n=64):
    """A and B with a tile for each step, and each step's product."""
    arrays, (a, b) = matrices(rng, "fp16", (count, m, 32), (count, 32, n))
    return arrays, a @ b


@jit
def shared_accumulator_kernel(a, b, c, count, M: tl.constexpr, N: tl.constexpr):
    acc = tl.zeros((M, N), tl.float32)
    for step in range(0, count, 2):
        x, y = step_tiles(a, b, step, M, N)
        acc = tl.dot(x, y, acc)
        x, y = step_tiles(a, b, step + 1, M, N)
        acc += tl.dot(x, y)
    store_dense(c, acc)


@case(16, 64, 128, targets=(*DOT_TARGETS, 103))
def dots_share_accumulator(rng, m):
    arrays, products = steps(rng, 8, m)
    return launch(shared_accumulator_kernel, *arrays, out(products.sum(0), "fp32"), 8, M=m, N=64)


@jit
def two_accumulators_kernel(a, b, b2, c, count, M: tl.constexpr, N: tl.constexpr):
    """A gated unit: two products of one A, which meet in the epilogue."""
    gate, up = tl.zeros((M, N), tl.float32), tl.zeros((M, N), tl.float32)
    for step in range(count):
        x, y = step_tiles(a, b, step, M, N)
        gate = tl.dot(x, y, gate)
        up = tl.dot(x, load_dense(b2 + step * 32 * N, (32, N)), up)
    store_dense(c, tl.maximum(gate, 0.0) * up)


@case(targets=DOT_TARGETS)
def dots_share_operand(rng):
    arrays, (a, b, b2) = matrices(rng, "fp16", (5, 128, 32), (5, 32, 64), (5, 32, 64))
    expected = np.maximum((a @ b).sum(0), 0) * (a @ b2).sum(0)
    return launch(two_accumulators_kernel, *arrays, out(expected, "fp32"), 5, M=128, N=64)


@jit
def dot_under_if_kernel(a, b, c, flags, count, M: tl.constexpr, N: tl.constexpr, LOAD_FIRST: tl.constexpr):
    acc = tl.zeros((M, N), tl.float32)
    for step in range(count):
        if LOAD_FIRST:
            x, y = step_tiles(a, b, step, M, N)
            if tl.load(flags + step) != 0:
                acc = tl.dot(x, y, acc)
            else:
                acc -= 1.0
        elif tl.load(flags + step) != 0:
            x, y = step_tiles(a, b, step, M, N)
            acc = tl.dot(x, y, acc)
    store_dense(c, acc)


@case("loads_outside", "loads_inside", targets=DOT_TARGETS)
def dot_under_if(rng, where):
    """Where the loads are conditional, the last step's tiles do not exist."""
    flags, first = np.array([0, 1, 1, 0, 0, 1, 0]), where == "loads_outside"
    arrays, products = steps(rng, 7 if first else 6)
    expected = products[np.flatnonzero(flags)].sum(0) - 4 * first
    return launch(dot_under_if_kernel, *arrays, out(expected, "fp32"), typed(flags, "i32"), 7, M=64, N=64, LOAD_FIRST=first)


@jit
def dots_in_branches_kernel(a, b, c, count, M: tl.constexpr, N: tl.constexpr):
    """Program 2 leaves early, 1 loops, and 0 does one dot."""
    pid = tl.program_id(0)
    if pid == 2:
        return
    if pid == 1:
        acc = tl.full((M, N), 1.0, tl.float32)
        for step in range(count):
            x, y = step_tiles(a, b, step, M, N)
            acc = tl.dot(x, y, acc)
    else:
        x, y = step_tiles(a, b, 0, M, N)
        acc = tl.dot(x, -y)
    store_dense(c + pid * M * N, acc)


@case(targets=DOT_TARGETS)
def dots_in_branches(rng):
    arrays, products = steps(rng, 4, 128)
    expected = [-products[0], products.sum(0) + 1, np.full((128, 64), 7)]
    return launch(dots_in_branches_kernel, *arrays, out(expected, "fp32", 7), 4, grid=(3,), M=128, N=64)


@jit
def dot_under_while_kernel(a, b, c, following, M: tl.constexpr, N: tl.constexpr):
    """Walks a linked list of tiles."""
    acc, step = tl.zeros((M, N), tl.float32), tl.program_id(0)
    while step >= 0:
        x, y = step_tiles(a, b, step, M, N)
        acc = tl.dot(x, y, acc)
        step = tl.load(following + step)
    store_dense(c, acc)


@case(targets=DOT_TARGETS)
def dot_under_while(rng):
    arrays, products = steps(rng, 5)
    expected = out(products[[0, 3, 1, 4]].sum(0), "fp32")
    return launch(dot_under_while_kernel, *arrays, expected, typed([3, 4, 0, 1, -1], "i32"), M=64, N=64)


@jit
def dot_decides_exit_kernel(a, b, c, taken, limit, M: tl.constexpr, N: tl.constexpr):
    acc, step = tl.zeros((M, N), tl.float32), 0
    while tl.max(acc) < limit:
        x, y = step_tiles(a, b, step, M, N)
        acc = tl.dot(tl.abs(x), tl.abs(y), acc)
        step += 1
    store_dense(c, acc)
    tl.store(taken, step)


@case(targets=DOT_TARGETS)
def dot_decides_exit(rng):
    arrays, (a, b) = matrices(rng, "fp16", (3, 64, 32), (3, 32, 32))
    total = (np.abs(a) @ np.abs(b)).sum(0)
    return launch(dot_decides_exit_kernel, *arrays, out(total, "fp32"), out(3, "i32"), float(total.max()), M=64, N=32)


@jit
def running_products_kernel(a, b, c, row_sums, count, M: tl.constexpr, N: tl.constexpr):
    """Every step reads the accumulator: before its dot, and after."""
    acc, sums = tl.zeros((M, N), tl.float32), tl.zeros((M,), tl.float32)
    for step in range(count):
        x, y = step_tiles(a, b, step, M, N)
        previous = acc
        acc = tl.dot(x, y, acc)
        sums += tl.sum(previous, 1)
        store_dense(c + step * M * N, acc)
    store_dense(row_sums, sums)


@case(targets=DOT_TARGETS)
def dot_running_products(rng):
    arrays, products = steps(rng, 4, 64, 32)
    running = products.cumsum(0)
    return launch(running_products_kernel, *arrays, out(running, "fp32"), out(running[:-1].sum((0, 2)), "fp32"), 4, M=64, N=32)


@jit
def recurrence_kernel(x, w, y, count, M: tl.constexpr, N: tl.constexpr):
    """Each step's result is the next step's A; B never changes."""
    state, weights = load_dense(x, (M, N)), load_dense(w, (N, N))
    for _ in range(count):
        state = tl.clamp(tl.dot(state, weights), -3.0, 3.0).to(tl.float16)
    store_dense(y, state)


@case(targets=DOT_TARGETS)
def dot_recurrence(rng):
    arrays, (x, w) = matrices(rng, "fp16", (64, 32), (32, 32), limit=1)
    for _ in range(4):
        x = np.clip(x @ w, -3, 3)
    return launch(recurrence_kernel, *arrays, out(x, "fp16"), 4, M=64, N=32)


@jit
def reads_own_output_kernel(chain, w, count, N: tl.constexpr):
    """Each step loads what the step before stored, so no load may run ahead."""
    weights = load_dense(w, (N, N))
    for step in range(count):
        product = tl.dot(load_dense(chain + step * N * N, (N, N)), weights)
        store_dense(chain + (step + 1) * N * N, tl.clamp(product, -3.0, 3.0))
        tl.debug_barrier()


@case(targets=DOT_TARGETS)
def dot_reads_own_output(rng):
    (_, weights), (x, w) = matrices(rng, "fp16", (64, 64), (64, 64), limit=1)
    chain = [x]
    for _ in range(3):
        chain.append(np.clip(chain[-1] @ w, -3, 3))
    return launch(reads_own_output_kernel, out(chain, "fp16", x), weights, 3, N=64)


@jit
def promoted_kernel(a, b, c, scales, count, M: tl.constexpr, N: tl.constexpr):
    """Block-wise fp8: each step's product is scaled before it is added."""
    acc = tl.zeros((M, N), tl.float32)
    for step in range(count):
        x, y = step_tiles(a, b, step, M, N)
        acc += tl.dot(x, y) * tl.load(scales + step * M + tl.arange(0, M))[:, None]
    store_dense(c, acc)


@case(targets=(*DOT_TARGETS, 89))
def dot_scaled_each_step(rng):
    arrays, (a, b) = matrices(rng, "fp8e4nv", (5, 64, 32), (5, 32, 64))
    scales = integers(rng, (5, 64, 1), 8) / 4
    return launch(promoted_kernel, *arrays, out((a @ b * scales).sum(0), "fp32"), typed(scales, "fp32"), 5, M=64, N=64)


@jit
def load_used_twice_kernel(a, b, c, norms, count, M: tl.constexpr, N: tl.constexpr):
    """A feeds a reduction as well as the dot, and its masked columns are ones, not zeros."""
    acc, squares = tl.zeros((M, N), tl.float32), tl.zeros((M,), tl.float32)
    for step in range(count):
        x = tl.load(a + step * M * 32 + offsets2(M, 32), (tl.arange(0, 32) < 32 - 8 * step)[None, :], 1.0)
        acc = tl.dot(x, load_dense(b + step * 32 * N, (32, N)), acc)
        squares += tl.sum(x.to(tl.float32) * x, 1)
    store_dense(c, acc - squares[:, None])
    store_dense(norms, squares)


@case(targets=DOT_TARGETS)
def dot_operand_used_twice(rng):
    arrays, (a, b) = matrices(rng, "fp16", (4, 64, 32), (4, 32, 64))
    a = np.where(np.arange(32) < 32 - 8 * np.arange(4)[:, None, None], a, 1)
    squares = (a * a).sum((0, 2))
    expected = out((a @ b).sum(0) - squares[:, None], "fp32")
    return launch(load_used_twice_kernel, *arrays, expected, out(squares, "fp32"), 4, M=64, N=64)


@jit
def computed_operands_kernel(x, c, N: tl.constexpr):
    """Operands that come from no load: a triangle of ones, a constant and a broadcast row."""
    i = tl.arange(0, N)
    values = load_dense(x, (N, N))
    store_dense(c, tl.dot((i[:, None] >= i[None, :]).to(tl.float16), values))
    store_dense(c + N * N, tl.dot(values, tl.full((N, N), 2.0, tl.float16)))
    store_dense(c + 2 * N * N, tl.dot(tl.broadcast_to(tl.load(x + i)[None, :], (N, N)), values))
    store_dense(c + 3 * N * N, tl.dot(values.T, values, values.to(tl.float32)).T)


@case(targets=DOT_TARGETS)
def dot_computed_operands(rng):
    arrays, (x,) = matrices(rng, "fp16", (64, 64))
    expected = [x.cumsum(0), x @ np.full((64, 64), 2), np.tile(x[0] @ x, (64, 1)), (x.T @ x + x).T]
    return launch(computed_operands_kernel, *arrays, out(expected, "fp32"), N=64)


@jit
def epilogues_kernel(a, b, halves, scans, best, column_sums, M: tl.constexpr, N: tl.constexpr):
    """What else may read an accumulator's layout."""
    x, y = step_tiles(a, b, 0, M, N)
    acc = tl.dot(x, y)
    even, odd = tl.split(acc.reshape(M, N // 2, 2))
    left, right = tl.split(acc.reshape(M, 2, N // 2).permute(0, 2, 1))
    store_dense(halves, even * odd + left - right)
    store_dense(scans, tl.cumsum(acc, 1) + tl.cumsum(acc, 0))
    store_dense(best, tl.argmax(acc, 1))
    store_dense(column_sums, tl.sum(acc, 0))


@case(4, 8, targets=DOT_TARGETS)
def dot_epilogues(rng, warps):
    arrays, (c,) = steps(rng, 1, 64, 64)
    halves = out(c[:, 0::2] * c[:, 1::2] + c[:, :32] - c[:, 32:], "fp32")
    results = (halves, out(c.cumsum(1) + c.cumsum(0), "fp32"), out(c.argmax(1), "i32"), out(c.sum(0), "fp32"))
    return launch(epilogues_kernel, *arrays, *results, warps=warps, M=64, N=64)
