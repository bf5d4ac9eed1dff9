"""What the benchmark asks of each library: calls of its own entry points, at the sizes of well-known models."""

import importlib

from .common import WORKLOADS, Workload


def all_workloads() -> dict[str, Workload]:
    for module in ("attention", "experts", "recurrent", "sampling", "training", "inductor"):
        importlib.import_module(f"{__name__}.{module}")
    return WORKLOADS
