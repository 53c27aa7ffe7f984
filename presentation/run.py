"""One run, from the checks before it to the files after it."""

import platform
import secrets
import shutil
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import platformdirs

from striate.localizers.planning import plan_run
from striate.presentation.attempts import check_participant, new_attempt, publish
from striate.presentation.channel import listening
from striate.presentation.devices import Devices, emulated_devices, real_devices
from striate.presentation.export import export
from striate.presentation.history import check_series, last_staircase, left_over, next_run
from striate.presentation.journal_writer import JournalWriter, collect_spare
from striate.presentation.materials import gather
from striate.presentation.operator import Operator
from striate.presentation.perform import perform
from striate.presentation.recover import recover_unwritten
from striate.presentation.screenshots import save_screenshots
from striate.presentation.window import Window
from striate.protocols.designs.psychophysics_runs import SERIES_COLUMN
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, software_versions
from striate.protocols.ordering import seeded
from striate.protocols.plan import Plan
from striate.protocols.runlog import RunLog
from striate.protocols.stepping import Record
from striate.protocols.study import Attempt, Run, Study, label

_BYTES_PER_S = 200_000
"""Journal and EDF of both eyes at 2000 Hz, with room to spare."""


@dataclass(frozen=True)
class RunResult:
    attempt: Attempt
    log: RunLog | None
    """None if it was aborted before it started."""
    events: Path | None


def run_protocol(
    protocol: str | Path,
    study: Path | str,
    sub: str,
    *,
    ses: str | None = None,
    run: int | None = None,
    seed: int | None = None,
    practice: bool = False,
    emulate: bool = False,
    headless: bool = False,
    track: bool = True,
    calibrate: bool = True,
    tell: Callable[[str], None] = print,
) -> RunResult:
    """Present one run and write its journal, events and gaze files.

    `run` defaults to the one after the last that counts; naming an earlier one makes a new attempt at it.
    `practice` presents a short version that needs no scanner and is never analysed.
    `tell` receives the operator's messages and alarms, on another thread.
    """
    opened = Study.open(study)
    check_mode(opened, emulate, headless)
    sub, ses = label("sub", sub), None if ses is None else label("ses", ses)
    check_participant(opened, sub, emulate)
    _recover_earlier(opened, sub, tell)
    name, plan = plan_next(opened, protocol, sub, ses, run=run, seed=seed, practice=practice)
    if plan.schedule.duration_s is None and track and not (emulate or opened.rig.tracker.address):
        raise StriateError(
            f"{plan.protocol.name} waits for fixation, but {opened.rig_file} has no tracker.address. "
            "Set it, or add --no-tracker."
        )
    materials = gather(plan, opened.stimuli, emulate)
    header = _header(plan, name, emulate, headless) | {"stimulus_hashes": materials.hashes}
    check_space(opened, plan.duration_s)

    with ExitStack() as stack:
        operator = stack.enter_context(closing(Operator(tell)))
        rng, sprites = seeded("emulation", plan.seed, name.stem), materials.sprites
        devices = stack.enter_context(
            emulated_devices(plan, sprites, rng, track=track, headless=headless, calibrate=calibrate)
            if emulate
            else real_devices(plan, sprites, track=track, calibrate=calibrate, tell=operator.tell)
        )
        attempt = stack.enter_context(new_attempt(opened, name))
        operator.tell(f"{name.stem}, attempt {attempt.number}{' (emulated)' * emulate}")
        if devices.tracker:
            stack.callback(_fetch_tracker_file, devices, attempt, emulate, operator)
            header["edf"] = devices.tracker.edf_name
        header |= {"attempt": attempt.number, "software": header["software"] | devices.software}
        journal = JournalWriter(attempt.journal, _spare_journal(opened, attempt), header)
        with listening(attempt.requests, devices.controls.request):
            failure = perform(plan, devices, journal, operator)
        try:
            collect_spare(attempt)
            log = export(attempt)
            events = publish(opened, name).get(attempt.number)
        except OSError as error:
            safe = next(copy.path for copy in journal.copies if copy.up_to_date)
            raise StriateError(
                f"The run's files could not be written ({error}). Its journal is whole in "
                f"{safe if safe.exists() else attempt.best_journal}. Mend that, then run: "
                f"striate recover {study}"
            ) from error
        if failure:
            raise StriateError(
                f"The run failed ({failure!r}). What it recorded is in {attempt.folder}."
            ) from failure
        if isinstance(devices.display, Window):
            save_screenshots(plan, devices.display, attempt.folder / "screenshots")
    return RunResult(attempt, log, events)


