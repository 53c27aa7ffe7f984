"""Figures of results: the lag, maps and decoding."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from nibabel import affines, orientations
from numpy.typing import NDArray

from striate.analysis.contrasts import TARGET_MINUS_SURROUND
from striate.analysis.decode import DecodingReport
from striate.analysis.decoding import Decoding
from striate.analysis.latency import LAGS_S, PHYSIOLOGICAL_S, Latency
from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid, read_volume
from striate.protocols.plotting import new_figure

_N_SLICES = 4
_SHOWN_T = 3.1
_REGION_COLOURS = {"V1": "#4c78a8", "V2": "#9ecae9", "Occluded patch": "#f58518"}


def latency_figure(latency: Latency) -> Figure:
    with new_figure(2.2, 5.0) as figure:
        axes = figure.subplots()
        axes.axvspan(-PHYSIOLOGICAL_S, PHYSIOLOGICAL_S, color="0.93", label="Physiological")
        axes.plot(LAGS_S, latency.fit, color="C0")
        axes.axvline(latency.used_s, color="C3", label=f"Used: {latency.used_s:+g} s")
        axes.set(xlabel="Added to onsets (s)", ylabel="Variance explained", ylim=(0, None))
        axes.legend(frameon=False)
    return figure


def maps_figure(
    maps: Mapping[str, Path], grid: Grid, areas: Mapping[str, Flags], patch: Flags | None
) -> Figure:
    """The axial slices with the most patch or, failing that, the strongest responses; left is left."""
    orientation = orientations.io_orientation(grid.affine)

    def upright(volume: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(orientations.apply_orientation(volume, orientation)).T

    mean, overall_t = upright(read_volume(maps["mean"])), upright(read_volume(maps["all"]))
    interest = upright(patch) if patch is not None and patch.any() else np.maximum(overall_t, 0) ** 2
    slices = np.sort(np.argsort(-interest.sum(axis=(1, 2)), kind="stable")[:_N_SLICES])
    sizes_mm = affines.voxel_sizes(grid.affine)[np.argsort(orientation[:, 0])]
    rows = {"All trials": overall_t}
    if TARGET_MINUS_SURROUND in maps:
        rows["Target minus surround"] = upright(read_volume(maps[TARGET_MINUS_SURROUND]))
    shape = mean.shape[1] * sizes_mm[1] / (mean.shape[2] * sizes_mm[0])
    with new_figure(0.3 + (len(rows) + bool(areas)) * 2.2 * float(np.clip(shape, 0.5, 1.4))) as figure:
        panels = figure.subplots(len(rows) + bool(areas), len(slices), squeeze=False)
        view = {"origin": "lower", "aspect": sizes_mm[1] / sizes_mm[0], "interpolation": "nearest"}
        for (_, column), axes in np.ndenumerate(panels):
            axes.imshow(mean[slices[column]], cmap="gray", vmin=0, vmax=1.3 * max(mean.max(), 1e-9), **view)
            axes.set(xticks=[], yticks=[], frame_on=False)
            axes.text(0.01, 0.98, "L", color="white", va="top", transform=axes.transAxes)
        for row, (title, t) in zip(panels, rows.items(), strict=False):
            limit = max(np.abs(t).max(), 2 * _SHOWN_T)
            for axes, index in zip(row, slices, strict=True):
                shown = np.where(np.abs(t[index]) > _SHOWN_T, t[index], np.nan)
                image = axes.imshow(shown, cmap="RdYlBu_r", vmin=-limit, vmax=limit, **view)
            row[0].set_ylabel(title)
            figure.colorbar(image, cax=row[-1].inset_axes((1.04, 0, 0.05, 1)), label=f"t, beyond {_SHOWN_T}")
        if areas:
            regions = {**areas, **({} if patch is None else {"Occluded patch": patch})}
            for name, region in regions.items():
                for axes, layer in zip(panels[-1], upright(region)[slices], strict=True):
                    axes.imshow(
                        np.where(layer, 1, np.nan), cmap=ListedColormap([_REGION_COLOURS[name]]), **view
                    )
            panels[-1, 0].set_ylabel("Regions")
            handles = [Patch(color=_REGION_COLOURS[name], label=name) for name in regions]
            figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    return figure


def decoding_figure(regions: Mapping[str, list[DecodingReport]]) -> Figure:
    """For each class set, accuracy by region and classifier, and the confusions of the first of each."""
    first_region, (first, *_) = next(iter(regions.items()))
    with new_figure(2.7 * len(first.sets)) as figure:
        panels = figure.subplots(len(first.sets), 2, squeeze=False, width_ratios=[3, 2])
        for (bars, matrix), (name, result) in zip(panels, first.sets.items(), strict=True):
            results = {
                f"{region}\n{report.options.classifier.upper()}": report.sets[name]
                for region, reports in regions.items()
                for report in reports
            }
            _accuracies(bars, results)
            bars.set_title(f"{name.capitalize()} trials")
            _confusions(matrix, result, name)
            matrix.set_title(f"{first_region}, {first.options.classifier.upper()}")
    return figure


def _accuracies(axes: Axes, results: Mapping[str, Decoding]) -> None:
    places = np.arange(len(results))
    axes.bar(
        places,
        [result.accuracy for result in results.values()],
        0.6,
        color="#4c78a8",
        tick_label=list(results),
    )
    axes.axhline(next(iter(results.values())).chance, color="k", ls="--", lw=1, label="Chance")
    if limits := [result.null_95 for result in results.values() if result.null_95 is not None]:
        axes.hlines(limits, places - 0.36, places + 0.36, color="#f58518", label="95% of\npermutations")
    axes.set(ylim=(0, 1.02), ylabel="Accuracy")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def _confusions(axes: Axes, result: Decoding, set_name: str) -> None:
    counts = np.array(result.confusion)
    shares = counts / counts.sum(axis=1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        axes.text(
            column, row, str(count), ha="center", va="center", color="w" if shares[row, column] > 0.6 else "k"
        )
    names = [name.removesuffix(f"_{set_name}") for name in result.classes]
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="Shown")
