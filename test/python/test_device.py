"""The emulator as Triton's device: arguments, faults, descriptors and autotuning."""

from collections import namedtuple

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import dotptx
from jit_kernels import ARCHS, add, check_add, check_matmul, is_ours, line_of, matmul, whole_numbers


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64, np.float16, ml_dtypes.bfloat16, np.float64])
def test_arrays_of_each_type(emulate, dtype):
    emulate(80)
    x = np.abs(whole_numbers(100)).astype(dtype)
    out = np.zeros_like(x)
    add[(1,)](x, y=x, out=out, n=np.int64(100), BLOCK=128)
    assert (out == x + x).all()


def test_views_share_their_memory(emulate):
    emulate()
    whole = np.arange(400, dtype=np.float32)
    expected = np.concatenate([whole[:301], whole[1:100] + whole[102:201]])
    add[(1,)](whole[1:], whole[102:], whole[301:], 99, 128)
    assert (whole == expected).all()


class Foreign:
    """All that Triton asks of a tensor."""

    dtype = tl.float32

    def __init__(self, array):
        self.data_ptr = lambda: array.ctypes.data


def test_any_object_with_an_address(emulate):
    emulate()
    x = np.ones(64, np.float32)
    add[(1,)](Foreign(x), Foreign(x), Foreign(x), 64, 64)
    assert (x == 2).all()


@triton.jit
def scale_pair(pair, unused, FACTOR: tl.constexpr):
    at = tl.arange(0, 32)
    tl.store(pair.to + at, tl.load(pair.source[0] + at) * pair.source[1] * FACTOR)


def test_tuples_and_none(emulate):
    emulate()
    x, out = whole_numbers(32), np.zeros(32, np.float32)
    scale_pair[(1,)](namedtuple("Pair", "source to")((x, 0.5), out), None, 6)
    assert (out == 3 * x).all()


def test_an_empty_grid_and_an_empty_array(emulate):
    emulate()
    x, empty = np.ones(16, np.float32), np.zeros(0, np.float32)
    add[(0,)](x, x, x, 16, 16)
    add[(1,)](empty, empty, empty, 0, 16)
    assert (x == 1).all()


@triton.jit
def copy_through_table(table):
    at = tl.arange(0, 32)
    source = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(source + 32 + at, tl.load(source + at))  # the copy


def test_pointers_that_a_kernel_loads(emulate):
    emulate()
    arrays = {size: whole_numbers(size) for size in (64, 65, 40)}
    table = np.array([array.ctypes.data for array in arrays.values()])
    copy_through_table[(2,)](table)
    assert all((arrays[size][32:64] == arrays[size][:32]).all() for size in (64, 65))
    with pytest.raises(dotptx.Fault, match="out of bounds"):
        copy_through_table[(3,)](table)


@pytest.mark.parametrize("compiler", ["dotptx", "triton"])
def test_a_fault_names_the_line_and_the_argument(emulate, compiler):
    emulate(80, compiler=compiler)
    x = np.zeros(128, np.float32)
    with pytest.raises(dotptx.Fault, match=r"out of bounds: .* of out, .*\n +tl\.store\(out") as caught:
        add[(1,)](x, x, np.zeros(100, np.float32), 128, 128)
    assert caught.value.filename.endswith("jit_kernels.py") and caught.value.lineno == line_of(add, "tl.store")
    check_add()


@triton.jit
def talkative(x):
    value = tl.load(x)
    tl.device_print("value", value)
    tl.device_assert(value > 0, "not positive")


def test_printing_and_assertions(emulate, capsys):
    emulate()
    talkative[(1,)](np.array([7], np.int32), debug=True)
    assert capsys.readouterr().out == "pid (0, 0, 0) idx () value: 7\n"
    with pytest.raises(dotptx.Fault, match="not positive") as caught:
        talkative[(1,)](np.array([0], np.int32), debug=True)
    assert caught.value.lineno == line_of(talkative, "device_assert")


@pytest.mark.parametrize("arch", [80, 90, 100, 120])
def test_tritons_own_ptx(emulate, arch):
    emulate(arch, compiler="triton")
    compiled = check_matmul()
    assert not is_ours(compiled) and compiled.n_regs > 24


def test_the_step_limit(emulate):
    emulate(80, max_steps=100)
    with pytest.raises(dotptx.Fault, match="step limit"):
        check_matmul()


