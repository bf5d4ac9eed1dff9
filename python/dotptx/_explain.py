"""What each dot, load and store gets on each target, and why."""

from __future__ import annotations

import functools
import html
import itertools
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from . import _library as c
from . import _svg
from ._compile import Note, Options, Source, Usage, pack_options, read_source
from ._targets import Arch, Target, list_targets, read_target, target

DEFAULT_ARCHS = (75, 80, 90, 100, 120)


def _version_name(version: int) -> str:
    return f"v{version}" if version else "FMA"


def _combine(bases: Sequence[int], number: int) -> int:
    return functools.reduce(operator.xor, (basis for bit, basis in enumerate(bases) if number >> bit & 1), 0)


@dataclass(frozen=True)
class Operand:
    """Where A, B or the accumulator is while the instruction runs."""

    memory: str  # "registers", "shared" or "tensor"
    shape: tuple[int, ...]
    # In registers: how each bit of the register's number, and of the thread's, flips an element's row-major index.
    register_bases: tuple[int, ...]
    thread_bases: tuple[int, ...]

    def holders(self) -> dict[int, list[tuple[int, int]]]:
        """From an element's row-major index to each (thread, register) that holds it. Empty unless in registers."""
        found: dict[int, list[tuple[int, int]]] = {}
        offsets = [_combine(self.register_bases, register) for register in range(1 << len(self.register_bases))]
        for thread in range(1 << len(self.thread_bases) if self.memory == "registers" else 0):
            first = _combine(self.thread_bases, thread)
            for register, offset in enumerate(offsets):
                found.setdefault(first ^ offset, []).append((thread, register))
        return found


@dataclass(frozen=True)
class Rejection:
    version: int
    reason: str


@dataclass(frozen=True)
class Dot:
    location: str
    description: str
    version: int  # 0 is plain FMA.
    instruction: str
    rejected: tuple[Rejection, ...]
    steps: tuple[str, ...]  # Widenings and decompositions on the way to the instruction.
    suggestion: str | None  # The smallest change that reaches a better version.
    a: Operand | None  # These three are None if the kernel is refused.
    b: Operand | None
    accumulator: Operand | None

    def summary(self) -> str:
        return f"v{self.version} {'.'.join(self.instruction.split('.')[:2])}" if self.version else "FMA"

    def details(self) -> Iterator[str]:
        yield from (f"not {_version_name(rejection.version)}: {rejection.reason}" for rejection in self.rejected)
        yield from (f"step: {step}" for step in self.steps)
        yield f"{_version_name(self.version)}: {self.instruction}"
        if self.suggestion:
            yield f"try: {self.suggestion}"

    def svg(self) -> _svg.Svg:
        """Draws which thread holds which element of A, B and the accumulator."""
        if not (self.a and self.b and self.accumulator):
            raise ValueError(f"the dot at {self.location} has no layouts, because no code was made for it")
        operands = {"A": self.a, "B": self.b, "accumulator": self.accumulator}
        return _svg.draw(f"{self.location}: {self.description}", self.instruction, operands)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


@dataclass(frozen=True)
class Access:
    """How one load, store or atomic reaches global memory."""

    location: str
    kind: str  # "load", "store" or "atomic"
    parameter: str | None
    description: str
    transport: str  # "TMA", "cp.async", "ld.global", "st.global" or "atom.global"
    bytes: int  # That a thread moves with one instruction; 0 for TMA.
    trips_ahead: int
    limit: str | None  # Why it is no wider.
    is_narrow: bool  # That limit is a slow path, and so has a finding too.

    def __str__(self) -> str:
        text = f"{self.kind} {self.description}"
        text += f" through {self.parameter}" if self.parameter else ""
        text += f": {self.transport}"
        text += f", {_counted(self.bytes, 'byte')} wide" if self.bytes else ""
        text += f", {_counted(self.trips_ahead, 'trip')} ahead" if self.trips_ahead else ""
        text += f" ({self.limit})" if self.limit and not self.is_narrow else ""
        return str(Note(self.location, text))


