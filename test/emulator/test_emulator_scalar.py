"""Scalar instructions, against Python's integers and fractions."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from handwritten import DTYPES, REGISTERS, Kernel, decode, encode, load, store

THREADS = 512


def evaluate(shell, instruction, out_bits, *inputs, target="sm_90"):
    """Runs `instruction`, in which D is the result and A, B, C, E the inputs. Each is an array of unsigned integers."""
    names = {letter: f"{REGISTERS[8 * x.itemsize]}{i + 1}" for i, (letter, x) in enumerate(zip("ABCE", inputs))}
    names["D"] = f"{REGISTERS[out_bits]}0"
    text = " ".join(names.get(word, word) for word in instruction.replace(",", " ,").replace(";", " ;").split())
    body = "".join(load(f"x{i}", i + 1, bits=8 * x.itemsize) for i, x in enumerate(inputs)) + text + ";\n"
    if out_bits == 1:
        body, out_bits = body + "selp.u32 %r0, 1, 0, %p0;\n", 32
    buffers = {f"x{i}": x for i, x in enumerate(inputs)} | {"y": np.zeros(len(inputs[0]), f"u{out_bits // 8}")}
    return Kernel(body + store("y", 0, bits=out_bits), target, len(inputs[0]), **buffers).run(shell)["y"]


def signed(x, bits=32):
    return (x + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def clamp(x, low=-(2**31), high=2**31 - 1):
    return min(max(x, low), high)


def pieces(x, bits, is_signed=False, total=32):
    return [signed(x >> i, bits) if is_signed else x >> i & (1 << bits) - 1 for i in range(0, total, bits)]


def joined(parts, bits):
    return sum(part % (1 << bits) << i * bits for i, part in enumerate(parts))


def truncated(a, b):
    return int(Fraction(a, b)) if b else None


def permute(a, b, selectors):
    chosen = [(pieces(b << 32 | a, 8, total=64)[s & 7], s & 8) for s in selectors]
    return joined([-(byte >> 7) if sign else byte for byte, sign in chosen], 8)


def extract(a, position, length, is_signed, bits=32):
    sign = is_signed and length and a >> min(position + length - 1, bits - 1) & 1
    return joined([a >> position + i & 1 if i < length and position + i < bits else sign for i in range(bits)], 1)


def insert(a, b, position, length, bits=32):
    return joined([a >> i - position & 1 if position <= i < position + length else b >> i & 1 for i in range(bits)], 1)


def dot(a, b):
    return sum(x * y for x, y in zip(a, b))


PREDICATE = "setp.lt.s32 %p1, C, 0; "
# The instruction, the widths of its result and inputs, and the result (None where the manual leaves it open).
INTEGER = [
    ("add.sat.s32 D, A, B", 32, (32, 32), lambda a, b: clamp(signed(a) + signed(b))),
    ("sub.sat.s32 D, A, B", 32, (32, 32), lambda a, b: clamp(signed(a) - signed(b))),
    ("add.s16x2 D, A, B", 32, (32, 32), lambda a, b: joined(map(sum, zip(pieces(a, 16), pieces(b, 16))), 16)),
    ("mul.hi.s16 D, A, B", 16, (16, 16), lambda a, b: signed(a, 16) * signed(b, 16) >> 16),
    ("mul.hi.u32 D, A, B", 32, (32, 32), lambda a, b: a * b >> 32),
    ("mul.hi.s64 D, A, B", 64, (64, 64), lambda a, b: signed(a, 64) * signed(b, 64) >> 64),
    ("mad.hi.u64 D, A, B, C", 64, (64, 64, 64), lambda a, b, c: (a * b >> 64) + c),
    ("mad.hi.sat.s32 D, A, B, C", 32, (32, 32, 32), lambda a, b, c: clamp((signed(a) * signed(b) >> 32) + signed(c))),
    ("mul.wide.u16 D, A, B", 32, (16, 16), lambda a, b: a * b),
    ("mad.wide.s32 D, A, B, C", 64, (32, 32, 64), lambda a, b, c: signed(a) * signed(b) + c),
    ("mul24.lo.s32 D, A, B", 32, (32, 32), lambda a, b: signed(a, 24) * signed(b, 24)),
    ("mad24.hi.u32 D, A, B, C", 32, (32, 32, 32), lambda a, b, c: (a % 2**24 * (b % 2**24) >> 16) + c),
    ("sad.s32 D, A, B, C", 32, (32, 32, 32), lambda a, b, c: abs(signed(a) - signed(b)) + c),
    ("div.s32 D, A, B", 32, (32, 32), lambda a, b: truncated(signed(a), signed(b))),
    ("div.s64 D, A, B", 64, (64, 64), lambda a, b: truncated(signed(a, 64), signed(b, 64))),
    ("rem.s16 D, A, B", 16, (16, 16), lambda a, b: int(math.fmod(signed(a, 16), signed(b, 16))) if b else None),
    ("rem.u64 D, A, B", 64, (64, 64), lambda a, b: a % b if b else None),
    ("abs.s16 D, A", 16, (16,), lambda a: abs(signed(a, 16))),
    ("min.u16 D, A, B", 16, (16, 16), min),
    ("max.s64 D, A, B", 64, (64, 64), lambda a, b: max(signed(a, 64), signed(b, 64))),
    ("min.relu.s32 D, A, B", 32, (32, 32), lambda a, b: max(0, min(signed(a), signed(b)))),
    ("max.s16x2 D, A, B", 32, (32, 32), lambda a, b: joined(map(max, pieces(a, 16, True), pieces(b, 16, True)), 16)),
    ("dp4a.s32.u32 D, A, B, C", 32, (32, 32, 32), lambda a, b, c: dot(pieces(a, 8, True), pieces(b, 8)) + c),
    ("dp2a.hi.u32.s32 D, A, B, C", 32, (32, 32, 32), lambda a, b, c: dot(pieces(a, 16), pieces(b, 8, True)[2:]) + c),
    ("add.cc.u64 %d9, A, B; addc.u64 D, C, 0", 64, (64, 64, 64), lambda a, b, c: c + (a + b >> 64)),
    ("sub.cc.u32 %r9, A, B; subc.cc.u32 %r9, C, A; subc.u32 D, 0, 0", 32, (32, 32, 32), lambda a, b, c: -(c < a + (a < b))),
    ("mad.lo.cc.u32 %r9, A, B, C; madc.hi.u32 D, A, B, 0", 32, (32, 32, 32), lambda a, b, c: a * b + c >> 32),
    ("cnot.b16 D, A", 16, (16,), lambda a: int(a == 0)),
    ("lop3.b32 D, A, B, C, 0x6A", 32, (32, 32, 32), lambda a, b, c: a & b ^ c),
    ("shl.b16 D, A, B", 16, (16, 32), lambda a, b: a << min(b, 16)),
    ("shr.s32 D, A, B", 32, (32, 32), lambda a, b: signed(a) >> b),
    ("shr.u64 D, A, B", 64, (64, 32), lambda a, b: a >> b),
    ("shf.l.wrap.b32 D, A, B, C", 32, (32, 32, 32), lambda a, b, c: (b << 32 | a) << c % 32 >> 32),
    ("shf.r.clamp.b32 D, A, B, C", 32, (32, 32, 32), lambda a, b, c: (b << 32 | a) >> min(c, 32)),
    ("popc.b64 D, A", 32, (64,), int.bit_count),
    ("clz.b32 D, A", 32, (32,), lambda a: 32 - a.bit_length()),
    ("brev.b32 D, A", 32, (32,), lambda a: int(f"{a:032b}"[::-1], 2)),
    ("bfind.s32 D, A", 32, (32,), lambda a: max(signed(a), ~signed(a)).bit_length() - 1),
    ("bfind.shiftamt.u64 D, A", 32, (64,), lambda a: 64 - a.bit_length() if a else -1),
    ("fns.b32 D, A, 3, 2", 32, (32,), lambda a: ([i for i in range(3, 32) if a >> i & 1] + [-1, -1])[1]),
    ("bfe.u32 D, A, B, C", 32, (32, 32, 32), lambda a, b, c: extract(a, b % 256, c % 256, False)),
    ("bfe.s32 D, A, B, C", 32, (32, 32, 32), lambda a, b, c: extract(a, b % 256, c % 256, True)),
    ("bfe.s64 D, A, B, C", 64, (64, 32, 32), lambda a, b, c: extract(a, b % 256, c % 256, True, 64)),
    ("bfi.b32 D, A, B, C, E", 32, (32, 32, 32, 32), lambda a, b, c, e: insert(a, b, c % 256, e % 256)),
    ("szext.clamp.s32 D, A, B", 32, (32, 32), lambda a, b: signed(a, min(b, 32)) if b else 0),
    ("bmsk.wrap.b32 D, A, B", 32, (32, 32), lambda a, b: (1 << b % 32) - 1 << a % 32),
    ("prmt.b32 D, A, B, C", 32, (32, 32, 32), lambda a, b, c: permute(a, b, pieces(c, 4, total=16))),
    ("prmt.b32.f4e D, A, B, C", 32, (32, 32, 32), lambda a, b, c: permute(a, b, [c % 4 + i for i in range(4)])),
    ("prmt.b32.b4e D, A, B, C", 32, (32, 32, 32), lambda a, b, c: permute(a, b, [(c % 4 - i) % 8 for i in range(4)])),
    ("prmt.b32.rc8 D, A, B, C", 32, (32, 32, 32), lambda a, b, c: permute(a, b, [c % 4] * 4)),
    ("prmt.b32.ecl D, A, B, C", 32, (32, 32, 32), lambda a, b, c: permute(a, b, [max(c % 4, i) for i in range(4)])),
    ("prmt.b32.ecr D, A, B, C", 32, (32, 32, 32), lambda a, b, c: permute(a, b, [min(c % 4, i) for i in range(4)])),
    ("prmt.b32.rc16 D, A, B, C", 32, (32, 32, 32), lambda a, b, c: permute(a, b, [c % 2 * 2 + i % 2 for i in range(4)])),
    ("setp.hs.u16 D, A, B", 1, (16, 16), lambda a, b: a >= b),
    ("setp.le.s64 D, A, B", 1, (64, 64), lambda a, b: signed(a, 64) <= signed(b, 64)),
    (PREDICATE + "setp.gt.and.u32 %p2| D, A, B, !%p1", 1, (32, 32, 32), lambda a, b, c: a <= b and signed(c) >= 0),
    (PREDICATE + "set.lt.xor.u32.s32 D, A, B, %p1", 32, (32, 32, 32), lambda a, b, c: -((signed(a) < signed(b)) ^ c >> 31)),
    ("set.ne.f32.b32 D, A, B", 32, (32, 32), lambda a, b: 0x3F800000 * (a != b)),
    ("slct.b16.s32 D, A, B, C", 16, (16, 16, 32), lambda a, b, c: a if signed(c) >= 0 else b),
    ("cvt.s32.s8 D, A", 32, (32,), lambda a: signed(a, 8)),
    ("cvt.u64.s16 D, A", 64, (16,), lambda a: signed(a, 16)),
    ("cvt.s8.u32 D, A", 32, (32,), lambda a: signed(a, 8)),
    ("cvt.sat.u8.s32 D, A", 16, (32,), lambda a: clamp(signed(a), 0, 255)),
    ("cvt.sat.s32.u64 D, A", 32, (64,), clamp),
    ("cvt.pack.sat.s8.s32.b32 D, A, B, C", 32, (32, 32, 32),
     lambda a, b, c: joined([clamp(signed(b), -128, 127), clamp(signed(a), -128, 127)], 8) | c << 16),
    ("mov.b32 {%b1, %b2, _, %b3}, A; mov.b32 D, {%b3, %b1, %b1, %b2}", 32, (32,), lambda a: permute(a, 0, [3, 0, 0, 1])),
    ("mov.b64 D, { A, B, A, C }", 64, (16, 16, 16), lambda a, b, c: joined([a, b, a, c], 16)),
    (".reg .b128 q; mov.b128 q, { A, B }; mov.b128 {_, D }, q", 64, (64, 64), lambda a, b: b),
]  # fmt: skip


def awkward_integers(rng, bits):
    edges = [0, 1, 2, 7, 16, 31, 32, 33, 64, 2 ** (bits - 1) - 1, 2 ** (bits - 1), 2**bits - 2, 2**bits - 1]
    kinds = np.array(
        [rng.choice(np.array(edges, np.uint64), THREADS), *rng.integers(0, [[40], [2**bits - 1]], (2, THREADS), np.uint64)]
    )
    return kinds[rng.integers(0, 3, THREADS), np.arange(THREADS)].astype(f"u{bits // 8}")


@pytest.mark.parametrize(("instruction", "out_bits", "widths", "reference"), INTEGER, ids=[row[0] for row in INTEGER])
def test_integer(shell, instruction, out_bits, widths, reference):
    rng = np.random.default_rng(0)
    inputs = [awkward_integers(rng, bits) for bits in widths]
    for got, *row in zip(evaluate(shell, instruction, out_bits, *inputs).tolist(), *(x.tolist() for x in inputs)):
        expected = reference(*row)
        assert expected is None or got == expected % (1 << out_bits), row


# ---- Floating point.

TO_INTEGER = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


def rounded(exact, name, mode="rn", finite=False, mantissa=None):
    """A fraction as the nearest number of the type in that direction. Floats are infinities, NaNs or exact."""
    info = ml_dtypes.finfo(DTYPES[name])
    if exact != exact or exact == 0:
        return float(exact)
    sign, largest = -1 if exact < 0 else 1, float(info.max)
    if exact in (math.inf, -math.inf):
        return sign * largest if finite else exact
    exact = Fraction(exact)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - (mantissa or info.nmant))
    result = (TO_INTEGER | {"rna": lambda x: sign * math.floor(abs(x) + Fraction(1, 2))})[mode](exact / unit) * unit
    if abs(result) > largest:
        return sign * (largest if finite or mode in ("rz", "rm" if sign > 0 else "rp") else math.inf)
    return math.copysign(result, sign)


def awkward_floats(rng, name, count=THREADS):
    info = ml_dtypes.finfo(DTYPES[name])
    edges = np.array(
        [0, 1, 0.5, 2.5, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, 448, 464, 65520, 2.0**31], float
    )
    kinds = [
        rng.choice(edges, count),
        rng.uniform(0, 4, count),
        rng.integers(0, 2**12, count) / 2.0 ** rng.integers(0, 20, count),
    ]
    with np.errstate(all="ignore"):
        bits = np.array([encode(kind * rng.choice([-1, 1], count), name) for kind in kinds])
    anything = np.frombuffer(rng.bytes(bits[0].nbytes), bits.dtype)
    return np.vstack([bits, anything])[rng.integers(0, 4, count), np.arange(count)]


def values(bits, name):
    with np.errstate(all="ignore"):
        return decode(bits, name).tolist()


def assert_same(got, expected, inputs, signed_zeros=True):
    for x, y, *row in zip(got, expected, *inputs, strict=True):
        assert (x != x and y != y) or (x == y and (not signed_zeros or math.copysign(1, x) == math.copysign(1, y))), row


def exactly(operation, *inputs):
    if all(map(math.isfinite, inputs)) and all(inputs):
        return operation(*map(Fraction, inputs))
    with np.errstate(all="ignore"):
        rough = float(operation(*(np.longdouble(x) for x in inputs)))
    return operation(*map(Fraction, inputs)) if all(map(math.isfinite, inputs)) and rough == rough and inputs[1] else rough


OPERATIONS = {"add": lambda a, b: a + b, "sub": lambda a, b: a - b, "mul": lambda a, b: a * b, "div": lambda a, b: a / b,
              "fma": lambda a, b, c: a * b + c}  # fmt: skip
ARITHMETIC = [(op, mode, name) for op in ("add", "mul", "div", "fma") for name in ("f32", "f64") for mode in TO_INTEGER]
ARITHMETIC += [(op, "rn", name) for op in ("sub", "mul", "fma") for name in ("f16", "bf16", "f16x2", "bf16x2", "f32x2")]


@pytest.mark.parametrize(("op", "mode", "name"), ARITHMETIC)
def test_arithmetic(shell, op, mode, name):
    rng, element, count = np.random.default_rng(1), name.removesuffix("x2"), 2 if name.endswith("x2") else 1
    inputs = [awkward_floats(rng, element, THREADS * count) for _ in range(3 if op == "fma" else 2)]
    packed = [x.view(f"u{x.itemsize * count}") for x in inputs]
    text = f"{op}.{mode}.{name} D, {', '.join('ABC'[: len(inputs)])}"
    got = values(evaluate(shell, text, 8 * packed[0].itemsize, *packed, target="sm_100"), element)
    inputs = [values(x, element) for x in inputs]
    assert_same(got, [rounded(exactly(OPERATIONS[op], *row), element, mode) for row in zip(*inputs)], inputs, signed_zeros=False)


def f32(*numbers):
    return encode(numbers, "f32")


TINY, NAN, INF = 2.0**-140, math.nan, math.inf
KNOWN = [
    ("add.rm.f32 D, A, B", [(1, -1, -0.0), (0, 0, 0)]),
    ("add.f32 D, A, B", [(1, -1, 0), (-0.0, -0.0, -0.0), (TINY, TINY, 2 * TINY)]),
    ("add.ftz.f32 D, A, B", [(TINY, TINY, 0), (-TINY, -0.0, -0.0), (1.5 * 2**-126, -(2**-126), 0)]),
    ("mul.sat.f32 D, A, B", [(2, 3, 1), (-2, 3, 0), (0.5, 0.5, 0.25), (NAN, 1, 0)]),
    # The exact sum is just above a tie, and a sum in double would lose that.
    ("fma.rn.ftz.f32 D, A, B, C", [(1 + 2**-12, 1 + 2**-12, 2**-80, 1 + 2**-11 + 2**-23)]),
    ("min.f32 D, A, B", [(NAN, 2, 2), (2, NAN, 2), (0, -0.0, -0.0), (-0.0, 0, -0.0), (NAN, NAN, NAN), (3, -INF, -INF)]),
    ("max.NaN.f32 D, A, B", [(NAN, 2, NAN), (-0.0, 0, 0), (1, 2, 2)]),
    ("min.xorsign.abs.f32 D, A, B", [(-1, 2, -1), (-3, -2, 2), (NAN, -2, -2)]),
    ("max.abs.f32 D, A, B, C", [(1, -5, 3, 5), (NAN, 1, -2, 2)]),
    ("copysign.f32 D, A, B", [(-1, 2, -2), (0, -3, 3)]),
    ("neg.ftz.f32 D, A", [(TINY, -0.0), (-2, 2)]),
    ("abs.f32 D, A", [(-TINY, TINY), (-INF, INF)]),
    ("div.approx.f32 D, A, B", [(1, 4, 0.25), (3, 1.5 * 2**126, 0), (INF, 1.5 * 2**126, NAN)]),
    ("sqrt.rp.f32 D, A", [(4, 2), (2, 1.4142136573791504), (-1, NAN), (-0.0, -0.0)]),
    ("sqrt.rz.f32 D, A", [(2, 1.4142135381698608)]),
    ("rcp.rz.f32 D, A", [(3, 0.33333331346511841), (-0.0, -INF)]),
    ("cvt.rni.f32.f32 D, A", [(2.5, 2), (3.5, 4), (-0.2, -0.0)]),
    ("cvt.rpi.ftz.f32.f32 D, A", [(TINY, 0), (1.1, 2)]),
    ("cvt.sat.f32.f32 D, A", [(7, 1), (NAN, 0), (-3, 0)]),
    ("set.ltu.f32.f32 D, A, B", [(NAN, 1, 1), (1, 2, 1), (2, 2, 0)]),
    ("set.ne.f32.f32 D, A, B", [(NAN, 1, 0), (1, 2, 1), (0, -0.0, 0)]),
    ("set.eq.ftz.f32.f32 D, A, B", [(TINY, 0, 1), (1, 0, 0)]),
    ("testp.subnormal.f32 %p0, A; selp.f32 D, 1.0, 0f00000000, %p0", [(TINY, 1), (0, 0), (1, 0)]),
    ("testp.normal.f32 %p0, A; selp.f32 D, 1.0, -2.5e-1, %p0", [(TINY, -0.25), (0, 1), (INF, -0.25)]),
    ("cvt.rn.f16.f32 %h0, A; add.f32.f16 D, %h0, B", [(0.5, 2**-20, 0.5 + 2**-20)]),
    ("cvt.rn.bf16x2.f32 %r9, A, B; setp.gt.bf16x2 %p0|%p1, %r9, %r9; setp.nan.bf16x2 %p0|%p1, %r9, %r9;"
     " selp.f32 D, 1.0, 0.0, %p1", [(NAN, 0, 1), (0, NAN, 0)]),
    ("cvt.rp.satfinite.ue8m0x2.f32 %h0, A, A; cvt.rn.bf16x2.ue8m0x2 %r9, %h0; shl.b32 D, %r9, 16",
     [(1, 1), (1.1, 2), (0, 2**-127), (INF, 2.0**127), (NAN, NAN)]),
    ("cvt.rz.satfinite.ue8m0x2.f32 %h0, A, A; cvt.rn.bf16x2.ue8m0x2 %r9, %h0; shl.b32 D, %r9, 16", [(1.9, 1), (0.3, 0.25)]),
]  # fmt: skip


@pytest.mark.parametrize(("instruction", "rows"), KNOWN, ids=[row[0] for row in KNOWN])
def test_known_values(shell, instruction, rows):
    *inputs, expected = zip(*rows)
    got = evaluate(shell, instruction, 32, *(f32(*column) for column in inputs), target="sm_100a")
    assert_same(values(got, "f32"), list(map(float, expected)), inputs)


CUDA_NAN, QUIET, ONE, F64_INF = 0xFFF8 << 48, 1 << 51, 0x3FF << 52, 0x7FF << 52
QUIET_5, SIGNALLING_7 = F64_INF | QUIET | 5, F64_INF | 7
F64_NANS = [
    ("sub.f64 D, A, B", [(F64_INF, F64_INF, CUDA_NAN), (QUIET_5, SIGNALLING_7, QUIET_5), (ONE, QUIET_5, QUIET_5)]),
    ("mul.f64 D, A, B", [(F64_INF, 0, CUDA_NAN), (SIGNALLING_7, QUIET_5, SIGNALLING_7 | QUIET)]),
    ("fma.rn.f64 D, A, B, C", [(F64_INF, 0, QUIET_5, QUIET_5), (ONE, QUIET_5, SIGNALLING_7, QUIET_5), (0, F64_INF, 0, CUDA_NAN)]),
    ("div.rz.f64 D, A, B", [(0, 0, CUDA_NAN), (ONE, ONE, ONE)]),
    ("sqrt.rn.f64 D, A", [(ONE | 1 << 63, CUDA_NAN), (SIGNALLING_7, SIGNALLING_7 | QUIET)]),
    ("st.global.b64 [%row], A; red.global.add.f64 [%row], B; ld.global.b64 D, [%row]",
     [(F64_INF, F64_INF | 1 << 63, CUDA_NAN), (QUIET_5, SIGNALLING_7, QUIET_5)]),
]  # fmt: skip


@pytest.mark.parametrize(("instruction", "rows"), F64_NANS, ids=[row[0] for row in F64_NANS])
def test_f64_nans_are_not_the_hosts(shell, instruction, rows):
    *inputs, expected = np.array(rows, np.uint64).T.copy()
    assert list(map(hex, evaluate(shell, instruction, 64, *inputs))) == list(map(hex, expected))


APPROXIMATE = {"ex2": np.exp2, "lg2": np.log2, "sin": np.sin, "cos": np.cos, "tanh": np.tanh, "rsqrt": lambda x: x**-0.5,
               "sqrt": np.sqrt, "rcp": lambda x: 1 / x}  # fmt: skip


@pytest.mark.parametrize("name", APPROXIMATE)
def test_approximations(shell, name):
    x = np.linspace(0.1, 3, THREADS, dtype=np.float32)
    got = decode(evaluate(shell, f"{name}.approx.f32 D, A", 32, encode(x, "f32")), "f32")
    np.testing.assert_allclose(got, APPROXIMATE[name](x.astype(float)), rtol=2**-10 if name == "tanh" else 2**-21, atol=2**-20)


NARROWING = [(to, source, mode, "") for to, source in [("f32", "f64"), ("f16", "f32"), ("bf16", "f64")] for mode in TO_INTEGER]
NARROWING += [("f16", "f32", "rn", ".satfinite"), ("bf16", "f32", "rz", ".relu"), ("bf16", "f16", "rn", "")]
NARROWING += [("tf32", "f32", mode, "") for mode in ("rna", "rn", "rz")]


@pytest.mark.parametrize(("to", "source", "mode", "limit"), NARROWING)
def test_narrowing(shell, to, source, mode, limit):
    bits = awkward_floats(np.random.default_rng(2), source)
    got = evaluate(shell, f"cvt.{mode}{limit}.{to}.{source} D, A", 8 * np.dtype(DTYPES[to]).itemsize, bits)
    inputs = [0.0 if limit == ".relu" and x <= 0 else x for x in values(bits, source)]
    expected = [rounded(x, to, mode, limit == ".satfinite", 10 if to == "tf32" else None) for x in inputs]
    assert_same(values(got, to), expected, [inputs])


@pytest.mark.parametrize("name", ["e4m3", "e5m2", "e2m1", "e2m3", "e3m2"])
def test_narrow_pairs(shell, name):
    high, low = (awkward_floats(np.random.default_rng(seed), "f32") for seed in (3, 4))
    pair = "%b0" if name == "e2m1" else "%h0"
    text = f"cvt.rn.satfinite.{name}x2.f32 {pair}, A, B; cvt.rn.f16x2.{name}x2 D, {pair}"
    got = values(evaluate(shell, text, 32, high, low, target="sm_120a"), "f16")
    inputs = values(np.stack([low, high], 1).ravel(), "f32")
    expected = [rounded(x if x == x or name in ("e4m3", "e5m2") else INF, name, finite=True) for x in inputs]
    assert_same(got, expected, [inputs])


@pytest.mark.parametrize("mode", TO_INTEGER)
@pytest.mark.parametrize(("integer", "name"), [("s32", "f32"), ("u64", "f64"), ("s64", "f32"), ("u16", "f16")])
def test_between_integers_and_floats(shell, mode, integer, name):
    rng, limits = np.random.default_rng(5), np.iinfo(f"{'int' if integer[0] == 's' else 'uint'}{integer[1:]}")
    whole, bits = awkward_integers(rng, limits.bits), awkward_floats(rng, name)
    got = values(evaluate(shell, f"cvt.{mode}.{name}.{integer} D, A", 8 * bits.itemsize, whole), name)
    assert_same(got, [rounded(x, name, mode) for x in whole.view(limits.dtype).tolist()], [whole])
    got = evaluate(shell, f"cvt.{mode}i.{integer}.{name} D, A", limits.bits, bits).view(limits.dtype)
    for_nan = int(np.uint64(2**63).view(limits.dtype)) if limits.bits == 64 else 0
    expected = [
        for_nan if x != x else clamp(TO_INTEGER[mode](clamp(x, -1e30, 1e30)), limits.min, limits.max) for x in values(bits, name)
    ]
    assert got.tolist() == expected