def test_launch_hooks(emulate):
    emulate()
    seen, hooks = [], (triton.knobs.runtime.launch_enter_hook, triton.knobs.runtime.launch_exit_hook)
    for hook in hooks:
        hook.add(listen := lambda about: seen.append(about.get()["name"]))
        check_add()
        hook.remove(listen)
    assert seen == ["add", "add"]


# ---- Descriptors


@triton.jit
def shift_block(source, unused, target):
    target.store([0, 0], source.load([8, 0]))


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("dtype, padding", [(np.float16, "nan"), (np.float32, "zero"), (np.int8, "zero"), (np.int64, "zero")])
def test_host_descriptors_of_strided_views(emulate, arch, dtype, padding):
    emulate(arch)
    x, out = whole_numbers(20, 160, dtype=dtype)[:, 16:80], np.ones((16, 64), dtype)
    descriptors = [TensorDescriptor.from_tensor(x, [16, 64], padding), TensorDescriptor.from_tensor(x, [8, 32])]
    compiled = shift_block[(1,)](*descriptors, TensorDescriptor(out, [16, 64], [64, 1], [16, 64]))
    np.testing.assert_array_equal(out, np.concatenate([x[8:], np.full((4, 64), np.nan if padding == "nan" else 0, dtype)]))
    assert ("cp.async.bulk.tensor" in compiled.asm["ptx"]) == (arch >= 90)


@triton.jit
def gather_rows(source, rows, target):
    target.store([0, 0], source.gather(tl.load(rows + tl.arange(0, 16)), 0))


def test_a_host_descriptor_that_gets_no_tensor_map(emulate):
    emulate(90)
    x, rows, out = whole_numbers(40, 32), np.arange(16, dtype=np.int32) * 2, np.zeros((16, 32), np.float32)
    compiled = gather_rows[(1,)](TensorDescriptor.from_tensor(x, [1, 32]), rows, TensorDescriptor.from_tensor(out, [16, 32]))
    assert (out == x[rows]).all() and "does not gather rows" in compiled.metadata.dotptx_notes[0]


@triton.jit
def double_rows(x):
    block = tl.make_tensor_descriptor(x, [48, 32], [32, 1], [16, 32])
    block.store([tl.program_id(0) * 16, 0], block.load([tl.program_id(0) * 16, 0]) * 2)


def test_device_descriptors_with_and_without_an_allocator(emulate):
    emulate(90)
    x, asked = np.ones((48, 32), np.float32), []
    double_rows[(3,)](x)
    triton.set_allocator(lambda size, alignment, stream: asked.append((size, alignment)) or np.empty(size, np.int8))
    try:
        double_rows[(3,)](x)
    finally:
        triton.set_allocator(triton.runtime._allocation.NullAllocator())
    assert (x == 4).all() and asked == [(3 * 128, 128)]


# ---- Autotuning


def test_autotuning_passes_over_what_does_not_fit_and_starts_afresh_for_each_gpu(emulate):
    tuned = triton.autotune([triton.Config({"STEP": step}) for step in (256, 32)], key=["K"])(matmul)
    a, b, c = (
        whole_numbers(128, 512, dtype=np.float16),
        whole_numbers(512, 128, dtype=np.float16),
        np.zeros((128, 128), np.float32),
    )
    for arch, fitting in [(80, 2), (86, 1)]:
        emulate(arch)
        assert len(tuned.warmup(a, b, c, 512, 128, 128, grid=(1,))) == fitting
        tuned[(1,)](a, b, c, 512, 128, 128)
        assert (c == a.astype(np.float32) @ b).all()
        assert sum(0 < times[0] < float("inf") for times in tuned.configs_timings.values()) == fitting
    assert tuned.best_config.kwargs == {"STEP": 32}


def test_autotuning_is_repeatable_and_restores_arrays(emulate):
    emulate()
    timings = []
    for _ in range(2):
        tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (16, 512)], key=[], restore_value=["out"])(add)
        x = np.ones(512, np.float32)
        tuned[lambda meta: (512 // meta["BLOCK"],)](x, x, x, 512)
        assert (x == 2).all() and tuned.configs_timings[tuned.best_config] == min(tuned.configs_timings.values())
        timings.append(list(tuned.configs_timings.values()))
    assert timings[0] == timings[1]


def test_heuristics_and_do_bench(emulate):
    emulate()
    check_add(triton.heuristics({"BLOCK": lambda args: triton.next_power_of_2(args["n"])})(add))
    assert triton.testing.do_bench(check_add, warmup=1, rep=1) > 0
