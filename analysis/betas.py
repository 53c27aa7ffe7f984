"""The betas file: one pattern for each trial, with its labels, where its units lie and how it was made."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

import h5py
import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel

from striate.analysis.latency import Latency
from striate.analysis.layouts import Layout, read_region, store_layout, stored_layout
from striate.analysis.trials import Flags, Integers, Labels
from striate.analysis.volumes import MAX_VALUES, Singles, Voxels
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, check_format, replacing
from striate.protocols.geometry import Floats
from striate.protocols.settings import validate

_CHUNK_VALUES = 8_000_000
_EDITED = "Fit it again, or save edited betas in a new file with only betas, trial_type and run."


class RunFit(BaseModel, frozen=True):
    name: str
    number: int
    """Its value in the `run` dataset."""
    n_volumes: int
    tr_s: float
    start_s: float
    n_trials: int
    inflation: float
    """The median factor by which overlap, drift and confounds raise the variance of an unshrunk beta."""
    confounds: list[str] = []
    mean_motion_mm: float | None = None
    """Framewise displacement."""
    max_motion_mm: float | None = None
    n_unsteady: int = 0
    """The volumes that came before the signal settled."""
    n_components: int = 0
    """Of shared noise, that were removed."""
    n_spared: int = 0
    """Components that were left in, as they may be signal."""
    spikes: list[int] = []
    """Volumes, from 0, that `bayes` and the contrasts left out."""
    noise_scale: float | None = None
    """The SD of its noise over that of the median run."""


class Provenance(BaseModel, frozen=True):
    """How a betas file was made."""

    sub: str
    task: str
    method: str
    high_pass_hz: float
    duration_s: float | None
    condition_column: str
    baseline: list[str]
    """The trial types that were found and left unmodelled."""
    mask: str | None
    """The file's name; None for the automatic one."""
    units: str
    n_units: int
    n_dropped_units: int
    latency: Latency
    runs: list[RunFit]
    simulated: bool
    class_sets: dict[str, list[str]]
    never_adjacent: list[tuple[str, str]]
    warnings: list[str]
    software: dict[str, str]
    space: str = "native_nifti"
    """The space and form of the images, as `--space` names them."""
    preprocessing: list[str] = []
    """Sentences that say what had been done to the images; none for raw ones."""
    brain_masks: bool = False
    """Whether the automatic mask was the intersection of those that came with the images."""
    smooth_mm: float | None = None
    shrunk: bool = False
    why_unshrunk: str | None = None
    n_pool: int | None = None
    """The units, of a sample of up to 10,000, from which shared noise was estimated."""
    protected: list[str] = []
    """The masks that stayed out of that pool."""
    hrf_peak_s: float | None = None
    """Of the one response shape that `glmdenoise` fitted."""
    held_out_r2: list[float] = []
    """Its mean R2 with 0, 1, 2, ... components."""
    contrasts: dict[str, dict[str, float]] = {}
    """Those that were asked for: by name, the weight on each condition."""
    contrast_noise: str = "AR(1) noise estimated for each voxel and run"

    @property
    def n_trials(self) -> int:
        return sum(run.n_trials for run in self.runs)


@dataclass(frozen=True)
class Betas:
    """Patterns and their labels. All but the first three are optional."""

    betas: Singles
    """(trials, units), the trials in the order shown."""
    trial_type: Labels
    run: NDArray[Any]
    onset: Floats | None = None
    sequence: Integers | None = None
    fixation_break: Flags | None = None
    noise_sd: Singles | None = None
    """Of each run's residuals, for the runs in sorted order: (runs, units)."""
    voxels: Voxels | None = None
    class_sets: dict[str, list[str]] = field(default_factory=dict)
    never_adjacent: list[tuple[str, str]] = field(default_factory=list)
    provenance: Provenance | None = None
    layout: Layout | None = None
    """What `voxels` index."""


@dataclass(frozen=True)
class Draft:
    """A betas file that is being written."""

    file: h5py.File
    rows: Mapping[str, NDArray[Any]]
    """What is known of each row of the betas."""
    _lock: Lock = field(default_factory=Lock)

    def write(self, name: str, units: slice, values: NDArray[Any]) -> None:
        """Fill some columns of a dataset. Threads may call this."""
        with self._lock:
            shape = (len(values), len(self.file["voxels"]))
            self.file.require_dataset(name, shape, np.float32)[:, units] = values

    def finish(self, provenance: Provenance) -> None:
        self.file["provenance"] = provenance.model_dump_json()


