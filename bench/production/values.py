"""Runs some blocks of a launch on the emulator, with every check, and holds dotptx's results against Triton's."""

import math
import re
from typing import Any

import ml_dtypes
import numpy as np
from compilers import Code
from recorded import Launch, Storage, numpy_type

import dotptx
from dotptx._stand_ins import untouched_bytes
from dotptx.triton._launcher import load_kernel, pack_arguments

BLOCKS = 4
STEPS_OF_ROUNDING = 4  # Of the result's type, or of the narrowest float in the kernel, beside the largest result.
ROUNDINGS = {"f8E4M3FN": 2**-6, "bf16": 2**-8, "tf32": 2**-10, "f16": 2**-11}
LEAST_ROUNDING = 2**-16


def choose_blocks(launch: Launch) -> set[int]:
    """A block that spins may be waiting for those before it."""
    count = math.prod(launch.grid)
    if "scf.while" in launch.ttir and "tt.atomic" in launch.ttir:
        return set(range(BLOCKS))
    return {0, count - 1, *np.random.default_rng(count).integers(count, size=BLOCKS - 2).tolist()}


def keeping_only(chosen: set[int], ptx: str, grid: tuple[int, ...]) -> str:
    """The other blocks return at once, so the grid stays as the kernel expects it."""
    lines = ["{ .reg .b32 %block, %part; .reg .pred %chosen;", "mov.u32 %block, %ctaid.z;"]
    for axis, extent in (("y", grid[1]), ("x", grid[0])):
        lines += [f"mov.u32 %part, %ctaid.{axis};", f"mad.lo.u32 %block, %block, {extent}, %part;"]
    lines += ["setp.eq.u32 %chosen, %block, 0;", *(f"setp.eq.or.u32 %chosen, %block, {each}, %chosen;" for each in chosen)]
    body = re.search(r"\.entry[^{]*\{", ptx)
    assert body
    return ptx[: body.end()] + " ".join([*lines, "@!%chosen ret; }"]) + ptx[body.end() :]


def results_of(launch: Launch, code: Code, checks: bool) -> list[Any]:
    args, memories = launch.make_arguments(with_values=True)
    kernel = load_kernel(keeping_only(choose_blocks(launch), code.ptx, launch.grid), code.metadata, launch.name)
    values, _ = pack_arguments(
        kernel, launch.signature, code.metadata, launch.grid, args, lambda _, size, alignment: untouched_bytes(size)
    )
    dotptx.run(kernel, launch.grid, *values, device="emulator", checks=checks, threads=1)
    return memories


def difference(launch: Launch, storage: Storage, ours: Any, theirs: Any) -> str | None:
    """Sums may be taken in another order, and so a quantised result may fall one step away."""
    if np.array_equal(ours, theirs):
        return None
    kind = numpy_type(storage.type)
    changed = np.unique(np.flatnonzero((ours != theirs) | (theirs != storage.make(with_values=True))) // kind.itemsize)
    got, expected = (memory.view(kind)[changed].astype(np.float64) for memory in (ours, theirs))
    if storage.is_float:
        inner = [step for name, step in ROUNDINGS.items() if re.search(rf"[x ]{name}\b", launch.ttir)]
        rounding = max(float(ml_dtypes.finfo(kind).eps) / 2, LEAST_ROUNDING, *inner)
        allowed = STEPS_OF_ROUNDING * rounding * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    else:
        allowed = int("fptosi" in launch.ttir and kind.itemsize == 1)
    wrong = ~np.isclose(got, expected, rtol=0, atol=allowed, equal_nan=True)
    if not wrong.any():
        return None
    return f"{wrong.sum()} of {changed.size} {storage.type} differ: {got[wrong][0]}, not {expected[wrong][0]}"


def check(launch: Launch, ours: Code, theirs: Code) -> str:
    """`right`, or what is not."""
    try:
        pairs = zip(launch.storages, results_of(launch, ours, checks=True), results_of(launch, theirs, checks=False), strict=True)
    except dotptx.Error as error:
        return str(error).partition("\n")[0]
    return next(filter(None, (difference(launch, *pair) for pair in pairs)), "right")
