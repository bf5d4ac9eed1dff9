"""Checks that no call in lib/ has two arguments that both add to the IR.

C leaves the order of arguments open, and GCC takes them from the right on x86-64 and from the left on Arm. The ops would
come out in another order there, and so would the PTX.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
ADDS_TO_IR = re.compile(r"mlirBlock(Insert|Append|AddArgument)|mlirOperationMove|deferred$")
NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|"(\\.|[^"\\])*"|'(\\.|[^'\\])*'""", re.DOTALL)
CALL = re.compile(r"\b(\w+)\(")
FUNCTION = re.compile(r"^\w[^;{}()=#]*?\b(\w+)\([^;{}]*\) \{([^\n]+\}$|\n.*?^\})", re.DOTALL | re.MULTILINE)
MACRO = re.compile(r"^#define (\w+)\(((?:\\\n|[^\n])*)", re.MULTILINE)

Name = tuple[Path | None, str]  # What is private to a file has its path.


def read_code(path: Path) -> str:
    return NOT_CODE.sub(lambda found: "\n" * found[0].count("\n"), path.read_text())


def arguments(code: str, start: int) -> Iterator[str]:
    """Of the call whose parenthesis ends at `start`."""
    depth = 0
    for mark in re.compile(r"[(){},]").finditer(code, start):
        depth += (mark[0] in "({") - (mark[0] in ")}")
        if depth < 0 or (depth == 0 and mark[0] == ","):
            yield code[start : mark.start()]
            start = mark.end()
        if depth < 0:
            return


class Program:
    def __init__(self, paths: list[Path]) -> None:
        self.code = {path: read_code(path) for path in paths}
        self.bodies: dict[Name, tuple[Path, str]] = {}
        for path, code in self.code.items():
            for found in [*FUNCTION.finditer(code), *MACRO.finditer(code)]:
                is_private = path.suffix == ".c" and found[0].startswith(("static", "#"))
                self.bodies[path if is_private else None, found[1]] = path, found[2]
        self.adders: set[Name] = set()
        while more := {name for name, body in self.bodies.items() if name not in self.adders and self.adds(*body)}:
            self.adders |= more

    def adds(self, path: Path, code: str) -> bool:
        names = ((path if (path, name) in self.bodies else None, name) for name in CALL.findall(code))
        return any(name in self.adders or ADDS_TO_IR.match(name[1]) for name in names)

    def errors(self) -> Iterator[str]:
        for path, code in self.code.items():
            for call in CALL.finditer(code):
                # A macro in capitals makes a list of its arguments, and both machines fill lists in order.
                if not call[1].isupper() and sum(self.adds(path, word) for word in arguments(code, call.end())) > 1:
                    line = code.count("\n", 0, call.start()) + 1
                    yield f"{path.relative_to(ROOT)}:{line}: error: two arguments of {call[1]} add to the IR; name one first"


if __name__ == "__main__":
    sys.exit("\n".join(Program(sorted(ROOT.glob("lib/**/*.[ch]"))).errors()) or None)
