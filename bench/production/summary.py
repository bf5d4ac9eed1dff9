"""The production benchmark's table, totals and plot."""

from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

Row = dict[str, Any]
LEVEL = 1.03  # Times within this ratio count as the same.


def compared(rows: list[Row]) -> list[Row]:
    return [row for row in rows if "dotptx" in row and "triton" in row]


def timed(rows: list[Row]) -> list[Row]:
    return [row for row in rows if "times" in row]


def speed(row: Row) -> float:
    return float(row["triton"]["microseconds"] / row["dotptx"]["microseconds"])


def speed_to_ptx(row: Row) -> float:
    """Beside the faster Triton."""
    times = row["times"]
    return float(min(times["newest"], times["oldest"] or times["newest"]) / times["ours"])


def speed_to_cubin(row: Row) -> float:
    times = row["times"]
    return float((times["newest"] + times["their_ptxas"]) / (times["ours"] + times["our_ptxas"]))


def spread(ratio: Callable[[Row], float], rows: list[Row]) -> str:
    return f"{geometric_mean(map(ratio, rows)):.2f} (least {min(map(ratio, rows)):.2f})"


def is_faulty(row: Row) -> bool:
    return ("dotptx_error" in row and "triton_error" not in row) or row.get("values", "right") != "right"


def line(row: Row) -> str:
    title = f"{row['arch']:3} {row['name'][:66]:66}"
    if not compared([row]):
        return f"      {title} " + "; ".join(f"{key.partition('_')[0]}: {row[key]}" for key in row if key.endswith("_error"))
    ours, theirs = row["dotptx"], row["triton"]
    formats = {"microseconds": "7.1f", "registers": "3", "spill_bytes": "5", "blocks_per_sm": "2"}
    pairs = [f"{ours[key]:{spec}}/{theirs[key]:<{spec}}" for key, spec in formats.items()]
    pairs += [f"{row['times']['ours']:5.0f}/{row['times']['newest']:<5.0f}" if timed([row]) else " " * 11]
    notes = [ours["bound"], *["serialised"] * ours["serialised"], *[row.get("values", "")] * is_faulty(row)]
    return f"{speed(row):5.2f} {title} {' '.join(pairs)} {', '.join(notes)}"


def table(rows: list[Row]) -> str:
    title = "target and kernel; each pair is dotptx/Triton"
    heading = f"speed {title:70}  estimated us   registers   spills  blocks  ms to PTX  bound"
    worst_first = sorted(rows, key=lambda row: (not is_faulty(row), speed(row) if compared([row]) else 0))
    return "\n".join([heading, *map(line, worst_first)])


def totals(rows: list[Row]) -> str:
    lines = []
    arches = sorted({row["arch"] for row in rows})
    groups = {f"sm_{arch}": [row for row in rows if row["arch"] == arch] for arch in arches} | {"all": rows}
    for name, group in groups.items():
        if not (both := compared(group)):
            continue
        spills = [(row["dotptx"]["spill_bytes"] > 0, row["triton"]["spill_bytes"] > 0) for row in both]
        lines.append(
            f"{name}: {len(both)} of {len(group)} compared, {sum(map(is_faulty, group))} faulty; "
            f"estimated speed {spread(speed, both)}, "
            f"{sum(speed(row) > LEVEL for row in both)} faster and {sum(speed(row) < 1 / LEVEL for row in both)} slower; "
            f"{spills.count((True, False))} spill only ours and {spills.count((False, True))} only Triton's"
        )
        if times := timed(group):
            to_ptx, to_cubin = spread(speed_to_ptx, times), spread(speed_to_cubin, times)
            lines.append(f"  speed of compiling: to PTX {to_ptx}, to a cubin {to_cubin}")
    return "\n".join(lines)


def plot(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    panels = {"Estimated speed": (speed, compared(rows)), "Speed of compiling to PTX, by CPU time": (speed_to_ptx, timed(rows))}
    for axes, (title, (ratio, shown)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for arch in sorted({row["arch"] for row in rows}):
            axes.plot(sorted(ratio(row) for row in shown if row["arch"] == arch), ".-", label=f"sm_{arch}")
        axes.axhline(1, color="grey", linewidth=1)
        axes.set(title=title, xlabel="kernels, worst first", ylabel="times Triton's")
        axes.set_yscale("log", base=2)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.legend()
    figure.savefig(path, dpi=120)
