"""Builds a program or a library from edited copies of a few sources, with the ordinary build's commands and objects."""

import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def output_of(command: list[str]) -> str:
    return command[command.index("-o") + 1]


def rebuild(edits: list[tuple[str, str, str]], target: str, folder: Path) -> Path:
    """An edit is a C file, some text in it, and what replaces that. Only under build/ does the result find NVIDIA's files."""
    listing = subprocess.check_output(["ninja", "-t", "commands", target], cwd=ROOT / "build", text=True)
    commands = [shlex.split(line.removeprefix(": && ").removesuffix(" && :")) for line in listing.splitlines()]
    linking = next(words for words in reversed(commands) if "-o" in words)
    objects = {}
    for number, (name, old, new) in enumerate(edits):
        if old not in (text := (ROOT / name).read_text()):
            raise LookupError(f"{name} no longer has {old!r}")
        (edited := folder / f"{number}.c").write_text(text.replace(old, new, 1))
        compiling = next(words for words in commands if words[-1] == str(ROOT / name))
        own = output_of(compiling)
        objects[own] = edited.with_suffix(".o")
        changes = {compiling[-1]: edited, own: objects[own], f"{own}.d": edited.with_suffix(".d")}
        subprocess.run([*(changes.get(word, word) for word in compiling), "-w"], cwd=ROOT / "build", check=True)
    result = folder / Path(output_of(linking)).name
    # The new objects come first, so that an archive's own are never taken.
    rest = [result if word == output_of(linking) else word for word in linking[1:] if word not in objects]
    subprocess.run([linking[0], *objects.values(), *rest], cwd=ROOT / "build", check=True)
    return result
