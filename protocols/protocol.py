"""The protocol file: what is shown and for how long. The built-in files hold the numbers."""

import re
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from striate.protocols.errors import StriateError, suggestion
from striate.protocols.settings import Settings, read_toml, validate

BUILTIN = Path(__file__).parent / "builtin"
MAX_RUN_S = 4 * 3600
Seconds = Annotated[float, Field(ge=0.01, le=3600)]
Degrees = Annotated[float, Field(gt=0, le=160)]


class Scenes(Settings):
    files: tuple[str, ...] = Field(min_length=2, max_length=12)
    """Images in the study's stimuli folder. Each file's name, less its suffix, names the scene."""
    size_deg: tuple[Degrees, Degrees]
    """Width and height. An image of another shape is cropped about its centre."""
    occluder_from_deg: tuple[Degrees, Degrees]
    """The occluder's corner, right of and down from fixation."""
    on_s: Seconds
    """How long each flash lasts."""
    off_s: Seconds
    """The gap between flashes."""

    @property
    def names(self) -> list[str]:
        return [PurePosixPath(file).stem for file in self.files]

    @field_validator("files")
    @classmethod
    def _check_files(cls, files: tuple[str, ...]) -> tuple[str, ...]:
        paths = [PureWindowsPath(file) for file in files]  # reads both kinds of slash
        for file, path in zip(files, paths, strict=True):
            if path.anchor or ".." in path.parts:
                raise ValueError(f"{file!r} is outside the stimuli folder. Copy it there.")
            # A spreadsheet would run a cell that starts with =, +, - or @ as a formula.
            if not (file.isprintable() and path.stem[:1].isalnum() and file[0].isalnum()):
                raise ValueError(f"{file!r} must be printable and start with a letter or digit. Rename it.")
            if [other.stem for other in paths].count(path.stem) > 1:
                raise ValueError(f"two scenes are named {path.stem!r}. Rename one.")
        return tuple(path.as_posix() for path in paths)


class Blocks(Settings):
    n_sequences: int = Field(ge=1, le=100)
    """Sequences in a run. Each shows every trial type once."""
    block_s: Seconds
    """Length of a block."""
    rest_s: Seconds
    """Fixation at each end of a sequence, and around mapping blocks."""


class Mapping(Settings):
    n_sequences: int = Field(ge=0, le=100)
    """Target and surround sequences in a run; 0 turns mapping off."""
    flicker_hz: float = Field(gt=0, le=60)
    """Full cycles a second; there are two reversals in each."""
    check_deg: Degrees
    """Side of one check."""
    surround_width_deg: Degrees
    """Width of the L along the occluder's inner edges."""
    target_from_deg: tuple[Degrees, Degrees]
    """The target's corner, right of and down from fixation."""
    target_size_deg: tuple[Degrees, Degrees]
    """The target's width and height."""


class RedFrames(Settings):
    per_block: float = Field(ge=0, le=10)
    """Mean number of red flashes in a scene block. Every trial type gets the same total."""
    response_s: Seconds
    """A press from the end of the red flash until this long after its onset is a hit."""


class Fixation(Settings):
    size_deg: Degrees
    """Side of the small checkerboard at fixation."""
    radius_deg: float = Field(gt=0, le=45)
    """Gaze further than this from fixation is away."""
    grace_s: Seconds
    """Gaze that stays away this long is a fixation break."""
    blink_s: Seconds | None = None
    """Time without fixation, blinks included, that is also a break. Unset, a blink never is."""
    steady_s: Seconds
    """Unbroken fixation that counts as steady."""
    hold_start_s: float = Field(ge=0, le=3600)
    """Wait up to this long for steady fixation before asking the operator to start the scanner."""


