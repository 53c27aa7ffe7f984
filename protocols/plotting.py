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
    """With no date and no random names, so that the same figure gives the same bytes."""
    with replacing(path) as draft, mpl.rc_context({"svg.hashsalt": "striate"}):
        figure.savefig(draft, metadata={"Date": None} if path.suffix == ".svg" else None)
