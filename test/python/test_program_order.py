"""One program behaves as if its ops ran one after another, whatever overlaps. The emulator reports any race."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from jit_kernels import whole_numbers

ARCHS = [75, 80, 90, 100]
WITH_TMA = [90, 100, 120]


def notes_of(kernel):
    return "\n".join(kernel.metadata.dotptx_notes)


def shuffling(size):
    return np.eye(size, dtype=np.float16)[np.random.default_rng(0).permutation(size)]


@triton.jit
def square(N: tl.constexpr):
    return tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]


@triton.jit
def swap_tiles(x, n, N: tl.constexpr):
    r, c = tl.arange(0, N)[:, None], tl.arange(0, N)[None, :]
    upper, lower = tl.load(x + r * n + N + c), tl.load(x + (N + r) * n + c)
    tl.store(x + (N + c) * n + r, upper)
    tl.store(x + c * n + N + r, lower)


@pytest.mark.parametrize("arch", ARCHS)
def test_equal_layouts_are_not_equal_addresses(emulate, arch):
    emulate(arch)
    x = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    want = x.copy()
    want[:32, 32:], want[32:, :32] = x[32:, :32].T, x[:32, 32:].T
    swap_tiles[(1,)](x, 64, 32)
    assert (x == want).all()


@triton.jit
def copy(source, target, N: tl.constexpr):
    tl.store(target + tl.arange(0, N), tl.load(source + tl.arange(0, N)))


@pytest.mark.parametrize("shift", [-128, -4, 0, 1, 512])
def test_parameters_that_overlap_in_part(emulate, shift):
    emulate()
    x = np.arange(2048, dtype=np.int32)
    want = x.copy()
    want[256 + shift :][:1024] = x[256:][:1024]
    copy[(1,)](x[256:], x[256 + shift :], 1024)
    assert (x == want).all()


@triton.jit
def through_a_table(table, x, out, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(tl.load(table).to(tl.pointer_type(tl.int32)) + at, at)
    tl.store(out + at, tl.load(x + N - 1 - at))


def test_a_loaded_pointer_may_lead_anywhere(emulate):
    emulate()
    x, out = np.zeros(1024, np.int32), np.zeros(1024, np.int32)
    through_a_table[(1,)](np.int64([x.ctypes.data]), x, out, 1024)
    assert (out == np.arange(1024)[::-1]).all()


@triton.jit
def rows(out, stride, trips, N: tl.constexpr):
    for row in range(trips):
        tl.store(out + row * stride + tl.arange(0, N), tl.full((N,), row, tl.int32))


@pytest.mark.parametrize("stride", [0, -128, 48, 512])
def test_a_store_meets_its_own_earlier_trips(emulate, stride):
    emulate()
    out, want = np.zeros((2, 4096), np.int32)
    rows[(1,)](out[1024:], stride, 5, 512)
    for row in range(5):
        want[1024 + row * stride :][:512] = row
    assert (out == want).all()


@triton.jit
def double_in_place(x, n, N: tl.constexpr):
    for start in range(0, n, N):
        at = start + tl.arange(0, N)
        tl.store(x + at, 2 * tl.load(x + at, at < n), at < n)


@triton.jit
def double_into(x, out, n, N: tl.constexpr):
    for start in range(0, n, N):
        at = start + tl.arange(0, N)
        tl.store(out + at, 2 * tl.load(x + at, at < n), at < n)


def test_what_is_proved_or_promised_needs_no_barrier(emulate):
    emulate()
    x, out = np.ones((2, 4000), np.float32).copy(), np.zeros(4000, np.float32)
    assert "bar.sync" not in double_in_place[(1,)](x, 4000, 1024).asm["ptx"]
    assert "bar.sync" not in double_into[(1,)](x, out, 4000, 1024).asm["ptx"]
    assert (out == 4).all()


@triton.jit
def recur(source, target, w, steps, width, N: tl.constexpr):
    i = tl.arange(0, N)
    tile, inside = i[:, None] * width + i[None, :], (i[:, None] < width) & (i[None, :] < width)
    weights = tl.load(w + tile, inside, 0.0)
    for t in range(steps):
        state = tl.load(source + t * width * width + tile, inside, 0.0)
        tl.store(target + (t + 1) * width * width + tile, tl.dot(state, weights).to(tl.float16), inside)


@triton.jit
def recur_by_descriptors(source, target, w, steps, N: tl.constexpr, SPECIALISE: tl.constexpr):
    for t in tl.range(steps):
        acc = tl.zeros((N, N), tl.float32)
        for _ in tl.range(1, steps - 2, warp_specialize=SPECIALISE):
            acc = tl.dot(source.load([t * N, 0]), w.load([0, 0]), acc)
        target.store([(t + 1) * N, 0], (acc * 0.5).to(tl.float16))


def states(width, steps):
    h, w = np.zeros((steps + 1, width, width), np.float16), shuffling(width)
    h[0] = whole_numbers(width, width)
    return h, w, np.stack([h[0] @ np.linalg.matrix_power(w.astype(np.float32), t) for t in range(steps + 1)])


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("width", [30, 64])
def test_loads_do_not_run_ahead_of_a_store(emulate, arch, width):
    emulate(arch)
    h, w, want = states(width, 5)
    recur[(1,)](h, h, w, 5, width, 64)
    assert (h == want).all()


@pytest.mark.parametrize("arch", [90, 100])
@pytest.mark.parametrize(("specialise", "ctas"), [(False, 1), (True, 1), (False, 2), (True, 2)])
def test_a_loader_waits_for_the_tile_before(emulate, arch, specialise, ctas):
    emulate(arch)
    h, w, want = states(128, 5)
    source, target, weights = (TensorDescriptor.from_tensor(x.reshape(-1, 128), [128, 128]) for x in (h, h, w))
    options = {"num_ctas": ctas, "num_stages": 2, "dotptx_disable": "" if specialise else "warp-specialize"}
    kernel = recur_by_descriptors[(1,)](source, target, weights, 5, 128, specialise, **options)
    assert (h == want).all()
    assert ("more warps load" in notes_of(kernel)) == specialise
    assert "does all the work" not in notes_of(kernel)


@triton.jit
def transpose(x, out, N: tl.constexpr):
    tl.store(out + square(N), tl.trans(tl.load(x + square(N))))


@pytest.mark.parametrize("ctas", [2, 4])
def test_the_blocks_of_a_cluster_keep_order(emulate, ctas):
    emulate(90)
    x = np.arange(128 * 128, dtype=np.float32).reshape(128, 128)
    want = x.T.copy()
    kernel = transpose[(1,)](x, x, 128, num_ctas=ctas)
    assert (x == want).all()
    assert "stores a slice" in notes_of(kernel)


@triton.jit
def paint(out, step, trips, N: tl.constexpr):
    for i in range(trips):
        out.store([i * step, 0], tl.full((N, N), i, tl.float32))
        out.store([i * step, N], tl.full((N, N), -i, tl.float32))


@pytest.mark.parametrize("arch", WITH_TMA)
@pytest.mark.parametrize("ctas", [1, 2])
@pytest.mark.parametrize(("step", "stride"), [(16, 128), (0, 128), (64, 128), (64, 64)])
def test_tma_stores_that_overlap(emulate, arch, ctas, step, stride):
    """With a stride of 64, the right half of each row is the left half of the next."""
    emulate(arch)
    out, want = np.zeros((2, 257 * 128), np.float32)
    paint[(1,)](TensorDescriptor(out, [256, 128], [stride, 1], [64, 64]), step, 4, 64, num_ctas=ctas)
    window = np.lib.stride_tricks.as_strided(want, (256, 128), (4 * stride, 4))
    for i in range(4):
        window[i * step :][:64, :64] = i
        window[i * step :][:64, 64:] = -i
    assert (out == want).all()


@triton.jit
def look_up(index, pointer):
    return tl.load(pointer + index)


@triton.jit
def fill_then_map(table, out, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(table + at, 3 * at)
    tl.store(out + at, tl.map_elementwise(look_up, N - 1 - at, table + tl.zeros((N,), tl.int32)))
    tl.store(table + at, at)


def test_loads_inside_a_function_of_elements(emulate):
    emulate()
    table, out = np.zeros(1024, np.int32), np.zeros(1024, np.int32)
    fill_then_map[(1,)](table, out, 1024)
    assert (out == 3 * np.arange(1024)[::-1]).all()


SPIN = tl.constexpr("{ .reg .pred p; W: ld.acquire.gpu.global.b32 $0, [$1]; setp.eq.b32 p, $0, 0; @p bra W; }")


@triton.jit
def wait_for(flag, HOW: tl.constexpr):
    if HOW == "assembly":
        tl.inline_asm_elementwise(SPIN, "=r,l", [flag], dtype=tl.int32, is_pure=False, pack=1)
    elif HOW == "volatile":
        while tl.load(flag, volatile=True) == 0:
            pass
    else:
        while tl.atomic_add(flag, 0) == 0:
            pass


@triton.jit
def produce_and_consume(x, out, flags, trips, N: tl.constexpr, HOW: tl.constexpr, EACH_TRIP: tl.constexpr):
    if tl.program_id(0) == 1:
        for t in range(trips):
            tl.store(x + t * N * N + square(N), tl.full((N, N), 1, tl.float16))
            tl.atomic_xchg(flags + t, 1)
    else:
        if not EACH_TRIP:
            wait_for(flags + trips - 1, HOW)
        acc = tl.zeros((N, N), tl.float32)
        for t in tl.range(trips, warp_specialize=True):
            if EACH_TRIP:
                wait_for(flags + t, HOW)
            tile = tl.load(x + t * N * N + square(N))
            acc = tl.dot(tile, tile, acc)
        tl.store(out + square(N), acc)


@pytest.mark.parametrize("arch", [80, 90, 100])
@pytest.mark.parametrize("how", ["assembly", "volatile", "atomic"])
@pytest.mark.parametrize("each_trip", [False, True])
def test_no_load_passes_a_wait(emulate, arch, how, each_trip):
    emulate(arch)
    x, out = np.zeros((4, 64, 64), np.float16), np.zeros((64, 64), np.float32)
    produce_and_consume[(2,)](x, out, np.zeros(4, np.int32), 4, 64, how, each_trip)
    assert (out == 4 * 64).all()


@triton.jit
def after_the_last_kernel(x, out, trips, N: tl.constexpr):
    tl.extra.cuda.gdc_wait()
    acc = tl.zeros((N, N), tl.float32)
    for t in tl.range(trips, warp_specialize=True):
        tile = tl.load(x + t * N * N + square(N))
        acc = tl.dot(tile, tile, acc)
    tl.store(out + square(N), acc)


@pytest.mark.parametrize("ctas", [1, 2])
def test_every_role_and_block_waits_for_the_last_kernel(emulate, ctas):
    emulate(90)
    x, out = np.ones((2, 128, 128), np.float16), np.zeros((128, 128), np.float32)
    kernel = after_the_last_kernel[(1,)](x, out, 2, 128, num_ctas=ctas)
    assert (out == 256).all() and "more warps load" in notes_of(kernel)
    assert len(re.findall(r"^\s*griddepcontrol.wait;$", kernel.asm["ptx"], re.M)) == 2


@triton.jit
def one_thread_signals(x, flag, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), tl.arange(0, N))
    thread = tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], dtype=tl.int32, is_pure=True, pack=1)
    if thread == 0:
        tl.inline_asm_elementwise("ld.global.b32 $0, [$1+400]; st.global.b32 [$2], $0;", "=r,l,l", [x, flag], tl.int32, False, 1)


def test_no_barrier_goes_where_only_some_threads_do(emulate):
    emulate()
    flag = np.zeros(1, np.int32)
    one_thread_signals[(1,)](np.zeros(512, np.int32), flag, 512)
    assert flag[0] == 100


@triton.jit
def count_up(counter, limit):
    while tl.load(counter, volatile=True) < limit:
        tl.store(counter, tl.load(counter) + 1)


def test_a_loop_that_polls_its_own_stores(emulate):
    emulate()
    counter = np.zeros(1, np.int32)
    count_up[(1,)](counter, 7)
    assert counter[0] == 7


@triton.jit
def persistent(a, b, c, tiles, K, N: tl.constexpr, SPECIALISE: tl.constexpr):
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True, warp_specialize=SPECIALISE):
        acc = tl.zeros((N, N), tl.float32)
        for k in range(0, K, 64):
            acc = tl.dot(a.load([tile * N, k]), b.load([0, k]).T, acc)
        c.store([tile * N, 0], acc.to(tl.float16))


@pytest.mark.parametrize("specialise", [False, True])
def test_distinct_tensors_keep_their_overlaps(emulate, specialise):
    emulate(100)
    a, b = whole_numbers(512, 128).astype(np.float16), shuffling(128)
    want = a @ b.T
    for c in np.zeros_like(a), a:
        inputs = [TensorDescriptor.from_tensor(x, [128, 64]) for x in (a, b)]
        output, forbidden = TensorDescriptor.from_tensor(c, [128, 128]), "" if specialise else "warp-specialize"
        kernel = persistent[(2,)](*inputs, output, 4, 128, 128, specialise, dotptx_disable=forbidden)
        assert (c == want).all()
        if specialise:
            assert ("the loader waits here" in notes_of(kernel)) == (c is a)
        else:
            assert ("overlap-tiles: the next tile's loads" in notes_of(kernel)) == (c is not a)
        assert "tile-epilogue" in notes_of(kernel)


@triton.jit
def read_rising_flag(flag, out, N: tl.constexpr):
    if tl.program_id(0) == 1:
        for i in range(1, 200):
            tl.atomic_xchg(flag, i)
    else:
        seen = 0
        while seen == 0:
            seen = tl.load(flag, volatile=True)
        tl.store(out + tl.arange(0, N), seen)


def test_all_threads_take_one_value_from_a_spin(emulate):
    emulate()
    out = np.zeros(1024, np.int32)
    kernel = read_rising_flag[(2,)](np.zeros(1, np.int32), out, 1024, num_warps=32)
    assert out[0] and (out == out[0]).all()
    assert "ld.shared" in kernel.asm["ptx"]  # Whether the flag rises between two warps' loads is left to chance.


@triton.jit
def tiles_by_pointers(a, b, c, tiles, stride, K, N: tl.constexpr):
    i = tl.arange(0, N)
    for tile in tl.range(tiles, warp_specialize=True):
        acc = tl.zeros((N, N), tl.float32)
        for k in range(0, K, 64):
            acc = tl.dot(a.load([tile * N, k]), b.load([0, k]).T, acc)
        tl.store(c + (tile * 48 + i[:, None]) * stride + i[None, :], acc.to(tl.float16))


@pytest.mark.parametrize("arch", [90, 100])
def test_a_loader_runs_on_while_blocks_order_their_stores(emulate, arch):
    emulate(arch)
    a, b = whole_numbers(512, 128).astype(np.float16), shuffling(128)
    c, want = np.zeros((2, 272, 128), np.float16)
    inputs = [TensorDescriptor.from_tensor(x, [128, 64]) for x in (a, b)]
    kernel = tiles_by_pointers[(1,)](*inputs, c, 4, 128, 128, 128, num_ctas=2)
    for tile in range(4):
        want[tile * 48 :][:128] = a[tile * 128 :][:128] @ b.T
    assert (c == want).all()
    assert "more warps load" in notes_of(kernel)
    assert "tile.barrier {cluster" in kernel.asm["ttgir"] and not re.search(r"tile.barrier {.*roles", kernel.asm["ttgir"])


@triton.jit
def replace_and_keep(x, old, n, keep, N: tl.constexpr, BY_ASSEMBLY: tl.constexpr):
    at = tl.arange(0, N)
    before = tl.load(x + at)
    if BY_ASSEMBLY:
        tl.inline_asm_elementwise("st.global.b32 [$1], 0; mov.b32 $0, 0;", "=r,l", [x + at], tl.int32, False, 1)
    else:
        tl.store(x + at, 0, at < n)
    if keep > 0:
        tl.store(old + at, before)


@pytest.mark.parametrize("by_assembly", [False, True])
def test_a_load_does_not_sink_into_the_branch_that_uses_it(emulate, by_assembly):
    emulate(80)
    x, old = np.arange(1, 129, dtype=np.int32), np.zeros(128, np.int32)
    replace_and_keep[(1,)](x, old, 128, 2, 128, by_assembly)
    assert not x.any() and (old == np.arange(1, 129)).all()
