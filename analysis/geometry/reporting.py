"""Scores as tidy tables, figures and sentences, alike for a participant, a network and a group."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from striate.analysis.geometry.figures import scores_figure, triangles_figure
from striate.analysis.geometry.lineups import Lineup, some
from striate.analysis.geometry.measures import ANALYSES, CAPTIONS, PANELS, SHOWN, name_of
from striate.analysis.geometry.results import KEYS, Found, Geometry, geometry_file
from striate.analysis.geometry.scores import Measured
from striate.analysis.sections import Section
from striate.protocols.files import write_json
from striate.protocols.tables import MISSING, write_table

TITLE = "Representational geometry"
ALPHA = 0.05
_ENDINGS = (".tsv", ".png", ".svg", ".h5", ".json")
_TRIANGLES = (
    "Pearson distances as triangles, with the natural image at the bottom. Bold: the mean distances. "
    "Where there are grey discs, each is as wide as the distance between two halves of one image's runs; "
    "those hold half as much data as the sides, so noise counts for more in them."
)


class Report:
    """Writes the files of one `stem`, and gathers them in `section`."""

    def __init__(self, out: Path, stem: str, name: str, simulated: bool) -> None:
        self.out, self.stem, self.simulated = out, stem, simulated
        self.name = name + " (simulated)" * simulated
        self.section = Section(title=TITLE, headline="Simulated data. " * simulated)

    def add_json(self, path: Path, content: Mapping[str, object]) -> None:
        write_json(path, content)
        self.section.add_files(self.out, path)

    def add_tsv(self, topic: str, table: pd.DataFrame) -> None:
        path = self.out / f"{self.stem}_geometry-{topic}.tsv"
        write_table(path, table.map(_shortened).assign(simulated=self.simulated))
        self.section.add_files(self.out, path)

    def add_scores(
        self,
        scores: pd.DataFrame,
        triangles: pd.DataFrame,
        sources: Sequence[str],
        each: pd.DataFrame | None = None,
    ) -> None:
        """`scores` has the columns of `Geometry.scores`, and `each` holds a group's participants' rows."""
        scores = scores.assign(q=scores.groupby(KEYS[1:]).p.transform(false_discovery_rates))
        for analysis, rows in scores.groupby(scores.measure.map(ANALYSES), sort=False):
            self.add_tsv(analysis, rows)
        self.add_tsv("triangles", triangles)
        several, headlines = scores.synths.nunique() > 1, []
        for synths, own in scores[scores.category == MISSING].groupby("synths"):
            note, ending = f", {synths} synths" * several, f"-{re.sub('[^a-z0-9]', '-', synths)}" * several
            title = self.name + note
            dots = None if each is None else each[(each.synths == synths) & (each.category == MISSING)]
            for analysis, panels in PANELS.items():
                kept = [
                    panel._replace(measures=measures)
                    for panel in panels
                    if (measures := tuple(name for name in panel.measures if name in set(own.measure)))
                ]
                if kept:
                    figure = scores_figure(kept, own, sources, title, dots)
                    name = f"{self.stem}_geometry-{analysis}{ending}"
                    self.section.add_figure(self.out, name, figure, CAPTIONS[analysis])
            clouds = own[own.measure == "split_half"].set_index("source").value
            figure = triangles_figure(triangles[triangles.synths == synths], clouds, sources, title)
            self.section.add_figure(self.out, f"{self.stem}_geometry-triangles{ending}", figure, _TRIANGLES)
            self._add_short_tables(own, sources, note)
            text = f"with {synths} synths, " * several + _headline(own)
            headlines.append(text[0].upper() + text[1:])
        self.section.headline += " ".join(headlines)

    def _add_short_tables(self, scores: pd.DataFrame, sources: Sequence[str], note: str) -> None:
        cells = scores.assign(text=[_cell(*row) for row in scores[["value", "control", "q"]].to_numpy()])
        wide = cells.pivot(index="source", columns="measure", values="text").reindex(sources)
        for caption, measures in SHOWN.items():
            if present := [name for name in measures if name in wide]:
                table = wide[present].rename(columns=name_of).reset_index(names="Source")
                key = "; in brackets, with a synth as the odd image"
                self.section.add_table(f"{caption}{note} (* q < {ALPHA}{key})", table)


def _shortened(value: object) -> object:
    """Six digits rather than six decimals, so that a small p is not 0."""
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _cell(value: float, control: float, q: float) -> str:
    if np.isnan(value):
        return MISSING
    return f"{value:z.3f}" + "*" * bool(q < ALPHA) + ("" if np.isnan(control) else f" ({control:z.3f})")


def _headline(scores: pd.DataFrame) -> str:
    prefix = "cv_" * bool((scores.measure == "cv_arrangement").any())
    claims = {
        f"{prefix}category": "classes are told apart",
        f"{prefix}arrangement": "natural images stand out from their synths",
        "new_classes": "a classifier finds the natural image of a new class",
    }
    parts = []
    for measure, claim in claims.items():
        if len(tested := scores[(scores.measure == measure) & scores.q.notna()]):
            found = list(tested.source[tested.q < ALPHA])
            parts.append(f"{claim} in {some(found, 15) or 'none'} ({len(found)} of {len(tested)})")
    return f"{'; '.join(parts)}, at q < {ALPHA}." if parts else "nothing was tested."


def false_discovery_rates(p: "pd.Series[float]") -> "pd.Series[float]":
    """Benjamini and Hochberg's q among the values that are not NaN."""
    known = p.dropna().astype(float)
    return pd.Series(false_discovery_control(known), known.index).reindex(p.index)


