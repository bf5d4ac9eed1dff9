"""A kernel beyond a limit on its size is refused with that limit, before the work that it would take."""

import pytest


def squares(elements, count):
    tile, pointers = f"tensor<{elements}xf32>", f"tensor<{elements}x!tt.ptr<f32>>"
    lines = [f"%p = tt.splat %base : !tt.ptr<f32> -> {pointers}", f"%v0 = tt.load %p : {pointers}"]
    lines += [f"%v{i + 1} = arith.mulf %v{i}, %v{i} : {tile}" for i in range(count)]
    return "\n".join(["tt.func public @k(%base: !tt.ptr<f32>) {", *lines, f"tt.store %p, %v{count} : {pointers}", "tt.return }"])


def doubling_calls(depth):
    bodies = ["tt.barrier", *(f"tt.call @f{i}() : () -> ()\n" * 2 for i in range(depth))]
    functions = (
        f"tt.func {'public' if i == depth else 'private'} @f{i}() {{ {body}\ntt.return }}" for i, body in enumerate(bodies)
    )
    return "\n".join(["module {", *functions, "}"])


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: squares(1, 200_000), "the limit is 200000 ops"),
        (lambda: doubling_calls(40), "the limit is 200000 ops"),
        (lambda: squares(1 << 17, 500), "the limit is 500000 elements for each thread"),
        (lambda: squares(1 << 21, 1), "1048576"),
    ],
)
def test_refusal_names_the_limit(shell, make, limit):
    shell.write("k.ttir", make())
    assert limit in shell.fails("compile", "k.ttir", "--arch", 80, "-o", "k.ptx")
