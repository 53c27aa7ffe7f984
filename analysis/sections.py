"""What an analysis found, in the form that commands print and the report shows."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from pydantic import BaseModel

from striate.protocols.plotting import save_figure


class Table(BaseModel):
    caption: str
    columns: list[str]
    rows: list[list[str]]

    @property
    def text_columns(self) -> list[bool]:
        """Which are of words, and so are set to the left."""
        return [
            any(row[at][:1].isalpha() and row[at] != "n/a" for row in self.rows)
            for at in range(len(self.columns))
        ]


class Section(BaseModel):
    """Files are named from the folder of results, and no text holds an absolute path."""

    title: str
    headline: str = ""
    """The main result, in a sentence or two."""
    warnings: list[str] = []
    tables: list[Table] = []
    figures: dict[str, str] = {}
    """By file, its caption."""
    methods: str = ""
    files: list[str] = []
    """All that were written, figures too."""

    def add_table(self, caption: str, table: pd.DataFrame) -> None:
        """Show a short table, whose columns are named for a reader. Fractions get three digits."""
        rows = [[_cell(value) for value in row] for row in table.itertuples(index=False)]
        self.tables.append(Table(caption=caption, columns=list(map(str, table.columns)), rows=rows))

    def add_figure(self, out: Path, name: str, figure: Figure, caption: str) -> None:
        """Write `name`.png and .svg into the figures of `out`. Rasterise artists with many points."""
        for ending in ("png", "svg"):
            self.files.append(f"figures/{name}.{ending}")
            save_figure(out / self.files[-1], figure)
            figure.set_layout_engine("none")  # the first has placed everything
        self.figures[f"figures/{name}.png"] = caption

    def add_files(self, out: Path, *paths: Path) -> None:
        self.files += [path.relative_to(out).as_posix() for path in paths]


def _cell(value: object) -> str:
    if pd.isna(value):
        return "n/a"
    if isinstance(value, float) and abs(value) < 1000:
        return f"{value:z.3g}"
    return f"{value:,.0f}" if isinstance(value, int | float) and not isinstance(value, bool) else str(value)
