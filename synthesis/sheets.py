"""Pictures for judging synths by eye. They go in a folder of their own, apart from the stimuli."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from striate.protocols.images import Pixels, read_image
from striate.protocols.plotting import new_figure, save_figure

FOLDER = "sheets"
_MAX_SAMPLES = 4


def _show(axes: Axes, pixels: Pixels, title: str) -> None:
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=255)
    axes.set_title(title, fontsize=8, pad=3)


def write_sheet(natural: Path, synths: pd.DataFrame) -> None:
    """The natural image beside its synths: layers down and grids across, or with one grid, samples across."""
    by_grid = synths.grid.nunique() > 1
    shown = synths[synths["sample"] <= (1 if by_grid else _MAX_SAMPLES)]
    rows, columns = (
        shown.groupby(["layer", "matched"]).ngroup(),
        shown.groupby(["grid", "sample"]).ngroup() + 1,
    )
    with new_figure(2.2 * (rows.max() + 1), 2.05 * (columns.max() + 1)) as figure:
        panels = figure.subplots(rows.max() + 1, columns.max() + 1, squeeze=False)
        for axes in panels.flat:
            axes.set_axis_off()
        _show(
            panels[0, 0],
            read_image(natural),
            f"{shown.image.iloc[0]}, SD {shown.natural_luminance_sd.iloc[0]:.0f}",
        )
        for synth, row, column in zip(shown.itertuples(), rows, columns, strict=True):
            name = f"{synth.layer} {synth.grid} s{synth.sample}{' matched' * synth.matched}"
            title = f"{name}\nloss {synth.loss:.2g}, SD {synth.luminance_sd:.0f}"
            _show(panels[row, column], read_image(natural.with_name(synth.file)), title)
    save_figure(natural.parent / FOLDER / f"{shown.image.iloc[0]}.png", figure)


def write_course(synth: Path, losses: Sequence[float], stages: Mapping[int, Pixels]) -> None:
    """The image after some of the steps, and the loss over all of them."""
    with new_figure(2.3, 2.05 * len(stages) + 3) as figure:
        *panels, curve = figure.subplots(1, len(stages) + 1, width_ratios=[1] * len(stages) + [1.2])
        for axes, (number, pixels) in zip(panels, stages.items(), strict=True):
            _show(axes, pixels, f"Step {number}")
            axes.set_axis_off()
        curve.semilogy(range(1, len(losses) + 1), losses)
        curve.set(xlabel="Step", ylabel="Loss")
    save_figure(synth.parent / FOLDER / f"{synth.stem}_course.png", figure)
