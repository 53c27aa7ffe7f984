"""The geometry of a network's layers, from the images alone."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from striate.analysis.geometry.lineups import catalogue_file, make_lineups, narrow, one_set, read_images
from striate.analysis.geometry.measuring import measure_layer
from striate.analysis.geometry.methods import network_methods
from striate.analysis.geometry.reporting import remove_outdated, report_geometry
from striate.analysis.geometry.results import Geometry, Size
from striate.analysis.sections import Section
from striate.protocols.analyses.geometry import GeometrySettings
from striate.protocols.errors import StriateError
from striate.protocols.files import software_versions
from striate.protocols.images import Pixels, check_image, read_image
from striate.protocols.settings import validate

MAX_VALUES = 300_000_000
_SHIFT = 1 / 16
"""Of an image's side."""


def layer_geometry(
    images: Path | str,
    out: Path | str,
    network: str,
    layers: Sequence[str] = (),
    *,
    synth_set: str | None = None,
    synth_layer: str | None = None,
    grid: str | None = None,
    size_px: int | None = None,
    pool: int | None = None,
    weights: Path | str | None = None,
    device: str | None = None,
    seed: int = 0,
    tell: Callable[[str], None] = lambda message: None,
    **settings: object,
) -> Section:
    """Distances, selectivity, triangles and classification in `layers` (by default last_conv and last_fc).

    `images` is a table such as images.tsv, beside its files. `size_px` to `device` are as for
    `striate.synthesis.features.Extractor`, and the rest as for `measure_geometry`.
    """
    source, chosen = catalogue_file(images), validate(GeometrySettings, settings, "The options")
    rows = one_set(
        narrow(read_images(source), source, {"set": synth_set, "layer": synth_layer, "grid": grid})
    )
    lineups, warnings = make_lineups(rows, source)
    if not lineups:
        raise StriateError(
            f"{source} has fewer than two classes with a natural image and two synths of one layer and grid. "
            "Run striate synth with --samples 2 on two images or more."
        )
    paths = [source.parent / row["file"] for row in rows]
    for path in paths:
        check_image(path)
    from striate.synthesis.features import LAST_CONV, LAST_FC, Extractor  # torch is slow to load
    from striate.synthesis.networks import full_name

    extractor = Extractor(
        network, layers or (LAST_CONV, LAST_FC), size_px=size_px, pool=pool, weights=weights, device=device
    )
    pixels, shift_px = (
        [read_image(path, (extractor.size_px,) * 2) for path in paths],
        round(extractor.size_px * _SHIFT),
    )
    sizes = {layer: values.shape[1] for layer, values in extractor(pixels[:1]).items()}
    if (n_values := 2 * len(paths) * sum(sizes.values())) > MAX_VALUES:
        raise StriateError(f"That is {n_values:,} activations; the limit is {MAX_VALUES:,}. Use --pool.")
    made = Geometry(
        kind="network",
        name=full_name(extractor.config) if weights is None else f"{network} ({Path(weights).name})",
        settings=chosen,
        seed=seed,
        options={"size_px": extractor.size_px, "pool": pool, "shift_px": shift_px},
        sources={layer: Size(n_units=size, n_used=size) for layer, size in sizes.items()},
        warnings=warnings,
        software=software_versions("torch", "timm", "numba"),
    )
    tell(f"Passing {len(paths)} images and their shifted copies through {made.name}")
    features, moved = extractor(pixels), extractor(_shifted(own, shift_px) for own in pixels)
    measured = [
        (layer, lineup, measure_layer(features[layer], moved[layer], lineup, chosen, seed))  # type: ignore[arg-type]
        for layer in sizes
        for lineup in lineups
    ]
    stem = f"network-{re.sub('[^A-Za-z0-9]', '', network)}"
    section = report_geometry(made, measured, Path(out), stem)
    section.methods = network_methods(made)
    remove_outdated(section, Path(out), stem)
    return section


def _shifted(pixels: Pixels, by_px: int) -> Pixels:
    """Moved down and to the right, with the edge mirrored into the gap."""
    return np.pad(pixels, [(by_px, 0), (by_px, 0), (0, 0)][: pixels.ndim], "reflect")[:-by_px, :-by_px]
