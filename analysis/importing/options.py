"""The settings of an import."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from striate.protocols.errors import StriateError
from striate.protocols.settings import Settings

Format = Literal["fsl", "prt", "mrvista", "fsfast", "table"]
Duration = Annotated[float, Field(ge=0, le=3600)]


class ImportOptions(Settings):
    format: Format | None = None
    """By default, the files' suffix and content decide."""
    zero_s: float | None = None
    """When the first stored volume began, on the file's clock; added to `zero_columns`."""
    durations_s: tuple[Duration, ...] = ()
    """Replaces the durations: one for all, or one for each onset column."""
    conditions: tuple[str, ...] = ()
    """One name for all, or one for each onset column or FSL file."""
    join_gap_s: Duration | None = None
    """Successive events of one condition that are at most this far apart become one block."""
    tr_s: float | None = Field(None, gt=0, le=60)
    """For a BrainVoyager protocol in volumes."""
    key_task: str | None = None
    """The task to take from a condition_key.txt that lists several."""
    last_duration_s: Duration | None = None
    """Of the last block of an fLoc or mrVista file, which no later onset ends."""
    onset_columns: tuple[str, ...] = ()
    condition_columns: tuple[str, ...] = ()
    duration_columns: tuple[str, ...] = ()
    end_columns: tuple[str, ...] = ()
    zero_columns: tuple[str, ...] = ()
    """Their sum is when the first stored volume began."""
    pulse: int | None = Field(None, ge=1)
    """Which entry of a zero column's list, counted from 1, is the first stored volume."""
    time_unit: Literal["s", "ms"] = "s"
    """Of a table's columns. Options are always in seconds."""

    @property
    def units_per_s(self) -> int:
        return 1000 if self.time_unit == "ms" else 1

    def refuse_unused(self, found: Format, path: Path) -> None:
        """An option that is ignored would leave its user believing that it had changed the onsets."""
        for name, formats in _ONLY_FOR.items():
            if found not in formats and getattr(self, name) != type(self).model_fields[name].default:
                flag = "--" + name.removesuffix("_s").removesuffix("s").replace("_", "-")
                raise StriateError(f"{path} is {FORMAT_NAMES[found]}, so {flag} has no effect. Leave it out.")


FORMAT_NAMES: dict[Format, str] = {
    "fsl": "an FSL three-column file",
    "prt": "a BrainVoyager protocol",
    "mrvista": "an fLoc or mrVista paradigm",
    "fsfast": "an FS-FAST paradigm",
    "table": "a table",
}
_ONLY_FOR: dict[str, tuple[Format, ...]] = {
    "conditions": ("fsl", "table"),
    "tr_s": ("prt",),
    "key_task": ("fsl",),
    "last_duration_s": ("mrvista",),
    "onset_columns": ("table",),
    "condition_columns": ("table",),
    "duration_columns": ("table",),
    "end_columns": ("table",),
    "zero_columns": ("table",),
    "pulse": ("table",),
    "time_unit": ("table",),
}


def one_each[Value](values: Sequence[Value], count: int, flag: str, what: str) -> list[Value]:
    """`count` values from an option that was given once, or `count` times."""
    if len(values) not in (1, count):
        raise StriateError(
            f"{flag} is given {len(values)} times for {count} {what}(s). Give it once, or once for each."
        )
    return list(values) * (count // len(values))
