"""The command that fits receptive fields."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from striate.cli.analysis_commands import Subs
from striate.cli.glm_commands import Confound, Derivatives, Skip, Space
from striate.cli.terminal import Out, given, progress_bar, show, tell

app = typer.Typer()


@app.command()
def prf(
    context: typer.Context,
    bold: Annotated[list[Path], Argument(help="A study, or an image for each run: NIfTI, GIFTI or CIFTI.")],
    out: Out,
    apertures: Annotated[
        list[Path] | None,
        Option(help=".npy files of time x row x column, row 0 at the top: one a run, or one for all."),
    ] = None,
    extent_deg: Annotated[tuple[float, float] | None, Option(help="The apertures' width and height.")] = None,
    tr: Annotated[float | None, Option(help="Seconds. By default from the sidecar or header.")] = None,
    mask: Annotated[Path | None, Option(help="The units to fit. By default the brain.")] = None,
    model: Annotated[str | None, Option(help="gaussian (the default) or compressive.")] = None,
    hrf: Annotated[
        str | None, Option(help="fitted (delay and width, the default), delay or canonical.")
    ] = None,
    min_r2: Annotated[
        float | None, Option(help="For the figures; 0.05 held out, or 0.3 with one run.")
    ] = None,
    smooth_mm: Annotated[float | None, Option(help="Smooth volumes by this FWHM. By default not.")] = None,
    confound: Confound = None,
    task: Annotated[str | None, Option(help="In a study with several tasks that show a bar.")] = None,
    subs: Subs = None,
    derivatives: Derivatives = None,
    space: Space = None,
    skip: Skip = None,
) -> None:
    """Fit population receptive fields, and map their angle, eccentricity and size."""
    from striate.analysis.prf.prf import fit_prf, fit_study_prf

    options = given(mask=mask, model=model, hrf=hrf, min_r2=min_r2, smooth_mm=smooth_mm, confounds=confound)
    of_study = given(task=task, subs=subs, derivatives=derivatives, space=space, skip=skip)
    # Click gives an option one value, so further apertures arrive among the images.
    images = [path for path in bold if path.suffix != ".npy"]
    further = [path for path in bold if path.suffix == ".npy"]
    with progress_bar() as advance:
        options["progress"] = lambda share: advance("Fitting", share)
        if bold[0].is_dir():
            if len(bold) > 1 or given(apertures=apertures, extent_deg=extent_deg, tr=tr):
                context.fail(
                    "A study's logs give the runs, apertures, extent and TR. Name nothing but the study."
                )
            results = fit_study_prf(bold[0], out, tell=tell, **options, **of_study)
        elif of_study or not (images and apertures and extent_deg):
            context.fail(
                f"{bold[0]} is not a study's folder. Give NIfTI, GIFTI or CIFTI images with --apertures and "
                "--extent-deg, and without --task, --sub, --derivatives, --space or --skip."
            )
        elif further and len(apertures) > 1:
            context.fail("The order of the apertures is unclear. List them all after one --apertures.")
        else:
            results = [fit_prf(images, [*apertures, *further], extent_deg, out, tr_s=tr, **options)]
    for result in results:
        show(result.section, out)
