"""Encoding models of a study's natural-images runs, with the images as its logs say they were shown."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from striate.analysis.betas import Betas, read_betas
from striate.analysis.encoding.inputs import Stimuli, named_images, sources
from striate.analysis.encoding.model import fit_encoding
from striate.analysis.encoding.pictures import Pictures
from striate.analysis.encoding.results import TITLE, Units, write_results
from striate.analysis.encoding.splits import MIN_SCORED, TooFewImages
from striate.analysis.sections import Section
from striate.analysis.trials import Flags
from striate.analysis.volumes import Singles
from striate.protocols.designs.natural_images import NaturalImages
from striate.protocols.errors import StriateError
from striate.protocols.images import file_hash
from striate.protocols.runlog import RunLog, read_runlog
from striate.protocols.settings import validate
from striate.protocols.stimuli import find_files
from striate.protocols.study import Run, Study

RESPONSIVE_T = 3.0
MAX_RESPONSIVE = 20_000


def run_logs(study: Study, data: Betas) -> list[RunLog]:
    """Those of the natural-images runs behind a betas file."""
    sidecars = []
    for fitted in data.provenance.runs if data.provenance else ():
        with suppress(StriateError):  # another program's name for a run
            sidecars.append(study.bids_file(Run.parse(fitted.name), "events.json"))
    return [
        log for log in map(read_runlog, sidecars) if log and log.protocol.get("design") == "natural-images"
    ]


def as_shown(study: Study, data: Betas, logs: list[RunLog], betas: Path) -> Stimuli:
    """Cropped and masked, after checking that each image is still the one that was shown."""
    protocols = [validate(NaturalImages, log.protocol, betas) for log in logs]
    if len(ways := {(own.images.size_deg, own.images.colour, own.background) for own in protocols}) > 1:
        raise StriateError(
            f"The runs of {betas.name} differ in (size_deg, colour, background): {sorted(ways)}. "
            "Skip the runs of one kind."
        )
    (names, shown), sets, warnings = named_images(data, betas), protocols[0].images, []
    pictures = Pictures.from_files(study.stimuli, names, protocols[0].background, True, sets.colour)
    for name in names:
        logged = {log.stimulus_hashes[name] for log in logs if name in log.stimulus_hashes}
        if logged - {file_hash(study.stimuli / name)}:
            raise StriateError(
                f"stimuli/{name} is no longer the image that was shown: its SHA-256 differs from the "
                "one in the run's log. Put the original back."
            )
    validation = np.isin(names, find_files(study.stimuli, sets.validation))
    if sets.validation and validation.sum() < MIN_SCORED:
        warnings.append(
            f"Only {validation.sum()} validation images were seen, so the score is cross-validated."
        )
        validation[:] = False
    if n_unseen := len({*find_files(study.stimuli, (*sets.training, *sets.validation))} - {*names}):
        warnings.append(f"{n_unseen:,} of the protocol's images have not been shown yet.")
    return Stimuli(pictures, shown, validation, sources(study.stimuli, names), sets.size_deg, warnings)


def responsive(betas: Singles) -> Flags:
    """The units whose mean over the trials is most clearly above zero. No image's identity is used."""
    t = np.nan_to_num(betas.mean(axis=0) * np.sqrt(len(betas)) / np.maximum(betas.std(axis=0), 1e-12))
    chosen: Flags = t > np.sort(t)[:-MAX_RESPONSIVE].max(initial=RESPONSIVE_T)
    return chosen


def encode_study(
    study: Study,
    betas: Path,
    log: RunLog,
    regions: Mapping[str, Flags],
    out: Path,
    stem: str,
    tell: Callable[[str], None] = lambda message: None,
) -> Section:
    """Fit the units of `regions`, each an array of the layout's shape, or without any the responsive ones."""
    data = read_betas(betas)
    if data.voxels is None:
        raise StriateError(f"{betas} does not say where its units lie. Use striate encode for it.")
    stimuli = as_shown(study, data, [log, *run_logs(study, data)], betas)
    assert stimuli.validation is not None
    areas = {name: region[tuple(data.voxels.T)] for name, region in regions.items()}
    if not any(area.any() for area in areas.values()):
        training = data.betas[~stimuli.validation[stimuli.shown]]
        areas["responsive"] = responsive(training) if len(training) else np.zeros(len(data.voxels), bool)
    inside = np.logical_or.reduce(list(areas.values()))
    if not inside.any():
        return Section(
            title=TITLE, warnings=["No encoding model was fitted: no unit responds to the images."]
        )
    stages: set[str] = set()

    def progress(stage: str, share: float) -> None:
        if stage not in stages:
            stages.add(stage)
            tell(f"{stem}: encoding models, {share:.0%} ({stage.lower()})")

    try:
        result = fit_encoding(
            stimuli.pictures,
            data.betas[:, inside],
            study.settings.encoding,
            shown=stimuli.shown,
            validation=stimuli.validation,
            groups=stimuli.groups,
            progress=progress,
        )
    except TooFewImages as error:
        return Section(title=TITLE, warnings=[*stimuli.warnings, f"No encoding model was fitted. {error}"])
    units = Units.of(
        replace(data, voxels=data.voxels[inside]), {name: own[inside] for name, own in areas.items()}
    )
    return write_results(result, stimuli, units, out, stem, {"responses": betas.name})
