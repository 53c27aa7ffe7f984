"""A participant's time series: read once, reduced to the usable voxels, and parked on disk run by run."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from threading import Lock
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from striate.analysis.brain import straddles_zero, unsteady_volumes
from striate.analysis.design import nuisance_basis
from striate.analysis.latency import MAX_UNITS, LagProducts, Latency, estimate_latency, lag_products
from striate.analysis.layouts import read_units
from striate.analysis.models.solver import cosines
from striate.analysis.scans import Recording, Scan
from striate.analysis.smoothing import smooth
from striate.analysis.trials import Flags, Integers
from striate.analysis.volumes import Grid, Singles, Voxels
from striate.protocols.errors import StriateError

_MAX_THREADS = 4
_BLOCK = 2048


class _Columns:
    """Arrays of one height and type in a file, which threads may read in any order."""

    def __init__(self, file: IO[bytes], parts: Sequence[NDArray[Any]]) -> None:
        self._file, self._lock, self._starts = file, Lock(), []
        for part in parts:
            self._starts.append(file.tell())
            np.save(file, np.ascontiguousarray(part))

    def __getitem__(self, index: int) -> NDArray[Any]:
        with self._lock:
            self._file.seek(self._starts[index])
            return np.asarray(np.load(self._file))


@dataclass(frozen=True)
class Parked:
    """One run's series at every voxel of the mask: block by block, and last the sample."""

    file: "_Columns"
    mean: Singles
    varies: Flags
    """And is finite throughout."""
    usable: Flags
    """And, unless the image is centred, clear of zero, so that percent of its mean makes sense."""
    centred: bool
    lags: LagProducts | None
    """None for a run with no trials."""
    digest: int
    """Equal for equal series."""
    n_unsteady: int
    """How many volumes came before the signal settled. They are stored as copies of the first steady one."""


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

    @property
    def blocks(self) -> list[slice]:
        """The ranges of units that are stored together."""
        ends = [0, *np.flatnonzero(np.diff(self.usable // _BLOCK)) + 1, len(self.usable)]
        return [slice(int(start), int(stop)) for start, stop in pairwise(ends)]

    @property
    def sampled(self) -> Integers:
        """Up to `MAX_UNITS` of the units, evenly spread."""
        return np.flatnonzero(self.usable % self._step == 0)

    @property
    def _step(self) -> int:
        return _sample_step(len(self.usable) + self.n_dropped)

    def block(self, units: slice) -> list[Singles]:
        """Each run's percent signal change in one of `blocks`: (frequencies, units)."""
        return [cosines(run) for run in self.block_in_time(units)]

    def sample(self, index: int) -> Singles:
        """Likewise, of one run at the `sampled` units."""
        return cosines(self.sample_in_time(index))

    def block_in_time(self, units: slice) -> list[Singles]:
        index, columns = np.divmod(voxels := self.usable[units], _BLOCK)
        return [self._change(run.file[index[0]], columns, run.mean[voxels]) for run in self.runs]

    def sample_in_time(self, index: int) -> Singles:
        run, voxels = self.runs[index], self.usable[self.sampled]
        return self._change(run.file[-1], voxels // self._step, run.mean[voxels])

    def _change(self, stored: NDArray[Any], columns: Integers, mean: Singles) -> Singles:
        change = (stored if len(columns) == stored.shape[1] else stored.take(columns, axis=1)) - mean
        if not self.centred:
            change *= 100 / mean
        return np.asarray(change)

    def latency(self, given_s: float | None) -> Latency:
        if given_s is None:
            return estimate_latency([run.lags for run in self.runs if run.lags is not None])
        return Latency(used_s=given_s, status="given")


def _sample_step(n_voxels: int) -> int:
    return -(-n_voxels // MAX_UNITS)


@contextmanager
def threads() -> Iterator[Executor]:
    """Threads that each take a run or a block. The matrices are too small for BLAS to share out well."""
    with threadpool_limits(1), ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as workers:
        yield workers


@contextmanager
def load_series(
    scans: Sequence[Recording], voxels: Voxels, smooth_mm: float | None, workers: Executor
) -> Iterator[Series]:
    """Read every run at `voxels`. Memory holds only the runs being read."""
    first = scans[0].header
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in scans]
        runs = list(workers.map(lambda scan, file: _park(scan, voxels, file, smooth_mm), scans, files))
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
        usable = np.flatnonzero(np.all([run.usable for run in runs], axis=0))
        if not len(usable):
            raise StriateError(f"No voxel is usable in all of the runs beside {first.path}. Check the mask.")
        yield Series(runs, usable, voxels[usable], len(voxels) - len(usable), runs[0].centred)


def _park(scan: Recording, voxels: Voxels, file: IO[bytes], smooth_mm: float | None) -> Parked:
    series, grid = read_units(scan.header, voxels, scan.n_volumes), scan.header.grid
    finite = np.isfinite(series.min(axis=0)) & np.isfinite(series.max(axis=0))
    unsteady = unsteady_volumes(series, finite, scan.confounds_file.unsteady)
    # Left bright, they would pull on the drift and on every beta wherever no confound takes them out.
    series[unsteady] = series[unsteady.argmin()]
    sample = slice(None, None, _sample_step(len(voxels)))
    with np.errstate(invalid="ignore"):
        spread = series.max(axis=0).astype(np.float32) - series.min(axis=0)
    varies = finite & (spread > 0)

    def centre() -> tuple[Singles, Singles]:
        with np.errstate(invalid="ignore"):
            total = series.sum(axis=0, dtype=float) - series[unsteady].sum(axis=0, dtype=float)
            mean = (total / (~unsteady).sum()).astype(np.float32)
            return mean, np.where(varies[sample], series[:, sample] - mean[sample], np.float32(0))

    mean, change = centre()
    # Responses can lift a mean by over an SD from a baseline of zero, to which the series then returns.
    margin = np.where(series[:, sample].min(axis=0) < 0, 3, 1) * change.std(axis=0)
    centred = bool((np.abs(mean[sample]) < margin).sum() > 0.9 * varies[sample].sum())
    centred |= straddles_zero(mean[varies])
    usable = varies & (centred | (mean > spread / 6))  # about one SD
    if smooth_mm and isinstance(grid, Grid) and usable.any():
        series = series.astype(np.float32, copy=False)
        smooth(series, voxels, usable, grid, smooth_mm)
        mean, change = centre()
    stored = _Columns(
        file, [*(series[:, at : at + _BLOCK] for at in range(0, len(voxels), _BLOCK)), series[:, sample]]
    )
    lags = None
    if isinstance(scan, Scan):
        trials = scan.trials
        lags = lag_products(change, trials.onset_s, trials.duration_s, scan.times_s, nuisance_basis(scan))
    return Parked(stored, mean, varies, usable, centred, lags, hash(change.tobytes()), int(unsteady.sum()))
