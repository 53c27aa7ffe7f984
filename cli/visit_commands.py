"""Commands for the day of a visit."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, echo

from striate.cli.run_commands import (
    Emulate,
    Headless,
    ProtocolName,
    Ses,
    StudyFolder,
    StudyOption,
    Sub,
    Tracker,
)

app = typer.Typer()
Runs = Annotated[
    list[str] | None,
    Argument(help="Protocols, such as floc, floc:2 or floc:practice. By default the visit in study.toml."),
]


@app.command()
def prepare(protocol: ProtocolName, study: StudyOption) -> None:
    """Make the images that a protocol derives from others, and check and cache all that it can show."""
    from striate.cli.prepare import prepare_stimuli
    from striate.localizers.stand_ins import is_stand_in

    files = prepare_stimuli(protocol, study)
    stand_ins = " They are stand-ins, which only rehearse." * any(map(is_stand_in, files))
    echo(f"{len(files)} images are ready.{stand_ins}")


@app.command()
def check(
    study: StudyOption,
    runs: Runs = None,
    seconds: Annotated[
        float, Option(help="How long to listen for buttons and pulses.", min=0.1, max=3600)
    ] = 20,
    emulate: Emulate = False,
    headless: Headless = False,
    tracker: Tracker = True,
    photometer: Annotated[bool, Option("--photometer", help="Only show grey levels, to measure.")] = False,
) -> None:
    """Check protocols, stimuli, disk, tracker, screen, buttons and pulses before a participant comes."""
    from striate.cli.preflight import check_study
    from striate.presentation.check import show_levels
    from striate.protocols.study import Study

    if photometer:
        return show_levels(Study.open(study).rig, echo)
    outcomes = []
    options = {"emulate": emulate, "headless": headless, "track": tracker}
    for topic, outcome, text in check_study(study, runs or (), seconds=seconds, tell=echo, **options):
        echo(f"{outcome.upper():6} {topic}: {text}")
        outcomes.append(outcome)
    raise typer.Exit("failed" in outcomes)


@app.command()
def session(
    study: StudyOption,
    sub: Sub,
    runs: Runs = None,
    ses: Ses = None,
    emulate: Emulate = False,
    headless: Headless = False,
    tracker: Tracker = True,
) -> None:
    """Open the operator's console on a visit, or go on with an unfinished one."""
    from striate.cli.prepare import prepare_stimuli
    from striate.presentation.console.session import open_console

    def get_ready(protocol: str) -> None:
        echo(f"Preparing {protocol}")
        prepare_stimuli(protocol, study, sub=sub, ses=ses, emulate=emulate)

    options = {"emulate": emulate, "headless": headless, "track": tracker}
    log: Path = open_console(study, sub, runs or (), ses=ses, prepare=get_ready, **options)
    echo(f"The visit's log and notes are in {log}")


@app.command()
def fetch(
    study: StudyFolder, sub: Annotated[str | None, Option(help="Only this participant's.")] = None
) -> None:
    """Fetch the tracker's files that killed runs or a lost link left on its host."""
    from striate.presentation.stranded import fetch_stranded

    fetched, failures = fetch_stranded(study, sub)
    for path in fetched:
        echo(f"Wrote {path}")
    echo("\n".join(failures) or f"Tracker files fetched: {len(fetched)}. None is left on the host.")
    raise typer.Exit(bool(failures))
