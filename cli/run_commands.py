"""Commands that set up a study and run its experiments."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option, echo

if TYPE_CHECKING:
    from striate.protocols.runlog import RunLog

app = typer.Typer()
_MOST_LISTED = 12
ProtocolName = Annotated[str, Argument(help="A built-in name, a name in the study, or a TOML file.")]
StudyFolder = Annotated[Path, Argument(help="The study's folder.")]
StudyOption = Annotated[Path, Option("--study", help="The study's folder.")]
Emulate = Annotated[bool, Option("--emulate", help="Emulate scanner, participant and gaze.")]
Headless = Annotated[bool, Option("--headless", help="With --emulate: no window, no waiting.")]
Tracker = Annotated[bool, Option(help="Use the rig's eye tracker.")]
Practice = Annotated[bool, Option("--practice", help="A short version, with no scanner, never analysed.")]
Sub = Annotated[str, Option(help="The participant's label.")]
Ses = Annotated[str | None, Option(help="The visit's label.")]
Seed = Annotated[int | None, Option(help="Replaces the study's seed.", min=0, max=2**63 - 1)]


@app.command()
def demo(
    out: Annotated[Path | None, Option(help="A new folder; by default striate-demo, numbered.")] = None,
) -> None:
    """Rehearse a small study, simulate its BOLD and analyse it."""
    from striate.cli.demo import run_demo

    echo(run_demo(out, tell=lambda message: echo(message, err=True)))


@app.command()
def init(study: StudyFolder) -> None:
    """Make a study with commented settings, an emulated rig and sample stimuli."""
    from striate.cli.new_study import init_study

    made = init_study(study)
    echo(f"Made {made.root}. Describe your room in {made.rig_file}, or rehearse with striate run --emulate.")


@app.command()
def plan(
    protocol: ProtocolName,
    study: Annotated[Path | None, Option(help="Supplies protocols, the rig and the seed.")] = None,
    sub: Sub = "01",
    ses: Ses = None,
    run: Annotated[int, Option(help="The run's number.")] = 1,
    seed: Seed = None,
    practice: Practice = False,
    out: Annotated[Path | None, Option(help="A .tsv file; totals and a time line go beside it.")] = None,
) -> None:
    """Show a run's length, the volumes to enter at the scanner, and the design's efficiency."""
    from striate.localizers.planning import plan_run, save_plan

    planned = plan_run(protocol, study, sub=sub, ses=ses, run=run, seed=seed, practice=practice)
    if out:
        save_plan(planned, out)
    minutes, seconds = divmod(planned.duration_s, 60)
    echo(f"{planned.protocol.name}, run {run}: {planned.duration_s:g} s ({minutes:.0f} min {seconds:g} s)")
    if planned.scanned:
        echo(f"Enter at the scanner: {planned.n_volumes} volumes, TR {planned.tr_s:g} s")
    else:
        echo("It needs no scanner. Answers shorten it; waits for fixation and breaks lengthen it.")
    counts = planned.events().trial_type.value_counts().sort_index()
    for name, count in counts.items() if len(counts) <= _MOST_LISTED else ():
        echo(f"  {count:3d} x {name}")
    echo(f"{planned.n_trials} trials of {len(counts.drop('blank', errors='ignore'))} types")
    for name, efficiency in planned.efficiency().items():
        what = "responses against fixation" if name == "against_fixation" else f"differences among {name}"
        echo(f"Efficiency of {what}: {efficiency:.3g}")
    for name, factors in planned.collinearity().items():
        median, worst = factors["median"], factors["worst"]
        echo(f"Variance inflation of {name.replace('_', ' ')}: median {median:.3g}, worst {worst:.3g}")
    if out:
        echo(f"Wrote {out}, with its totals (.json) and time line (.png) beside it")


@app.command()
def settings() -> None:
    """Print every setting of studies, rigs and protocols, as Markdown."""
    from striate.protocols.reference import settings_reference

    echo(settings_reference(), nl=False)


@app.command()
def run(
    protocol: ProtocolName,
    study: StudyOption,
    sub: Sub,
    ses: Ses = None,
    run: Annotated[int | None, Option(help="By default the next; an earlier one is tried again.")] = None,
    seed: Seed = None,
    practice: Practice = False,
    emulate: Emulate = False,
    headless: Headless = False,
    tracker: Tracker = True,
    calibrate: Annotated[bool, Option(help="Open the tracker's set-up screen first.")] = True,
) -> None:
    """Present one run. Press Escape twice to abort it."""
    from striate.cli.prepare import make_derived_images
    from striate.presentation.run import run_protocol
    from striate.protocols.study import Study

    make_derived_images(opened := Study.open(study), opened.protocol(protocol))
    result = run_protocol(
        protocol,
        study,
        sub,
        ses=ses,
        run=run,
        seed=seed,
        practice=practice,
        emulate=emulate,
        headless=headless,
        track=tracker,
        calibrate=calibrate,
        tell=echo,
    )
    if result.log is None:
        echo("Aborted before it started; there are no events.")
        raise typer.Exit(1)
    _describe(result.log)
    echo(f"Wrote {result.events}")
    if not result.log.complete:
        raise typer.Exit(1)


@app.command()
def recover(study: StudyFolder) -> None:
    """Rebuild the files of interrupted runs from their journals."""
    from striate.presentation import recover as recovery

    results = recovery.recover(study)
    for result in results:
        echo(f"{result.attempt.run.stem}, attempt {result.attempt.number}: {result.log.status}")
        _describe(result.log)
        echo(f"Wrote {result.events}")
    if not results:
        echo("Nothing needs recovering.")


@app.command()
def amend(
    study: StudyFolder,
    run: Annotated[str, Argument(help="Such as sub-01_task-occlusionblock_run-01.")],
    keep: Annotated[int | None, Option(help="The attempt that counts, even if it is incomplete.")] = None,
    offset: Annotated[
        int | None,
        Option(help="Stored volumes before the first logged pulse; 0 if they differ only at the end."),
    ] = None,
) -> None:
    """Choose which attempt at a run counts, or say how its pulses line up with its image."""
    from striate.presentation import recover as recovery

    echo(f"Wrote {recovery.amend(study, run, keep=keep, offset_volumes=offset)}")


def _describe(log: "RunLog") -> None:
    echo(log.totals)
    for warning in log.warnings:
        echo(f"{'Reason to repeat' if warning in log.repeat_because else 'Warning'}: {warning}")
    echo(f"Verdict: {'repeat' if log.repeat_because else 'keep'}")
