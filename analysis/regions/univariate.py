"""The statistics of the occluded patch that Smith and Muckli (2010) list in their tables S1 to S3."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from striate.analysis.betas import Betas
from striate.analysis.patch import Patch
from striate.analysis.trials import Flags
from striate.protocols.geometry import Floats

ALPHA = 0.05
KINDS = ("occluded", "full")
HEADINGS = {
    "area": "Area",
    "n_units": "Units",
    "max_target_t": "Max target t",
    "min_target_t": "Min target t",
    "max_surround_t": "Max surround t",
    "min_surround_t": "Min surround t",
    **{f"n_significant_{kind}": f"Units p < .05, {kind}" for kind in KINDS},
    **{f"p_pooled_{kind}": f"Pooled p, {kind}" for kind in KINDS},
}
METHODS = (
    "Whether single units told the scenes apart was tested by an analysis of variance of each run's unshrunk "
    "condition betas, with runs as blocks, for each unit (uncorrected) and for the mean over the patch."
)


def anova_p(betas: Floats) -> Floats:
    """That the classes have one mean, with an offset for each run. `betas` is (runs, classes, units).

    F = MS(classes) / MS(classes x runs), on k - 1 and (k - 1)(r - 1) degrees of freedom.
    """
    n_runs, n_classes, _ = betas.shape
    centred = betas - betas.mean(axis=1, keepdims=True)
    effects = centred.mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        f = n_runs * (n_runs - 1) * (effects**2).sum(axis=0) / ((centred - effects) ** 2).sum(axis=(0, 1))
    return np.asarray(fdtrc(n_classes - 1, (n_classes - 1) * (n_runs - 1), f))


def _by_run(conditions: Betas, classes: Sequence[str], units: Flags) -> Floats | None:
    """(runs, classes, units), of the runs that have every class. None unless there are two of each."""
    rows = {key: i for i, key in enumerate(zip(conditions.run, conditions.trial_type, strict=True))}
    runs = [[rows.get((run, name), -1) for name in classes] for run in np.unique(conditions.run)]
    whole = [run for run in runs if -1 not in run]
    if len(whole) < 2 or len(classes) < 2 or not units.any():
        return None
    return np.asarray(conditions.betas[:, units][np.array(whole)], float)


def patch_statistics(selected: Mapping[str, Flags], patch: Patch, conditions: Betas) -> pd.DataFrame:
    """A row for each area of `selected`. `conditions` are the scenes' betas by run, read from a fit."""
    rows = []
    for area, inside in selected.items():
        row: dict[str, object] = {"area": area, "n_units": inside.sum()}
        for name, t in (("target", patch.target_t[inside]), ("surround", patch.surround_t[inside])):
            row |= {f"max_{name}_t": t.max().round(2), f"min_{name}_t": t.min().round(2)} if len(t) else {}
        units = inside[tuple(np.asarray(conditions.voxels).T)]
        for kind in KINDS:
            if (betas := _by_run(conditions, conditions.class_sets.get(kind, []), units)) is not None:
                row[f"n_significant_{kind}"] = (anova_p(betas) < ALPHA).sum()
                row[f"p_pooled_{kind}"] = float(f"{anova_p(betas.mean(axis=2, keepdims=True))[0]:.3g}")
        rows.append(row)
    counts = {name: "Int64" for name in HEADINGS if name.startswith("n_")}
    return pd.DataFrame(rows, columns=list(HEADINGS)).astype(counts)
