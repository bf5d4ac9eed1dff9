"""A block's accesses through one parameter happen in program order, also where TMA does some of them."""

import numpy as np
import pytest

from .builder import Builder, i32
from .ir import Kernel, Type
from .library import Library

SIDE = 64
TILE = Type("f16", (SIDE, SIDE))
INPUT = np.random.RandomState(0).randint(-2, 3, TILE.shape).astype(np.float16)


class Tile(Builder):
    """Each way to reach the tile at the start of out_f16."""

    def __init__(self):
        super().__init__()
        self.offsets, self.corner = self.view("tt.reshape", self.range(TILE.size), TILE.shape), [self.constant(0)] * 2
        self.pointers = self.binary("tt.addptr", self.parameters["out_f16"], self.offsets)
        fields = [self.parameters["out_f16"], *[self.constant(SIDE)] * 2, *(self.constant(n, Type("i64")) for n in (SIDE, 1))]
        self.descriptor = self.value("tt.make_tensor_descriptor", fields, Type(f"!tt.tensordesc<{SIDE}x{SIDE}xf16>"))

    def keep(self, x):
        wide = x if x.element == "f32" else self.cast("arith.extf", x, "f32")
        self.op("tt.store", [self.binary("tt.addptr", self.parameters["out_f32"], self.offsets), wide], [])

    def store(self, x):
        self.op("tt.store", [self.pointers, x], [])

    def descriptor_store(self, x):
        self.op("tt.descriptor_store", [self.descriptor, x, *self.corner], [])

    def descriptor_add(self, x):
        self.op("tt.descriptor_reduce", [self.descriptor, x, *self.corner], [], kind=i32(1))

    def plain_load(self, _):
        self.keep(self.load(self.pointers))

    def descriptor_load(self, _):
        self.keep(self.value("tt.descriptor_load", [self.descriptor, *self.corner], TILE))

    def operand_load(self, x):
        zeros = self.constant(0, Type("f32", TILE.shape))
        self.keep(self.value("tt.dot", [x, self.load(self.pointers), zeros], zeros.type))


# The output that shows each second access, and what it must hold.
SECOND = {
    "plain_load": ("out_f32", INPUT),
    "descriptor_load": ("out_f32", INPUT),
    "operand_load": ("out_f32", INPUT @ INPUT),
    "descriptor_add": ("out_f16", 2 * INPUT),
}


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_100a", "sm_120a"])
@pytest.mark.parametrize("second", SECOND)
@pytest.mark.parametrize("first", ["store", "descriptor_store"])
def test_a_later_access_sees_a_store(first, second, target):
    tile = Tile()
    x = tile.dense_load(TILE)
    getattr(tile, first)(x)
    getattr(tile, second)(x)
    name, expected = SECOND[second]
    for schedule in range(3):
        kernel = Kernel(tile.body, {"warps": "4", "stages": "2", "grid": "1", "schedule": str(schedule), "order": "1"})
        arrays = {"in_f16": np.tile(INPUT.ravel(), 2)}
        arrays |= {"out_f16": np.zeros(2 * TILE.size, np.float16), "out_f32": np.zeros(2 * TILE.size, np.float32)}
        arguments = {parameter.name: arrays[parameter.name] for parameter in kernel.parameters()}
        Library().compile_and_run(str(kernel), target, kernel.settings, arguments, assembles=not schedule)
        np.testing.assert_array_equal(arrays[name][TILE.size :].reshape(TILE.shape), expected)
