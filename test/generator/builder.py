"""Appends well-typed ops to a kernel. Nothing here is random."""

from collections.abc import Iterator
from contextlib import contextmanager

from . import arguments
from .ir import Block, Op, Shape, Type, Value

PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
# Every whole number up to this is exact.
EXACT = {"f8E4M3FN": 16, "f8E5M2": 8, "bf16": 256, "f16": 2048, "f32": 2**24, "f64": 2**24}
BITS = {
    "i1": 1,
    "i8": 8,
    "i16": 16,
    "i32": 32,
    "i64": 64,
    "f8E4M3FN": 8,
    "f8E5M2": 8,
    "f16": 16,
    "bf16": 16,
    "f32": 32,
    "f64": 64,
}


def i32(number: int) -> str:
    return f"{number} : i32"


def array(numbers: object) -> str:
    return f"array<i32: {', '.join(map(str, numbers))}>"


class Builder:
    def __init__(self) -> None:
        self.parameters = arguments.parameters()
        self.block = self.body = Block(list(self.parameters.values()))

    def op(self, name: str, operands: list[Value], types: list[Type], regions: object = (), **attributes: str) -> Op:
        self.block.ops.append(op := Op(name, operands, [Value(type) for type in types], attributes, list(regions)))
        return op

    def value(self, name: str, operands: list[Value], type: Type, bound: float = float("inf"), **attributes: str) -> Value:
        (result,) = self.op(name, operands, [type], **attributes).results
        result.bound = bound
        return result

    @contextmanager
    def region(self, *types: Type) -> Iterator[Block]:
        outer, self.block = self.block, Block([Value(type) for type in types])
        yield self.block
        self.block = outer

    @contextmanager
    def at_top(self, moves: bool = True) -> Iterator[None]:
        """Ops go before the loop or branch that is being written."""
        block, self.block = self.block, self.body if moves else self.block
        yield
        self.block = block

    def constant(self, number: int, type: Type = Type("i32")) -> Value:  # noqa: B008
        text = f"{number}.0" if type.is_float else str(number)
        return self.value("arith.constant", [], type, abs(number), value=f"{f'dense<{text}>' if type.shape else text} : {type}")

    def range(self, size: int, start: int = 0) -> Value:
        return self.value("tt.make_range", [], Type("i32", (size,)), start=i32(start), end=i32(start + size))

    # ---- Shapes

    def view(self, name: str, x: Value, shape: Shape, **attributes: str) -> Value:
        return self.value(name, [x], Type(x.element, tuple(shape)), x.bound, **attributes)

    def expand(self, x: Value, axis: int) -> Value:
        return self.view("tt.expand_dims", x, (*x.shape[:axis], 1, *x.shape[axis:]), axis=i32(axis))

    def along(self, line: Value, axis: int, rank: int) -> Value:
        for other in range(rank):
            line = line if other == axis else self.expand(line, other)
        return line

    def spread(self, x: Value, shape: Shape) -> Value:
        return x if x.shape == shape else self.view("tt.broadcast" if x.shape else "tt.splat", x, shape)

    def transpose(self, x: Value, order: list[int]) -> Value:
        return self.view("tt.trans", x, tuple(x.shape[axis] for axis in order), order=array(order))

    def alike(self, x: Value, y: Value | int) -> list[Value]:
        """Broadcasts the two against each other. A number takes the type of the other."""
        if isinstance(y, int):
            return [x, self.constant(y, x.type)]
        shape = tuple(map(max, x.shape, y.shape)) if x.shape and y.shape else x.shape or y.shape
        return [self.spread(x, shape), self.spread(y, shape)]

    # ---- Arithmetic

    def binary(self, name: str, x: Value, y: Value | int, bound: float = float("inf")) -> Value:
        operands = self.alike(x, y)
        return self.value(name if "." in name else f"arith.{name}", operands, operands[0].type, bound)

    def compare(self, predicate: str, x: Value, y: Value | int) -> Value:
        operands = self.alike(x, y)
        return self.value("arith.cmpi", operands, Type("i1", operands[0].shape), predicate=f"{PREDICATES.index(predicate)} : i64")

    def select(self, condition: Value, x: Value, y: Value) -> Value:
        return self.value("arith.select", [condition, x, y], x.type, max(x.bound, y.bound))

    def cast(self, name: str, x: Value, element: str, **attributes: str) -> Value:
        bound = x.bound if name != "arith.extui" else float("inf")
        return self.value(name, [x], Type(element, x.shape), bound, **attributes)

    def small(self, x: Value) -> Value:
        """Integers from -3 to 3 that depend on many of the bits of x."""
        x = self.convert(x, "i32")
        return x if x.bound <= 3 else self.binary("remsi", x, 4, 3)

    def convert(self, x: Value, element: str, bound: float = float("inf")) -> Value:
        """To a float only what it holds exactly, and what stays within the bound."""
        to = Type(element)
        if to.is_float and x.bound > min(bound, EXACT[element]):
            x = self.small(x)
        if x.element == element:
            return x
        if element == "i1":
            return self.compare("sgt", self.convert(x, "i32"), 0)
        if x.element.startswith("f8"):
            return self.convert(self.cast("tt.fp_to_fp", x, element if element in ("f16", "bf16") else "f32"), element)
        if element.startswith("f8"):
            wide = x if x.element in ("f16", "bf16") else self.convert(x, "f32")
            return self.cast("tt.fp_to_fp", wide, element, rounding=i32(1))
        if x.type.is_float and to.is_integer:
            return self.convert(self.cast("arith.fptosi", x, "i32"), element)
        if to.is_float and x.type.is_integer:
            return self.cast("arith.sitofp", x, element)
        if BITS[x.element] == BITS[element]:
            return self.convert(self.convert(x, "f32"), element)
        if BITS[x.element] > BITS[element]:
            return self.cast("arith.truncf" if to.is_float else "arith.trunci", x, element)
        return self.cast("arith.extf" if to.is_float else "arith.extsi", x, element)

    # ---- Memory

    def load(self, pointers: Value, *mask_and_other: Value, **attributes: str) -> Value:
        type = Type(pointers.type.pointee, pointers.shape)
        bound = max([arguments.FLOAT_BOUND, *(other.bound for other in mask_and_other[1:])]) if type.is_float else float("inf")
        segments = array([1, *[len(mask_and_other) // 2] * 2])
        return self.value("tt.load", [pointers, *mask_and_other], type, bound, operandSegmentSizes=segments, **attributes)

    def dense_load(self, type: Type) -> Value:
        """The plainest tensor of that type that is not a constant."""
        if type.element == "i1":
            return self.convert(self.dense_load(Type("i32", type.shape)), "i1")
        pointers = self.parameters[f"in_{type.element}"]
        if type.shape:
            offsets = self.range(type.size)
            offsets = self.view("tt.reshape", offsets, type.shape) if len(type.shape) > 1 else offsets
            pointers = self.binary("tt.addptr", pointers, offsets)
        return self.load(pointers)
