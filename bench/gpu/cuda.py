"""Launches a cubin through the CUDA driver, the same way whichever compiler made it."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

MAX_DYNAMIC_SHARED_SIZE_BYTES, L2_PROMOTION_128B = 8, 2
ELEMENT_TYPES = {"fp16": 6, "bf16": 9}
driver = ctypes.CDLL("libcuda.so.1")


class DriverError(Exception):
    """A call that the driver refused."""


def call(name: str, *args: Any) -> None:
    if status := getattr(driver, name)(*args):
        text = ctypes.c_char_p()
        driver.cuGetErrorName(status, ctypes.byref(text))
        raise DriverError(f"{name}: {(text.value or b'').decode()}")


def tensor_map(address: int, dtype: str, rows: int, columns: int, box: Sequence[int], swizzle_bytes: int) -> Any:
    """For a dense matrix of 16-bit elements."""
    room = (ctypes.c_char * 192)()
    encoded = (ctypes.c_char * 128).from_buffer(room, -ctypes.addressof(room) % 64)
    u64, u32 = ctypes.c_uint64 * 2, ctypes.c_uint32 * 2
    call(
        "cuTensorMapEncodeTiled", encoded, ELEMENT_TYPES[dtype], 2, ctypes.c_void_p(address), u64(columns, rows),
        u64(2 * columns), u32(*box[::-1]), u32(1, 1), 0, (swizzle_bytes // 32).bit_length(), L2_PROMOTION_128B, 0,
    )  # fmt: skip
    return encoded


def load(cubin: bytes, name: str, shared_bytes: int) -> ctypes.c_void_p:
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    call("cuModuleLoadData", ctypes.byref(module), cubin)
    call("cuModuleGetFunction", ctypes.byref(function), module, name.encode())
    call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes)
    return function


def launcher(function: ctypes.c_void_p, grid: Sequence[int], threads: int, shared: int, args: list[Any]) -> Callable[[], None]:
    def launch() -> None:
        pointers = (ctypes.c_void_p * len(args))(*map(ctypes.addressof, args))
        call("cuLaunchKernel", function, *grid, threads, 1, 1, shared, None, pointers, None)

    return launch
