"""Choosing natural images and their synths from a folder that `striate synth` made."""

from collections import defaultdict
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field

from striate.protocols.errors import StriateError, suggestion
from striate.protocols.protocol import Degrees
from striate.protocols.settings import Settings
from striate.protocols.stimuli import CATALOGUE, InStimuli, listed_images
from striate.protocols.tables import MISSING


class Listed(Settings):
    folder: InStimuli
    """In stimuli/, with an images.tsv as striate synth writes it; "." is stimuli/ itself."""
    classes: tuple[str, ...] = ()
    """The classes to show. Empty takes all that are there."""
    size_deg: Degrees
    """Side of an image."""
    colour: bool = True
    """Keep the images' colours."""

    def rows(self, stimuli: Path) -> list[dict[str, str]]:
        rows = listed_images(stimuli, self.folder)
        self._check_present(stimuli, rows, "class", self.classes)
        return [row for row in rows if not self.classes or row["class"] in self.classes]

    def _check_present(
        self, stimuli: Path, rows: list[dict[str, str]], column: str, wanted: tuple[str, ...]
    ) -> None:
        present = {row[column] for row in rows} - {MISSING}
        for name in sorted(set(wanted) - present):
            raise StriateError(
                f"{self.source(stimuli)} has no {column} {name!r}. {suggestion(name, present)}"
            )

    def source(self, stimuli: Path) -> Path:
        return stimuli / self.folder / CATALOGUE


class Family(NamedTuple):
    """A natural image and its synths in one condition."""

    name: str
    layer: str
    grid: str
    natural: str
    synths: list[str]


class Synths(Listed):
    set: Literal["synth", "matched"]
    """The synths as they were made, or with the natural image's spectrum and histogram."""
    layers: tuple[str, ...] = Field((), examples=[["pool4"]])
    """The layers to show. Empty takes all that are there."""
    grids: tuple[str, ...] = Field((), examples=[["1x1"]])
    """The grids to show. Empty takes all that are there."""

    def families(self, stimuli: Path, n_synths: int) -> list[Family]:
        """Refused unless each has its natural image and `n_synths`, so none is silently left out."""
        rows, source = self.rows(stimuli), self.source(stimuli)
        naturals, synths = defaultdict(list), defaultdict(list)
        own = [row for row in rows if row["set"] == self.set]
        self._check_present(stimuli, own, "layer", self.layers)
        self._check_present(stimuli, own, "grid", self.grids)
        for row in rows:
            if row["set"] == "natural":
                naturals[row["class"]].append(row["file"])
        for row in own:
            if row["layer"] in (self.layers or [row["layer"]]) and row["grid"] in (
                self.grids or [row["grid"]]
            ):
                synths[row["class"], row["layer"], row["grid"]].append(row["file"])
        remedy = f"Run striate synth with --samples {n_synths}{' --match' * (self.set == 'matched')}"
        if not synths:
            raise StriateError(f"{source} lists no such images in the set {self.set!r}. {remedy}.")
        for name in sorted({*self.classes} - {key[0] for key in synths}):
            raise StriateError(f"{source} lists no such synths of {name}. {remedy}.")
        for (name, layer, grid), files in synths.items():
            if len(files) < n_synths:
                raise StriateError(
                    f"{source} lists {len(files)} {layer} {grid} synths of {name}, not {n_synths}. "
                    f"{remedy}, or set images.classes, layers or grids."
                )
            if len(naturals[name]) != 1:
                raise StriateError(
                    f"{source} lists {len(naturals[name])} natural images of the class {name}. It needs one."
                )
        return [Family(*key, naturals[key[0]][0], files) for key, files in sorted(synths.items())]
