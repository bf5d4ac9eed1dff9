"""All that differs between the releases of Triton. Supporting another takes a row here."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Release:
    # The attributes of a host descriptor that follow its base, shape and strides where there is no tensor map.
    descriptor_flags: tuple[str, ...]
    ptxas_flags: tuple[str, ...] = ()  # With which the release works round a fault in the ptxas that it ships.


_SINCE_3_7 = Release(descriptor_flags=("padding", "round_f32_to_tf32"), ptxas_flags=("--regAllocOptLevel=2",))
_RELEASES = {"3.6": Release(descriptor_flags=("padding",)), "3.7": _SINCE_3_7, "3.8": _SINCE_3_7, "3.9": _SINCE_3_7}
SUPPORTED_RELEASES = tuple(_RELEASES)
TRY_NEWER = "DOTPTX_TRY_NEWER_TRITON"


class UnsupportedTriton(ImportError, RuntimeError):
    """Triton is missing, or of a release that dotptx does not know."""


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def current_release() -> Release:
    supported = f"dotptx supports Triton {', '.join(SUPPORTED_RELEASES[:-1])} and {SUPPORTED_RELEASES[-1]}"
    advice = f"pip install 'triton=={SUPPORTED_RELEASES[-1]}.*'"
    try:
        import triton
    except ImportError as problem:
        raise UnsupportedTriton(f"{supported}, but cannot import any ({problem}); try {advice}") from problem
    version = str(getattr(triton, "__version__", "of no known version"))
    if release := _RELEASES.get(".".join(version.split(".")[:2])):
        return release
    newest = SUPPORTED_RELEASES[-1]
    if _numbers(version) > _numbers(newest):
        if os.environ.get(TRY_NEWER, "").lower() in ("1", "true", "on", "yes"):
            return _RELEASES[newest]
        advice += f", or set {TRY_NEWER}=1 to have it treated as {newest}, which is untested"
    raise UnsupportedTriton(f"{supported}, but this is Triton {version}; try {advice}")


def descriptor_flags(descriptor: Any) -> list[bool]:
    return [getattr(descriptor, name) in (True, "nan") for name in current_release().descriptor_flags]


def rounds_to_tf32(descriptor: Any) -> bool:
    """A descriptor can ask for this from 3.7 on."""
    return bool(getattr(descriptor, "round_f32_to_tf32", False))


def least_shared_bytes(options: Any) -> int:
    """A launch can ask for more than it needs from 3.9 on, to limit how many blocks share an SM."""
    return getattr(options, "min_shared_mem", None) or 0


def steals_work(options: Any) -> bool:
    """A launch can ask for cluster launch control from 3.9 on."""
    return bool(getattr(options, "clc", False))


def forget_module(compiled: Any) -> None:
    """From 3.8 on, a dying kernel unloads its module through whichever driver is active by then. A launch loads it anew."""
    compiled.module = compiled._run = None
    vars(compiled).pop("run", None)
