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


@dataclass(frozen=True)
class Card:
    """A row of `dotptx cards`. Rates of memory are those that kernels reach, and latencies are in cycles."""

    name: str
    target: Target
    is_default: bool  # What the bare target means.
    multiprocessors: int
    mhz: float
    loaded_mhz: float  # With busy tensor cores.
    f16_tflops: float
    dram_gb_per_s: float
    l2_gb_per_s: float
    l2_bytes: int
    l2_latency: float
    dram_latency: float
    launch_microseconds: float
    sources: str
    trust: str

    def __str__(self) -> str:
        return self.name


Arch = int | float | str | Target | Card | tuple[int, int]


def read_target(row: Any) -> Target:
    return c.to_record(Target, row, versions=tuple(row.versions[: row.version_count]))


def targets() -> list[Target]:
    """Every target, oldest first."""
    return [read_target(row) for row in c.items(c.library().dotptx_target_at)]


def _spelling(arch: Arch) -> bytes | None:
    return c.encode("{}.{}".format(*arch) if isinstance(arch, tuple) else str(arch))


def _read_card(row: Any) -> Card:
    return c.to_record(Card, row, target=read_target(row.target.contents))


def cards() -> list[Card]:
    """Every product that time can be estimated for."""
    return [_read_card(row) for row in c.items(c.library().dotptx_card_at)]


def card(gpu: Arch) -> Card:
    """Reads a card's name, such as "H100", or any spelling of a target, which stands for its commonest card."""
    row = ctypes.POINTER(c.Card)()
    c.check(c.library().dotptx_card_find(_spelling(gpu), ctypes.byref(row)))
    return _read_card(row.contents)


def named_card(arch: Arch) -> Card | None:
    """None if it is a target that is named."""
    return next((card for card in cards() if card.name.lower() == str(arch).lower()), None)


def target(arch: Arch) -> Target:
    """Reads 120, "12.0", (12, 0), "sm_120a", "native" and every other spelling that `--arch` takes."""
    row = ctypes.POINTER(c.Target)()
    c.check(c.library().dotptx_target_find(_spelling(arch), ctypes.byref(row)))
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
