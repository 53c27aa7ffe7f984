"""A run as it goes, from its growing journal."""

import math
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path

import numpy as np

from striate.presentation.summary import count_dropped
from striate.protocols.geometry import to_deg
from striate.protocols.journal import parse_record
from striate.protocols.rig import Screen
from striate.protocols.stepping import Record

_GAZE_S = 2.0
_STAGES = {
    "display": "waiting for fixation",
    "ready": "ready",
    "calibrating": "calibrating",
    "started": "running",
    "finished": "waiting for the scanner to stop",
    "end": "writing its files",
    "failed": "writing its files",
}


class Live:
    def __init__(self, journal: Path) -> None:
        self._copies, self._n_read = [journal], 0
        self.header: Record = {}
        self.stage = "loading"
        self.counts: Counter[str] = Counter()
        """Of records by kind, of answers, and of `frame`s and `dropped` ones."""
        self.alarms: list[str] = []
        self.message = ""
        self.difference: float | None = None
        self._started_s = self._now_s = self._flip_s = math.nan
        self._refresh_hz = 60.0
        self._gaze: deque[Record] = deque()

    def read(self) -> None:
        """Take in the whole lines that have been added. Either copy may be the one that is ahead."""
        for path in tuple(self._copies):
            with suppress(OSError), path.open("rb") as file:
                file.seek(self._n_read)
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    self._n_read += len(line)
                    if record := parse_record(line):
                        self._take(record)

    def _take(self, record: Record) -> None:
        self.counts[kind := record["kind"]] += 1
        self.stage, self._now_s = _STAGES.get(kind, self.stage), record.get("t", self._now_s)
        if "answer" in record:
            self.counts[record["answer"]] += 1
        if kind == "header":
            self.header = record
            self._copies.append(Path(record["spare"]))
        elif kind == "alarm":
            self.alarms.append(f"{record['message']} {record.get('detail', '')}".rstrip())
        elif kind == "notice" or kind == "calibrating":
            self.message = record["message"]
        elif kind == "display":
            self._refresh_hz = record["refresh_hz"]
        elif kind == "started":
            self._started_s = record["t"]
        elif kind == "calibrated":
            self.stage, self.message, self._flip_s = (
                "running" if self.counts["started"] else "ready",
                "",
                math.nan,
            )
        elif kind == "staircase":
            self.difference = record["next"]
        elif kind == "trial_end" and record["outcome"] != "done":
            self.counts["fixation_break"] += 1
        elif kind == "frames":
            intervals_s = np.nan_to_num(np.diff([self._flip_s, *record["flips"]]))
            self.counts.update(frame=len(intervals_s), dropped=count_dropped(intervals_s, self._refresh_hz))
            self._flip_s = record["flips"][-1]
        elif kind == "gaze":
            self._gaze.append(record)
        while self._gaze and self._gaze[0]["t"] < self._now_s - _GAZE_S:
            self._gaze.popleft()

    @property
    def left_s(self) -> float:
        return float(max(self.header["duration_s"] - np.nan_to_num(self._now_s - self._started_s), 0))

    def gaze(self) -> tuple[float, float | None]:
        """The share of recent samples with an eye, and their median distance from fixation in degrees."""
        samples = [sample[1:] for batch in self._gaze for sample in batch["samples"]]
        seen = [next(zip(s[0::3], s[1::3], strict=True)) if s[0] is not None else s[3:5] for s in samples]
        if not (points := [point for point in seen if point and point[0] is not None]):
            return 0.0, None
        x_deg, y_deg = to_deg(Screen.model_validate(self.header["rig"]["screen"]), *np.array(points, float).T)
        return len(points) / len(samples), float(np.median(np.hypot(x_deg, y_deg)))
