"""The t maps of a stored fit."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from striate.analysis.betas import Betas, Provenance, read_betas
from striate.analysis.contrasts import MAPPING
from striate.analysis.layouts import Layout, map_files, read_maps
from striate.analysis.regions.search import Contrast
from striate.analysis.trials import Flags
from striate.analysis.volumes import Voxels
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.regressors import drift_basis

_REFIT = "Run striate analyze."


@dataclass(frozen=True, eq=False)
class StoredFit:
    stem: Path
    """The start of its files' names."""
    layout: Layout
    voxels: Voxels
    provenance: Provenance
    conditions: Betas

    @property
    def fitted(self) -> Flags:
        return self.layout.fill(self.voxels, np.ones(len(self.voxels), bool))

    def contrast(self, name: str) -> Contrast:
        known = {"all": {}, **MAPPING, **self.provenance.contrasts}
        paths = {own: self._map_file(own) for own in known if self._map_file(own).exists()}
        if name not in paths:
            raise StriateError(
                f"The fit of {self.provenance.task} has no contrast {name!r}. {suggestion(name, paths)} To "
                f"add one that is not an fLoc's, list it under contrasts in [analysis]. {_REFIT}"
            )
        t = self.layout.fill(self.voxels, read_maps(self.layout, paths[name], self.voxels)[0])
        return Contrast(name, np.nan_to_num(t).astype(float), self._dof(known[name]), self.provenance.task)

    def _map_file(self, name: str) -> Path:
        return map_files(self.layout, Path(f"{self.stem}_contrast-{name}_stat-t_statmap"))[0]

    def _dof(self, weights: dict[str, float]) -> int:
        """The volumes less the regressors, over the runs that hold a condition of the contrast."""
        dof = 0
        for run in self.provenance.runs:
            conditions = self.conditions.trial_type[self.conditions.run == run.number]
            if not weights or weights.keys() & set(conditions):
                n_drift = drift_basis(run.n_volumes, run.tr_s, self.provenance.high_pass_hz).shape[1]
                dof += run.n_volumes - n_drift - len(run.confounds) - len(run.spikes) - len(conditions)
        return max(dof, 1)


def open_fit(folder: Path, sub: str, task: str, layout: Layout) -> StoredFit:
    """The fit of `task` in `folder`, which must have been made on `layout`."""
    stem = folder / f"sub-{sub}_task-{task}"
    if not (path := Path(f"{stem}_conditions.h5")).exists():
        raise StriateError(f"The runs of {task} have not been fitted. {_REFIT}")
    found = read_betas(path)
    if not (found.layout and found.provenance) or found.voxels is None:
        raise StriateError(f"{path} was not written by striate. {_REFIT}")
    try:
        layout.check(found.layout, "", "")
    except StriateError as error:
        raise StriateError(
            f"{path} was fitted on another grid or mesh than the images have. {_REFIT}"
        ) from error
    return StoredFit(stem, found.layout, found.voxels, found.provenance, found)
