"""The EyeLink, through pylink. A rehearsal passes a stand-in for the pylink object to this same code.

While frames are being shown, only calls that do not wait for the tracker are made, and none can raise.
"""

import secrets
import string
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from striate.presentation.clock import Clock
from striate.presentation.gate import Sample
from striate.protocols.errors import StriateError, needs_extra
from striate.protocols.files import replacing
from striate.protocols.rig import Rig
from striate.protocols.stepping import Record, is_onset

SAMPLE_TYPE = 200
MISSING_DATA = -32768
EYES = {0: ("left",), 1: ("right",), 2: ("left", "right")}
_MESSAGE_CHARACTERS = 130
_LOST_S = 0.5
_MOST_PER_POLL = 100
"""A backlog is worked off over several frames, so that it cannot delay one."""


def connect(address: str) -> Any:
    """The pylink object for the host at `address`, which only ever comes from the rig file."""
    with needs_extra("eyelink"):
        import pylink

    try:
        return pylink.EyeLink(address)
    except RuntimeError as error:
        raise StriateError(
            f"No EyeLink answers at {address} ({error}). Check the host and its cable, or add --no-tracker."
        ) from error


def pylink_version() -> str:
    return version("sr-research-pylink")


class EyeLink:
    """Calibration is drawn in `window`, PsychoPy's. A stand-in needs none."""

    def __init__(self, link: Any, rig: Rig, clock: Clock, window: Any = None) -> None:
        self._link, self._rig, self._clock, self._window = link, rig, clock, window
        # The host overwrites a reused name without asking, and eight characters cannot spell out a run.
        self.edf_name = (
            "".join(secrets.choice(string.ascii_uppercase + string.digits) for _ in range(8)) + ".EDF"
        )
        self.lost = False
        self._eyes: tuple[str, ...] = ()
        self._heard_s = 0.0

    def prepare(self, calibrate: bool = False) -> None:
        """Open the data file and describe the screen."""
        link, (width, height) = self._link, self._rig.screen.size_px
        try:
            link.setOfflineMode()
            if code := link.openDataFile(self.edf_name):
                raise RuntimeError(f"it could not open a data file, code {code}")
            link.sendCommand(f"screen_pixel_coords = 0 0 {width - 1} {height - 1}")
            link.sendCommand(f"calibration_type = {self._rig.tracker.calibration}")
            link.sendMessage(f"DISPLAY_COORDS 0 0 {width - 1} {height - 1}")
            link.sendMessage(f"DISPLAY_LAG_MS {self._rig.screen.lag_ms:g}")
            if calibrate:
                with self._graphics():
                    link.doTrackerSetup()
        except RuntimeError as error:
            raise StriateError(f"EyeLink set-up failed: {error}. Try again, or add --no-tracker.") from error

    @contextmanager
    def _graphics(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._window is not None:
                with needs_extra("eyelink"):
                    import pylink
                    from EyeLinkCoreGraphicsPsychoPy import EyeLinkCoreGraphicsPsychoPy
                    from psychopy.hardware.keyboard import Keyboard

                pylink.openGraphicsEx(
                    EyeLinkCoreGraphicsPsychoPy(self._link, self._window, disableAudio=True)
                )
                stack.callback(pylink.closeGraphics)
                # PsychoPy starts the key queues only once, and a run has stopped them since.
                Keyboard().start()
                Keyboard().clearEvents()
            yield

    def recalibrate(self, full: bool) -> Record:
        """Break off recording for a calibration or a drift check, from which Escape leads to calibration."""
        link, (width, height) = self._link, self._rig.screen.size_px
        try:
            link.stopRecording()
            link.setOfflineMode()
            with self._graphics():
                link.doTrackerSetup() if full else link.doDriftCorrect(width // 2, height // 2, 1, 1)
        except RuntimeError as error:
            raise StriateError(f"EyeLink set-up failed: {error}.") from error
        return self.start()

    def start(self) -> Record:
        """Start recording, and return the journal's record of what is recorded."""
        link = self._link
        try:
            link.setOfflineMode()
            if code := link.startRecording(1, 1, 1, 1):
                raise RuntimeError(f"code {code}")
            if not link.waitForBlockStart(1000, 1, 0) or (eyes := EYES.get(link.eyeAvailable())) is None:
                raise RuntimeError("no samples arrive")
            if (rate_hz := link.getSampleRate()) <= 0:
                raise RuntimeError("it reports no sampling rate")
        except RuntimeError as error:
            raise StriateError(
                f"The EyeLink did not start recording: {error}. Try again, or add --no-tracker."
            ) from error
        self._eyes, self._heard_s = eyes, self._clock.now()
        return {"kind": "tracker", "edf": self.edf_name, "eyes": eyes, "sampling_hz": rate_hz}

    def poll(self) -> tuple[list[Sample], float]:
        """The samples since the last call, and the run clock's time at the tracker's zero."""
        link, samples = self._link, []
        now_s = zero_s = self._clock.now()
        try:
            zero_s = now_s - link.trackerTimeUsec() / 1e6
            for _ in range(_MOST_PER_POLL):
                if not (kind := link.getNextData()):
                    break
                if kind == SAMPLE_TYPE and (sample := link.getFloatData()):
                    samples.append(self._row(sample))
        except RuntimeError:
            self.lost = True
            return samples, zero_s
        if samples:
            self.lost, self._heard_s = False, now_s
        elif now_s - self._heard_s > _LOST_S:
            self.lost = True
        return samples, zero_s

    def _row(self, sample: Any) -> Sample:
        row: Sample = [sample.getTime()]
        for side in self._eyes:
            eye = sample.getLeftEye() if side == "left" else sample.getRightEye()
            (x, y), pupil = (eye.getGaze(), eye.getPupilSize()) if eye else ((0.0, 0.0), 0.0)
            valid = pupil > 0 and x != MISSING_DATA and y != MISSING_DATA
            row += (x, y, pupil) if valid else (None, None, None)
        return row

    def message(self, word: str, text: object = "") -> None:
        """Write a line to the data file. `word` leads, so `text` cannot pass for an offset or a command."""
        if self.lost:
            return
        line = f"{word} {text}".strip().encode("unicode_escape").decode()
        try:
            self._link.sendMessage(line[:_MESSAGE_CHARACTERS])
        except RuntimeError:
            self.lost = True

    def watch(self, records: list[Record]) -> None:
        """Mark this frame's events in the data file."""
        for record in records:
            kind = record["kind"]
            if is_onset(record):
                self.message("ONSET", f"{record['track']} {record['trial']} {record['trial_type']}")
            elif kind == "trial_end":
                self.message("OFFSET", f"{record['track']} {record['trial']}")
            elif kind in ("pulse", "button"):
                age_ms = (self._clock.now() - record["t"]) * 1000
                self.message(kind.upper(), f"{record.get('button', '')} age_ms={age_ms:.1f}".strip())

    def fetch(self, path: Path, name: str | None = None) -> None:
        """Stop recording, and copy this run's data file to `path`, or the host's file of that `name`."""
        link, name = self._link, name or self.edf_name
        try:
            link.stopRecording()
            link.setOfflineMode()
            link.closeDataFile()
            with replacing(path) as draft:
                size = link.receiveDataFile(name, str(draft.resolve()))
                if size <= 0 or not draft.is_file() or draft.stat().st_size != size:
                    raise RuntimeError("it did not arrive whole")
        except (RuntimeError, OSError) as error:
            raise StriateError(
                f"The EyeLink's file was not fetched: {error}. It is on the host as {name}; "
                f"try striate fetch, or copy it to {path}."
            ) from error

    def close(self) -> None:
        with suppress(RuntimeError):  # a lost link cannot be closed
            self._link.setOfflineMode()
            self._link.closeDataFile()
        with suppress(RuntimeError):
            self._link.close()
