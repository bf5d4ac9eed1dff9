"""Compiles for an estimate, whatever the plug-in's settings are, and runs ptxas only when asked.

Triton's own `compile` would take the back end that is installed, and always goes on to a cubin.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from triton._C.libtriton import get_cache_invalidating_env_vars, ir
from triton.backends.compiler import GPUTarget
from triton.runtime.cache import get_cache_key, get_cache_manager
from triton.runtime.driver import driver

from ..._compile import Kernel
from ..._targets import Target
from .._ahead import Work, keeping
from .._backend import WARP_SIZE, Backend, backend_with
from .._driver import Emulator
from .._errors import OutOfResources
from .._launcher import load_kernel
from .._patching import replaced
from .._settings import Settings

_FILE = "dotptx-draft.json"  # In Triton's cache. It holds code and what ptxas said of it, and no time.
_MOST_IN_MEMORY = 256
_FEW_REGISTERS = 32  # So few limit no kernel's occupancy.
_driver_lock = threading.RLock()


@functools.cache
def backend_for(settings: Settings, capability: int) -> Backend:
    return backend_with(settings)(GPUTarget("cuda", capability, WARP_SIZE))


class _DriverOfThisThread:
    """Other threads go on launching through the driver that they had."""

    def __init__(self, own: Any, others: Any) -> None:
        self._own, self._others, self._thread = own, others, threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own if threading.get_ident() == self._thread else self._others or driver.default, name)


@contextlib.contextmanager
def seeming_to_be(target: Target, card_name: str) -> Iterator[None]:
    """A kernel, its heuristics and its grid can ask the driver about the GPU."""
    with _driver_lock, replaced(driver, "_active", _DriverOfThisThread(Emulator(target, card_name), driver._active)):
        yield


class Draft:
    """One specialisation of a kernel. `translate`, `compile` and `assemble` go in that order, and each does its work once."""

    def __init__(self, key: str, source: Any, options: Any, backend: Backend) -> None:
        self.source, self._options, self._backend = source, options, backend
        self._cache, self._lock = get_cache_manager(key), threading.Lock()
        self._stages: dict[str, Any] = {}
        backend.add_stages(self._stages, options, source.language)
        self._module: Any = None
        self._refusal: Exception | None = None
        self._fields: dict[str, Any] = {"hash": key, "target": backend.target, **vars(options)}
        self.work: Work = {}
        self.family = f"{source.hash()} {vars(options) | {'num_stages': 0}}"  # The front end does not read `num_stages`.
        if path := self._cache.get_file(_FILE):
            self._fields = json.loads(Path(path).read_text())

    @property
    def metadata(self) -> Any:
        return SimpleNamespace(**self._fields)

    @property
    def is_assembled(self) -> bool:
        return "dotptx_registers" in self._fields

    @property
    def usage(self) -> dict[str, int]:
        """Until ptxas has spoken, the best that it could say."""
        registers, (stores, loads) = (
            self._fields.get("dotptx_registers", _FEW_REGISTERS),
            self._fields.get("dotptx_spills", (0, 0)),
        )
        return {"registers": registers, "spill_store_bytes": stores, "spill_load_bytes": loads}

    def translate(self, modules: dict[str, Any]) -> None:
        """Triton's front end, which holds Python's lock and may ask about this thread's GPU.

        dotptx leaves a module as it is, so the drafts of a family share the one in `modules`.
        """
        if "dotptx_ptx" in self._fields or self._module is not None or self._refusal:
            return
        backend, options = self._backend, self._options
        if (module := modules.get(self.family)) is None:
            context = ir.context()
            ir.load_dialects(context)
            backend.load_dialects(context)
            codegen = backend.get_codegen_implementation(options)
            module = self.source.make_ir(backend.target, options, codegen, backend.get_module_map(), context)
            if "ttir" in self._stages:
                module = self._stages["ttir"](module, self._fields)
                if backend.settings.compiler == "dotptx" and not backend.settings.fallback:
                    modules[self.family] = module
        self._module = module

    def compile(self) -> None:
        with self._lock, keeping(self.work):
            if self._refusal:
                raise self._refusal.with_traceback(None)
            if "dotptx_ptx" not in self._fields:
                code, self._module = self._module, None  # Triton's own stages change it.
                try:
                    for name in ("ttgir", "llir", "ptx"):
                        code = self._stages[name](code, self._fields)
                except Exception as error:
                    self._refusal = error
                    raise
                self._fields["dotptx_ptx"] = str(code)
                self._save()
        self._check_fit()

    def assemble(self) -> None:
        with self._lock, keeping(self.work):
            if not self.is_assembled:
                binary = self._backend.assemble(
                    self._fields["dotptx_ptx"], self._fields, self._options, self._backend.target.arch
                )
                self._fields["dotptx_registers"] = binary.usage[self._fields["name"]].registers
                self._save()

    def _check_fit(self) -> None:
        """Triton's compiler leaves this to the launch."""
        target, fields = self._backend.choose_target(self._backend.target.arch), self._fields
        for needed, limit, what in (
            (fields["shared"], target.shared_bytes, "bytes of shared memory"),
            (fields.get("tmem_size") or 0, target.tmem_columns, "columns of tensor memory"),
        ):
            if needed > limit:
                raise OutOfResources(f"{fields['name']} needs {needed} {what}, and {target} has {limit}")

    def _save(self) -> None:
        self._cache.put(json.dumps(self._fields, default=vars), _FILE, binary=False)

    @functools.cached_property
    def kernel(self) -> Kernel:
        return load_kernel(self._fields["dotptx_ptx"], self.metadata, f"{self._fields['name']}.ptx")


_recent: dict[str, Draft] = {}
_recent_lock = threading.Lock()


def draft_of(source: Any, options: Any, backend: Backend) -> Draft:
    whole = get_cache_key(source, backend, options, get_cache_invalidating_env_vars())
    key = hashlib.sha256(f"{whole}-draft".encode()).hexdigest()
    with _recent_lock:
        draft = _recent[key] = _recent.pop(key) if key in _recent else Draft(key, source, options, backend)
        if len(_recent) > _MOST_IN_MEMORY:
            del _recent[next(iter(_recent))]
    return draft
