"""From a betas file to `decoding.json`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import Field

from striate.analysis.betas import Betas, read_betas
from striate.analysis.decoding import Decoding, decode_patterns
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, software_versions, write_json
from striate.protocols.settings import Settings, validate
from striate.protocols.study import MAX_PERMUTATIONS, Classifier


class DecodeOptions(Settings):
    classifier: Classifier = "lda"
    permutations: int = Field(1000, ge=0, le=MAX_PERMUTATIONS)
    seed: int = Field(0, ge=0, lt=2**63)


class DecodingReport(Decoding, frozen=True):
    """The content of `decoding.json`. The fields of `Decoding` are the first set's, but for warnings."""

    format_version: int = FORMAT_VERSION
    sets: dict[str, Decoding]
    steady_fixation: dict[str, Decoding]
    """The sets in which some trial had a fixation break, decoded again without those trials."""
    options: DecodeOptions
    betas: str
    mask: str | None
    simulated: bool
    software: dict[str, str]


def decode(
    betas: Path | str,
    out: Path | str,
    *,
    classes: Sequence[str] = (),
    mask: Path | str | None = None,
    progress: Callable[[float], None] = lambda share: None,
    **options: object,
) -> DecodingReport:
    """Decode a betas file and write `decoding.json` in the folder `out`. `options` are `DecodeOptions`.

    Without `classes`, each set of classes that the protocol names is decoded by itself, or else all together.
    """
    settings, data = validate(DecodeOptions, options, "decode"), read_betas(betas, mask)
    if data.provenance and data.provenance.method == "glmdenoise":
        raise StriateError(
            f"{betas} holds glmdenoise betas, which pool all runs, so none can be held out. "
            "Decode the _conditions.h5 beside it, or fit with --method bayes."
        )
    known = set(data.trial_type.tolist())
    # A label that really holds a comma stays whole.
    classes = [part.strip() for name in classes for part in ([name] if name in known else name.split(","))]
    if classes:
        data = replace(data, class_sets={"chosen": classes})
    Path(out).mkdir(parents=True, exist_ok=True)
    try:
        report = decode_sets(data, settings, Path(betas).name, Path(mask).name if mask else None, progress)
    except StriateError as error:
        raise StriateError(f"{betas}: {error}") from error
    write_json(Path(out) / "decoding.json", report.model_dump())
    return report


def decode_sets(
    data: Betas,
    options: DecodeOptions,
    betas: str,
    mask: str | None,
    progress: Callable[[float], None] = lambda share: None,
) -> DecodingReport:
    """Decode each of `data.class_sets`, with and without fixation breaks. The names are for the record."""
    wanted = data.class_sets or {"all": np.unique(data.trial_type).tolist()}
    broken = np.zeros(len(data.run), bool) if data.fixation_break is None else data.fixation_break
    sets, steady = {}, {}
    warnings = list(data.provenance.warnings) if data.provenance else []
    for i, (name, classes) in enumerate(wanted.items()):

        def advance(share: float, done: int = i) -> None:
            progress((done + share) / len(wanted))

        sets[name] = decode_patterns(data, classes, progress=advance, **options.model_dump())
        if broken[np.isin(data.trial_type, classes)].any():
            try:
                steady[name] = decode_patterns(data, classes, keep=~broken, **options.model_dump())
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
        options=options,
        betas=betas,
        mask=mask,
        simulated=bool(data.provenance and data.provenance.simulated),
        warnings=warnings,
        software=software_versions(),
    )
