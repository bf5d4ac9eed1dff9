"""The compiler's conversions of every code of every float format of up to 16 bits, against ml_dtypes."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from .arguments import DTYPES
from .builder import BITS, Builder, i32
from .ir import Kernel, Type
from .library import Library

NARROW = ["f8E4M3FN", "f8E5M2", "f16", "bf16"]
PAIRS = [pair for pair in itertools.product(NARROW, [*NARROW, "f32", "f64"]) if pair[0] != pair[1]]
TARGETS = ["sm_70", "sm_80", "sm_89", "sm_90a", "sm_120a"]  # Each converts with other instructions.
BLOCK = 256


def conversion_kernel(source, result, rounding):
    b = Builder()
    offsets = b.binary(
        "addi", b.binary("muli", b.value("tt.get_program_id", [], Type("i32"), axis=i32(0)), BLOCK), b.range(BLOCK)
    )
    x = b.load(b.binary("tt.addptr", b.parameters[f"in_{source}"], offsets))
    if BITS[source] == BITS[result]:  # As Triton does it.
        x = b.cast("arith.extf" if BITS[source] == 16 else "tt.fp_to_fp", x, "f32")
    if BITS[x.element] > BITS[result]:
        x = b.cast("tt.fp_to_fp", x, result, rounding=i32(int(rounding == "nearest")))
    else:
        x = b.cast("arith.extf" if BITS[source] == 16 else "tt.fp_to_fp", x, result)
    b.op("tt.store", [b.binary("tt.addptr", b.parameters[f"out_{result}"], offsets), x], [])
    return Kernel(b.body, {"warps": "1", "stages": "1", "grid": str(2 ** BITS[source] // BLOCK), "schedule": "0", "order": "0"})


def converted(exact, result, rounding):
    largest = float(ml_dtypes.finfo(DTYPES[result]).max)
    if BITS[result] == 8 and (rounding == "nearest" or result == "f8E4M3FN"):  # It saturates.
        exact = np.clip(exact, -largest, largest)
    elif rounding == "zero":
        exact = np.where(np.isinf(exact), exact, np.clip(exact, -largest, largest))
    nearest = exact.astype(DTYPES[result])
    overshoots = (np.abs(nearest.astype(np.float64)) > np.abs(exact)) & (rounding == "zero")
    return (nearest.view(f"u{nearest.itemsize}") - overshoots).view(nearest.dtype).astype(np.float64)


@pytest.mark.parametrize(("source", "result"), PAIRS)
@pytest.mark.parametrize("rounding", ["nearest", "zero"])
def test_every_code(source, result, rounding):
    library, codes = Library(), np.arange(2 ** BITS[source], dtype=f"u{BITS[source] // 8}").view(DTYPES[source])
    kernel = conversion_kernel(source, result, rounding)
    with np.errstate(all="ignore"):
        exact = codes.astype(np.float64)
        expected = converted(exact, result, rounding) if BITS[result] <= BITS[source] else exact
    for target in TARGETS:
        buffers = {"in": np.tile(codes, 2), "out": np.zeros(2 * len(codes), DTYPES[result])}  # The kernel sees the second halves.
        library.compile_and_run(str(kernel), target, kernel.settings, buffers, assembles=False)
        with np.errstate(invalid="ignore"):  # Signalling NaNs.
            got = buffers["out"][len(codes) :].astype(np.float64)
        np.testing.assert_array_equal(got, expected, target)
        np.testing.assert_array_equal(np.signbit(got) & (got == 0), np.signbit(expected) & (expected == 0), target)
