"""An operand is loaded trips ahead, whatever lies between its load and its dot."""

import numpy as np
import pytest
import triton
import triton.language as tl

import dotptx
from jit_kernels import whole_numbers

SIDE, TRIPS = 64, 5
TAKEN = np.array([1, 0, 0, 1, 1], np.int32)


@triton.jit
def operand(tiles, others, taken, trip, earlier, WAY: tl.constexpr):
    i = tl.arange(0, 64)
    if WAY == "either":
        if trip < 2:
            x = tl.load(tiles)
        elif trip < 4:
            x = tl.load(others, i[:, None] < 40, 0.0)
        else:
            x = tl.load(tiles, i[None, :] < 32, 0.0)
    elif WAY == "or zeros":
        x = tl.zeros((64, 64), tl.float16)
        if tl.load(taken + trip):
            x = tl.load(tiles)
    elif WAY == "address":
        if trip % 2:
            tiles = others - tl.load(taken + trip) * 4096
        x = tl.load(tiles)
    else:
        x = tl.load(tiles)
    if WAY == "split":
        even, odd = x.reshape(64, 32, 2).split()
        x = tl.join(-odd, even).reshape(64, 64)
    elif WAY == "branch":
        if trip > 2:
            x = -x
    elif WAY == "scan":
        x = tl.cumsum(x, 1).to(tl.float16)
    elif WAY == "gather":
        x = tl.gather(x, tl.broadcast_to(63 - i[None, :], 64, 64), 1)
    elif WAY == "reduction":
        x = earlier + tl.max(x, 1)[:, None].to(tl.float16)
    return x


@triton.jit
def product(a, a2, b, c, counts, taken, trips, WAY: tl.constexpr):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    acc, x = tl.zeros((64, 64), tl.float32), tl.zeros((64, 64), tl.float16)
    for trip in range(trips):
        at = trip * 4096 + tile
        if WAY == "skipped":
            if tl.load(taken + trip):
                if trip != 3:
                    acc = tl.dot(tl.load(a + at), tl.load(b + at), acc)
        else:
            x = operand(a + at, a2 + at, taken, trip, x, WAY)
            y = tl.load(b + at)
            if WAY == "atomic first":
                tl.atomic_add(counts + trip, 1)
                if trip > 1:
                    tl.atomic_add(counts + trip, 2)
            acc = tl.dot(x, y, acc)
            if WAY == "atomic last":
                tl.atomic_add(counts + trip, 1)
    tl.store(c + tile, acc)


def of_trips(values):
    return np.asarray(values)[:, None, None]


WAYS = {
    "split": lambda a, a2: np.stack([-a[..., 1::2], a[..., ::2]], -1).reshape(a.shape),
    "branch": lambda a, a2: a * of_trips([1, 1, 1, -1, -1]),
    "scan": lambda a, a2: a.cumsum(2),
    "gather": lambda a, a2: a[..., ::-1],
    "reduction": lambda a, a2: np.broadcast_to(a.max(2, keepdims=True).cumsum(0), a.shape),
    "either": lambda a, a2: np.concatenate([a[:2], a2[2:4] * (np.arange(SIDE) < 40)[:, None], a[4:] * (np.arange(SIDE) < 32)]),
    "or zeros": lambda a, a2: a * of_trips(TAKEN),
    "address": lambda a, a2: np.stack([a[0], a2[1], a[2], a2[2], a[4]]),
    "skipped": lambda a, a2: a * of_trips([1, 0, 0, 0, 1]),
    "atomic first": lambda a, a2: a,
    "atomic last": lambda a, a2: a,
}
COUNTS = {"atomic first": [1, 1, 3, 3, 3], "atomic last": [1] * TRIPS}


def trips_ahead(kernel, *args, arch, **keywords):
    report = dotptx.explain(kernel, *args, arch=arch, assemble=False, **keywords)[arch]
    return [access.trips_ahead for access in report.accesses if access.kind == "load" and access.description == "64x64 f16"]


