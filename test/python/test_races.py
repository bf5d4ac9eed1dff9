"""Races between and inside programs under the JIT, their waiver, and grids that wait for each other."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import triton
import triton.language as tl

import dotptx

COMPILERS = pytest.mark.parametrize("compiler", ["dotptx", "triton"])
ROWS = np.arange(16 * 128, dtype=np.int32).reshape(16, 128)


def zeros(count):
    return np.zeros(count, np.int32)


@triton.jit
def add_row(rows, total):
    column = tl.arange(0, 128)
    before = tl.load(total + column)
    tl.store(total + column, before + tl.load(rows + tl.program_id(0) * 128 + column))


@triton.jit
def add_row_under_lock(rows, total, lock, ORDER: tl.constexpr, SCOPE: tl.constexpr):
    while tl.atomic_cas(lock, 0, 1, sem=ORDER, scope=SCOPE) == 1:
        pass
    add_row(rows, total)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0, sem=ORDER, scope=SCOPE)


@COMPILERS
def test_a_race_names_the_parameter_and_both_source_lines(emulate, compiler):
    emulate(compiler=compiler)
    with pytest.raises(dotptx.Fault, match=r"data race: this \w+ offset \d+ of total, .* in another block") as caught:
        add_row[(16,)](ROWS, zeros(128))
    assert len(re.findall(r"note: .*\.global.*, from .*test_races.py:\d+", str(caught.value))) == 2


@COMPILERS
def test_a_lock_needs_order_and_scope(emulate, compiler):
    emulate(compiler=compiler)
    add_row_under_lock[(16,)](ROWS, total := zeros(128), zeros(1), "acq_rel", "gpu")
    assert (total == ROWS.sum(0)).all()
    for order, scope in ("relaxed", "gpu"), ("acq_rel", "cta"):
        with pytest.raises(dotptx.Fault, match="data race"):
            add_row_under_lock[(16,)](ROWS, zeros(128), zeros(1), order, scope)


@triton.jit
def tally(places, counts, ADDS: tl.constexpr):
    count = counts + tl.load(places + tl.arange(0, 256))
    tl.store(count, tl.load(count) + 1 if ADDS else 1)


@COMPILERS
def test_a_scatter_may_mark_but_not_count(emulate, compiler):
    emulate(compiler=compiler)
    places = np.arange(256) % 128 // 3
    tally[(3,)](places, marks := zeros(43), False)
    assert marks.all()
    with pytest.raises(dotptx.Fault, match="data race"):
        tally[(1,)](places, zeros(43), True)


@COMPILERS
def test_a_tile_smaller_than_the_block_may_change_in_place(emulate, compiler):
    @triton.jit
    def triple(x):
        for _ in range(7):
            tl.store(x + tl.arange(0, 16), 3 * tl.load(x + tl.arange(0, 16)))

    emulate(compiler=compiler)
    triple[(1,)](x := ROWS[0, :16].copy())
    assert (x == 3**7 * ROWS[0, :16]).all()


def test_the_waiver_in_enable(emulate):
    emulate(waive="global-races")
    add_row[(2,)](np.ones((2, 128), np.int32), total := zeros(128))
    assert total.all()
    emulate(waive="global-races,misspelt")
    with pytest.raises(dotptx.Error, match="'misspelt' is not a check"):
        add_row[(2,)](ROWS, total)


def test_the_waiver_in_the_variable():
    program = """import dotptx.triton, test_races as t
dotptx.triton.enable_from_environment()
t.add_row[(2,)](t.ROWS, t.zeros(128))
print(dotptx.triton.settings())"""
    setting = "device=emulator,waive=tcgen05-fence+global-races"
    environment = os.environ | {"DOTPTX_TRITON": setting, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert setting in done.stdout, done.stderr


@triton.jit
def pass_on(values, arrived, out):
    own, programs = tl.program_id(0), tl.num_programs(0)
    tl.store(values + own, own)
    tl.debug_barrier()
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < programs:
        pass
    tl.store(out + own, tl.load(values + (own + 1) % programs))


@COMPILERS
def test_a_grid_barrier_with_more_blocks_than_cores(emulate, compiler):
    emulate(compiler=compiler, max_steps=1_000_000)
    programs = 2 * os.cpu_count() + 1
    pass_on[(programs,)](zeros(programs), zeros(1), out := zeros(programs))
    assert (out == np.roll(np.arange(programs), -1)).all()


def test_a_cooperative_grid_must_fit_the_multiprocessors(emulate):
    def launch(programs):
        pass_on[(programs,)](zeros(programs), zeros(1), zeros(programs), num_warps=32, launch_cooperative_grid=True)

    emulate(multiprocessors=4)
    launch(8)
    with pytest.raises(dotptx.Fault, match="9 blocks, which cannot all be resident"):
        launch(9)
    emulate(multiprocessors=5)
    assert triton.runtime.driver.active.utils.get_device_properties(0)["multiprocessor_count"] == 5
    launch(9)


def test_registers_limit_a_cooperative_grid(emulate):
    @triton.jit
    def normalise(x):
        row = x + tl.program_id(0) * 8192 + tl.arange(0, 8192)
        values = tl.load(row)
        tl.store(row, values / tl.sum(values))

    emulate(multiprocessors=1)
    with pytest.raises(dotptx.Fault, match="limited by registers"):
        normalise[(16,)](np.ones((16, 8192), np.float32), launch_cooperative_grid=True)
