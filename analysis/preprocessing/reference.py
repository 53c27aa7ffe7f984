"""A participant's reference: chosen once and stored, so that masks drawn on it stay right."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import orjson

from striate.analysis.bids import entities
from striate.analysis.fmriprep import PREPROCESSED_KEY
from striate.analysis.preprocessing.correction import Fields, Reference
from striate.analysis.preprocessing.field import unwarp
from striate.analysis.preprocessing.fieldmaps import Unwarping
from striate.analysis.preprocessing.images import load_template
from striate.analysis.preprocessing.runs import Run
from striate.analysis.preprocessing.splines import Volume, array_affine
from striate.analysis.scans import SIMULATED_KEY
from striate.analysis.volumes import read_header, read_volume, write_image
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.files import FORMAT_VERSION, check_format, read_json, write_json
from striate.protocols.images import file_hash


class Digests:
    """Digests of what a result is made from. Each file is read once."""

    def __init__(self) -> None:
        self._file = cache(file_hash)

    def of(self, run: Run, unwarping: Unwarping | None, *more: object) -> str:
        parts = [run.name, self._file(run.header.path), *more]
        if unwarping:
            parts += [
                unwarping.encoding,
                *((self._file(own.header.path), own.encoding) for own in unwarping.pair),
            ]
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_SORT_KEYS
        return hashlib.sha256(orjson.dumps(parts, option=options)).hexdigest()


def sidecar_of(image: Path) -> Path:
    return image.with_name(f"{image.name.partition('.')[0]}.json")


def record_of(image: Path) -> dict[str, object]:
    """What striate noted beside `image`; nothing if that is unreadable, or if the image has since changed."""
    try:
        record = read_json(sidecar_of(image)).get(PREPROCESSED_KEY)
    except StriateError:
        return {}
    if not isinstance(record, dict) or not image.is_file():
        return {}
    check_format(record.get("format_version"), sidecar_of(image))
    return record if record.get("sha256") == file_hash(image) else {}


def reference_file(out: Path, sub: str) -> Path:
    return out / f"sub-{sub}" / f"sub-{sub}_boldref.nii.gz"


def named_run(runs: Sequence[Run], name: str) -> Run:
    pairs = entities(Path(name).name)
    for run in runs:
        if pairs and pairs.items() <= run.files.entities.items():
            return run
    raise StriateError(
        f"There is no run {name!r} to be the reference. {suggestion(name, [run.name for run in runs])}"
    )


def settle_reference(
    path: Path,
    runs: Sequence[Run],
    unwarpings: Mapping[str, Unwarping],
    chosen: Run | None,
    fields: Fields,
    digests: Digests,
) -> Reference:
    """The reference at `path`. It outlives a real run that is skipped, removed or replaced.

    It is made anew if a run is `chosen`, if its run gains or loses its unwarping, or if it was simulated.
    """
    # Even if the image is gone, its sidecar says which run to make it from again.
    record, sidecar = record_of(path), read_json(sidecar_of(path)) if sidecar_of(path).is_file() else {}
    stated, simulated = sidecar.get(PREPROCESSED_KEY, {}), SIMULATED_KEY in runs[0].sidecar
    if sidecar and simulated and SIMULATED_KEY not in sidecar:
        raise StriateError(
            f"{runs[0].header.path} is simulated, but {path} is a real head. Use another label."
        )
    if SIMULATED_KEY in sidecar and not simulated:
        record, stated = {}, {}
    source = chosen or next(
        (run for run in runs if run.name == stated.get("run")), None if record else runs[0]
    )
    warnings, outdated = [], False
    if source and (key := digests.of(source, unwarping := unwarpings.get(source.name))) != record.get("key"):
        if chosen or simulated or not record or record["unwarped"] != bool(unwarping):
            remade = not simulated and bool(stated.get("remade") or stated.get("key", key) != key)
            record = _write(path, source, unwarping, fields, {"key": key, "remade": remade})
        else:
            outdated = True
            warnings.append(
                f"{source.name} has changed since {path.name} was made from it. The reference is kept, so "
                "that masks stay right; if that was the wrong head, name a run with striate preprocess "
                "--reference."
            )
    if record.get("remade"):
        warnings.append(
            f"{path.name} was made anew, from {record['run']}. Check any masks drawn before that."
        )
    grid, values = read_header(path).grid, np.ascontiguousarray(read_volume(path).T, np.float32)
    head = Volume(values, array_affine(grid))
    return Reference(
        head, grid, str(record["run"]), str(record["sha256"]), bool(record["unwarped"]), outdated, warnings
    )


def _write(
    path: Path, source: Run, unwarping: Unwarping | None, fields: Fields, more: dict[str, object]
) -> dict[str, object]:
    head = load_template(source.header)
    if unwarping:
        head = unwarp(head, *fields.shift(head, unwarping))
    write_image(path, source.header.grid, head.values.T)
    record = {"format_version": FORMAT_VERSION, "run": source.name, "unwarped": bool(unwarping), **more}
    record["sha256"] = file_hash(path)
    mark = {SIMULATED_KEY: source.sidecar[SIMULATED_KEY]} if SIMULATED_KEY in source.sidecar else {}
    write_json(sidecar_of(path), {PREPROCESSED_KEY: record} | mark)
    return record
