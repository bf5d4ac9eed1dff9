"""Lets the kernel modules of vLLM and SGLang be imported without the servers around them.

Of those two packages, a module is loaded if it defines a Triton kernel or is named in LOADED. Any other is a stub, whose
every name is false, does nothing, and as a decorator changes nothing. ANSWERS has what must say more than that.
"""

import importlib.abc
import importlib.machinery
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.language.extra import libdevice

SERVERS = ("vllm", "sglang")
LOADED = re.compile(
    r"vllm\.(envs|utils\.math_utils|triton_utils\.\w+|model_executor\.layers\.mamba\.ops\.\w+|lora\.ops\.triton_ops\.utils"
    r"|model_executor\.(warmup\.jit_warmup\w*|determinism\.\w+)|scalar_type)"
    r"|sglang\.(srt\.environ|kernels\.arch(\.\w+)?|kernels\.ops\.attention\.score_mod)"
)
QUESTION = re.compile(r"(^|_)(is|has|use|supports?|supported|enabled|on)(_|$)")


class StubType(type):
    """A class, so that it can also be a base or an annotation."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(cls, name, stub(name))
        return getattr(cls, name)

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        if cls.__module__ != __name__:
            return super().__call__(*args, **keywords)
        if QUESTION.search(cls.__name__):
            return False
        is_decorating = len(args) == 1 and callable(args[0]) and not isinstance(args[0], StubType)
        return args[0] if is_decorating else cls

    def __getitem__(cls, key: object) -> Any:
        return cls

    def __iter__(cls) -> Iterator[Any]:
        return iter(())

    def __bool__(cls) -> bool:
        return False


def stub(name: str) -> Any:
    return StubType(name, (), {"__module__": __name__})


def capability() -> int:
    major, minor = torch.cuda.get_device_capability()
    return int(10 * major + minor)


def multiprocessors(*_: object) -> int:
    return int(torch.cuda.get_device_properties(0).multi_processor_count)


def as_number(version: int | tuple[int, int]) -> int:
    return 10 * version[0] + version[1] if isinstance(version, tuple) else version


def platform() -> Any:
    facts = stub("current_platform")
    facts.is_cuda = facts.is_cuda_alike = lambda: True
    facts.device_type = facts.device_name = "cuda"
    facts.has_device_capability = lambda version, *_: capability() >= as_number(version)
    facts.is_device_capability = lambda version, *_: capability() == as_number(version)
    facts.is_device_capability_family = lambda version, *_: capability() // 10 == version // 10
    facts.get_device_name = lambda *_: torch.cuda.get_device_name()
    facts.fp8_dtype = lambda: torch.float8_e4m3fn
    facts.num_compute_units = multiprocessors
    return facts


ANSWERS: dict[str, Any] = {
    "triton": triton,
    "tl": tl,
    "tldevice": libdevice,
    "gluon": gluon,
    "gl": gluon.language,
    "HAS_TRITON": True,
    "LOG2E": 1.4426950408889634,
    "LOGE2": 0.6931471805599453,
    "PAD_SLOT_ID": -1,
    "NULL_BLOCK_ID": 0,
    "current_platform": platform(),
    "KVQuantMode": SimpleNamespace(NONE=0, FP8_PER_TENSOR=1, INT8_PER_TOKEN_HEAD=2, FP8_PER_TOKEN_HEAD=3, INT4_PER_TOKEN_HEAD=4),
    "PlatformInfo": SimpleNamespace(detect=lambda: SimpleNamespace(is_cuda=True)),
    "is_cuda": lambda: True,
    "is_quantized_kv_cache": lambda kind: kind.startswith("fp8"),
    "get_fp8_min_max": lambda: (-448.0, 448.0),
    "get_device_name": lambda *_: torch.cuda.get_device_name(),
    "get_device_capability": lambda *_: torch.cuda.get_device_capability(),
    "get_max_shared_memory_bytes": lambda *_: torch.cuda.get_device_properties(0).shared_memory_per_block_optin,
    "get_device_core_count": multiprocessors,
    "num_compute_units": multiprocessors,
    "next_power_of_2": triton.next_power_of_2,
    "ceil_div": triton.cdiv,
}


class StubModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ANSWERS:
            return ANSWERS[name]
        if any((Path(folder) / f"{name}.py").exists() for folder in self.__path__):
            return importlib.import_module(f"{self.__name__}.{name}")
        setattr(self, name, stub(name))
        return getattr(self, name)


def is_asked_for_by_a_server() -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in (__name__, "importlib"):
        frame = frame.f_back
    return bool(frame and frame.f_globals.get("__name__", "").startswith(SERVERS))


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        real = importlib.machinery.PathFinder.find_spec(name, path)
        if name.partition(".")[0] not in SERVERS:
            if real or name in sys.builtin_module_names or not is_asked_for_by_a_server():
                return None
        elif real and real.origin and (LOADED.fullmatch(name) or "@triton.jit" in Path(real.origin).read_text()):
            return None
        spec = importlib.machinery.ModuleSpec(name, self)
        spec.submodule_search_locations = list(real and real.submodule_search_locations or [])
        return spec

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return StubModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def install() -> None:
    sys.meta_path.insert(0, Finder())
    torch.ops.vllm = stub("vllm")  # Its modules look up the operators that they have just registered.
