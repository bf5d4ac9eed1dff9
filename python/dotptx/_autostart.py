"""Turns the plug-in on as soon as a program has imported Triton. dotptx.pth runs this when DOTPTX_TRITON is set.

With `fake_cuda` PyTorch is enough, since a program says "cuda" long before `torch.compile` imports Triton for it.
"""

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .triton import enable_from_environment
from .triton._settings import VARIABLE, read_variable


def _fakes_cuda() -> bool:
    return bool((read_variable(os.environ.get(VARIABLE, "")) or {}).get("fake_cuda"))


class _Watcher:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "triton" and not (name == "torch" and _fakes_cuda()):
            return None
        # It stays until Triton is really imported, since many libraries first only ask whether it exists.
        sys.meta_path.remove(self)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, self)
        if spec and spec.loader:
            self._follow(spec.loader)
        return spec

    def _follow(self, loader: Any) -> None:
        execute = loader.exec_module

        def execute_and_enable(module: ModuleType) -> None:
            execute(module)
            if self in sys.meta_path:
                sys.meta_path.remove(self)
                enable_from_environment()

        loader.exec_module = execute_and_enable


sys.meta_path.insert(0, _Watcher())