@dataclass(frozen=True)
class Finding:
    """Something that the kernel did not get."""

    location: str
    kind: str  # "width", "pipelining", "tma", "cluster", "transformation", "spill" or "assembler"
    text: str
    fix: str | None
    is_slow: bool  # strict="all" refuses it.

    def __str__(self) -> str:
        return str(Note(self.location, f"slow: {self.text}" if self.is_slow else self.text))


@dataclass(frozen=True)
class Report:
    """A kernel on one target. If it is refused, `error` says why and the figures are None."""

    target: Target
    dots: tuple[Dot, ...]
    notes: tuple[Note, ...]
    error: str | None = None
    num_warps: int | None = None
    num_stages: int | None = None
    shared_bytes: int | None = None
    tmem_columns: int | None = None
    accesses: tuple[Access, ...] = ()
    findings: tuple[Finding, ...] = ()
    usage: Usage | None = None  # None unless it was assembled,
    assembler_problem: str | None = None  # and this says why it could not be.
    schedule: str | None = None  # Of its loops, and why it won.

    @property
    def slow_paths(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.is_slow)

    def _repeats_finding(self, note: Note) -> bool:
        return any(note.location == finding.location and note.text.startswith(finding.text) for finding in self.findings)

    def _usage_lines(self) -> Iterator[str]:
        if self.assembler_problem:
            yield f"  registers: not known: {self.assembler_problem.splitlines()[0].removesuffix(':')}"
        if usage := self.usage:
            occupancy = f"{usage.warps_per_sm} of {usage.max_warps_per_sm} warps, limited by {usage.limiter}"
            spills = usage.spill_store_bytes + usage.spill_load_bytes
            yield f"  registers: {usage.registers}, spills: {spills} bytes, occupancy: {occupancy}"

    def __str__(self) -> str:
        there = self.target
        lines = [f"{there} ({there.products}) has MMA {', '.join(map(_version_name, there.versions))}"]
        for dot in self.dots:
            lines += [f"  {dot.location}: {dot.description}", *(f"    {line}" for line in dot.details())]
        notes = (note for note in self.notes if not self._repeats_finding(note))
        lines += [f"  {item}" for item in (*self.accesses, *notes)]
        for fix, findings in itertools.groupby(self.findings, key=lambda finding: finding.fix):
            lines += [f"  {finding}" for finding in findings]
            lines += [f"    try: {fix}"] if fix else []
        if self.error:
            return "\n".join([*lines, f"  {self.error}"])
        lines += [f"  schedule: {self.schedule}"] if self.schedule else []
        shared = f"shared memory: {self.shared_bytes} of {there.shared_bytes} bytes"
        tensor = f", tensor memory: {self.tmem_columns} of {there.tmem_columns} columns" if self.tmem_columns else ""
        lines.append(f"  warps: {self.num_warps}, stages: {self.num_stages}, {shared}{tensor}")
        return "\n".join([*lines, *self._usage_lines()])


@dataclass(frozen=True, repr=False)
class Explanation:
    """Prints as `dotptx explain` does, and shows as a table in a notebook. `explanation[90]` is the report for sm_90a."""

    reports: tuple[Report, ...]

    def __iter__(self) -> Iterator[Report]:
        return iter(self.reports)

    def __len__(self) -> int:
        return len(self.reports)

    def __getitem__(self, arch: Arch) -> Report:
        wanted = target(arch)
        for report in self.reports:
            if report.target == wanted:
                return report
        raise KeyError(f"{wanted} was not explained, only {', '.join(report.target.name for report in self.reports)}")

    def svg(self, arch: Arch | None = None, dot: int = 0) -> _svg.Svg:
        """Draws the operands of one dot, on the first target unless another is named."""
        report = self.reports[0] if arch is None else self[arch]
        if not -len(report.dots) <= dot < len(report.dots):
            raise IndexError(report.error or f"there is no dot {dot}: the kernel has {len(report.dots)}")
        return report.dots[dot].svg()

    def _rows(self) -> list[list[str]]:
        rows = [["dot", *(report.target.name for report in self.reports)]]
        # A target that refuses the kernel may not have reached every dot.
        for row, dot in enumerate(max(self.reports, key=lambda report: len(report.dots)).dots):
            cells = (report.dots[row].summary() if row < len(report.dots) else "-" for report in self.reports)
            rows.append([f"{os.path.basename(dot.location)}  {dot.description}", *cells])
        sizes = ("refused" if report.error else f"{report.num_stages}, {report.shared_bytes}" for report in self.reports)
        if any(report.slow_paths for report in self.reports):
            rows.append(["slow paths", *(str(len(report.slow_paths)) for report in self.reports)])
        return [*rows, ["stages, shared bytes", *sizes]]

    def table(self) -> str:
        """The targets side by side, without the reasons."""
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def __repr__(self) -> str:
        return "\n\n".join([self.table(), *map(str, self.reports)])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f'<{tag} style="text-align: left">{html.escape(cell)}</{tag}>' for cell in cells) + "</tr>"

        heading, *rows = self._rows()
        reasons = (f"<details><summary>{r.target}</summary><pre>{html.escape(str(r))}</pre></details>" for r in self.reports)
        return f"<table>{row('th', heading)}{''.join(row('td', cells) for cells in rows)}</table>{''.join(reasons)}"


