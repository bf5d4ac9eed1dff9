"""The exceptions, each of which shows the line of source that it is about."""

import linecache
import re

_PLACE = r"(?P<file>[^\n]+?):(?P<line>\d+):(?P<column>\d+)"


class Error(Exception):
    """Anything that the library refuses. `filename`, `lineno` and `column` are None where there is no place."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)
        self.message = message
        place = re.match(rf"{_PLACE}: error: ", message)
        self.filename: str | None = place["file"] if place else None
        self.lineno: int | None = int(place["line"]) if place else None
        self.column: int | None = int(place["column"]) if place else None

    def __str__(self) -> str:
        source = linecache.getline(self.filename, self.lineno).strip() if self.filename and self.lineno else ""
        first, newline, rest = self.message.partition("\n")
        return f"{first}\n    {source}{newline}{rest}" if source else self.message

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.message,)


class CompileError(Error):
    """The kernel or an option is invalid, or is something that dotptx cannot do."""


class DoesNotFit(CompileError):
    """The kernel needs more of a resource than the target has."""


class ToolchainError(Error):
    """One of NVIDIA's programs or files is missing, or failed."""


class NoDevice(Error):
    """There is no GPU, or none that runs the kernel."""


class Fault(Error):
    """The kernel did something illegal as it ran."""


# Tracebacks and pickles then have the names by which programs know them.
for _kind in (Error, CompileError, DoesNotFit, ToolchainError, NoDevice, Fault):
    _kind.__module__ = "dotptx"


def fault_at_source(message: str) -> str:
    """The emulator leads with the line of PTX. This leads with the line that it was compiled from, if it names one."""
    first, _, notes = message.partition("\n")
    origin = re.search(rf", from {_PLACE}$", notes.partition("\n")[0])
    _, _, what = first.partition(": error: ")
    return f"{origin['file']}:{origin['line']}:{origin['column']}: error: {what}\n{notes}" if origin and what else message
