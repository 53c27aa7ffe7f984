"""The look that all figures share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from striate.protocols.files import replacing

WIDTH_IN = 10.0


@contextmanager
def new_figure(height_in: float, width_in: float = WIDTH_IN) -> Iterator[Figure]:
    """A figure that needs no screen. Text drawn within the block is never read as a formula."""
    settings: Any = {
        "text.parse_math": False,
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with mpl.rc_context(settings):
        yield Figure((width_in, height_in), dpi=130, layout="constrained")


def save_figure(path: Path, figure: Figure) -> None:
    with replacing(path) as draft:
        figure.savefig(draft)
