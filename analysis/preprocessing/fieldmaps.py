"""Which two images, with opposite phase encoding, measure the distortion of each run."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from striate.analysis.bids import entities, inherited
from striate.analysis.preprocessing.field import Encoding
from striate.analysis.preprocessing.images import open_whole
from striate.analysis.preprocessing.runs import Run, direction
from striate.analysis.volumes import Header
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.files import read_json

_OPPOSITE = -0.95
"""The cosine between directions, in the scanner, below which they count as reversed."""
_MAX_READOUT_S = 0.5
_OFF = "or go without: --no-unwarp."


@dataclass(frozen=True)
class Encoded:
    header: Header
    encoding: Encoding


@dataclass(frozen=True)
class Unwarping:
    pair: tuple[Encoded, Encoded]
    encoding: Encoding
    """The run's own."""

    @property
    def n_bold(self) -> int:
        """How many of the pair are BOLD runs."""
        return sum("_bold." in image.header.path.name for image in self.pair)


@dataclass(frozen=True)
class _Fieldmap:
    path: Path
    sidecar: dict[str, Any]

    @property
    def is_epi(self) -> bool:
        return self.path.name.partition(".")[0].endswith("_epi")


def link_fieldmaps(root: Path, sub: str, runs: Sequence[Run]) -> dict[str, Unwarping | str]:
    """By name, each run's unwarping; or a warning, if the participant has fieldmaps but none serves it."""
    folder = root / f"sub-{sub}"
    maps = [
        _Fieldmap(path, _sidecar(root, path))
        for pattern in ("fmap/sub-*", "ses-*/fmap/sub-*")
        for path in sorted(folder.glob(pattern))
        if path.name.endswith((".nii", ".nii.gz")) and entities(path.name).get("part", "mag") == "mag"
    ]
    links = {run.name: _linked(run, maps, runs) for run in runs}
    found: dict[str, Unwarping | str] = {}
    for run in runs:
        linked, partners = links[run.name]
        epis = [own for own in linked if own.is_epi]
        if epis or len(partners) > 1:
            # A lone reversed image is paired with the first run that it serves, so all get one field.
            served = [other for other in runs if links[other.name][0] == linked]
            found[run.name] = Unwarping(_pair(epis, [*partners, *served]), _encoded(run).encoding)
        elif linked:
            found[run.name] = (
                f"It was not unwarped: {linked[0].path.name} is not an image with reversed phase encoding, "
                "the only kind of fieldmap that striate uses."
            )
        elif maps:
            found[run.name] = (
                "It was not unwarped: no fieldmap names it in IntendedFor, and it has no B0FieldSource."
            )
    return found


def _sidecar(root: Path, image: Path) -> dict[str, Any]:
    ending = f"{image.name.partition('.')[0].rpartition('_')[2]}.json"
    return {key: value for path in inherited(root, image, ending) for key, value in read_json(path).items()}


def _names(values: dict[str, Any], key: str, image: Path) -> list[str]:
    listed = [value] if isinstance(value := values.get(key) or [], str) else value
    if not isinstance(listed, list) or not all(isinstance(name, str) for name in listed):
        raise StriateError(
            f"The sidecar of {image} gives {key} as {value!r}. Write text, or a list of texts."
        )
    return listed


def _linked(run: Run, maps: list[_Fieldmap], runs: Sequence[Run]) -> tuple[list[_Fieldmap], list[Run]]:
    """The fieldmaps for `run`, and the runs that are marked as part of the same measurement."""
    if not (sources := _names(run.sidecar, "B0FieldSource", run.header.path)):
        stem = run.header.path.name.partition(".")[0]
        return [own for own in maps if stem in _intended(own)], []
    of_maps = [_names(own.sidecar, "B0FieldIdentifier", own.path) for own in maps]
    of_runs = [_names(own.sidecar, "B0FieldIdentifier", own.header.path) for own in runs]
    options = [
        (
            [own for own, names in zip(maps, of_maps, strict=True) if source in names],
            [own for own, names in zip(runs, of_runs, strict=True) if source in names],
        )
        for source in sources
    ]
    linked, partners = max(
        options, key=lambda own: (any(one.is_epi for one in own[0]), len(own[1]), len(own[0]))
    )
    if not linked and len(partners) < 2:
        known = {name for names in of_maps for name in names}
        raise StriateError(
            f"The sidecar of {run.header.path} gives B0FieldSource as {sources[0]!r}, but no fieldmap has "
            f"that B0FieldIdentifier. {suggestion(sources[0], known)} Correct it, {_OFF}"
        )
    # Labs often reuse one identifier at every visit, though the field is not the same.
    visit = run.files.entities.get("ses")
    here = [own for own in linked if entities(own.path.name).get("ses") == visit]
    return here or linked, [own for own in partners if own.files.entities.get("ses") == visit]


def _intended(fieldmap: _Fieldmap) -> set[str]:
    """A file's name says whose it is, so both kinds of path that BIDS allows can be cut down to it."""
    paths = _names(fieldmap.sidecar, "IntendedFor", fieldmap.path)
    return {path.replace("\\", "/").rpartition("/")[2].partition(".")[0] for path in paths}


def _encoded(source: Run | _Fieldmap) -> Encoded:
    header, values = source.header if isinstance(source, Run) else open_whole(source.path), source.sidecar
    axis, sign = direction(values, "PhaseEncodingDirection", header.path)
    if (n_lines := header.grid.shape[2 - axis]) < 8:
        raise StriateError(
            f"{header.path} has {n_lines} voxels along its PhaseEncodingDirection, {'kji'[axis]}. "
            f"Correct the direction, {_OFF}"
        )
    spaced = "TotalReadoutTime" not in values and "EffectiveEchoSpacing" in values
    key, factor = ("EffectiveEchoSpacing", n_lines - 1) if spaced else ("TotalReadoutTime", 1)
    value: Any = values.get(key)
    if type(value) not in (int, float) or not 0 < value * factor <= _MAX_READOUT_S:
        found = f"gives {key} as {value!r}" if key in values else f"gives no {key}"
        raise StriateError(
            f"The sidecar of {header.path} {found}. Write seconds, such as {0.04 / factor:.2g}, {_OFF}"
        )
    return Encoded(header, Encoding(axis, sign * float(value) * factor))


def _pair(epis: list[_Fieldmap], runs: list[Run]) -> tuple[Encoded, Encoded]:
    """Two fieldmaps if there are opposite ones, since their contrast is alike; otherwise with a run."""
    maps = [_encoded(own) for own in epis]
    for first, second in combinations(maps, 2):
        if _are_opposite(first, second):
            return first, second
    bolds = [_encoded(run) for run in runs]
    for first in bolds:
        for second in (*maps, *bolds):
            if _are_opposite(first, second):
                return first, second
    first, second = (*maps, *bolds)[0], bolds[-1]
    raise StriateError(
        f"{first.header.path} has the PhaseEncodingDirection {_text(first)}, and no image that goes with it "
        f"has the opposite ({second.header.path.name} has {_text(second)}). Correct the sidecars, {_OFF}"
    )


def _are_opposite(first: Encoded, second: Encoded) -> bool:
    one, two = (own.encoding.mm_per_hz(own.header.grid.affine[:, 2::-1]) for own in (first, second))
    return bool(one @ two < _OPPOSITE * np.linalg.norm(one) * np.linalg.norm(two))


def _text(image: Encoded) -> str:
    return "kji"[image.encoding.axis] + "-" * (image.encoding.voxels_per_hz < 0)
