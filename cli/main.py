"""The `striate` command. Commands import what they need when called, so that `--help` is quick."""

import sys

import typer

from striate.cli import (
    analysis_commands,
    anatomy_commands,
    behaviour_commands,
    decode_commands,
    encode_commands,
    gaze_commands,
    geometry_commands,
    glm_commands,
    import_commands,
    neural_commands,
    preprocess_commands,
    prf_commands,
    region_commands,
    run_commands,
    stimulus_commands,
    visit_commands,
)
from striate.protocols.errors import StriateError

app = typer.Typer(
    help="Vision experiments from the scanner console to decoding results.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(run_commands.app)
app.add_typer(visit_commands.app)
app.add_typer(stimulus_commands.app)
app.add_typer(preprocess_commands.app)
app.add_typer(glm_commands.app)
app.add_typer(prf_commands.app)
app.add_typer(region_commands.app)
app.add_typer(anatomy_commands.app)
app.add_typer(encode_commands.app)
app.add_typer(decode_commands.app)
app.add_typer(geometry_commands.app)
app.add_typer(behaviour_commands.app)
app.add_typer(neural_commands.app)
app.add_typer(gaze_commands.app)
app.add_typer(analysis_commands.app)
app.add_typer(import_commands.app)


def main() -> None:
    try:
        app(prog_name="striate")
    except (StriateError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
