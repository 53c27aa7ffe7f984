"""What every reader returns, and the lines and numbers that it reads."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from striate.protocols.errors import StriateError
from striate.protocols.files import read_text

DECIMALS = 6
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# A spreadsheet's #DIV/0! or #N/A in place of an onset is no comment: skipping it would lose a trial.
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")


@dataclass(frozen=True)
class Event:
    onset_s: float
    duration_s: float
    trial_type: str
    where: str
    """Its file and line, for messages."""
    weights: tuple[float, ...] = ()


@dataclass(frozen=True)
class Timing:
    """One run's events, with what the user should know about how they were read."""

    events: list[Event]
    notes: list[str]


@dataclass(frozen=True)
class Line:
    """A line of a text file, trimmed."""

    where: str
    text: str

    @property
    def words(self) -> list[str]:
        return self.text.split()

    def error(self, problem: str) -> StriateError:
        return StriateError(f"{self.where} is {' '.join(self.words)[:80]!r}. {problem}")

    def number(self, index: int, name: str) -> float:
        if not is_number(word := self.words[index]):
            raise StriateError(
                f"{self.where}: the {name} is {word[:40]!r}. "
                "Write a plain number with a decimal point, such as 12.5."
            )
        return float(word)


def is_number(word: str) -> bool:
    return re.fullmatch(NUMBER, word) is not None


def read_lines(path: Path, comments: bool = True) -> list[Line]:
    """The lines that are neither empty nor, if the format has `comments`, begin with #."""
    texts = (text.strip() for text in read_text(path).split("\n"))
    return [
        Line(f"{path}, line {number}", text)
        for number, text in enumerate(texts, 1)
        if text and not (comments and _COMMENT.match(text))
    ]


def without_switched_off(events: list[Event]) -> Timing:
    """One condition's events, less those that a weight of 0 switches off.

    Among graded weights, such as a rating less its mean, 0 is one more level and the trial took place.
    """
    if not (zeros := [event for event in events if event.weights == (0,)]):
        return Timing(events, [])
    rest = [event for event in events if event.weights != (0,)]
    found = f"{len(zeros)} row(s) of {zeros[0].trial_type!r} with weight 0 (first: {zeros[0].where})"
    if len({event.weights for event in rest}) > 1:
        return Timing(events, [f"Kept {found}: the other weights are graded, so 0 is one of their levels."])
    return Timing(rest, [f"Left out {found}: that weight switches an event off."])


def joined(events: list[Event], gap_s: float) -> list[Event]:
    """Blocks from `events` in order of onset. A longer gap, or another condition or weight, ends a block."""
    blocks = events[:1]
    for event in events[1:]:
        block = blocks[-1]
        since_s = event.onset_s - block.onset_s
        alike = (event.trial_type, event.weights) == (block.trial_type, block.weights)
        if alike and round(since_s - block.duration_s, DECIMALS) <= gap_s:
            duration_s = round(max(block.duration_s, since_s + event.duration_s), DECIMALS)
            blocks[-1] = replace(block, duration_s=duration_s)
        else:
            blocks.append(event)
    return blocks
