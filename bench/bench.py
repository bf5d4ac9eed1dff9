"""Compiles the same kernels with dotptx and with two releases of Triton, and prints each figure as ours/theirs/theirs.

Times are CPU milliseconds on this machine. All else is counted, in ptxas's output or by the emulator.
"""

import argparse
import json
import math
import shlex
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean

from emulator_speed import time_emulator
from goals import loop_ratio, misses
from measure import PEERS, Counts, Failure, Figures, Times, installed_peers, measure_dotptx, measure_triton
from plot import plot
from scaling import time_scaling
from stored import CORPUS, ROOT, TARGETS, Kernel, stored_kernels

RECORD = ROOT / "test/bench/counts.json"
# Heading, width and the cell of one compiler.
COLUMNS: list[tuple[str, int, Callable[[Figures], object]]] = [
    ("cold, ms", 14, lambda f: round(f.times.cold_ms)),
    ("warm, ms", 14, lambda f: round(f.times.warm_ms)),
    ("ptxas, ms", 14, lambda f: round(f.times.ptxas_ms)),
    ("registers", 11, lambda f: f.counts.registers),
    ("spills", 11, lambda f: f.counts.spill_bytes),
    ("blocks", 8, lambda f: f.counts.blocks_per_sm),
    ("MMAs", 14, lambda f: sum(f.counts.products.values())),
    ("others", 14, lambda f: f.counts.others),
    ("barriers", 8, lambda f: f.counts.barriers),
    ("conflicts", 13, lambda f: f.counts.operand_conflicts),
    ("sectors, %", 11, lambda f: f.counts.sector_efficiency and round(100 * f.counts.sector_efficiency)),
]


@dataclass
class Row:
    name: str
    cc: int
    ours: Figures
    peers: dict[str, Figures]

    @property
    def peer_counts(self) -> list[Counts]:
        return [peer.counts for peer in self.peers.values()]

    def speedup(self, milliseconds: Callable[[Times], float]) -> float:
        return min(milliseconds(peer.times) for peer in self.peers.values()) / milliseconds(self.ours.times)


RATIOS: dict[str, Callable[[Row], float | None]] = {
    "times faster to PTX, cold": lambda row: row.speedup(lambda t: t.cold_ms),
    "times faster to PTX, warm": lambda row: row.speedup(lambda t: t.warm_ms),
    "times faster to cubin, cold": lambda row: row.speedup(lambda t: t.cold_ms + t.ptxas_ms),
    "times faster to cubin, warm": lambda row: row.speedup(lambda t: t.warm_ms + t.ptxas_ms),
    "of the other instructions for each MMA": lambda row: loop_ratio(row.ours.counts, row.peer_counts),
}


def print_row(row: Row, width: int) -> None:
    measured = [row.ours, *(row.peers.get(release) for release in PEERS)]
    values = ([cell(f) if f else None for f in measured] for _, _, cell in COLUMNS)
    cells = (
        "/".join("-" if it is None else str(it) for it in column).rjust(size) for column, (_, size, _) in zip(values, COLUMNS)
    )
    print(
        f"{row.name:{width}} {row.cc:3} {' '.join(cells)}  {'; '.join(misses(row.ours.counts, row.peer_counts))}".rstrip(),
        flush=True,
    )


def print_loops(row: Row) -> None:
    for release, peer in row.peers.items():
        a, b = (Counter(op.partition(".")[0] for op in Counter(f.counts.loop).elements()) for f in (row.ours, peer))
        print(f"    {release}: " + " ".join(f"{op} {a[op]}/{b[op]}" for op in sorted(a | b, key=lambda op: (b[op] - a[op], op))))


def measure_row(kernel: Kernel, cc: int, folder: Path, options: argparse.Namespace) -> Row:
    row = Row(kernel.name, cc, measure_dotptx(kernel, cc, folder, options.repeats, tuple(shlex.split(options.flags))), {})
    for release in installed_peers():
        try:
            row.peers[release] = measure_triton(release, kernel, cc, folder, min(options.repeats, 1), options.reuse)
        except Failure:
            continue  # Its cells stay empty.
    return row


def ratios_of(rows: list[Row], timed: bool) -> dict[str, list[float]]:
    wanted = {name: ratio for name, ratio in RATIOS.items() if timed or "faster" not in name}
    return {name: [value for row in rows if row.peers and (value := ratio(row))] for name, ratio in wanted.items()}


