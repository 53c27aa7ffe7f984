"""Figures of encoding models."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from striate.analysis.encoding.filters import ORIENTATIONS_DEG
from striate.analysis.encoding.model import Encoding
from striate.analysis.encoding.tables import ALPHA
from striate.analysis.trials import Flags
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats
from striate.protocols.plotting import new_figure

_N_EXAMPLES, _MAX_LINES, _MAX_SLANTED, _MAX_BOXES = 6, 6, 6, 16
_BLUE = "#4c78a8"


def accuracy_figure(result: Encoding, units: pd.DataFrame, areas: Mapping[str, Flags]) -> Figure:
    """r over units, by model, by area and by signal-to-noise, and identification, as far as each applies."""
    filled = {name: own for name, own in areas.items() if units.r[own].notna().any()}
    panels = ["r"] + ["snr"] * bool((units.snr > 0).sum() >= 4) + ["areas"] * (len(filled) > 1)
    panels += ["models"] * (len(result.r_by_model) > 1) + ["sets"] * bool(
        len(result.identification[result.model])
    )
    rows = [panels] if len(panels) <= 3 - ("snr" in panels) else [panels[:2], panels[2:]]
    with new_figure(2.9 * len(rows)) as figure:
        axes: dict[str, Axes] = {}
        for row, part in zip(rows, figure.subfigures(len(rows), squeeze=False)[:, 0], strict=True):
            axes |= dict(zip(row, part.subplots(1, len(row), squeeze=False)[0], strict=True))
        passed = units.p < ALPHA
        axes["r"].hist(
            [units.r[~passed].dropna(), units.r[passed]],
            np.linspace(min(units.r.min(), -0.2), 1, 41).tolist(),
            stacked=True,
            color=["0.75", _BLUE],
            label=["Others", f"p < {ALPHA}"],
        )
        axes["r"].set(xlabel=f"Held-out r, {result.model} model", ylabel="Units")
        axes["r"].legend(frameon=False)
        if "snr" in axes:
            _by_snr(axes["snr"], units, filled)
        if "areas" in axes:
            _boxes(axes["areas"], {name: units.r[own].to_numpy() for name, own in filled.items()})
        if "models" in axes:
            _boxes(axes["models"], result.r_by_model)
        if "sets" in axes:
            _identification(axes["sets"], result.identification)
    return figure


def _boxes(axes: Axes, scores: Mapping[str, Floats]) -> None:
    names = list(scores)[:_MAX_BOXES]
    axes.axhline(0, color="0.8", lw=1)
    axes.boxplot([scores[name][np.isfinite(scores[name])] for name in names], whis=(5, 95), showfliers=False)
    rotation, side = (90, "center") if len(names) > _MAX_SLANTED else (30, "right")
    axes.set_xticks(range(1, len(names) + 1), names, rotation=rotation, ha=side)
    axes.set(ylabel="Held-out r")


def _by_snr(axes: Axes, units: pd.DataFrame, areas: Mapping[str, Flags]) -> None:
    def medians(own: pd.DataFrame) -> pd.DataFrame:
        own = own[own.snr > 0].sort_values("snr")
        return own.groupby(np.arange(len(own)) * min(8, max(2, len(own) // 5)) // max(len(own), 1)).median()

    for name in list(areas)[:_MAX_LINES]:
        axes.plot("snr", "r", "o-", ms=3, data=medians(units[areas[name]]), label=name)
    axes.plot("snr", "ceiling", "k:", data=medians(units), label="Noise ceiling")
    axes.set(xscale="log", xlabel="Signal-to-noise ratio of one showing", ylabel="Median r")
    _plain_log_axis(axes)
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))


def _plain_log_axis(axes: Axes) -> None:
    axes.xaxis.set_major_formatter("{x:.2g}" if axes.get_xlim()[1] < 100 else "{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _identification(axes: Axes, curves: Mapping[str, Floats]) -> None:
    for index, (name, curve) in enumerate(curves.items()):
        sizes = np.arange(1, len(curve) + 1)
        axes.plot(sizes, curve, label=name, lw=1.2 if index else 3.5)  # a rival may lie on top of the first
    axes.plot(sizes, 1 / sizes, "k:", label="Chance")
    axes.set(xlabel="Images to choose from", ylabel="Share identified", ylim=(0, 1.02))
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))


def tuning_figure(result: Encoding, best: pd.DataFrame, size_deg: float | None) -> Figure:
    """Of the units in `best`, rows of the unit table: a few envelopes, all the centres, and mean curves."""
    width, unit = (size_deg, "deg") if size_deg else (1, "image widths")
    edges, tuning = (-width / 2, width / 2), result.tuning
    with new_figure(5) as figure:
        top, bottom = figure.subfigures(2, squeeze=False, height_ratios=[2, 3])[:, 0]
        examples = top.subplots(1, _N_EXAMPLES, sharex=True, sharey=True)
        for axes, row in zip(examples, best.itertuples(), strict=False):
            peak = abs(tuning.envelope[row.Index]).max()
            axes.imshow(tuning.envelope[row.Index], "RdBu_r", vmin=-peak, vmax=peak, extent=(*edges, *edges))
            axes.plot(row.x_image * width, row.y_image * width, "k+")
            axes.set_title(f"Unit {row.Index}, r = {row.r:.2f}", size=9)
        for axes in examples[len(best) :]:
            axes.set_axis_off()
        examples[0].set(ylabel=f"y ({unit})")

        places, orientations, frequencies = bottom.subplots(1, 3)
        placed = best.dropna(subset="x_image")[::-1]
        dots = places.scatter(
            placed.x_image * width, placed.y_image * width, 8, placed.r, vmin=0, vmax=1, rasterized=True
        )
        places.set(xlim=edges, ylim=edges, aspect=1, xlabel=f"x ({unit})", ylabel=f"y ({unit})")
        bottom.colorbar(dots, ax=places, label="r", shrink=0.7)

        curves, steps = tuning.by_orientation[best.index], np.arange(-4, 5)
        aligned = (curves.argmax(axis=1)[:, None] + steps) % len(ORIENTATIONS_DEG)
        _mean_curve(orientations, steps * ORIENTATIONS_DEG[1], np.take_along_axis(curves, aligned, 1), "")
        orientations.set(xlabel="Degrees from the best orientation", xticks=range(-90, 91, 45))

        groups = np.array_split(placed.sort_values("eccentricity_image").index, min(3, max(1, len(placed))))
        for group in groups if len(placed) else [best.index]:
            near, far = best.eccentricity_image[group].agg(["min", "max"]) * width
            label = f"{near:.2g} to {far:.2g}" if len(placed) else "unknown"
            _mean_curve(frequencies, tuning.cycles / width, tuning.by_frequency[group], label)
        frequencies.set_xscale("log", base=2)
        frequencies.set(xlabel=f"Cycles per {'degree' if size_deg else 'image'}")
        _plain_log_axis(frequencies)
        frequencies.legend(frameon=False, title=f"Eccentricity ({unit})", fontsize=8, title_fontsize=8)
    return figure


def _mean_curve(axes: Axes, x: Floats, curves: Singles, label: str) -> None:
    curves = curves / np.maximum(abs(curves).max(axis=1, keepdims=True), 1e-20)
    axes.errorbar(x, curves.mean(axis=0), curves.std(axis=0) / np.sqrt(len(curves)), label=label)
    axes.update_datalim([(x[0], 0)])
    axes.set(ylabel="Predicted response, scaled")
