"""dotptx compiles Triton IR for NVIDIA GPUs, and runs it on one or on an emulator.

`dotptx.triton.enable()` puts it under `@triton.jit`. Importing this package loads neither the library, NumPy nor Triton.
PYTEST_DONT_REWRITE: it may be imported before pytest starts.
"""

from . import triton
from ._compile import Assembler, Kernel, Note, Options, Param, Usage, compile, compile_fatbin, load_ptx
from ._errors import CompileError, DoesNotFit, Error, Fault, NoDevice, ToolchainError
from ._explain import Dot, Explanation, Operand, Rejection, Report, explain
from ._library import version
from ._run import Result, TensorMap, run
from ._targets import Target, target, targets

__all__ = [
    "Assembler",
    "CompileError",
    "DoesNotFit",
    "Dot",
    "Error",
    "Explanation",
    "Fault",
    "Kernel",
    "NoDevice",
    "Note",
    "Operand",
    "Options",
    "Param",
    "Rejection",
    "Report",
    "Result",
    "Target",
    "TensorMap",
    "ToolchainError",
    "Usage",
    "compile",
    "compile_fatbin",
    "explain",
    "load_ptx",
    "run",
    "target",
    "targets",
    "triton",
]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return version()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