def check_mode(study: Study, emulate: bool, headless: bool) -> None:
    if headless and not emulate:
        raise StriateError("--headless shows nothing, so it only rehearses. Add --emulate.")
    if study.rig.emulated and not emulate:
        raise StriateError(
            f"{study.rig_file} describes an emulated rig. Add --emulate to rehearse, or enter your room's "
            "values and set emulated = false."
        )


def check_space(study: Study, duration_s: float) -> str:
    """Refuse a disk with too little room for runs of this length; otherwise say how much it has."""
    free, needed = shutil.disk_usage(study.root).free, _BYTES_PER_S * duration_s
    text = f"The study's disk has {free / 1e6:.0f} MB free; this may need {needed / 1e6:.0f} MB."
    if free < needed:
        raise StriateError(text)
    return text


def plan_next(
    study: Study,
    protocol: str | Path,
    sub: str,
    ses: str | None,
    *,
    run: int | None = None,
    seed: int | None = None,
    practice: bool = False,
) -> tuple[Run, Plan]:
    """The participant's next run, or run `run`, going on from where the earlier ones left off."""
    settings = study.protocol(protocol)
    named = settings.for_practice() if practice else settings
    name = Run(sub, ses, named.task_label, next_run(study, named, sub, ses) if run is None else run)
    plan = plan_run(
        settings,
        study.root,
        sub=sub,
        ses=ses,
        run=name.number,
        seed=seed,
        practice=practice,
        left_over=left_over(study, name),
    )
    if not practice:
        check_series(study, name, plan.schedule.series)
    if (staircase := plan.schedule.staircase) and (last := last_staircase(study, sub)):
        plan = replace(plan, schedule=replace(plan.schedule, staircase=staircase.at(*last)))
    return name, plan


def _recover_earlier(study: Study, sub: str, tell: Callable[[str], None]) -> None:
    """A run that was complete but never written out would otherwise be repeated, and so superseded."""
    try:
        for found in recover_unwritten(study, sub):
            tell(f"Recovered {found.attempt.run.stem}, attempt {found.attempt.number}: {found.log.status}.")
    except Exception as error:  # nothing about an earlier run may keep the participant from this one
        tell(f"ALARM: An earlier attempt could not be recovered ({error!r}). Check this run's number.")


def _spare_journal(study: Study, attempt: Attempt) -> Path:
    folder = study.root / (study.rig.spare_folder or platformdirs.user_data_path("striate") / "spare")
    return folder.resolve() / f"{attempt.folder.name}_{secrets.token_hex(4)}.jsonl"


def _header(plan: Plan, run: Run, emulate: bool, headless: bool) -> Record:
    return {
        "kind": "header",
        "format_version": FORMAT_VERSION,
        "run": run.stem,
        "emulated": emulate,
        "headless": headless,
        "scanned": plan.scanned,
        "date": datetime.now().astimezone().isoformat(timespec="milliseconds"),
        "host": platform.node(),
        "seed": plan.seed,
        "protocol": plan.protocol.model_dump(),
        "rig": plan.rig.model_dump(),
        "n_volumes": plan.n_volumes,
        "duration_s": plan.duration_s,
        "series_trials": [t.columns[SERIES_COLUMN] for t in plan.trials if SERIES_COLUMN in t.columns],
        "series": plan.schedule.series,
        "graded": all(trial.correct or not trial.n_choices for trial in plan.schedule.trials),
        "class_sets": plan.schedule.class_sets,
        "never_adjacent": plan.schedule.never_adjacent,
        "software": software_versions() | {"python": platform.python_version(), "system": platform.system()},
    }


def _fetch_tracker_file(devices: Devices, attempt: Attempt, emulated: bool, operator: Operator) -> None:
    assert devices.tracker is not None
    try:
        devices.tracker.fetch(attempt.tracker_file(emulated))
    except StriateError as error:
        operator.tell(f"ALARM: {error}")
