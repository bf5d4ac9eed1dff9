"""Compiles, emulates and assembles a kernel in another process, so that a crash or a hang is one more verdict."""

import ctypes
import multiprocessing
import os
import random
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from .arguments import POINTERS, SCALARS, TABLE_ENTRIES, TABLE_STEP, TABLES, buffers_of, contents, is_input, wide_contents
from .ir import Kernel
from .library import PATH, Argument, Error, Library, View

os.environ["DOTPTX_VALIDATE"] = "1"

TIME_LIMIT_S = 300
SCHEDULES = ["late", "early", "mixed"]  # Every kernel runs under the first two, and under that of its settings.
M_PERTURB = -6  # Has glibc spoil freed memory, which shows handles to ops that MLIR has erased.
# By the best version of MMA that they have.
GENERATIONS = {1: ["sm_70"], 2: ["sm_75", "sm_80", "sm_80", "sm_86", "sm_89", "sm_120a", "sm_120a", "sm_121a"], 3: ["sm_90a"],
               5: ["sm_100a", "sm_100a", "sm_103a", "sm_107a", "sm_110a"]}  # fmt: skip


def targets_of(seed: int) -> list[str]:
    pick = random.Random(seed)
    return [pick.choice(targets) for targets in GENERATIONS.values()]


def has_clusters(target: str) -> bool:
    return int(target.removeprefix("sm_").rstrip("af")) >= 90


@dataclass(frozen=True)
class Verdict:
    kind: str  # "right", "wrong", "crash", "hang", "refused", or a kind of error.
    message: str = ""

    @property
    def is_failure(self) -> bool:
        return self.kind not in ("right", "does not fit")


Changes = dict[str, tuple[np.ndarray, np.ndarray]]  # For each buffer, the places that a launch has changed, and their values.


def fresh(name: str) -> np.ndarray:
    """A buffer's first contents, aligned as a GPU's allocation is."""
    first = contents(name)
    room = np.empty(first.nbytes + 256, np.uint8)
    array = room[-room.ctypes.data % 256 :][: first.nbytes].view(first.dtype)
    array[:] = first
    return array


def run_once(library: Library, module: ctypes.c_void_p, settings: dict[str, str], names: list[str]) -> Changes:
    buffers = {name: fresh(name) for name in buffers_of(names)}

    def pointer(name: str) -> View:
        buffer, start = POINTERS[name]
        return View(buffer, buffers[buffer], start)

    def argument(name: str) -> Argument:
        if name not in TABLES:
            return SCALARS[name] if name in SCALARS else pointer(name)
        _, array, start = pointer(TABLES[name])
        return View(name, array.ctypes.data + (start + TABLE_STEP * np.arange(TABLE_ENTRIES)) * array.itemsize, 0)

    library.run(module, settings, {name: argument(name) for name in names}, [pointer(TABLES[n]) for n in names if n in TABLES])
    return {name: changes(name, array) for name, array in buffers.items()}


def serve(library: Library, connection: Connection, other_end: Connection) -> None:
    other_end.close()
    ctypes.CDLL(None).mallopt(M_PERTURB, 165)
    while True:
        try:
            text, target, settings, names, assembles = connection.recv()
        except EOFError:
            return
        runs = {}
        try:
            with library.compiled(text, target, settings, assembles) as module:
                for schedule in sorted({0, 1, int(settings["schedule"])}):
                    runs[SCHEDULES[schedule]] = run_once(library, module, settings | {"schedule": str(schedule)}, names)
            connection.send(runs)
        except Error as error:
            connection.send(Verdict(error.kind, error.message))


def changes(name: str, array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bits = f"u{array.itemsize}"
    places = np.flatnonzero(array.view(bits) != contents(name).view(bits))
    return places, array[places]


def difference(changed: Changes, expected: dict[str, np.ndarray]) -> str | None:
    for name, (places, values) in changed.items():
        if is_input(name) and not len(places):
            continue
        got, right = wide_contents(name).copy(), expected[name]
        got[places] = values
        if len(wrong := np.flatnonzero(got != right)):
            first = wrong[0]
            return f"{len(wrong)} in {name}; [{first - POINTERS[name][1]}] is {got[first]}, not {right[first]}"
    return None


def judge(answer: Verdict | dict[str, Changes], expected: dict[str, np.ndarray], must_fit: bool) -> Verdict:
    if isinstance(answer, Verdict):
        return Verdict("refused", answer.message) if must_fit and answer.kind == "does not fit" else answer
    for schedule, changed in answer.items():
        if found := difference(changed, expected):
            return Verdict("wrong", f"{found}, with {schedule} completion")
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
        names = [parameter.name for parameter in kernel.parameters()]
        if promised := settings.pop("distinct", None):  # Shrinking may have taken some of them away.
            settings["distinct"] = ",".join(str(number) for number, name in enumerate(names) if name in promised.split(","))
        try:
            self.connection.send((str(kernel), target, settings, names, assembles))
            if self.connection.poll(TIME_LIMIT_S):
                return judge(self.connection.recv(), expected, "must_fit" in settings)
            verdict = Verdict("hang", f"no answer in {TIME_LIMIT_S} s")
        except (EOFError, ConnectionError):
            self.process.join()
            verdict = Verdict("crash", f"exit code {self.process.exitcode}")
        self.stop()
        self.start()
        return verdict
