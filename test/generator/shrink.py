"""Makes a failing kernel as small as it can be while it is still valid and still fails."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations

from .builder import Builder
from .evaluate import Undefined, evaluate
from .ir import Block, Kernel, Op, Value

PLAINEST_SETTINGS = {"grid": "1", "stages": "1", "schedule": "0", "order": "0", "warps": "4"}


def replace(kernel: Kernel, old: list[Value], new: list[Value]) -> None:
    table = dict(zip(old, new))
    for _, op in kernel.body.walk():
        op.operands = [table.get(value, value) for value in op.operands]


def insert(kernel: Kernel, block: Block, op: Op, make: Callable[[Builder], Value]) -> Value:
    builder = Builder()
    known = {value.name: value for value in kernel.body.arguments}
    kernel.body.arguments += [value for name, value in builder.parameters.items() if name not in known]
    builder.parameters |= known
    value, place = make(builder), block.ops.index(op)
    block.ops[place:place] = builder.body.ops
    return value


def inline(kernel: Kernel, block: Block, op: Op, region: Block, arguments: list[Value]) -> None:
    replace(kernel, region.arguments, arguments)
    *ops, terminator = region.ops
    place = block.ops.index(op)
    block.ops[place : place + 1] = ops
    replace(kernel, op.results, terminator.operands)


def drop_result(op: Op, index: int) -> None:
    """Of a branch or a counted loop. The kernel no longer prints if something still uses it."""
    del op.results[index]
    for region in op.regions:
        del region.ops[-1].operands[index]
    if op.name == "scf.for":
        del op.operands[3 + index], op.regions[0].arguments[1 + index]


def merge_results(kernel: Kernel, op: Op, dropped: int, kept: int) -> None:
    """For a failure that needs a result which nothing uses."""
    replace(kernel, [op.results[dropped]], [op.results[kept]])
    if carried := op.regions[0].arguments[1:]:
        replace(kernel, [carried[dropped]], [carried[kept]])
    drop_result(op, dropped)


def drop_mask(op: Op) -> None:
    op.operands = op.operands[: 1 if op.name == "tt.load" else 2]
    if op.name == "tt.load":
        op.attributes = {"operandSegmentSizes": "array<i32: 1, 0, 0>"}


def edits_of(kernel: Kernel, block: Block, op: Op) -> Iterator[Callable[[], object]]:
    def substitute(result: Value, make: Callable[[Builder], Value]) -> None:
        replace(kernel, [result], [insert(kernel, block, op, make)])

    if op.must_stay() and not op.ends_block:
        yield partial(block.ops.remove, op)
    if op.name == "scf.if":
        yield from (partial(inline, kernel, block, op, region, []) for region in op.regions)
    if op.name in ("scf.for", "scf.while"):
        first = op.operands if op.name == "scf.while" else [op.operands[0], *op.operands[3:]]
        yield partial(inline, kernel, block, op, op.regions[-1], first)
    if op.name in ("scf.for", "scf.if"):
        yield from (partial(drop_result, op, index) for index in range(len(op.results)))
        alike = [(i, j) for (i, x), (j, y) in permutations(enumerate(op.results), 2) if x.type == y.type]
        yield from (partial(merge_results, kernel, op, *pair) for pair in alike)
        yield from (partial(op.attributes.pop, name) for name in op.attributes)
    if op.name in ("tt.load", "tt.store", "tt.atomic_rmw"):
        yield partial(drop_mask, op)
    for result in op.results:
        yield from (partial(replace, kernel, [result], [x]) for x in op.operands if x.type == result.type)
        if (result.type.is_integer or result.type.is_float) and op.name != "arith.constant":
            yield partial(substitute, result, lambda builder, type=result.type: builder.constant(1, type))
            yield partial(substitute, result, lambda builder, type=result.type: builder.dense_load(type))


def edits(kernel: Kernel) -> list[Callable[[], object]]:
    """The last ops first, since without them much else is dead."""
    found = [edit for block, op in reversed(list(kernel.body.walk())) for edit in edits_of(kernel, block, op)]
    for setting, names in kernel.settings.items():
        for name in names.split(",") if "," in names else ():
            found.append(partial(kernel.settings.update, {setting: ",".join(n for n in names.split(",") if n != name)}))
    found += [partial(kernel.settings.pop, name) for name in kernel.settings if name not in PLAINEST_SETTINGS]
    return found + [partial(kernel.settings.update, {name: value}) for name, value in PLAINEST_SETTINGS.items()]


def size(kernel: Kernel) -> tuple[int, int]:
    ops = [op for _, op in kernel.body.walk()]
    unusual = sum((PLAINEST_SETTINGS.get(name) != value) + value.count(",") for name, value in kernel.settings.items())
    return len(ops), unusual + sum(len(op.operands) + len(op.attributes) for op in ops)


def shrink(kernel: Kernel, fails: Callable[[Kernel, dict], bool]) -> Kernel:
    """`fails` also gets the right results."""
    while True:
        before, index = size(kernel), 0
        while index < len(options := edits(candidate := Kernel.parse(str(kernel)))):
            options[index]()
            candidate.remove_dead_code()
            try:
                if size(candidate) < size(kernel) and str(candidate) and fails(candidate, evaluate(candidate)):
                    kernel = candidate
                    continue
            except (Undefined, KeyError):  # The edit has left a value without a definition.
                pass
            index += 1
        if size(kernel) == before:
            return kernel
