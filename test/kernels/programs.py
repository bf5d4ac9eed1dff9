"""Random kernels that mix loads, views, reductions, scans, dots and control flow. Needs Triton.

The reference is the same text, run with NumPy standing in for the language. Integers wrap, and floats hold
small whole numbers, so it is exact.
"""

import importlib.util
import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import numpy_language
from launch import Launch, integers, launch, out

Shape = tuple[int, ...]
INPUTS = {"bytes_": "i8", "halves": "fp16", "brains": "bf16", "singles": "fp32", "words": "i32"}
OUTPUTS = {"out16": "i16", "out32": "i32"}
INPUT_SIZE, MOST_ELEMENTS, MOST_TRIPS = 1 << 17, 8192, 4
SCALARS = {"n": 48, "m": 3}  # Triton knows that n is a multiple of 16.


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape
    is_float: bool = False

    @property
    def integer(self) -> str:
        return f"{self.name}.to(tl.int32)" if self.is_float else self.name


class Writer:
    """Writes a kernel statement by statement. `live` holds the tensors in scope."""

    def __init__(self, pick: random.Random) -> None:
        self.pick = pick
        self.lines: list[str] = []
        self.live: list[Tensor] = []
        self.counters: list[str] = []
        self.operands: list[tuple[str, tuple[int, int, str]]] = []  # Loads that a later dot may use again.
        self.descriptors: list[str] = []
        self.uses_descriptors = pick.random() < 0.25
        self.depth = self.stored = 0

    def say(self, line: str) -> None:
        self.lines.append("    " * (self.depth + 1) + line)

    def define(self, text: str, shape: Shape, is_float: bool = False) -> Tensor:
        self.live.append(tensor := Tensor(f"v{len(self.lines)}", shape, is_float))
        self.say(f"{tensor.name} = {text}")
        return tensor

    def any_shape(self, size: int = 0) -> Shape:
        bits = int(math.log2(size)) if size else self.pick.randint(2, 12)
        cuts = sorted(self.pick.randint(0, bits) for _ in range(self.pick.choice((0, 1, 1, 1, 2))))
        return tuple(2 ** (end - start) for start, end in zip([0, *cuts], [*cuts, bits]))

    def recent(self) -> Tensor:
        return self.pick.choice(self.live[-3:] if self.pick.random() < 0.7 else self.live)

    def coordinate(self, shape: Shape, axis: int) -> str:
        return f"tl.arange(0, {shape[axis]})[{', '.join(':' if i == axis else 'None' for i in range(len(shape)))}]"

    def bent(self, index: str, depth: int) -> str:
        """An expression of an index that spoils runs and alignment in some way, and is never negative."""
        if depth == 0:
            return index
        number = self.pick.choice(("n", "m", "1", "2", "4", "6", "8", "15", "16", "24", "32"))
        other = self.pick.choice((number, number, number, self.bent(index, depth - 1)))
        forms = (
            f"({{}} + {other})", f"({{}} * {number})", f"({{}} // {number})", f"({{}} % {number})", f"({{}} & {other})",
            f"({{}} | {other})", f"({{}} ^ {other})", "({} << 1)", "({} >> 2)", "(1023 - ({} & 1023))", "{}.to(tl.int64)",
            f"tl.minimum({{}}, {other})", f"tl.maximum({{}}, {other})", f"tl.where({index} < {number}, {{}}, {other})",
        )  # fmt: skip
        return self.pick.choice(forms).format(self.bent(index, depth - 1))

    def offsets(self, shape: Shape, distort: bool) -> str:
        """Dense in some order of the dimensions, unless distorted."""
        order, stride, terms = list(range(len(shape))), 1, []
        if self.pick.random() < 0.3:
            self.pick.shuffle(order)
        for axis in reversed(order):
            index = self.coordinate(shape, axis)
            if distort and self.pick.random() < 0.3:
                index = f"({self.bent(index, self.pick.randint(1, 3))} % {max(2 * shape[axis], 16384 // stride)})"
            terms.append(f"{index} * {stride}")
            stride *= shape[axis]
        return " + ".join(terms)

    def mask(self, shape: Shape) -> str:
        index = self.bent(self.coordinate(shape, self.pick.randrange(len(shape))), self.pick.choice((0, 0, 0, 1, 2)))
        limit = self.pick.choice(("n", "m", "n - 32", "6", *(f"n - {counter} * 16" for counter in self.counters)))
        sides = self.pick.sample((index, limit), 2) if self.pick.random() < 0.3 else (index, limit)
        return f" {self.pick.choice(('<', '<', '>=', '<=', '>'))} ".join(sides)

    def load(self, shape: Shape, source: str) -> str:
        moves = [f"{counter} * {self.pick.choice(('n', 'n', '1024', '1024', 'm'))}" for counter in self.counters]
        start = self.pick.choice(("0", "0", "n", "512", "m", "4"))
        address = " + ".join([source, start, *moves, f"({self.offsets(shape, True)})"])
        masking = f", {self.mask(shape)}, {self.pick.choice((0, 0, 1))}" if self.pick.random() < 0.4 else ""
        return f"tl.load({address}{masking})"

    def load_block(self, shape: Shape, source: str) -> str:
        """Through a descriptor made before all else, of an array that the block may overhang."""
        name, corner = f"d{len(self.descriptors)}", [" + ".join(["0", *(f"{c} * 16" for c in self.counters)]), "0"]
        self.descriptors.append(f"    {name} = tl.make_tensor_descriptor({source}, [n + 32, n], [64, 1], {list(shape)})")
        return f"{name}.load([{', '.join(self.pick.sample(corner, 2))}])"

    def fresh(self, shape: Shape = ()) -> Tensor:
        shape = shape or self.any_shape()
        if self.uses_descriptors and len(shape) == 2 and shape[1] >= 4 and self.pick.random() < 0.5:
            return self.define(self.load_block(shape, "words"), shape)
        text = self.load(shape, self.pick.choice(list(INPUTS))) if self.pick.random() < 0.85 else f"({self.offsets(shape, True)})"
        return self.define(f"{text}.to(tl.int32)", shape)

    def shaped(self, shape: Shape, besides: Tensor | None = None) -> Tensor:
        """A tensor of that shape, made from a live one if there is one of that size."""
        known = [t for t in self.live if math.prod(t.shape) == math.prod(shape) and t != besides]
        if not known or self.pick.random() < 0.15:
            return self.fresh(shape)
        x = self.pick.choice(known[-3:])
        return x if x.shape == shape else self.define(f"tl.reshape({x.name}, {shape})", shape, x.is_float)

    def elementwise(self) -> None:
        x = self.recent()
        y = self.shaped(tuple(size if self.pick.random() < 0.8 else 1 for size in x.shape), x)
        forms = ["{} + {}", "{} - {}", "tl.maximum({}, {})", f"tl.where({self.mask(x.shape)}, {{}}, {{}})"]
        if x.is_float:
            self.define(self.pick.choice(forms).format(x.name, f"({y.integer} & 7).to(tl.float32)"), x.shape, True)
        else:
            narrow = "({}.to(tl.int8) + {}.to(tl.int16)).to(tl.int32)"
            self.define(self.pick.choice([*forms, "{} * {}", "{} ^ {}", narrow]).format(x.name, y.integer), x.shape)

    def view(self) -> None:
        x = self.recent()
        if len(x.shape) > 1 and self.pick.random() < 0.6:
            order = tuple(self.pick.sample(range(len(x.shape)), len(x.shape)))
            self.define(f"tl.permute({x.name}, {order})", tuple(x.shape[i] for i in order), x.is_float)
        else:
            shape = self.any_shape(math.prod(x.shape))
            self.define(f"tl.reshape({x.name}, {shape})", shape, x.is_float)

    def combine(self) -> None:
        x = self.recent()
        axis = self.pick.randrange(len(x.shape))
        kept = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        function = self.pick.choice(("sum", "max", "argmax", "cumsum"))
        if function == "cumsum":
            self.define(f"tl.cumsum({x.integer}, {axis}, {self.pick.random() < 0.5})", x.shape)
            return
        is_float = x.is_float and function == "max"
        y = self.define(f"tl.{function}({x.name if is_float else x.integer}, {axis}, keep_dims=True)", kept, is_float)
        if self.pick.random() < 0.6:
            self.define(f"{x.name} - {y.name}" if is_float else f"{x.integer} - {y.name}", x.shape, is_float)

    def pair(self) -> None:
        x = self.recent()
        size = math.prod(x.shape)
        if len(x.shape) < 3 and size < MOST_ELEMENTS and self.pick.random() < 0.5:
            self.define(f"tl.join({x.integer}, {self.shaped(x.shape, x).integer})", (*x.shape, 2))
        elif x.shape[-1] > 1:
            half = (*x.shape[:-1], x.shape[-1] // 2)
            self.define(f"tl.split(tl.reshape({x.name}, {(*half, 2)}))[{self.pick.randrange(2)}]", half, x.is_float)

    def gather(self) -> None:
        x = self.recent()
        axis, picks = self.pick.randrange(len(x.shape)), self.shaped(x.shape, x)
        if self.pick.random() < 0.5:
            self.define(f"tl.gather({x.name}, {picks.integer} & {x.shape[axis] - 1}, {axis})", x.shape, x.is_float)
        else:
            self.define(f"tl.load(words + ({x.integer} & 255) * 16 + {self.coordinate(x.shape, axis)})", x.shape)

    def product(self, acc: Tensor | None, shape: Shape) -> str:
        source, dtype = self.pick.choice((("halves", "float16"),) * 3 + (("brains", "bfloat16"), ("singles", "float32")))
        k = self.pick.choice((16, 32, 32, 64))

        def operand(rows: int, cols: int) -> str:
            way = self.pick.random()
            if way < 0.3:
                return f"(({self.shaped((rows, cols)).integer} & 7) - 3).to(tl.{dtype})"
            if way < 0.45 and (earlier := [name for name, key in self.operands if key == (rows, cols, source)]):
                return self.pick.choice(earlier)
            load = self.load_block if self.uses_descriptors and self.pick.random() < 0.7 else self.load
            text = load((rows, cols), source) if way < 0.8 else f"tl.trans({load((cols, rows), source)})"
            self.operands.append((name := f"x{len(self.lines)}", (rows, cols, source)))
            self.say(f"{name} = {text}")
            if self.pick.random() < 0.15:
                self.define(f"{name}.to(tl.int32)", (rows, cols))
            return name

        return f"tl.dot({operand(shape[0], k)}, {operand(k, shape[1])}{f', {acc.name}' if acc else ''})"

    def dot(self) -> Tensor:
        sums = [t for t in self.live if t.is_float and len(t.shape) == 2 and 8 <= min(t.shape) and max(t.shape) <= 128]
        acc = self.pick.choice(sums) if sums and self.pick.random() < 0.5 else None
        shape = acc.shape if acc else self.matrix_shape()
        return self.define(self.product(acc, shape), shape, True)

    def matrix_shape(self) -> Shape:
        return self.pick.choice((16, 32, 64, 64, 128)), self.pick.choice((16, 32, 64))

    @contextmanager
    def block(self, header: str, carried: list[Tensor], counter: str = "") -> Iterator[None]:
        """The statements of a loop or a branch, some before and some after its carried tensors change."""
        self.say(header)
        outer = self.live[:], self.counters[:], self.operands[:]
        self.depth += 1
        self.counters += [counter] if counter else []
        self.statements(self.pick.randint(0, 2))
        for x in carried:
            if x.is_float and len(x.shape) == 2 and 8 <= min(x.shape) and max(x.shape) <= 128 and self.pick.random() < 0.8:
                self.say(f"{x.name} = {self.product(x, x.shape)}")
            else:
                y = self.shaped(x.shape, x).integer
                self.say(f"{x.name} = {x.name} + ({y} & 7).to(tl.float32)" if x.is_float else f"{x.name} = {x.name} * 3 + {y}")
            self.statements(self.pick.choice((0, 0, 1)))
        if len(carried) == 2 and len({(x.shape, x.is_float) for x in carried}) == 1 and self.pick.random() < 0.3:
            self.say("{0}, {1} = {1}, {0}".format(*(x.name for x in carried)))
        yield
        self.depth -= 1
        self.live, self.counters, self.operands = outer

    def control(self) -> None:
        if self.depth > 1:
            return
        if self.pick.random() < 0.5:
            shape = self.matrix_shape()
            for _ in range(self.pick.randint(1, 2)):
                self.define(f"tl.zeros({shape}, tl.float32)", shape, True)
        carried = list(dict.fromkeys([self.live[-1], self.recent()]))
        counter, kind = f"i{len(self.lines)}", self.pick.choice(("for", "for", "for", "if", "while"))
        trips = self.pick.choice(("m", "m + 1", "m + 1", "m - 2", "m - 3", "2", *self.counters))
        if kind == "if":
            tests = ("m > 2", "m > 3", f"tl.sum({self.recent().integer}) > 0", *(f"{c} != 1" for c in self.counters))
            for header in (f"if {self.pick.choice(tests)}:", "else:")[: self.pick.randint(1, 2)]:
                with self.block(header, carried):
                    pass
        elif kind == "for":
            stages = self.pick.choice(("", "", "", ", num_stages=2", ", num_stages=4"))
            with self.block(f"for {counter} in tl.range({trips}{stages}):", carried, counter):
                pass
        else:
            self.say(f"{counter} = m - 3")
            with self.block(f"while {counter} < {trips}:", carried, counter):
                self.say(f"{counter} += 1")
        self.live += carried

    def store(self, x: Tensor | None = None) -> None:
        """Each store has its own part of the output, and each trip its own part of that."""
        x = x or self.recent()
        size = max(math.prod(x.shape), 16)
        start = " + ".join([str(self.stored), *(f"{c} * {size * MOST_TRIPS**i}" for i, c in enumerate(self.counters))])
        self.stored += size * MOST_TRIPS ** len(self.counters)
        masking = f", {self.mask(x.shape)}" if self.pick.random() < 0.2 else ""
        address = f"{self.pick.choice(list(OUTPUTS))} + {start} + ({self.offsets(x.shape, False)})"
        self.say(f"tl.store({address}, {x.integer}{masking})")

    def statements(self, count: int) -> None:
        kinds = {self.fresh: 1, self.elementwise: 3, self.view: 3, self.combine: 3, self.pair: 1, self.gather: 1,
                 self.dot: 2, self.control: 2, self.store: 1}  # fmt: skip
        for statement in self.pick.choices(list(kinds), list(kinds.values()), k=count):
            statement()

    def kernel(self) -> str:
        self.fresh()
        self.statements(self.pick.randint(2, 7))
        for x in dict.fromkeys([*self.live[-2:], self.pick.choice(self.live)]):
            self.store(x)
        return "\n".join([f"def program({', '.join([*INPUTS, *OUTPUTS, *SCALARS])}):", *self.descriptors, *self.lines, ""])


def program_point(pick: random.Random, rng: np.random.Generator, folder: Path) -> Launch:
    """Leaves the kernel's text in `folder`, as Triton must read it from a file."""
    writer = Writer(pick)
    text = writer.kernel()
    inputs = [integers(rng, INPUT_SIZE, 3, dtype) for dtype in INPUTS.values()]
    before = [integers(rng, writer.stored, 100, dtype) for dtype in OUTPUTS.values()]
    after = [array.copy() for array in before]
    exec(text, scope := {"tl": numpy_language})
    scope["program"](*map(numpy_language.Pointer, inputs + after), *SCALARS.values())

    (path := folder / "program.py").write_text(f"import triton\nimport triton.language as tl\n\n\n@triton.jit\n{text}")
    spec = importlib.util.spec_from_file_location("program", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    outputs = [out(expected, before=array) for expected, array in zip(after, before)]
    options = {"warps": pick.choice((1, 2, 4, 4, 4, 4, 8, 8, 8, 16, 32)), "stages": pick.randint(1, 4)}
    return launch(module.program, *inputs, *outputs, *SCALARS.values(), **options)
