"""Finding the images to work on, and adding the results to their folder's `images.tsv`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from striate.protocols.errors import StriateError
from striate.protocols.images import file_hash
from striate.protocols.stimuli import CATALOGUE, COLUMNS, MAX_IMAGES, is_image, is_plain, read_catalogue
from striate.protocols.tables import MISSING, write_table
from striate.synthesis.made import read_record

Sources = Path | str | Sequence[Path | str]
"""Image files, or folders of them."""


def as_paths(sources: Sources) -> list[Path]:
    return [Path(source) for source in ([sources] if isinstance(sources, Path | str) else sources)]


def find_images(sources: Sources) -> list[Path]:
    """The files named, and the images directly within the folders named, each once."""
    found: dict[Path, Path] = {}
    for source in as_paths(sources):
        paths = [source]
        if source.is_dir():
            paths = sorted(filter(is_image, source.iterdir()))
        if not paths:
            raise StriateError(
                f"{source} holds no PNG, JPEG or TIFF image. Folders within it are not searched."
            )
        found |= {path.resolve(): path for path in paths}
    if not 0 < len(found) <= MAX_IMAGES:
        raise StriateError(f"There are {len(found):,} images. Give 1 to {MAX_IMAGES:,}.")
    return list(found.values())


def find_sources(images: Sources, out: Path, mark: str) -> list[Path]:
    """`find_images`, with checked names and without earlier results in `out`, whose records hold `mark`."""
    sources = [
        path
        for path in find_images(images)
        if path.resolve().parent != out.resolve() or mark not in (read_record(path) or {})
    ]
    if not sources:
        raise StriateError(f"The images are all results in {out}. Name their sources, or another --out.")
    _check_names(sources)
    return sources


def source_labels(sources: Sequence[Path], out: Path) -> dict[str, dict[str, str]]:
    """By name, what each source's own catalogue says of it. A bad catalogue in `out` is refused now too."""
    known = {folder: read_catalogue(folder) for folder in {out, *(source.parent for source in sources)}}
    rows = {source.stem: known[source.parent].get(source.name, {}) for source in sources}
    return {
        name: {key: value for key, value in row.items() if value != MISSING} for name, row in rows.items()
    }


def _check_names(paths: Iterable[Path]) -> None:
    """Refuse images whose names, less their suffixes, could not name what is made from them."""
    seen: dict[str, Path] = {}
    for path in paths:
        if not (is_plain(path.name) and len(path.stem.encode()) <= 150):
            raise StriateError(f"{path} needs a short, printable name that starts with a letter or digit.")
        if (other := seen.setdefault(path.stem.casefold(), path)) != path:
            raise StriateError(f"{other} and {path} would give files of one name. Rename one.")


def add_to_catalogue(folder: Path, rows: Iterable[Mapping[str, object]]) -> None:
    """Add files that are not listed yet. What the lab has written about the others stays."""
    listed: dict[str, Mapping[str, object]] = dict(read_catalogue(folder))
    for row in rows:
        name = str(row["file"])
        listed[name] = {
            **dict.fromkeys(COLUMNS, MISSING),
            **row,
            **listed.get(name, {}),
            "sha256": file_hash(folder / name),
        }
    write_table(folder / CATALOGUE, pd.DataFrame(listed.values(), dtype=object))
