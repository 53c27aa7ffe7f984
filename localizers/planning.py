"""From a protocol to a plan, through its design's builder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from striate.localizers.floc import floc_schedule
from striate.localizers.mapping import mapping_schedule, occlusion_block_schedule
from striate.localizers.retinotopy import retinotopy_schedule, write_apertures
from striate.protocols.designs import psychophysics_runs
from striate.protocols.designs.common import Occasion, shown
from striate.protocols.designs.custom import custom_schedule
from striate.protocols.designs.natural_images import natural_images_schedule
from striate.protocols.designs.natural_vs_synth import natural_vs_synth_schedule
from striate.protocols.designs.occlusion_runs import event_schedule
from striate.protocols.errors import StriateError
from striate.protocols.loading import load_protocol
from striate.protocols.plan import Plan
from striate.protocols.protocol import BUILTIN, Protocol, Scanned
from striate.protocols.rig import Rig
from striate.protocols.schedule import Schedule
from striate.protocols.study import MAX_RUN, Study, label

_BUILDERS: dict[str, Callable[[Any, Occasion], Schedule]] = {
    "occlusion-block": occlusion_block_schedule,
    "occlusion-event": event_schedule,
    "occlusion-mapping": mapping_schedule,
    "retinotopy": retinotopy_schedule,
    "floc": floc_schedule,
    "natural-vs-synth": natural_vs_synth_schedule,
    "natural-images": natural_images_schedule,
    "custom": custom_schedule,
    "oddity": psychophysics_runs.oddity_schedule,
    "category-oddity": psychophysics_runs.category_oddity_schedule,
    "dissimilarity": psychophysics_runs.dissimilarity_schedule,
}


def plan_run(
    protocol: Protocol | str | Path,
    study: Path | str | None = None,
    *,
    sub: str = "01",
    ses: str | None = None,
    run: int = 1,
    seed: int | None = None,
    practice: bool = False,
    left_over: tuple[int, ...] = (),
) -> Plan:
    """The plan of one run. The same participant, visit, run and seed always give the same plan.

    A study supplies its protocols, stimuli, rig and the default seed; without one, they are the samples, the
    emulated rig and 0. `practice` gives a short version that needs no scanner. `left_over` adds trials that
    an earlier block of a self-paced series did not finish.
    """
    opened = Study.open(study) if study is not None else None
    if not isinstance(protocol, Protocol):
        protocol = opened.protocol(protocol) if opened else load_protocol(protocol)
    if not 1 <= run <= MAX_RUN:
        raise StriateError(f"--run is {run}. Use 1 to {MAX_RUN}.")
    if seed is None:
        seed = opened.settings.seed if opened else 0
    if not 0 <= (seed := int(seed)) < 2**63:
        raise StriateError(f"The seed is {seed}. Use a whole number from 0 to {2**63 - 1}.")
    rig, stimuli = (opened.rig, opened.stimuli) if opened else (Rig(), BUILTIN / "stimuli")
    protocol, ses = (
        protocol.for_practice() if practice else protocol,
        None if ses is None else label("ses", ses),
    )
    occasion = Occasion(seed, label("sub", sub), ses, int(run), stimuli, rig.screen, left_over)
    schedule = _BUILDERS[protocol.design](protocol, occasion)
    if practice and isinstance(protocol, Scanned):
        schedule = _beginning(schedule, protocol.practice_s)
    return Plan(protocol, rig, schedule, seed, isinstance(protocol, Scanned) and not practice)


def _beginning(schedule: Schedule, duration_s: float) -> Schedule:
    tracks = {
        name: tuple(
            trial for trial in trials if (trial.onset_s or 0.0) + trial.duration_s <= duration_s + 1e-6
        )
        for name, trials in schedule.tracks.items()
    }
    cut = replace(schedule, tracks=tracks, duration_s=min(duration_s, schedule.duration_s or duration_s))
    if not next(iter(tracks.values())):
        raise StriateError(f"No trial ends within the practice_s of {duration_s:g} s. Raise it.")
    return replace(cut, pictures=shown(cut.pictures, cut.trials))


def save_plan(plan: Plan, path: Path) -> None:
    """`Plan.save`, and the apertures of a bar."""
    plan.save(path)
    apertures = path.with_name(f"{path.stem}_apertures.npy")
    write_apertures(apertures, plan.events(), plan.rig.screen, plan.n_stored_volumes, plan.tr_s)
