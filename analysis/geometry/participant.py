"""The geometry of one participant's regions, from files."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from striate.analysis.betas import Betas, read_betas
from striate.analysis.geometry.lineups import Row, catalogue_file, narrow, read_images, some
from striate.analysis.geometry.measuring import MIN_UNITS, divide, measure_region, unequal_noise
from striate.analysis.geometry.methods import cortex_methods
from striate.analysis.geometry.reporting import TITLE, remove_outdated, report_geometry
from striate.analysis.geometry.responses import TooLittleData, arrange, single_trials, whole_brain
from striate.analysis.geometry.results import Geometry, Size, geometry_file, patterns_file, write_patterns
from striate.analysis.geometry.splits import MIN_RUNS
from striate.analysis.layouts import read_region
from striate.analysis.sections import Section
from striate.analysis.trials import Flags
from striate.protocols.analyses.geometry import GeometrySettings
from striate.protocols.designs.natural_vs_synth import Placed
from striate.protocols.errors import StriateError
from striate.protocols.files import software_versions
from striate.protocols.runlog import RunLog
from striate.protocols.settings import validate
from striate.protocols.study import Study

_OF_ALL = ("new_classes", "cv_arrangement", "cv_general", "cv_specific")


@dataclass(frozen=True)
class _Inputs:
    conditions: Path
    data: Betas
    images: list[Row]
    source: Path
    """Where the images are listed."""
    regions: Mapping[str, Flags]
    """Arrays of the layout's shape."""
    betas: Path | None


def measure_geometry(
    conditions: Path | str,
    images: Path | str,
    out: Path | str,
    *,
    regions: Sequence[Path | str] | Mapping[str, Path | str] = (),
    betas: Path | str | None = None,
    synth_set: str | None = None,
    synth_layer: str | None = None,
    grid: str | None = None,
    seed: int = 0,
    tell: Callable[[str], None] = lambda message: None,
    **settings: object,
) -> Section:
    """Measure each of `regions` (mask files, by name or not), or else the responsive units, into `out`.

    `conditions` is a betas file with each image's response in each run, and `images` a table such as
    images.tsv. `synth_set`, `synth_layer` and `grid` say which of its synths were shown. `betas`, of single
    trials, serves `hold_out="trials"`. `settings` are those of `GeometrySettings`.
    """
    conditions, source = Path(conditions), catalogue_file(images)
    chosen = validate(GeometrySettings, settings, "The options")
    if betas and chosen.hold_out != "trials":
        raise StriateError("--betas serves only --hold-out trials. Give both, or neither.")
    rows = narrow(read_images(source), source, {"set": synth_set, "layer": synth_layer, "grid": grid})
    data, masks = read_betas(conditions), {}
    for name, path in (regions if isinstance(regions, Mapping) else _named(regions)).items():
        if data.layout is None:
            raise StriateError(
                f"{conditions} does not say where its units lie, so --region cannot apply to it."
            )
        masks[name] = read_region(Path(path), data.layout, conditions)
    inputs = _Inputs(conditions, data, rows, source, masks, Path(betas) if betas else None)
    return _analyse(inputs, chosen, seed, Path(out), conditions.stem.removesuffix("_conditions"), tell)


def analyse_geometry(
    study: Study,
    conditions: Path,
    betas: Path,
    log: RunLog,
    regions: Mapping[str, Flags],
    out: Path,
    stem: str,
    tell: Callable[[str], None] = lambda message: None,
) -> Section:
    """As `measure_geometry`, with a study's settings and the images that `log`, of any one run, records.

    `regions` are arrays of the fit's `layout.shape`. Too few runs give a warning and no files.
    """
    listed = validate(Placed, log.protocol.get("images"), f"The log of {stem}")
    source = listed.source(study.stimuli)
    rows = [
        row | {"file": file}
        for row in read_images(source)
        if (file := PurePosixPath(listed.folder, row["file"].replace("\\", "/")).as_posix())
        in log.stimulus_hashes
    ]
    if lost := sorted(log.stimulus_hashes.keys() - {row["file"] for row in rows}):
        raise StriateError(f"{source} no longer lists {some(lost)}, which {stem} showed. Restore its rows.")
    inputs = _Inputs(conditions, read_betas(conditions), rows, source, regions, betas)
    try:
        return _analyse(inputs, study.settings.geometry, study.settings.seed, out, stem, tell)
    except TooLittleData as error:
        section = Section(title=TITLE, warnings=[str(error)])
        geometry_file(out, stem).unlink(missing_ok=True)
        remove_outdated(section, out, stem)
        return section


