"""Comparisons of indices, which the compiler turns into comparisons of their distance; and bounds that keep a NaN."""

from __future__ import annotations

import numpy as np

from cases.language import jit, load_dense, store_dense, tl
from launch import case, launch, out, typed

TOP, SIZE = 2**31, 32


@jit
def six_answers(x, y):
    return (x < y) * 1 + (x <= y) * 2 + (x > y) * 4 + (x >= y) * 8 + (x == y) * 16 + (x != y) * 32


@jit
def compare_indices_kernel(starts, answers, ALIGNMENT: tl.constexpr, WIDENS: tl.constexpr, N: tl.constexpr):
    """Each program has a first row and a first column, and compares every row with every column, and with the first."""
    row, column = tl.load(starts + 2 * tl.program_id(0)), tl.load(starts + 2 * tl.program_id(0) + 1)
    if WIDENS:
        row = row.to(tl.int32)
    rows, columns = row // ALIGNMENT * ALIGNMENT + tl.arange(0, N), column // ALIGNMENT * ALIGNMENT + tl.arange(0, N)
    found = six_answers(rows[:, None], columns[None, :]) + 64 * six_answers(rows[:, None], column)
    store_dense(answers + tl.program_id(0) * N * N, found)


def answers_for(x, y):
    return (x < y) * 1 + (x <= y) * 2 + (x > y) * 4 + (x >= y) * 8 + (x == y) * 16 + (x != y) * 32


@case(*([dtype, alignment] for dtype in ("i32", "i64", "widened") for alignment in (1, 8, SIZE)), targets=(80, 100))
def compare_indices(rng, dtype, alignment):
    places = [-TOP, -TOP + 8, -16, 0, 8, 40, TOP - SIZE, TOP - 8]
    places += [] if dtype == "i32" else [2 * TOP + 8, -2 * TOP, 2**63 - 8, -(2**63)]
    starts = typed([[row, column] for row in places for column in places], "i32" if dtype == "i32" else "i64")
    first_rows = starts[:, 0].astype(np.int32) if dtype == "widened" else starts[:, 0]
    rows, columns = (
        (first - np.fmod(first, alignment))[:, None] + np.arange(SIZE, dtype=first.dtype) for first in (first_rows, starts[:, 1])
    )
    expected = answers_for(rows[:, :, None], columns[:, None, :]) + 64 * answers_for(rows[:, :, None], starts[:, 1, None, None])
    return launch(
        compare_indices_kernel, starts, out(expected, "i32"),
        grid=(len(starts),), warps=1, ALIGNMENT=alignment, WIDENS=dtype == "widened", N=SIZE,
    )


@jit
def bound_kernel(x, results, BOUND: tl.constexpr, IS_NEGATED: tl.constexpr):
    """As Inductor writes a clamp. Dividing by the result shows the sign of a zero."""
    values = load_dense(x, (8,))
    bound = tl.full([8], BOUND | IS_NEGATED << 31, tl.uint32).to(tl.float32, bitcast=True)
    store_dense(results, tl.div_rn(1.0, tl.where((values > bound) | (values != values), values, bound)))
    store_dense(results + 8, tl.div_rn(1.0, tl.where((values < bound) | (values != values), values, bound)))


@case([0, 0], [0, 1], [2, 0], [2, 1], targets=(75, 80))
def bound_keeping_nan(rng, size, is_negated):
    x, bound = typed([np.nan, 0.0, -0.0, 1, -1, 4, -4, np.inf], "fp32"), np.float32(size) * (-1 if is_negated else 1)
    with np.errstate(divide="ignore"):
        expected = [1 / np.where(wins | np.isnan(x), x, bound) for wins in (x > bound, x < bound)]
    return launch(bound_kernel, x, out(expected, "fp32"), BOUND=int(np.float32(size).view(np.uint32)), IS_NEGATED=is_negated)
