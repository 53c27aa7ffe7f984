"""Tests across participants, from their stored results."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from striate.analysis.context.inference import t_test
from striate.analysis.geometry.distances import mean_present, triangle
from striate.analysis.geometry.lineups import some
from striate.analysis.geometry.measures import AGAINST_CONTROL, GROUP_BIASED, IDENTITY, TESTED
from striate.analysis.geometry.measuring import unequal_noise
from striate.analysis.geometry.methods import group_methods
from striate.analysis.geometry.reporting import TITLE, Report, false_discovery_rates, remove_outdated
from striate.analysis.geometry.results import KEYS, Geometry, geometry_file, read_geometry
from striate.analysis.sections import Section
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, software_versions
from striate.protocols.geometry import Floats
from striate.protocols.study import Study
from striate.protocols.tables import MISSING

_MUST_AGREE = ("n_units", "choose_on", "n_splits", "hold_out", "readout_penalty")
_ENDING = "_geometry.json"


def group_geometry(
    study: Study, stems_and_folders: Sequence[tuple[Path, str]], out: Path, stem: str
) -> Section:
    """Test the results that are stored under each (folder, stem), and name those that are missing."""
    paths = [geometry_file(*own) for own in stems_and_folders]
    found = [path for path in paths if path.is_file()]
    lacking = [path.name.removesuffix(_ENDING) for path in paths if path not in found]
    warnings = [f"There is no geometry of {some(lacking)}."] * bool(lacking)
    if len(found) < 2:
        section = Section(
            title=TITLE, warnings=[*warnings, "A group takes the geometry of two participants."]
        )
        remove_outdated(section, out, stem)
        return section
    section = combine_geometry(found, out, stem)
    section.warnings += warnings
    stored = read_geometry(found[0]).settings
    if any(getattr(study.settings.geometry, name) != getattr(stored, name) for name in _MUST_AGREE):
        section.warnings.append("The study's settings have changed since these results.")
    return section


def combine_geometry(results: Sequence[Path | str], out: Path | str, stem: str = "group") -> Section:
    """Test across `results`: files that end in _geometry.json, or folders that hold such files."""
    people, out = _read_all(results), Path(out)
    first = next(iter(people.values()))
    each = pd.concat(
        [own.scores().assign(participant=name) for name, own in people.items()], ignore_index=True
    )
    if each.value.isna().all():
        raise StriateError("No participant has a measured region. Check their regions.")
    sources = list(dict.fromkeys(source for own in people.values() for source in own.sources))
    report = Report(out, stem, f"{len(people)} participants", first.simulated)
    report.section.headline += f"{len(people)} participants. "
    how = {
        "format_version": FORMAT_VERSION,
        "participants": list(people),
        "simulated": first.simulated,
        "settings": first.settings.model_dump(include=set(_MUST_AGREE)),
        "software": software_versions("scipy"),
    }
    report.add_json(out / f"{stem}_geometry-group.json", how)
    report.add_scores(_across(each), _mean_triangles(list(people.values())), sources, each)
    report.add_tsv("participants", each[["participant", *each.columns[:-1]]])
    report.add_tsv("differences", _differences(each))
    counts = {source: each.participant[each.source == source].nunique() for source in sources}
    if fewer := [f"{source} ({count})" for source, count in counts.items() if count < len(people)]:
        report.section.warnings.append(
            f"Measured in fewer than {len(people)} participants: {', '.join(fewer)}."
        )
    if uneven := list(each.source[_uneven(each)].unique()):
        report.section.warnings.append(
            f"Natural images and synths are unequally noisy in {some(uneven)}, so plain selectivity "
            "and accuracy get no p there."
        )
    report.section.methods = group_methods(first, len(people))
    remove_outdated(report.section, out, stem)
    return report.section


def _read_all(results: Sequence[Path | str]) -> dict[str, Geometry]:
    people: dict[str, tuple[Path, Geometry]] = {}
    for given in map(Path, results):
        if not (paths := sorted(given.rglob(f"*{_ENDING}")) if given.is_dir() else [given]):
            raise StriateError(f"{given} holds no *{_ENDING}. Run striate geometry first.")
        for path in paths:
            if (own := read_geometry(path)).kind == "network":
                if given.is_dir():
                    continue
                raise StriateError(f"{path} is the result of a network, not of a participant. Leave it out.")
            if (name := own.label) in people:
                raise StriateError(
                    f"{people[name][0]} and {path} are both of {name}. Give each participant once."
                )
            other, first = next(iter(people.values()), (path, own))
            if own.simulated != first.simulated:
                raise StriateError(f"Only one of {other} and {path} is simulated. Keep simulated data apart.")
            for setting in _MUST_AGREE:
                if (value := getattr(own.settings, setting)) != (
                    expected := getattr(first.settings, setting)
                ):
                    raise StriateError(
                        f"{path} has {setting} {value!r}, but {other} has {expected!r}. Analyse both alike."
                    )
            people[name] = path, own
    if len(people) < 2:
        raise StriateError(
            f"A group takes at least 2 participants, and that is {len(people)}. Give more results."
        )
    return {name: own for name, (_, own) in people.items()}


def _t_test(values: Floats) -> tuple[float, float]:
    """t against 0 and its upper tail, of the values that are known. NaN unless they differ."""
    found = t_test(values[~np.isnan(values)], 0, tails=1)
    return found["t"], found["p"]


def _across(each: pd.DataFrame) -> pd.DataFrame:
    rows, biased = [], _biased(each)
    for (source, synths, measure, category), own in each.groupby(KEYS, sort=False):
        value, control, chance = (own[name].to_numpy() for name in ("value", "control", "chance"))
        by_chance, by_control = _t_test(value - chance), _t_test(value - control)
        if (source, synths, measure) in biased:
            by_chance = by_control = np.nan, np.nan
        t, p = by_control if measure in AGAINST_CONTROL else by_chance
        if measure not in TESTED:
            t = p = np.nan
        summary = own.value.mean(), own.value.sem(), own.value.count(), chance[0], own.control.mean()
        rows.append((source, synths, measure, category, *summary, t, p, by_chance[1], by_control[1]))
    columns = ["value", "se", "n_participants", "chance", "control", "t", "p", "p_chance", "p_control"]
    return pd.DataFrame(rows, columns=[*KEYS, *columns])


def _uneven(each: pd.DataFrame) -> "pd.Series[bool]":
    """The rows of `noise_ratio` that are too far from 1."""
    return pd.Series(unequal_noise(each.value.where(each.measure == "noise_ratio"), each.se), each.index)


def _biased(each: pd.DataFrame) -> set[tuple[str, str, str]]:
    """The source, synths and measure of the scores that unequal noise leaves untestable."""
    uneven = each[_uneven(each)]
    return {
        (source, synths, measure)
        for source, synths in zip(uneven.source, uneven.synths, strict=True)
        for measure in GROUP_BIASED
    }


def _differences(each: pd.DataFrame) -> pd.DataFrame:
    """Each pair of regions on each measure, less its control where only that tests it."""
    tested, rows = each[each.measure.isin(TESTED) & (each.category == MISSING)], []
    tested = tested.assign(value=tested.value - tested.control.where(tested.measure.isin(IDENTITY), 0))
    biased = _biased(each)
    for (synths, measure), own in tested.groupby(["synths", "measure"], sort=False):
        wide = own.pivot(index="participant", columns="source", values="value")
        values = {source: wide[source].to_numpy() for source in own.source.unique()}
        for one, other in combinations(values, 2):
            gaps = values[one] - values[other]
            untestable = any((source, synths, measure) in biased for source in (one, other))
            t, p = (np.nan, np.nan) if untestable else _t_test(gaps)
            n_both = np.sum(~np.isnan(gaps))
            rows.append(
                (one, other, synths, measure, float(mean_present(gaps)), n_both, t, 2 * min(p, 1 - p))
            )
    table = pd.DataFrame(
        rows, columns=["source", "minus", "synths", "measure", "value", "n_participants", "t", "p"]
    )
    return table.assign(q=table.groupby(["synths", "measure"]).p.transform(false_discovery_rates))


def _mean_triangles(people: Sequence[Geometry]) -> pd.DataFrame:
    every = pd.concat([own.triangles() for own in people]).drop(columns="is_triangle")
    means = every.groupby(["source", "synths", "class", "first", "second"], sort=False, as_index=False).mean()
    return means.assign(
        is_triangle=~np.isnan(triangle(means.to_first, means.to_second, means.apart)[:, 0, 0])
    )
