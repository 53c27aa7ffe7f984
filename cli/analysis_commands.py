"""Commands that turn logs and images into results."""

import typer

app = typer.Typer()
