"""Figures of a fit: its lag, its t maps, its quality and its noise."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from striate.analysis.betas import Provenance
from striate.analysis.contrasts import TARGET_MINUS_SURROUND
from striate.analysis.glm import GlmResult
from striate.analysis.latency import LAGS_S, PHYSIOLOGICAL_S, Latency
from striate.analysis.layouts import read_maps
from striate.analysis.models.runs import FAMILY
from striate.analysis.slices import View
from striate.analysis.summary import Quality
from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid, read_volume
from striate.protocols.plotting import new_figure

_N_SLICES = 4
_SHOWN_T = 3.1
_REGION_COLOURS = {"V1": "#4c78a8", "V2": "#9ecae9", "Occluded patch": "#f58518"}
_MEASURES = {
    "tsnr": ("Temporal SNR", "viridis"),
    "r2": ("R²", "inferno"),
    "reliability": ("Split-half r", "RdBu_r"),
    "peak": ("Response peak (s)", "plasma"),
}


def describe(
    fit: GlmResult, areas: Mapping[str, Flags], patch: Flags | None
) -> tuple[Quality, dict[str, Figure]]:
    """The medians of a fit's measures of quality, and its figures by topic."""
    values = {
        name: read_maps(fit.layout, fit.maps[name], fit.voxels)[0]
        for name in ("all", *_MEASURES)
        if name in fit.maps
    }
    responding = values.pop("all") > _SHOWN_T
    medians = {name: np.median(own[responding]) for name, own in values.items() if responding.any()}
    if "tsnr" in values:
        medians["tsnr"] = np.median(values["tsnr"])
    figures = {"quality": _quality_figure(fit, values, responding)}
    if fit.provenance.latency.fit:
        figures["latency"] = _latency_figure(fit.provenance.latency)
    if isinstance(fit.layout, Grid):
        figures["maps"] = _maps_figure(fit, View(fit.layout), areas, patch)
    if figure := _noise_figure(fit.noise, fit.provenance):
        figures["noise"] = figure
    return Quality(n_responding=responding.sum(), **medians), figures


def _latency_figure(latency: Latency) -> Figure:
    with new_figure(2.2, 5.0) as figure:
        axes = figure.subplots()
        axes.axvspan(-PHYSIOLOGICAL_S, PHYSIOLOGICAL_S, color="0.93", label="Physiological")
        axes.plot(LAGS_S, latency.fit, color="C0")
        axes.axvline(latency.used_s, color="C3", label=f"Used: {latency.used_s:+g} s")
        axes.set(xlabel="Added to onsets (s)", ylabel="Variance explained", ylim=(0, None))
        axes.legend(frameon=False)
    return figure


