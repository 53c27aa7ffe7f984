"""One run, from the checks before it to the files after it."""

import gc
import platform
import secrets
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import platformdirs
from PIL import Image

from striate.localizers.planning import plan_run
from striate.presentation.attempts import check_participant, new_attempt, next_run, publish
from striate.presentation.devices import emulated_devices, real_devices
from striate.presentation.export import export
from striate.presentation.journal_writer import JournalWriter, collect_spare
from striate.presentation.loop import Devices, FrameLoop
from striate.presentation.operator import Operator
from striate.presentation.recover import recover_unwritten
from striate.presentation.sprites import render_sprites
from striate.presentation.window import Window
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, replacing, software_versions
from striate.protocols.images import file_hash
from striate.protocols.ordering import seeded
from striate.protocols.plan import Plan
from striate.protocols.runlog import RunLog
from striate.protocols.schedule import Photo
from striate.protocols.stepping import Record
from striate.protocols.study import Attempt, Run, Study, label

_BYTES_PER_S = 200_000
"""Journal and EDF of both eyes at 2000 Hz, with room to spare."""


@dataclass(frozen=True)
class RunResult:
    attempt: Attempt
    log: RunLog | None
    """None if it was aborted before the first pulse."""
    events: Path | None


def run_protocol(
    protocol: str | Path,
    study: Path | str,
    sub: str,
    *,
    ses: str | None = None,
    run: int | None = None,
    seed: int | None = None,
    emulate: bool = False,
    headless: bool = False,
    track: bool = True,
    calibrate: bool = True,
    tell: Callable[[str], None] = print,
) -> RunResult:
    """Present one run and write its journal, events and gaze files.

    `run` defaults to the one after the last that counts; naming an earlier one makes a new attempt at it.
    `tell` receives the operator's messages and alarms, on another thread.
    """
    opened = Study.open(study)
    if headless and not emulate:
        raise StriateError("--headless shows nothing, so it only rehearses. Add --emulate.")
    if opened.rig.emulated and not emulate:
        raise StriateError(
            f"{opened.rig_file} describes an emulated rig. Add --emulate to rehearse, or enter your room's "
            "values and set emulated = false."
        )
    settings = opened.protocol(protocol)
    sub, ses = label("sub", sub), None if ses is None else label("ses", ses)
    check_participant(opened, sub, emulate)
    _recover_earlier(opened, sub, tell)
    name = Run(
        sub, ses, settings.task_label, next_run(opened, sub, ses, settings.task_label) if run is None else run
    )
    plan = plan_run(settings, study, sub=sub, ses=ses, run=name.number, seed=seed)
    sprites = render_sprites(plan, opened.stimuli)
    header = _header(plan, opened, name, emulate, headless)
    if (free := shutil.disk_usage(opened.root).free) < (needed := _BYTES_PER_S * plan.duration_s):
        raise StriateError(
            f"The study's disk has {free / 1e6:.0f} MB free; this run may need {needed / 1e6:.0f} MB."
        )

    with ExitStack() as stack:
        operator = stack.enter_context(closing(Operator(tell)))
        devices = stack.enter_context(
            emulated_devices(
                plan, sprites, seeded("emulation", plan.seed, name.stem), track=track, headless=headless
            )
            if emulate
            else real_devices(plan, sprites, track=track, calibrate=calibrate, tell=operator.tell)
        )
        attempt = stack.enter_context(new_attempt(opened, name))
        operator.tell(f"{name.stem}, attempt {attempt.number}{' (emulated)' * emulate}")
        if devices.tracker:
            stack.callback(_fetch_tracker_file, devices, attempt, emulate, operator)
        header |= {"attempt": attempt.number, "software": header["software"] | devices.software}
        journal = JournalWriter(attempt.journal, _spare_journal(opened, attempt), header)
        failure = _perform(plan, devices, journal, operator)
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
            _save_screenshots(plan, devices.display, attempt.folder / "screenshots")
    return RunResult(attempt, log, events)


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


def _header(plan: Plan, study: Study, run: Run, emulate: bool, headless: bool) -> Record:
    files = {picture.file for picture in plan.schedule.pictures.values() if isinstance(picture, Photo)}
    return {
        "kind": "header",
        "format_version": FORMAT_VERSION,
        "run": run.stem,
        "emulated": emulate,
        "headless": headless,
        "date": datetime.now().astimezone().isoformat(timespec="seconds"),
        "host": platform.node(),
        "seed": plan.seed,
        "protocol": plan.protocol.model_dump(),
        "rig": plan.rig.model_dump(),
        "n_volumes": plan.n_volumes,
        "class_sets": plan.schedule.class_sets,
        "never_adjacent": plan.schedule.never_adjacent,
        "stimulus_hashes": {file: file_hash(study.stimuli / file) for file in sorted(files)},
        "software": software_versions() | {"python": platform.python_version(), "system": platform.system()},
    }


def _perform(plan: Plan, devices: Devices, journal: JournalWriter, operator: Operator) -> Exception | None:
    """Run the loop and see the journal onto a disk. An error in the loop is returned, to raise later."""
    failure = None
    with closing(journal), _undisturbed(devices):
        try:
            FrameLoop(plan, devices, journal, [operator.watch]).run()
        except Exception as error:
            failure = error
            journal.write([{"kind": "failed", "t": devices.clock.now(), "error": repr(error)}])
        warn_at_s = time.monotonic() + 1.0
        while not journal.safe:
            time.sleep(0.01)
            operator.watch(journal.new_alarms())
            if time.monotonic() > warn_at_s:
                operator.tell(
                    "ALARM: The end of the journal is only in memory. Free some disk space; striate waits."
                )
                warn_at_s += 10.0
    operator.watch(journal.new_alarms())
    return failure


@contextmanager
def _undisturbed(devices: Devices) -> Iterator[None]:
    """Keep the collector, threads and programs from delaying a frame, and signals from killing the run."""
    with ExitStack() as stack:
        stack.enter_context(devices.display.priority())
        gc.collect()
        gc.freeze()
        stack.callback(gc.unfreeze)
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(2e-4)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                previous = signal.signal(number, lambda *_: devices.controls.request_abort())
                stack.callback(signal.signal, number, previous)
            if sys.platform != "win32":  # a run outlives its terminal
                stack.callback(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, signal.SIG_IGN))
        yield


def _fetch_tracker_file(devices: Devices, attempt: Attempt, emulated: bool, operator: Operator) -> None:
    assert devices.tracker is not None
    try:
        devices.tracker.fetch(attempt.folder / ("tracker-emulated.txt" if emulated else "tracker.edf"))
    except StriateError as error:
        operator.tell(f"ALARM: {error}")


def _save_screenshots(plan: Plan, window: Window, folder: Path) -> None:
    """The first frame of each trial type, drawn again by the window that showed it."""
    trials = {trial.trial_type: trial for trials in plan.schedule.tracks.values() for trial in trials}
    for name, trial in trials.items():
        image: Image.Image = window.screenshot(
            trial.phases[0].frames[0]._replace(fixation=plan.schedule.rest.fixation)
        )
        with replacing(folder / f"{name}.png") as draft:
            image.save(draft, compress_level=1)
