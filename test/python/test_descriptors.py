"""Descriptors under the JIT: what a store may touch, the boxes of tensor maps, and which go by pointers."""

import re

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import dotptx
from dotptx.triton import _backend
from jit_kernels import is_ours, whole_numbers

UNTOUCHED = 7


def has_edge_path(compiled):
    return "fence.proxy.async;" in compiled.asm["ptx"]


@triton.jit
def copy_rows(out, source, columns):
    for column in range(0, columns, out.block_shape[1]):
        at = [tl.program_id(0) * out.block_shape[0], column]
        out.store(at, source.load(at))


@pytest.mark.parametrize("arch", [90, 100, 120])
@pytest.mark.parametrize(
    "dtype, columns, block",
    [
        (np.int8, 466, [32, 256]),
        (np.float16, 470, [16, 128]),
        (np.int32, 466, [8, 16]),
        (np.float64, 1, [1, 2]),
        (np.int32, 468, [32, 128]),
    ],
)
def test_a_store_ends_with_the_row(emulate, arch, dtype, columns, block):
    emulate(arch)
    source, out = whole_numbers(40, 512, dtype=dtype), np.full((40, 512), UNTOUCHED, dtype)
    expected = out.copy()
    expected[:37, :columns] = source[:37, :columns]
    into, whole = TensorDescriptor(out, [37, columns], [512, 1], block), TensorDescriptor.from_tensor(source, block)
    compiled = copy_rows[(triton.cdiv(40, block[0]),)](into, whole, 512)
    assert (out == expected).all() and "cp.async.bulk.tensor.2d.global" in compiled.asm["ptx"]


