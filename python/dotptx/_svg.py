"""Draws which thread holds which element of a dot's operands."""

from __future__ import annotations

import html
import itertools
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._explain import Operand

_CELL, _LINE, _MARGIN, _LETTER = 16, 20, 16, 8  # In pixels.
_WARP = 32
_MEMORIES = {"shared": "shared memory", "tensor": "tensor memory"}


class Svg(str):
    """The text of an SVG image, which a notebook shows as the image."""

    def _repr_svg_(self) -> str:
        return str(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        with open(path, "w", encoding="utf-8", errors="replace") as file:
            file.write(self)


def _colour(thread: int) -> str:
    """A hue for each warp, and shades that tell neighbouring lanes apart."""
    warp, lane = divmod(thread, _WARP)
    return f"hsl({(210 + warp * 137) % 360},70%,{90 - lane % 4 * 7 - lane // 4 % 2 * 4}%)"


def escaped(text: str) -> str:
    """XML has no way to write most control characters, nor the bytes of a path that are no UTF-8."""
    return html.escape("".join(letter if letter.isprintable() else "?" for letter in text))


def _label(x: int, y: int, text: str) -> str:
    return f'<text x="{x}" y="{y}">{escaped(text)}</text>'


def _runs(operand: Operand, rows: int, columns: int) -> Iterator[str]:
    """One box for each run of a row that the same threads hold. It is labelled with the first of them."""
    holders = operand.holders()
    for row in range(rows):
        cells = ((column, holders[row * columns + column]) for column in range(columns))
        for threads, group in itertools.groupby(cells, key=lambda cell: sorted({thread for thread, _ in cell[1]})):
            run = list(group)
            first, last = run[0][0], run[-1][0]
            registers = ", ".join(str(held[0][1]) for _, held in run)
            where = f"row {row}, " + (f"column {first}" if first == last else f"columns {first} to {last}")
            x, y, width = first * _CELL, row * _CELL, len(run) * _CELL
            yield (
                f"<g><title>{where}: thread {', '.join(map(str, threads))}; register {registers}</title>"
                f'<rect x="{x}" y="{y}" width="{width}" height="{_CELL}" fill="{_colour(threads[0])}"/>'
                f'<text x="{x + width // 2}" y="{y + _CELL * 2 // 3}">{threads[0]}</text></g>'
            )


def _panel(name: str, operand: Operand, y: int) -> tuple[str, int, int]:
    """The drawing of one operand, its width and its height."""
    rows, columns = operand.shape[-2:]
    heading = f"{name}, {'x'.join(map(str, operand.shape))}: "
    if operand.memory != "registers":
        heading += f"in {_MEMORIES[operand.memory]}, which the instruction uses directly; no thread holds it"
        return _label(_MARGIN, y + _LINE, heading), len(heading) * _LETTER, 2 * _LINE
    copies = 1 << operand.thread_bases.count(0)
    heading += "in registers" + (f"; {copies} threads hold each element, and the first is shown" if copies > 1 else "")
    heading += "; the first of the batch" if len(operand.shape) > 2 else ""
    cells = "\n".join(_runs(operand, rows, columns))
    grid = f'<g class="cells" transform="translate({_MARGIN},{y + _LINE * 3 // 2})">\n{cells}\n</g>'
    return _label(_MARGIN, y + _LINE, heading) + grid, max(columns * _CELL, len(heading) * _LETTER), rows * _CELL + 2 * _LINE


def draw(title: str, instruction: str, operands: dict[str, Operand]) -> Svg:
    lines = [title, instruction, "Each box has the number of its thread, and each warp a hue. Point at a box for its registers."]
    parts = [_label(_MARGIN, _LINE * (number + 1), line) for number, line in enumerate(lines)]
    width, height = max(map(len, lines)) * _LETTER, _LINE * len(lines) + _MARGIN
    for name, operand in operands.items():
        panel, panel_width, panel_height = _panel(name, operand, height)
        parts.append(panel)
        width, height = max(width, panel_width), height + panel_height
    width += 2 * _MARGIN
    size = f'width="{width}" height="{height}"'
    style = (
        ".dotptx text{font:13px monospace;fill:#111}"
        ".dotptx .cells text{font-size:8px;text-anchor:middle}"
        ".dotptx .cells rect{stroke:#fff}"
    )
    return Svg(
        f'<svg xmlns="http://www.w3.org/2000/svg" class="dotptx" {size} viewBox="0 0 {width} {height}">\n'
        f'<style>{style}</style><rect {size} fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
