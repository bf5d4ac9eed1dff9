"""Draws an estimate: its place on the card's roofline, and its timeline."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from ._svg import Svg, escaped

Track = tuple[int, int]  # A block, and one of its roles or units.

_WIDTH, _LABELS, _MARGIN, _LINE, _LETTER = 900, 200, 16, 20, 7.3  # In pixels.
_COLOURS = {"tensor": "#0072b2", "work": "#009e73", "memory": "#e69f00", "wait": "#d4d4d4"}
_MEANINGS = {"tensor": "multiplies", "work": "computes", "memory": "loads or stores", "wait": "waits"}
_MOST_BLOCKS = 4
_STYLE = (
    ".dotptx-chart text{font:12px monospace;fill:#111}.dotptx-chart .title{font-weight:bold}"
    ".dotptx-chart .end{text-anchor:end}.dotptx-chart .middle{text-anchor:middle}"
)


def _text(x: float, y: float, text: str, kind: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" class="{kind}">{escaped(text)}</text>'


def _line(x: float, y: float, other_x: float, other_y: float, colour: str = "#e6e6e6", width: int = 1) -> str:
    return f'<line x1="{x:.1f}" y1="{y:.1f}" x2="{other_x:.1f}" y2="{other_y:.1f}" stroke="{colour}" stroke-width="{width}"/>'


def _box(x: float, y: float, width: float, height: float, colour: str, tip: str = "") -> str:
    title = f"<title>{escaped(tip)}</title>" if tip else ""
    return f'<rect x="{x:.2f}" y="{y:.1f}" width="{width:.2f}" height="{height}" fill="{colour}">{title}</rect>'


def _picture(title: str, height: float, parts: list[str]) -> Svg:
    width = max(_WIDTH, math.ceil(len(title) * _LETTER) + 2 * _MARGIN)
    size = f'width="{width}" height="{height:.0f}"'
    return Svg(
        f'<svg xmlns="http://www.w3.org/2000/svg" class="dotptx-chart" {size} viewBox="0 0 {width} {height:.0f}">\n'
        f'<style>{_STYLE}</style><rect {size} fill="#fff"/>\n'
        + "\n".join([_text(_MARGIN, _LINE, title, "title"), *parts])
        + "\n</svg>\n"
    )


# ---- The roofline


class _LogAxis(NamedTuple):
    """From one power of ten to another."""

    low: int
    high: int
    start: float
    end: float

    def at(self, value: float) -> float:
        return self.start + (math.log10(value) - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self) -> Iterator[tuple[float, str]]:
        return ((self.at(10.0**power), f"{10.0**power:g}") for power in range(self.low, self.high + 1))


def _axis_around(values: list[float], start: float, end: float) -> _LogAxis:
    return _LogAxis(math.floor(math.log10(min(values) / 2)), math.ceil(math.log10(max(values) * 2)), start, end)


def _roof(details: dict[str, Any], left: float, right: float, top: float, bottom: float) -> Iterator[str]:
    peak, slope = details["peak_tflops"], details["peak_gb_per_s"] / 1000
    rate, ridge = details["tflops"], peak / slope
    intensity = details["operations"] / details["dram_bytes"] if rate and details["dram_bytes"] else None
    x = _axis_around([ridge / 10, ridge * 2, intensity or ridge], left, right)
    y = _axis_around([peak, rate or peak, slope * 10.0**x.low * 2], bottom, top)
    for at, label in x.ticks():
        yield _line(at, top, at, bottom) + _text(at, bottom + 16, label, "middle")
    for at, label in y.ticks():
        yield _line(left, at, right, at) + _text(left - 6, at + 4, label, "end")
    yield _text(_MARGIN, top - 12, "TFLOP/s") + _text(
        (left + right) / 2, bottom + 36, "operations for each byte of DRAM", "middle"
    )
    corner = x.at(ridge), y.at(peak)
    yield _line(left, y.at(slope * 10.0**x.low), *corner, _COLOURS["memory"], 2)
    yield _line(*corner, right, corner[1], _COLOURS["tensor"], 2)
    yield _text(right, corner[1] - 8, f"at most {peak:.0f} TFLOP/s", "end")
    yield _text(x.at(ridge / 3) - 8, y.at(peak / 3) - 4, f"DRAM {details['peak_gb_per_s']:.0f} GB/s", "end")
    if not intensity:
        yield _text(right - 8, bottom - 10, "It has no place here: it does no arithmetic, or moves no memory.", "end")
        return
    at_x, at_y, label = x.at(intensity), y.at(rate), f"estimated {rate:.3g} TFLOP/s"
    fits_right = at_x + 10 + len(label) * _LETTER < right
    yield f'<circle cx="{at_x:.1f}" cy="{at_y:.1f}" r="5" fill="#d55e00"/>'
    yield _text(at_x + (8 if fits_right else -8), at_y + 18, label, "" if fits_right else "end")


def _busy(details: dict[str, Any], left: float, top: float) -> Iterator[str]:
    """A roofline knows two of the bounds. These bars have the others too."""
    length = _WIDTH - _MARGIN - 40 - left
    yield _text(left, top - 12, "estimated share of the time busy")
    for row, (unit, share) in enumerate(details["busy"].items()):
        y, colour = top + 20 + row * 44, "#d55e00" if unit == details["bound"] else _COLOURS["tensor"]
        yield _text(left, y - 5, unit) + _box(left, y, length, 14, "#eee") + _box(left, y, length * share, 14, colour)
        yield _text(_WIDTH - _MARGIN, y + 11, f"{share:.0%}", "end")


def roofline(details: dict[str, Any]) -> Svg:
    title = "{kernel} on {gpu}: an estimated {microseconds:.1f} us, bound by {bound}".format_map(details)
    top, bottom = 60, 330
    return _picture(title, bottom + 50, [*_roof(details, 72, 600, top, bottom), *_busy(details, 640, top)])


# ---- The timeline


def _ticks(start: float, end: float) -> list[float]:
    """About ten, at round numbers."""
    unit = 10 ** math.floor(math.log10((end - start) / 10))
    step = next((unit * factor for factor in (1, 2, 5) if (end - start) / (unit * factor) <= 10), unit * 10)
    return [number * step for number in range(math.ceil(start / step), int(end / step) + 1)]


class _TimeAxis(NamedTuple):
    start: float
    end: float

    def at(self, microseconds: float) -> float:
        share = min(max((microseconds - self.start) / (self.end - self.start), 0), 1)
        return _LABELS + share * (_WIDTH - 2 * _MARGIN - _LABELS)


def _bars(events: list[dict[str, Any]], axis: _TimeAxis, rows: dict[Track, int]) -> Iterator[str]:
    for event in events:
        left, right = axis.at(event["ts"]), axis.at(event["ts"] + event["dur"])
        if right > left:
            tip = f"{event['name']} for an estimated {event['dur']:.3f} us, at {os.path.basename(event['args']['line'])}"
            yield _box(left, rows[event["pid"], event["tid"]], right - left, _LINE - 4, _COLOURS[event["cat"]], tip)


def _legend() -> Iterator[str]:
    for number, (kind, meaning) in enumerate(_MEANINGS.items()):
        x = _LABELS + number * 160
        yield _box(x, _LINE + 12, 12, 12, _COLOURS[kind]) + _text(x + 18, _LINE + 22, meaning)


def timeline(trace: dict[str, Any], start: float, end: float | None) -> Svg:
    about, events = trace["otherData"], trace["traceEvents"]
    names = {(event["pid"], event["tid"]): event["args"]["name"] for event in events if event["name"] == "thread_name"}
    blocks = sorted({block for block, _ in names})
    spans = [event for event in events if event["ph"] == "X" and event["pid"] in blocks[:_MOST_BLOCKS]]
    axis = _TimeAxis(start, max((span["ts"] + span["dur"] for span in spans), default=1.0) if end is None else end)
    if not 0 <= axis.start < axis.end < math.inf:
        raise ValueError(f"a timeline cannot run from {axis.start:g} to {axis.end:g} microseconds")
    rows, parts, top = dict[Track, int](), list(_legend()), 3 * _LINE
    y = top
    for block in blocks[:_MOST_BLOCKS]:
        parts.append(_text(_MARGIN, y + 12, f"block {block}"))
        for track in sorted(track for track in names if track[0] == block):
            parts.append(_text(_LABELS - 8, y + 12, names[track], "end"))
            rows[track], y = y, y + _LINE
        y += _LINE // 2
    for tick in _ticks(*axis):
        parts.append(_line(axis.at(tick), top - 4, axis.at(tick), y) + _text(axis.at(tick), y + 14, f"{tick:g}", "middle"))
    parts += _bars(spans, axis, rows)
    notes = ["estimated microseconds"]
    if about["loops_cut_short"]:
        notes.append("long loops are cut short")
    if len(blocks) > _MOST_BLOCKS:
        notes.append(f"the first {_MOST_BLOCKS} of {len(blocks)} blocks")
    parts.append(_text((_LABELS + _WIDTH) / 2, y + 34, "; ".join(notes), "middle"))
    return _picture(f"{about['kernel']} on {about['gpu']}: an estimated timeline of blocks that run together", y + 48, parts)
