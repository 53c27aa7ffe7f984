"""From a tracker's units to degrees, with the screen's geometry taken from wherever it is stated."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, PositiveFloat

from striate.analysis.gaze.recording import Extent, Recording
from striate.protocols.errors import StriateError
from striate.protocols.files import read_json
from striate.protocols.geometry import Floats, to_deg
from striate.protocols.rig import Screen
from striate.protocols.settings import validate


@dataclass(frozen=True)
class View:
    """What one source says of the screen."""

    source: str
    size_over_distance: tuple[float, float] | None = None
    size_px: tuple[float, float] | None = None

    @classmethod
    def of(cls, screen: Screen, source: str) -> "View":
        width, height = np.divide(screen.size_cm, screen.distance_cm).tolist()
        return cls(source, (width, height), screen.size_px)


class _Presentation(BaseModel, allow_inf_nan=False):
    ScreenDistance: PositiveFloat
    ScreenSize: tuple[PositiveFloat, PositiveFloat]
    ScreenResolution: tuple[PositiveFloat, PositiveFloat]
    ScreenOrigin: tuple[Literal["top"], Literal["left"]] = ("top", "left")


def logged_view(events: Path) -> list[View]:
    """The screen in the sidecar of `events`, if it describes one."""
    sidecar = events.with_suffix(".json")
    stated = read_json(sidecar).get("StimulusPresentation") if sidecar.is_file() else None
    if not isinstance(stated, dict) or not {"ScreenDistance", "ScreenSize", "ScreenResolution"} <= set(
        stated
    ):
        return []
    shown = validate(_Presentation, stated, sidecar)
    width, height = (length / shown.ScreenDistance for length in shown.ScreenSize)
    return [View("the events' sidecar", (width, height), shown.ScreenResolution)]


def given_view(
    size_cm: tuple[float, float] | None, distance_cm: float | None, size_px: tuple[int, int] | None
) -> View:
    if (size_cm is None) != (distance_cm is None):
        raise StriateError("Give --screen-cm and --distance-cm together.")
    values = {"size_cm": size_cm, "distance_cm": distance_cm, "size_px": size_px}
    screen = validate(Screen, {name: own for name, own in values.items() if own is not None}, "The screen")
    view = replace(View.of(screen, "the options"), size_px=size_px)
    return view if size_cm else replace(view, size_over_distance=None)


def choose_view(recording: Recording, views: list[View], path: Path) -> View:
    """The first of `views` that gives each part of the geometry; failing that, the file's own."""
    own = recording.extent and (abs(recording.extent.width), abs(recording.extent.height))
    views = [*views, View("the tracker's file", recording.size_over_distance, own)]
    chosen = next((view for view in views if view.size_over_distance), views[-1])
    size_px = next((view.size_px for view in views if view.size_px), None)
    # Labs differ by one on whether the last pixel counts.
    if own and size_px and own != (1, 1) and abs(np.subtract(own, size_px)).max() > 1:
        source = next(view.source for view in views if view.size_px)
        raise StriateError(
            f"{path} has {own[0]:g} x {own[1]:g} pixels, not the {size_px[0]:g} x {size_px[1]:g} of "
            f"{source}. Describe the screen that was used, with --screen-px, --screen-cm and --distance-cm."
        )
    return replace(chosen, size_px=size_px)


def what_is_missing(view: View) -> str | None:
    lacking = [
        *["size and distance (--screen-cm, --distance-cm)"] * (not view.size_over_distance),
        *["pixels (--screen-px)"] * (not view.size_px),
    ]
    if not lacking:
        return None
    return f"Degrees, and so eye movements, need the screen's {' and '.join(lacking)}, or a --study."


def in_degrees(recording: Recording, view: View) -> Floats:
    """(samples, eyes, 2) from the screen's centre, right and up positive."""
    assert view.size_over_distance and view.size_px  # noqa: PT018
    extent = recording.extent or Extent(0, 0, *view.size_px)
    screen = Screen(size_cm=view.size_over_distance, distance_cm=1)
    px = (recording.xy - extent[:2]) * np.divide(screen.size_px, extent[2:])
    return np.stack(to_deg(screen, px[..., 0], px[..., 1]), axis=-1)
