"""Analyses of oddity and dissimilarity trials, from a study or a table to written results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from striate.analysis.behaviour.accuracy import accuracy_table
from striate.analysis.behaviour.blocks import read_choices
from striate.analysis.behaviour.distances import fit_distances
from striate.analysis.behaviour.features import Progress, Vectors, network_features, read_features
from striate.analysis.behaviour.observer import Observer, UnusableFeatures, oddity_observer
from striate.analysis.behaviour.results import Results
from striate.analysis.behaviour.sources import Named, chosen_trials, is_images, unshown_trials
from striate.analysis.behaviour.trials import CATEGORY, DESIGNS, DISSIMILARITY, ODDITY, Choices
from striate.analysis.sections import Section
from striate.protocols.analyses.behaviour import BehaviourSettings
from striate.protocols.errors import StriateError
from striate.protocols.settings import validate
from striate.protocols.study import Study


def _silent(*told: object) -> None:
    pass


def _settings(source: Path, options: Mapping[str, Any]) -> BehaviourSettings:
    study = Study(source)
    own = study.settings.behaviour.model_dump() if study.settings_file.is_file() else {}
    return validate(BehaviourSettings, own | dict(options), "Options")


def _needed(source: Path, designs: Sequence[str], task: str | None, subs: Sequence[str]) -> Named:
    if not (named := chosen_trials(source, designs, task, subs)):
        name = task or designs[0]
        raise StriateError(f"{source} has no block of {name} that counts. Check --task, or run one.")
    return named


def _read_all(paths: Iterable[Path], names: Path | None = None) -> dict[str, Vectors]:
    features: dict[str, Vectors] = {}
    for path in paths:
        own = read_features(path, names)
        for name in own.keys() & features.keys():
            raise StriateError(f"{path} and another file both give the features {name!r}. Rename one.")
        features |= own
    return features


def _observers(
    choices: Choices, features: Iterable[tuple[str, Vectors]], beta: float | None
) -> tuple[dict[str, Observer], list[str]]:
    """Those that can be run, and why the rest cannot."""
    observers, reasons = {}, []
    for name, vectors in features:
        try:
            observers[name] = oddity_observer(choices, vectors, name, beta)
        except UnusableFeatures as error:
            reasons.append(str(error))
    return observers, reasons


def score_behaviour(
    source: Path | str, out: Path | str, *, task: str | None = None, subs: Sequence[str] = (), **options: Any
) -> list[Section]:
    """Accuracy, or choices of the natural pair, and response time, in a study or a table of trials.

    There is a section for each task, with emulated participants apart. `options` are `BehaviourSettings`.
    """
    settings, sections = _settings(Path(source), options), []
    for stem, choices in _needed(Path(source), DESIGNS, task, subs).items():
        results = Results(choices, settings, Path(out), stem)
        results.add_accuracy(accuracy_table(choices, settings.unanswered))
        sections.append(results.section)
    return sections


def perceptual_distances(
    source: Path | str, out: Path | str, *, task: str | None = None, subs: Sequence[str] = (), **options: Any
) -> list[Section]:
    """Distances from the dissimilarity trials of a study or a table. `options` are `BehaviourSettings`."""
    settings, named = _settings(Path(source), options), _needed(Path(source), [DISSIMILARITY], task, subs)
    fits, sections = {stem: fit_distances(choices, settings) for stem, choices in named.items()}, []
    for stem, fit in fits.items():
        results = Results(named[stem], settings, Path(out), stem)
        results.add_distances(fit)
        sections.append(results.section)
    return sections


def _oddity_trials(source: Path, task: str | None, subs: Sequence[str], stimuli: Path | None) -> Named:
    """Those that were answered and, for a task with none, all that the images allow."""
    if is_images(source) and (subs or stimuli):
        raise StriateError(f"{source} is a folder of images. Leave out --sub and --stimuli.")
    named = {} if is_images(source) else chosen_trials(source, (ODDITY, CATEGORY), task, subs, stimuli)
    if source.is_dir() and not subs and not (task and named):
        shown = {choices.design for choices in named.values()}
        named |= unshown_trials(source, [task] if task else [n for n in (ODDITY, CATEGORY) if n not in shown])
    if not named:
        raise StriateError(
            f"{source} allows no such trial. Its images.tsv must list a natural image with two synths, or "
            "natural images of two categories."
        )
    return named


def run_observers(
    source: Path | str,
    out: Path | str,
    features: Mapping[str, Vectors] | Sequence[Path | str] = (),
    *,
    names: Path | None = None,
    task: str | None = None,
    subs: Sequence[str] = (),
    stimuli: Path | None = None,
    extractor: Mapping[str, Any] | None = None,
    progress: Progress = _silent,
    **options: Any,
) -> list[Section]:
    """Oddity observers on a study, a table of trials, or every trial that a folder of images allows.

    `features` are files for `read_features`, or vectors by image under a name each. `options` are
    `BehaviourSettings`, among them `networks` and `layers`, and `extractor` holds options of `Extractor`.
    Features or networks that are given replace those in the study's settings.
    """
    source, extractor = Path(source), dict(extractor or {})
    if features or options.get("networks"):
        options = {"features": (), "networks": ()} | options
    settings = _settings(source, options)
    if not isinstance(features, Mapping):
        features = _read_all([*map(Path, features), *(source / own for own in settings.features)], names)
    if not (features or settings.networks):
        raise StriateError("An observer needs features. Give --features or --network.")
    named, sections = _oddity_trials(source, task, subs, stimuli), []
    found, before = {}, 0
    sizes = {stem: len(set(choices.files().ravel())) for stem, choices in named.items()}
    for stem, choices in named.items():

        def advance(name: str, share: float, before: int = before, size: int = sizes[stem]) -> None:
            progress(name, (before + share * size) / sum(sizes.values()))

        before += sizes[stem]
        networks = network_features(choices, settings.networks, settings.layers, advance, **extractor)
        found[stem] = _observers(choices, chain(features.items(), networks), settings.beta)
    if not any(observers for observers, _ in found.values()):
        raise StriateError(next(iter(found.values()))[1][0])
    for stem, (observers, reasons) in found.items():
        results = Results(named[stem], settings, Path(out), stem)
        results.add_observers(observers, reasons, extractor)
        sections.append(results.section)
    return sections


def _everything(
    study: Study, choices: Choices, features: Iterable[tuple[str, Vectors]], out: Path, stem: str
) -> Section:
    settings = study.settings.behaviour
    results = Results(choices, settings, out, stem)
    if choices.trials.empty:
        results.section.headline += " Every trial was aborted."
    elif choices.design == DISSIMILARITY:
        distances = fit_distances(choices, settings) if choices.trials["answered"].any() else None
        results.add_accuracy(accuracy_table(choices))
        if distances:
            results.add_distances(distances)
    else:
        files = _read_all(study.root / own for own in settings.features)
        observers, reasons = _observers(choices, chain(files.items(), features), settings.beta)
        results.add_accuracy(accuracy_table(choices, settings.unanswered))
        if observers or reasons:
            results.add_observers(observers, reasons)
    return results.section


def analyse_behaviour(
    study: Study,
    sub: str,
    task: str,
    features: Mapping[str, Vectors],
    out: Path,
    stem: str,
    tell: Callable[[str], None] = _silent,
) -> Section:
    """All that one participant's blocks of a task support. Files are `out`/`stem`_*.

    `features`, such as the patterns of brain regions, become observers beside the settings' features files.
    The settings' networks are left to `group_behaviour`, which runs each once for everyone.
    """
    tell(f"sub-{sub}, {task}: behaviour")
    return _everything(study, read_choices(study, task, [sub]), features.items(), out, stem)


def group_behaviour(
    study: Study,
    task: str,
    subs: Sequence[str],
    out: Path,
    stem: str,
    features: Mapping[str, Vectors] | None = None,
    progress: Progress = _silent,
) -> Section:
    """The same for one or more participants together, who are all real or all emulated."""
    choices, settings = read_choices(study, task, subs), study.settings.behaviour
    networks = network_features(choices, settings.networks, settings.layers, progress)
    return _everything(study, choices, chain((features or {}).items(), networks), out, stem)
