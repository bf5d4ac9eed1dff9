"""The kernels of test/kernels, as Triton 3.6 wrote their TTIR."""

import fnmatch
import importlib
import sys

from measure import ROOT, Kernel


def stored_kernels(pattern: str) -> list[Kernel]:
    sys.path.insert(0, str(ROOT / "test/kernels"))
    cases, fixtures = importlib.import_module("cases").CASES, importlib.import_module("fixtures")
    launches = {name: cases[name].build() for name in fnmatch.filter(cases, pattern) if "3.6" in cases[name].releases}
    return [Kernel(name, fixtures.ttir(cases[name], it, "3.6"), it.warps, it.stages) for name, it in launches.items()]
