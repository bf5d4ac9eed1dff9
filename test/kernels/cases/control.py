"""Control flow: branches, loops and calls, and the values that cross them."""

from __future__ import annotations

import numpy as np

from cases.language import jit, load_dense, offsets2, store_dense, store_rows, tl
from launch import case, integers, launch, out, typed


@jit
def add_kernel(x, y, z, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(z + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@case([1, 1000], [2, 1000], [4, 1008], [8, 3], [16, 1008], [32, 1001], targets=(70, 90, 121))
def vector_add(rng, warps, n):
    x, y = integers(rng, (2, n), 1000, "fp32")
    return launch(add_kernel, x, y, out(x + y), n, grid=(2,), warps=warps, B=512)


@jit
def grid_kernel(y):
    x_id, y_id, z_id = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    place = (z_id * tl.num_programs(1) + y_id) * tl.num_programs(0) + x_id
    store_rows(y + 4 * place, (x_id, y_id, z_id, tl.num_programs(2)))


@case()
def grid_queries(rng):
    return launch(grid_kernel, out([(x, y, z, 4) for z, y, x in np.ndindex(4, 3, 2)], "i32"), grid=(2, 3, 4))


@jit
def empty_kernel(x):
    pass


@case()
def empty(rng):
    return launch(empty_kernel, typed([1], "i32"))


@jit
def branches_kernel(x, y, counts):
    pid = tl.program_id(0)
    tile, count = load_dense(x, (16, 32)), 0
    if pid == 0:
        tile, count = tile * 2, 10
    elif pid < 3:
        if tl.sum(tile) % 2 == pid % 2:
            tile = tile + tl.max(tile, 0)[None, :]
        count = pid + 20
    else:
        tile = tl.load(x + tl.arange(0, 16)[:, None] + tl.arange(0, 32)[None, :] * 16)
    store_dense(y + pid * 512, tile)
    tl.store(counts + pid, count)


@case()
def branches(rng):
    """The branches' tiles want different layouts."""
    x = np.abs(integers(rng, (16, 32), 100, "i32"))
    tiles = [x * 2, *(x + x.max(0) * (x.sum() % 2 == pid % 2) for pid in (1, 2)), x.reshape(32, 16).T]
    return launch(branches_kernel, x, out(tiles, "i32"), out([10, 21, 22, 0], "i32"), grid=(4,))


@jit
def early_return_kernel(x, y, skip):
    pid = tl.program_id(0)
    if pid == skip:
        return
    tile = load_dense(x, (128,))
    if pid > 1:
        if pid % 2 == 1:
            store_dense(y + pid * 128, -tile)
            return
        tile += tl.sum(tile)
    store_dense(y + pid * 128, tile + pid)


@case()
def early_return(rng):
    x = integers(rng, 128, 100, "i32")
    return launch(early_return_kernel, x, out([x, x + 1, x * 0 + 7, -x, x + x.sum() + 4], "i32", 7), 2, grid=(5,))


@jit(noinline=True)
def classify(x, low, high):
    if x < low:
        return -1, low - x
    if x > high:
        return 1, x - high
    return 0, 0


@jit(noinline=True)
def fill_row(y, row, x):
    side, distance = classify(x, -20, 20)
    store_dense(y + row * 64, tl.cumsum(tl.full((64,), 1, tl.int32)) * side + distance)


@jit
def calls_kernel(x, y, n):
    for row in range(n):
        value = tl.load(x + row)
        if value != 0:
            fill_row(y, row, value)


@case()
def noinline_calls(rng):
    x = np.array([-50, 0, 3, 21, -20, 99])
    rows = np.outer(np.sign(x) * (abs(x) > 20), np.arange(1, 65)) + np.maximum(abs(x) - 20, 0)[:, None]
    rows[1] = 7
    return launch(calls_kernel, typed(x, "i32"), out(rows, "i32", 7), len(x))


@jit
def pick_tile(tile, which):
    if which == 0:
        return tile + 1
    if which == 1:
        return tile * 3
    return -tile


@jit
def inlined_returns_kernel(x, y, n):
    tile = load_dense(x, (256,))
    for i in range(n):
        tile = pick_tile(tile, i % 3)
    store_dense(y, tile)


@case()
def returns_inside_loop(rng):
    """Triton cannot inline this callee, whose arguments are tensors."""
    x = integers(rng, 256, 100, "i32")
    return launch(inlined_returns_kernel, x, out((-(x + 1) * 3 + 1) * 3), 5)


@jit
def range_kernel(y, start, stop, step):
    count, total, last = 0, tl.zeros((32,), tl.int64), start
    for i in range(start, stop, step):
        count, total, last = count + 1, total * 3 + i + tl.arange(0, 32), i
    store_rows(y, (total, tl.broadcast_to(count, (32,)), tl.broadcast_to(last, (32,))))


@case([0, 10, 3], [-7, 8, 4], [5, 5, 2], [9, 2, 2], [2**33, 2**33 + 2**35, 2**33 - 1], [2**31 - 9, 2**31 - 3, 2])
def loop_bounds(rng, start, stop, step):
    trips, total = range(start, stop, step), np.zeros(32, np.int64)
    for i in trips:
        total = total * 3 + i + np.arange(32)
    expected = np.broadcast_arrays(total, len(trips), trips[-1] if trips else start)
    return launch(range_kernel, out(expected, "i64"), start, stop, step)


@jit
def countdown_kernel(x, y, n, STEP: tl.constexpr):
    tile = tl.zeros((64,), tl.int32)
    rows = x + (n - 1) * 64 + tl.arange(0, 64)
    for i in range(n - 1, -1, STEP):
        tile = tile * 2 + tl.load(rows) * i.to(tl.int32)
        rows += STEP * 64
    store_dense(y, tile)


@case([-1, "i32"], [-3, "i64"])
def loop_downwards(rng, step, counter):
    x, tile = integers(rng, (8, 64), 100, "i32"), 0
    for i in range(7, -1, step):
        tile = tile * 2 + x[i] * i
    return launch(countdown_kernel, x, out(tile), typed(8, counter)[0], STEP=step)


@jit
def nested_loops_kernel(x, y, n):
    total = tl.zeros((8, 16), tl.int32)
    for i in tl.range(n, disable_licm=True):
        row = tl.zeros((8, 16), tl.int32)
        for j in tl.range(i, n, loop_unroll_factor=2):
            for k in tl.static_range(2):
                row += load_dense(x + j * 128, (8, 16)) << k
        total = total * 2 + row
    store_dense(y, total)


@case()
def nested_loops(rng):
    x = integers(rng, (5, 8, 16), 100, "i32")
    return launch(nested_loops_kernel, x, out(sum(x[i:].sum(0) * 3 << 4 - i for i in range(5)), "i32"), 5)


@jit
def rotating_kernel(x, y, n):
    """Carried values trade places, one comes from outside the loop, and an index tensor is carried too."""
    a, b, c = load_dense(x, (64,)), tl.arange(0, 64), tl.zeros((64,), tl.int32)
    outside, flag, mask = a + 5, n > 100, b < 0
    for i in range(n):
        a, b, c = b, a + c, outside
        flag, mask = not flag, mask ^ (tl.arange(0, 64) % (i + 2) == 0)
    store_rows(y, (a, b, c, tl.where(mask & flag, 1, 0)))


@case()
def loop_rotates_values(rng):
    x = integers(rng, 64, 100, "i32")
    a, b, c = x, np.arange(64), 0
    for _ in range(5):
        a, b, c = b, a + c, x + 5
    mask = np.logical_xor.reduce([np.arange(64) % (i + 2) == 0 for i in range(5)])
    return launch(rotating_kernel, x, out([a, b, c, mask], "i32"), 5)


@jit
def transposing_loop_kernel(x, y, n):
    tile = load_dense(x, (32, 32))
    for _ in range(n):
        tile = tile.T * 2 + offsets2(32, 32)
    store_dense(y, tile)


@case()
def loop_transposes(rng):
    """No one layout suits both ends of the loop's body."""
    tile = x = integers(rng, (32, 32), 100, "i32")
    for _ in range(3):
        tile = tile.T * 2 + np.arange(1024).reshape(32, 32)
    return launch(transposing_loop_kernel, x, out(tile, "i32"), 3)


@jit
def collatz_kernel(x, y, rounds):
    values, steps, count = load_dense(x + tl.program_id(0) * 128, (128,)), tl.zeros((128,), tl.int32), 0
    while tl.max(values) > 1:
        steps += values > 1
        values = tl.where(values == 1, 1, tl.where(values % 2 == 0, values // 2, 3 * values + 1))
        count += 1
    store_dense(y + tl.program_id(0) * 128, steps)
    tl.store(rounds + tl.program_id(0), count)


@case()
def while_reduces(rng):
    """The second program's loop never runs."""

    def steps(value):
        return 0 if value == 1 else 1 + steps(value // 2 if value % 2 == 0 else 3 * value + 1)

    x = np.stack([rng.integers(1, 27, 128), np.ones(128, int)])
    counts = np.vectorize(steps)(x)
    return launch(collatz_kernel, typed(x, "i64"), out(counts, "i32"), out(counts.max(1), "i32"), grid=(2,))


@jit
def search_kernel(sorted_values, needles, places, n, count):
    for i in range(count):
        needle, low, high = tl.load(needles + i), 0, n
        while low < high:
            middle = (low + high) // 2
            if tl.load(sorted_values + middle) < needle:
                low = middle + 1
            else:
                high = middle
        tl.store(places + i, low)


@case()
def while_searches(rng):
    values, needles = np.sort(integers(rng, 100, 500, "fp32")), integers(rng, 9, 600, "fp32")
    return launch(search_kernel, values, needles, out(np.searchsorted(values, needles), "i32"), 100, 9)


@jit
def chosen_pointers_kernel(a, b, y, flag):
    pid, i = tl.program_id(0), tl.arange(0, 128)
    if pid == 0:
        scalar, tile = a + 3, b + i * 2
    else:
        tl.store(y + 1280, pid)
        scalar, tile = b, a + 255 - i
    picked = a if flag else b
    mixed = tl.where(i % 3 == pid, a + i, b + 128 + i)
    whole = tl.where(pid == 0, a + i, b + i + 1)
    store_rows(y + pid * 640, (tl.load(scalar + i), tl.load(tile), tl.load(picked + i), tl.load(mixed + 0), tl.load(whole + 2)))


@case()
def pointers_chosen(rng):
    (a, b), i = integers(rng, (2, 256), 1000, "i32"), np.arange(128)
    first = [a[3:131], b[::2], a[:128], np.where(i % 3 == 0, a[:128], b[128:]), a[2:130]]
    second = [b[:128], a[:127:-1], a[:128], np.where(i % 3 == 1, a[:128], b[128:]), b[3:131]]
    return launch(chosen_pointers_kernel, a, b, out(np.append([first, second], 1), "i32"), np.True_, grid=(2,))


@jit
def carried_pointers_kernel(x, jumps, y, n):
    """Pointers that advance by lane, by loaded amounts, only sometimes, and that are read after the loop."""
    i = tl.arange(0, 64)
    spread, chased, sometimes, scalar = x + i, x + i, x + i, x
    total = tl.zeros((64,), tl.int32)
    for step in range(n):
        total += tl.load(spread) + 2 * tl.load(chased) + 3 * tl.load(sometimes) + tl.load(scalar)
        spread += i % 4
        chased += tl.load(jumps + step * 64 + i)
        scalar += step
        if step % 2 == 1:
            sometimes += 65
    store_rows(y, (total, tl.load(spread), tl.load(chased), tl.load(sometimes)))


@case()
def pointers_carried(rng):
    x, jumps, i = integers(rng, 256, 1000, "i32"), rng.integers(0, 9, (5, 64)), np.arange(64)
    places = [(i + i % 4 * step, i + jumps[:step].sum(0), i + step // 2 * 65, sum(range(step))) for step in range(6)]
    total = sum(x[a] + 2 * x[b] + 3 * x[c] + x[d] for a, b, c, d in places[:5])
    return launch(carried_pointers_kernel, x, typed(jumps, "i32"), out([total, *(x[p] for p in places[5][:3])]), 5)


@jit
def ping_pong_kernel(a, b, n):
    """Two pointer tensors trade places in a while loop; each round reads its neighbours' stores."""
    i = tl.arange(0, 256)
    source, target = a + i, b + i
    while n > 0:
        tl.store(target, tl.load(source) + tl.load(source - 1, i > 0, 0))
        tl.debug_barrier()
        source, target = target, source
        n -= 1


@case()
def pointers_swapped(rng):
    rounds = [integers(rng, 256, 100, "i32")]
    for _ in range(3):
        rounds.append(rounds[-1] + np.append(0, rounds[-1][:-1]))
    return launch(ping_pong_kernel, out(rounds[2], "i32", rounds[0]), out(rounds[3], "i32"), 3)


@jit
def guarded_kernel(x, y, n, divisor):
    """Neither the division nor the load may run when the loop does not."""
    total = tl.zeros((32,), tl.int32)
    for _ in range(n):
        total += tl.load(x + 2**20 + tl.arange(0, 32)) // divisor
    store_dense(y, total)


@case()
def loop_never_runs(rng):
    return launch(guarded_kernel, typed([1], "i32"), out(np.zeros(32), "i32"), 0, 0)


@jit
def shared_in_branch_kernel(x, y, n):
    """Values first computed inside a branch or a loop that does not run are needed again after it."""
    i = tl.arange(0, 128)
    if n > 5:
        tl.store(y + 128 + (i * n) % 128, tl.load(x + i * n % 128))
    for _ in range(n - 3):
        tl.store(y + 128 + (i * n) % 128, tl.sum(tl.load(x + i * n % 128)))
    tl.store(y + (i * n) % 128, tl.load(x + i * n % 128) + tl.sum(tl.load(x + i)))


@case()
def values_after_skipped_code(rng):
    x = integers(rng, 128, 100, "i32")
    return launch(shared_in_branch_kernel, x, out(x + x.sum(), "i32"), 3)
