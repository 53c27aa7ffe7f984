"""A participant's time series: read once, reduced to the usable voxels, and parked on disk run by run."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from striate.analysis.latency import MAX_UNITS, LagProducts, lag_products
from striate.analysis.scans import Scan
from striate.analysis.trials import Flags, Integers
from striate.analysis.volumes import Singles, Voxels, all_voxels, read_mask, read_series
from striate.protocols.errors import StriateError
from striate.protocols.regressors import drift_basis

_MAX_READERS = 4
_MASK_VOLUMES = 10
_BRIGHT = 0.15
"""Of the 98th percentile of the image."""
_CHUNK_VALUES = 250_000


@dataclass(frozen=True)
class Parked:
    """One run's series at every voxel of the mask."""

    file: IO[bytes]
    mean: Singles
    varies: Flags
    """And is finite throughout."""
    centred: bool
    lags: LagProducts
    digest: int
    """Equal for equal series."""


@dataclass(frozen=True)
class Series:
    """The runs of one participant, at the units that are usable in all of them."""

    runs: list[Parked]
    usable: Integers
    """Which of the mask's voxels are units."""
    voxels: Voxels
    n_dropped: int
    centred: bool
    """Whether the images were already centred on zero, and so are not divided by their mean."""

    @property
    def mean(self) -> Singles:
        return np.asarray(sum(run.mean[self.usable] for run in self.runs) / len(self.runs), np.float32)

    def chunks(self, run: int) -> Iterator[tuple[slice, Singles]]:
        """One run's percent signal change, (volumes, units), in ranges of units that fit the CPU's cache."""
        parked = self.runs[run]
        parked.file.seek(0)
        stored = np.load(parked.file)
        step = max(64, _CHUNK_VALUES // len(stored))
        for start in range(0, len(self.usable), step):
            units = slice(start, start + step)
            mean = parked.mean[columns := self.usable[units]]
            change = np.take(stored, columns, axis=1) - mean
            if not self.centred:
                change *= 100 / mean
            yield units, change


def _straddles_zero(means: Singles) -> bool:
    return bool((means < 0).sum() > 0.2 * len(means) and means.min() < -0.25 * means.max())


def bright_voxels(scan: Scan) -> Voxels:
    """The head, as the first volumes show it; or, in an image centred on zero, whatever varies."""
    everywhere = all_voxels(scan.header.grid)
    start = np.nan_to_num(read_series(scan.header, everywhere, _MASK_VOLUMES), copy=False, posinf=0, neginf=0)
    mean, varies = start.mean(axis=0), (start != start[0]).any(axis=0)
    if not varies.any():
        return everywhere
    if _straddles_zero(mean[varies]):
        return everywhere.compress(varies, axis=0)
    return everywhere.compress(mean > _BRIGHT * np.percentile(mean[varies], 98), axis=0)


@contextmanager
def load_series(scans: Sequence[Scan], mask: Path | None) -> Iterator[Series]:
    """Read every run within `mask`, or within `bright_voxels`. Memory holds only the runs being read."""
    first = scans[0].header
    voxels = np.argwhere(read_mask(mask, first.grid, first.path)) if mask else bright_voxels(scans[0])
    if not len(voxels):
        raise StriateError(f"{mask or first.path} has no voxel above zero. Give a mask that holds the brain.")
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in scans]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_READERS)) as readers:
            runs = list(readers.map(lambda scan, file: _park(scan, voxels, file), scans, files))
        for scan, run in zip(scans, runs, strict=True):
            if not run.varies.any():
                raise StriateError(f"{scan.header.path} is constant or NaN at every voxel of the mask.")
            twin = next(own for own, other in zip(scans, runs, strict=True) if other.digest == run.digest)
            if twin is not scan:  # a held-out run that is also a training run decodes perfectly
                raise StriateError(
                    f"{scan.header.path} holds the same values as {twin.header.path.name}. "
                    "Copy the right image."
                )
            if run.centred != runs[0].centred:
                centred, plain = (scan.header, first) if run.centred else (first, scan.header)
                raise StriateError(
                    f"{centred.path} is centred on zero but {plain.path} is not. Prepare all runs alike."
                )
        usable = np.flatnonzero(np.all([run.varies & (run.centred | (run.mean > 0)) for run in runs], axis=0))
        if not len(usable):
            raise StriateError(f"No voxel is usable in all of the runs beside {first.path}. Check the mask.")
        yield Series(runs, usable, voxels[usable], len(voxels) - len(usable), runs[0].centred)


def _park(scan: Scan, voxels: Voxels, file: IO[bytes]) -> Parked:
    series = read_series(scan.header, voxels, scan.n_volumes)
    with np.errstate(invalid="ignore"):
        mean = series.mean(axis=0, dtype=float).astype(np.float32)
    varies = np.isfinite(mean) & (series.min(axis=0) < series.max(axis=0))
    np.save(file, series)

    sample = slice(None, None, -(-len(voxels) // MAX_UNITS))
    with np.errstate(invalid="ignore"):
        change = np.where(varies[sample], series[:, sample] - mean[sample], np.float32(0))
    centred = bool((np.abs(mean[sample]) < change.std(axis=0)).sum() > 0.9 * varies[sample].sum())
    centred |= _straddles_zero(mean[varies])
    drift = drift_basis(scan.n_volumes, scan.tr_s)
    lags = lag_products(change, scan.trials.onset_s, scan.trials.duration_s, scan.times_s, drift)
    return Parked(file, mean, varies, centred, lags, hash(change.tobytes()))
