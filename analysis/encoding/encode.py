"""From files of responses and images to `encoding.tsv`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from striate.analysis.betas import Betas, read_betas
from striate.analysis.bids import entities
from striate.analysis.encoding import inputs
from striate.analysis.encoding.model import Advance, fit_encoding
from striate.analysis.encoding.pictures import Pictures
from striate.analysis.encoding.results import Units, write_results
from striate.analysis.encoding.showings import check_responses
from striate.analysis.encoding.study import as_shown, run_logs
from striate.analysis.layouts import read_region
from striate.analysis.options import Several
from striate.analysis.sections import Section
from striate.analysis.trials import Flags
from striate.protocols.analyses.encoding import CLASSIC_MODELS, EncodingSettings
from striate.protocols.errors import StriateError
from striate.protocols.settings import Settings, validate
from striate.protocols.study import Study

_BETAS_ENDINGS = (".h5", ".hdf5")


class _Given(Settings):
    models: Several
    validation: Several
    size_deg: float | None = Field(gt=0, le=180)


def encode(
    responses: Path | str,
    images: Path | str | None,
    out: Path | str,
    *,
    models: str | Sequence[str] = "gabor",
    validation: str | Sequence[str] = (),
    groups: Path | str | None = None,
    size_deg: float | None = None,
    round: bool = False,
    mask: Path | str | None = None,
    areas: Path | str | None = None,
    regions: Sequence[Path | str] = (),
    progress: Advance = lambda name, share: None,
    **options: object,
) -> Section:
    """Fit encoding models, and write their scores, tuning and figures in the folder `out`.

    `responses` is a .npy file of images x units or images x repeats x units, or a betas file whose trial
    types are paths within the folder `images`. For a study's own betas, `images` may be None.
    The other arguments are the command's, and `options` are `EncodingSettings`.
    """
    path, out = Path(responses), Path(out)
    given = validate(_Given, {"models": models, "validation": validation, "size_deg": size_deg}, "encode")
    names = [own for name in given.models for own in (CLASSIC_MODELS if name == "all" else [name.lower()])]
    settings = validate(EncodingSettings, options | {"models": names}, "encode")
    if path.suffix in _BETAS_ENDINGS:
        data = read_betas(path, mask)
        values, stimuli = data.betas, _stimuli_of(data, path, Path(images) if images else None, round)
        units = Units.of(data, _regions(data, path, [Path(region) for region in regions]))
    elif mask or regions or not images:
        raise StriateError(f"{path} is no betas file, so it needs --images and takes no --mask or --region.")
    else:
        values, stimuli, units = inputs.read_array(path), inputs.given_stimuli(Path(images), round), Units()

    pictures = stimuli.pictures
    if given.validation:
        stimuli = replace(stimuli, validation=inputs.chosen_images(given.validation, pictures))
    if groups:
        stimuli = replace(stimuli, groups=inputs.read_labels(Path(groups), pictures.n, "images"))
    stimuli = replace(stimuli, size_deg=given.size_deg or stimuli.size_deg)
    try:
        check_responses(values, pictures.n if stimuli.shown is None else len(stimuli.shown))
    except StriateError as error:
        raise StriateError(f"{path}, with {images}: {error}") from error
    if areas:
        labels = inputs.read_labels(Path(areas), values.shape[-1] if values.ndim > 1 else 1, "units")
        units.areas.update({name: labels == name for name in dict.fromkeys(labels.tolist())})
    out.mkdir(parents=True, exist_ok=True)
    try:
        result = fit_encoding(
            pictures,
            values,
            settings,
            shown=stimuli.shown,
            validation=stimuli.validation,
            groups=stimuli.groups,
            progress=progress,
        )
    except StriateError as error:
        raise StriateError(f"{path}: {error}") from error
    progress("Writing", 1)
    files = {"responses": path, "images": images, "mask": mask, "groups": groups}
    return write_results(
        result, stimuli, units, out, "", {key: Path(own).name for key, own in files.items() if own}
    )


def _stimuli_of(data: Betas, betas: Path, images: Path | None, round: bool) -> inputs.Stimuli:
    """As the logs say, if the betas are of a study's natural-images runs and the images are its stimuli."""
    for root in (images or betas).absolute().parents:
        study = Study(root)
        ours = study.settings_file.is_file() and (not images or images.resolve() == study.stimuli.resolve())
        if ours and (logs := run_logs(study, data)):
            return as_shown(study, data, logs, betas)
    if not images or not images.is_dir():
        raise StriateError(
            f"The trial types of {betas} must be paths of images. Give --images the folder that they start "
            "from, such as the study's stimuli."
        )
    names, shown = inputs.named_images(data, betas)
    return inputs.Stimuli(
        Pictures.from_files(images, names, round=round), shown, groups=inputs.sources(images, names)
    )


def _regions(data: Betas, betas: Path, paths: list[Path]) -> dict[str, Flags]:
    areas = {}
    for path in paths:
        if data.layout is None or data.voxels is None:
            raise StriateError(f"{betas} does not say where its units lie, so --region cannot apply to it.")
        name = entities(path.name).get("label") or path.name.removesuffix(".gz").rpartition(".")[0]
        if name in areas:
            raise StriateError(f"{path} is the second region named {name!r}. Rename one.")
        areas[name] = read_region(path, data.layout, betas)[tuple(data.voxels.T)]
    return areas
