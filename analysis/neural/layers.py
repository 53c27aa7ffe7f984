"""Features of images: from networks, or from a file that holds them already."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from pydantic import BaseModel

from striate.analysis.encoding.pictures import Pictures
from striate.analysis.neural.arrays import check_numbers, keys, read_named, read_names
from striate.analysis.volumes import Singles
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, check_format
from striate.protocols.images import check_image, read_image
from striate.protocols.stimuli import find_files

Advance = Callable[[str, float], None]
DEFAULT_NETWORK = "vgg16"
GIVEN = "features"


class Recipe(BaseModel, frozen=True):
    """How a layer's features were made. Only `layer` is known of those from a .npz file."""

    layer: str = GIVEN
    network: str | None = None
    size_px: int | None = None
    pool: int | None = None
    own_weights: bool = False
    emulated: bool = False

    @property
    def name(self) -> str:
        return f"{self.network} {self.layer}" if self.network else "emulated " * self.emulated + self.layer


@dataclass(frozen=True)
class Choice:
    """The layers to take from images. Each of `layers` is taken from each of `networks`."""

    networks: Sequence[str] = ()
    layers: Sequence[str] = ()
    size_px: int | None = None
    pool: int | None = None
    """Average each map down to this many cells a side."""
    weights: Path | str | None = None
    device: str | None = None


@dataclass(frozen=True)
class Images:
    """Opened and counted, but not yet put through a network."""

    path: Path
    n: int
    names: list[str] | None
    pictures: Pictures | None = None

    @property
    def are_features(self) -> bool:
        return not self.pictures and not self.path.is_dir()

    def _is_emulated(self) -> bool:
        """Whether a .npz file holds the features that an emulated participant sees by."""
        return "emulated" in keys(self.path) and bool(read_named(self.path, "emulated").any())

    @classmethod
    def open(cls, path: Path | str) -> "Images":
        """A folder, a .npy of images, a .npz with `images` or `features`, or a .h5 of features."""
        if (path := Path(path)).is_dir():
            names = find_files(path, ["."])
            for name in names:
                check_image(path / name)
            return cls(path, len(names), names)
        if path.suffix in (".h5", ".hdf5"):
            with _hdf5(path) as file:
                names = file["file"].asstr()[:].tolist()
            return cls(path, len(names), names)
        if GIVEN in keys(path):
            n = len(np.atleast_1d(read_named(path, GIVEN)))
            return cls(path, n, read_names(path, n))
        pictures = Pictures.from_array(read_named(path, "images"), path)
        return cls(path, pictures.n, read_names(path, pictures.n), pictures)

    def features(self, choice: Choice, rows: Sequence[int], progress: Advance) -> dict[Recipe, Singles]:
        """For each layer, (`rows`, features). Without `choice.layers`, a file gives all of its own."""
        if not self.are_features:
            found = self._extract(choice, rows, progress)
        elif choice.networks or choice.size_px or choice.pool or choice.weights:
            raise StriateError(f"{self.path} holds features already. Leave out the network's options.")
        else:
            found = {recipe: own[list(rows)] for recipe, own in self._stored(choice.layers).items()}
        for recipe, own in found.items():
            if not (finite := np.isfinite(own).all(axis=1)).all():
                bad = self.label(rows[int(finite.argmin())])
                raise StriateError(
                    f"{self.path}: {recipe.name} is NaN or infinite for {bad}. Leave that image out."
                )
        return found

    def rows_of(self, path: Path, n: int) -> list[int]:
        """Which images the `n` of the file `path` are: by name if both have names, or else in order."""
        names = read_names(path, n)
        if names is None or self.names is None:
            if n != self.n:
                raise StriateError(
                    f"{path} is for {n:,} images, but {self.path} has {self.n:,}. Give the same images in "
                    "the same order (in responses, on the first axis), or name each in an array `names`."
                )
            return list(range(n))
        places = {name: i for i, name in enumerate(self.names)}
        if unknown := [name for name in names if name not in places]:
            raise StriateError(
                f"{path} names {unknown[0]!r}, which is not in {self.path}. Give file names only."
            )
        return [places[name] for name in names]

    def label(self, row: int) -> str:
        return self.names[row] if self.names else f"image {row}"

    def _stored(self, layers: Sequence[str]) -> dict[Recipe, Singles]:
        def checked(name: str, values: Any) -> Singles:
            check_numbers(values.shape, values.dtype.kind, f"{self.path}: {name}", "images x features", 2)
            if len(values) != self.n:
                raise StriateError(f"{self.path}: {name} has {len(values):,} rows for {self.n:,} images.")
            return np.asarray(values, np.float32)

        if self.path.suffix == ".npz":
            return {
                Recipe(layer=name, emulated=self._is_emulated()): checked(name, read_named(self.path, name))
                for name in layers or [GIVEN]
            }
        with _hdf5(self.path) as file:
            known = [name for name in file if name != "file"]
            if unknown := set(layers) - set(known):
                raise StriateError(f"{self.path} has no layer {min(unknown)!r}. It has: {', '.join(known)}.")
            how = {
                key: np.asarray(file.attrs.get(key)).item() or None for key in ("network", "size_px", "pool")
            } | {"own_weights": bool(file.attrs.get("own_weights"))}
            return {
                Recipe.model_validate(how | {"layer": name}): checked(name, file[name])
                for name in layers or known
            }

    def _extract(self, choice: Choice, rows: Sequence[int], progress: Advance) -> dict[Recipe, Singles]:
        from striate.synthesis.features import LAST_CONV, Extractor
        from striate.synthesis.networks import full_name, network_config

        found: dict[Recipe, Singles] = {}
        for network in dict.fromkeys(
            full_name(network_config(own)) for own in choice.networks or [DEFAULT_NETWORK]
        ):
            options: dict[str, Any] = {
                name: getattr(choice, name) for name in ("size_px", "pool", "weights", "device")
            }
            extractor = Extractor(network, choice.layers or [LAST_CONV], **options)
            side = extractor.size_px
            pixels = (
                self.pictures.shown(row, side)
                if self.pictures
                else read_image(self.path / self.label(row), (side, side))
                for row in rows
            )
            how = Recipe(network=network, size_px=side, pool=choice.pool, own_weights=bool(choice.weights))
            for layer, values in extractor.table(pixels, len(rows), partial(progress, network)).items():
                found[how.model_copy(update={"layer": layer})] = values
        return found


def _hdf5(path: Path) -> Any:
    try:
        opened = h5py.File(path)
    except OSError as error:
        raise StriateError(
            f"{path} is missing, cut short or no HDF5 file. Make one with striate features."
        ) from error
    with opened as file:
        check_format(np.asarray(file.attrs.get("format_version", FORMAT_VERSION)).item(), path)
        if not isinstance(file.get("file"), h5py.Dataset) or not h5py.check_string_dtype(file["file"].dtype):
            raise StriateError(f"{path} does not name its images. Make one with striate features.")
    return h5py.File(path)
