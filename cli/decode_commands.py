"""Commands that decode trial types from betas."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option, echo

from striate.cli.terminal import Out, given, progress_bar, show, tell
from striate.protocols.errors import StriateError

if TYPE_CHECKING:
    from striate.analysis.sections import Section
    from striate.protocols.study import StudySettings

app = typer.Typer()
BetasFile = Annotated[Path, Argument(help="A betas file.")]
Classes = Annotated[list[str] | None, Option(help="The trial types to tell apart.")]
TestOn = Annotated[
    list[str] | None,
    Option(help="Other trial types to test on, in the order of --classes, joined by commas."),
]
Mask = Annotated[Path | None, Option(help="The region to decode from: a volume, or a surface label.")]
Classifier = Annotated[str | None, Option(help="lda (the default) or svm.")]
Permutations = Annotated[int | None, Option(help="Behind the p value; 1000.")]
Seed = Annotated[int | None, Option(help="Seeds the permutations and subsets.")]
Shrinkage = Annotated[float | None, Option(help="Of LDA, from 0 (plain) to under 1. By default estimated.")]
Scaling = Annotated[str | None, Option(help="For the SVM: training (the default), or separate, to -1..1.")]
CentreRuns = Annotated[
    bool | None,
    Option("--centre-runs/--no-centre-runs", help="By default, if their class proportions match."),
]
StudyFolder = Annotated[Path | None, Option(help="A study, whose [decoding] and [analysis] settings to use.")]
# Click gives an option one value, so the further values of --classes arrive as extra arguments.
_EXTRA = {"allow_extra_args": True}


def _classes(context: typer.Context, classes: list[str] | None, test_on: list[str] | None) -> list[str]:
    if context.args and not classes:
        context.fail(f"Got unexpected extra argument ({context.args[0]})")
    if context.args and test_on and len(",".join(test_on).split(",")) < 2:
        context.fail("Join the classes of --test-on by commas, as in --test-on a,b,c.")
    return [*(classes or ()), *context.args]


@app.command(context_settings=_EXTRA)
def decode(
    context: typer.Context,
    betas: BetasFile,
    out: Out,
    classes: Classes = None,
    test_on: TestOn = None,
    mask: Mask = None,
    classifier: Classifier = None,
    permutations: Permutations = None,
    seed: Seed = None,
    curve: Annotated[bool, Option("--curve", help="Add accuracy against the number of units.")] = False,
    sizes: Annotated[str | None, Option(help="Of the curve, joined by commas; 1,5,10,...,70.")] = None,
    subsets: Annotated[int | None, Option(help="Random subsets at each size; 30.")] = None,
    figures: Annotated[bool, Option("--figures", help="Add the confusions as a table and a figure.")] = False,
    shrinkage: Shrinkage = None,
    scaling: Scaling = None,
    centre_runs: CentreRuns = None,
) -> None:
    """Decode trial types, holding out one run at a time."""
    from striate.analysis import decode as decoding

    options = given(
        classifier=classifier, permutations=permutations, seed=seed, curve=curve, n_subsets=subsets
    )
    options |= given(
        shrinkage=shrinkage, scaling=scaling, centre_runs=centre_runs, sizes=sizes and sizes.split(",")
    )
    chosen = _classes(context, classes, test_on)
    with progress_bar() as advance:
        report = decoding.decode(
            betas,
            out,
            classes=chosen,
            test_classes=test_on or (),
            mask=mask,
            figures=figures,
            progress=lambda share: advance("Decoding", share),
            **options,
        )
    steady = {f"{name}, without fixation breaks": result for name, result in report.steady_fixation.items()}
    for name, result in (report.sets | steady).items():
        echo(
            f"{name}{' (simulated)' * report.simulated}: {result.n_correct} of {result.n_trials} right "
            f"from {result.n_units:,} units; "
            f"accuracy {result.accuracy:.3f}, chance {result.chance:.3f}"
            + ("" if result.p is None else f", p = {result.p:.2g}")
        )
    for name, points in report.curves.items():
        echo(f"{name}, by units: " + ", ".join(f"{own.n_units}: {own.trials.accuracy:.2f}" for own in points))
    for warning in report.warnings:
        echo(f"Warning: {warning}")
    echo(f"Wrote {out / 'decoding.json'}" + f" and {len(report.files)} more files" * bool(report.files))


@app.command(context_settings=_EXTRA)
def searchlight(
    context: typer.Context,
    betas: BetasFile,
    out: Out,
    radius_mm: Annotated[float | None, Option(help="Of each sphere; 6.")] = None,
    classes: Classes = None,
    test_on: TestOn = None,
    mask: Annotated[Path | None, Option(help="The voxels to use, as centres and within spheres.")] = None,
    classifier: Classifier = None,
    permutations: Permutations = None,
    seed: Seed = None,
    shrinkage: Shrinkage = None,
    scaling: Scaling = None,
    centre_runs: CentreRuns = None,
) -> None:
    """Map where trial types can be decoded, in a sphere about each voxel."""
    from striate.analysis.classifying import searchlight as spheres

    options = given(classifier=classifier, permutations=permutations, seed=seed, radius_mm=radius_mm)
    options |= given(shrinkage=shrinkage, scaling=scaling, centre_runs=centre_runs, mask=mask)
    options |= given(classes=_classes(context, classes, test_on), test_classes=test_on)
    with progress_bar() as advance:
        section = spheres.searchlight(betas, out, progress=lambda share: advance("Spheres", share), **options)
    show(section, out)


def _settings(study: Path | None) -> "StudySettings":
    from striate.protocols.study import Study, StudySettings

    return Study.open(study).settings if study else StudySettings()


def _show_tables(section: "Section", out: Path) -> None:
    for table in section.tables:
        echo(table.caption)
        widths = [max(map(len, column)) for column in zip(table.columns, *table.rows, strict=True)]
        echo("\n".join("  ".join(map(str.rjust, row, widths)) for row in (table.columns, *table.rows)) + "\n")
    show(section, out)


@app.command("context")
def decode_context(
    betas: BetasFile,
    patch: Annotated[list[str], Option(help="The patch in one area, as V1=FILE; may repeat.")],
    out: Out,
    target_t: Annotated[Path | None, Option(help="The target's t map, for the weight analysis.")] = None,
    surround_t: Annotated[Path | None, Option(help="The surround's t map, likewise.")] = None,
    study: StudyFolder = None,
    classifier: Annotated[list[str] | None, Option(help="lda or svm; may repeat. By default both.")] = None,
    permutations: Permutations = None,
    paper: Annotated[bool, Option("--paper", help="Use the variants of Smith and Muckli (2010).")] = False,
) -> None:
    """Decode one participant's occluded patch: curves, cross-generalisation, confusions and weights."""
    from striate.analysis.context.participant import context_from_files
    from striate.protocols.analyses.decoding import PAPER
    from striate.protocols.settings import validate
    from striate.protocols.study import StudySettings

    masks: dict[str, str] = {}
    for text in patch:
        area, _, file = (
            text.partition("=") if "=" in text and not Path(text).exists() else ("patch", "", text)
        )
        if not area or area in masks:
            raise StriateError(f"--patch {text} needs a name of its own. Write it like V1=FILE.")
        masks[area] = file
    values = _settings(study).model_dump(exclude_unset=True)
    values["analysis"] = values.get("analysis", {}) | given(classifiers=classifier, permutations=permutations)
    values["decoding"] = values.get("decoding", {}) | (PAPER if paper else {})
    settings = validate(StudySettings, values, "context")
    section = context_from_files(
        betas, masks, out, target_t=target_t, surround_t=surround_t, settings=settings, tell=tell
    )
    _show_tables(section, out)


@app.command("context-group")
def decode_group(
    files: Annotated[list[Path], Argument(help="The participants' _context.json files.")],
    out: Out,
    study: StudyFolder = None,
) -> None:
    """Test the occluded patch's decoding and weights across participants."""
    from striate.analysis.context.group import group_from_files

    section = group_from_files(files, out, settings=_settings(study).decoding)
    if not section.files:
        raise StriateError(" ".join([section.headline, *section.warnings, "Give more files."]))
    _show_tables(section, out)
