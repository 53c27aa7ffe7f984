"""Synthesising a set of images into a folder of stimuli, picking up where an earlier call stopped."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path

import pandas as pd

from striate.protocols.errors import StriateError, needs_extra
from striate.protocols.images import file_hash
from striate.protocols.settings import validate
from striate.protocols.tables import write_table
from striate.synthesis.catalogue import Sources, add_to_catalogue, find_sources, source_labels
from striate.synthesis.made import read_record
from striate.synthesis.orders import Natural, orders_for
from striate.synthesis.recipe import Condition, Recipe
from striate.synthesis.sheets import write_sheet

Progress = Callable[[str, float], None]
MANIFEST = "synths.tsv"
MAX_SAMPLES = 100
_COST = {"pool1": 0.2, "pool2": 0.4, "pool3": 0.7, "pool4": 1.0, "pool5": 1.1}


def synthesise_images(
    images: Sources,
    out: Path | str,
    *,
    layers: Sequence[str] = ("pool4",),
    grids: Sequence[int | str] = (1,),
    samples: int = 3,
    match: bool = False,
    course: bool = False,
    weights: Path | str | None = None,
    device: str | None = None,
    precision: str | None = None,
    progress: Progress = lambda name, share: None,
    **recipe: object,
) -> pd.DataFrame:
    """Make `samples` synths of each image in every layer and grid, and return their rows of `synths.tsv`.

    `recipe` takes the fields of `Recipe`. `match` adds a copy of each with the natural image's spectrum and
    histogram, and `course` a picture of each optimisation. Synths that are already there are kept.
    `progress` is told the file in hand and the share of this call's work that is done.
    """
    out, settings = Path(out), validate(Recipe, recipe, "synth")
    conditions = list(dict.fromkeys(Condition.parse(layer, grid) for layer in layers for grid in grids))
    if not 1 <= samples <= MAX_SAMPLES or not conditions:
        raise StriateError(f"Give a layer, a grid and 1 to {MAX_SAMPLES} --samples, not {samples}.")
    if weights is not None and not Path(weights).is_file():
        raise StriateError(f"{weights} does not exist or is not a file.")
    sources = find_sources(images, out, "source_sha256")
    labels = source_labels(sources, out)
    naturals = [Natural.check(source, out, settings.size_px) for source in sources]
    weights_hash = file_hash(Path(weights)) if weights else None
    orders = [o for n in naturals for o in orders_for(n, conditions, samples, match, settings, weights_hash)]

    if waiting := [order for order in orders if not order.finished]:
        with needs_extra("synthesis"):
            from striate.synthesis.maker import Maker
        maker = Maker(settings, weights, device, precision)
    for natural in naturals:
        natural.save()
    try:
        costs = [0.02 if order.path.exists() else _COST[order.condition.layer] for order in waiting]
        for order, cost, end in zip(waiting, costs, accumulate(costs), strict=True):
            maker.make(
                order, course, partial(_advance, progress, order.path.name, end - cost, cost, sum(costs))
            )
    finally:
        manifest = _index(out, labels)
    for natural in naturals:
        write_sheet(natural.path, manifest[manifest.image == natural.source.stem])
    names = [path.name for order in orders for path in (order.path, order.matched_path) if path]
    return manifest[manifest.file.isin(names)].reset_index(drop=True)


def _advance(progress: Progress, name: str, before: float, cost: float, total: float, share: float) -> None:
    progress(name, (before + share * cost) / total)


def _index(out: Path, labels: dict[str, dict[str, str]]) -> pd.DataFrame:
    """Write the manifest and the catalogue from the records in the images, which a crash cannot leave behind.

    `labels` holds what the sources' own catalogue says of each image.
    """
    records = [
        {"file": path.name, **record}
        for path in sorted(out.glob("[!.]*.png"))
        if (record := read_record(path)) and "image" in record
    ]
    rows = []
    for record in records:
        known = labels.get(record["image"], {})
        row = {"class": record["image"]} | {
            key: known[key] for key in ("class", "category", "kind") if key in known
        }
        own = {key: record[key] for key in ("file", "layer", "grid", "sample") if key in record}
        rows.append(
            row
            | own
            | {"set": "natural" if "layer" not in record else "matched" if record["matched"] else "synth"}
        )
    add_to_catalogue(out, rows)
    manifest = pd.json_normalize([record for record in records if "layer" in record], sep="_")
    if len(manifest):
        write_table(out / MANIFEST, manifest)
    return manifest
