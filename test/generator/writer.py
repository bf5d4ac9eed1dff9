"""Writes random statements: loads, views, arithmetic, reductions, scans, dots, loops and branches."""

import itertools
import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from .builder import BITS, EXACT, PREDICATES, array, i32
from .ir import Block, Shape, Type, Value
from .windows import Windows

INTEGERS, FLOATS = ["i8", "i16", "i32", "i32", "i64"], ["f16", "bf16", "f32", "f32", "f64"]
ELEMENTS = [*INTEGERS, *FLOATS, "f8E4M3FN", "f8E5M2"]
# The operands' element, and the accumulator's.
DOTS = [("f16", "f32")] * 5 + [("bf16", "f32"), ("bf16", "f32"), ("f32", "f32"), ("f32", "f32"), ("f16", "f16"), ("i8", "i32"),
        ("i8", "i32"), ("f8E4M3FN", "f32"), ("f8E5M2", "f32"), ("f64", "f64")]  # fmt: skip
SCALED = {"f8E4M3FN": 0, "f8E5M2": 1, "i8": 4, "bf16": 5}  # Bytes hold two e2m1 each.
MOST_DOTS, MOST_DEPTH, MOST_TRIPS = 3, 2, 6


class Writer(Windows):
    def __init__(self, pick: random.Random, is_tuned: bool = False) -> None:
        super().__init__(pick, is_tuned)
        self.warps = pick.choice([4, 4, 8] if self.is_tuned else [1, 2, 4, 4, 4, 4, 4, 8, 8] * 3 + [16])
        # Enough for several registers a thread, and few enough to assemble quickly.
        self.most_bits = int(math.log2(self.warps * 32)) + pick.choice([1, 2, 3, 3, 4])
        self.dots_left = pick.choice([1, 2] if self.is_tuned else [0, 0, 1, 1, 2, MOST_DOTS])
        self.depth = 0

    # ---- Choosing operands

    def shape(self, size: int = 0) -> Shape:
        bits = int(math.log2(size)) if size else self.most_bits - self.pick.choice([0, 0, 0, 1, 2, 4, self.most_bits])
        cuts = sorted(self.pick.randint(0, bits) for _ in range(self.pick.choice([0, 1, 1, 1, 2, 3])))
        return tuple(1 << high - low for low, high in zip([0, *cuts], [*cuts, bits]))

    def tensor(self, suits: Callable[[Value], bool] = lambda _: True) -> Value:
        """Recent ones are likelier, which makes chains."""
        found = [x for x in self.scope.tensors if suits(x)]
        if found:
            return found[-min(len(found), 1 + int(self.pick.expovariate(0.7)))]
        while not suits(Value(type := Type(self.pick.choice(ELEMENTS), self.shape()))):
            pass
        return self.random_load(type.element, type.shape)

    def shaped(self, shape: Shape, element: str, but: Value | None = None, bound: float = math.inf) -> Value:
        """Something of that type, made from what there is if possible."""
        size = math.prod(shape)
        options = [x for x in self.scope.tensors if x is not but and (x.type.size == size or x.shape in [(n,) for n in shape])]
        if not options or self.chance(0.2):
            loaded = element if element != "i1" and self.chance(0.8) else self.pick.choice(ELEMENTS)
            return self.convert(self.random_load(loaded, shape), element, bound)
        x = self.convert(self.pick.choice(options[-4:]), element, bound)
        if x.type.size != size:
            axis = self.pick.choice([axis for axis, side in enumerate(shape) if (side,) == x.shape])
            return self.spread(self.along(x, axis, len(shape)), shape)
        if x.shape == shape[::-1] and len(shape) > 1 and (x.shape != shape or self.chance(0.3)):
            return self.transpose(x, list(range(len(shape)))[::-1])
        return x if x.shape == shape else self.view("tt.reshape", x, shape)

    def numeric(self, x: Value) -> Value:
        """There is no arithmetic on fp8, and little on i1."""
        return self.convert(x, self.pick.choice(FLOATS + INTEGERS)) if x.element == "i1" or x.element[:2] == "f8" else x

    def condition(self) -> Value:
        return self.compare(self.pick.choice(PREDICATES[:6]), self.scalar(), self.pick.choice([0, 1, 2, self.scalar()]))

    # ---- Statements. Each returns the tensors and scalars that it makes.

    def new_load(self) -> list[Value]:
        if self.scope.stored and self.chance(0.7):
            return [self.load_back(self.shape())]
        return [self.random_load(self.pick.choice(ELEMENTS), self.shape())]

    def new_indices(self) -> list[Value]:
        shape = self.shape()
        terms = [self.along(self.index(side), axis, len(shape)) for axis, side in enumerate(shape)]
        return [self.spread(self.binary(self.pick.choice(["addi", "muli", "xori"]), terms[0], terms[-1]), shape)]

    def new_scalar(self) -> list[Value]:
        if self.chance(0.3):
            return [self.random_load("i32", ())]
        name = self.pick.choice(["addi", "subi", "minsi", "maxsi", "divsi", "remsi"])
        return [self.binary(name, self.scalar(), self.pick.choice([2, self.parameter("few")]) if "divsi" in name or "rem" in name
                            else self.scalar(), 16)]  # fmt: skip

    def arithmetic(self) -> list[Value]:
        x = self.numeric(self.tensor())
        limit = EXACT.get(x.element, math.inf) ** 0.5 / 2
        x = self.convert(x, x.element, limit)
        y = self.shaped(x.shape, x.element, x, limit)
        if self.chance(0.2):
            y = self.pick.choice([self.constant(self.pick.choice([-1, 0, 1, 2, 5]), x.type),
                                  self.spread(self.convert(self.scalar(), x.element, limit), x.shape)])  # fmt: skip
        if self.chance(0.2):
            return [self.comparison(x, y)]
        return [self.integer_op(x, y) if x.type.is_integer else self.float_op(x, y)]

    def comparison(self, x: Value, y: Value) -> Value:
        if x.type.is_integer:
            holds = self.compare(self.pick.choice(PREDICATES), x, y)
        else:
            predicate = self.pick.choice([*range(1, 7), *range(8, 14)])
            holds = self.value("arith.cmpf", [x, y], Type("i1", x.shape), predicate=f"{predicate} : i64")
        return self.pick.choice([holds, self.select(holds, y, x), self.select(self.condition(), y, x)])

    def integer_op(self, x: Value, y: Value) -> Value:
        name = self.pick.choice(
            "addi addi subi muli andi ori xori minsi maxsi minui maxui divsi divui remsi remui shli shrsi shrui".split()
        )
        if name.startswith("sh"):
            y = self.binary("andi", y, BITS[x.element] - 1)
        elif name.startswith(("div", "rem")):
            y = (
                self.pick.choice([3, 8, 100])
                if x.type.size > 2**self.most_bits // 4
                else self.binary("ori", self.binary("andi", y, 62), 1)
            )
        result = self.binary(name, x, y)
        return self.value("math.absi", [result], x.type) if self.chance(0.05) else result

    def float_op(self, x: Value, y: Value) -> Value:
        name = self.pick.choice("addf addf subf mulf mulf minnumf maxnumf minimumf maximumf math.fma math.absf negf".split())
        if name == "math.fma":
            return self.value(name, [x, y, x], x.type, x.bound * (y.bound + 1))
        if name in ("math.absf", "negf"):
            return self.value(name if "." in name else f"arith.{name}", [x], x.type, x.bound)
        return self.binary(name, x, y, x.bound * y.bound if name == "mulf" else x.bound + y.bound)

    def conversion(self) -> list[Value]:
        x, element = self.tensor(), self.pick.choice(ELEMENTS)
        if x.element in ("i1", "i8") and element in ("i16", "i32", "f16", "f32") and self.chance(0.7):
            name = self.pick.choice(["arith.extui"] if element[0] == "i" else ["arith.uitofp", "arith.sitofp"])
            return [self.value(name, [x], Type(element, x.shape), 255)]
        if x.element == "f32" and element in ("f16", "bf16") and x.bound < 60000:  # This may round.
            return [self.value("arith.truncf", [x], Type(element, x.shape), x.bound * 1.01)]
        return [self.convert(x, element)]

    def rearrangement(self) -> list[Value]:
        x = self.tensor()
        rank, has_room = len(x.shape), x.type.size < 2**self.most_bits and len(x.shape) < 4
        kind = self.pick.choice(["trans", "trans", "reshape", "broadcast", "join", "split"])
        if kind == "trans" and rank > 1:
            return [self.transpose(x, self.pick.choice(list(itertools.permutations(range(rank)))[1:]))]
        if kind == "broadcast" and has_room:
            axis, side = self.pick.randint(0, rank), 1 << self.pick.randint(1, self.most_bits - int(math.log2(x.type.size)))
            return [self.spread(self.expand(x, axis), (*x.shape[:axis], side, *x.shape[axis:]))]
        if kind == "join" and rank < 4 and x.type.size <= 2**self.most_bits:
            y = self.shaped(x.shape, x.element, x)
            return [self.value("tt.join", [x, y], Type(x.element, (*x.shape, 2)), max(x.bound, y.bound))]
        if kind == "split" and x.type.size > 2:
            shape = (*x.shape[:-1], x.shape[-1] // 2) if x.shape[-1] > 1 else self.shape(x.type.size // 2)
            halves = self.op("tt.split", [self.view("tt.reshape", x, (*shape, 2))], [Type(x.element, shape)] * 2).results
            halves[0].bound = halves[1].bound = x.bound
            return halves
        return [self.view("tt.reshape", x, self.shape(x.type.size))]

    def lookup(self) -> list[Value]:
        x = self.tensor(lambda x: x.type.size <= 2**self.most_bits)
        if self.chance(0.3):
            bins = self.pick.choice([2, 16, 64])
            flat = self.view("tt.reshape", self.binary("andi", self.convert(x, "i32"), bins - 1), (x.type.size,))
            return [self.value("tt.histogram", [flat], Type("i32", (bins,)), x.type.size)]
        axis = self.pick.randrange(len(x.shape))
        shape = (*x.shape[:axis], max(1, x.shape[axis] >> self.pick.choice([0, 0, 1, 3])), *x.shape[axis + 1 :])
        indices = self.binary("andi", self.shaped(shape, "i32", x), x.shape[axis] - 1)
        return [self.value("tt.gather", [x, indices], Type(x.element, shape), x.bound, axis=i32(axis))]

    def fold(self) -> list[Value]:
        """A reduction or a scan."""
        x, scans = self.numeric(self.tensor()), self.chance(0.35)
        axis = self.pick.randrange(len(x.shape))
        kinds = ["addf", "addf", "maxnumf", "minimumf"] if x.type.is_float else ["addi", "addi", "muli", "xori", "maxsi", "minui"]
        kind, operands = self.pick.choice([*kinds, "pair"]), [x]
        if kind == "addf":
            x = self.convert(x, x.element if EXACT[x.element] >= 3 * x.shape[axis] else "f32")
            operands = [x := self.convert(x, x.element, EXACT[x.element] / x.shape[axis])]
        elif kind == "pair" and scans:
            operands = [x := self.binary("ori", self.convert(x, "i32"), 1), self.shaped(x.shape, "i32")]
        elif kind == "pair":
            operands = [
                x := self.convert(x, "i16"),
                self.spread(self.along(self.range(x.shape[axis]), axis, len(x.shape)), x.shape),
            ]
        name = "tt.scan" if scans else "tt.reduce"
        with self.region(*[Type(operand.element) for operand in operands] * 2) as block:
            combine = self.compose if scans else self.first_largest
            self.op(f"{name}.return", combine(*block.arguments) if kind == "pair" else [self.binary(kind, *block.arguments)], [])
        shape = x.shape if scans else x.shape[:axis] + x.shape[axis + 1 :]
        direction = {"reverse": self.pick.choice(["true", "false", "false"])} if scans else {}
        results = self.op(
            name, operands, [Type(y.element, shape) for y in operands], [block], axis=i32(axis), **direction
        ).results
        if x.type.is_float:
            results[0].bound = x.bound * (x.shape[axis] if kind == "addf" else 1)
        if shape and not scans and self.chance(0.5):  # As a softmax does.
            return [self.spread(self.expand(results[-1], axis), x.shape), *results[:-1]]
        return results

    def compose(self, scale: Value, offset: Value, next_scale: Value, next_offset: Value) -> list[Value]:
        """Of two affine maps: associative, but not commutative."""
        return [self.binary("muli", scale, next_scale), self.binary("addi", self.binary("muli", offset, next_scale), next_offset)]

    def first_largest(self, x: Value, i: Value, y: Value, j: Value) -> list[Value]:
        wins = self.binary(
            "ori", self.compare("sgt", x, y), self.binary("andi", self.compare("eq", x, y), self.compare("slt", i, j))
        )
        return [self.select(wins, x, y), self.select(wins, i, j)]

    def output(self) -> list[Value]:
        if self.chance(0.35):
            return [(self.exchange if self.chance(0.3) else self.round_trip)(self.tensor())]
        (self.reduce_into if self.chance(0.3) else self.store)(self.tensor())
        return self.new_load() if self.chance(0.3) else []

    # ---- Dots

    def dot_sides(self, element: str) -> tuple[Shape, int, int, int]:
        """The batch, M, N and K. Half are large enough for the instructions of a warpgroup."""
        if self.is_tuned:
            m, n = self.pick.choice(
                [(64, 64), (128, 32), (128, 32), (128, 64), (256, 32), (256, 32)]
                if BITS[element] == 16
                else [(64, 32), (128, 16)]
            )
            return (), m, n, self.pick.choice([32, 64] if BITS[element] <= 16 else [16])
        batch = (self.pick.choice([1, 2]),) if self.chance(0.06) else ()
        m = self.pick.choice([64, 64, 128] if self.warps >= 4 and self.chance(0.7) else [1, 8, 16, 16, 32, 32, 64])
        most = self.warps * 32 * self.pick.choice([8, 16, 16, 32]) // m // math.prod(batch)
        n = max(8, min(self.pick.choice([8, 16, 32, 32, 64, 64, 128]), most))
        return batch, m, n, self.pick.choice({8: [32, 32, 64], 16: [16, 16, 32, 32, 64]}.get(BITS[element], [16, 16, 32]))

    def operand(self, element: str, shape: Shape) -> Value:
        if self.chance(0.05):
            return self.round_trip(self.random_load(element, shape))
        if self.chance(0.05 if self.is_tuned else 0.3):
            return self.shaped(shape, element, bound=3)
        if self.chance(0.4):
            order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
            return self.transpose(self.random_load(element, tuple(shape[axis] for axis in order)), order)
        self.scope.tensors += [x := self.random_load(element, shape)][: self.chance(0.1)]
        return x

    def multiply(self, a: Value, b: Value, c: Value) -> Value:
        precision = {"inputPrecision": i32(self.pick.choice([0, 0, 0, 1, 2]))} if a.element == "f32" else {}
        return self.value("tt.dot", [a, b, c], c.type, c.bound + a.bound * b.bound * a.shape[-1] / 4, **precision)

    def scaled_dot(self, c: Value) -> Value:
        m, n = c.shape
        k = self.pick.choice([64, 128 if m >= 128 else 64, 128])  # tcgen05.cp takes 128 rows by four scales.
        first = self.pick.choice(list(SCALED)[:3])
        elements = [first, self.pick.choice([first, first, *SCALED])][:: self.pick.choice([1, -1])]
        a_depth, b_depth = (k // 2 if element == "i8" else k for element in elements)
        a, b = self.operand(elements[0], (m, a_depth)), self.operand(elements[1], (b_depth, n))
        is_nvfp4 = elements == ["i8", "i8"] and self.chance(0.5)
        has_scale = [element != "bf16" and self.chance(0.9) for element in elements]
        scales = [self.scales(side, k, is_nvfp4) for side, wanted in zip((m, n), has_scale) if wanted]
        formats = {f"{side}_elem_type": i32(SCALED[element]) for side, element in zip("ab", elements)}
        segments = array([1, 1, 1, *map(int, has_scale)])
        return self.value("tt.dot_scaled", [a, b, c, *scales], c.type, fastMath="false", operandSegmentSizes=segments, **formats)

    def scales(self, rows: int, k: int, is_nvfp4: bool) -> Value:
        if is_nvfp4:
            return self.view("math.absf", self.random_load("f8E4M3FN", (rows, k // 16)), (rows, k // 16))
        return self.load(self.input_pointers("i8", (rows, k // 32), "scales")[0])

    def accumulator(self, type: Type) -> Value:
        return self.constant(0, type) if self.chance(0.6) else self.shaped(type.shape, type.element, bound=64)

    def dot(self) -> list[Value]:
        self.dots_left -= 1
        element, total = self.pick.choice(DOTS)
        batch, m, n, k = self.dot_sides(element)
        a = self.scope.tensors[-1] if self.scope.tensors and self.chance(0.5) else None
        if a and len(a.shape) == 2 and 256 // BITS[element] <= a.shape[1] <= 64 and a.shape[0] <= 128:  # As attention does.
            (m, k), batch, a = a.shape, (), self.convert(a, element, 3)
        else:
            a = None
        c = self.accumulator(Type(total, (*batch, m, n)))
        if total == "f32" and not batch and self.warps >= 4 and self.chance(0.25):
            return [self.scaled_dot(c)]
        return [self.multiply(a or self.operand(element, (*batch, m, k)), self.operand(element, (*batch, k, n)), c)]

    def matmul(self) -> list[Value]:
        """A loop that carries an accumulator, and perhaps the pointers to its operands."""
        self.dots_left -= 1
        element, total = self.pick.choice(DOTS)
        batch, m, n, k = self.dot_sides(element)
        shapes = [(*batch, m, k), (*batch, k, n)]
        walkers = [self.walker(element, shape) for shape in shapes if self.chance(0.6 - 0.5 * self.descriptor_share)]
        is_scaled = total == "f32" and not batch and self.warps >= 4 and self.chance(0.3 if m >= 128 else 0.1)

        def body(c: Value, *pointers: Value) -> list[Value]:
            loaded = [self.load_at(pointer, indices) for pointer, (_, indices) in zip(pointers, walkers)]
            a, b = (next((x for x in loaded[::step] if x.shape == shape), None) or self.operand(element, shape)
                    for shape, step in zip(shapes, (1, -1)))  # fmt: skip
            if self.chance(0.15):
                c = self.pick.choice([self.select(self.condition(), c, self.constant(0, c.type)), self.blend(c)])
            if self.chance(0.05):  # Only some trips add, as in a sparse matmul.
                c = self.branch_on([c], lambda: [self.multiply(a, b, c)], lambda: [c])[0]
            else:
                c = self.scaled_dot(c) if is_scaled else self.multiply(a, b, c)
            if self.chance(0.1 if self.is_tuned else 0.35):
                self.scope.tensors.append(c)
                self.statements(self.pick.randint(1, 3))
            if self.chance(0.1):
                c = self.branch_on([c], lambda: [self.store(c), self.constant(0, c.type)][1:], lambda: [c])[0]
            return [c, *map(self.advance, pointers)]

        return self.loop([self.accumulator(Type(total, (*batch, m, n))), *(pointers for pointers, _ in walkers)], body)[:1]

    def chain(self) -> list[Value]:
        """Dots that add to one accumulator, one after another, as an unrolled loop leaves them."""
        element, total = self.pick.choice(DOTS[:7] if self.is_tuned else DOTS)
        _, m, n, k = self.dot_sides(element)
        m, n, k, self.dots_left = min(m, 128), min(n, 32), min(k, 32), 0

        def links(count: int, c: Value) -> list[Value]:
            a, b = self.operand(element, (m, k)), self.operand(element, (k, n))
            for _ in range(count):
                c = self.multiply(a, b, c)
                if self.chance(0.1):
                    self.store(c)
                a = self.convert(c, element, 3) if n == k and self.chance(0.2) else self.operand(element, (m, k))
                b = b if self.chance(0.2) else self.operand(element, (k, n))
            return [c]

        first = self.accumulator(Type(total, (m, n)))
        if self.chance(0.5):
            return links(self.pick.randint(3, 6), first)
        return self.loop([first], partial(links, self.pick.randint(2, 4)), self.parameter("few"))

    def long_chain(self) -> list[Value]:
        """No chip holds all of its operands at once, and every chip holds those of one dot."""
        self.warps, self.dots_left, self.oddness = 4, 0, 0
        c = self.constant(0, Type("f32", (64, 32)))
        for _ in range(10):
            c = self.multiply(self.random_load("f16", (64, 128)), self.random_load("f16", (128, 32)), c)
        return [c]

    def attention(self) -> list[Value]:
        """Two dots in a loop, between which the largest of each row rescales the accumulator."""
        self.dots_left -= 2
        element = self.pick.choice(["f16", "f16", "bf16", "f8E4M3FN"])
        m, n, depth = self.pick.choice([64, 128]), 32, self.pick.choice([32, 64])
        queries = self.operand(element, (m, depth))

        def body(c: Value, largest: Value) -> list[Value]:
            scores = self.multiply(queries, self.operand(element, (depth, n)), self.constant(0, Type("f32", (m, n))))
            with self.region(Type("f32"), Type("f32")) as block:
                self.op("tt.reduce.return", [self.binary("maxnumf", *block.arguments)], [])
            largest = self.binary(
                "maxnumf", largest, self.op("tt.reduce", [scores], [largest.type], [block], axis=i32(1)).results[0]
            )
            weights = self.convert(self.binary("subf", scores, self.expand(largest, 1)), element)
            c = self.binary(
                "mulf", c, self.expand(self.convert(self.binary("remsi", self.convert(largest, "i32"), 2, 1), "f32"), 1)
            )
            return [self.multiply(weights, self.operand(element, (n, depth)), c), largest]

        return self.loop([self.constant(0, Type("f32", shape)) for shape in ((m, depth), (m,))], body)[::-1]

    def web(self) -> list[Value]:
        """A loop of dots that share their operands and two accumulators, as a backward pass has."""
        self.dots_left = 0
        m, side = self.pick.choice([64, 64, 128]), 32
        type, shapes = Type("f32", (m, side)), [(m, side), (side, side)]

        def steps(count: int, sums: list[Value], *outer: list[Value]) -> list[Value]:
            sums, factors = list(sums), [list(known) for known in outer]

            def factor(which: int) -> Value:
                if not factors[which] or self.chance(0.55):
                    factors[which].append(self.random_load("f16", shapes[which]))
                    return factors[which][-1]
                return self.pick.choice(factors[which])

            for _ in range(count):
                kind, into, other = self.pick.random(), self.pick.randrange(2), self.pick.choice(sums)
                if kind < 0.62:
                    b = self.transpose(factor(1), [1, 0]) if self.chance(0.25) else factor(1)
                    a = factor(0) if self.chance(0.7) else self.convert(other, "f16", 3)
                    sums[into] = self.multiply(a, b, self.pick.choice([*[sums[into]] * 3, other, self.constant(0, type)]))
                    sums[into].bound = 1 << 20
                elif kind < 0.68:
                    self.store(other)
                elif kind < 0.82:
                    sums[into] = self.pick.choice([self.constant(0, type), self.binary("subf", sums[into], other), other])
                elif kind < 0.86:
                    sums.reverse()
                elif self.depth <= MOST_DEPTH:
                    inner = partial(steps, self.pick.randint(1, 2))
                    if self.chance(0.5):
                        sums[:] = self.loop(sums, lambda *carried, inner=inner: inner(carried, *factors))
                    else:
                        side_of_branch = partial(inner, sums, *factors)
                        sums[:] = self.branch_on(sums, side_of_branch, self.pick.choice([side_of_branch, sums.copy]))
            return sums

        outside = [[self.random_load("f16", shape)] for shape in shapes]
        return self.loop([self.constant(0, type)] * 2, lambda *sums: steps(self.pick.randint(2, 4), sums, *outside))

    # ---- Control

    @contextmanager
    def nested(self, *types: Type) -> Iterator[Block]:
        outer, self.scope, self.depth = self.scope, self.scope.nested(), self.depth + 1
        with self.region(*types) as block:
            yield block
        self.scope, self.depth = outer, self.depth - 1

    def advance(self, pointers: Value) -> Value:
        if not pointers.shape:
            return self.next_window(pointers)
        step = self.pick.choice([self.constant(self.pick.choice([16, 32, 64, -16])), self.parameter("stride16")])
        if self.chance(self.oddness / 2):
            step = self.pick.choice([self.scalar(), self.binary("andi", self.shaped(pointers.shape, "i32"), 3)])
        return self.binary("tt.addptr", pointers, step)

    def blend(self, x: Value) -> Value:
        """The next value of something that a loop carries."""
        y = self.shaped(x.shape, x.element, x, 3)
        if x.element == "i1" or x.element[:2] == "f8" or self.chance(0.2):
            return y
        return self.binary("addf" if x.type.is_float else self.pick.choice(["addi", "xori"]), x, y, x.bound + y.bound)

    def loop_bounds(self, trips: Value) -> tuple[Value, Value, Value]:
        lower = self.pick.choice([self.constant(0), self.constant(0), self.program, self.parameter("zero16", "one", "back")])
        step = self.constant(self.pick.choice([1, 1, 1, 3]))
        return lower, self.binary("addi", lower, self.binary("muli", trips, step)), step

    def enter_trip(self, counter: Value, lower: Value, step: Value) -> None:
        trip = self.binary("subi", counter, lower) if lower.bound else counter
        self.scope.trips.append(trip if step.bound == 1 else self.binary("divsi", trip, step))
        self.scope.counters.append(counter)
        self.scope.scalars.append(counter)

    def loop(
        self, initial: list[Value], body: Callable[..., list[Value]], trips: Value | None = None, **hints: str
    ) -> list[Value]:
        trips = trips or self.pick.choice(
            [self.parameter("few", "few", "one", "zero16"), self.constant(self.pick.randint(2, MOST_TRIPS))]
        )
        lower, upper, step = self.loop_bounds(trips)
        types, counts = [x.type for x in initial], self.chance(0.97 if self.is_tuned else 0.85)
        with self.nested(Type("i32"), *types) as block:
            counter, *carried = block.arguments
            for x, first in zip(carried, initial):
                x.bound = first.bound + 4 * MOST_TRIPS
            self.enter_trip(counter, lower, step)
            following = body(*carried)
            self.op("scf.yield", following if counts else [self.binary("addi", counter, step), *following], [])
        if counts:
            results = self.op("scf.for", [lower, upper, step, *initial], types, [block], **self.loop_hints() | hints).results
        else:
            with self.region(Type("i32"), *types) as test:
                self.op("scf.condition", [self.compare("slt", test.arguments[0], upper), *test.arguments], [])
            results = self.op("scf.while", [lower, *initial], [Type("i32"), *types], [test, block]).results[1:]
        for result, x in zip(results, following):
            result.bound = x.bound * MOST_TRIPS
        return results

    def loop_hints(self) -> dict[str, str]:
        hints = {"tt.num_stages": i32(self.pick.randint(1, 4)), "tt.flatten": "unit", "tt.warp_specialize": "unit"}
        return {name: text for name, text in hints.items() if self.chance(0.25)}

    def plain_loop(self) -> list[Value]:
        initial = [self.tensor() for _ in range(self.pick.randint(1, 2))]
        walker, indices = self.walker(self.pick.choice(ELEMENTS), initial[0].shape)

        def body(pointers: Value, *carried: Value) -> list[Value]:
            self.scope.tensors += [*carried, self.load_at(pointers, indices)]
            self.statements(self.pick.randint(0, 3))
            following = [self.blend(x) for x in carried]
            swaps = len(carried) == 2 and carried[0].type == carried[1].type and self.chance(0.5)
            return [self.advance(pointers), *following[:: -1 if swaps else 1]]

        return self.loop([walker, *initial], body)[1:]

    def persistent_loop(self) -> list[Value]:
        def body() -> list[Value]:
            self.scope.tensors += self.matmul()
            self.statements(self.pick.choice([0, 0, 1]))
            self.store(self.scope.tensors[-1])
            return []

        return self.loop([], body)

    def branch_on(self, like: list[Value], *sides: Callable[[], list[Value]]) -> list[Value]:
        condition, blocks, bound = self.condition(), [], 0.0
        for side in sides:
            with self.nested() as block:
                self.op("scf.yield", values := side(), [])
            blocks.append(block)
            bound = max(bound, *(x.bound for x in values))
        results = self.op("scf.if", [condition], [x.type for x in like], blocks).results
        for result in results:
            result.bound = bound
        return results

    def branch(self) -> list[Value]:
        x = self.tensor()

        def side() -> list[Value]:
            self.statements(self.pick.randint(0, 2))
            return [self.shaped(x.shape, x.element, x)]

        return self.branch_on([x], side, self.pick.choice([side, lambda: [x]]))

    def statements(self, count: int) -> None:
        for _ in range(count):
            nests, dots = self.depth < MOST_DEPTH, self.dots_left > 0
            weights = {self.new_load: 2, self.new_indices: 0.5, self.new_scalar: 1, self.arithmetic: 4, self.conversion: 1.5,
                       self.rearrangement: 3, self.lookup: 0.5, self.fold: 3, self.output: 1.5, self.dot: 4 * dots,
                       self.matmul: 5 * (dots and nests), self.persistent_loop: 2 * (dots and not self.depth),
                       self.plain_loop: 1.5 * nests, self.branch: nests}  # fmt: skip
            for x in self.pick.choices(list(weights), list(weights.values()))[0]():
                if x.shape:
                    self.scope.tensors.append(x)
                else:
                    self.scope.scalars.append(x if x.element == "i32" and x.bound <= 16 else self.small(x))

    def anything(self) -> list[Value]:
        if self.is_tuned:
            self.scope.tensors += self.pick.choice([self.matmul, self.persistent_loop, self.attention, self.web, self.web])()
        self.statements(self.pick.choice([0, 0, 0, 1, 2]) if self.is_tuned else self.pick.randint(2, 8))
        return []
