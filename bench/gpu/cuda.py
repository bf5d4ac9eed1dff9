"""Launches and times a cubin through the CUDA driver, the same way whichever compiler made it."""

import ctypes
import functools
import zipfile
from collections.abc import Callable, Sequence
from typing import Any

MULTIPROCESSORS, L2_BYTES, MAJOR, MINOR = 16, 38, 75, 76
MAX_DYNAMIC_SHARED_SIZE_BYTES, L2_PROMOTION_128B = 8, 2
NO_BINARY_FOR_GPU = 209
MAP_TYPES = {"fp16": (6, 2), "bf16": (9, 2), "fp8e4nv": (0, 1)}  # The driver's number, and the bytes.
Launch = Callable[[], object]


class DriverError(Exception):
    """A call that the driver refused."""

    def __init__(self, name: str, status: int) -> None:
        text = ctypes.c_char_p()
        driver().cuGetErrorString(status, ctypes.byref(text))
        super().__init__(f"{name}: {(text.value or b'').decode()}")
        self.status = status


@functools.cache
def driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def call(name: str, *args: Any) -> None:
    if status := getattr(driver(), name)(*args):
        raise DriverError(name, status)


def ask(kind: Any, name: str, *args: Any) -> Any:
    """For the calls that answer in their first parameter."""
    answer = kind()
    call(name, ctypes.byref(answer), *args)
    return answer


def open_gpu() -> dict[str, Any]:
    """Makes the first GPU's primary context current, which PyTorch uses too, and describes it."""
    call("cuInit", 0)
    device, name = ask(ctypes.c_int, "cuDeviceGet", 0), ctypes.create_string_buffer(256)
    call("cuCtxPushCurrent_v2", ask(ctypes.c_void_p, "cuDevicePrimaryCtxRetain", device))
    call("cuDeviceGetName", name, len(name), device)
    count, l2_bytes, major, minor = (
        ask(ctypes.c_int, "cuDeviceGetAttribute", it, device).value for it in (MULTIPROCESSORS, L2_BYTES, MAJOR, MINOR)
    )
    about = {"gpu": name.value.decode(), "cc": 10 * major + minor, "multiprocessors": count, "l2_bytes": l2_bytes}
    return about | {"driver": ask(ctypes.c_int, "cuDriverGetVersion").value}


class Buffer:
    """Device memory, to use in a `with`. It is copied to and from any address, of the host or the device."""

    def __init__(self, size: int) -> None:
        self.size = ctypes.c_size_t(size)
        self.address: ctypes.c_uint64 = ask(ctypes.c_uint64, "cuMemAlloc_v2", self.size)

    def __enter__(self) -> "Buffer":
        return self

    def __exit__(self, *_: object) -> None:
        driver().cuMemFree_v2(self.address)  # After a fault this fails too, which must not hide the fault.

    def fill(self, byte: int) -> None:
        call("cuMemsetD8_v2", self.address, byte, self.size)

    def copy_from(self, address: int) -> None:
        call("cuMemcpy", self.address, ctypes.c_uint64(address), self.size)
        call("cuCtxSynchronize")

    def copy_to(self, address: int) -> None:
        call("cuMemcpy", ctypes.c_uint64(address), self.address, self.size)
        call("cuCtxSynchronize")


def tensor_map(buffer: Buffer, dtype: str, rows: int, columns: int, box: Sequence[int], swizzle_bytes: int) -> Any:
    """For a dense matrix."""
    room = (ctypes.c_char * 192)()
    encoded = (ctypes.c_char * 128).from_buffer(room, -ctypes.addressof(room) % 64)
    u64, u32, (number, size) = ctypes.c_uint64 * 2, ctypes.c_uint32 * 2, MAP_TYPES[dtype]
    call(
        "cuTensorMapEncodeTiled", encoded, number, 2, buffer.address, u64(columns, rows),
        u64(size * columns), u32(*box[::-1]), u32(1, 1), 0, (swizzle_bytes // 32).bit_length(), L2_PROMOTION_128B, 0,
    )  # fmt: skip
    return encoded


@functools.cache
def module(archive: zipfile.ZipFile, name: str) -> Any:
    """The cubin; or its PTX, for the mock driver, which runs nothing else."""
    try:
        return ask(ctypes.c_void_p, "cuModuleLoadData", archive.read(f"{name}.cubin"))
    except DriverError as error:
        if error.status != NO_BINARY_FOR_GPU:
            raise
    return ask(ctypes.c_void_p, "cuModuleLoadData", archive.read(f"{name}.ptx"))


def launcher(loaded: Any, kernel: str, grid: Sequence[int], threads: int, shared_bytes: int, args: list[Any]) -> Launch:
    function = ask(ctypes.c_void_p, "cuModuleGetFunction", loaded, kernel.encode())
    call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes)

    def launch() -> None:
        pointers = (ctypes.c_void_p * len(args))(*map(ctypes.addressof, args))
        call("cuLaunchKernel", function, *grid, threads, 1, 1, shared_bytes, None, pointers, None)

    return launch


def microseconds(launches: Sequence[Launch], flush: Buffer | None) -> list[float]:
    """Of each, between events. Filling `flush` first empties L2, and lets the host get ahead of the GPU."""
    events = [[ask(ctypes.c_void_p, "cuEventCreate", 0) for _ in range(2)] for _ in launches]
    for launch, (start, end) in zip(launches, events):
        if flush:
            flush.fill(0)
        call("cuEventRecord", start, None)
        launch()
        call("cuEventRecord", end, None)
    call("cuCtxSynchronize")
    times = [1000 * ask(ctypes.c_float, "cuEventElapsedTime", *pair).value for pair in events]
    for start, end in events:
        call("cuEventDestroy_v2", start)
        call("cuEventDestroy_v2", end)
    return times