def _maps_figure(fit: GlmResult, view: View, areas: Mapping[str, Flags], patch: Flags | None) -> Figure:
    """The slices with the most patch or, failing that, the strongest responses."""
    titles = {"all": "All trials", TARGET_MINUS_SURROUND: "Target minus surround"} | {
        name: name for name in fit.provenance.contrasts
    }
    rows = {
        title: view.upright(read_volume(fit.maps[name])) for name, title in titles.items() if name in fit.maps
    }
    mean = view.upright(read_volume(fit.maps["mean"]))
    interest = (
        view.upright(patch) if patch is not None and patch.any() else np.maximum(rows["All trials"], 0) ** 2
    )
    slices = np.sort(np.argsort(-interest.sum(axis=(1, 2)), kind="stable")[:_N_SLICES])
    with new_figure(0.3 + (len(rows) + bool(areas)) * view.height_in) as figure:
        panels = figure.subplots(len(rows) + bool(areas), len(slices), squeeze=False)
        for (_, column), axes in np.ndenumerate(panels):
            view.backdrop(axes, mean[slices[column]], mean.max())
        for row, (title, t) in zip(panels, rows.items(), strict=False):
            limit = max(np.abs(t).max(), 2 * _SHOWN_T)
            for axes, index in zip(row, slices, strict=True):
                shown = np.where(np.abs(t[index]) > _SHOWN_T, t[index], np.nan)
                image = view.show(axes, shown, cmap="RdYlBu_r", vmin=-limit, vmax=limit)
            row[0].set_ylabel(title)
            figure.colorbar(image, cax=row[-1].inset_axes((1.04, 0, 0.05, 1)), label=f"t, beyond {_SHOWN_T}")
        if areas:
            regions = {**areas, **({} if patch is None else {"Occluded patch": patch})}
            for name, region in regions.items():
                for axes, layer in zip(panels[-1], view.upright(region)[slices], strict=True):
                    view.show(axes, np.where(layer, 1, np.nan), cmap=ListedColormap([_REGION_COLOURS[name]]))
            panels[-1, 0].set_ylabel("Regions")
            handles = [Patch(color=_REGION_COLOURS[name], label=name) for name in regions]
            figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _quality_figure(fit: GlmResult, values: Mapping[str, NDArray[Any]], responding: Flags) -> Figure:
    """Each measure's histogram, under its map on the slice with the most responding voxels."""
    view = View(fit.layout) if isinstance(fit.layout, Grid) else None
    peaks_s = [hrf.peak_s for hrf in FAMILY]
    half_s = (peaks_s[1] - peaks_s[0]) / 2
    fixed = {
        "reliability": np.linspace(-1, 1, 31),
        "peak": np.array([peaks_s[0] - half_s, *np.add(peaks_s, half_s)]),
    }
    heights = [view.height_in, 1.5] if view else [1.8]
    with new_figure(sum(heights) + 0.7) as figure:
        panels = figure.subplots(len(heights), len(values), squeeze=False, height_ratios=heights)
        for column, (name, own) in zip(panels.T, values.items(), strict=True):
            title, colours = _MEASURES[name]
            edges = fixed.get(name, np.linspace(min(own.min(), 0), max(np.percentile(own, 99.8), 1e-3), 31))
            column[-1].hist(own, edges, color="0.8", label="All units")
            column[-1].hist(own[responding], edges, color="#4c78a8", label=f"Responding (t > {_SHOWN_T})")
            column[-1].set(xlabel=title, yticks=[])
            if view:
                index = view.upright(fit.layout.fill(fit.voxels, responding + 1e-6)).sum(axis=(1, 2)).argmax()
                shown = responding if name == "peak" else np.ones_like(responding)
                layer, inside = (
                    view.upright(fit.layout.fill(fit.voxels, each))[index] for each in (own, shown)
                )
                image = view.show(
                    column[0], np.where(inside, layer, np.nan), cmap=colours, vmin=edges[0], vmax=edges[-1]
                )
                figure.colorbar(
                    image, cax=column[-1].inset_axes((0, 1.02, 1, 0.07)), orientation="horizontal", ticks=[]
                )
            column[-1].set_xlim(edges[0], edges[-1])
        figure.legend(
            *panels[-1, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
        )
    return figure


def _noise_figure(path: Path, made: Provenance) -> Figure | None:
    """Motion and the first noise components, with the runs end to end."""
    table = pd.read_csv(path, sep="\t")
    components = table.filter(like="component_").iloc[:, :6]
    moved = bool((table.framewise_displacement > 0).any())
    if not (heights := [1.4] * moved + [0.6 + 0.3 * components.shape[1]] * bool(components.size)):
        return None
    starts = np.cumsum([0, *(run.n_volumes for run in made.runs)])
    with new_figure(sum(heights) + 0.3) as figure:
        panels = figure.subplots(len(heights), squeeze=False, sharex=True, height_ratios=heights)[:, 0]
        if moved:
            panels[0].plot(table.framewise_displacement, lw=0.6, color="#4c78a8")
            panels[0].set(ylabel="Motion (mm)", ylim=(0, max(0.5, 1.1 * table.framewise_displacement.max())))
        if components.size:
            places = -5.0 * np.arange(components.shape[1])
            panels[-1].plot(components + places, lw=0.5, color="0.25")
            panels[-1].set_yticks(places, [str(number + 1) for number in range(len(places))])
            panels[-1].set_ylabel("Noise component")
        for axes in panels:
            across = {"ymin": 0, "ymax": 1, "transform": axes.get_xaxis_transform(), "lw": 0.7}
            axes.vlines(starts[1:-1], color="0.7", **across)
            axes.vlines(np.flatnonzero(table.spike), color="#e45756", **across)
        step = -(-len(made.runs) // 20)
        panels[-1].set_xticks(
            ((starts[1:] + starts[:-1]) / 2)[::step], [str(run.number) for run in made.runs[::step]]
        )
        panels[-1].set(xlim=(0, starts[-1]), xlabel="Run")
    return figure
