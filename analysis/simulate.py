"""BOLD images with a known truth, for a study's emulated runs."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from striate.analysis.bids import select_runs
from striate.analysis.scans import log_of, why_left_out
from striate.analysis.simulation import bold_model
from striate.analysis.simulation.cortex import GRID
from striate.analysis.simulation.designs import DESIGNS, Rehearsal, Responses, check_types
from striate.analysis.simulation.outputs import check_replaceable, mark, write_regions, write_truth
from striate.analysis.simulation.participant import Participant, make_participant
from striate.analysis.simulation.planted import Planted
from striate.analysis.trials import read_trials
from striate.analysis.volumes import write_image
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats
from striate.protocols.loading import parse_protocol
from striate.protocols.ordering import seeded
from striate.protocols.schedule import BLANK
from striate.protocols.settings import validate
from striate.protocols.study import Study

_SIMULATED = "occlusion, retinotopy, fLoc, natural-vs-synth or natural-images"


def simulate(
    study: Path | str,
    *,
    subs: Sequence[str] = (),
    tell: Callable[[str], None] = lambda message: None,
    **planted: object,
) -> list[Path]:
    """Write BOLD, V1 and V2 masks, an atlas and the truth for emulated runs that count; return the images.

    `planted` takes the fields of `Planted`. Only files that an earlier call made are replaced.
    """
    opened = Study.open(study)
    settings = validate(Planted, planted, "simulate")
    by_sub = _find_rehearsals(opened, subs, tell)
    # Whatever can be refused is, for everyone, before anything is written.
    ready = []
    for sub, runs in by_sub.items():
        tell(f"sub-{sub}: simulating {len(runs)} runs")
        who = make_participant(sub, settings)
        ready.append((who, _respond(who, runs)))
    for who, responses in ready:
        write_regions(opened, who)
        for run in by_sub[who.sub]:
            _write_bold(who, run, _amplitudes(who, run, responses[run.name]))
        write_truth(opened, who, [(run.protocol.task_label, responses[run.name]) for run in by_sub[who.sub]])
    return [_image(run) for runs in by_sub.values() for run in runs]


def _image(run: Rehearsal) -> Path:
    return run.events.with_name(f"{run.name}_bold.nii.gz")


def _find_rehearsals(
    study: Study, subs: Sequence[str], tell: Callable[[str], None]
) -> dict[str, list[Rehearsal]]:
    by_sub: dict[str, list[Rehearsal]] = {}
    in_the_way: dict[str, list[Path]] = {}
    for (sub, _), runs in select_runs(study.root, None, subs).items():
        for run in runs:
            if run.events and (log := log_of(run)) and log.emulated and not why_left_out(run, ()):
                if type(protocol := parse_protocol(log.protocol, run.name)) not in DESIGNS:
                    tell(f"{run.name}: not simulated, since it is no {_SIMULATED} run")
                    continue
                trials, _ = read_trials(run.events, baseline=[BLANK], own=True)
                rehearsal = Rehearsal(run.name, run.events, log, protocol, trials, study.stimuli)
                by_sub.setdefault(sub, []).append(rehearsal)
                in_the_way.setdefault(sub, []).extend([_image(rehearsal), *run.images])
    if not by_sub:
        raise StriateError(
            f"{study.root} has no emulated {_SIMULATED} run to simulate. Make one with striate run --emulate."
        )
    for sub, images in in_the_way.items():
        check_replaceable(study, sub, images)
    return by_sub


def _respond(who: Participant, runs: Sequence[Rehearsal]) -> dict[str, Responses]:
    """By the run's name. Runs of one protocol share theirs."""
    responses: dict[str, Responses] = {}
    for first in runs:
        if first.name not in responses:
            alike = [run for run in runs if run.protocol == first.protocol]
            shared = DESIGNS[type(first.protocol)](who, first.protocol, alike)
            for run in alike:
                if run.name not in shared.by_trial:
                    check_types(run, shared.early)
                responses[run.name] = shared
    return responses


def _amplitudes(who: Participant, run: Rehearsal, responses: Responses) -> Floats:
    """(trials, responding voxels)"""
    names, silent = run.trials.trial_type, np.zeros(len(who.higher.gain))
    early = responses.by_trial.get(run.name)
    if early is None:
        early = np.array([responses.early[name] for name in names])
    return np.hstack([early, [responses.higher.get(name, silent) for name in names]])


def _write_bold(who: Participant, run: Rehearsal, amplitude: Floats) -> None:
    timing, trials, rng = run.log.timing, run.trials, seeded("noise", who.planted.seed, run.name)
    n_volumes = timing.n_volumes + (timing.offset_volumes or 0)
    attention = rng.normal(1, 0.1, (len(trials), 1))
    change = bold_model.noise(who.vessels, n_volumes, timing.tr_s, rng)
    change[:, who.responding] += bold_model.evoked(
        who.vessels,
        trials.onset_s + who.planted.lag_s,
        trials.duration_s,
        amplitude * attention,
        np.arange(n_volumes) * timing.tr_s,
    )
    image = np.rint(who.vessels.baseline * (1 + change / 100)).astype(np.int16).T.reshape(*GRID.shape, -1)
    write_image(_image(run), GRID, image, timing.tr_s)
    sidecar = {"TaskName": run.protocol.name, "RepetitionTime": timing.tr_s}
    mark([_image(run)], sidecar, who.planted, attempt=run.log.attempt)
