"""EyeLink's binary format, turned into its text format by SR Research's library, which eyelinkio ships.

eyelinkio's own reader closes up the pauses between recordings, which would shift everything after a
recalibration, so only its binding is used. The library prints, and can crash on a damaged file, so it
runs in a process of its own.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from striate.protocols.errors import StriateError

_SAMPLE, _MESSAGE, _RECORDING = 200, 24, 30
_EVENTS = {4: "EBLINK", 6: "ESACC", 8: "EFIX"}
_EYES = {1: "LEFT", 2: "RIGHT", 3: "LEFT RIGHT"}
_CHECK_AND_MEND = 2


def edf_as_asc(path: Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "converted.asc")
        done = subprocess.run([sys.executable, "-P", "-m", __name__, path, text], capture_output=True)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "the library stopped"
            raise StriateError(
                f"{path} cannot be read as an EDF file ({reason}). Copy it from the tracker again, or "
                "convert it with SR Research's edf2asc and give the .asc file."
            )
        return text.read_bytes()


def _lines(path: str) -> Iterator[str]:
    from eyelinkio.edf import _edf2py as api

    fault = ctypes.c_int()
    file = api.edf_open_file(os.fsencode(path), _CHECK_AND_MEND, 1, 1, ctypes.byref(fault))
    if fault.value or not file:
        sys.exit("it is damaged or of another kind")
    eyes: list[int] = []
    step_ms, resolution = 1.0, ""
    while kind := api.edf_get_next_data(file):
        item = api.edf_get_float_data(file).contents
        if kind == _SAMPLE:
            sample = item.fs
            yield f"{sample.time}" + "".join(
                [f"\t{sample.gx[eye]:.1f}\t{sample.gy[eye]:.1f}\t{sample.pa[eye]:.0f}" for eye in eyes]
            )
        elif kind == _MESSAGE:
            stored = item.fe.message.contents
            text = ctypes.string_at(ctypes.addressof(stored) + type(stored).c.offset, max(stored.len, 0))
            yield f"MSG {item.fe.sttime} " + " ".join(text.rstrip(b"\0").decode(errors="replace").split())
        elif kind in _EVENTS:
            event = item.fe
            length_ms = event.entime - event.sttime + step_ms
            yield f"{_EVENTS[kind]} {'LR'[event.eye]} {event.sttime} {event.entime} {length_ms}"
            if _EVENTS[kind] == "EFIX":
                resolution = f"RES {event.supd_x} {event.supd_y}"
        elif kind == _RECORDING and item.rec.state:
            block = item.rec
            eyes, step_ms = [eye for eye in (0, 1) if block.eye >> eye & 1], 1000 / block.sample_rate
            yield f"START {block.time} {_EYES[block.eye]}\nSAMPLES GAZE RATE {block.sample_rate}"
        elif kind == _RECORDING:
            yield f"END {item.rec.time} {resolution}"


if __name__ == "__main__":
    with Path(sys.argv[2]).open("w", encoding="utf-8") as converted:
        converted.writelines(f"{line}\n" for line in _lines(sys.argv[1]))
