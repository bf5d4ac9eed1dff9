"""What a case is: one launch of one Triton kernel, with inputs and the right answer."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Element types, under the names that Triton's signatures use.
DTYPES = {
    name: np.dtype(dtype)
    for name, dtype in dict(
        u1=np.bool_, i8=np.int8, i16=np.int16, i32=np.int32, i64=np.int64,
        u8=np.uint8, u16=np.uint16, u32=np.uint32, u64=np.uint64,
        fp8e4nv=ml_dtypes.float8_e4m3fn, fp8e5=ml_dtypes.float8_e5m2,
        bf16=ml_dtypes.bfloat16, fp16=np.float16, fp32=np.float32, fp64=np.float64,
    ).items()
}  # fmt: skip
NAMES = {dtype: name for name, dtype in DTYPES.items()}

ALL_TARGETS = (70, 75, 80, 86, 89, 90, 100, 103, 107, 110, 120, 121)
# One target for each way to multiply, and for each set of other instructions.
DOT_TARGETS = (70, 75, 80, 90, 100, 120)
PLAIN_TARGETS = (75, 90)
OLDEST, NEWEST = RELEASES = ("3.6", "3.9")


@dataclass(frozen=True)
class Out:
    """A buffer that the kernel writes. It passes if |got - expected| <= atol + rtol * |expected|."""

    before: Array
    expected: Array
    atol: float | Array = 0
    rtol: float = 0
    signed_zeros: bool = False
    rows: Sequence[str] = ()  # Names for the first axis, for messages.
    canonical: Callable[[Array], Array] | None = None  # Applied to both sides, where order is free.


@dataclass(frozen=True)
class Shifted:
    """A buffer that starts one element past an aligned address."""

    buffer: Array | Out


@dataclass(frozen=True)
class Descriptor:
    """A tensor descriptor that the host makes over a whole buffer."""

    buffer: Array | Out
    block: tuple[int, ...]


def contents(arg: Any) -> Array | None:
    """What an argument's memory holds before the launch, or None for a scalar."""
    arg = getattr(arg, "buffer", arg)
    return arg.before if isinstance(arg, Out) else arg if isinstance(arg, np.ndarray) else None


@dataclass
class Launch:
    """Arguments are arrays, the wrappers above, or scalars; a plain 1 is folded, as Triton's JIT folds it."""

    kernel: Any
    args: Sequence[Any]
    constexprs: dict[str, Any]
    grid: tuple[int, ...] = (1,)
    warps: int = 4
    stages: int = 3
    frontend_cc: int = 90  # What Triton writes the TTIR for. Below 90 it turns descriptors into pointers.
    optimised: bool = True  # Otherwise the IR is as Triton's front end leaves it, with calls and block pointers.
    debug: bool = False  # Keeps tl.device_assert.
    prints: Sequence[str] = ()  # Lines, in any order and with any spacing.
    fault: str = ""  # The launch must fail with this in its message.

    def signature(self) -> Iterator[tuple[str, bool]]:
        """Each argument's type, and whether it is a multiple of 16."""
        for arg in self.args:
            array = contents(arg)
            if isinstance(arg, Descriptor):
                yield f"tensordesc<{NAMES[array.dtype]}{list(arg.block)}>", False
            elif array is not None:
                yield f"*{NAMES[array.dtype]}", not isinstance(arg, Shifted)
            elif isinstance(arg, np.generic):
                yield NAMES[arg.dtype], False
            elif isinstance(arg, float):
                yield "fp32", False
            else:
                yield "constexpr" if arg == 1 else "i32" if abs(arg) < 2**31 else "i64", arg % 16 == 0


def launch(kernel: Any, *args: Any, **keywords: Any) -> Launch:
    """Keywords in capitals are the kernel's constexprs; the others are fields of Launch."""
    constexprs = {name: keywords.pop(name) for name in list(keywords) if name.isupper()}
    return Launch(kernel, args, constexprs, **keywords)


@dataclass(frozen=True)
class Case:
    name: str
    builder: Callable[..., Launch]
    variant: tuple[Any, ...] = ()
    targets: tuple[int, ...] = PLAIN_TARGETS  # Those of a default run. It must pass on all that it fits.
    releases: tuple[str, ...] = RELEASES
    too_large_for: tuple[int, ...] = ()

    @property
    def topic(self) -> str:
        return self.builder.__module__.rpartition(".")[2]

    def build(self) -> Launch:
        with np.errstate(all="ignore"):
            return self.builder(np.random.default_rng(zlib.crc32(self.name.encode())), *self.variant)


CASES: dict[str, Case] = {}


def spell(value: Any) -> str:
    return "x".join(map(spell, value)) if isinstance(value, tuple) else str(value)


def case(*variants: Any, **fields: Any) -> Callable[[Callable[..., Launch]], Callable[..., Launch]]:
    """Registers `builder(rng, *variant)` once for each variant: a list of arguments, or a single one."""

    def register(builder: Callable[..., Launch]) -> Callable[..., Launch]:
        for variant in variants or [[]]:
            values = tuple(variant) if isinstance(variant, list) else (variant,)
            name = "-".join([builder.__name__, *map(spell, values)])
            assert name not in CASES, name
            CASES[name] = Case(name, builder, values, **fields)
        return builder

    return register


def cdiv(total: int, step: int) -> int:
    return -(-total // step)


def typed(values: Any, dtype: str) -> Array:
    """A dense array of `dtype`; floats round to nearest even."""
    return np.array(values, ndmin=1).astype(DTYPES[dtype], order="C")


def wide(values: Array) -> Array:
    return values.astype(np.float64)


def rounded(values: Any, dtype: str) -> Array:
    return wide(typed(values, dtype))


def integers(rng: np.random.Generator, shape: Any, limit: int, dtype: str = "fp64") -> Array:
    """Whole numbers up to `limit` in size. Sums of them are exact in any order."""
    return typed(rng.integers(0 if dtype[0] == "u" else -limit, limit, shape, endpoint=True), dtype)


def bit_patterns(rng: np.random.Generator, shape: Any, dtype: str) -> Array:
    """Values from the whole range of the type."""
    if dtype == "u1":
        return integers(rng, shape, 1, dtype)
    return np.frombuffer(rng.bytes(int(np.prod(shape)) * DTYPES[dtype].itemsize), DTYPES[dtype]).reshape(shape).copy()


def out(expected: Any, dtype: str | None = None, before: Any = None, **fields: Any) -> Out:
    """An exact result is rounded once to `dtype`. Without `before`, an element left unwritten fails."""
    expected = np.array(expected, ndmin=1)
    dtype = dtype or NAMES[expected.dtype]
    exact = typed(expected, dtype)
    if before is None and dtype[0] in "iu":
        before = ~exact
    elif before is None:
        before = np.where(np.isnan(wide(exact)), 0, np.nan)
    inexact = "atol" in fields or "rtol" in fields
    return Out(typed(np.broadcast_to(before, exact.shape), dtype), wide(expected) if inexact else exact, **fields)


def table(dtype: str, rows: dict[str, Any], **fields: Any) -> Out:
    """An output with one named row for each result of the kernel."""
    exact = "atol" not in fields and "rtol" not in fields
    stacked = np.broadcast_arrays(*(typed(row, dtype if exact else "fp64") for row in rows.values()))
    return out(np.stack(stacked), dtype, rows=list(rows), **fields)
