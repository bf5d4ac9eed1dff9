"""A kernel beyond a limit on its size is refused with that limit, before the work that it would take; one within compiles."""

import pytest

from generator.builder import Builder
from generator.ir import Kernel, Type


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


def test_deeply_nested_loops_compile(shell):
    """Work that doubled with each level would never end."""
    depth = 60
    loops = [f"%r{i} = scf.for %i{i} = %n to %n step %n iter_args(%v{i + 1} = %v{i}) -> i32 : i32 {{" for i in range(depth)]
    ends = [f"%s{i} = arith.addi %r{i + 1}, %n : i32\nscf.yield %s{i} : i32 }}" for i in reversed(range(depth))]
    start = ["tt.func public @k(%p: !tt.ptr<i32>, %n: i32) {", "%v0 = arith.constant 0 : i32"]
    body = [f"%r{depth} = arith.addi %v{depth}, %n : i32", f"tt.store %p, %r{depth} : !tt.ptr<i32>"]
    shell.write("k.ttir", "\n".join([*start, *loops, *body, *ends, "tt.return }"]))
    assert shell.ok("compile", "k.ttir", "--arch", 80, "-o", "-").count("bra") >= depth


def test_deeply_nested_loops_get_their_barriers(shell):
    """Each level transposes through shared memory, so each has barriers that its inner loops' must be judged against."""
    depth, tile, pointers = 32, "tensor<32x32xf32>", "tensor<32x32x!tt.ptr<f32>>"
    start = ["tt.func public @k(%base: !tt.ptr<f32>, %n: i32) {", f"%p = tt.splat %base : !tt.ptr<f32> -> {pointers}"]
    loops = [
        f"""%r{i} = scf.for %i{i} = %n to %n step %n iter_args(%a{i} = %v{i}) -> {tile} : i32 {{
        %t{i} = tt.trans %a{i} {{order = array<i32: 1, 0>}} : {tile} -> {tile}
        %v{i + 1} = arith.addf %t{i}, %a{i} : {tile}"""
        for i in range(depth)
    ]
    ends = [f"scf.yield {name} : {tile} }}" for name in (f"%v{depth}", *(f"%r{i}" for i in range(depth - 1, 0, -1)))]
    lines = [*start, f"%v0 = tt.load %p : {pointers}", *loops, *ends, f"tt.store %p, %r0 : {pointers}", "tt.return }"]
    shell.write("k.ttir", "\n".join(lines))
    assert shell.ok("compile", "k.ttir", "--arch", 80, "-o", "-").count("bar.sync") >= 2 * depth


@pytest.mark.parametrize(("arch", "warps", "registers"), [(100, 32, 0), (100, 4, 64), (90, 8, 128), (90, 8, 64)])
def test_instructions_fit_the_registers_of_a_thread(shell, arch, warps, registers):
    """Or ptxas refuses them, and cannot spill its way out."""
    b = Builder()
    a, zeros = b.dense_load(Type("f16", (256, 16))), b.constant(0, Type("f32", (256, 256)))
    product = b.value("tt.dot", [a, b.transpose(a, [1, 0]), zeros], zeros.type)
    offsets = b.view("tt.reshape", b.range(zeros.type.size), zeros.shape)
    b.op("tt.store", [b.binary("tt.addptr", b.parameters["out_f32"], offsets), product], [])
    shell.write("k.ttir", str(Kernel(b.body, {})))
    limit = ["--max-registers", registers] if registers else []
    done = shell.call("compile", "k.ttir", "--arch", arch, "--num-warps", warps, *limit, "--emit", "cubin", "-o", "k.cubin")
    assert done.returncode == 0, done.stderr


def with_parameters(types):
    parameters = "".join(f", %p{i}: {type}" for i, type in enumerate(types))
    return f"tt.func public @k(%out: !tt.ptr<i32>, %n: i32{parameters}) {{ tt.store %out, %n : !tt.ptr<i32>\ntt.return }}"


POINTER, TENSOR_MAP = ["!tt.ptr<f32>"], ["!tt.tensordesc<64xf32>", "i32", "i64"]


@pytest.mark.parametrize(
    ("types", "arch", "version"),
    [
        (POINTER * 540, 70, "6.0"),  # With the first two, and the two that every launch adds, 4,352 bytes.
        (POINTER * 540 + ["i1"], 70, "8.1"),
        (POINTER * 4091, 80, "8.1"),
        (TENSOR_MAP * 22, 90, "8.0"),
        (TENSOR_MAP * 23, 90, "8.1"),
    ],
    ids=lambda value: len(value) if isinstance(value, list) else value,
)
def test_many_parameters_get_the_ptx_that_they_need(shell, types, arch, version):
    shell.write("k.ttir", with_parameters(types))
    assert f".version {version}" in shell.ok("compile", "k.ttir", "--arch", arch, "-o", "-")
    shell.ok("compile", "k.ttir", "--arch", arch, "--emit", "cubin", "-o", "k.cubin")


def test_more_parameters_than_a_launch_passes(shell):
    shell.write("k.ttir", with_parameters(POINTER * 4092))
    assert "32768 bytes, and a launch passes at most 32764" in shell.fails("compile", "k.ttir", "--arch", 80, "-o", "k.ptx")