@contextmanager
def drafting(path: Path, layout: Layout, voxels: Voxels, rows: Mapping[str, NDArray[Any]]) -> Iterator[Draft]:
    """A file that takes the place of `path` if the block succeeds."""
    with replacing(path) as draft, h5py.File(draft, "w") as file:
        for name, values in {"voxels": voxels, **rows}.items():
            file[name] = (
                values.astype(object).astype(h5py.string_dtype()) if values.dtype.kind == "U" else values
            )
        store_layout(file, layout)
        file.attrs["format_version"] = FORMAT_VERSION
        yield Draft(file, rows)


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    if not path.is_file():
        raise StriateError(f"{path} does not exist or is not a file.")
    try:
        with h5py.File(path) as file:
            check_format(np.asarray(file.attrs.get("format_version", FORMAT_VERSION)).tolist(), path)
            yield file
    except KeyError as error:
        raise StriateError(f"{path} lacks a part that striate wrote ({error}). {_EDITED}") from error
    except (OSError, orjson.JSONDecodeError) as error:
        raise StriateError(f"{path} is cut short, damaged or not an HDF5 file ({error}).") from error


def stored_contrasts(path: Path) -> list[str]:
    """The names of those that were asked of the fit behind a betas file; none if it cannot be read."""
    with suppress(StriateError), _opened(path) as file:
        made = validate(Provenance, orjson.loads(file["provenance"][()]), path)
        return [name for name in made.contrasts if name.isalnum()]
    return []


def read_betas(path: Path | str, mask: Path | str | None = None) -> Betas:
    """Read a betas file, or only its units within `mask`, a region on the grid or mesh that was fitted."""
    path = Path(path)
    with _opened(path) as file:
        for name in ("betas", "trial_type", "run"):
            if not isinstance(file.get(name), h5py.Dataset):
                raise StriateError(f"{path} has no dataset {name!r}; it needs betas, trial_type and run.")
        stored = file["betas"]
        if stored.ndim != 2 or stored.dtype.kind not in "iuf" or not stored.size:
            raise StriateError(f"{path}: betas is {stored.shape} {stored.dtype}; it must be trials x units.")
        if stored.size > MAX_VALUES:
            raise StriateError(f"{path} has {stored.size:,} betas; the limit is {MAX_VALUES:,}.")
        ours = "format_version" in file.attrs and "voxels" in file  # in a lab's own, the rest may be anything
        names = ["trial_type", "run", *(("onset", "sequence", "fixation_break") if ours else ())]
        per_trial = {name: _per_trial(file, name, path) for name in names}
        if not ours:
            if mask:
                raise StriateError(f"{path} does not say where its units lie, so --mask cannot apply to it.")
            return Betas(stored.astype(np.float32)[:], _text(per_trial["trial_type"]), per_trial["run"])

        provenance = validate(Provenance, orjson.loads(file["provenance"][()]), path)
        voxels, layout = file["voxels"][:], stored_layout(file)
        if (len(voxels), *file["noise_sd"].shape) != (n := stored.shape[1], len(set(per_trial["run"])), n):
            raise StriateError(f"{path}: betas, run, voxels and noise_sd no longer match. {_EDITED}")
        inside = np.ones(len(voxels), bool)
        if mask:
            inside = read_region(Path(mask), layout, path)[tuple(voxels.T)]
            if not inside.any():
                raise StriateError(f"{mask} holds none of the {len(voxels):,} units of {path}.")
        return Betas(
            betas=_columns(stored, inside),
            noise_sd=_columns(file["noise_sd"], inside),
            voxels=voxels[inside],
            class_sets=provenance.class_sets,
            never_adjacent=provenance.never_adjacent,
            provenance=provenance,
            layout=layout,
            **per_trial,
        )


def _columns(stored: h5py.Dataset, inside: Flags) -> Singles:
    values = np.empty((len(stored), inside.sum()), np.float32)
    step = max(1, _CHUNK_VALUES // len(inside))
    for start in range(0, len(stored), step):
        np.compress(inside, stored[start : start + step], axis=1, out=values[start : start + step])
    return values


def _per_trial(file: h5py.File, name: str, path: Path) -> Any:
    stored, n_trials = file[name], len(file["betas"])
    if getattr(stored, "size", None) != n_trials:
        raise StriateError(
            f"{path}: {name} has the shape {getattr(stored, 'shape', ())}, but betas has "
            f"{file['betas'].shape}. Betas must be trials x units, with one label for each trial."
        )
    if h5py.check_string_dtype(stored.dtype):
        return np.char.strip(stored.asstr("utf-8", "backslashreplace")[:].astype(str).ravel())
    if stored.dtype.kind not in "biuf" or not np.isfinite(values := stored[:].ravel()).all():
        raise StriateError(f"{path}: {name} must hold text or finite numbers, one for each trial.")
    return values


def _text(labels: NDArray[Any]) -> Labels:
    whole = labels.dtype.kind == "f" and (labels == labels.round()).all()
    return (labels.astype(int) if whole else labels).astype(str)
