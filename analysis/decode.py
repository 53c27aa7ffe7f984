"""From a betas file to `decoding.json`, and to subset-size curves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from striate.analysis.betas import Betas, read_betas
from striate.analysis.classifying.points import Point
from striate.analysis.decoding import Decoding, decode_patterns, train_and_test
from striate.protocols.analyses.decoding import CurveSettings, Variant
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, software_versions, write_json
from striate.protocols.settings import validate
from striate.protocols.study import MAX_PERMUTATIONS, Classifier

type Progress = Callable[[float], None]


class ClassifierOptions(Variant):
    classifier: Classifier = "lda"
    permutations: int = Field(1000, ge=0, le=MAX_PERMUTATIONS)
    seed: int = Field(0, ge=0, lt=2**63)


class DecodeOptions(ClassifierOptions, CurveSettings):
    curve: bool = False
    """Whether to add the subset-size curve, with as many permutations."""


class DecodingReport(Decoding, frozen=True):
    """The content of `decoding.json`. The fields of `Decoding` are the first set's, but for warnings."""

    format_version: int = FORMAT_VERSION
    sets: dict[str, Decoding]
    steady_fixation: dict[str, Decoding]
    """The sets in which some trial had a fixation break, decoded again without those trials."""
    curves: dict[str, list[Point]] = Field(default_factory=dict)
    options: DecodeOptions
    betas: str
    mask: str | None
    simulated: bool
    software: dict[str, str]
    files: list[str] = Field(default_factory=list)
    """The tables and figures that were written beside this one."""


def read_trial_betas(betas: Path | str, mask: Path | str | None = None) -> Betas:
    """Betas of which a run can be held out."""
    data = read_betas(betas, mask)
    if data.provenance and data.provenance.method == "glmdenoise":
        raise StriateError(
            f"{betas} holds glmdenoise betas, which pool all runs, so none can be held out. "
            "Decode the _conditions.h5 beside it, or fit with --method bayes."
        )
    return data


def split_classes(data: Betas, classes: Sequence[str]) -> list[str]:
    """Names may be joined by commas. A label that really holds a comma stays whole."""
    known = set(data.trial_type.tolist())
    return [part.strip() for name in classes for part in ([name] if name in known else name.split(","))]


def decode(
    betas: Path | str,
    out: Path | str,
    *,
    classes: Sequence[str] = (),
    test_classes: Sequence[str] = (),
    mask: Path | str | None = None,
    figures: bool = False,
    progress: Progress = lambda share: None,
    **options: object,
) -> DecodingReport:
    """Decode a betas file and write `decoding.json` in the folder `out`. `options` are `DecodeOptions`.

    Without `classes`, each set of classes that the protocol names is decoded by itself, or else all together.
    With `figures` or a curve, tables and figures are written too.
    """
    settings, data = validate(DecodeOptions, options, "decode"), read_trial_betas(betas, mask)
    if not settings.curve and (idle := sorted({"sizes", "n_subsets"} & set(options))):
        raise StriateError(f"decode: {idle[0]} shapes the curve, but none was asked for. Add --curve.")
    if classes or test_classes:
        data = replace(data, class_sets={"chosen": split_classes(data, classes)})
    Path(out).mkdir(parents=True, exist_ok=True)
    try:
        names = Path(betas).name, Path(mask).name if mask else None
        report = decode_sets(data, settings, *names, progress, split_classes(data, test_classes))
    except StriateError as error:
        raise StriateError(f"{betas}: {error}") from error
    if figures or settings.curve:
        from striate.analysis.decoding_figures import decoding_section  # matplotlib is slow to load

        report = report.model_copy(update={"files": decoding_section(report, Path(out)).files})
    write_json(Path(out) / "decoding.json", report.model_dump())
    return report


def decode_sets(
    data: Betas,
    options: DecodeOptions,
    betas: str,
    mask: str | None,
    progress: Progress = lambda share: None,
    test_classes: Sequence[str] = (),
) -> DecodingReport:
    """Decode each of `data.class_sets`, with and without fixation breaks. The names are for the record."""
    wanted = data.class_sets or {"all": np.unique(data.trial_type).tolist()}
    broken = np.zeros(len(data.run), bool) if data.fixation_break is None else data.fixation_break
    sets, steady, curves = {}, {}, {}
    warnings = list(data.provenance.warnings) if data.provenance else []
    shared: dict[str, Any] = options.model_dump(include=set(ClassifierOptions.model_fields))
    shared["test_classes"] = test_classes
    for i, (name, classes) in enumerate(wanted.items()):

        def advance(share: float, done: int = i) -> None:
            progress((done + share) / len(wanted))

        if options.curve:
            curves[name], sets[name] = _with_curve(data, classes, options, shared, advance)
        else:
            sets[name] = decode_patterns(data, classes, progress=advance, **shared)
        if broken[np.isin(data.trial_type, [*classes, *test_classes])].any():
            try:
                steady[name] = decode_patterns(data, classes, keep=~broken, **shared)
            except StriateError:
                warnings.append(f"Too few {name} trials are free of fixation breaks to decode them alone.")
    first = next(iter(sets.values()))
    warnings += dict.fromkeys(warning for result in sets.values() for warning in result.warnings)
    if n_unusable := data.betas.shape[1] - first.n_units:
        warnings.append(f"{n_unusable:,} units are constant or have a NaN, and are left out.")
    return DecodingReport(
        **first.model_dump(exclude={"warnings"}),
        sets=sets,
        steady_fixation=steady,
        curves=curves,
        options=options,
        betas=betas,
        mask=mask,
        simulated=bool(data.provenance and data.provenance.simulated),
        warnings=warnings,
        software=software_versions(),
    )


def _with_curve(
    data: Betas, classes: Sequence[str], options: DecodeOptions, shared: dict[str, Any], progress: Progress
) -> tuple[list[Point], Decoding]:
    """Plain LDA can draw a curve through more units than it can take at once; all of them are then shrunk."""
    from striate.analysis.classifying.curves import subset_curve  # numba is slow to load

    tested = shared["test_classes"]
    train, test = train_and_test(data, classes, tested, options.permutations, options.seed, options)
    points = subset_curve(train, test, options.classifier, options, options.seed, progress)
    if options.classifier != "lda" or options.shrinkage != 0 or len(train.units) <= train.most_plain_units():
        return points, decode_patterns(data, classes, **shared)
    shrunk: dict[str, Any] = shared | {"shrinkage": None}
    whole = decode_patterns(data, classes, **shrunk)
    note = (
        f"Plain LDA can take {train.most_plain_units()} units with these trials, so its curve stops at "
        f"{points[-1].n_units}, and the result for all {whole.n_units:,} units is that of shrunk LDA."
    )
    return points, whole.model_copy(update={"warnings": [*whole.warnings, note]})
