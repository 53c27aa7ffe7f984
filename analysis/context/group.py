"""The group's results of the occlusion study, from what is stored of each participant."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from striate.analysis.classifying.points import SCORINGS, Point, Score, against_null
from striate.analysis.classifying.reporting import save_table, with_p
from striate.analysis.context.figures import add_confusions, add_curves, add_main, add_weights
from striate.analysis.context.inference import group_null, t_test
from striate.analysis.context.results import KEYS, Context, context_file, read_context
from striate.analysis.context.wording import TITLE, main_table, methods, weight_table
from striate.analysis.sections import Section
from striate.protocols.analyses.decoding import DecodingSettings
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, software_versions, write_json
from striate.protocols.ordering import seeded
from striate.protocols.study import Study

_MUST_MATCH = ("shrinkage", "scaling", "centre_runs", "cross", "table_size", "plain_table_size", "n_subsets")


def group_context(
    study: Study, stems_and_folders: Sequence[tuple[Path, str]], out: Path, stem: str
) -> Section:
    """Combine the results that `analyse_context` stored, each given by its folder and its stem."""
    files = [context_file(folder, own) for folder, own in stems_and_folders]
    return group_from_files(files, out, stem, study.settings.decoding)


def group_from_files(
    files: Sequence[Path | str],
    out: Path | str,
    stem: str = "group",
    settings: DecodingSettings | None = None,
) -> Section:
    """The same from `_context.json` files. Of `settings`, only the draws and their seed are used."""
    settings, out = settings or DecodingSettings(), Path(out)
    everyone = [read_context(Path(file)) for file in files]
    _check_alike(everyone, files)
    people = [own for own in everyone if any(curve.main for curve in own.curves)]
    section = Section(title=TITLE, warnings=_warnings(everyone, people))
    if len(people) < 2:
        section.headline = f"A group takes two participants with results, and there are {len(people)}."
        return section

    by_size: dict[tuple[Any, ...], list[Point]] = {}
    by_analysis: dict[tuple[Any, ...], list[Point]] = {}
    for curve in (curve for own in people for curve in own.curves):
        keys = tuple(curve.keys.values())
        for point in curve.points:
            by_size.setdefault((*keys, point.n_units), []).append(point)
        if curve.main:
            by_analysis.setdefault(keys[1:], []).append(curve.main)
    curves = _combine(by_size, [*KEYS, "n_units"], settings).sort_values("n_units", kind="stable")
    order = {keys: number for number, keys in enumerate(dict.fromkeys(key[:-1] for key in by_size))}
    curves = curves.iloc[np.argsort([order[tuple(keys)] for keys in curves[KEYS].to_numpy()], kind="stable")]
    main, simulated = _combine(by_analysis, KEYS[1:], settings), people[0].simulated
    each = pd.concat(own.table().query("main").drop(columns="main").assign(sub=own.sub) for own in people)

    first = main.iloc[0]
    tests = with_p(first.p, "permutation p") + with_p(first.p_t, "one-tailed t test p")
    section.headline = (
        f"Across {first.n_participants} {'simulated ' * simulated}participants, occluded scenes were decoded "
        f"with an accuracy of {first.accuracy:.3f} ({first.classifier.upper()}, single trials; "
        f"chance {first.chance:.3f}{tests})."
    )
    section.methods = methods(people[0], main) + (
        " Group accuracy was compared with chance by a one-tailed t test across participants"
        + f", and with {settings.group_draws:,} means of one permutation per participant"
        * int(main.p.notna().any())
        + "."
        + " Weight correlations were tested across participants, two-tailed." * bool(people[0].weights)
    )
    sizes = [
        f"{row.min_units} to " * (row.min_units < row.max_units) + str(row.max_units)
        for row in main.itertuples()
    ]
    shown = main_table(main.assign(n_units=sizes), {"p_t": "p, t test", "p": "p, permuted"})
    section.add_table("Mean accuracy across participants, as in table S4 of Smith and Muckli (2010).", shown)
    save_table(section, out, f"{stem}_context_main", main, simulated)
    save_table(section, out, f"{stem}_context_participants", each[["sub", *each.columns[:-1]]], simulated)
    save_table(
        section, out, f"{stem}_context_curves", curves.drop(columns=["min_units", "max_units"]), simulated
    )
    add_main(section, out, stem, each, main, simulated)
    caption = "Mean accuracy and its standard error, across the participants who have that many units."
    add_curves(section, out, stem, curves, simulated, caption)
    add_confusions(section, out, stem, people)
    _add_weights(section, out, stem, people)
    record = {
        "format_version": FORMAT_VERSION,
        "participants": [own.sub for own in people],
        "simulated": simulated,
        "settings": people[0].settings.model_dump() | {"group_draws": settings.group_draws},
        "group_seed": settings.seed,
        "warnings": section.warnings,
        "software": software_versions(),
    }
    write_json(path := out / f"{stem}_context_main.json", record)
    section.add_files(out, path)
    return section


def _check_alike(people: Sequence[Context], files: Sequence[Path | str]) -> None:
    seen: dict[str, int] = {}
    for number, (own, file) in enumerate(zip(people, files, strict=True)):
        if (twin := seen.setdefault(own.sub, number)) != number:
            raise StriateError(
                f"{files[twin]} and {file} are both of sub-{own.sub}. Give each participant once."
            )
        if own.simulated != people[0].simulated:
            raise StriateError(
                f"Of {files[0]} and {file}, one is simulated and one is real. Give only one kind."
            )
        ours, theirs = (
            one.settings.model_dump(include=set(_MUST_MATCH)) | {"scenes": sorted(one.scenes)}
            for one in (people[0], own)
        )
        for name in (name for name in ours if ours[name] != theirs[name]):
            raise StriateError(
                f"{file} has {name} = {theirs[name]!r}, but {files[0]} has {ours[name]!r}. "
                "Analyse all participants again with the same settings."
            )


def _warnings(everyone: Sequence[Context], people: Sequence[Context]) -> list[str]:
    by_text: dict[str, list[str]] = {}
    for own in everyone:
        for text in own.warnings if own in people else ["The patch is too small, so they are left out."]:
            by_text.setdefault(text, []).append(f"sub-{own.sub}")
    warnings = [f"{', '.join(subs)}: {text}" for text, subs in by_text.items()]
    for what, values in (
        ("areas", {own.curves[0].area for own in people}),
        ("methods of fitting betas", {own.glm_method for own in people}),
        ("tasks", {own.task for own in people}),
    ):
        if len(values) > 1:
            warnings.append(f"The main results join different {what}: {', '.join(sorted(values))}.")
    return warnings


def _combine(
    points: dict[tuple[Any, ...], list[Point]], names: Sequence[str], settings: DecodingSettings
) -> pd.DataFrame:
    """A row for each key and scoring. `p` is by permutation, and `p_t` by the one-tailed t test."""
    rows = []
    for key, own in points.items():
        chance, sizes = 1 / len(own[0].confusion), [point.n_units for point in own]
        for scoring in SCORINGS:
            scores: list[Score] = [getattr(point, scoring) for point in own]
            observed, rng = [score.accuracy for score in scores], seeded("group", settings.seed)
            null = group_null(observed, [score.null for score in scores], settings.group_draws, rng)
            accuracy, test = float(np.mean(observed)), t_test(np.array(observed), chance, tails=1)
            rows.append(
                dict(zip(names, key, strict=True))
                | {
                    "scoring": scoring,
                    "n_participants": len(own),
                    "min_units": min(sizes),
                    "max_units": max(sizes),
                }
                | {"accuracy": accuracy, "chance": chance}
                | {"p_t" if name == "p" else name: value for name, value in test.items()}
                | against_null(accuracy, null)
            )
    return pd.DataFrame(rows)


def _add_weights(section: Section, out: Path, stem: str, people: Sequence[Context]) -> None:
    pairs = pd.DataFrame(weight.model_dump() | {"sub": own.sub} for own in people for weight in own.weights)
    if pairs.empty:
        return
    pairs["pair"] = [" / ".join(sorted(pair.split(" / "))) for pair in pairs.pair]
    means = (
        pairs.groupby(["classifier", "map", "sub"], sort=False, as_index=False).r.mean().assign(pair="all")
    )
    names = ["classifier", "map", "pair"]
    table = pd.DataFrame(
        dict(zip(names, key, strict=True))
        | {"n_participants": len(r), "r": r.mean()}
        | t_test(r.to_numpy(), 0, 2)
        for key, r in pd.concat([means, pairs]).groupby(names, sort=False).r
    )
    save_table(section, out, f"{stem}_context_weights", table, people[0].simulated)
    caption = "Correlation of absolute weights with the mapping's t values, across participants."
    section.add_table(caption, weight_table(table[table.pair == "all"]))
    add_weights(section, out, stem, means, people[0].simulated, "participant")
