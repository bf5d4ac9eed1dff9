"""The cases, one topic a file. Each file holds Triton kernels and the launches that test them."""

import importlib
import pkgutil

from launch import CASES

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")

__all__ = ["CASES"]
