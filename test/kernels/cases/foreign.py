"""Code from outside the language: libdevice, inline assembly, scalar functions, printing and assertions."""

from __future__ import annotations

import math

import numpy as np

from cases.language import jit, libdevice, load_dense, offsets2, store_dense, store_rows, tl
from launch import bit_patterns, case, integers, launch, out, table, typed, wide


@jit
def libdevice_kernel(a, y):
    p = load_dense(a, (128,))
    q = tl.abs(p) + 0.5
    store_rows(y, (
        libdevice.tanh(p), libdevice.pow(q, p), libdevice.atan2(p, q), libdevice.log1p(q), libdevice.expm1(p),
        libdevice.asin(p * 0.25), libdevice.erfc(p), libdevice.cbrt(p), libdevice.tan(p * 0.25),
        libdevice.sin(p * 1048576.0), libdevice.tgamma(q),
    ))


@case(["fp32", 1e-6], ["fp64", 3e-15], targets=(70, 90, 120))
def libdevice_functions(rng, dtype, error):
    """CUDA documents at most 10 ulps for these. The large sine takes the slow path, with a table and local memory."""
    p = np.round(rng.uniform(-3, 3, 128) * 1024) / 1024
    q = np.abs(p) + 0.5
    rows = {
        "tanh": np.tanh(p), "pow": q**p, "atan2": np.arctan2(p, q), "log1p": np.log1p(q), "expm1": np.expm1(p),
        "asin": np.arcsin(p / 4), "erfc": np.vectorize(math.erfc)(p), "cbrt": np.cbrt(p), "tan": np.tan(p / 4),
        "sin": np.sin(p * 2**20), "tgamma": np.vectorize(math.gamma)(q),
    }
    return launch(libdevice_kernel, typed(p, dtype), table(dtype, rows, rtol=error))


@jit
def libdevice_types_kernel(a, b, y, scalar):
    """Integer results, operands of mixed types, and a call on scalars."""
    p, n = load_dense(a, (128,)), load_dense(b, (128,))
    store_rows(y, (
        libdevice.popc(n), libdevice.clz(n), libdevice.float2int_rn(p), libdevice.llrint(p), libdevice.isnan(p / (p - p) * 0),
        libdevice.ldexp(p, n & 7), libdevice.round(p), libdevice.rint(p), libdevice.trunc(p), p * 0 + libdevice.floor(scalar),
    ))


@case()
def libdevice_types(rng):
    p, n = integers(rng, 128, 40) / 4, bit_patterns(rng, 128, "i32")
    unsigned = n.view(np.uint32).tolist()
    rows = {
        "popc": [v.bit_count() for v in unsigned], "clz": [32 - v.bit_length() for v in unsigned], "float2int": np.rint(p),
        "llrint": np.rint(p), "isnan": 1, "ldexp": np.ldexp(p, n & 7), "round": np.trunc(p + np.copysign(0.5, p)),
        "rint": np.rint(p), "trunc": np.trunc(p), "scalar": 2,
    }
    return launch(libdevice_types_kernel, typed(p, "fp32"), n, table("fp64", rows), 2.75)


@jit
def assembly_kernel(a, b, y):
    p, q = load_dense(a, (8, 32)), load_dense(b, (32,))[None, :]
    rotated = tl.inline_asm_elementwise("shf.l.wrap.b32 $0, $1, $1, $2;", "=r,r,r", [p, q], tl.uint32, True, 1)
    product = tl.inline_asm_elementwise("mul.wide.u32 $0, $1, $2;", "=l,r,r", [p, q], tl.uint64, True, 1)
    low, high = tl.inline_asm_elementwise(
        "{\n.reg .pred less;\nsetp.lt.u32 less, $2, $3;\nselp.b32 $0, $2, $3, less;\nselp.b32 $1, $3, $2, less;\n}",
        "=&r,=&r,r,r", [p, q], (tl.uint32, tl.uint32), True, 1,
    )
    store_rows(y, (rotated, product, low, high))


@case()
def inline_assembly(rng):
    a, b = bit_patterns(rng, (8, 32), "u32"), bit_patterns(rng, 32, "u32")
    p, q = a.astype(np.uint64), b.astype(np.uint64)
    rows = {"rotate": (p << q % 32 | p << q % 32 >> 32) % 2**32, "wide": p * q, "low": np.minimum(p, q), "high": np.maximum(p, q)}
    return launch(assembly_kernel, a, b, table("u64", rows))


@jit
def packed_assembly_kernel(a, b, nibbles, sums, widened, N: tl.constexpr):
    codes, halves = load_dense(a, (N,)), load_dense(b, (N,))
    store_rows(nibbles, tl.inline_asm_elementwise(
        "{ .reg .b32 t; shr.u32 t, $2, 4; and.b32 $0, $2, 0x0f0f0f0f; and.b32 $1, t, 0x0f0f0f0f; }",
        "=r,=r,r", [codes], (tl.uint8, tl.uint8), True, 4,
    ))
    store_dense(sums, tl.inline_asm_elementwise("add.rn.f16x2 $0, $1, $1;", "=r,r", [halves], tl.float16, True, 2))
    store_dense(widened, tl.inline_asm_elementwise(
        "{ .reg .b16 lo, hi; mov.b32 {lo, hi}, $2; cvt.f32.f16 $0, lo; cvt.f32.f16 $1, hi; }",
        "=f,=f,r", [halves], tl.float32, True, 2,
    ))


