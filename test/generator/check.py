"""Compiles, emulates and assembles a kernel in another process, so that a crash or a hang is one more verdict."""

import ctypes
import multiprocessing
import random
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from .arguments import ELEMENTS, SCALARS, contents, is_input, wide_contents
from .ir import Kernel
from .library import PATH, Error, Library

TIME_LIMIT_S = 300
M_PERTURB = -6  # Has glibc spoil freed memory, which shows handles to ops that MLIR has erased.
# By the best version of MMA that they have.
GENERATIONS = {1: ["sm_70"], 2: ["sm_75", "sm_80", "sm_80", "sm_86", "sm_89", "sm_120a", "sm_120a", "sm_121a"], 3: ["sm_90a"],
               5: ["sm_100a", "sm_100a", "sm_103a", "sm_110a"]}  # fmt: skip


def targets_of(seed: int) -> list[str]:
    pick = random.Random(seed)
    return [pick.choice(targets) for targets in GENERATIONS.values()]


def has_clusters(target: str) -> bool:
    return int(target.removeprefix("sm_").rstrip("af")) >= 90


@dataclass(frozen=True)
class Verdict:
    kind: str  # "right", "wrong", "crash", "hang", or a kind of error.
    message: str = ""

    @property
    def is_failure(self) -> bool:
        return self.kind not in ("right", "does not fit")


def serve(library: Library, connection: Connection, other_end: Connection) -> None:
    other_end.close()
    ctypes.CDLL(None).mallopt(M_PERTURB, 165)
    while True:
        try:
            text, target, settings, names, assembles = connection.recv()
        except EOFError:
            return
        arguments = {name: SCALARS[name] if name in SCALARS else contents(name).copy() for name in names}
        try:
            library.compile_and_run(text, target, settings, arguments, assembles)
        except Error as error:
            connection.send(Verdict(error.kind, error.message))
            continue
        connection.send({name: changes(name, array) for name, array in arguments.items() if name not in SCALARS})


def changes(name: str, array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places that differ from what the buffer held at first, and their values."""
    bits = f"u{array.itemsize}"
    places = np.flatnonzero(array.view(bits) != contents(name).view(bits))
    return places, array[places]


def compare(changed: dict[str, tuple[np.ndarray, np.ndarray]], expected: dict[str, np.ndarray]) -> Verdict:
    for name, (places, values) in changed.items():
        if is_input(name) and not len(places):
            continue
        got, right = wide_contents(name).copy(), expected[name]
        got[places] = values
        if len(wrong := np.flatnonzero(got != right)):
            first = wrong[0]
            return Verdict("wrong", f"{len(wrong)} in {name}; [{first - ELEMENTS // 2}] is {got[first]}, not {right[first]}")
    return Verdict("right")


class Checker:
    def __init__(self, path: Path = PATH) -> None:
        self.library = Library(path)
        self.start()

    def start(self) -> None:
        context = multiprocessing.get_context("fork")
        self.connection, other_end = context.Pipe()
        self.process = context.Process(target=serve, args=(self.library, other_end, self.connection), daemon=True)
        self.process.start()
        other_end.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()

    def check(self, kernel: Kernel, expected: dict[str, np.ndarray], target: str, assembles: bool = True) -> Verdict:
        settings = kernel.settings | ({} if has_clusters(target) else {"ctas": "1"})
        try:
            self.connection.send((str(kernel), target, settings, [p.name for p in kernel.parameters()], assembles))
            if self.connection.poll(TIME_LIMIT_S):
                answer = self.connection.recv()
                return answer if isinstance(answer, Verdict) else compare(answer, expected)
            verdict = Verdict("hang", f"no answer in {TIME_LIMIT_S} s")
        except (EOFError, ConnectionError):
            self.process.join()
            verdict = Verdict("crash", f"exit code {self.process.exitcode}")
        self.stop()
        self.start()
        return verdict