def _too_few_permutations(made: Geometry) -> list[str]:
    """p is at least 1 / (n + 1), so the q of a source that alone has an effect may never reach `ALPHA`."""
    scores, n = made.scores(), made.settings.svm_permutations
    svm = scores[(scores.measure.map(ANALYSES) == "svm") & (scores.category == MISSING)]
    q = svm.groupby(KEYS[1:]).p.transform(false_discovery_rates)
    if (capped := svm.source[(svm.p <= 1 / (n + 1)) & (q >= ALPHA)]).empty:
        return []
    return [
        f"The classifier beat all {n:,} permutations in {some(list(capped.unique()))}, but they are too few "
        f"for q < {ALPHA}. Set svm_permutations to {round(svm.source.nunique() / ALPHA):,} or more."
    ]


def report_geometry(
    made: Geometry, measured: Sequence[tuple[str, Lineup, Measured]], out: Path, stem: str
) -> Section:
    """Store and show what each source gave for each lineup, in place of an earlier result of that `stem`."""
    made.found = [
        Found(source=source, synths=lineup.synths, scores=own.scores, triangles=own.triangles)
        for source, lineup, own in measured
    ]
    triangles = made.triangles()
    if len(broken := triangles[~triangles.is_triangle.astype(bool)].dropna()):
        made.warnings.append(
            f"{len(broken)} of {len(triangles)} sets of Pearson distances make no triangle and are not "
            f"drawn, in {some(list(broken.source.unique()))}."
        )
    made.warnings += _too_few_permutations(made)
    report = Report(out, stem, made.label, made.simulated)
    report.section.warnings = made.warnings
    report.add_json(geometry_file(out, stem), made.model_dump())
    if measured:
        report.add_scores(made.scores(), triangles, list(made.sources))
        rows = [
            (source, lineup.synths, name, measure, value)
            for source, lineup, own in measured
            for measure, values in own.by_class.items()
            for name, value in zip(lineup.classes, values, strict=True)
            if ":" not in measure
        ]
        report.add_tsv(
            "classes", pd.DataFrame(rows, columns=["source", "synths", "class", "measure", "value"])
        )
    else:
        report.section.headline += "Nothing could be measured."
    return report.section


def remove_outdated(section: Section, out: Path, stem: str) -> None:
    """An earlier result's files may contradict this one's."""
    for folder in (out, out / "figures"):
        for path in folder.iterdir() if folder.is_dir() else ():
            ours = path.name.startswith(f"{stem}_geometry-") and path.suffix in _ENDINGS
            if ours and path.relative_to(out).as_posix() not in section.files:
                path.unlink()
