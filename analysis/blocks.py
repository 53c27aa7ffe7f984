"""The pass over all units: each block is read once, and meets every model while it is in memory."""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from striate.analysis.betas import Draft
from striate.analysis.estimators import Arrays, Estimator
from striate.analysis.models.conditions import Conditions
from striate.analysis.quality import MIN_CONDITIONS, SplitHalf, TemporalSnr
from striate.analysis.series import Series


def fit_blocks(
    series: Series,
    estimator: Estimator,
    model: Conditions,
    snr: TemporalSnr,
    betas: Draft,
    conditions: Draft,
    workers: Executor,
    progress: Callable[[float], None],
) -> Arrays:
    """Fill both files, and return the maps. `effect` and `t` are (contrasts, units)."""
    # Betas that pool all runs cannot be split, so the runs' own stand in for them.
    of_trials, of_conditions = (
        SplitHalf.of(own.rows["trial_type"], own.rows["run"]) for own in (betas, conditions)
    )

    def fit(units: slice) -> Arrays:
        block = series.block(units)
        by_run = model.fit(block)
        conditions.write("betas", units, condition_betas := np.vstack(by_run.betas))
        conditions.write("noise_sd", units, by_run.noise_sd)
        found = {"noise_sd": by_run.noise_sd.mean(axis=0, keepdims=True)} | estimator.fit(block)
        for name, values in found.items():
            if values.ndim == 2:
                betas.write(name, units, values)
        maps = {name: values for name, values in found.items() if values.ndim == 1}
        if halves := of_trials or of_conditions:
            name = "reliability" if halves.n_conditions >= MIN_CONDITIONS else "agreement"
            maps[name] = halves(found["betas"] if of_trials else condition_betas)
        if not series.centred:
            maps["tsnr"] = snr(block)
        return maps | {"effect": by_run.effect, "t": by_run.effect / np.sqrt(by_run.variance)}

    parts, blocks = [], series.blocks
    for part in workers.map(fit, blocks):
        parts.append(part)
        progress(len(parts) / len(blocks))
    return {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[0]}
