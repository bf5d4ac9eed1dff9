"""The parameters that any generated kernel may have. Each name always gets the same argument."""

import functools
import zlib

import ml_dtypes
import numpy as np

from .ir import Type, Value

INTEGERS = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
FLOATS = {"f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E5M2": ml_dtypes.float8_e5m2, "f16": np.float16,
          "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}  # fmt: skip
DTYPES = INTEGERS | FLOATS
# The compiler is told that those whose names end in 16 are multiples of 16.
SCALARS = {"zero16": 0, "size16": 48, "back16": -32, "stride16": 144, "one": 1, "few": 3, "size": 37, "back": -5, "stride": 131}
BUFFERS = [f"{role}_{element}" for role in ("in", "out", "sum") for element in DTYPES] + ["scales_i8"]
ELEMENTS = 1 << 17  # A pointer points at the middle of its buffer, so negative offsets are in bounds too.
FLOAT_BOUND = 3


def parameters() -> dict[str, Value]:
    scalars = {name: Value(Type("i32"), name, abs(number)) for name, number in SCALARS.items()}
    return {name: Value(Type(f"!tt.ptr<{name.split('_')[1]}>"), name) for name in BUFFERS} | scalars


@functools.cache
def contents(name: str) -> np.ndarray:
    """Floats are small whole numbers, so that sums are exact in any order. Integers use all their bits."""
    role, element = name.split("_")
    random = np.random.RandomState(zlib.crc32(name.encode()))
    if role == "scales":
        array = random.randint(126, 129, ELEMENTS).astype(np.int8)
    elif element in FLOATS:
        array = random.randint(-FLOAT_BOUND, FLOAT_BOUND + 1, ELEMENTS).astype(FLOATS[element])
    else:
        array = np.frombuffer(random.bytes(ELEMENTS * np.dtype(INTEGERS[element]).itemsize), INTEGERS[element])
    array.flags.writeable = False
    return array


@functools.cache
def wide_contents(name: str) -> np.ndarray:
    array = contents(name).astype(np.float64 if name.split("_")[1] in FLOATS else np.int64)
    array.flags.writeable = False
    return array


def is_input(name: str) -> bool:
    return name.startswith(("in", "scales"))
