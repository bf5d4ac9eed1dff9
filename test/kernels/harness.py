"""Runs a launch through the dotptx command, and compares the buffers with the reference."""

import json
import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from launch import Array, Descriptor, Launch, Out, Shifted, contents, wide

DOTPTX = os.environ.get("DOTPTX") or str(Path(__file__).parents[2] / "build/bin/dotptx")
DEVICE = os.environ.get("DOTPTX_TEST_DEVICE", "emulator")
TIME_LIMIT_S = 300


class Failure(AssertionError):
    """Why a launch does not pass."""


class TimedOut(Failure):
    """The command gave no answer, so it says nothing about the kernel."""


def dotptx(*words: object, status: int | tuple[int, ...] = 0, script: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Runs the command, which must exit with such a `status`. `script` keeps the command line, to repeat it."""
    command = [DOTPTX, *map(str, words)]
    if script:
        script.write_text(f"#!/bin/sh\n{shlex.join(command)}\n")
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=TIME_LIMIT_S, check=False)
    except subprocess.TimeoutExpired:
        raise TimedOut(f"{words[0]} took over {TIME_LIMIT_S} s") from None
    if done.returncode not in (status if isinstance(status, tuple) else [status]):
        raise Failure(f"{words[0]} exited {done.returncode}: {done.stderr.strip()}")
    return done


def compile_options(launch: Launch, arch: int | str) -> list[object]:
    return ["--arch", arch, "--num-warps", launch.warps, "--num-stages", launch.stages]


def write_arguments(launch: Launch, folder: Path, after_descriptor: Any = lambda _: []) -> list[str]:
    """Saves the buffers, and returns one word for each parameter of the TTIR."""
    words = []
    for index, (arg, (kind, _)) in enumerate(zip(launch.args, launch.signature())):
        array = contents(arg)
        if array is None:
            words += [] if kind == "constexpr" else [repr(float(arg) if "f" in kind else int(arg))]
            continue
        path = folder / f"arg{index}.npy"
        native = array.dtype.type.__module__ == "numpy"
        np.save(path, np.ascontiguousarray(array if native else array.view(f"u{array.itemsize}")))
        words.append(f"{path}+{array.itemsize}" if isinstance(arg, Shifted) else str(path))
        if isinstance(arg, Descriptor):
            strides = (int(np.prod(array.shape[axis + 1 :])) for axis in range(array.ndim))
            words += [*after_descriptor(arg), *map(str, array.shape), *map(str, strides)]
    return words


def wrong_elements(result: Out, got: Array, expected: Array) -> Array:
    if got.dtype.kind in "iub" and got.dtype == expected.dtype:
        return got != expected
    got, expected = wide(got), wide(expected)
    close = np.isfinite(expected) & (np.abs(got - expected) <= result.atol + result.rtol * np.abs(expected))
    same = (got == expected) | close
    if result.signed_zeros:
        same &= np.signbit(got) == np.signbit(expected)
    return ~(same | (np.isnan(got) & np.isnan(expected)))


def compare(name: str, result: Out, got: Array) -> None:
    canonical = result.canonical or np.asarray
    got, expected = canonical(got), canonical(result.expected)
    with np.errstate(all="ignore"):
        wrong = np.argwhere(wrong_elements(result, got, expected))
    if len(wrong):
        first = tuple(wrong[0].tolist())
        rows = f" in {', '.join(result.rows[i] for i in np.unique(wrong[:, 0]))}" if result.rows else ""
        raise Failure(f"{name}: {len(wrong)} of {got.size} wrong{rows}; {list(first)} is {got[first]}, not {expected[first]}")


def check_buffers(launch: Launch, folder: Path) -> None:
    for index, arg in enumerate(launch.args):
        if (before := contents(arg)) is not None:
            got = np.load(folder / f"arg{index}.npy").view(before.dtype).reshape(before.shape)
            if isinstance(result := getattr(arg, "buffer", arg), Out):
                compare(f"arg{index}", result, got)
            elif got.tobytes() != before.tobytes():
                raise Failure(f"arg{index} is an input, but was changed")


def execute(launch: Launch, kernel: list[object], arguments: list[str], folder: Path) -> None:
    (results := folder / "out").mkdir(exist_ok=True)
    where = ["--grid", ",".join(map(str, launch.grid)), "--device", DEVICE, "--out", results]
    done = dotptx("run", *kernel, *where, "--", *arguments, status=int(bool(launch.fault)), script=folder / "run.sh")
    if launch.fault:
        if launch.fault not in done.stderr:
            raise Failure(f"the fault does not mention {launch.fault!r}: {done.stderr.strip()}")
        return
    if done.stderr:
        raise Failure(f"success was not silent: {done.stderr.strip()}")
    got, expected = (sorted(line.replace(" ", "") for line in lines) for lines in (done.stdout.splitlines(), launch.prints))
    if got != expected:
        raise Failure(f"printed {len(got)} lines, {got[:2]}..., not {len(expected)}, {expected[:2]}...")
    check_buffers(launch, results)


def check(launch: Launch, ttir: str, arch: int | str, folder: Path, *flags: object, assemble: bool = False) -> None:
    """Raises Failure unless dotptx's kernel is right and, if asked, ptxas accepts it with no repair or warning."""
    (path := folder / "kernel.ttir").write_text(ttir)
    kernel = [path, *compile_options(launch, arch), "--no-cache", *flags]
    execute(launch, kernel, write_arguments(launch, folder), folder)
    if assemble:
        done = dotptx("compile", *kernel, "--emit", "cubin", "-o", folder / "kernel.cubin", "--metadata", "-")
        if notices := json.loads(done.stdout)["ptxas"]["notices"]:
            raise Failure(f"ptxas says: {notices[0]}")


def check_peer(launch: Launch, cc: int, folder: Path) -> None:
    """The same with Triton's PTX, which tests the reference and the emulator."""
    import frontend

    try:
        ptx, shared_bytes, hidden = frontend.peer_ptx(launch, cc)
        arguments = write_arguments(launch, folder, lambda arg: frontend.peer_descriptor_words(arg, ptx))
    except Exception as error:
        raise Failure(f"Triton cannot compile it: {str(error)[-200:]}") from error
    (path := folder / "kernel.ptx").write_text(ptx)
    execute(launch, [path, "--arch", cc, "--shared-bytes", shared_bytes], arguments + hidden, folder)
