"""Matmuls whose tiles are boxes, which TMA can move; and tiles that only look like boxes, or stop being ones at run time."""

from dataclasses import dataclass

from .ir import Shape, Type, Value
from .wrapping import Wrapping
from .writer import DOTS


@dataclass
class Side:
    """The rows or the columns of the product."""

    line: Value
    limit: Value | int


class Boxes(Wrapping):
    def side(self, size: int) -> Side:
        start = self.pick.choice([self.start, self.start, lambda: self.binary("muli", self.scalar(), size)])()
        if self.chance(self.oddness / 2):
            start = self.negative_start()
        limit = self.pick.choice([self.limit(), self.parameter("size16", "size16", "size", "stride16")])
        return Side(self.binary("addi", self.range(size), start), limit)

    def kept_in_bounds(self, side: Side) -> Value:
        if self.chance(0.7):
            return self.binary(self.pick.choice(["remsi", "remsi", "remui"]), side.line, side.limit)
        return self.select(self.compare("slt", side.line, side.limit), side.line, self.constant(0, side.line.type))

    def bounds(self, line: Value, limit: Value | int) -> Value:
        if self.chance(0.15):
            line, limit = self.convert(line, "i64"), limit if isinstance(limit, int) else self.convert(limit, "i64")
        below = self.pick.choice([
            *[lambda: self.compare("slt", line, limit)] * 4,
            lambda: self.compare(self.pick.choice(["sle", "ult", "ult"]), line, limit),
            lambda: self.compare(self.pick.choice(["sgt", "sge", "ugt"]), *self.alike(line, limit)[::-1]),
        ])()  # fmt: skip
        return self.binary("andi", below, self.compare("sge", line, 0)) if self.chance(0.2) else below

    def all_of(self, terms: list[Value], shape: Shape) -> list[Value]:
        if self.chance(0.1):
            terms.append(self.spread(self.compare("ne", self.scalar(), self.pick.randint(1, 3)), shape))
        while len(terms) > 1:
            terms.append(self.binary("andi", terms.pop(), terms.pop()))
        return [self.spread(term, shape) for term in terms]

    def row_stride(self, length: int) -> Value | int:
        if self.chance(0.15 + self.oddness):
            return self.pick.choice([0, -length, length + 4, self.parameter("zero16", "back16", "back16", "stride", "back")])
        if self.chance(0.2):  # It is aligned, but only the run can tell.
            return self.binary("addi", self.parameter("stride"), 13)
        return self.pick.choice([length, self.parameter("stride16")])

    def wrapping_tile(self, element: str, shape: Shape) -> Value:
        """The 32-bit offsets wrap between two of its rows, and the mask keeps the later ones."""
        rows = self.along(self.binary("subi", self.range(shape[0]), self.pick.choice([2, 8])), 0, 2)
        offsets = self.binary("addi", self.binary("muli", rows, 160), self.along(self.range(shape[1]), 1, 2))
        offsets = self.binary("addi", offsets, self.parameter("bottom16"))
        pointers = self.binary("tt.addptr", self.moved(self.parameters[f"in_{element}"], 2**31), offsets)
        return self.load(pointers, self.spread(self.compare("sge", rows, 0), shape), self.constant(0, Type(element, shape)))

    def box_operand(self, element: str, side: Side, depth: Side, axis: int, wraps: bool) -> Value:
        """`side` runs along `axis`."""
        sides = [side, depth][:: -1 if axis else 1]
        shape = tuple(it.line.shape[0] for it in sides)
        if self.chance(0.08):
            return self.wrapping_tile(element, shape)
        lines = [self.kept_in_bounds(it) if wraps and it is side else it.line for it in sides]
        indices = [self.along(line, number, 2) for number, line in enumerate(lines)]
        inner = self.pick.choice([1, 1, 1 - axis, 0])
        strides = [1 if number == inner else self.row_stride(shape[inner]) for number in range(2)]
        role = "odd" if self.chance(self.oddness / 2) else "in"
        pointers = self.address(self.parameters[f"{role}_{element}"], shape, indices, strides)
        masked = [number for number, it in enumerate(sides) if self.chance(0.1 if wraps and it is side else 0.6)]
        mask = self.all_of([self.along(self.bounds(sides[n].line, sides[n].limit), n, 2) for n in masked], shape)
        return self.load(pointers, *mask, *[self.constant(0, Type(element, shape)) for _ in mask])

    def store_inside(self, x: Value, sides: list[Side]) -> None:
        """The mask mostly drops the lines that have wrapped round."""
        window = self.output_window(x.type, self.copies_for(x), clips=False)
        if self.chance(0.2):  # Its rows go upwards.
            last = self.binary("muli", self.binary("addi", window.corner[0], x.shape[0] - 1), x.shape[1])
            window.base, window.strides = self.binary("tt.addptr", window.base, last), [-x.shape[1], 1]
            window.corner[0] = self.constant(0)
        terms = []
        for axis, side in enumerate(sides):
            limit = self.pick.choice([self.limit(), 200]) if self.chance(0.2) else side.limit
            inside = self.compare("slt", side.line, limit) if self.chance(0.9) else self.bounds(side.line, limit)
            terms += [self.along(inside, axis, 2)] * self.chance(0.8)
        self.op("tt.store", [self.pointers(window), x, *self.all_of(terms, x.shape)], [])

    def product_of_boxes(self) -> list[Value]:
        element, total = self.pick.choice(DOTS)
        *_, m, n, k = self.dot_sides(element)
        sides, wraps = [self.side(m), self.side(n)], [self.chance(0.5), self.chance(0.5)]
        first = self.binary("muli", self.scalar(), 16) if self.chance(0.3) else self.constant(0)

        def add(c: Value) -> list[Value]:
            start = self.binary("addi", first, self.binary("muli", self.scope.trips[-1], k))
            depth = Side(self.binary("addi", self.range(k), start), self.pick.choice([self.limit(), self.parameter("stride16")]))
            return [self.multiply(*(self.box_operand(element, sides[axis], depth, axis, wraps[axis]) for axis in range(2)), c)]

        (product,) = self.loop([self.constant(0, Type(total, (m, n)))], add)
        if m == n and self.chance(0.2):  # Rows and columns change places, perhaps unknown to the mask.
            product, sides = self.transpose(product, [1, 0]), sides[:: self.pick.choice([1, -1])]
        self.store_inside(product, sides)
        return []

    def boxes(self) -> list[Value]:
        self.far_offset_share = self.pick.choice([0, 0, 0.3])
        return self.loop([], self.product_of_boxes) if self.chance(0.3) else self.product_of_boxes()
