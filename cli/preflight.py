"""Everything that can be checked before a participant comes."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from striate.cli.prepare import prepare_stimuli
from striate.localizers.planning import plan_run
from striate.presentation.check import Checked, check_room, check_tracker
from striate.presentation.console.visit import expand
from striate.presentation.run import check_mode, check_space
from striate.protocols.errors import StriateError
from striate.protocols.runlog import read_runlog
from striate.protocols.stimuli import CATALOGUE, read_catalogue
from striate.protocols.study import Study
from striate.protocols.tables import MISSING


def check_study(
    study: Path | str,
    runs: Sequence[str] = (),
    *,
    seconds: float = 20.0,
    emulate: bool = False,
    headless: bool = False,
    track: bool = True,
    tell: Callable[[str], None] = print,
) -> Iterator[Checked]:
    """Check `runs`, or the study's visit, then the room for `seconds`. An emulated rig is only emulated."""
    opened = Study.open(study)
    check_mode(opened, emulate := emulate or opened.rig.emulated, headless)
    if emulate:
        yield Checked("rig", "look", "scanner, buttons and tracker are emulated")
    protocols, plans = [name for name, _ in expand(opened, runs or opened.settings.visit)], {}
    for name in dict.fromkeys(protocols):
        try:
            plans[name] = plan_run(name, study)
            yield _check_hashes(opened, name, prepare_stimuli(name, study, emulate=emulate))
        except StriateError as error:
            yield Checked(name, "failed", str(error))
    try:
        yield Checked(
            "disk", "ok", check_space(opened, sum(plans[p].duration_s for p in protocols if p in plans))
        )
    except StriateError as error:
        yield Checked("disk", "failed", str(error))
    if track:
        yield check_tracker(opened.rig, emulate)
    tr_s = next((plan.tr_s for plan in plans.values() if plan.scanned), 1.0)
    yield from check_room(opened.rig, tr_s, seconds, emulate, headless, tell)


def _check_hashes(study: Study, name: str, hashes: dict[str, str]) -> Checked:
    """Against the catalogue beside each image, and against what earlier participants were shown."""
    catalogue, known = cache(read_catalogue), set()
    for file, found in hashes.items():
        path = study.stimuli / file
        if (listed := catalogue(path.parent).get(path.name, {}).get("sha256", MISSING)) == found:
            known.add(file)
        elif listed != MISSING:
            remedy = f"Put it back, or clear its sha256 in {CATALOGUE}."
            return Checked(name, "failed", f"{path} has changed since it was listed. {remedy}")
    for attempt in study.attempts():
        if (log := read_runlog(attempt.sidecar)) and not log.emulated:
            for file in hashes.keys() & log.stimulus_hashes:
                if hashes[file] != log.stimulus_hashes[file]:
                    return Checked(name, "failed", f"{file} is not the image that {attempt.run.stem} showed.")
                known.add(file)
    return Checked(name, "ok", f"fits the rig; {len(hashes)} images read, {len(known)} match a recorded hash")
