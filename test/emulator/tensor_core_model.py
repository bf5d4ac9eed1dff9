"""What docs/numerics.md says of tensor cores, written as plainly as NumPy allows. Every array holds exact float64."""

import ml_dtypes
import numpy as np

from handwritten import DTYPES, decode, encode


def varied(rng, name, *shape):
    """Numbers of that type whose sums must be rounded, with some zeros."""
    if name[0] in "su" and name[1].isdigit():
        return rng.integers(0 if name[0] == "u" else -3, 4, shape).astype(float)
    if name in ("ue8m0", "ue4m3"):
        return decode(encode(2.0 ** rng.uniform(-6, 6, shape), name), name)
    codes = encode(rng.normal(size=shape) * 2.0 ** rng.integers(-5, 2, shape) * (rng.random(shape) < 0.9), name)
    return decode(codes >> 13 << 13 if name == "tf32" else codes, name)


def any_bits(rng, name, *shape):
    """Subnormal numbers, infinities and NaNs too."""
    size = np.dtype(DTYPES[name]).itemsize
    codes = rng.integers(0, 256**size, shape, f"u{size}")
    with np.errstate(invalid="ignore"):
        return decode(codes >> 13 << 13 if name == "tf32" else codes, name)


def exponents(values, name):
    least = -127 if name == "ue8m0" else ml_dtypes.finfo(DTYPES[name]).minexp
    return np.where(values == 0, -9999, np.maximum(np.frexp(values)[1] - 1, least))


def cut(values, last_bit):
    return np.ldexp(np.trunc(np.ldexp(values, -last_bit)), last_bit)


def rounded(values, name):
    return values.astype(DTYPES[name]).astype(float)


def step(terms, their_exponents, c, d_type, sm, fraction_bits):
    least = {"f32": -131, "f16": -19}[d_type] - (sm >= 75) - (sm >= 90)
    last_bit = np.maximum(their_exponents.max(-1), exponents(c, d_type)).clip(least) - fraction_bits
    total = cut(terms, last_bit[..., None]).sum(-1) + cut(c, last_bit)
    if d_type == "f32":
        total = cut(total, exponents(total, "f32").clip(-126) - min(fraction_bits, 23))
    return rounded(total, d_type)


@np.errstate(all="ignore")
def product(sm, family, a, b, c, a_type, b_type, d_type, scale_type=None, a_scales=None, b_scales=None):
    """a @ b.T + c, by one instruction of that family on that GPU."""
    if d_type == "s32":
        return a @ b.T + c
    k, is_narrow = a.shape[1], a_type[0] == "e"
    if is_narrow and family == "mma" and 90 <= sm < 120:
        total = np.zeros_like(c)
        for half in (np.arange(k) % 4 < 2, np.arange(k) % 4 >= 2):
            total = product(sm, family, a[:, half], b[:, half], total, "f16", "f16", d_type)
        return rounded(c + total, d_type)
    terms, powers = a[:, None] * b, exponents(a, a_type)[:, None] + exponents(b, b_type)
    if k == 4 and a_type == "f16" and sm >= 80:
        (p, q, r, s), c = np.moveaxis(terms, -1, 0).astype(np.float32), c.astype(np.float32)
        return rounded(c + (p + q) + (r + s) if d_type == "f16" else c + (p + q + r + s), d_type)
    bits = 13 if is_narrow and sm <= 90 else 23 + (sm >= 75) + (sm >= 90)
    block = (8 if sm < 90 else 16) * (2 if is_narrow else 1) // (2 if a_type == "tf32" else 1)
    if k == 64:
        terms, powers, bits = terms.reshape(*c.shape, 4, 16).sum(-1), np.zeros((*c.shape, 4), int), 35
    if scale_type:
        x, y = (np.repeat(scales, terms.shape[-1] // scales.shape[1], 1) for scales in (a_scales, b_scales))
        terms, powers = terms * x[:, None] * y, powers + exponents(x, scale_type)[:, None] + exponents(y, scale_type)
    for at in range(0, terms.shape[-1], block):
        c = step(terms[..., at : at + block], powers[..., at : at + block], c, d_type, sm, bits)
    return c
