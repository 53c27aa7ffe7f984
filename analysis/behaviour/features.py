"""Features for an observer: from a file or a network, and matched to the images of trials."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike

from striate.analysis.behaviour.trials import Choices
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, check_format, read_text
from striate.protocols.images import check_image, file_hash, read_image
from striate.protocols.stimuli import CATALOGUE, listed_images

type Vectors = Mapping[str, ArrayLike]
"""By image file."""
type Progress = Callable[[str, float], None]
_NAMES = ("names", "files", "file")


def _arrays(path: Path) -> tuple[str, dict[str, Any]]:
    """What the features are of, and the file's arrays by name."""
    if path.suffix not in (".npy", ".npz", ".h5", ".hdf5") or not path.is_file():
        raise StriateError(f"{path} does not exist or is no .npy, .npz or .h5 file. Name one that is.")
    try:
        if path.suffix in (".h5", ".hdf5"):
            import h5py

            with h5py.File(path) as file:
                arrays = {name: own[()] for name, own in file.items() if isinstance(own, h5py.Dataset)}
                return str(file.attrs.get("network", path.stem)), {**file.attrs, **arrays}
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return path.stem, {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, MemoryError, BadZipFile, zlib.error) as error:
        raise StriateError(
            f"{path} is damaged, too large, or holds Python objects, which are never unpickled. "
            "Save plain arrays of numbers, and of text for the names."
        ) from error


def _names(path: Path, arrays: dict[str, Any], names: Path | None) -> list[str]:
    if stored := [key for key in _NAMES if key in arrays]:
        texts = np.ravel(arrays.pop(stored[0])).tolist()
        lines = [text.decode(errors="replace") if isinstance(text, bytes) else str(text) for text in texts]
    elif (names := names or path.with_suffix(".txt")).is_file():
        lines = [line.strip().strip('"') for line in read_text(names).splitlines() if line.strip()]
    else:
        raise StriateError(
            f"{path} does not say which image each row is of. List the files, one a line, in {names}, "
            "or store them in a .npz file as the array names."
        )
    files = [line.replace("\\", "/").removeprefix("./") for line in lines]
    for file, count in Counter(files).most_common(1):
        if count > 1:
            raise StriateError(f"{path} has {count} rows for {file!r}. Average them, or keep one.")
    return files


def read_features(path: Path | str, names: Path | None = None) -> dict[str, Vectors]:
    """Each array with a row for each image, by a name to show.

    A .npz or .h5 file names its images in an array called names, files or file. Otherwise the text file
    `names` does, one a line; by default that is the .txt file beside `path`.
    """
    source, arrays = _arrays(path := Path(path))
    check_format(np.asarray(arrays.get("format_version", FORMAT_VERSION)).tolist(), path)
    files = _names(path, arrays, names)
    tables = {key: own for key, own in arrays.items() if np.ndim(own) > 1 and own.dtype.kind in "biuf"}
    if not tables:
        raise StriateError(f"{path} holds no array of numbers, images x features. Save one.")
    for own in tables.values():
        if len(own) != len(files):
            raise StriateError(
                f"{path} has an array of the shape {own.shape}, but {len(files):,} images are named. "
                "Give one row for each name, and no header."
            )
    source += " (emulated)" * bool(np.any(arrays.get("emulated", False)))
    return {
        source if key in ("", path.stem) else f"{source} {key}": dict(zip(files, own, strict=True))
        for key, own in tables.items()
    }


def network_features(
    choices: Choices, networks: Sequence[str], layers: Sequence[str], progress: Progress, **options: Any
) -> Iterator[tuple[str, Vectors]]:
    """`NETWORK LAYER` and its activations for the images of `choices`, one network at a time.

    `options` are those of `Extractor`. Torch is imported only if there is a network.
    """
    if not (networks := list(dict.fromkeys(networks))):
        return
    from striate.synthesis.features import Extractor
    from striate.synthesis.networks import network_config

    files = sorted(set(choices.files().ravel()))
    for network in networks:
        network_config(network)
    for file in files:
        check_image(path := choices.stimuli / file)
        if file in choices.hashes and file_hash(path) != choices.hashes[file]:
            raise StriateError(f"{path} has changed since it was shown. Put back the image that was.")
    for network in networks:
        extractor = Extractor(network, layers, **options)
        pixels = (read_image(choices.stimuli / file, (extractor.size_px,) * 2) for file in files)
        advance = partial(progress, network)
        for layer, rows in extractor.table(pixels, len(files), advance).items():
            yield f"{network} {layer}", dict(zip(files, rows, strict=True))


def catalogue_rows(stimuli: Path, files: Iterable[str]) -> list[dict[str, str]]:
    """All that the catalogues beside `files` list."""
    folders = sorted({file.rpartition("/")[0] or "." for file in files})
    return [
        row for own in folders if (stimuli / own / CATALOGUE).is_file() for row in listed_images(stimuli, own)
    ]


def match_names(files: Sequence[str], keys: Iterable[str]) -> dict[str, str]:
    """The key of each file that has one: itself, or the only one that adds or lacks leading folders."""
    by_name = defaultdict(list)
    for key in keys:
        by_name[key.rpartition("/")[2]].append(key)
    found = {}
    for file in files:
        alike = by_name.get(file.rpartition("/")[2], [])
        near = [key for key in alike if f"/{key}".endswith(f"/{file}") or file.endswith(f"/{key}")]
        if file in near or len(near) == 1:
            found[file] = file if file in near else near[0]
    uses = Counter(found.values())
    return {file: key for file, key in found.items() if file == key or uses[key] == 1}


def stand_ins(files: Sequence[str], keys: Iterable[str], stimuli: Path) -> dict[str, str]:
    """For synths among `files`, the key of the same synth before or after its spectrum was matched."""
    versions = defaultdict(list)
    for row in catalogue_rows(stimuli, files):
        if row["set"] in ("synth", "matched"):
            own = PurePosixPath(row["file"]).parent, row["class"], row["layer"], row["grid"], row["sample"]
            versions[own].append(row["file"])
    twins = {a: b for own in versions.values() if len(own) == 2 for a, b in (own, own[::-1])}
    known = match_names([twins[file] for file in files if file in twins], keys)
    return {file: known[twins[file]] for file in files if twins.get(file) in known}