@triton.jit
def fill_either(first, second, columns, stride, trips):
    out = tl.make_tensor_descriptor(first, [3, 3, columns], [4 * stride, stride, 1], [2, 4, 64])
    other = tl.make_tensor_descriptor(second, [3, 3, columns - 1], [4 * stride, stride, 1], [2, 4, 64])
    for trip in range(trips):
        out.store([trip // 2 * 2, 0, 0], tl.full([2, 4, 64], 1, tl.float32))
        out, other = other, out


def test_descriptors_made_on_the_device_and_carried_round_a_loop(emulate):
    emulate(90)
    out = np.full((2, 4, 4, 64), UNTOUCHED, np.float32)
    expected = out.copy()
    expected[0, :3, :3, :35] = expected[1, :3, :3, :34] = 1
    compiled = fill_either[(1,)](out[0], out[1], 35, 64, 4)
    assert (out == expected).all()
    assert re.search(r"\.version 8\.5", compiled.asm["ptx"]), "older assemblers take strides in units of 16 bytes"


@triton.jit
def fill_and_read_back(pointer, copy, columns):
    out = tl.make_tensor_descriptor(pointer, [8, columns], [64, 1], [8, 64])
    out.store([0, 0], tl.full([8, 64], 1, tl.float32))
    tl.store(copy + tl.arange(0, 8)[:, None] * 64 + tl.arange(0, 64), out.load([0, 0]))


@pytest.mark.parametrize("columns", [33, 48])
def test_a_load_sees_the_edge_and_whole_rows_have_none(emulate, columns):
    emulate(90)
    out, copy = np.zeros((2, 8, 64), np.float32)
    compiled = fill_and_read_back[(1,)](out, copy, columns)
    assert (out == (np.arange(64) < columns)).all() and (copy == out).all()
    assert has_edge_path(compiled) == (columns == 33)


@triton.jit
def reduce_into(out, source, KIND: tl.constexpr):
    getattr(out, KIND)([0, 0], source.load([0, 0]))


REDUCTIONS = dict(add=np.add, min=np.minimum, max=np.maximum, xor=np.bitwise_xor) | {"and": np.bitwise_and, "or": np.bitwise_or}


@pytest.mark.parametrize(
    "kind, dtype",
    [(kind, dtype) for kind in REDUCTIONS for dtype in (np.int32, np.uint32)]
    + [("min", np.int64), ("add", np.uint64), ("add", np.float32)]
    + [(kind, dtype) for kind in ("add", "min", "max") for dtype in (np.float16, ml_dtypes.bfloat16)],
)
def test_a_reduction_ends_with_the_row(emulate, kind, dtype):
    emulate(90)
    source = whole_numbers(4, 128, dtype=np.int64).astype(dtype)
    out = source[::-1].copy()
    expected = out.copy()
    expected[:, :71] = REDUCTIONS[kind](out, source)[:, :71]
    into = TensorDescriptor(out, [4, 71], [128, 1], [4, 128])
    reduce_into[(1,)](into, TensorDescriptor.from_tensor(source, [4, 128]), f"atomic_{kind}")
    assert out.tobytes() == expected.tobytes()


@triton.jit
def double_line(out, source, length):
    for start in range(0, length, out.block_shape[0]):
        out.store([start], source.load([start]) * 2)


@pytest.mark.parametrize("block", [16, 256, 1024])
def test_a_line_is_one_box(emulate, block):
    """AOTInductor encodes the block itself as the box, which TMA allows up to 256 elements."""
    emulate(90)
    source, out = whole_numbers(2048), np.full(2048, UNTOUCHED, np.float32)
    compiled = double_line[(1,)](TensorDescriptor(out, [1501], [1], [block]), TensorDescriptor.from_tensor(source, [block]), 2048)
    assert (out == np.where(np.arange(2048) < 1501, source * 2, UNTOUCHED)).all()
    assert [(layout["block_size"], layout["swizzle"]) for layout in compiled.metadata.tensordesc_meta] == [
        ([min(block, 256)], 0)
    ] * 2


@triton.jit
def expert_matmul(x, w, rows, out, expert):
    at = tl.arange(0, 64)
    a = x.gather(tl.load(rows + at), 0)
    if len(w.block_shape) == 3:
        b = w.load([expert, 0, 0]).reshape(64, 64)
    else:
        b = w.load([0, expert, 0, 0, 0]).reshape(64, 64)
    out.store([0, 0, 0], tl.dot(a, b.T, out_dtype=out.dtype).reshape(1, 64, 64))


def check_expert_matmul(dtype=np.float16, rank=3):
    x, w, rows = (
        whole_numbers(128, 64, dtype=dtype),
        whole_numbers(4, 64, 64, dtype=dtype),
        np.arange(64, dtype=np.int32) * 5 % 128,
    )
    out = np.zeros((1, 64, 64), np.int32 if dtype is np.int8 else np.float32)
    shape, block = ([4, 64, 64], [1, 64, 64]) if rank == 3 else ([1, 4, 1, 64, 64], [1, 1, 1, 64, 64])
    whole = TensorDescriptor.from_tensor
    compiled = expert_matmul[(1,)](whole(x, [1, 64]), whole(w.reshape(shape), block), rows, whole(out, [1, 64, 64]), 2)
    assert (out[0] == x[rows].astype(np.float32) @ w[2].T.astype(np.float32)).all()
    return compiled


@pytest.mark.parametrize("arch", [90, 100, 120])
@pytest.mark.parametrize("dtype, rank", [(np.float16, 3), (np.float16, 5), (np.int8, 3), (ml_dtypes.float8_e4m3fn, 5)])
def test_a_gather_beside_reshaped_descriptors(emulate, arch, dtype, rank):
    emulate(arch)
    assert is_ours(check_expert_matmul(dtype, rank))


@triton.jit
def add_lines(tall, line, out):
    total = tall.load([1, 0, 0]).reshape(1024, 4) + line.load([1, 0, 0, 0]).reshape(4)
    out.atomic_add([0, 0], total)


def test_blocks_that_tma_can_and_cannot_move(emulate):
    """A block of 2x512 rows is beyond TMA; the others are not, and one pads with NaN."""
    emulate(90)
    tall, line, out = whole_numbers(3, 512, 4), whole_numbers(2, 1, 1, 4), np.ones((1024, 4), np.float32)
    padded = TensorDescriptor(line, [2, 1, 1, 3], [4, 4, 4, 1], [1, 1, 1, 4], padding="nan")
    add_lines[(1,)](TensorDescriptor.from_tensor(tall, [2, 512, 4]), padded, TensorDescriptor.from_tensor(out, [1024, 4]))
    np.testing.assert_array_equal(out, 1 + tall[1:].reshape(1024, 4) + [*line[1, 0, 0, :3], np.nan])


def test_triton_takes_over_the_kernel_as_it_was(emulate, empty_cache, monkeypatch):
    """The refusal comes after the parameters have been fitted to the launcher."""
    real = _backend.compile

    def refusing_pointers(ttir, *args, **keywords):
        if "make_tensor_descriptor" in ttir:
            raise dotptx.CompileError("refused")
        return real(ttir, *args, **keywords)

    monkeypatch.setattr(_backend, "compile", refusing_pointers)
    emulate(80, fallback=True)
    source, out = whole_numbers(16, 64), np.zeros((16, 64), np.float32)
    with pytest.warns(dotptx.triton.FallbackWarning, match="refused"):
        compiled = copy_rows[(1,)](*(TensorDescriptor.from_tensor(x, [16, 32]) for x in (out, source)), 64)
    assert not is_ours(compiled) and (out == source).all()
