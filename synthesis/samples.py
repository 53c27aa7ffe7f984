"""The sample photographs, which come with scikit-image and are CC0 or in the public domain."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
from PIL import Image
from skimage import data

from striate.protocols.files import write_bytes
from striate.protocols.images import file_hash
from striate.protocols.tables import write_table


class Sample(NamedTuple):
    category: str
    kind: str
    credit: str


SAMPLES = {
    "astronaut": Sample("people", "object", "NASA; public domain"),
    "camera": Sample("people", "object", "Lav Varshney; CC0"),
    "chelsea": Sample("things", "object", "Stefan van der Walt; CC0"),
    "coffee": Sample("things", "object", "Rachel Michetti, courtesy of Pikolo Espresso Bar; CC0"),
    "coins": Sample("things", "object", "Brooklyn Museum Collection; no known copyright restrictions"),
    "rocket": Sample("things", "object", "SpaceX; public domain"),
    "brick": Sample("textures", "texture", "CC0Textures; CC0"),
    "grass": Sample("textures", "texture", "linolafett; CC0"),
    "gravel": Sample("textures", "texture", "CC0Textures; CC0"),
    "hubble_deep_field": Sample("textures", "texture", "NASA; public domain"),
}


def photograph(name: str) -> Image.Image:
    return Image.fromarray(getattr(data, name)())


def write_samples(folder: Path) -> None:
    """Put the photographs in `folder`, with `images.tsv` and their credits."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for name, sample in SAMPLES.items():
        path = folder / f"{name}.png"
        photograph(name).save(path, compress_level=1)
        rows.append(
            {"file": path.name, "class": name, "category": sample.category, "kind": sample.kind}
            | {"layer": "n/a", "grid": "n/a", "sample": "n/a", "set": "sample", "sha256": file_hash(path)}
        )
    write_table(folder / "images.tsv", pd.DataFrame(rows))
    credits = "".join(f"- {name}.png: {sample.credit}\n" for name, sample in SAMPLES.items())
    note = "Sample photographs from scikit-image. Their categories in images.tsv are model-labelled."
    write_bytes(folder / "CREDITS.md", f"{note}\n\n{credits}".encode())
