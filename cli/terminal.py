"""What the commands share: options, messages and progress."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

if TYPE_CHECKING:
    from striate.analysis.sections import Section

Out = Annotated[Path, Option(help="The folder for the results.", file_okay=False)]
_LINE_EVERY_S = 15


def tell(message: str) -> None:
    echo(message, err=True)


def show(section: "Section", out: Path) -> None:
    echo(section.headline)
    for warning in section.warnings:
        echo(f"Warning: {warning}")
    if section.files:
        echo(
            f"Wrote {out / section.files[0]}"
            + f" and {len(section.files) - 1} more files" * (len(section.files) > 1)
        )


def given(**options: object) -> dict[str, Any]:
    """The options that were typed, so that the rest keep the library's defaults."""
    return {name: value for name, value in options.items() if value is not None}


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield a function of what is in hand and the share done. A log file gets a line now and then."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console, first, last_line = Console(stderr=True), None, time.monotonic()
    columns = BarColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        job = bar.add_task("Starting", total=1)

        def advance(name: str, share: float) -> None:
            nonlocal first, last_line
            now = time.monotonic()
            first = first or (now, share)
            text = f"{share:.0%} {name}"
            if share > first[1]:
                left_s = (now - first[0]) * (1 - share) / (share - first[1])
                text += f", about {timedelta(seconds=round(left_s))} left"
            bar.update(job, completed=share, description=text)
            if not console.is_terminal and now > last_line + _LINE_EVERY_S:
                tell(text)
                last_line = now

        yield advance