class Protocol(Settings):
    """One experiment, with every setting resolved."""

    name: str = Field(pattern=r"[A-Za-z0-9]")
    """The file's name. Its letters and digits are the BIDS task label."""
    design: Literal["occlusion-block"]
    """Which builder turns these settings into a schedule."""
    tr_s: float = Field(ge=0.01, le=30)
    """The scanner's repetition time."""
    practice: bool = False
    """Practice runs are logged and reported, but never analysed."""
    background: int = Field(ge=0, le=255)
    """Grey level of the screen."""
    scenes: Scenes
    blocks: Blocks
    mapping: Mapping
    task: RedFrames
    fixation: Fixation

    @property
    def task_label(self) -> str:
        return task_label(self.name)

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        scenes, mapping = self.scenes, self.mapping
        cycle_s = scenes.on_s + scenes.off_s
        n_flashes = self.blocks.block_s / cycle_s
        if abs(n_flashes - round(n_flashes)) > 1e-6:
            raise ValueError(
                f"blocks.block_s is {self.blocks.block_s:g}, not a whole number of {cycle_s:g} s flashes. "
                f"Use {max(1, round(n_flashes)) * cycle_s:g}."
            )
        if self.task.response_s <= scenes.on_s:
            raise ValueError(f"task.response_s must be longer than a flash ({scenes.on_s:g} s).")
        for axis, size_deg in enumerate(scenes.size_deg):
            if scenes.occluder_from_deg[axis] >= size_deg / 2:
                raise ValueError(
                    f"scenes.occluder_from_deg must be inside the scene (under {size_deg / 2:g})."
                )
            if not mapping.n_sequences:
                continue
            inner = scenes.occluder_from_deg[axis] + mapping.surround_width_deg
            room = size_deg / 2 - mapping.target_from_deg[axis]
            if mapping.target_from_deg[axis] < inner - 1e-6:
                raise ValueError(f"mapping.target_from_deg overlaps the surround. Use at least {inner:g}.")
            if mapping.target_size_deg[axis] > room + 1e-6:
                raise ValueError(
                    f"mapping.target_size_deg has {mapping.target_size_deg[axis]:g}, which reaches past "
                    f"the occluder. Use at most {room:g}."
                )
        return self


def task_label(name: str) -> str:
    """The BIDS task label of a protocol name: `occlusion-block` gives `occlusionblock`."""
    return re.sub(r"[^A-Za-z0-9]", "", name)


def _locate(name: str, folders: list[Path], base: Path, taken: list[Path]) -> Path:
    if name.lower().endswith(".toml"):
        candidates = [folder / name for folder in (base, *folders)]
    else:
        candidates = [folder / f"{name}.toml" for folder in folders]
    found = [path.resolve() for path in candidates if path.is_file()]
    # Passing over files already in the chain lets a study's copy extend the built-in of the same name.
    if fresh := [path for path in found if path not in taken]:
        return fresh[0]
    if found:
        raise StriateError(f"{taken[-1]}: extends = {name!r} goes round in a circle.")
    known = {path.stem for folder in folders for path in folder.glob("*.toml")}
    where = f"{taken[-1]}: " if taken else ""
    raise StriateError(f"{where}There is no protocol {name!r}. {suggestion(name, known)}")


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        name: _merge(base[name], value)
        if isinstance(value, dict) and isinstance(base.get(name), dict)
        else value
        for name, value in changes.items()
    }


def load_protocol(name: str | Path, folder: Path | None = None) -> Protocol:
    """Load a protocol by path, or by name from `folder` and then the built-ins, following `extends`."""
    folders = [folder, BUILTIN] if folder else [BUILTIN]
    chain = [_locate(str(name), folders, Path(), [])]
    values = read_toml(chain[0])
    own_name = values.get("name", chain[0].stem)
    while parent := values.pop("extends", None):
        chain.append(_locate(str(parent), [chain[-1].parent, *folders], chain[-1].parent, chain))
        values = _merge(read_toml(chain[-1]), values)
    return validate(Protocol, values | {"name": own_name}, chain[0])