@case(1024, 32)
def inline_assembly_packed(rng, n):
    """With 32 elements, a thread has fewer than one pack."""
    codes, halves = bit_patterns(rng, n, "u8"), integers(rng, n, 500, "fp16")
    return launch(packed_assembly_kernel, codes, halves, out([codes & 15, codes >> 4]), out(halves * 2), out(halves, "fp32"), N=n)


@jit
def assembly_effects_kernel(x, y, z):
    """Assembly with a 16-bit operand, with pointers, with no operand, and with a result that nobody uses."""
    i = tl.arange(0, 128)
    loaded = tl.inline_asm_elementwise("ld.global.b16 $0, [$1];", "=h,l", [x + i], tl.int16, False, 1)
    tl.inline_asm_elementwise("st.global.b16 [$1], $2; mov.b32 $0, 0;", "=r,l,h", [y + 127 - i, loaded], tl.int32, False, 1)
    tl.store(z + tl.program_id(0), tl.inline_asm_elementwise("mov.u32 $0, %nctaid.x;", "=r", [], tl.int32, True, 1))


@case()
def inline_assembly_effects(rng):
    x = bit_patterns(rng, 128, "i16")
    return launch(assembly_effects_kernel, x, out(x[::-1]), out(1, "i32"))


@jit
def custom_fp8_kernel(x, y):
    """Triton writes its e4b15 conversions as packed assembly."""
    store_dense(y, load_dense(x, (512,)).to(tl.float8e4b15, bitcast=True).to(tl.float16))


@case()
def inline_assembly_from_triton(rng):
    codes = bit_patterns(rng, 512, "u8").astype(np.uint16)
    expected = ((codes & 128) << 8 | (codes & 127) << 7).view(np.float16)
    return launch(custom_fp8_kernel, typed(codes, "u8"), out(expected))


@jit
def greatest_divisor(a, b):
    if a == 0:
        return b, -1
    steps = 0
    while b != 0:
        a, b, steps = b, a % b, steps + 1
    return a, steps


@jit
def pair_sums(a0, a1, b0, b1):
    return a0 + b0, a1 + b1


@jit
def map_kernel(a, b, y):
    p, q = load_dense(a, (256,)), load_dense(b, (256,))
    divisor, steps = tl.map_elementwise(greatest_divisor, p, q)
    store_rows(y, (divisor, steps, tl.map_elementwise(pair_sums, p, q, pack=2)[0]))


@case(1, 4)
def map_elementwise(rng, warps):
    """Lanes diverge: each has its own branch and trip count."""

    def steps(a, b):
        return 0 if b == 0 else 1 + steps(b, a % b)

    p, q = typed(rng.integers(0, 40, (2, 256)), "i32")
    rows = {"gcd": np.gcd(p, q), "steps": np.where(p == 0, -1, np.vectorize(steps)(p, q)), "packed": p + q}
    return launch(map_kernel, p, q, table("i32", rows), warps=warps)


@jit
def print_kernel(x, SHAPE: tl.constexpr, HEX: tl.constexpr):
    tl.device_print("x", load_dense(x, SHAPE), hex=HEX)


@case(["i32", (128,), "plain"], ["u32", (4, 32), "plain"], ["i8", (256,), "plain"], ["i64", (128,), "plain"],
      ["fp16", (128,), "plain"], ["fp32", (2, 4, 16), "plain"], ["i32", (128,), "hex"])
def print_tensor(rng, dtype, shape, style):
    x = integers(rng, shape, 500, dtype) / 4 if "f" in dtype else bit_patterns(rng, shape, dtype)
    x = typed(x, dtype)

    def text(value):
        return f"0x{int(value) % 2**32:08x}" if style == "hex" else f"{wide(value):f}" if "f" in dtype else str(value)

    lines = [f"pid (0, 0, 0) idx ({', '.join(map(str, at))}) x: {text(x[at])}" for at in np.ndindex(shape)]
    return launch(print_kernel, x, prints=lines, SHAPE=shape, HEX=style == "hex")


@jit
def print_text_kernel(n):
    """The prefix is text, not a format."""
    if tl.program_id(1) == 1:
        tl.device_print('100%d "sure" \\ %s', tl.arange(0, 32) + n)


@case()
def print_awkward_text(rng):
    lines = [f'pid (0, 1, 0) idx ({i}) 100%d "sure" \\ %s: {i + 5}' for i in range(32)]
    return launch(print_text_kernel, 5, grid=(1, 2), warps=1, prints=lines)


@jit
def assert_kernel(x, y, limit):
    tl.device_assert(limit > 0, "the limit is positive")
    tile = tl.load(x + offsets2(8, 64))
    tl.device_assert(tile < limit, "every value is below the limit")
    store_dense(y, tl.sum(tile * tile, 1))


@case(["passes", 101, 5], ["fails_on_scalar", -2, 5], ["fails_on_element", 101, 101], ["overflows", 2**20, 2**17])
def assertion(rng, outcome, limit, outlier):
    """Debug mode also makes Triton assert that arithmetic does not overflow, inside combiners too."""
    x = integers(rng, (8, 64), 100, "i32")
    x[5, 41] = outlier
    faults = {"fails_on_scalar": "the limit is positive", "fails_on_element": "below the limit", "overflows": "overflow"}
    return launch(assert_kernel, x, out((x * x).sum(1), "i32"), limit, debug=True, fault=faults.get(outcome, ""))
