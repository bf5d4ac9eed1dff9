"""Corners of the definitions of Triton's and MLIR's ops that Triton's front end seldom reaches."""

import ml_dtypes
import numpy as np
import pytest

from .arguments import DTYPES
from .builder import Builder, array, i32
from .ir import Kernel, Type
from .library import Library

pytestmark = pytest.mark.parametrize("target", ["sm_70", "sm_80", "sm_100a", "sm_120a"])


def run(target, write, *inputs):
    """`write` makes the result from a builder and the inputs, which are (element, array) with different elements."""
    b = Builder()
    result = write(b, *(b.dense_load(Type(element, np.shape(values))) for element, values in inputs))
    offsets = b.view("tt.reshape", b.range(result.type.size), result.shape)
    b.op("tt.store", [b.binary("tt.addptr", b.parameters[f"out_{result.element}"], offsets), result], [])
    kernel = Kernel(b.body, {"warps": "4", "stages": "1", "grid": "1", "schedule": "0", "order": "0"})
    arrays = {f"in_{element}": np.tile(np.ravel(values).astype(DTYPES[element]), 2) for element, values in inputs}
    got = arrays[f"out_{result.element}"] = np.zeros(2 * result.type.size, DTYPES[result.element])
    Library().compile_and_run(str(kernel), target, kernel.settings, {p.name: arrays[p.name] for p in kernel.parameters()}, False)
    return got[result.type.size :].reshape(result.shape).astype(np.float64)


def test_a_range_may_start_below_zero(target):
    got = run(target, lambda b: b.binary("remsi", b.range(256, -128), 16))
    np.testing.assert_array_equal(got, np.fmod(np.arange(-128, 128), 16))


def test_a_histogram_leaves_out_values_that_have_no_bin(target):
    x = np.arange(-100, 156) // 3
    got = run(target, lambda b, x: b.value("tt.histogram", [x], Type("i32", (16,))), ("i32", x))
    np.testing.assert_array_equal(got, [np.sum(x == value) for value in range(16)])


@pytest.mark.parametrize(("name", "function"), [("ceildivsi", np.ceil), ("floordivsi", np.floor), ("divsi", np.trunc)])
def test_quotients_of_every_pair_of_signs(target, name, function):
    x, y = np.repeat(np.arange(-16, 16), 8), np.tile([-7, -4, -2, -1, 1, 2, 4, 7], 32)
    got = run(target, lambda b, x, y: b.binary(name, x, b.convert(y, "i32")), ("i32", x), ("i8", y))
    np.testing.assert_array_equal(got, function(x / y))


@pytest.mark.parametrize("element", ["f16", "bf16", "f32"])
@pytest.mark.parametrize("name", ["minimumf", "maximumf"])
def test_extremes_keep_nan_and_order_the_zeros(target, name, element):
    x, y = np.repeat([[0.0, -0.0, np.nan, 1], [-0.0, 0.0, 1, np.nan]], 2, 1)
    got = run(target, lambda b, x, y: b.binary(name, x, b.cast("arith.truncf", y, element)), (element, x), ("f64", y))
    assert np.isnan(got[4:]).all() and list(np.signbit(got[:4])) == [name == "minimumf"] * 4


def test_a_scale_of_nan_spoils_its_row_and_the_least_scale_is_not_zero(target):
    def write(b, x, scales):
        ones, large = b.constant(1, Type("f8E4M3FN", (64, 64))), b.constant(-2, Type("i8", (64, 2)))  # 2^127
        operands = [x, ones, b.constant(0, Type("f32", (128, 64))), scales, large]
        attributes = {"a_elem_type": i32(0), "b_elem_type": i32(0), "fastMath": "false", "operandSegmentSizes": array([1] * 5)}
        return b.value("tt.dot_scaled", operands, operands[2].type, **attributes)

    scales = np.full((128, 2), 1, np.uint8)
    scales[1, 0], scales[2] = 255, 0
    got = run(target, write, ("f8E4M3FN", np.ones((128, 64), ml_dtypes.float8_e4m3fn)), ("i8", scales.view(np.int8)))
    np.testing.assert_array_equal(got[:4, 0], [128, np.nan, 64, 128])


def test_f64_is_rounded_once_to_bf16(target):
    """By way of f32 these would first become ties."""
    got = run(target, lambda b, x: b.cast("arith.truncf", x, "bf16"), ("f64", [2**25 + 2**17 + 1, 2**25 + 3 * 2**17 - 1] * 4))
    np.testing.assert_array_equal(got, [2**25 + 2**18] * 8)


def test_a_block_pointer_with_a_negative_size_loads_only_padding(target):
    def write(b, x):
        fields = [b.parameters["in_i32"], b.constant(-1, Type("i64")), b.constant(1, Type("i64")), b.constant(0)]
        block = b.value("tt.make_tensor_ptr", fields, Type(f"!tt.ptr<{x.type}>"))
        return b.value("tt.load", [block], x.type, operandSegmentSizes=array([1, 0, 0]), boundaryCheck=array([0]))

    assert not run(target, write, ("i32", np.ones(64))).any()
