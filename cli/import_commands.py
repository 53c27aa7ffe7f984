"""Commands that bring in other programs' files."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, echo

from striate.cli.terminal import given

app = typer.Typer()
Names = list[str] | None


@app.command()
def import_events(
    files: Annotated[list[Path], Argument(help="One run's FSL files, or its .prt, .par or table.")],
    out: Annotated[Path, Option(help="The <run>_events.tsv to write; never overwritten.")],
    format: Annotated[str | None, Option(help="fsl, prt, mrvista, fsfast or table, if in doubt.")] = None,
    zero: Annotated[
        float | None, Option(help="When the first stored volume began, in seconds on the file's clock.")
    ] = None,
    duration: Annotated[list[float] | None, Option(help="Seconds, for all or for each onset column.")] = None,
    condition: Annotated[Names, Option(help="A name for all, or for each onset column or FSL file.")] = None,
    join_gap: Annotated[
        float | None, Option(help="Make blocks of a condition's events that are at most these seconds apart.")
    ] = None,
    tr: Annotated[float | None, Option(help="BrainVoyager: the seconds that a volume takes.")] = None,
    key_task: Annotated[str | None, Option(help="FSL: the task in condition_key.txt.")] = None,
    last_duration: Annotated[float | None, Option(help="fLoc, mrVista: the last block's seconds.")] = None,
    onset_column: Annotated[Names, Option(help="Tables: when a stimulus began; may repeat.")] = None,
    condition_column: Annotated[Names, Option(help="Tables: the conditions; may repeat.")] = None,
    duration_column: Annotated[Names, Option(help="Tables: the durations; may repeat.")] = None,
    end_column: Annotated[Names, Option(help="Tables: when a stimulus ended; may repeat.")] = None,
    zero_column: Annotated[Names, Option(help="Tables: added up, with --zero, to give time zero.")] = None,
    pulse: Annotated[
        int | None, Option(help="Tables: the first stored volume's place in a zero column's list, from 1.")
    ] = None,
    time_unit: Annotated[str | None, Option(help="Tables: s (the default) or ms.")] = None,
) -> None:
    """Turn FSL, BrainVoyager, fLoc or PsychoPy timing into BIDS events."""
    from striate.analysis.importing import events
    from striate.analysis.importing.options import FORMAT_NAMES

    options = given(
        format=format,
        zero_s=zero,
        durations_s=duration,
        conditions=condition,
        join_gap_s=join_gap,
        tr_s=tr,
        key_task=key_task,
        last_duration_s=last_duration,
        onset_columns=onset_column,
        condition_columns=condition_column,
        duration_columns=duration_column,
        end_columns=end_column,
        zero_columns=zero_column,
        pulse=pulse,
        time_unit=time_unit,
    )
    result = events.import_events(files, out, **options)
    echo(f"Read {'each ' * (len(files) > 1)}as {FORMAT_NAMES[result.format]}.")
    echo(result.describe())
    for note in result.notes:
        echo(f"Note: {note}")
    echo(f"Wrote {out}" if result.written else f"{out} already holds these events.")
