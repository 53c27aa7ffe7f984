"""BOLD images with a known truth, for a study's emulated runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import Field

from striate.analysis import bold_model
from striate.analysis.bids import RunFiles, select_runs
from striate.analysis.cortex import (
    AREAS,
    FIELD_DEG,
    GRID,
    Cortex,
    context_patterns,
    make_cortex,
    picture_response,
    pool,
)
from striate.analysis.derivatives import describe_dataset
from striate.analysis.scans import SIMULATED_KEY, log_of, why_left_out
from striate.analysis.trials import Trials, read_trials
from striate.analysis.volumes import write_image
from striate.localizers.mapping import aperture, mapping_regions
from striate.protocols.designs.occlusion import OcclusionBlock, OcclusionEvent, OcclusionMapping
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, read_json, write_json
from striate.protocols.geometry import Floats
from striate.protocols.images import file_hash, read_grey
from striate.protocols.loading import parse_protocol
from striate.protocols.ordering import seeded
from striate.protocols.runlog import RunLog
from striate.protocols.settings import Settings, validate
from striate.protocols.study import Study
from striate.protocols.tables import write_table

Occlusion = OcclusionBlock | OcclusionEvent | OcclusionMapping


class Planted(Settings):
    """The sizes of what is planted. Signals are in percent signal change."""

    response_psc: float = Field(3.0, ge=0, le=20)
    """A typical voxel's response to full contrast over its whole receptive field."""
    context_psc: float = Field(0.25, ge=0, le=20)
    """The SD of the scene-specific pattern under the occluder, which has no mean."""
    noise_psc: float = Field(1.0, gt=0, le=20)
    """The SD of a typical voxel's own noise."""
    lag_s: float = Field(0.0, ge=-30, le=30)
    """How long after its logged onset each trial really began."""
    seed: int = Field(0, ge=0, lt=2**63)


@dataclass(frozen=True)
class _Rehearsal:
    files: RunFiles
    log: RunLog
    protocol: Occlusion
    trials: Trials
    image: Path


def simulate(
    study: Path | str,
    *,
    subs: Sequence[str] = (),
    tell: Callable[[str], None] = lambda message: None,
    **planted: object,
) -> list[Path]:
    """Write BOLD, V1 and V2 masks and the truth for emulated occlusion runs that count; return the images.

    `planted` takes the fields of `Planted`. Only files that an earlier call made are replaced.
    """
    opened = Study.open(study)
    settings = validate(Planted, planted, "simulate")
    by_sub: dict[str, list[_Rehearsal]] = {}
    for (sub, _), runs in select_runs(opened.root, None, subs).items():
        for run in runs:
            if run.events and (log := log_of(run)) and log.emulated and not why_left_out(run, ()):
                if not isinstance(protocol := parse_protocol(log.protocol, run.name), Occlusion):
                    tell(f"{run.name}: only occlusion runs are simulated")
                    continue
                image = run.events.with_name(f"{run.name}_bold.nii.gz")
                trials, _ = read_trials(run.events, own=True)
                by_sub.setdefault(sub, []).append(_Rehearsal(run, log, protocol, trials, image))
    if not by_sub:
        raise StriateError(
            f"{opened.root} has no emulated occlusion run to simulate. Make one with striate run --emulate."
        )
    for sub, rehearsals in by_sub.items():
        _check_replaceable(opened, sub, rehearsals)
    for sub, rehearsals in by_sub.items():
        tell(f"sub-{sub}: simulating {len(rehearsals)} runs")
        _simulate_participant(opened, sub, rehearsals, settings)
    return [rehearsal.image for rehearsals in by_sub.values() for rehearsal in rehearsals]


def _truth_file(study: Study, sub: str, suffix: str) -> Path:
    return study.derivatives / "simulation" / f"sub-{sub}" / f"sub-{sub}_truth{suffix}"


def _check_replaceable(study: Study, sub: str, rehearsals: list[_Rehearsal]) -> None:
    images = [study.region_mask(sub, area) for area in AREAS]
    images += [image for run in rehearsals for image in (run.image, *run.files.images)]
    for image in images:
        sidecar = _sidecar(image)
        mark = read_json(sidecar).get(SIMULATED_KEY) if sidecar.exists() else {}
        if mark is None or (image.exists() and mark.get("sha256") != file_hash(image)):
            raise StriateError(
                f"{image if image.exists() else sidecar} was not made by simulate, which replaces only "
                "its own. Move it first."
            )


def _sidecar(image: Path) -> Path:
    return image.with_name(f"{image.name.partition('.')[0]}.json")


