"""Tensors of i4, as XLA's emitter writes them: two to a byte, the first in the low half."""

import numpy as np
import pytest

ALIGNED = "{tt.divisibility = 16 : i32}"
RNG = np.random.default_rng(4)


def packed(values):
    nibbles = values.astype(np.int8).view(np.uint8).ravel() & 15
    return nibbles[::2] | nibbles[1::2] << 4


def run(shell, text, *arrays, arch=90, grid=1, scalars=()):
    """Returns what the last array holds afterwards."""
    for index, array in enumerate(arrays):
        np.save(shell.folder / f"{index}.npy", array)
    words = [f"{index}.npy" for index in range(len(arrays))]
    shell.ok("run", shell.write("k.mlir", text), "--arch", arch, "--grid", grid, "--out", "out", "--", *words, *scalars)
    return np.load(shell.folder / "out" / words[-1])


def matmul(element, strides):
    """128 x 240 by 240 x 144, where B is int4 with those strides."""
    a, b, c = f"tensor<128x64x{element}>", "tensor<64x64xi4>", "tensor<128x64xf32>"
    sizes = "\n".join(f"%n{n} = arith.constant {n} : i64" for n in {1, 128, 144, 240, *strides})
    return f"""module {{
    func.func @gemm(%a: !tt.ptr<{element}> {ALIGNED}, %b: !tt.ptr<i4> {ALIGNED}, %c: !tt.ptr<f32> {ALIGNED}) {{
      {sizes}
      %zero = arith.constant 0 : i32
      %step = arith.constant 64 : i32
      %k = arith.constant 240 : i32
      %zeros = arith.constant dense<0.0> : {c}
      %id = tt.get_program_id x : i32
      %column = func.call @times(%id, %step) : (i32, i32) -> i32
      %a0 = tt.make_tensor_ptr %a, [%n128, %n240], [%n240, %n1], [%zero, %zero] {{order = array<i32: 1, 0>}} : <{a}>
      %b0 = tt.make_tensor_ptr %b, [%n240, %n144], [%n{strides[0]}, %n{strides[1]}], [%zero, %column]
          {{order = array<i32: 1, 0>}} : <{b}>
      %end:3 = scf.for %i = %zero to %k step %step iter_args(%p = %a0, %q = %b0, %sums = %zeros)
          -> (!tt.ptr<{a}>, !tt.ptr<{b}>, {c}) : i32 {{
        %x = tt.load %p {{boundaryCheck = array<i32: 1>, padding = 1 : i32}} : !tt.ptr<{a}>
        %y = tt.load %q {{boundaryCheck = array<i32: 0, 1>, padding = 1 : i32}} : !tt.ptr<{b}>
        %bytes = arith.extsi %y : {b} to tensor<64x64xi8>
        %weights = arith.sitofp %bytes : tensor<64x64xi8> to tensor<64x64x{element}>
        %next = tt.dot %x, %weights, %sums : {a} * tensor<64x64x{element}> -> {c}
        %p1 = tt.advance %p, [%zero, %step] : <{a}>
        %q1 = tt.advance %q, [%step, %zero] : <{b}>
        scf.yield %p1, %q1, %next : !tt.ptr<{a}>, !tt.ptr<{b}>, {c}
      }}
      %c0 = tt.make_tensor_ptr %c, [%n128, %n144], [%n144, %n1], [%zero, %column] {{order = array<i32: 1, 0>}} : <{c}>
      tt.store %c0, %end#2 {{boundaryCheck = array<i32: 1>}} : !tt.ptr<{c}>
      return
    }}
    func.func private @times(%x: i32, %y: i32) -> i32 {{
      %product = arith.muli %x, %y : i32
      return %product : i32
    }} }}"""


@pytest.mark.parametrize("arch", [80, 90, 100])
@pytest.mark.parametrize("strides", [(144, 1), (1, 240), (145, 1)], ids=["along N", "along K", "odd rows"])
def test_matmul(shell, strides, arch):
    a, memory = RNG.integers(-8, 8, (128, 240)), RNG.integers(-8, 8, 240 * 145)
    b = memory[np.arange(240)[:, None] * strides[0] + np.arange(144) * strides[1]]
    c = run(shell, matmul("f16", strides), a.astype(np.float16), packed(memory), np.zeros((128, 144), "f"), arch=arch, grid=3)
    np.testing.assert_array_equal(c, a @ b)


@pytest.mark.parametrize("element", ["f16", "bf16"])
@pytest.mark.parametrize("strides", [(144, 1), (1, 240)])
def test_weights_are_copied_ahead_and_converted_in_pairs(shell, element, strides):
    path = shell.write("k.mlir", matmul(element, strides))
    ptx = shell.ok("compile", path, "--arch", 80)
    assert "ld.global" not in ptx and "cvt.rn.f" not in ptx and "cvt.rn.bf" not in ptx


