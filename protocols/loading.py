"""Finding a protocol file, following what it extends, and checking it against its design."""

from pathlib import Path
from typing import Any

from striate.protocols.designs.custom import Custom
from striate.protocols.designs.localizers import Floc, Retinotopy
from striate.protocols.designs.natural_images import NaturalImages
from striate.protocols.designs.natural_vs_synth import NaturalVsSynth
from striate.protocols.designs.occlusion import OcclusionBlock, OcclusionEvent, OcclusionMapping
from striate.protocols.designs.psychophysics import CategoryOddity, Dissimilarity, Oddity
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.protocol import BUILTIN, Protocol
from striate.protocols.settings import read_toml, validate

DESIGNS: dict[str, type[Protocol]] = {
    "occlusion-block": OcclusionBlock,
    "occlusion-event": OcclusionEvent,
    "occlusion-mapping": OcclusionMapping,
    "retinotopy": Retinotopy,
    "floc": Floc,
    "natural-vs-synth": NaturalVsSynth,
    "natural-images": NaturalImages,
    "custom": Custom,
    "oddity": Oddity,
    "category-oddity": CategoryOddity,
    "dissimilarity": Dissimilarity,
}


def parse_protocol(values: dict[str, Any], source: Path | str) -> Protocol:
    """The protocol that `values` describe in full."""
    if (design := str(values.get("design", ""))) not in DESIGNS:
        problem = f"design is {design!r}" if design else "design is missing; set it, or extends"
        raise StriateError(f"{source}: {problem}. {suggestion(design, DESIGNS)}")
    return validate(DESIGNS[design], values, source)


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
    return parse_protocol(values | {"name": own_name}, chain[0])
