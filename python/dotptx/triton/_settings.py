"""What the plug-in is asked to do, by `enable` or by the environment."""

from __future__ import annotations

import ctypes
import dataclasses
import os
from dataclasses import dataclass
from typing import Any

from .. import _library as c
from .._compile import Strict, check_strict
from .._errors import NoDevice
from .._targets import Arch, Target, card, named_card, target

VARIABLE = "DOTPTX_TRITON"
_DEFAULT_ARCH = 90
COMPILERS = ("dotptx", "triton")
_TRUTH = {"1": True, "true": True, "on": True, "yes": True, "0": False, "false": False, "off": False, "no": False, "": False}


class FallbackWarning(UserWarning):
    """Triton has compiled a kernel that dotptx could not."""


@dataclass(frozen=True)
class Settings:
    """The arguments of `enable`, with the device decided."""

    arch: Target | None  # None on a GPU, where each device then has its own.
    device: str  # "gpu" or "emulator"
    compiler: str = "dotptx"
    fallback: bool = False
    strict: Strict = False
    checks: bool = True
    waive: str = ""
    max_steps: int = 0
    multiprocessors: int = 0  # 0 for those of the card.
    fake_cuda: bool = False
    check_empty: bool = False
    check_slices: bool = False
    profile: bool = False
    card: str = ""  # If `arch` named one.
    tune_best: int = 0

    @property
    def emulated(self) -> Target | None:
        """The GPU that the emulator stands in for, if it does."""
        return self.arch if self.device == "emulator" else None

    def __str__(self) -> str:
        """As DOTPTX_TRITON would say it."""
        values = ((field.name, getattr(self, field.name), field.default) for field in dataclasses.fields(self))
        return ",".join(f"{name}={value}" for name, value, default in values if value not in (None, default))


def _surely_has_gpu() -> bool:
    """Does not start the driver, after which a forked child could not use it."""
    if not os.path.exists("/dev/nvidiactl") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def _require_gpu(wanted: Target | None) -> None:
    if wanted is None and _surely_has_gpu():
        return
    there = target("native")
    if wanted and wanted.compute_capability != there.compute_capability:
        raise NoDevice(f"the GPU is an {there}, not an {wanted}")


def choose_settings(arch: Arch | None = None, device: str = "auto", *, trust_gpu: bool = False, **others: Any) -> Settings:
    """With `trust_gpu`, device="gpu" is not checked: a worker that only compiles needs none."""
    c.choose("device", device, c.DEVICES)
    c.choose("compiler", others.get("compiler", "dotptx"), COMPILERS)
    check_strict(others.get("strict", False))
    for name in ("multiprocessors", "tune_best"):
        c.count(name, others.get(name, 0), least=0)
    if not others.get("checks", True) and (others.get("check_empty") or others.get("check_slices")):
        raise ValueError("check_empty and check_slices are among the checks, which checks=False turns off")
    others["waive"] = (others.get("waive") or "").replace(",", "+")  # In the variable, a comma ends the setting.
    arch = (others.get("card") or None) if arch is None else arch
    wanted = None if arch is None else target(arch)
    if wanted and (named := card(others["card"]) if others.get("card") else named_card(arch or "")):
        if named.target.compute_capability != wanted.compute_capability:
            raise ValueError(f"the {named} is an {named.target}, not an {wanted}")
        others["card"] = named.name
    if device != "emulator":
        try:
            if not (trust_gpu and device == "gpu"):
                _require_gpu(wanted)
            return Settings(wanted, "gpu", **others)
        except NoDevice:
            if device == "gpu":
                raise
    return Settings(wanted or target(_DEFAULT_ARCH), "emulator", **others)


def _read_value(name: str, given: str, default: object) -> object:
    if not isinstance(default, int) or (name, given) == ("strict", "all"):
        return given
    try:
        return _TRUTH[given.lower()] if isinstance(default, bool) else int(given)
    except (KeyError, ValueError):
        wanted = "1 or 0" if isinstance(default, bool) else "a number"
        wanted = f"all, {wanted}" if name == "strict" else wanted
        raise ValueError(f"{name} in {VARIABLE} must be {wanted}, not {given!r}") from None


def read_variable(value: str) -> dict[str, Any] | None:
    """The keywords that "1", "sm_100" or "arch=100,fallback=1" stand for; None for "0"."""
    if (on := _TRUTH.get(value.strip().lower())) is not None:
        return {} if on else None
    defaults = {field.name: field.default for field in dataclasses.fields(Settings)}
    keywords: dict[str, Any] = {}
    for item in value.split(","):
        name, equals, given = (part.strip() for part in item.partition("="))
        if not equals:
            name, given = (name, "1") if name in defaults else ("device" if name in c.DEVICES else "arch", name)
        if name not in defaults:
            raise ValueError(f"{VARIABLE} has no setting {name!r}, only {', '.join(defaults)}")
        keywords[name] = _read_value(name, given, defaults[name])
    return keywords
