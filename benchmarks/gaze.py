"""Reading an hour of gaze at 1000 Hz, beside MNE if it is installed. Run: python benchmarks/gaze.py [MINUTES]

The two are compared on a tenth of that length, to keep this short.
"""

import importlib.util
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import STRIATE, call, command

from striate.analysis.gaze.formats import read_gaze

HEADER = """** DATE: Mon Jan  1 12:00:00 2024
MSG\t999999 RECCFG CR 1000 2 1 R
MSG\t999999 GAZE_COORDS 0.00 0.00 1023.00 767.00
START\t1000000 \tRIGHT\tSAMPLES\tEVENTS
PUPIL\tAREA
EVENTS\tGAZE\tRIGHT\tRATE\t1000.00\tTRACKING\tCR\tFILTER\t2
SAMPLES\tGAZE\tRIGHT\tRATE\t1000.00\tTRACKING\tCR\tFILTER\t2
"""


def write_asc(path, seconds):
    """Fixation, with a message and a fixation event each second and a blink every fifth."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write(HEADER)
        for second in range(seconds):
            start = 1_000_000 + 1000 * second
            rows = [
                f"\t{x:7.1f}\t{y:7.1f}\t 1138.0\t...\n"
                for x, y in rng.normal((512, 384), 4, (1000, 2)).tolist()
            ]
            if second % 5 == 4:
                rows[800:950] = ["\t   .\t   .\t    0.0\t...\n"] * 150
            file.write(f"MSG\t{start} PULSE\n" + "".join(f"{start + i}{row}" for i, row in enumerate(rows)))
            file.write(f"EFIX R   {start}\t{start + 799}\t800\t  512.0\t  384.0\t   1138\n")
        file.write(f"END\t{start + 1000} \tSAMPLES\tEVENTS\tRES\t  35.18\t  35.14\n")


def main(minutes):
    with tempfile.TemporaryDirectory() as folder:
        whole, tenth = Path(folder, "whole.asc"), Path(folder, "tenth.asc")
        write_asc(whole, minutes * 60)
        write_asc(tenth, minutes * 6)
        print("striate gaze, start to figure:", command(STRIATE, "gaze", whole, "--out", Path(folder, "out")))
        print(f"Reading {minutes} minutes ({whole.stat().st_size / 1e6:.0f} MB):", call(read_gaze, whole)[1])
        ours, own = call(read_gaze, tenth)
        print(f"Reading {minutes / 10:g} minutes:", own)
        if importlib.util.find_spec("mne"):
            from mne import __version__
            from mne.io import read_raw_eyelink

            raw, other = call(read_raw_eyelink, tenth, verbose="error")
            same = np.allclose(raw.get_data()[:2].T, ours.xy[:, 0], equal_nan=True)
            print(
                f"MNE {__version__}: {other}, {other['cpu_s'] / own['cpu_s']:.1f}x; the same samples: {same}"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 60)
