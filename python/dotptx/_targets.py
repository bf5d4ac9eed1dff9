"""The GPUs that dotptx knows."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from . import _library as c


@dataclass(frozen=True)
class Target:
    """A row of `dotptx targets`."""

    name: str
    products: str
    compute_capability: int
    versions: tuple[int, ...]  # Of MMA, best first.
    shared_bytes: int
    tmem_columns: int
    min_ptx_version: int  # Times ten.
    is_default: bool  # What the bare capability means.
    has_tma: bool = False
    reserved_shared_bytes: int = 0  # What the driver keeps for each block.
    max_warps_per_sm: int = 0

    def __str__(self) -> str:
        return self.name


Arch = int | float | str | Target | tuple[int, int]


def read_target(row: Any) -> Target:
    return c.to_record(Target, row, versions=tuple(row.versions[: row.version_count]))


def targets() -> list[Target]:
    """Every target, oldest first."""
    return [read_target(row) for row in c.items(c.library().dotptx_target_at)]


def target(arch: Arch) -> Target:
    """Reads 120, "12.0", (12, 0), "sm_120a", "native" and every other spelling that `--arch` takes."""
    spelling = "{}.{}".format(*arch) if isinstance(arch, tuple) else str(arch)
    row = ctypes.POINTER(c.Target)()
    c.check(c.library().dotptx_target_find(c.encode(spelling), ctypes.byref(row)))
    return read_target(row.contents)


def list_targets(arch: Arch | Iterable[Arch]) -> list[Target]:
    """Reads one target, several, or a string with commas between them."""
    spellings: Iterable[Arch]
    match arch:
        case str():
            spellings = map(str.strip, arch.split(","))
        case (int(major), int(minor)) if minor < 10:
            spellings = [(major, minor)]
        case Iterable():
            spellings = arch
        case _:
            spellings = [arch]
    if not (found := list(dict.fromkeys(map(target, spellings)))):
        raise ValueError("arch names no target")
    return found
