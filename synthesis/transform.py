"""The low-level controls on files: each writes PNG images and a table that describes them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from striate.protocols.errors import StriateError
from striate.protocols.images import Pixels, file_hash, read_image
from striate.protocols.ordering import seeded
from striate.protocols.tables import write_table
from striate.synthesis import controls
from striate.synthesis.catalogue import Sources, add_to_catalogue, find_sources, source_labels
from striate.synthesis.made import Record, already_made, save_png

MAX_SIDE_PX = 4096
MAX_SCENES = 100
MAX_TILES = 256
Size = tuple[int, int] | None
"""Width and height to crop and scale to."""


def _read(path: Path, size_px: Size) -> Pixels:
    if size_px and not 8 <= min(size_px) <= max(size_px) <= MAX_SIDE_PX:
        raise StriateError(f"--size is {size_px}. Use 8 to {MAX_SIDE_PX} pixels a side.")
    if max((pixels := read_image(path, size_px)).shape[:2]) > MAX_SIDE_PX:
        raise StriateError(f"{path} is over {MAX_SIDE_PX} pixels on a side. Scale it down with --size.")
    return pixels


def _apply(
    control: str,
    sources: Sequence[Path],
    out: Path,
    variants: Mapping[str, Record],
    make: Callable[[Path, Record], Pixels],
    measure: Callable[[Pixels], Record] = lambda pixels: {},
) -> pd.DataFrame:
    """Write `make(source, settings)` for each source and each of `variants`: settings, by suffix."""
    labels, planned = source_labels(sources, out), []
    for source, (suffix, settings) in product(sources, variants.items()):
        identity = {"control": control, "source_sha256": file_hash(source), **settings}
        path = out / f"{source.stem}_{suffix}.png"
        planned.append((source, suffix, path, identity, already_made(path, identity)))
    rows, entries = [], []
    for source, suffix, path, identity, there in planned:
        if not there:
            save_png(path, make(source, identity), identity)
        grey = controls.luminance(pixels := read_image(path))
        levels = {"luminance_mean": grey.mean(), "luminance_sd": grey.std()}
        rows.append({"file": path.name, "source": source.name, **levels, **measure(pixels)})
        entries.append({"class": source.stem, **labels[source.stem], "file": path.name, "set": suffix})
    add_to_catalogue(out, entries)
    write_table(out / f"{control}.tsv", table := pd.DataFrame(rows).round(5))
    return table


def _sources(images: Sources, out: Path, size_px: Size) -> list[Path]:
    """Each is read once now, so that a bad one is refused before anything is written."""
    sources = find_sources(images, out, "control")
    for source in sources:
        _read(source, size_px)
    return sources


def match_images(
    images: Sources, model: Path | str, out: Path | str, *, size_px: Size = None
) -> pd.DataFrame:
    """Give each image, cropped and scaled to the size of `model`, that image's spectrum and histogram."""
    wanted = _read(Path(model), size_px)
    size_px = wanted.shape[1], wanted.shape[0]
    return _apply(
        "matched",
        _sources(images, Path(out), size_px),
        Path(out),
        {"matched": {"model_sha256": file_hash(Path(model)), "size_px": list(size_px)}},
        lambda source, _: controls.match_image(_read(source, size_px), wanted),
        lambda pixels: asdict(controls.likeness(pixels, wanted)),
    )


def normalise_scenes(images: Sources, out: Path | str, *, size_px: Size = None) -> pd.DataFrame:
    """Give whole scenes their mean amplitude spectrum, in grey.

    The table also describes the visible part: all but the lower-right quadrant, which an occluder hides.
    """
    sources = find_sources(images, Path(out), "control")
    if not 2 <= len(sources) <= MAX_SCENES:
        raise StriateError(f"A mean spectrum takes 2 to {MAX_SCENES} scenes, not {len(sources)}.")
    scenes = [_read(source, size_px) for source in sources]
    for source, scene in zip(sources, scenes, strict=True):
        if scene.shape[:2] != scenes[0].shape[:2]:
            theirs, ours = ("{1} x {0}".format(*own.shape) for own in (scene, scenes[0]))
            raise StriateError(
                f"{source} is {theirs} pixels, but {sources[0]} is {ours}. "
                "Give --size, in the shape to be shown."
            )
    made = dict(zip(sources, controls.mean_spectrum(scenes), strict=True))
    height, width = scenes[0].shape[:2]
    visible = np.ones((height, width), bool)
    visible[height // 2 :, width // 2 :] = False
    settings = {
        "scenes": sorted(file_hash(source)[:12] for source in sources),
        "size_px": [width, height],
    }
    return _apply(
        "normalized",
        sources,
        Path(out),
        {"normalized": settings},
        lambda source, _: made[source],
        lambda pixels: {"visible_mean": pixels[visible].mean(), "visible_sd": pixels[visible].std()},
    )


def scramble_images(
    images: Sources,
    out: Path | str,
    *,
    coherences: Sequence[float] = (),
    grids: Sequence[int] = (),
    size_px: Size = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Scramble each image's phases at each of `coherences` (0 to 1), and its tiles on each of `grids`.

    One image's coherences share their random phases, so they form a graded series. With neither, 0 is used.
    """
    coherences = coherences or ([] if grids else [0.0])
    if not all(0 <= coherence <= 1 for coherence in coherences) or not all(
        1 <= grid <= MAX_TILES for grid in grids
    ):
        raise StriateError(f"Use a --coherence from 0 to 1 and a --grid from 1 to {MAX_TILES}.")
    shared = {"seed": seed, "size_px": size_px and list(size_px)}
    variants = {f"phase{100 * coherence:03g}": {"coherence": coherence, **shared} for coherence in coherences}
    variants |= {f"grid{grid}": {"grid": grid, **shared} for grid in grids}

    def make(source: Path, settings: Record) -> Pixels:
        pixels, rng = _read(source, size_px), seeded(seed, source.stem, settings.get("grid"))
        if "grid" in settings:
            return controls.scramble_grid(pixels, settings["grid"], rng)
        return controls.scramble_phases(pixels, settings["coherence"], rng)

    return _apply("scrambled", _sources(images, Path(out), size_px), Path(out), variants, make)
