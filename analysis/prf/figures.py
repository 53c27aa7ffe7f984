"""Figures of receptive fields. Tables have the columns of prf.tsv."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from striate.analysis.prf.overlaps import REACH
from striate.analysis.prf.stimulus import Stimulus
from striate.analysis.slices import View
from striate.analysis.volumes import Grid, Singles, Voxels
from striate.protocols.plotting import WIDTH_IN, new_figure

_N_SLICES = 4
_MOST_PANELS = 5
_MOST_FIELDS = 2000


def _some(fields: pd.DataFrame) -> pd.DataFrame:
    return fields.iloc[:: len(fields) // _MOST_FIELDS + 1]


def coverage_figure(groups: Mapping[str, pd.DataFrame], stimulus: Stimulus) -> Figure:
    (width_deg, height_deg), names = stimulus.extent_deg, list(groups)[:_MOST_PANELS]
    x_deg, y_deg = (
        np.linspace(-REACH * side, REACH * side, 70, dtype=np.float32) for side in stimulus.extent_deg
    )
    shown = np.pad(stimulus.frames.max(axis=0), 1)
    right, top = 0.5 * np.array(stimulus.extent_deg) * shown.shape[::-1] / stimulus.frames.shape[:0:-1]
    panel_in = min(3.2, (WIDTH_IN - 1.2) / len(names))
    with new_figure(0.8 + panel_in * min(height_deg / width_deg, 1.5), 1.2 + panel_in * len(names)) as figure:
        panels = figure.subplots(1, len(names), squeeze=False, sharey=True)[0]
        for axes, name in zip(panels, names, strict=True):
            x, y, size = _some(groups[name])[["x_deg", "y_deg", "size_deg"]].to_numpy(np.float32).T
            across, up = ((points[:, None] - at) / size for points, at in ((x_deg, x), (y_deg, y)))
            nearest = np.array([(across**2 + row**2).min(axis=1) for row in up])
            box = (x_deg[0], x_deg[-1], y_deg[0], y_deg[-1])
            image = axes.imshow(
                np.exp(-nearest / 2), origin="lower", extent=box, vmin=0, vmax=1, cmap="Blues"
            )
            axes.plot(x, y, ".", color="#ffb000", ms=1.5, mew=0, rasterized=True)
            axes.contour(
                shown, [0.5], origin="upper", extent=(-right, right, -top, top), colors="0.55", linewidths=0.8
            )
            axes.set(title=f"{name} ({len(groups[name]):,})", xlabel="x (deg)", xlim=box[:2], ylim=box[2:])
        panels[0].set_ylabel("y (deg)")
        figure.colorbar(image, cax=panels[-1].inset_axes((1.04, 0, 0.04, 1)), label="Coverage")
    return figure


def size_figure(groups: Mapping[str, pd.DataFrame], extent_deg: tuple[float, float]) -> Figure:
    """The first of `groups` holds the others, and gets a curve only if it is alone."""
    every, edges_deg = next(iter(groups.values())), np.linspace(0, max(extent_deg) / 2, 9)
    with new_figure(3.0, 8.0) as figure:
        sizes, delays = figure.subplots(1, 2, width_ratios=[3, 2])
        sizes.plot(
            *_some(every)[["eccentricity_deg", "size_deg"]].to_numpy().T,
            ".",
            color="0.8",
            ms=2,
            rasterized=True,
        )
        for name in list(groups)[len(groups) > 1 :][:10]:
            bins = groups[name].groupby(pd.cut(groups[name].eccentricity_deg, edges_deg))
            enough = bins.size() >= 5
            middle_deg = bins.eccentricity_deg.median()[enough]
            low, median, high = (bins.size_deg.quantile(share)[enough] for share in (0.25, 0.5, 0.75))
            (line,) = sizes.plot(middle_deg, median, "o-", ms=3.5, label=name)
            sizes.fill_between(middle_deg, low, high, color=line.get_color(), alpha=0.15, lw=0)
        top_deg = 1.3 * every.size_deg.quantile(0.97)
        sizes.set(
            xlabel="Eccentricity (deg)", ylabel="Size (deg)", xlim=(0, 1.1 * edges_deg[-1]), ylim=(0, top_deg)
        )
        sizes.legend(frameon=False, loc="upper left")
        centre_s = every.delay_s.median()
        delays.hist(every.delay_s, np.linspace(centre_s - 3, centre_s + 3, 32), color="#4c78a8")
        delays.set(xlabel="Delay beyond the usual HRF (s)", ylabel="Units")
    return figure


def maps_figure(
    fields: pd.DataFrame, grid: Grid, voxels: Voxels, mean: Singles, extent_deg: tuple[float, float]
) -> Figure:
    """`fields` has a row for each of `voxels`, with NaN for those that are not to be shown."""
    rows = {
        "angle_deg": ("Angle (deg)", "hsv", -180, 180),
        "eccentricity_deg": ("Eccentricity (deg)", "turbo", 0, max(extent_deg) / 2),
        "size_deg": ("Size (deg)", "viridis", 0, fields.size_deg.quantile(0.95)),
        "r2": ("R²", "inferno", 0, 1),
    }
    view = View(grid)
    shown, backdrop = (view.upright(grid.fill(voxels, own)) for own in (fields.r2.notna().to_numpy(), mean))
    slices = np.sort(np.argsort(-shown.sum(axis=(1, 2)), kind="stable")[:_N_SLICES])
    with new_figure(0.3 + len(rows) * view.height_in, 1.2 + 2.2 * len(slices)) as figure:
        panels = figure.subplots(len(rows), len(slices), squeeze=False)
        for row, (column, (title, colours, low, high)) in zip(panels, rows.items(), strict=True):
            volume = np.where(shown, view.upright(grid.fill(voxels, fields[column].to_numpy())), np.nan)
            for axes, index in zip(row, slices, strict=True):
                view.backdrop(axes, backdrop[index], backdrop.max())
                image = view.show(axes, volume[index], cmap=colours, vmin=low, vmax=high)
            bar = figure.colorbar(image, cax=row[-1].inset_axes((1.04, 0, 0.05, 1)), label=title)
            if column == "angle_deg":
                bar.set_ticks(
                    np.linspace(-180, 180, 5).tolist(), labels=["left", "down", "right", "up", "left"]
                )
    return figure


def example_figure(traces: Singles, lengths: Sequence[int]) -> Figure:
    with new_figure(1.9) as figure:
        axes = figure.subplots()
        axes.plot(traces[0], color="0.6", lw=0.7, label="Measured")
        axes.plot(traces[1], color="#e45756", lw=1.1, label="Fitted")
        for start in np.cumsum(lengths)[:-1]:
            axes.axvline(start, color="0.3", lw=0.6)
        axes.set(xlabel="Volume", ylabel="Signal change", xlim=(0, sum(lengths)))
        figure.legend(frameon=False, loc="outside right upper")
    return figure