def _named(paths: Sequence[Path | str]) -> dict[str, Path]:
    """Masks by their BIDS label and hemisphere, or else by their file's name."""
    named: dict[str, Path] = {}
    for path in map(Path, paths):
        labels = (
            re.findall(r"(?:^|_)(?:hemi|label)-([A-Za-z0-9]+)", path.name) if "label-" in path.name else []
        )
        name = " ".join(labels) or Path(re.sub(r"(\.\w+\.[gn]ii|\.nii\.gz)$", ".x", path.name)).stem
        if named.setdefault(name, path) != path:
            raise StriateError(f"{named[name]} and {path} would both be called {name!r}. Rename one.")
    return named


def _analyse(
    inputs: _Inputs, settings: GeometrySettings, seed: int, out: Path, stem: str, tell: Callable[[str], None]
) -> Section:
    data = inputs.data
    responses = arrange(data, inputs.conditions, inputs.images, inputs.source)
    made = Geometry(
        kind="cortex",
        name=stem,
        sub=data.provenance.sub if data.provenance else None,
        simulated=bool(data.provenance and data.provenance.simulated),
        settings=settings,
        seed=seed,
        n_runs=responses.n_runs,
        warnings=responses.warnings,
        software=software_versions("scipy", "numba"),
    )
    trials, shrunk = None, False
    if settings.hold_out == "trials" and inputs.betas:
        singles = read_betas(inputs.betas)
        trials = single_trials(singles, inputs.betas, responses)
        shrunk = bool(singles.provenance and singles.provenance.shrunk)
    if inputs.regions and data.voxels is not None:
        regions: Mapping[str, Flags] = {
            name: mask[tuple(data.voxels.T)] & responses.usable for name, mask in inputs.regions.items()
        }
    else:
        regions = whole_brain(responses, settings.n_units)

    measured, patterns = [], {}
    for name, units in regions.items():
        n_units = int(units.sum())
        made.sources[name] = Size(
            n_units=n_units, n_used=min(n_units, settings.n_units) * (n_units >= MIN_UNITS)
        )
        if made.sources[name].n_used:
            tell(f"{stem}: geometry of {name}")
            noise_sd = None if responses.noise_sd is None else responses.noise_sd[:, units]
            own_trials = trials and (trials[0][:, units], trials[1])
            divided = divide(responses.of(units), settings, noise_sd, own_trials, seed)
            measured += [
                (name, own, measure_region(divided, own, settings, seed)) for own in responses.lineups
            ]
            patterns[name] = divided.patterns
    noise = [(name, own.scores["noise_ratio"]) for name, _, own in measured]
    uneven = [name for name, ratio in noise if unequal_noise(ratio.value, ratio.se)]
    if any(
        own.scores[name].n_classes < len(lineup.classes) for _, lineup, own in measured for name in _OF_ALL
    ):
        made.warnings.append(
            "Some classes lack too many runs to enter every score; see n_classes in the tables."
        )
    made.warnings += _warnings(made, list(dict.fromkeys(uneven)), shrunk)

    section = report_geometry(made, measured, out, stem)
    write_patterns(patterns_file(out, stem), responses.files, patterns, made)
    section.add_files(out, patterns_file(out, stem))
    section.methods = cortex_methods(made)
    remove_outdated(section, out, stem)
    return section


def _warnings(made: Geometry, uneven: list[str], shrunk: bool) -> list[str]:
    settings = made.settings
    empty = [f"{name} ({size.n_units})" for name, size in made.sources.items() if not size.n_used]
    small = [
        f"{name} ({size.n_used})" for name, size in made.sources.items() if 0 < size.n_used < settings.n_units
    ]
    by_trials = settings.hold_out == "trials"
    warnings = {
        f"Not measured, as they have under {MIN_UNITS} usable units: {', '.join(empty)}.": empty,
        f"These have under {settings.n_units} usable units, so all were used: {', '.join(small)}.": small,
        f"Natural images and synths are unequally noisy in {some(uneven)}, as when one is shown more often. "
        "That biases plain selectivity, which gets no p there. Use the cross-validated measures.": uneven,
        f"With {MIN_RUNS} runs, half the splits choose units on one run, by their variance over images, "
        "and the other half give no cross-validated distance.": made.n_runs == MIN_RUNS,
        "Units were chosen on all runs, as in the paper. Noise then looks reliable, and cross-validated "
        "distances are too large.": settings.choose_on == "all_runs",
        "The image-specific readout was scored on trials of the runs that trained it, as in the paper, so "
        f"noise is shared{', and shrinkage blends neighbouring trials' * shrunk}.": by_trials,
    }
    return [text for text, applies in warnings.items() if applies]