def _mark(image: Path, sidecar: dict[str, object], planted: Planted, **more: object) -> None:
    """The hash lets a later call tell its own image from one that was put in its place."""
    mark = {"format_version": FORMAT_VERSION, "sha256": file_hash(image), **more, **planted.model_dump()}
    write_json(_sidecar(image), sidecar | {SIMULATED_KEY: mark})


def _simulate_participant(study: Study, sub: str, rehearsals: list[_Rehearsal], planted: Planted) -> None:
    rng = seeded("cortex", planted.seed, sub)
    cortex = make_cortex(rng)
    vessels = bold_model.make_vessels(cortex.brain, len(cortex.gain), planted.noise_psc, rng)
    protocols = [run.protocol for run in rehearsals]
    responses = {protocol: _responses(cortex, protocol, study, planted) for protocol in set(protocols)}
    for run, protocol in zip(rehearsals, protocols, strict=True):
        if unknown := sorted(set(run.trials.trial_type) - set(responses[protocol])):
            raise StriateError(
                f"{run.files.events} has the trial type {unknown[0]!r}, which its protocol lacks."
            )

    for area, code in AREAS.items():
        write_image(study.region_mask(sub, area), GRID, cortex.area == code)
        _mark(study.region_mask(sub, area), {"Type": "ROI"}, planted)
    for run, protocol in zip(rehearsals, protocols, strict=True):
        timing, trials, rng = run.log.timing, run.trials, seeded("noise", planted.seed, run.files.name)
        n_volumes = timing.n_volumes + (timing.offset_volumes or 0)
        amplitude = np.array([responses[protocol][name] for name in trials.trial_type])
        amplitude *= rng.normal(1, 0.1, (len(trials), 1))  # attention varies from trial to trial
        change = bold_model.noise(vessels, n_volumes, timing.tr_s, rng)
        change[:, cortex.area.ravel() > 0] += bold_model.evoked(
            vessels,
            trials.onset_s + planted.lag_s,
            trials.duration_s,
            amplitude,
            np.arange(n_volumes) * timing.tr_s,
        )
        image = np.rint(vessels.baseline * (1 + change / 100)).astype(np.int16).T.reshape(*GRID.shape, -1)
        write_image(run.image, GRID, image, timing.tr_s)
        _mark(
            run.image,
            {"TaskName": protocol.name, "RepetitionTime": timing.tr_s},
            planted,
            attempt=run.log.attempt,
        )

    truth = pd.DataFrame(np.argwhere(cortex.area), columns=list("ijk"))
    truth["area"] = np.array(list(AREAS))[cortex.area[cortex.area > 0] - 1]
    truth = truth.assign(
        x_deg=cortex.x_deg, y_deg=cortex.y_deg, sigma_deg=cortex.sigma_deg, peak_s=vessels.peak_s
    )
    for protocol in dict.fromkeys(protocols):
        truth = truth.assign(**{f"{protocol.task_label}_{k}": psc for k, psc in responses[protocol].items()})
    write_table(_truth_file(study, sub, ".tsv"), truth.round(4))
    write_json(_truth_file(study, sub, ".json"), {"format_version": FORMAT_VERSION, **planted.model_dump()})
    describe_dataset(study.derivatives / "simulation", "The truth behind simulated BOLD")


def _responses(cortex: Cortex, protocol: Occlusion, study: Study, planted: Planted) -> dict[str, Floats]:
    """Each trial type's response in percent signal change, for each voxel of V1 and V2."""
    x_deg, y_deg = np.meshgrid(FIELD_DEG, -FIELD_DEG)
    regions = {} if isinstance(protocol, OcclusionEvent) else mapping_regions(protocol)
    responses = {
        name: planted.response_psc * cortex.gain * pool(cortex, aperture(boxes, x_deg, y_deg).astype(float))
        for name, boxes in regions.items()
    }
    if isinstance(protocol, OcclusionMapping):
        return responses
    photos, hidden = protocol.scenes.photos(study.stimuli), protocol.scenes.occluder.contains(x_deg, y_deg)
    for name, photo in photos.items():
        inside = photo.box.contains(x_deg, y_deg)
        size_px = int(inside.any(axis=0).sum()), int(inside.any(axis=1).sum())
        picture = np.full(x_deg.shape, protocol.background / 255)
        grey = read_grey(study.stimuli / photo.file, size_px, protocol.background)
        picture[inside] = np.asarray(grey).ravel() / 255
        picture[hidden & (photo.occluder is not None)] = 1.0
        responses[name] = planted.response_psc * picture_response(cortex, picture)
    full = {f"{name}_occluded": responses[f"{name}_full"] for name in protocol.scenes.names}
    # The power leaves context to fields that lie almost wholly under the occluder.
    for name, pattern in context_patterns(full, pool(cortex, hidden.astype(float)) ** 4).items():
        responses[name] = responses[name] + planted.context_psc * pattern
    return responses