def _read_operand(pointer: Any) -> Operand | None:
    if not pointer:
        return None
    operand = pointer.contents
    return Operand(
        c.decode(operand.memory),
        tuple(operand.shape[: operand.rank]),
        tuple(operand.register_bases[: operand.register_bits]),
        tuple(operand.thread_bases[: operand.thread_bits]),
    )


def _read_dot(dot: Any) -> Dot:
    return c.to_record(
        Dot,
        dot,
        rejected=tuple(c.to_record(Rejection, rejection) for rejection in dot.rejected[: dot.rejected_count]),
        steps=tuple(map(c.decode, dot.steps[: dot.step_count])),
        **{name: _read_operand(getattr(dot, name)) for name in ("a", "b", "accumulator")},
    )


def report_on(text: bytes, name: str | None, there: Target, options: Options, assemble: bool) -> Report:
    library = c.library()
    packed = pack_options(options, there.name, name)
    packed.assemble_report = assemble
    report = c.create(library.dotptx_explain, c.compiler(), text, len(text), packed, free=library.dotptx_report_free)
    found: dict[str, Any] = {
        "target": read_target(library.dotptx_report_target(report).contents),
        "dots": tuple(map(_read_dot, c.items(library.dotptx_report_dot, report))),
        "notes": tuple(c.to_record(Note, note) for note in c.items(library.dotptx_report_note, report)),
        "accesses": tuple(c.to_record(Access, access) for access in c.items(library.dotptx_report_access, report)),
        "schedule": c.decode(library.dotptx_report_schedule(report) or b"") or None,
        "findings": tuple(c.to_record(Finding, finding) for finding in c.items(library.dotptx_report_finding, report)),
    }
    if refusal := library.dotptx_report_refusal(report):
        return Report(**found, error=c.exception(refusal).message)
    usage, problem = library.dotptx_report_usage(report), library.dotptx_report_assembler_problem(report)
    found["usage"] = c.to_record(Usage, usage.contents) if usage else None
    found["assembler_problem"] = problem and c.decode(problem)
    return c.to_record(Report, library.dotptx_report_kernel(report).contents, **found, error=None)


def explain(
    kernel: Any, /, *args: Any, arch: Arch | Iterable[Arch] | None = None, assemble: bool = True, **keywords: Any
) -> Explanation:
    """Explains a kernel for one target or several; by default for one of each generation from Turing on.

    `kernel` is TTIR as text or a file, and the keywords are then the fields of `Options`. Or it is a `@triton.jit` function,
    with the arguments and keywords of a launch; without any, it is explained as it was last compiled. Or it is what a
    launch or `warmup` returned. With `assemble=False` no ptxas runs, and registers, spills and occupancy are left out.
    """
    wanted = list_targets(DEFAULT_ARCHS if arch is None else arch)
    if not isinstance(kernel, str | bytes | os.PathLike):
        from .triton import explain_launch

        return Explanation(tuple(explain_launch(kernel, args, keywords, there, assemble) for there in wanted))
    if args:
        raise TypeError("TTIR is explained without arguments; name the targets with arch=")
    source: Source = kernel
    text, name = read_source(source)
    return Explanation(tuple(report_on(text, name, there, Options(**keywords), assemble) for there in wanted))
