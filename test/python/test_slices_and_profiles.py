"""`check_slices` and `profile`, on NumPy arrays."""

import mmap

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import dotptx
from jit_kernels import add, check_add, line_of, matmul, python, whole_numbers


@triton.jit
def copy_rows(source, target, source_stride, target_stride, WIDTH: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, WIDTH)
    tl.store(target + row * target_stride + columns, tl.load(source + row * source_stride + columns))  # the copy


@triton.jit
def copy_block(source, target):
    target.store([0, 0], source.load([0, 0]))


def test_leaving_a_slice(emulate):
    x, out = whole_numbers(4, 64), np.zeros((4, 64), np.float32)
    emulate()
    copy_rows[(4,)](x[:, :16], out, 64, 64, 32)
    emulate(check_slices=True)
    copy_rows[(4,)](x[:, 32:], out[::-1, :32], 64, -64, 32)
    assert (out[::-1, :32] == x[:, 32:]).all()
    copy_rows[(4,)](x[:, :32], x[:, 32:], 64, 64, 32)
    copy_rows[(4,)](np.broadcast_to(x[1], (4, 64)), out, 0, 64, 64)
    where = rf"profiles.py:{line_of(copy_rows, '# the copy')}:\d+: error: outside the slice: "
    with pytest.raises(dotptx.Fault, match=where + "this reads byte 124 of the allocation behind source"):
        copy_rows[(4,)](x[:, :31], out, 64, 64, 32)
    with pytest.raises(dotptx.Fault, match=where + "this writes byte 768 of the allocation behind target"):
        copy_rows[(4,)](x, out[:3], 64, 64, 32)


@pytest.mark.parametrize("arch", [80, 90])
def test_asynchronous_copies_keep_to_slices(emulate, arch):
    emulate(arch, check_slices=True)
    a, b = whole_numbers(2, 64, 64, dtype=np.float16)
    with pytest.raises(dotptx.Fault, match="outside the slice: this reads byte 8064"):
        matmul[(1,)](a[:63], b.copy(), np.zeros((64, 64), np.float32), 64, 64, 64, 16)
    for ends in ((a[:63], b.copy()), (b.copy(), a[:63])):
        with pytest.raises(dotptx.Fault, match="outside the slice: this (reads|writes) byte 8[01]"):
            copy_block[(1,)](*(TensorDescriptor(end, [64, 64], [64, 1], [64, 64]) for end in ends))


def test_the_further_checks_need_the_others(emulate):
    with pytest.raises(ValueError, match="checks=False"):
        emulate(checks=False, check_slices=True)


def allocated_at(misalignment, values):
    """An array that is its own allocation, this many bytes past the start of a page."""
    pages = mmap.mmap(-1, misalignment + values.nbytes)
    array = np.frombuffer(pages, values.dtype, offset=misalignment).reshape(values.shape)
    array[...] = values
    return array


@triton.jit
def load_through(table, out):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(tl.load(table).to(tl.pointer_type(tl.float32)) + at))


def fills_its_sectors(profile):
    return 32 * profile.total["global_sectors"] == profile.total["global_bytes"] > 0


def test_counters_do_not_depend_on_the_hosts_addresses(emulate):
    emulate(profile=True)
    seen = []
    for misalignment in (0, 16):
        x, out = (allocated_at(misalignment, whole_numbers(64, 64)) for _ in range(2))
        copy_rows[(4,)](x, out, 64, 64, 64)
        copy_block[(1,)](*(TensorDescriptor.from_tensor(array, [8, 32]) for array in (x, out)))
        load_through[(1,)](np.array([x.ctypes.data]), out)
        seen.append(dotptx.triton.take_profiles())
    assert seen[0] == seen[1]
    assert all(fills_its_sectors(seen[1][name]) for name in ("copy_rows", "copy_block"))
    for first, is_aligned in ((4, False), (8, True)):  # Where a slice lies in its allocation does count.
        copy_rows[(4,)](x[:, first:], out, 64, 64, 32)
        assert fills_its_sectors(dotptx.triton.take_profiles()["copy_rows"]) == is_aligned


def test_a_profile_by_source_line(emulate):
    emulate(80, profile=True)
    a, b, c = whole_numbers(32, 64, dtype=np.float16), whole_numbers(64, 32, dtype=np.float16), np.zeros((32, 32), np.float32)
    for _ in range(2):
        matmul[(1,)](a, b, c, 64, 32, 32, 32)
    check_add(triton.autotune([triton.Config({"BLOCK": block}) for block in (64, 128)], key=[])(add))
    profiles = dotptx.triton.take_profiles()
    assert {name: profile.launches for name, profile in profiles.items()} == {"matmul": 2, "add": 1}
    dot = profiles["matmul"].lines[matmul.fn.__code__.co_filename, line_of(matmul, "# the dot")]
    assert dot["mma"] == profiles["matmul"].total["mma"] == 2 * (32 * 32 * 64) // (16 * 8 * 16)
    title, headings, *rows = str(profiles["matmul"]).splitlines()
    assert title == "matmul, 2 launches" and headings.split()[:2] == ["instructions", "mma"]
    assert [row.split()[1] for row in rows if row.endswith("# the dot")] == ["64"]
    assert dotptx.triton.take_profiles() == {}


def test_profiles_that_nobody_takes_are_printed():
    done = python("-c", "from jit_kernels import *; dotptx.triton.enable(90, 'emulator', profile=True); check_add()")
    assert done.stderr.startswith("add, 1 launch\ninstructions") and "tl.store(out + at" in done.stderr
