"""The benchmark's plot."""

from pathlib import Path


def plot(ratios: dict[str, list[float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.5), layout="constrained")
    axes = figure.subplots()
    for place, values in enumerate(ratios.values()):
        axes.plot(values, [place] * len(values), "|", markersize=18)
    axes.axvline(1, color="grey")
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.set(
        xscale="log",
        xlabel="dotptx beside the better Triton; one mark for each kernel and target",
        ylim=(len(ratios) - 0.5, -0.5),
    )
    axes.xaxis.set_major_formatter("{x:g}")
    figure.savefig(path)
