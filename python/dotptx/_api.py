"""The names that the package offers."""

from ._compile import Assembler, Kernel, Note, Options, Param, Usage, compile, compile_fatbin, load_ptx
from ._errors import CompileError, DoesNotFit, Error, Fault, NoDevice, ToolchainError
from ._estimate import Estimate, estimate
from ._explain import Access, Dot, Explanation, Finding, Operand, Rejection, Report, explain
from ._run import Result, TensorMap, run
from ._targets import Card, Target, card, cards, target, targets

__all__ = [
    "Access",
    "Assembler",
    "Card",
    "CompileError",
    "DoesNotFit",
    "Dot",
    "Error",
    "Estimate",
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
    "card",
    "cards",
    "compile",
    "compile_fatbin",
    "estimate",
    "explain",
    "load_ptx",
    "run",
    "target",
    "targets",
]
