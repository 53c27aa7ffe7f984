"""A table of times, such as PsychoPy's, and what each of its columns could be."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from striate.protocols.geometry import Floats
from striate.protocols.tables import MISSING, numbers

_STAMPS = (".started", ".stopped")
_LOOP_COUNTERS = (".thisrepn", ".thistrialn", ".thisn", ".thisindex", ".ran", ".order")
_MAX_CONDITIONS = 30
_MAX_LISTED = 20


@dataclass(frozen=True)
class Log:
    path: Path
    table: pd.DataFrame
    """As `read_table` gives it."""

    @property
    def stamps(self) -> list[str]:
        """The columns in which PsychoPy Builder logs when components start and stop."""
        return [name for name in self.names if name.endswith(_STAMPS)]

    @property
    def from_psychopy(self) -> bool:
        return bool(self.stamps) or "psychopyversion" in self.table

    @property
    def names(self) -> list[str]:
        """The columns that an option can name."""
        return [name for name in self.table.columns[~self.table.columns.duplicated(keep=False)] if name]

    def cells(self, column: str) -> pd.Series:
        """The filled cells of a column of times, by line. PsychoPy writes None for what did not happen."""
        return self.table[column][~self.table[column].isin([MISSING, "None", "[]"])]

    def times(self, column: str) -> Floats:
        """A column as numbers, with NaN where it is empty."""
        return numbers(self.table[[column]].replace("None", MISSING), column, self.path)

    def time_columns(self) -> list[str]:
        """Columns of numbers that rise from row to row, as times on one clock do."""
        rising = [name for name in self.number_columns() if self._rises(name)]
        return [name for name in rising if name.endswith(_STAMPS)] or rising

    def number_columns(self) -> list[str]:
        names = (name for name in self.names if not name.endswith(_LOOP_COUNTERS))
        return [name for name in names if len(values := self._coerced(name)) and np.isfinite(values).all()]

    def condition_columns(self) -> list[str]:
        names = (name for name in self.names if not name.endswith((*_STAMPS, *_LOOP_COUNTERS, ".rt")))
        times = self.time_columns()
        return [n for n in names if 1 < self.cells(n).nunique() <= _MAX_CONDITIONS and n not in times]

    def zero_columns(self) -> list[str]:
        """Keys that were waited for once, or else columns that hold one number."""
        once = [name for name in self.names if self.cells(name).nunique() == 1]
        keys = [name.removesuffix(".rt") for name in once if name.endswith(".rt")]
        pairs = [f"{key}.started with {key}.rt" for key in keys if f"{key}.started" in once]
        return pairs or [name for name in self.number_columns() if name in once]

    def _coerced(self, column: str) -> Floats:
        return np.asarray(pd.to_numeric(self.cells(column), errors="coerce"), float)

    def _rises(self, column: str) -> bool:
        steps = np.diff(self._coerced(column))
        return bool(len(steps) and (steps > 0).all())


def candidates(columns: Iterable[str]) -> str:
    """A sentence that offers `columns`, to follow an option."""
    names = list(columns)
    more = f" and {len(names) - _MAX_LISTED} more" * (len(names) > _MAX_LISTED)
    return f" Plausible here: {', '.join(names[:_MAX_LISTED])}{more}." if names else ""
