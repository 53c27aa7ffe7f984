"""Every oddity trial that a set of images allows, for an observer that has no participants to follow."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from striate.analysis.behaviour.trials import FILES, LABELS, ODDITY, Choices
from striate.protocols.errors import StriateError
from striate.protocols.tables import MISSING

MAX_TRIALS = 500_000
type Row = Mapping[str, str]
type Kind = tuple[dict[str, str], list[str], list[str]]
"""Labels, the images that can be the odd one, and those that can be the other two."""


def _synth_kinds(rows: Sequence[Row], synths: str) -> list[Kind]:
    files = defaultdict[tuple[str, ...], list[str]](list)
    for row in rows:
        if row["set"] == "natural":
            files[row["class"],].append(row["file"])
        elif row["set"] == synths:
            files[row["class"], row["layer"], row["grid"]].append(row["file"])
    return [
        (dict(zip(("class", "layer", "grid"), key, strict=True)), files.get(key[:1], []), own)
        for key, own in files.items()
        if len(key) == 3
    ]


def _category_kinds(rows: Sequence[Row]) -> list[Kind]:
    files = defaultdict(list)
    for row in rows:
        if row["layer"] == MISSING != row["category"] and row["set"] in ("natural", "sample", MISSING):
            files[row["category"]].append(row["file"])
    return [({"category": a, "odd_category": b}, files[b], files[a]) for a in files for b in files if a != b]


def possible_trials(rows: Sequence[Row], design: str, stimuli: Path) -> Choices:
    """The trials, unanswered and with the odd image first, of rows as `listed_images` gives them.

    Matched synths are used only if there are no others.
    """
    synths = "synth" if any(row["set"] == "synth" for row in rows) else "matched"
    kinds = _synth_kinds(rows, synths) if design == ODDITY else _category_kinds(rows)
    if (n_trials := sum(len(odd) * math.comb(len(usual), 2) for _, odd, usual in kinds)) > MAX_TRIALS:
        raise StriateError(
            f"The images in {stimuli} allow {n_trials:,} {design} trials; the limit is {MAX_TRIALS:,}. "
            "List fewer, or give a table of trials."
        )
    records = [
        labels | {"file_1": file, "file_2": second, "file_3": third}
        for labels, odd, usual in kinds
        for file in odd
        for second, third in combinations(usual, 2)
    ]
    trials = pd.DataFrame(records, columns=[*LABELS, *FILES], dtype=object).fillna(MISSING)
    unanswered = {"response": 0, "answered": False, "hit": np.nan, "response_time": np.nan}
    trials = trials.assign(odd_place=1, natural_place=0, **unanswered)
    return Choices(design, trials, f"The images in {stimuli}", stimuli)
