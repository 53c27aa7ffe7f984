"""The command that analyses an eye tracker's file."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from striate.cli.terminal import Out, given, show

app = typer.Typer()


@app.command()
def gaze(
    file: Annotated[
        Path, Argument(help="EyeLink ASC or EDF, a ViewPoint export, or a BIDS *_physio.tsv.gz.")
    ],
    out: Out,
    events: Annotated[Path | None, Option(help="The run's events, to compare its conditions.")] = None,
    message: Annotated[str | None, Option(help="How the message at each trial's onset starts.")] = None,
    zero: Annotated[str | None, Option(help="How the message at the events' time zero starts.")] = None,
    condition_column: Annotated[str | None, Option(help="By default trial_type.")] = None,
    duration: Annotated[float | None, Option(help="Seconds, in place of every trial's own.")] = None,
    study: Annotated[Path | None, Option(help="Take the screen and the settings from this study.")] = None,
    screen_cm: Annotated[tuple[float, float] | None, Option(help="The picture's width and height.")] = None,
    distance_cm: Annotated[float | None, Option(help="From the eye to the screen.")] = None,
    screen_px: Annotated[tuple[int, int] | None, Option(help="If the file does not say.")] = None,
    radius_deg: Annotated[float | None, Option(help="Gaze beyond this is away; by default 1.5.")] = None,
    min_duration_s: Annotated[float | None, Option(help="The shortest movement; by default 0.15.")] = None,
    blink_margin_s: Annotated[float | None, Option(help="Left out around a blink; by default 0.1.")] = None,
    segment_s: Annotated[float | None, Option(help="Detrended at a time; by default 96.")] = None,
    detrend: Annotated[bool | None, Option(help="Remove offset and drift (the default).")] = None,
) -> None:
    """Find eye movements, and test whether gaze differs between conditions."""
    from striate.analysis.gaze.gaze import analyse_file

    options = given(
        events=events, message=message, zero=zero, condition_column=condition_column, duration_s=duration
    )
    options |= given(study=study, screen_cm=screen_cm, distance_cm=distance_cm, screen_px=screen_px)
    options |= given(radius_deg=radius_deg, min_duration_s=min_duration_s, blink_margin_s=blink_margin_s)
    show(analyse_file(file, out, **options, **given(segment_s=segment_s, detrend=detrend)), out)
