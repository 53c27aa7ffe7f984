"""Arrington's ViewPoint exports: tab-separated rows, each led by a code for its kind.

Times are seconds, and gaze runs from 0 to 1 from the top left. With two eyes the columns come twice.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np

from striate.analysis.gaze.recording import Extent, Message, Recording, check_times, sample_columns
from striate.protocols.errors import StriateError

_SAMPLE, _SETTING, _HEADER = "10", "3", "5"
_MESSAGES = ("2", "12", "16")
_FIRST_BAD_QUALITY = 3
"""From here up, no pupil was found."""


def parse_viewpoint(content: bytes, path: Path) -> Recording:
    rows: dict[str, list[str]] = defaultdict(list)
    for line in content.decode("utf-8-sig", errors="replace").splitlines():
        code, _, rest = line.partition("\t")
        rows[code.strip()].append(rest)
    header = [name.strip().lower() for name in next(iter(rows[_HEADER]), "").split("\t")]

    def places(name: str) -> list[int]:
        return [i for i, own in enumerate(header) if own == name]

    times, qualities = places("totaltime"), places("quality")
    xs, ys = (places(f"{axis}_correctedgaze") or places(f"{axis}_gaze") for axis in "xy")
    if not times or not 1 <= len(xs) == len(ys) <= 2:
        raise StriateError(
            f"{path} has no row with the code {_HEADER} that names TotalTime, X_Gaze and Y_Gaze. "
            "Give the file as ViewPoint wrote it."
        )
    samples = rows[_SAMPLE]
    if cut := bool(samples) and samples[-1].count("\t") < max(*ys, *qualities):
        samples.pop()
    columns = [times[0], *xs, *ys, *qualities]
    values = sample_columns("\n".join(samples).encode(), columns, path) if samples else np.empty((0, 1))
    check_times(time_s := values[:, 0], path)
    x, y, quality = np.split(values[:, 1:], [len(xs), 2 * len(xs)], axis=1)
    xy = np.stack([x, y], axis=2)
    xy[np.isnan(x + y) | (quality >= _FIRST_BAD_QUALITY if quality.shape == x.shape else False)] = np.nan
    steps_s = np.diff(time_s)
    if not (usual_s := np.median(steps_s)):
        raise StriateError(f"{path}: most samples repeat the last one's TotalTime. Keep all its decimals.")
    try:
        messages = [_message(row) for code in _MESSAGES for row in rows[code]]
        geometry = _size_over_distance(rows[_SETTING])
    except ValueError as error:
        raise StriateError(f"{path} has a marker or screen setting that cannot be read: {error}.") from error
    for place in places("marker")[:1]:
        marks = ("".join(row.split("\t")[place : place + 1]).strip() for row in samples)
        messages += [Message(at_s, mark) for at_s, mark in zip(time_s.tolist(), marks, strict=True) if mark]
    return Recording(
        "ViewPoint",
        time_s,
        xy,
        ["A", "B"][: len(xs)],
        round(float(1 / steps_s[steps_s < 1.5 * usual_s].mean()), 2),
        messages=sorted(messages),
        extent=Extent(0, 0, 1, 1),
        size_over_distance=geometry,
        warnings=["The last sample is cut short, and is left out."] * cut,
    )


def _message(row: str) -> Message:
    time_s, _, text = row.partition("\t")
    return Message(float(time_s), " ".join(text.split()))


def _size_over_distance(rows: list[str]) -> tuple[float, float] | None:
    settings = {words[0].lower(): words[1:] for row in rows if (words := row.split())}
    lengths = [*settings.get("screensize", [])[:2], *settings.get("viewingdistance", [])[:1]]
    if len(lengths) < 3 or not all(0 < float(length) < np.inf for length in lengths):
        return None
    width, height, distance = map(float, lengths)
    return width / distance, height / distance
