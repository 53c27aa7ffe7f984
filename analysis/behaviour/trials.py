"""Oddity and dissimilarity trials as one checked table, whether striate logged them or not."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from striate.protocols.errors import StriateError, suggestion
from striate.protocols.files import read_text
from striate.protocols.runlog import read_runlog
from striate.protocols.stimuli import is_plain
from striate.protocols.tables import MISSING, read_table

ODDITY, CATEGORY, DISSIMILARITY = DESIGNS = ("oddity", "category-oddity", "dissimilarity")
FILES = ["file_1", "file_2", "file_3", "file_4"]
LABELS = ["sub", "class", "layer", "grid", "category", "odd_category"]
_ALIASES = {"participant_id": "sub", "participant": "sub", "subject": "sub", "rt": "response_time"}
_VALUES = ["odd_place", "natural_place", "response", "response_time", "correct", "outcome"]
COLUMNS = [*LABELS, *FILES, *_VALUES, "practice", "emulated"]
_BLANKS = [MISSING, "na", "nan", "none", "null"]
_OUTCOMES = ["done", "requeued", "given_up", "cut_short", "aborted"]
_FLAGS = {"1": 1, "1.0": 1, "true": 1, "yes": 1, "0": 0, "0.0": 0, "false": 0, "no": 0}
_LONGEST_S = 60


@dataclass(frozen=True)
class Choices:
    """The trials of one task that count, from one participant or a group."""

    design: str
    trials: pd.DataFrame
    """`LABELS` and `FILES` as text; `odd_place`, `natural_place` and `response` from 1, with 0 for none;
    `answered`; `response_time`; and `hit`, which is 1 if the odd image or the natural pair was chosen and
    NaN without an answer or a natural pair."""
    source: str
    """What messages call them."""
    stimuli: Path
    """The folder that the files are named from."""
    emulated: bool = False
    n_aborted: int = 0
    notes: list[str] = field(default_factory=list)
    hashes: Mapping[str, str] = field(default_factory=dict)
    """Of the images as they were shown."""

    @property
    def chance(self) -> float:
        return 1 / 2 if self.design == DISSIMILARITY else 1 / 3

    @property
    def conditions(self) -> list[str]:
        return ["category"] if self.design == CATEGORY else ["layer", "grid"]

    @property
    def subs(self) -> list[str]:
        return sorted(set(self.trials["sub"]) - {MISSING})

    def files(self) -> np.ndarray:
        """(trials, places). Refused unless every image is named."""
        columns = FILES if self.design == DISSIMILARITY else FILES[:3]
        for column in columns:
            refuse(self.trials, self.trials[column] == MISSING, column, "Name the image at every place.")
        return np.asarray(self.trials[columns].to_numpy(object))

    def of(self, subs: list[str]) -> "Choices":
        """Those of some participants."""
        names = [sub.removeprefix("sub-") for sub in subs]
        for sub in sorted(set(names) - set(self.subs)):
            raise StriateError(f"{self.source} has no participant {sub!r}. {suggestion(sub, self.subs)}")
        return replace(self, trials=self.trials[self.trials["sub"].isin(names)]) if subs else self


def refuse(table: pd.DataFrame, bad: pd.Series, column: str, fix: str) -> None:
    """Name the first `bad` row of a table whose index is file and line."""
    if bad.any():
        row = int(np.argmax(bad))
        path, line = table.index[row]
        raise StriateError(f"{path}, line {line}: {column} is {str(table[column].iloc[row])!r}. {fix}")


def _coded(table: pd.DataFrame, column: str, codes: Mapping[str, int], fix: str) -> pd.Series:
    known = dict.fromkeys(_BLANKS, np.nan) | dict(codes)
    found = {text: known.get(text.lower(), -1) for text in table[column].unique()}
    values = table[column].map(found).astype(float)
    refuse(table, values < 0, column, fix)
    return values


def _places(table: pd.DataFrame, column: str, n: int) -> pd.Series:
    codes = {f"{place}{ending}": place for place in range(1, n + 1) for ending in ("", ".0")}
    return _coded(table, column, codes, f"Write 1 to {n}, or n/a.").fillna(0).astype(int)


def _flags(table: pd.DataFrame, column: str) -> pd.Series:
    return _coded(table, column, _FLAGS, "Write 1, 0 or n/a.")


def _texts(table: pd.DataFrame, column: str) -> pd.Series:
    names, spellings = {}, dict[str, str]()
    for text in table[column].unique():
        name, fix = text, None
        if column in FILES:
            name = text.replace("\\", "/").removeprefix("./")
            fix = "Name it from the folder of stimuli." if PureWindowsPath(text).anchor else None
        elif column in ("layer", "grid"):
            name = MISSING if text.lower() in _BLANKS else text.lower()
        elif column == "sub":
            name = text.removeprefix("sub-")
        if column not in FILES and (other := spellings.setdefault(name.casefold(), name)) != name:
            fix = f"Other rows have {other!r}; spell them alike."
        if fix or not is_plain(name):
            refuse(
                table,
                table[column] == text,
                column,
                fix or "Start it with a letter or digit, and keep it printable.",
            )
        names[text] = name
    return table[column].map(names).astype(object)


def _times(table: pd.DataFrame) -> pd.Series:
    times = pd.to_numeric(table["response_time"], errors="coerce").astype(float)
    odd = table[~(np.isfinite(times) & (times > 0))]
    fix = "Write seconds above 0 with a decimal point, such as 0.85, or n/a."
    refuse(odd, ~odd["response_time"].str.lower().isin(_BLANKS), "response_time", fix)
    if times.notna().any() and times.median() > _LONGEST_S:
        refuse(table, times > _LONGEST_S, "response_time", "Write seconds, not milliseconds.")
    return times


def checked_trials(tables: Mapping[Path, pd.DataFrame], design: str) -> tuple[pd.DataFrame, int]:
    """The trials that count in tables of `read_table`, as in `Choices`, and how many were aborted."""
    table = pd.concat({str(path): own for path, own in tables.items()})
    table = table.reindex(columns=COLUMNS).astype(object).fillna(MISSING)
    table = table[_flags(table, "practice") != 1]
    outcomes = {name: code for code, name in enumerate(_OUTCOMES)}
    aborted = _coded(table, "outcome", outcomes, f"Write one of {', '.join(_OUTCOMES)}.") > 0
    table = table[~aborted]
    trials = pd.DataFrame({column: _texts(table, column) for column in (*LABELS, *FILES)})
    pairs = design == DISSIMILARITY
    odd, natural = _places(table, "odd_place", 3), _places(table, "natural_place", 4)
    response = _places(table, "response", 2 if pairs else 3)
    answered = response > 0
    if pairs:
        hit = (response == (natural + 1) // 2).astype(float).where(answered & (natural > 0))
    elif (odd > 0).any() and answered.any():
        refuse(table, odd == 0, "odd_place", "Write 1 to 3: where the odd image was.")
        hit, stated = (response == odd).astype(float).where(answered), _flags(table, "correct")
        fix = "That disagrees with response and odd_place. Count both from 1, or drop the column."
        refuse(table, stated.notna() & (stated != hit.fillna(0)), "correct", fix)
    else:
        hit = _flags(table, "correct").where(answered | ~answered.any())
        refuse(table, answered & hit.isna(), "correct", "Write 1 or 0, or give odd_place.")
        answered = hit.notna()
    for place, column in enumerate(FILES):
        twice = trials[FILES[:place]].eq(trials[column], axis=0).any(axis=1) & (trials[column] != MISSING)
        refuse(trials, twice, column, "The trial has that image twice; its images must differ.")
    values = {"odd_place": odd, "natural_place": natural, "response": response, "answered": answered}
    return trials.assign(**values, hit=hit, response_time=_times(table).where(answered)), int(aborted.sum())


def read_columns(path: Path) -> pd.DataFrame:
    """A table's `COLUMNS`, under their usual names."""
    if not read_text(path).strip():
        raise StriateError(f"{path} is empty. It needs a header, and a row for each trial.")
    table = read_table(path, (), [*COLUMNS, *_ALIASES])
    names = [_ALIASES.get(name, name) for name in table.columns]
    for name in COLUMNS:
        if names.count(name) > 1:
            both = [own for own in table.columns if _ALIASES.get(own, own) == name]
            raise StriateError(f"{path} has the columns {' and '.join(both)}, which mean the same. Drop one.")
    return table.set_axis(names, axis=1)