def through_pointers(body, first=0, hint=""):
    """Each of two trips takes 64 elements from `first` on, of which those before `n` count. The body makes %z of %x and %y."""
    at = "tensor<64x!tt.ptr<i4>>"
    splats = "\n".join(f"%{p}0 = tt.splat %{p} : !tt.ptr<i4> -> {at}" for p in "abc")
    starts = "\n".join(f"%{p}1 = tt.addptr %{p}0, %i : {at}, tensor<64xi32>" for p in "abc")
    steps = "\n".join(f"%{p}3 = tt.addptr %{p}2, %step : {at}, tensor<64xi32>" for p in "abc")
    return f"""tt.func @k(%a: !tt.ptr<i4> {ALIGNED}, %b: !tt.ptr<i4> {ALIGNED}, %c: !tt.ptr<i4>, %n: i32 {hint}) {{
      %i = tt.make_range {{start = {first} : i32, end = {first + 64} : i32}} : tensor<64xi32>
      %step = arith.constant dense<64> : tensor<64xi32>
      %other = arith.constant dense<-3> : tensor<64xi4>
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %two = arith.constant 2 : i32
      %limit = tt.splat %n : i32 -> tensor<64xi32>
      %mask = arith.cmpi slt, %i, %limit : tensor<64xi32>
      {splats}
      {starts}
      scf.for %t = %zero to %two step %one iter_args(%a2 = %a1, %b2 = %b1, %c2 = %c1) -> ({at}, {at}, {at}) : i32 {{
        %x = tt.load %a2, %mask, %other : {at}
        %y = tt.load %b2 : {at}
        {body.replace("T", "tensor<64xi4>").replace("<W>", "<64xi32>").replace("<F>", "<64xf32>")}
        {steps}
        scf.yield %a3, %b3, %c3 : {at}, {at}, {at}
      }}
      tt.return
    }}"""


STORE = "\ntt.store %c2, %z : tensor<64x!tt.ptr<i4>>"
OPS = {
    "%z = arith.addi %x, %y : T": lambda x, y: x + y,
    "%p = arith.muli %x, %y : T\n%z = arith.maxsi %p, %y : T": lambda x, y: np.maximum((x * y + 8) % 16 - 8, y),
    "%z = arith.minui %x, %y : T": lambda x, y: np.minimum(x & 15, y & 15),
    "%z = arith.remui %x, %other : T": lambda x, y: (x & 15) % 13,
    "%w = arith.extui %x : T to tensor<W>\n%v = arith.extsi %y : T to tensor<W>\n%m = arith.maxsi %w, %v : tensor<W>\n"
    "%u = arith.trunci %m : tensor<W> to T\n%z = arith.minsi %u, %y : T":
        lambda x, y: np.minimum((np.maximum(x & 15, y) + 8) % 16 - 8, y),
    "%f = arith.uitofp %x : T to tensor<F>\n%g = tt.precise_sqrt %f : tensor<F>\n%z = arith.fptoui %g : tensor<F> to T":
        lambda x, y: np.sqrt(x & 15).astype(int),
}  # fmt: skip


@pytest.mark.parametrize("body", OPS, ids=["add", "wraps", "unsigned order", "remainder", "resized", "floats"])
def test_arithmetic(shell, body):
    x, y = RNG.integers(-8, 8, (2, 128))
    got = run(shell, through_pointers(body + STORE, hint=ALIGNED), packed(x), packed(y), packed(0 * x), scalars=[48])
    np.testing.assert_array_equal(got, packed(OPS[body](np.where(np.arange(128) % 64 < 48, x, -3), y)))


@pytest.mark.parametrize(("first", "n", "hint"), [(0, 48, ALIGNED), (0, 37, ""), (3, 48, ALIGNED)])
def test_a_store_keeps_the_other_halves(shell, first, n, hint):
    text = through_pointers("tt.store %c2, %x, %mask : tensor<64x!tt.ptr<i4>>", first, hint)
    x, before = RNG.integers(-8, 8, (2, 136))
    stored = (np.arange(136) < 128) & (np.arange(136) % 64 >= first) & (np.arange(136) % 64 < n)
    got = run(shell, text, packed(x), packed(x), packed(before), scalars=[n])
    np.testing.assert_array_equal(got, packed(np.where(stored, x, before)))
    assert (".and.b32" in shell.ok("compile", "k.mlir", "--arch", 90)) == bool(first % 2 or n % 2)


def test_scalars_and_casts_of_pointers(shell):
    text = """tt.func @k(%a: !tt.ptr<i8>, %c: !tt.ptr<i4>, %i: i32) {
      %bytes = tt.addptr %a, %i : !tt.ptr<i8>, i32
      %halves = tt.bitcast %bytes : !tt.ptr<i8> -> !tt.ptr<i4>
      %from = tt.addptr %halves, %i : !tt.ptr<i4>, i32
      %x = tt.load %from : !tt.ptr<i4>
      %to = tt.addptr %c, %i : !tt.ptr<i4>, i32
      tt.store %to, %x : !tt.ptr<i4>
      %later = tt.addptr %to, %i : !tt.ptr<i4>, i32
      %byte = tt.bitcast %later : !tt.ptr<i4> -> !tt.ptr<i8>
      %wide = arith.extsi %x : i4 to i8
      tt.store %byte, %wide : !tt.ptr<i8>
      tt.return
    }"""
    got = run(shell, text, packed(np.arange(16)), np.full(4, 0x11, np.uint8), scalars=[3])
    assert list(got) == [0x11, 0x91, 0x11, 0xF9]


REFUSED = {
    "%p = arith.select %mask, %a2, %b2 : tensor<64xi1>, tensor<64x!tt.ptr<i4>>\n"
    "%z = tt.load %p : tensor<64x!tt.ptr<i4>>": "one parameter",
    "%p = tt.ptr_to_int %a2 : tensor<64x!tt.ptr<i4>> -> tensor<64xi64>": "does not take pointers to i4",
    'tt.print "x" {hex = false, isSigned = array<i32: 1>} : %x : T': "extend it to i8",
}


@pytest.mark.parametrize("body", REFUSED, ids=REFUSED.values())
def test_refusals(shell, body):
    assert REFUSED[body] in shell.fails("compile", shell.write("k.mlir", through_pointers(body)), "--arch", 90)
