"""Measures what a row of lib/Target/cards.c holds, with the kernels of probes.py."""

import ctypes
import random
import statistics
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cuda
from probes import FIRST_WITH_WARP_MMA, OPERAND_BYTES, SWIZZLE_ALIGNMENT, UNROLL, WITH_WARPGROUP_MMA

LINE_BYTES, STREAM_THREADS, REPEATS = 128, 1024, 5
BYTES_A_TRIP = 16 * UNROLL * STREAM_THREADS
Figures = Iterator[tuple[str, float]]


@dataclass(frozen=True)
class Run:
    cycles: int
    microseconds: float
    result: bytes


@dataclass(frozen=True)
class Bench:
    probes: Any
    gpu: dict[str, Any]
    flush: cuda.Buffer
    is_small: bool  # With so few trips that the emulator can run them.

    def trips(self, on_a_gpu: int) -> int:
        return 2 if self.is_small else on_a_gpu

    def run(
        self, name: str, blocks: int, threads: int, data: cuda.Buffer, trips: int, cold: bool = False, repeats: int = REPEATS
    ) -> Run:
        """The last of some launches. The others warm the chip for it, and L2 too unless it is to be cold."""
        answer = ctypes.create_string_buffer(16)
        with cuda.Buffer(len(answer)) as out:
            args = [data.address, out.address, ctypes.c_uint32(trips), ctypes.c_uint32(data.size.value - 1)]
            launch = cuda.launcher(self.probes, name, (blocks, 1, 1), threads, OPERAND_BYTES + SWIZZLE_ALIGNMENT, args)
            times = cuda.microseconds([launch] * (1 if self.is_small else repeats), self.flush if cold else None)
            out.copy_to(ctypes.addressof(answer))
        cycles, result = struct.unpack_from("Q4s", answer)
        return Run(cycles, times[-1], result)

    @property
    def bytes_within_l2(self) -> int:
        """The largest power of two up to a quarter of it, since each half of a large L2 keeps its own copy."""
        return 1 << int(self.gpu["l2_bytes"]).bit_length() - 3


def check(name: str, run: Run, layout: str, expected: float) -> None:
    if (result := struct.unpack(layout, run.result)[0]) != expected:
        raise ArithmeticError(f"{name} gave {result}, not {expected}")


def upload(buffer: cuda.Buffer, contents: bytes) -> None:
    host = ctypes.create_string_buffer(contents, buffer.size.value)
    buffer.copy_from(ctypes.addressof(host))


def launch_cost(bench: Bench) -> Figures:
    launch = cuda.launcher(bench.probes, "empty", (1, 1, 1), 32, 0, [])
    yield "launch_microseconds", statistics.median(cuda.microseconds([launch] * 50, bench.flush))


def shared_memory(bench: Bench) -> Figures:
    """One busy thread draws no power to speak of, so this also shows the clock with idle tensor cores."""
    trips = bench.trips(200_000)
    run = bench.run("chase_shared", 1, 1, bench.flush, trips)
    check("chase_shared", run, "I", 1)
    yield "mhz", run.cycles / run.microseconds
    yield "shared_latency", run.cycles / (trips * UNROLL)


def latencies(bench: Bench) -> Figures:
    """One thread visits each line of a buffer once, in a random order: after a flush, and then with the lines in L2."""
    size = bench.bytes_within_l2
    offsets = [0, *random.Random(0).sample(range(LINE_BYTES, size, LINE_BYTES), size // LINE_BYTES - 1)]
    with cuda.Buffer(size) as ring:
        contents = bytearray(size)
        for offset, following in zip(offsets, [*offsets[1:], 0]):
            struct.pack_into("Q", contents, offset, ring.address.value + following)
        upload(ring, bytes(contents))
        steps = len(offsets) - UNROLL
        for name, cold in (("dram_latency", True), ("l2_latency", False)):
            run = bench.run("chase_global", 1, 1, ring, steps // UNROLL, cold=cold)
            check("chase_global", run, "I", offsets[steps])
            yield name, run.cycles / steps


def read(bench: Bench, size: int, blocks: int, trips: int) -> tuple[Run, int]:
    """Also the bytes that were read."""
    with cuda.Buffer(size) as data:
        data.fill(1)
        run = bench.run("stream", blocks, STREAM_THREADS, data, trips)
    check("stream", run, "I", 0x01010101 * 4 * UNROLL * trips % 2**32)
    return run, BYTES_A_TRIP * trips * blocks


def bandwidths(bench: Bench) -> Figures:
    blocks = bench.gpu["multiprocessors"]
    run, moved = read(bench, bench.bytes_within_l2, blocks, bench.trips(2000))
    yield "l2_gb_per_s", moved / run.microseconds / 1000
    run, moved = read(bench, bench.bytes_within_l2, 1, bench.trips(2000))
    yield "l2_bytes_a_cycle_of_one_sm", moved / run.cycles
    size = 1 << (20 if bench.is_small else 32)
    run, moved = read(bench, size, blocks, bench.trips(size // (BYTES_A_TRIP * blocks)))  # No byte twice.
    yield "dram_gb_per_s", moved / run.microseconds / 1000


@dataclass(frozen=True)
class Multiplier:
    kernel: str
    threads: int
    products: int  # Of a block, in each step.
    trips: int  # For about 50 ms on an H100.


CHAIN = Multiplier("warp_mma_chain", 32, 16 * 8 * 16, 100_000)
WARP_MMA = Multiplier("warp_mma", 512, 16 * 16 * 8 * 16, 400_000)
WARPGROUP_MMA = Multiplier("warpgroup_mma", 256, 2 * 64 * 256 * 16, 40_000)
LAUNCHES_TO_HEAT = 40


def multiply(bench: Bench, it: Multiplier, blocks: int, repeats: int) -> tuple[Run, int]:
    """On random data, after ones have shown that every product is counted. Also the steps."""
    count, draw, trips = OPERAND_BYTES // 2, random.Random(0), bench.trips(it.trips)
    with cuda.Buffer(OPERAND_BYTES) as data:
        upload(data, struct.pack("e", 1) * count)
        check(it.kernel, bench.run(it.kernel, 1, it.threads, data, 3), "f", 3 * UNROLL * it.products / it.threads)
        upload(data, struct.pack(f"{count}e", *(draw.gauss(0, 1) for _ in range(count))))
        return bench.run(it.kernel, blocks, it.threads, data, trips, repeats=repeats), trips * UNROLL


def tensor_cores(bench: Bench) -> Figures:
    if bench.gpu["cc"] < FIRST_WITH_WARP_MMA:
        return
    run, steps = multiply(bench, CHAIN, 1, 2)
    yield "mma_latency", run.cycles / steps
    run, steps = multiply(bench, WARP_MMA, 1, 2)
    yield "warp_mma_products_a_cycle", WARP_MMA.products * steps / run.cycles
    best, blocks = WARPGROUP_MMA if bench.gpu["cc"] == WITH_WARPGROUP_MMA else WARP_MMA, bench.gpu["multiprocessors"]
    run, steps = multiply(bench, best, blocks, LAUNCHES_TO_HEAT)
    yield "f16_products_a_cycle", best.products * steps / run.cycles
    yield "loaded_mhz", run.cycles / run.microseconds
    yield "loaded_f16_tflops", 2 * best.products * steps * blocks / run.microseconds / 1e6


# The first wakes the clock up, and the last heats the chip.
MICROBENCHMARKS = (shared_memory, launch_cost, latencies, bandwidths, tensor_cores)