def summarise(rows: list[Row], timed: bool) -> None:
    compared = [row for row in rows if row.peers]
    print(f"\nGeometric means over the {len(compared)} of {len(rows)} that a Triton compiles, each against the better Triton:")
    for name, values in ratios_of(rows, timed).items():
        if values:
            print(f"  {geometric_mean(values):.2f} {name} (from {min(values):.2f} to {max(values):.2f})")
    print(f"  {sum(not misses(row.ours.counts, row.peer_counts) for row in rows)} of {len(rows)} meet every goal for their code")
    by_compiler = {"dotptx": [row.ours.times for row in rows]}
    by_compiler |= {f"Triton {name}": [row.peers[name].times for row in rows if name in row.peers] for name in PEERS}
    for name, times in by_compiler.items():
        if timed and times:
            stages = [f"{stage} {geometric_mean(t.stages_ms[stage] for t in times):.0f}" for stage in times[0].stages_ms]
            stages.append(f"ptxas {geometric_mean(t.ptxas_ms for t in times):.0f}")
            print(f"  {name}: {', '.join(stages)} ms; at most {math.ceil(max(t.peak_mb for t in times))} MB")


def save_record(rows: list[Row]) -> None:
    """What test/bench holds the compiler to, one line for each kernel and target. What was not measured now is kept."""
    entries = {(entry["case"], entry["cc"]): entry for entry in json.loads(RECORD.read_text())["rows"]}
    for row in rows:
        entry = entries.setdefault((row.name, row.cc), {"case": row.name, "cc": row.cc})
        entry["dotptx"] = asdict(row.ours.counts)
        if "triton" not in entry or installed_peers() == list(PEERS):
            entry["triton"] = [*map(asdict, row.peer_counts)]
    RECORD.write_text('{"format_version": 1, "rows": [\n' + ",\n".join(map(json.dumps, entries.values())) + "\n]}\n")


def choose_kernels(options: argparse.Namespace) -> list[Kernel]:
    kernels: list[Kernel] = []
    for name in options.names or CORPUS:
        if name.endswith(".ttir"):
            kernels.append(
                Kernel(Path(name).stem, dict.fromkeys(PEERS, Path(name).read_text()), options.num_warps, options.num_stages)
            )
        elif found := stored_kernels(name):
            kernels += found
        else:
            raise Failure(f"no case of test/kernels is named {name}")
    return kernels


def compare(options: argparse.Namespace, scratch: Path) -> None:
    kernels, rows = choose_kernels(options), []
    width = max(len(kernel.name) for kernel in kernels)
    print(f"{'/'.join(['dotptx', *PEERS]):{width + 4}} " + " ".join(heading.rjust(size) for heading, size, _ in COLUMNS))
    for kernel in kernels:
        for cc in options.arch:
            (folder := (options.keep or scratch) / f"{kernel.name}.{cc}").mkdir(parents=True, exist_ok=True)
            rows.append(measure_row(kernel, cc, folder, options))
            print_row(rows[-1], width)
            if options.loop:
                print_loops(rows[-1])
    summarise(rows, options.repeats > 0)
    if options.record:
        save_record(rows)
    if options.json:
        options.json.write_text(json.dumps({"format_version": 2, "rows": [*map(asdict, rows)]}, indent=1) + "\n")
    if options.plot:
        plot(ratios_of(rows, options.repeats > 0), options.plot)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases of test/kernels, patterns such as 'matmul_fp*', or .ttir files")
    parser.add_argument("--arch", type=int, nargs="+", default=TARGETS)
    parser.add_argument("--num-warps", type=int, default=4, help="for .ttir files")
    parser.add_argument("--num-stages", type=int, default=3, help="for .ttir files")
    parser.add_argument("--flags", default="", help="more for dotptx, as in --flags='--enable warp-specialize'")
    parser.add_argument("--repeats", type=int, default=3, help="our times are the least of this many; 0 if only counts matter")
    parser.add_argument("--reuse", action="store_true", help="take Triton's figures from an earlier run, for tuning")
    parser.add_argument("--loop", action="store_true", help="count each opcode in the main loops")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep each compiler's PTX and SASS here")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the figures")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the ratios")
    parser.add_argument("--record", action="store_true", help=f"renew these rows of {RECORD.relative_to(ROOT)}")
    parser.add_argument("--emulator", action="store_true", help="time only the emulator")
    parser.add_argument("--beside", type=Path, metavar="DOTPTX", help="time the emulator of this other build's program too")
    parser.add_argument("--scaling", action="store_true", help="time only kernels of growing size")
    options = parser.parse_args()
    everything = not (options.names or options.emulator or options.scaling or options.record)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if not (options.emulator or options.scaling):
                compare(options, Path(scratch))
            if everything or options.scaling:
                time_scaling(options.arch, options.repeats or 1, Path(scratch))
            if everything or options.emulator:
                time_emulator(options.arch, options.repeats or 1, options.beside, Path(scratch))
        except (Failure, OSError) as failure:
            raise SystemExit(f"error: {failure}") from None


if __name__ == "__main__":
    main()
