"""One run's timing files, written as a BIDS events file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from striate.analysis.importing.brainvoyager import read_prt
from striate.analysis.importing.checks import check_events, remarks
from striate.analysis.importing.columns import read_columns
from striate.analysis.importing.formats import format_of
from striate.analysis.importing.fsl import KEY_NAME, read_fsl, run_number
from striate.analysis.importing.options import FORMAT_NAMES, Format, ImportOptions
from striate.analysis.importing.paradigms import read_fsfast, read_mrvista
from striate.analysis.importing.timing import DECIMALS, Event, Timing, joined
from striate.protocols.errors import StriateError
from striate.protocols.files import read_text
from striate.protocols.settings import validate
from striate.protocols.tables import MISSING, write_table


@dataclass(frozen=True)
class Imported:
    path: Path
    format: Format
    events: pd.DataFrame
    """`onset` and `duration` in seconds, `trial_type`, and any weights; in order of onset."""
    notes: list[str]
    written: bool
    """False if the file already held these events."""

    def describe(self) -> str:
        """The first and last onset of the run and of each condition."""
        groups = [("all", self.events.onset), *self.events.groupby("trial_type").onset]
        width = max(len(name) for name in ("condition", *self.events.trial_type))
        rows = [f"{n:<{width}} {len(s):>6} {s.min():>12.3f} s {s.max():>11.3f} s" for n, s in groups]
        return "\n".join([f"{'condition':<{width}} events    first onset    last onset", *rows[1:], rows[0]])


def import_events(files: Path | str | Sequence[Path | str], out: Path | str, **settings: Any) -> Imported:
    """Write one run's timing `files` as the BIDS events file `out`, in seconds from the first stored volume.

    `files` are FSL three-column files, with or without a condition_key.txt; or one BrainVoyager protocol,
    paradigm file, PsychoPy log or other table. `settings` are those of `ImportOptions`. An `out` that exists
    and differs is refused.
    """
    options, out = validate(ImportOptions, settings, "import-events"), Path(out)
    if out.suffix != ".tsv" or out.is_dir():
        raise StriateError(f"--out is {out}. Name a file such as sub-01_task-see_run-01_events.tsv.")
    paths = [Path(file) for file in ([files] if isinstance(files, Path | str) else files)]
    found, timing = _read(paths, options)
    events = sorted(
        (_settled(event, found, options) for event in timing.events),
        key=lambda event: (event.onset_s, event.trial_type),
    )
    if all(event.trial_type == MISSING for event in events):
        raise StriateError(
            f"{paths[0]} gives no event with a condition. Check that it is the run's timing file"
            + (", or name another --condition-column." if found == "table" else ", and is whole.")
        )
    check_events(events, options)
    notes = timing.notes + remarks(events)
    if options.join_gap_s is not None:
        n_events, events = len(events), joined(events, options.join_gap_s)
        notes.append(f"Joined {n_events} events into {len(events)} blocks.")
    table = _table(events)
    if options.zero_s:
        notes.append(f"--zero moved every onset by {-options.zero_s:+g} s.")
    if "weight" in table:
        notes.append("The weights are kept as a column, but glm does not use them: each trial gets a beta.")
    if None not in (runs := (run_number(paths[0]), run_number(out))) and runs[0] != runs[1]:
        notes.append(f"{paths[0]} is named for run {runs[0]}, but {out.name} for run {runs[1]}.")
    if not out.name.endswith("_events.tsv"):
        notes.append("glm looks for <run>_events.tsv beside <run>_bold.nii.gz; give the file that name.")
    return Imported(out, found, table, notes, _write_once(out, table))


def _read(files: Sequence[Path], options: ImportOptions) -> tuple[Format, Timing]:
    keys = [file for file in files if file.name.lower() == KEY_NAME]
    if len(keys) > 1 or not (paths := [file for file in files if file not in keys]):
        raise StriateError(f"Give one run's timing files, and at most one {KEY_NAME}.")
    formats = [format_of(path, options.format) for path in paths]
    for index, (path, found) in enumerate(zip(paths, formats, strict=True)):
        if found != "fsl" and len(files) > 1:
            raise StriateError(
                f"{path} reads as {FORMAT_NAMES[found]}, which holds a whole run. Give it alone; only FSL's "
                "files, which have three numbers on every line, are given together."
            )
        if any(path.samefile(other) for other in paths[:index]):
            raise StriateError(f"{path} is given twice. Give each file once.")
    path, found = paths[0], formats[0]
    options.refuse_unused(found, path)
    if found != "table" and len(options.durations_s) > 1:
        raise StriateError(f"{path} is {FORMAT_NAMES[found]}, which takes one --duration for all events.")
    match found:
        case "fsl":
            return found, read_fsl(paths, keys[0] if keys else None, options)
        case "prt":
            return found, read_prt(path, options.tr_s)
        case "mrvista":
            return found, read_mrvista(path, options)
        case "fsfast":
            return found, read_fsfast(path)
        case "table":
            return found, read_columns(path, options)


def _settled(event: Event, found: Format, options: ImportOptions) -> Event:
    """`event` on the image's clock, to the microsecond, with a label that fits in one cell."""
    duration_s = options.durations_s[0] if options.durations_s and found != "table" else event.duration_s
    return replace(
        event,
        # Adding 0.0 turns -0.0 into 0.0.
        onset_s=round(event.onset_s - (options.zero_s or 0), DECIMALS) + 0.0,
        duration_s=round(duration_s, DECIMALS),
        trial_type=" ".join(event.trial_type.split()),
    )


def _table(events: Sequence[Event]) -> pd.DataFrame:
    rows = [(event.onset_s, event.duration_s, event.trial_type) for event in events]
    table = pd.DataFrame(rows, columns=["onset", "duration", "trial_type"])
    if all(weight == 1 for event in events for weight in event.weights):
        return table
    weights = pd.DataFrame([event.weights for event in events])
    return table.join(weights.rename(columns=lambda index: f"weight_{index + 1}" if index else "weight"))


def _write_once(out: Path, table: pd.DataFrame) -> bool:
    if not out.exists():
        write_table(out, table)
        return True
    with TemporaryDirectory() as folder:
        write_table(draft := Path(folder, "events.tsv"), table)
        if read_text(draft) != read_text(out):
            raise StriateError(
                f"{out} exists and differs from what this import gives. Events are raw data and are never "
                "overwritten: move that file away, or give another --out."
            )
    return False