@pytest.mark.parametrize("arch", [75, 80, 90, 100])
@pytest.mark.parametrize("way", WAYS)
def test_both_operands_run_ahead(emulate, way, arch):
    a, a2, b = whole_numbers(3, TRIPS, SIDE, SIDE, dtype=np.float16)
    c, counts = np.zeros((SIDE, SIDE), np.float32), np.zeros(TRIPS, np.int32)
    args = (a, a2, b, c, counts, TAKEN, TRIPS, way)
    emulate(arch)
    product[(1,)](*args, num_stages=3)
    assert (c == (WAYS[way](a, a2).astype(np.float32) @ b.astype(np.float32)).sum(0)).all()
    assert list(counts) == COUNTS.get(way, [0] * TRIPS)
    ahead = trips_ahead(product, *args, arch=arch, num_stages=3)
    assert len(ahead) >= 2 and min(ahead) >= (1 if arch == 75 else 2)


@triton.jit
def picked_rows(a, b, c, rows, trips):
    i = tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.float32)
    for trip in range(trips):
        row = tl.load(rows + trip * 64 + i)[:, None]
        x = tl.load(a + row * 64 + i)
        acc = tl.dot(tl.where(row % 2 == 0, x, -x), tl.load(b + (trip * 64 + i[:, None]) * 64 + i), acc)
    tl.store(c + i[:, None] * 64 + i, acc)


def test_indices_that_also_go_into_the_operand_hold_nothing_back(emulate):
    a, b = whole_numbers(2, TRIPS * SIDE, SIDE, dtype=np.float16)
    c, rows = np.zeros((SIDE, SIDE), np.float32), np.random.default_rng(0).permutation(TRIPS * SIDE).astype(np.int32)
    emulate(80)
    picked_rows[(1,)](a, b, c, rows, TRIPS)
    x = (a[rows] * (1 - rows[:, None] % 2 * 2)).reshape(TRIPS, SIDE, SIDE)
    assert (c == (x @ b.reshape(x.shape).astype(np.float32)).sum(0)).all()
    assert trips_ahead(picked_rows, a, b, c, rows, TRIPS, arch=80, num_stages=3) == [2, 2]


@triton.jit
def written_in_the_branch(a, b, c, trips):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.float32)
    for trip in range(trips):
        if trip != 1:
            tl.store(a + tile, tl.full((64, 64), trip, tl.int32).to(tl.float16))
            acc = tl.dot(tl.load(a + tile), tl.load(b + trip * 4096 + tile), acc)
    tl.store(c + tile, acc)


def test_a_load_stays_behind_a_store_in_its_branch(emulate):
    a, b, c = np.zeros((SIDE, SIDE), np.float16), whole_numbers(TRIPS, SIDE, SIDE, dtype=np.float16), np.zeros((SIDE, SIDE), "f")
    emulate(80)
    written_in_the_branch[(1,)](a, b, c, TRIPS)
    assert (c == (b * of_trips([0, 0, 2, 3, 4])).sum((0, 1))).all()
    assert sorted(trips_ahead(written_in_the_branch, a, b, c, TRIPS, arch=80, num_stages=3)) == [0, 2]


@triton.jit
def hand_back(ring, b, c, full, empty, trips):
    """One program fills a buffer for the other, which says when it may be filled again."""
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    if tl.program_id(0) == 0:
        acc = tl.zeros((64, 64), tl.float32)
        for trip in range(trips):
            x, y = tl.load(ring + trip * 4096 + tile), tl.load(b + trip * 4096 + tile)
            tl.atomic_add(empty + trip, 1)
            acc = tl.dot(x, y, acc)
        tl.store(c + tile, acc)
    else:
        for trip in range(trips):
            while tl.atomic_add(empty + trip, 0) == 0:
                pass
            tl.store(full + trip * 4096 + tile, tl.zeros((64, 64), tl.float16))


