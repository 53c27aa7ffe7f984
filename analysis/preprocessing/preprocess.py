"""From a raw BIDS dataset to corrected runs, laid out as fMRIPrep's are."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from striate.analysis.bids import RunFiles, in_order, select_runs
from striate.analysis.confounds import ENDINGS, MOTION, framewise_displacement
from striate.analysis.derivatives import describe_dataset
from striate.analysis.fmriprep import PREPROCESSED_KEY
from striate.analysis.preprocessing.correction import Corrected, Fields, Reference, correct
from striate.analysis.preprocessing.fieldmaps import Unwarping, link_fieldmaps
from striate.analysis.preprocessing.images import write_series
from striate.analysis.preprocessing.options import PreprocessOptions
from striate.analysis.preprocessing.reference import (
    Digests,
    named_run,
    record_of,
    reference_file,
    settle_reference,
    sidecar_of,
)
from striate.analysis.preprocessing.runs import Run, open_run
from striate.analysis.scans import SIMULATED_KEY, check_skips, why_left_out
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, read_json, replacing, software_versions, write_json
from striate.protocols.geometry import Floats
from striate.protocols.images import file_hash
from striate.protocols.settings import validate
from striate.protocols.tables import write_table

_NAME = "Preprocessed BOLD"
_ENDING = "_desc-preproc_bold.nii.gz"
_COLUMNS = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")


@dataclass(frozen=True)
class Preprocessed:
    name: str
    image: Path
    confounds: Path | None
    """None if motion was not estimated."""
    reference: Path
    steps: list[str]
    warnings: list[str]
    reused: bool
    """Whether the files were already current."""


@dataclass(frozen=True)
class _Participant:
    sub: str
    runs: list[Run]
    links: dict[str, Unwarping | str]
    chosen: Run | None


def preprocess(
    bids: Path | str,
    out: Path | str | None = None,
    *,
    subs: Sequence[str] = (),
    task: str | None = None,
    tell: Callable[[str], None] = lambda message: None,
    **options: object,
) -> list[Preprocessed]:
    """Correct the runs of `subs` and `task`, by default all, into `out`. `options` are `PreprocessOptions`.

    `out` is derivatives/preprocessed by default. Every header and sidecar is checked before the first run.
    """
    root, settings = Path(bids), validate(PreprocessOptions, options, "preprocess")
    folder = root / "derivatives" / "preprocessed" if out is None else Path(out)
    by_sub: dict[str, list[RunFiles]] = {}
    for (sub, _), runs in select_runs(root, task, subs).items():
        by_sub.setdefault(sub, []).extend(runs)
    check_skips([run for runs in by_sub.values() for run in runs], settings.skip)
    _check_folder(root, folder)
    planned = [_plan(root, sub, runs, settings, tell) for sub, runs in by_sub.items()]
    if not (participants := [own for own in planned if own]):
        return []
    describe_dataset(folder, _NAME)
    # Volumes are shared out among threads. With BLAS's own threads on top, a run took 20 times as long.
    with threadpool_limits(1, "blas"):
        return [result for own in participants for result in _process(root, folder, own, settings, tell)]


def _check_folder(root: Path, out: Path) -> None:
    raw, place, described = root.resolve(), out.resolve(), out / "dataset_description.json"
    if place.is_relative_to(raw) and (place == raw or place.relative_to(raw).parts[0].startswith("sub-")):
        raise StriateError(
            f"{out} is among the raw data. Give another folder, such as derivatives/preprocessed."
        )
    if out.exists() and not out.is_dir():
        raise StriateError(f"{out} is a file. Give a folder for the results.")
    if described.exists() and (name := read_json(described).get("Name")) != _NAME:
        raise StriateError(f"{out} holds another dataset ({name!r}). Give a folder of its own to preprocess.")


def _plan(
    root: Path, sub: str, found: list[RunFiles], options: PreprocessOptions, tell: Callable[[str], None]
) -> _Participant | None:
    runs = []
    for files in sorted((own for own in found if own.images), key=lambda own: in_order(own.entities)):
        if why := why_left_out(files, options.skip):
            tell(f"{files.name} is left out: {why}.")
        else:
            runs.append(open_run(root, files, options))
    if not runs:
        tell(f"sub-{sub} has no image to preprocess.")
        return None
    kinds = {SIMULATED_KEY in run.sidecar: run.header.path for run in runs}
    if len(kinds) > 1:
        raise StriateError(
            f"{kinds[True]} is simulated, but {kinds[False].name} is not. "
            "Real and emulated data are never analysed together; move one of them."
        )
    links = link_fieldmaps(root, sub, runs) if options.unwarp else {}
    return _Participant(sub, runs, links, named_run(runs, options.reference) if options.reference else None)


def _process(
    root: Path, out: Path, participant: _Participant, options: PreprocessOptions, tell: Callable[[str], None]
) -> Iterator[Preprocessed]:
    runs, links, fields, digests = participant.runs, participant.links, Fields(), Digests()
    unwarpings = {name: link for name, link in links.items() if isinstance(link, Unwarping)}
    stored = reference_file(out, participant.sub)
    reference = settle_reference(stored, runs, unwarpings, participant.chosen, fields, digests)
    versions = software_versions("scipy", "numba", "nibabel")
    for number, run in enumerate(runs, 1):
        image = out / run.header.path.parent.relative_to(root) / (run.name + _ENDING)
        table, unwarping = image.with_name(run.name + ENDINGS[0]), unwarpings.get(run.name)
        notes = [link] if isinstance(link := links.get(run.name), str) else []
        notes += reference.warnings
        switches = (
            options.slice_timing,
            options.motion,
            None if run.confounds is None else run.confounds.to_csv(),
        )
        key = digests.of(run, unwarping, _sidecar(run), run.slices, switches, notes, reference.key, versions)
        record: dict[str, Any] = record_of(image)
        if not (reused := record.get("key") == key and record.get("confounds_sha256") == _hash(table)):
            tell(f"{run.name}: preprocessing ({number} of {len(runs)})")
            record = {"format_version": FORMAT_VERSION, "versions": versions, "key": key, "warnings": notes}
            # Passed straight on, so that one run's series is freed before the next is read.
            record = _write(
                image, table, run, reference, correct(run, unwarping, reference, fields, options), record
            )
        confounds = table if table.exists() else None
        yield Preprocessed(run.name, image, confounds, stored, record["steps"], record["warnings"], reused)
    _mention_strays(stored.parent, runs, reference, tell)


def _mention_strays(folder: Path, runs: list[Run], reference: Reference, tell: Callable[[str], None]) -> None:
    """Results of runs that are now left out are kept, since their raw images may be gone."""
    current = {run.name + _ENDING for run in runs}
    for image in sorted(folder.rglob(f"sub-*{_ENDING}")):
        if image.name not in current and record_of(image).get("reference_sha256") != reference.key:
            tell(f"Warning: {image} is not aligned to the present reference. Delete or redo it.")


def _hash(path: Path) -> str | None:
    return file_hash(path) if path.is_file() else None


def _sidecar(run: Run) -> dict[str, object]:
    return {
        "RepetitionTime": run.tr_s,
        "SliceTimingCorrected": run.retimed or run.slices is not None,
        "StartTime": round(run.start_s + (run.slices.middle_s if run.slices else 0), 6),
        "SkullStripped": False,
        **{
            key: run.sidecar[key]
            for key in ("TaskName", "SkullStripped", SIMULATED_KEY)
            if key in run.sidecar
        },
    }


def _write(
    image: Path, table: Path, run: Run, reference: Reference, done: Corrected, record: dict[str, Any]
) -> dict[str, Any]:
    """The sidecar comes last and holds the others' digests, so no interrupted run passes for current."""
    with replacing(image) as draft:
        write_series(draft, reference.grid, done.series, run.tr_s)
        digest = file_hash(draft)
        found = pd.DataFrame() if done.motion is None else _confounds(done.motion)
        if run.confounds is not None:
            found = pd.concat([found, run.confounds.drop(columns=found.columns, errors="ignore")], axis=1)
        if found.empty:
            table.unlink(missing_ok=True)
        else:
            write_table(table, found)
    record = record | {
        "reference": reference.run,
        "reference_sha256": reference.key,
        "steps": done.account.steps,
        "warnings": [*record["warnings"], *done.account.warnings],
        "sha256": digest,
        "confounds_sha256": _hash(table),
    }
    write_json(sidecar_of(image), _sidecar(run) | {PREPROCESSED_KEY: record})
    return record


def _confounds(motion: Floats) -> pd.DataFrame:
    table = pd.DataFrame(motion.round(7) + 0.0, columns=_COLUMNS)
    displacement = framewise_displacement(table[list(MOTION)].to_numpy()).round(7)
    return table.assign(framewise_displacement=[np.nan, *displacement[1:]])
