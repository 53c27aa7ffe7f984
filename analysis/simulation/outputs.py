"""The files of a simulation, and the marks by which it knows its own."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from striate.analysis.derivatives import describe_dataset
from striate.analysis.scans import SIMULATED_KEY
from striate.analysis.simulation.cortex import AREAS, GRID
from striate.analysis.simulation.designs import Responses
from striate.analysis.simulation.higher import ATLAS_NAMES, atlas
from striate.analysis.simulation.participant import Participant
from striate.analysis.simulation.planted import Planted
from striate.analysis.volumes import write_image
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, read_json, write_json
from striate.protocols.images import file_hash
from striate.protocols.study import Study
from striate.protocols.tables import MISSING, write_table

_TRUTH, _HIGHER = "truth.tsv", "desc-higher_truth.tsv"
_ATLAS, _NAMES = "atlas-Glasser_dseg.nii.gz", "atlas-Glasser_dseg.tsv"


def _own_file(study: Study, sub: str, suffix: str) -> Path:
    return study.derivatives / "simulation" / f"sub-{sub}" / f"sub-{sub}_{suffix}"


def _sidecar(file: Path) -> Path:
    return file.with_name(f"{file.name.partition('.')[0]}.json")


def _hash_key(file: Path) -> str:
    """An atlas and its table share a sidecar."""
    return "table_sha256" if file.suffix == ".tsv" else "sha256"


def mark(files: Sequence[Path], sidecar: Mapping[str, object], planted: Planted, **more: object) -> None:
    """Write the sidecar of `files`. Their hashes let a later call tell them from any put in their place."""
    hashes = {_hash_key(file): file_hash(file) for file in files}
    own = {"format_version": FORMAT_VERSION, **hashes, **more, **planted.model_dump()}
    write_json(_sidecar(files[0]), {**sidecar, SIMULATED_KEY: own})


def check_replaceable(study: Study, sub: str, images: Iterable[Path]) -> None:
    """Refuse if one of `images`, a mask or the truth is in the way, unless it is as `mark` left it."""
    masks = [study.region_mask(sub, area) for area in AREAS]
    for file in (*masks, *images, *(_own_file(study, sub, end) for end in (_TRUTH, _HIGHER, _ATLAS, _NAMES))):
        sidecar = _sidecar(file)
        content = read_json(sidecar) if sidecar.exists() else {SIMULATED_KEY: {}}
        if file == _own_file(study, sub, _TRUTH) and SIMULATED_KEY not in content and "seed" in content:
            continue  # striate 0.2 gave the truth its settings, but no hash
        own = content.get(SIMULATED_KEY)
        if not isinstance(own, dict) or (file.exists() and own.get(_hash_key(file)) != file_hash(file)):
            raise StriateError(
                f"{file if file.exists() else sidecar} was not made by simulate, which replaces only "
                "its own. Move it first."
            )


def write_regions(study: Study, who: Participant) -> None:
    """The masks of V1 and V2, and the atlas."""
    for area, code in AREAS.items():
        write_image(mask := study.region_mask(who.sub, area), GRID, who.cortex.area == code)
        mark([mask], {"Type": "ROI"}, who.planted)
    image, table = (_own_file(study, who.sub, suffix) for suffix in (_ATLAS, _NAMES))
    write_image(image, GRID, atlas(who.cortex, who.higher).astype(np.int16))
    write_table(table, pd.DataFrame(enumerate(ATLAS_NAMES, 1), columns=["index", "name"]))
    mark([image, table], {"Description": "Made-up parcels with the Glasser atlas's names"}, who.planted)


def write_truth(study: Study, who: Participant, tasks: Iterable[tuple[str, Responses]]) -> None:
    """A table of V1 and V2 and one of the higher areas. Only their responses depend on the tasks."""
    cortex, higher, n_early = who.cortex, who.higher, len(who.cortex.gain)
    places = dict(zip("ijk", np.unravel_index(who.responding, GRID.shape), strict=True))
    names = np.array(ATLAS_NAMES)[atlas(cortex, higher)[higher.parcel > 0] - 1]
    early = {axis: index[:n_early] for axis, index in places.items()} | {
        "area": np.array(list(AREAS))[cortex.area[cortex.area > 0] - 1],
        "x_deg": cortex.x_deg,
        "y_deg": cortex.y_deg,
        "sigma_deg": cortex.sigma_deg,
        "peak_s": who.vessels.peak_s[:n_early],
        "orientation_deg": who.preferences.orientation_deg,
        "frequency_cpd": who.preferences.frequency_cpd,
    }
    front = {axis: index[n_early:] for axis, index in places.items()} | {
        "hemisphere": [name.split("_")[0] for name in names],
        "parcel": [name.split("_")[1] for name in names],
        "region": np.where((higher.region != "") & (who.planted.selectivity_psc > 0), higher.region, MISSING),
        "peak_s": who.vessels.peak_s[n_early:],
    }
    for task, responses in tasks:
        early |= {f"{task}_{name}": psc for name, psc in responses.early.items()}
        front |= {f"{task}_{name}": psc for name, psc in responses.higher.items()}
    for suffix, columns in ((_TRUTH, early), (_HIGHER, front)):
        write_table(path := _own_file(study, who.sub, suffix), pd.DataFrame(columns).round(4))
        mark([path], {"format_version": FORMAT_VERSION, **who.planted.model_dump()}, who.planted)
    describe_dataset(study.derivatives / "simulation", "The truth behind simulated BOLD")
