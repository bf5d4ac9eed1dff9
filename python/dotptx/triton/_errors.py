"""dotptx's errors as the exceptions that users of Triton catch."""

import os
import re

import triton.compiler.errors
import triton.runtime.errors

from .. import _errors


class CompilationError(_errors.CompileError, triton.compiler.errors.CompilationError):
    """dotptx cannot compile the kernel."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.src, self.node, self.error_message = None, None, message


class OutOfResources(_errors.DoesNotFit, triton.runtime.errors.OutOfResources):
    """The kernel does not fit even with one stage. An autotuner passes over such a configuration."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        figures = re.search(r"needs (\d+) (?:\w+ of )?(\w+ memory|\w+).* has (\d+)", message)
        self.required, self.name, self.limit = (int(figures[1]), figures[2], int(figures[3])) if figures else (0, "registers", 0)

    def __str__(self) -> str:
        """Programs look for Triton's own words."""
        figures = f", Required: {self.required}, Hardware limit: {self.limit}" if self.required else ""
        return f"out of resource: {self.name}{figures}.\n{super().__str__()}"


class PTXASError(_errors.ToolchainError, triton.runtime.errors.PTXASError):
    """The assembler is missing, or refuses the kernel."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.error_message = message


for _kind in (CompilationError, OutOfResources, PTXASError):
    _kind.__module__ = "dotptx.triton"


def _unescape(path: str, base: int, digits: int) -> str:
    """MLIR writes the bytes of a path that are not ASCII in hexadecimal, and PTX has them in octal."""
    escape = re.compile(rb"\\(\\|[0-9A-F]{%d})" % digits)
    return os.fsdecode(
        escape.sub(lambda found: found[1] if found[1] == b"\\" else bytes([int(found[1], base)]), os.fsencode(path))
    )


def _reason(error: _errors.Error) -> str:
    return error.message.split(": error: ", 1)[-1] if error.filename or error.message.startswith("<") else error.message


def for_triton(error: _errors.Error, ir_text: str) -> _errors.Error:
    """An error that has no place in Python is put at the kernel's definition, which is the first location in its IR."""
    kind = OutOfResources if isinstance(error, _errors.DoesNotFit) else CompilationError
    first = re.search(r'loc\("([^"\n]+)":(\d+):(\d+)\)', ir_text)
    if not first or error.filename not in (None, "<ttir>"):
        return kind(error.message)
    return kind(f"{_unescape(first[1], 16, 2)}:{first[2]}:{first[3]}: error: {_reason(error)}")


def from_assembler(error: _errors.Error, ptx: str) -> PTXASError:
    """Follows the line of PTX that the assembler refuses, such as one of inline assembly, back to Python."""
    before = "\n".join(ptx.split("\n")[: error.lineno]) if error.lineno else ""
    places = re.findall(r"\.loc\s+(\d+) ([1-9]\d*) (\d+)", before)[-1:] or re.findall(r"\.loc\s+(\d+) ([1-9]\d*) (\d+)", ptx)[:1]
    for number, line, column in places:
        if file := re.search(rf'\.file\s+{number} "([^"]+)"', ptx):
            return PTXASError(f"{_unescape(file[1], 8, 3)}:{line}:{column}: error: {_reason(error)}")
    return PTXASError(error.message)
