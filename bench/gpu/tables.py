"""Shows each compiler's best configuration for each problem."""

from pathlib import Path
from typing import Any

from jobs import kind_of

Row = dict[str, Any]


def title(job: str, dtype: str, shape: tuple[int, ...]) -> str:
    return f"{kind_of(job)} {dtype} {'x'.join(map(str, shape))}"


def best_of(rows: list[Row]) -> dict[tuple[str, str], dict[str, Row]]:
    """For each problem and style of kernel, each compiler's fastest configuration, and the libraries."""
    titled = [(title(row["job"], row["dtype"], row["shape"]), row) for row in rows]
    best: dict[tuple[str, str], dict[str, Row]] = {(problem, row["style"]): {} for problem, row in titled if row["config"]}
    titled.sort(key=lambda pair: -pair[1]["microseconds"])
    for (problem, style), by_compiler in best.items():
        by_compiler |= {row["compiler"]: row for its, row in titled if its == problem and row["style"] in (style, "library")}
    return best


def cell(row: Row | None) -> str:
    return f"{row['tflops'] or row['microseconds']:.4g}{'' if row['tflops'] else ' us'} ({row['spread']:.0%})" if row else ""


def print_table(rows: list[Row]) -> None:
    names = list(dict.fromkeys(row["compiler"] for row in sorted(rows, key=lambda row: not row["config"])))
    print(f"{'TFLOP/s or us (interquartile spread)':42}" + "".join(f"{name[:14]:>15}" for name in names))
    for (problem, style), best in best_of(rows).items():
        print((f"{problem:30}{style:12}" + "".join(f"{cell(best.get(name)):>15}" for name in names)).rstrip())


def plot(rows: list[Row], gpu: str, path: Path) -> None:
    from matplotlib.figure import Figure

    best, names = best_of(rows), list(dict.fromkeys(row["compiler"] for row in rows))
    figure = Figure(figsize=(9, 1 + 0.3 * len(best)), layout="constrained")
    axes = figure.subplots()
    for name, marker in zip(names, "|ox+<>^vsd*"):
        places = [(it[name]["tflops"], place) for place, it in enumerate(best.values()) if name in it]
        axes.scatter(*zip(*places), label=name, marker=marker)
    axes.set_yticks(range(len(best)), [", ".join(key) for key in best])
    axes.set(xlabel=f"TFLOP/s on {gpu}", ylim=(len(best), -1))
    axes.grid(axis="y", alpha=0.3)
    axes.legend()
    figure.savefig(path)
