"""EyeLink's text format. Times in the file are milliseconds, and gaze is in screen pixels."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from striate.analysis.gaze.recording import Event, Extent, Message, Recording, check_times, sample_columns
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats

_NOT_A_SAMPLE = re.compile(rb"\n(?![0-9])([^\n]*)")
_DELAYED = re.compile(r"(-?[0-9]{1,6})\s+(\S.*)")
_COORDS = re.compile(r"(GAZE|DISPLAY)_COORDS[\s=]+" + r"[\s,]+".join([r"(-?[0-9]+(?:\.[0-9]+)?)"] * 4))
_KINDS = {"EFIX": "fixation", "ESACC": "saccade", "EBLINK": "blink"}
_EYES = {"L": "left", "R": "right"}


@dataclass
class _Block:
    """One recording, from START to END."""

    eyes: list[str]
    rate_hz: float = math.nan
    rows: list[bytes] = field(default_factory=list)
    px_per_deg: tuple[float, float] | None = None
    ended: bool = False


@dataclass
class _Lines:
    """What the lines other than samples have said so far."""

    path: Path
    blocks: list[_Block] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    def take(self, line: str) -> None:
        match line.split():
            case ["MSG", time_ms, *words]:
                # By SR Research's convention, a leading number is how late the message was sent.
                late = _DELAYED.fullmatch(text := " ".join(words))
                delay_ms, text = (float(late[1]), late[2]) if late else (0.0, text)
                self.messages.append(Message((_number(time_ms) - delay_ms) / 1000, text))
            case [kind, eye, start_ms, _, length_ms, *_] if kind in _KINDS:
                onset_s, duration_s = _number(start_ms) / 1000, _number(length_ms) / 1000
                self.events.append(Event(onset_s, duration_s, _KINDS[kind], _EYES[eye]))
            case ["START", _, *words]:
                self.blocks.append(_Block([eye for eye in _EYES.values() if eye.upper() in words]))
            case ["SAMPLES", kind, *words] if self.blocks:
                if kind != "GAZE":
                    raise StriateError(f"{self.path} holds {kind} samples. Convert it with edf2asc -sg.")
                self.blocks[-1].rate_hz = _number(words[words.index("RATE") + 1])
            case ["END", *words] if self.blocks:
                self.blocks[-1].ended = True
                if words[-3:-2] == ["RES"] and "." not in words:
                    self.blocks[-1].px_per_deg = _number(words[-2]), _number(words[-1])


def _number(word: str) -> float:
    if not math.isfinite(value := float(word)):
        raise ValueError(word)
    return value


def _scan(content: bytes, path: Path) -> _Lines:
    """Only the few lines that are not samples pass through Python."""
    lines, parts = _Lines(path), _NOT_A_SAMPLE.split(b"\n" + content)
    for line, samples in zip(parts[1::2], parts[2::2], strict=True):
        try:
            lines.take(text := line.decode(errors="replace"))
        except (ValueError, LookupError) as error:
            raise StriateError(
                f"{path} has the line {text.strip()[:80]!r}, whose eye or numbers cannot be read. "
                "Convert it again with edf2asc, with decimal points."
            ) from error
        if samples and lines.blocks and not lines.blocks[-1].ended:
            lines.blocks[-1].rows.append(samples)
    return lines


def read_messages(content: bytes, path: Path) -> list[Message]:
    return _scan(content, path).messages


def parse_asc(content: bytes, path: Path) -> Recording:
    """All the recordings of a file, on one clock. `path` is for messages."""
    whole = content.endswith(b"\n") or content.rpartition(b"\n")[2].startswith((b"END", b"MSG"))
    lines = _scan(content if whole else content.rpartition(b"\n")[0], path)
    if not (blocks := [block for block in lines.blocks if block.rows and block.eyes]):
        raise StriateError(
            f"{path} has no samples after a START line. Convert it with edf2asc, keeping samples and events."
        )
    rates_hz = sorted({block.rate_hz if block.rate_hz > 0 else 0 for block in blocks})
    if len(rates_hz) > 1 or not rates_hz[0]:
        raise StriateError(
            f"{path}: its SAMPLES lines give the rates {rates_hz}. Give recordings of one stated rate."
        )
    eyes = sorted({eye for block in blocks for eye in block.eyes})
    time_ms, xy = map(np.concatenate, zip(*(_samples(block, eyes, path) for block in blocks), strict=True))
    if rates_hz[0] > 1000:  # each whole millisecond can come twice
        time_ms[1:] += (np.diff(time_ms) == 0) * 1000 / rates_hz[0]
    check_times(time_s := time_ms / 1000, path)
    extent = screen_extent(lines.messages)
    cut = ["The file ends within a recording, so it may be cut short."] * (not blocks[-1].ended)
    return Recording(
        "EyeLink ASC",
        time_s,
        xy,
        eyes,
        rates_hz[0],
        len(lines.blocks),
        lines.messages,
        lines.events,
        extent,
        _size_over_distance(blocks, extent),
        warnings=cut,
    )


def _samples(block: _Block, eyes: list[str], path: Path) -> tuple[Floats, Floats]:
    """A line is the time, then x, y and pupil for each eye, then whatever else was recorded."""
    values = sample_columns(b"".join(block.rows), range(1 + 3 * len(block.eyes)), path, r"\s+")
    xy = np.full((len(values), len(eyes), 2), np.nan)
    for i, eye in enumerate(block.eyes):
        x, y, pupil = values[:, 1 + 3 * i : 4 + 3 * i].T
        seen = (pupil != 0) & (abs(x) + abs(y) < 1e7)  # the tracker's own mark for missing is 1e8
        for axis, position in enumerate((x, y)):
            np.copyto(xy[:, eyes.index(eye), axis], position, where=seen)
    return values[:, 0], xy


def screen_extent(messages: list[Message]) -> Extent | None:
    """The tracker's own GAZE_COORDS if there are any, or else the experiment's DISPLAY_COORDS."""
    found = {own[1]: own.groups()[1:] for message in messages if (own := _COORDS.match(message.text))}
    if not found:
        return None
    left, top, right, bottom = map(float, found[max(found)])
    # The edges are those of the first and last pixel, and either axis may run backwards.
    width, height = (span + math.copysign(1, span) for span in (right - left, bottom - top))
    return Extent(left, top, width, height)


def _size_over_distance(blocks: list[_Block], extent: Extent | None) -> tuple[float, float] | None:
    stated = [block.px_per_deg for block in blocks if block.px_per_deg and min(block.px_per_deg) > 0]
    if not stated or not extent:
        return None
    # Each is a mean over where the eye looked, and is least at the centre, where it is wanted.
    width, height = np.radians(np.abs(extent[2:]) / np.min(stated, axis=0))
    return float(width), float(height)