@pytest.mark.parametrize("arch", [80, 90, 100])
def test_a_release_still_follows_the_loads_before_it(emulate, arch):
    a, b = whole_numbers(2, TRIPS, SIDE, SIDE, dtype=np.float16)
    want, c = (a.astype(np.float32) @ b.astype(np.float32)).sum(0), np.zeros((SIDE, SIDE), np.float32)
    emulate(arch)
    hand_back[(2,)](a, b, c, a, np.zeros(TRIPS, np.int32), TRIPS)
    assert (c == want).all() and not a.any()
    assert trips_ahead(hand_back, a, b, c, a, np.zeros(TRIPS, np.int32), TRIPS, arch=arch, num_stages=3) == [2, 2]


@triton.jit
def wrapped_columns(a, b, c, start, size, trips):
    i, k = tl.arange(0, 64), tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.float32)
    for trip in range(trips):
        y = tl.load(b + 64 + (trip * 64 + k[:, None]) * 128 + (start + i) % size)
        acc = tl.dot(tl.load(a + (trip * 64 + i[:, None]) * 64 + k), y, acc)
    tl.store(c + i[:, None] * 64 + i, acc)


@pytest.mark.parametrize("arch", [75, 80])
@pytest.mark.parametrize(("start", "trips"), [(16, TRIPS), (-16, TRIPS), (16, 0), (-16, 2)])
def test_fragments_are_prefetched_however_wide_the_loads_turn_out(emulate, arch, start, trips):
    a, b = whole_numbers(TRIPS, SIDE, SIDE, dtype=np.float16), whole_numbers(TRIPS, SIDE, 2 * SIDE, dtype=np.float16)
    c = np.ones((SIDE, SIDE), np.float32)
    emulate(arch)
    ttir = wrapped_columns.warmup(a, b, c, start, 48, trips, grid=(1,)).asm["ttir"]
    kernel = dotptx.compile(ttir, arch=arch, enable="prefetch-fragments")
    dotptx.run(kernel, (1,), a, b, c, start, 48, trips, device="emulator")
    columns = SIDE + np.fmod(start + np.arange(SIDE), 48)
    assert (c == (a[:trips].astype(np.float32) @ b[:trips, :, columns]).sum(0)).all()
    report = dotptx.explain(ttir, arch=arch, enable="prefetch-fragments", assemble=False)[arch]
    assert "reads the first operands of the next" in str(report)


@triton.jit
def ragged_end(a, b, c, size):
    i = tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, size, 64):
        if k + 64 > size:
            x = tl.load(a + i[:, None] * 320 + k + i, k + i[None, :] < size, 0.0)
        else:
            x = tl.load(a + i[:, None] * 320 + k + i)
        acc = tl.dot(x, tl.load(b + (k + i[:, None]) * 64 + i), acc)
    tl.store(c + i[:, None] * 64 + i, acc)


@pytest.mark.parametrize("arch", [75, 80, 90, 100])
@pytest.mark.parametrize("stages", [1, 3])
def test_a_narrow_last_tile_leaves_the_others_wide(emulate, arch, stages):
    a, b, c = whole_numbers(SIDE, 320, dtype=np.float16), whole_numbers(320, SIDE, dtype=np.float16), np.zeros((SIDE, SIDE), "f")
    emulate(arch)
    ragged_end[(1,)](a, b, c, 301, num_stages=stages)
    assert (c == a[:, :301].astype(np.float32) @ b[:301]).all()
    report = dotptx.explain(ragged_end, a, b, c, 301, arch=arch, assemble=False, num_stages=stages)[arch]
    narrow, wide = sorted((access for access in report.accesses if access.parameter == "a"), key=lambda access: access.bytes)
    assert narrow.bytes == 2 and wide.bytes >= 16 and bool(wide.trips_ahead) == (stages > 1)
