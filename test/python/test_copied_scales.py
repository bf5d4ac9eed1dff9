"""Block scales that tcgen05.cp takes from shared to tensor memory."""

import re

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from jit_kernels import whole_numbers

K = 1280
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)


@triton.jit
def load_scales(source, trip, ROWS: tl.constexpr, BLOCKS: tl.constexpr, ALL: tl.constexpr, WAY: tl.constexpr):
    if WAY == "rows":
        return tl.load(source + tl.arange(0, ROWS)[:, None] * ALL + trip * BLOCKS + tl.arange(0, BLOCKS))
    else:
        if WAY == "pointers":
            chunks = tl.load(
                source + tl.arange(0, ROWS // 128)[:, None] * ALL * 128 + trip * BLOCKS * 128 + tl.arange(0, BLOCKS * 128)
            )
        elif WAY == "lines":
            chunks = source.load([0, trip * BLOCKS * 128])
        else:
            chunks = source.load([0, 0, trip * (BLOCKS // 4), 0, 0])
        return chunks.reshape(ROWS // 128, BLOCKS // 4, 32, 4, 4).trans(0, 3, 2, 1, 4).reshape(ROWS, BLOCKS)


@triton.jit
def scaled(a, b, a_scales, b_scales, out, TYPE: tl.constexpr, BLOCKS: tl.constexpr, ALL: tl.constexpr, WAY: tl.constexpr, trips,
           SPECIALIZE: tl.constexpr):  # fmt: skip
    N: tl.constexpr = b.block_shape[0]
    acc = tl.zeros((128, N), tl.float32)
    for trip in tl.range(trips, warp_specialize=SPECIALIZE):
        x, y = a.load([0, trip * a.block_shape[1]]), b.load([0, trip * a.block_shape[1]])
        of_x, of_y = load_scales(a_scales, trip, 128, BLOCKS, ALL, WAY), load_scales(b_scales, trip, N, BLOCKS, ALL, WAY)
        acc = tl.dot_scaled(x, of_x, TYPE, y.T, of_y, TYPE, acc)
    tl.store(out + tl.arange(0, 128)[:, None] * N + tl.arange(0, N), acc)


def operand(kind, rows, depth, way):
    """Its descriptor, its scales as the kernel takes them, and the numbers that they stand for."""
    random, block = np.random.default_rng(rows), 16 if kind == "nvfp4" else 32
    powers = random.integers(-1, 2, (rows, K // block))
    scales = (2.0**powers).astype(ml_dtypes.float8_e4m3fn) if kind == "nvfp4" else (powers + 127).astype(np.uint8)
    if kind == "mxfp8":
        stored = whole_numbers(rows, K, dtype=ml_dtypes.float8_e4m3fn)
        values = stored.astype(np.float32)
    else:
        stored = random.integers(0, 256, (rows, K // 2), np.uint8)
        values = E2M1[np.stack([stored & 15, stored >> 4], -1).reshape(rows, K)]
    if way != "rows":
        scales = np.ascontiguousarray(scales.reshape(rows // 128, 4, 32, -1, 4).transpose(0, 3, 2, 1, 4))
    if way == "lines":
        scales = TensorDescriptor.from_tensor(scales.reshape(rows // 128, -1), [rows // 128, depth // block * 128])
    elif way == "chunks":
        scales = TensorDescriptor.from_tensor(
            scales.reshape(1, rows // 128, -1, 2, 256), [1, rows // 128, depth // block // 4, 2, 256]
        )
    tiles = TensorDescriptor.from_tensor(stored, [rows, depth * stored.shape[1] // K])
    return tiles, scales, values * np.repeat(2.0**powers, block, 1)


def run_scaled(kind, n, depth, way, specialize=False, **options):
    (a, a_scales, x), (b, b_scales, y) = operand(kind, 128, depth, way), operand(kind, n, depth, way)
    out, block = np.zeros((128, n), np.float32), 16 if kind == "nvfp4" else 32
    type = "e4m3" if kind == "mxfp8" else "e2m1"
    compiled = scaled[(1,)](
        a, b, a_scales, b_scales, out, type, depth // block, K // block, way, K // depth, specialize, **options
    )
    assert (out == x @ y.T).all()
    return compiled.asm["ptx"]


@pytest.mark.parametrize(
    "kind, n, depth, way, specialize, stages",
    [
        ("mxfp8", 256, 128, "chunks", False, 3),
        ("nvfp4", 256, 256, "chunks", True, 4),
        ("mxfp4", 256, 256, "lines", False, 1),
        ("nvfp4", 128, 128, "pointers", False, 2),
        ("mxfp8", 128, 256, "rows", False, 3),
        ("mxfp4", 128, 128, "rows", True, 3),
    ],
)
def test_no_thread_touches_the_scales(emulate_each_schedule, kind, n, depth, way, specialize, stages):
    emulate_each_schedule(100)
    ptx = run_scaled(kind, n, depth, way, specialize, num_stages=stages)
    assert "tcgen05.cp" in ptx and "ld.shared.b8" not in ptx and not re.search(r"tcgen05\.st\S*\.x(4|8|16)\.", ptx)


def test_two_scales_a_row_go_through_registers(emulate):
    emulate(100)
    assert "tcgen05.cp" not in run_scaled("mxfp8", 128, 64, "rows")


def test_scales_are_copied_as_tritons_are(emulate):
    found = []
    for compiler in ("dotptx", "triton"):
        emulate(100, compiler=compiler)
        ptx = run_scaled("mxfp8", 256, 128, "chunks")
        found.append({frozenset(name.split(".")) for name in re.findall(r"tcgen05\.cp\S*", ptx)})
        # The half of the matrix descriptor that has its stride and swizzle, by itself or in place.
        assert {int(number) >> shift for number in re.findall(r"\b\d+\b", ptx) for shift in (0, 32)} >= {1 << 14 | 128 >> 4}
    assert len(found[0]) == 1 and found[0] == found[1]
