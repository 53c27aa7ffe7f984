"""What a fit writes beside its betas: their rows' labels, maps, and the table of noise."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.fft import idct

from striate.analysis import layouts
from striate.analysis.contrasts import MAPPING
from striate.analysis.design import Design
from striate.analysis.estimators import Arrays
from striate.analysis.models.conditions import significance
from striate.analysis.models.noise_pool import SharedNoise
from striate.analysis.scans import Scan
from striate.analysis.series import Series
from striate.protocols.tables import write_table

_SUFFIXES = {
    "mask": "desc-fitted_mask",
    "mean": "stat-mean_boldmap",
    "tsnr": "stat-tsnr_boldmap",
    "r2": "stat-r2_statmap",
    "reliability": "stat-reliability_statmap",
    "peak": "stat-peak_statmap",
}


def trial_rows(designs: list[Design], numbers: list[int]) -> Arrays:
    names = {"onset": "onset_s", "duration": "duration_s"} | {
        own: own for own in ("trial_type", "sequence", "fixation_break")
    }
    rows = {
        name: np.concatenate([getattr(design.trials, own) for design in designs])
        for name, own in names.items()
    }
    return rows | {"run": np.repeat(numbers, [len(design.trials) for design in designs])}


def condition_rows(designs: list[Design], numbers: list[int]) -> Arrays:
    """Each condition of each run, with the timing of its first trial, and a break if any trial had one."""
    trials = pd.DataFrame(trial_rows(designs, numbers)).assign(sequence=0)
    by_condition = trials.groupby(["run", "trial_type"], sort=False, as_index=False)
    table = by_condition.first().assign(fixation_break=by_condition.max().fixation_break)
    return {name: table[name].to_numpy(str if name == "trial_type" else None) for name in table}


def pooled_rows(by_run: Arrays) -> Arrays:
    """Each condition once, sorted, in run 0."""
    first = np.unique(by_run["trial_type"], return_index=True)[1]
    return {name: values[first] for name, values in by_run.items()} | {"run": np.zeros(len(first), int)}


def write_maps(
    stem: Path, layout: layouts.Layout, series: Series, values: Arrays, dof: dict[str, int], typed: list[str]
) -> dict[str, list[Path]]:
    """Every contrast gets a t map, and those that were `typed` their effect, z and -log10 q too."""
    maps = {"mask": np.ones(len(series.voxels), bool), "mean": series.mean}
    maps |= {name: values[name] for name in _SUFFIXES if name in values}
    suffixes = _SUFFIXES | {name: f"contrast-{name}_stat-t_statmap" for name in (*MAPPING, *dof)}
    for name, effect, t in zip(dof, values["effect"], values["t"], strict=True):
        maps[name] = t
        if name in typed:
            z, q = significance(t, dof[name])
            for kind, own in {"effect": effect, "z": z, "logq": -np.log10(np.maximum(q, 1e-300))}.items():
                maps[f"{name}_{kind}"], suffixes[f"{name}_{kind}"] = (
                    own,
                    f"contrast-{name}_stat-{kind}_statmap",
                )
    bases = {name: stem.with_name(f"{stem.name}_{suffix}") for name, suffix in suffixes.items()}
    for name in bases.keys() - maps.keys():  # an earlier fit's, which these betas would contradict
        for path in layouts.map_files(layout, bases[name]):
            path.unlink(missing_ok=True)
    return {name: layouts.write_map(layout, bases[name], series.voxels, own) for name, own in maps.items()}


def write_noise(path: Path, scans: list[Scan], numbers: list[int], noise: list[SharedNoise]) -> Path | None:
    """A row for each volume: its motion, whether it is a spike, and the components that were removed."""
    if not noise and all(scan.motion_mm is None for scan in scans):
        path.unlink(missing_ok=True)
        return None
    tables = []
    for index, (scan, number) in enumerate(zip(scans, numbers, strict=True)):
        columns = {
            "run": number,
            "time_s": scan.times_s,
            "framewise_displacement": np.nan if scan.motion_mm is None else scan.motion_mm,
        }
        if noise:
            columns["spike"] = np.isin(np.arange(scan.n_volumes), noise[index].spikes).astype(int)
            components = idct(noise[index].components, axis=0, norm="ortho").T
            columns |= {f"component_{i:02d}": own / own.std() for i, own in enumerate(components, start=1)}
        tables.append(pd.DataFrame(columns))
    write_table(path, pd.concat(tables).round(4))
    return path
