"""The names that the package offers."""

from ._compile import Assembler, Kernel, Note, Options, Param, Usage, compile, compile_fatbin, load_ptx
from ._errors import CompileError, DoesNotFit, Error, Fault, NoDevice, ToolchainError
from ._explain import Access, Dot, Explanation, Finding, Operand, Rejection, Report, explain
from ._run import Result, TensorMap, run
from ._targets import Target, target, targets

__all__ = [
    "Access",
    "Assembler",
    "CompileError",
    "DoesNotFit",
    "Dot",
    "Error",
    "Explanation",
    "Fault",
    "Finding",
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
]
