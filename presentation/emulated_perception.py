"""How alike the emulated participant finds two images: the truth that analyses of behaviour must recover.

The distance between images i and j is `1 - clarity(i) * clarity(j) * likeness`. Clarity is drawn from the
file's name. Likeness is 1 for two synths of one condition, `fidelity` for a synth and its natural image,
`CATEGORY_LIKENESS` for two natural images of one category, and 0 across categories.
"""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, replacing
from striate.protocols.ordering import seeded
from striate.protocols.rig import Emulation
from striate.protocols.stimuli import listed_images
from striate.protocols.study import Study
from striate.protocols.tables import MISSING

CATEGORY_LIKENESS = 0.6
MAX_IMAGES = 5000
type Columns = Mapping[str, str | float]
"""Of one trial, as its row of the events has them."""


@cache
def _drawn(name: str, low: float, high: float) -> float:
    return float(seeded("perception", name).uniform(low, high))


def clarity(file: str) -> float:
    return _drawn(file, 0.85, 0.95)


def fidelity(columns: Columns, emulation: Emulation) -> float:
    """`1 - natural_gap * f / sqrt(depth * side)`: pool4 2x2 has depth 4 and side 2, and f is the class's."""
    depth, side = (re.search(r"[1-9][0-9]{0,3}", str(columns[name])) for name in ("layer", "grid"))
    constraint = (int(depth[0]) if depth else 1) * (int(side[0]) if side else 1)
    return 1 - emulation.natural_gap * _drawn(str(columns["class"]), 0.75, 1.25) / math.sqrt(constraint)


def planted_distance(columns: Columns, first: int, second: int, emulation: Emulation) -> float:
    """Between the images at two places of a trial, counted from 1."""
    holds_odd = columns.get("odd_place", columns.get("natural_place")) in (first, second)
    if "odd_category" in columns:
        likeness = 0.0 if holds_odd else CATEGORY_LIKENESS
    else:
        likeness = fidelity(columns, emulation) if holds_odd else 1.0
    return 1 - clarity(str(columns[f"file_{first}"])) * clarity(str(columns[f"file_{second}"])) * likeness


def judge(columns: Columns, emulation: Emulation, rng: np.random.Generator) -> tuple[int, float]:
    """The button, and the doubt from 0 to 1 that slows it.

    Doubt depends on the images alone, so a deadline does not favour some answers over others.
    """

    def apart(first: int, second: int) -> float:
        return planted_distance(columns, first, second, emulation)

    if "file_4" in columns:
        evidence = np.array([apart(1, 2), apart(3, 4)]) / emulation.pair_noise
        noise = rng.normal(0, math.sqrt(0.5), 2)
    else:
        sums = [apart(1, 2) + apart(1, 3), apart(1, 2) + apart(2, 3), apart(1, 3) + apart(2, 3)]
        evidence = emulation.oddity_beta * np.array(sums) / 2
        noise = rng.gumbel(size=3)  # the largest then wins with the softmax's probability
    return int(np.argmax(evidence + noise)) + 1, math.exp(-float(np.ptp(evidence)) / 2)


def planted_features(rows: Sequence[Mapping[str, str]], emulation: Emulation) -> NDArray[np.float32]:
    """A vector for each row of a catalogue, (images, features), whose Pearson distances are the planted ones.

    Each category, condition and image has an axis of its own, and each vector has length 1.
    """
    naturals = {row["class"]: row for row in rows if row["set"] == "natural"}
    axes: dict[tuple[str, ...], int] = {}

    def mixed(shared: dict[int, float], share: float, *own: str) -> dict[int, float]:
        rest = {axes.setdefault(own, len(axes)): math.sqrt(1 - share**2)}
        return {axis: share * value for axis, value in shared.items()} | rest

    def vector(row: Mapping[str, str]) -> dict[int, float]:
        source = row if row["layer"] == MISSING else naturals.get(row["class"], row)
        category = mixed({}, 0, "category", source["category"])
        centre = mixed(category, math.sqrt(CATEGORY_LIKENESS), "source", source["file"])
        if row["layer"] != MISSING:
            centre = mixed(
                centre, fidelity(row, emulation), "synths", row["class"], row["layer"], row["grid"]
            )
        return mixed(centre, clarity(row["file"]), "image", row["file"])

    vectors = [vector(row) for row in rows]
    features = np.zeros((len(rows), len(axes)), np.float32)
    for own, values in zip(features, vectors, strict=True):
        own[list(values)] = list(values.values())
    return np.hstack([features, -features]) / np.float32(math.sqrt(2))  # mean 0, so r is the inner product


def write_planted_features(study: Path | str, out: Path | str, folder: str = "synths") -> int:
    """Save the truth for the images in stimuli/`folder` as a features file; return how many there are."""
    opened, out = Study.open(study), Path(out)
    if out.suffix != ".npz":
        raise StriateError(f"{out} must end in .npz.")
    rows, emulation = listed_images(opened.stimuli, folder), opened.rig.emulation
    if len(rows) > MAX_IMAGES:
        raise StriateError(
            f"{opened.stimuli / folder} has {len(rows):,} images. Name a --folder with up to {MAX_IMAGES:,}."
        )
    with replacing(out) as draft:
        np.savez_compressed(
            draft,
            names=[row["file"] for row in rows],
            planted=planted_features(rows, emulation),
            format_version=FORMAT_VERSION,
            emulated=True,
            natural_gap=emulation.natural_gap,
            oddity_beta=emulation.oddity_beta,
            pair_noise=emulation.pair_noise,
        )
    return len(rows)
