"""Straight-line code uses up its loads before they overflow the registers, and no sooner."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl

from jit_kernels import whole_numbers

PARTS, ROWS, WIDTH = 32, 16, 128


@triton.jit
def merge(parts, weights, out, rows, PARTS: tl.constexpr, ROWS: tl.constexpr, WAY: tl.constexpr):
    row = tl.arange(0, ROWS)[:, None]
    at = row * 128 + tl.arange(0, 128)
    loaded, total = (), tl.zeros((ROWS, 128), tl.float32)
    for i in tl.static_range(PARTS):
        loaded += (tl.load(parts + i * rows * 128 + at, row < rows, 0.0),)
        if WAY == "rescaled":
            total = total * tl.load(weights + i * rows + row) + loaded[i]
        elif WAY == "summed":
            total += loaded[i]
    if WAY == "loaded first":
        for i in tl.static_range(PARTS):
            total += loaded[i] * tl.load(weights + i * rows + row)
    tl.store(out + at, total, row < rows)


def merged(parts, weights, way):
    if way != "rescaled":
        return (parts if way == "summed" else parts * weights).sum(0)
    total = 0
    for part, weight in zip(parts, weights):
        total = total * weight + part
    return total


@pytest.mark.parametrize(("way", "arch"), [("summed", 120), ("rescaled", 80), ("loaded first", 90)])
def test_merging_many_partial_results_spills_nothing(emulate, way, arch):
    parts, weights = whole_numbers(PARTS, ROWS, WIDTH), np.sign(whole_numbers(PARTS, ROWS, 1))
    out = np.zeros((ROWS, WIDTH), np.float32)
    emulate(arch)
    compiled = merge[(1,)](parts, weights, out, ROWS, PARTS, ROWS, way)
    assert (out == merged(parts, weights, way)).all()
    assert compiled.n_spills == 0


def loads_before_the_first_sum(count):
    x = np.zeros(8, np.float32)
    ptx = merge.warmup(x, x, x, 16, count, 4, "summed", grid=(1,)).asm["ptx"]
    return re.split(r"add\.(?:rn\.)?f32", ptx)[0].count("ld.global")


def test_loads_go_first_while_there_is_room(emulate):
    emulate(80)
    assert loads_before_the_first_sum(12) == 12
    assert 12 <= loads_before_the_first_sum(64) < 32


@triton.jit
def clear_between(x, out, PARTS: tl.constexpr):
    at = tl.arange(0, 2048)
    loaded, total = (), tl.zeros((2048,), tl.float32)
    for i in tl.static_range(PARTS):
        loaded += (tl.load(x + i * 2048 + at),)
    tl.store(x + (PARTS - 1) * 2048 + 2047 - at, total)
    for i in tl.static_range(PARTS):
        total += loaded[i]
    tl.store(out + at, total)


def test_no_load_waits_beyond_a_store(emulate):
    x, out = whole_numbers(16, 2048), np.zeros(2048, np.float32)
    want = x.sum(0)
    emulate(80)
    clear_between[(1,)](x, out, 16)
    assert (out == want).all() and not x[-1].any()


@triton.jit
def two_products(q, k, v, out, trips):
    rows, keys, d = tl.arange(0, 16)[:, None], tl.arange(0, 32), tl.arange(0, 512)
    query, acc = -tl.load(q + rows * 512 + d), tl.zeros((16, 512), tl.float32)
    for trip in range(trips):
        at = (trip * 32 + keys[:, None]) * 512 + d
        acc = tl.dot(tl.dot(query, tl.load(k + at).T).to(tl.float16), tl.load(v + at), acc)
    tl.store(out + rows * 512 + d, acc)


def test_a_wide_operand_that_no_trip_changes_waits_in_shared_memory(emulate):
    q, k, v = (whole_numbers(rows, 512, dtype=np.float16) for rows in (16, 64, 65))
    out = np.zeros((16, 512), np.float32)
    emulate(80)
    compiled = two_products[(1,)](q, k, v, out, 2, num_stages=2)
    assert (out == -q.astype(np.float32) @ k.T @ v[:64]).all()
    assert compiled.n_spills == 0 and compiled.n_regs < 200
