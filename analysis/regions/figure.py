"""Regions on axial slices, or on a surface from three sides."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from striate.analysis.regions.builder import Region
from striate.analysis.regions.space import Space
from striate.analysis.regions.spaces import first_volume
from striate.analysis.slices import View
from striate.analysis.trials import Flags, Integers
from striate.analysis.volumes import Grid
from striate.protocols.plotting import WIDTH_IN, new_figure

_MAX_SLICES, _N_COLUMNS = 8, 4
_COLOURS = [colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2)) if i // 2 != 7]
"""Without the greys, which the background has."""
_VIEWS = {
    "From below": (0, 1, -3),
    "From behind": (0, 2, -2),
    "From the left": (1, 2, -1),
    "From the right": (1, 2, 1),
}
"""The axes that run across and up, and the one, counted from 1, that points at the viewer."""


def region_figure(regions: Mapping[str, Region], space: Space, reference: Path) -> Figure | None:
    """None if there is nothing to show, or no mesh to show it on."""
    groups: dict[bool, dict[str, Flags]] = {False: {}, True: {}}
    for name, region in regions.items():
        if region.sides is not None and region.sides.any():
            groups[bool(region.fits) or region.source == "contrast"][name] = region.sides > 0
    layers = [_paint(masks) for masks in groups.values() if masks]
    if not layers or not space.has_geometry:
        return None
    if isinstance(space.layout, Grid):
        return _slices(layers, View(space.layout), reference)
    with new_figure(3.0 * len(layers)) as figure:
        for band, (keys, names) in zip(
            figure.subfigures(len(layers), squeeze=False)[:, 0], layers, strict=True
        ):
            for axes, title in zip(band.subplots(1, len(_VIEWS)), _VIEWS, strict=True):
                _surface(axes, title, space, keys)
            band.legend(handles=_legend(names), loc="outside lower center", ncols=9, frameon=False)
    return figure


def _paint(masks: Mapping[str, Flags]) -> tuple[Integers, list[str]]:
    """The number, from 1, of the smallest region at each unit, and the names of those that show."""
    keys, names = np.zeros(next(iter(masks.values())).shape, np.intp), list(masks)
    for name in sorted(masks, key=lambda name: -masks[name].sum()):
        keys[masks[name]] = names.index(name) + 1
    shown = np.union1d(keys, [0])
    return np.searchsorted(shown, keys), [names[key - 1] for key in shown[1:]]


def _colours(keys: Integers) -> Integers:
    return np.asarray((keys - 1) % len(_COLOURS))


def _legend(names: list[str]) -> list[Patch]:
    return [Patch(color=_COLOURS[i % len(_COLOURS)], label=name) for i, name in enumerate(names[:54])]


def _choose_slices(keys: Integers) -> list[int]:
    """Those that between them show the most of every region."""
    counts = np.array([np.bincount(layer.ravel(), minlength=keys.max() + 1)[1:] for layer in keys])
    shares, chosen = counts / counts.max(axis=0), list[int]()
    while len(chosen) < _MAX_SLICES and shares.any():
        chosen.append(best := int(shares.sum(axis=1).argmax()))
        shares *= 1 - 0.9 * counts[best] / counts.max(axis=0)
        shares[best] = 0
    return sorted(chosen)


def _slices(layers: list[tuple[Integers, list[str]]], view: View, reference: Path) -> Figure:
    head = view.upright(first_volume(reference))
    chosen = [_choose_slices(view.upright(keys)) for keys, _ in layers]
    n_rows = [-(-len(own) // _N_COLUMNS) for own in chosen]
    heights_in = [n * view.height_in * WIDTH_IN / 9 + 0.55 for n in n_rows]
    with new_figure(sum(heights_in)) as figure:
        bands = figure.subfigures(len(layers), squeeze=False, height_ratios=heights_in)[:, 0]
        for band, (keys, names), indices, n in zip(bands, layers, chosen, n_rows, strict=True):
            for place, index in enumerate(indices, 1):
                axes, layer = band.add_subplot(n, _N_COLUMNS, place), view.upright(keys)[index]
                view.backdrop(axes, head[index], float(np.percentile(head, 99.5)))
                style = {"cmap": ListedColormap(_COLOURS), "vmin": -0.5, "vmax": len(_COLOURS) - 0.5}
                view.show(axes, np.where(layer > 0, _colours(layer), np.nan), **style)
            band.legend(handles=_legend(names), loc="outside lower center", ncols=9, frameon=False)
    return figure


def _surface(axes: Axes, title: str, space: Space, keys: Integers) -> None:
    across, up, toward = _VIEWS[title]
    xyz_mm = space.xyz_mm(np.ones(keys.shape, bool))
    nearness = np.sign(toward) * xyz_mm[:, abs(toward) - 1]
    greys = 0.45 + 0.45 * (nearness - nearness.min()) / max(np.ptp(nearness), 1e-9)
    colours = np.where(keys[:, None] > 0, np.array(_COLOURS)[_colours(keys), :3], greys[:, None])
    order = np.argsort(nearness, kind="stable")
    size = float(np.clip(1.5e5 / len(keys), 0.5, 20))
    axes.scatter(
        xyz_mm[order, across], xyz_mm[order, up], size, colours[order], linewidths=0, rasterized=True
    )
    axes.set(title=title, aspect="equal", xticks=[], yticks=[], frame_on=False)
    if title == "From the left":
        axes.invert_xaxis()
    elif not across:
        axes.text(0, 1, "L", va="top", transform=axes.transAxes)
