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
from striate.analysis.models.run_noise import RunNoise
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


def report_file(betas: Path) -> Path:
    return betas.with_name(betas.name.replace("_betas.h5", "_report.html"))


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
    stem: Path,
    layout: layouts.Layout,
    series: Series,
    values: Arrays,
    dof: dict[str, int],
    typed: list[str],
    earlier: list[str],
) -> dict[str, list[Path]]:
    """Every contrast gets a t map, and those that were `typed` their effect, z and -log10 q too.

    An earlier fit's maps, those of its `earlier` contrasts too, go, since these betas may contradict them.
    """
    maps = {"mask": np.ones(len(series.voxels), bool), "mean": series.mean}
    maps |= {name: values[name] for name in _SUFFIXES if name in values}
    suffixes = _SUFFIXES | {name: f"contrast-{name}_stat-t_statmap" for name in (*MAPPING, *earlier, *dof)}
    suffixes |= {
        f"{name}_{kind}": f"contrast-{name}_stat-{kind}_statmap"
        for name in (*earlier, *typed)
        for kind in ("effect", "z", "logq")
    }
    for name, effect, t in zip(dof, values["effect"], values["t"], strict=True):
        maps[name] = t
        if name in typed:
            z, q = significance(t, dof[name])
            maps |= {
                f"{name}_effect": effect,
                f"{name}_z": z,
                f"{name}_logq": -np.log10(np.maximum(q, 1e-300)),
            }
    bases = {name: stem.with_name(f"{stem.name}_{suffix}") for name, suffix in suffixes.items()}
    for name in bases.keys() - maps.keys():
        for path in layouts.map_files(layout, bases[name]):
            path.unlink(missing_ok=True)
    return {name: layouts.write_map(layout, bases[name], series.voxels, own) for name, own in maps.items()}


def write_noise(
    path: Path, scans: list[Scan], numbers: list[int], surveys: list[RunNoise], shared: list[SharedNoise]
) -> Path:
    """A row for each volume: its motion, whether it is a spike, and the components that were removed."""
    tables = []
    for scan, number, own, noise in zip(scans, numbers, surveys, shared, strict=True):
        columns = {
            "run": number,
            "time_s": scan.times_s,
            "framewise_displacement": np.nan if scan.motion_mm is None else scan.motion_mm,
            "spike": np.isin(np.arange(scan.n_volumes), own.spikes).astype(int),
        }
        for index, component in enumerate(idct(noise.components, axis=0, norm="ortho").T, start=1):
            columns[f"component_{index:02d}"] = component / component.std()
        tables.append(pd.DataFrame(columns))
    write_table(path, pd.concat(tables).round(4))
    return path
