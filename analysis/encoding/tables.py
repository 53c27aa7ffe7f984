"""An encoding result as tables: by unit, by image, and summed up by area."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from striate.analysis.encoding.model import Encoding
from striate.analysis.encoding.scores import explainable_percent
from striate.analysis.trials import Flags

ALPHA = 0.01
"""Units with p below this are the ones whose tuning is summed up."""
_LENGTHS = ["x", "y", "sigma", "eccentricity"]


def unit_table(result: Encoding, size_deg: float | None) -> pd.DataFrame:
    """A row for each unit, in the order given. Lengths are in degrees too if the images' size is known."""
    usable, (x, y, sigma) = result.showings.usable, result.tuning.place()
    if result.settings.locate:
        (x, y), sigma = result.centres.T, np.where(result.located, sigma, np.nan)
    q, tested = np.full(len(usable), np.nan), np.isfinite(result.p)
    q[tested] = false_discovery_control(result.p[tested])
    orientation_deg, selectivity = result.tuning.orientation()
    columns = {
        "r": result.r,
        "p": result.p,
        "q": q,
        "ceiling": result.ceiling,
        "explainable_percent": explainable_percent(result.r, result.ceiling),
        "snr": result.snr,
        **{f"r_{name}": r for name, r in result.r_by_model.items() if len(result.r_by_model) > 1},
        "in_field": np.where(usable, result.in_field, np.nan),
        **{f"{name}_image": own for name, own in zip(_LENGTHS, (x, y, sigma, np.hypot(x, y)), strict=True)},
        "orientation_deg": orientation_deg,
        "orientation_selectivity": selectivity,
        "cycles_per_image": result.tuning.peak_cycles(),
    }
    if size_deg:
        columns |= {f"{name}_deg": columns[f"{name}_image"] * size_deg for name in _LENGTHS}
        columns["cycles_per_deg"] = columns["cycles_per_image"] / size_deg
    return pd.DataFrame(columns, dtype=float)


def image_table(result: Encoding) -> pd.DataFrame:
    """A row for each different image: where it was given, its repeats, and the part that it played."""
    showings, fold = result.showings, np.zeros(len(result.showings.first), int)
    table = pd.DataFrame({"image": showings.first, **({"file": showings.names} if showings.names else {})})
    for number, split in enumerate(result.splits, start=1):
        fold[split.scored] = number
    part = {"fold": fold} if result.cross_validated else {"set": np.where(fold, "validation", "training")}
    return table.assign(n_showings=showings.averages.counts, group=showings.groups, **part)


def area_table(units: pd.DataFrame, areas: Mapping[str, Flags]) -> pd.DataFrame:
    """Medians over all of each area's usable units: choosing the well predicted ones would inflate them."""
    rows = []
    for name, inside in areas.items():
        own = units[inside].dropna(subset="r")
        rows.append(
            {
                "Area": name,
                "Units": len(own),
                f"With p < {ALPHA}": int((own.p < ALPHA).sum()) if own.p.notna().any() else np.nan,
                "Median r": own.r.median(),
                "90th percentile": own.r.quantile(0.9),
                "Noise ceiling": own.ceiling.dropna().median(),
                "Explainable variance (%)": own.explainable_percent.dropna().median(),
            }
        )
    return pd.DataFrame(rows).dropna(axis="columns", how="all")


def model_table(result: Encoding) -> pd.DataFrame:
    """Over all usable units, since choosing those that one model predicts would favour it."""
    r = pd.DataFrame(result.r_by_model).dropna()
    table = pd.DataFrame({"Model": r.columns, "Median r": r.median(), "90th percentile": r.quantile(0.9)})
    table["Best for (units)"] = r.idxmax(axis="columns").value_counts().reindex(r.columns, fill_value=0)
    if n_images := len(result.identification[result.model]):
        table[f"Identified among {n_images}"] = [curve[-1] for curve in result.identification.values()]
    return table


def well_predicted(units: pd.DataFrame) -> pd.DataFrame:
    """The units with p below `ALPHA`, best first."""
    ranked = units.dropna(subset="r").sort_values("r", ascending=False)
    return ranked[ranked.p < ALPHA]