def _design(table: pd.DataFrame, path: Path) -> str:
    present = {name for name in COLUMNS if name in table and (table[name] != MISSING).any()}
    of_pairs, of_oddity = present & {"file_4", "natural_place"}, present & {"odd_place", "correct"}
    mixed = "odd_category" in present and (table["odd_category"] == MISSING).any()
    if mixed or (of_pairs and "odd_place" in present):
        column = "odd_category in only some rows" if mixed else f"both odd_place and {min(of_pairs)}"
        raise StriateError(f"{path} has {column}, as if it mixed tasks. Give each task a table of its own.")
    if of_pairs or ("natural_place" in table and not of_oddity):
        design, needed = DISSIMILARITY, ["response", "natural_place"]
    else:
        design = CATEGORY if "odd_category" in present else ODDITY
        needed = ["correct"] if "correct" in present else ["response", "odd_place"]
    for name in needed:
        if name not in table:
            raise StriateError(
                f"{path}: its first row names no column {name!r}. Oddity trials need response and odd_place, "
                "or correct; dissimilarity trials need response and natural_place."
            )
    return design


def read_trial_table(path: Path | str, stimuli: Path | str | None = None) -> Choices:
    """Trials of one task that were collected elsewhere. Its columns say which task it is.

    Images are named from `stimuli`, by default the table's folder.
    """
    path = Path(path)
    table, notes = read_columns(path), []
    design = _design(table, path)
    whole = pd.concat({str(path): table})
    if "sub" in table:
        refuse(whole, whole["sub"] == MISSING, "sub", "Name the participant in every row.")
    else:
        notes.append(f"{path.name} has no column sub, so all its trials are taken as one participant's.")
    log = read_runlog(path.with_suffix(".json"))
    emulated = bool(log and log.emulated)
    if "emulated" in table and (marked := _flags(whole, "emulated") == 1).any():
        refuse(whole, ~marked, "emulated", "Other rows are emulated. Keep real ones in a table of their own.")
        emulated = True
    trials, n_aborted = checked_trials({path: table}, design)
    if trials.empty or (log and log.practice):
        raise StriateError(f"{path} holds no trial that counts. Practice and aborted trials are left out.")
    return Choices(design, trials, str(path), Path(stimuli or path.parent), emulated, n_aborted, notes)
