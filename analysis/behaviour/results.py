"""Each analysis of behaviour as tables, figures and sentences."""

import math
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from striate.analysis.behaviour import figures
from striate.analysis.behaviour.accuracy import ALL, measure, way
from striate.analysis.behaviour.distances import CELL, Distances
from striate.analysis.behaviour.observer import Observer
from striate.analysis.behaviour.trials import DISSIMILARITY, Choices
from striate.analysis.sections import Section
from striate.protocols.analyses.behaviour import BehaviourSettings
from striate.protocols.files import FORMAT_VERSION, software_versions, write_json
from striate.protocols.tables import MISSING, write_table

LAST_LAYERS = ("last_conv", "last_fc")
_MOST_ROWS = 24


def _spans(rows: pd.DataFrame, column: str, form: str = "z.2f") -> list[str]:
    """Each value with its interval."""
    return [
        MISSING
        if math.isnan(value)
        else f"{value:{form}}" + f" ({low:{form}} to {high:{form}})" * (low <= high)
        for value, low, high in rows[[column, f"{column}_low", f"{column}_high"]].to_numpy(float).tolist()
    ]


class Results:
    """The section of one task, to which each analysis adds itself. Files are named from `stem`."""

    def __init__(self, choices: Choices, settings: BehaviourSettings, out: Path, stem: str) -> None:
        self.choices, self.settings, self._out, self._stem = choices, settings, out, stem
        self._mark, n_subs = " (emulated)" * choices.emulated, len(choices.subs)
        self._who = f" of {n_subs} participants" if n_subs > 1 else ""
        title = f"{choices.design.replace('-', ' ').capitalize()}{self._mark}"
        self.section = Section(title=title, headline=f"{title}:", warnings=list(choices.notes))

    def _say(self, headline: str, methods: str) -> None:
        self.section.headline += f" {headline}"
        self.section.methods = f"{self.section.methods} {methods}".strip()

    def _save(self, analysis: str, tables: Mapping[str, pd.DataFrame], **facts: object) -> None:
        choices, paths = self.choices, [self._out / f"{self._stem}_{name}.tsv" for name in tables]
        for path, table in zip(paths, tables.values(), strict=True):
            write_table(path, table.round(6).assign(emulated=int(choices.emulated)))
        record = {
            "format_version": FORMAT_VERSION,
            "design": choices.design,
            "emulated": choices.emulated,
            "participants": choices.subs,
            "n_trials": len(choices.trials),
            "n_answered": int(choices.trials["answered"].sum()),
            "n_aborted": choices.n_aborted,
            "chance": choices.chance,
            **facts,
            "settings": self.settings.model_dump(),
            "warnings": self.section.warnings,
            "software": software_versions("scipy"),
        }
        write_json(sidecar := self._out / f"{self._stem}_{analysis}.json", record)
        self.section.add_files(self._out, *paths, sidecar)

    def _draw(self, name: str, figure: Figure, caption: str) -> None:
        if self.choices.emulated:
            figure.supxlabel("Emulated participants", x=0.995, ha="right", color="0.4", fontsize=8)
        self.section.add_figure(self._out, f"{Path(self._stem).name}_{name}", figure, caption)

    def add_accuracy(self, table: pd.DataFrame) -> None:
        choices, column, whole = self.choices, measure(self.choices), table[table["by"] == ALL]
        what = "Natural pair chosen" if choices.design == DISSIMILARITY else "Accuracy"
        n_trials, n_answered = whole.iloc[0][["n_trials", "n_answered"]]
        left = (
            "count as wrong"
            if self.settings.unanswered == "wrong" and column == "accuracy"
            else "are left out"
        )
        self._say(
            f"{what} {_spans(whole, column)[0]}, where chance is {choices.chance:.2f}; "
            f"{n_answered:,} of {n_trials:,} trials{self._who} were answered.",
            f"Trials aborted before an answer ({choices.n_aborted:,}) are left out, and unanswered trials "
            f"{left}. The 95% intervals are Wilson's for proportions and Student's for mean response times"
            + ", on pooled trials, widened to cluster-robust ones where participants differ" * bool(self._who)
            + ".",
        )
        if n_answered < n_trials / 2:
            self.section.warnings.append(f"Only {n_answered:,} of {n_trials:,} trials were answered.")
        self._save("accuracy", {"accuracy": table})
        for by in (choices.conditions, ["sub"]):
            if 0 < len(rows := table[table["by"] == way(by)]) <= _MOST_ROWS:
                shown = rows[by].rename(columns={"sub": "participant"}).rename(columns=str.capitalize)
                values = {
                    "Trials": rows["n_trials"],
                    "Answered": rows["n_answered"],
                    what: _spans(rows, column),
                }
                values["Response time (s)"] = _spans(rows, "response_s")
                self.section.add_table(f"By {' and '.join(shown.columns).lower()}", shown.assign(**values))
        caption = f"{what} and response time, with 95% intervals. The dotted line is chance."
        self._draw("accuracy", figures.accuracy_figure(choices, table), caption)

    def add_observers(
        self,
        observers: Mapping[str, Observer],
        reasons: list[str],
        extractor: Mapping[str, object] | None = None,
    ) -> None:
        """`reasons` say why further features made no observer; `extractor` is how networks were run."""
        self.section.warnings += reasons
        if not observers:
            self.section.headline += " No observer could be run."
            return
        table, betas = (
            pd.concat({name: getattr(own, part) for name, own in observers.items()}, names=["features"])
            .reset_index(level=0)
            .reset_index(drop=True)
            for part in ("accuracy", "betas")
        )
        whole, pooled = table[table["by"] == ALL], betas[betas["participant"] == ALL]
        columns = {
            "Features": list(observers),
            "Trials": list(whole["n_trials"]),
            "Participants": _spans(whole, "participants"),
            "Oddest image": _spans(whole, "oddest"),
            "Softmax": _spans(whole, "fitted"),
            "Beta": _spans(pooled, "beta", ".3g"),
        }
        lines = [
            f"{name} finds the odd image in {oddest} of trials"
            + f", with beta {beta}" * (beta != MISSING)
            + f"; participants{self._mark} {people}" * (people != MISSING)
            for name, _, people, oddest, _, beta in zip(*columns.values(), strict=True)
        ]
        self._say(
            ". ".join(lines) + "." if len(lines) < 3 else self._range(whole),
            "An observer takes each image's mean Pearson distance to the other two as its oddness. It picks "
            "the oddest image (each distinct trial counted once, with intervals clustered by the odd image), "
            "or chooses by a softmax with one beta"
            + (
                f" of {self.settings.beta:g}."
                if self.settings.beta is not None
                else ", fitted by maximum likelihood to any choices, with a likelihood-ratio interval."
            ),
        )
        for note in dict.fromkeys(note for own in observers.values() for note in own.notes):
            names = ", ".join(name for name, own in observers.items() if note in own.notes)
            self.section.warnings.append(f"{names}: {note}")
        network, _, layer = (whole["features"].str.rpartition(" ")[part] for part in range(3))
        layers = whole.assign(network=network, network_layer=layer)[layer.isin(LAST_LAYERS)]
        layers = layers[layers["network"].duplicated(keep=False)]
        kept = ["network", "network_layer", *table.columns[table.columns.get_loc("n_trials") :]]
        tables = {"observer": table, "betas": betas} | ({"layers": layers[kept]} if len(layers) else {})
        how = {key: own.name if isinstance(own, Path) else own for key, own in (extractor or {}).items()}
        self._save("observer", tables, features=list(observers), extractor=how)
        self.section.add_table("Observers: proportion correct", pd.DataFrame(columns))
        by = self.choices.conditions
        if len(rows := table[table["by"] == way(by)]) > len(whole):
            wide = rows.assign(condition=rows[by].agg(" ".join, axis=1))
            wide = wide.pivot(index="features", columns="condition", values="oddest").iloc[:, :_MOST_ROWS]
            wide = wide.reindex(list(observers)).rename_axis("Features").reset_index()
            self.section.add_table("Picking the oddest image, by condition", wide)
        caption = "Observers, with 95% intervals. The dotted line is chance."
        self._draw("observer", figures.observer_figure(self.choices, table), caption)
        if len(layers):
            caption = (
                "Picking the oddest image in each network's last convolutional and fully connected layer."
            )
            self._draw("layers", figures.layers_figure(self.choices, layers), caption)

    def _range(self, whole: pd.DataFrame) -> str:
        worst, best = (whole.loc[row] for row in (whole["oddest"].idxmin(), whole["oddest"].idxmax()))
        return (
            f"{len(whole)} observers find the odd image in {worst['oddest']:.2f} ({worst['features']}) to "
            f"{best['oddest']:.2f} ({best['features']}) of trials."
        )

    def add_distances(self, found: Distances) -> None:
        settings, means = self.settings, found.gaps[found.gaps["by"] == way(CELL[1:])]
        low, high = means["gap"].min(), means["gap"].max()
        gap = _spans(means, "gap")[0] if len(means) == 1 else f"{low:z.2f} to {high:z.2f}"
        self._say(
            "No answered trial held a natural image, so only distances between synths are fitted."
            if math.isnan(low)
            else f"A natural image is {gap} sigma further from its synths than they are from each other"
            f"{', by layer and grid' * (len(means) > 1)}.",
            "Perceptual distances follow P(first pair) = Phi(D12 - D34), so they are in units of the noise, "
            f"sigma. Each class, layer and grid has normal priors of SD {settings.pair_prior_sd:g} on each "
            f"distance and {settings.gap_prior_sd:g} on the natural image's gap, and 95% posterior intervals "
            "by expectation propagation; the mean class and the pooled values come from a "
            "hierarchical fit"
            + ", and all participants share one set of distances"
            * bool(self._who)
            + f". Only differences are identified, so the mean distance between synths is set to "
            f"{settings.anchor:g}. A ratio such as (d_ns - d_ss) / (d_ns + d_ss) would depend on that choice "
            "for all but its sign, and is not given.",
        )
        self._save("distances", {"distances": found.pairs, "gaps": found.gaps}, sigma=1)
        shown = means[CELL[1:]].rename(columns=str.capitalize)
        shown = shown.assign(**{"Trials": means["n_trials"], "Gap (sigma)": _spans(means, "gap")})
        self.section.add_table("Natural-synth less synth-synth distance, in the mean class", shown)
        caption = (
            f"Perceptual distances, with 95% intervals. Synths are anchored at a mean of {settings.anchor:g}."
        )
        self._draw("distances", figures.distances_figure(found), caption)
