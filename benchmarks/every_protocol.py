"""The start of each built-in protocol in a real window under Xvfb, with the devices of frame_loop.py.

    python benchmarks/every_protocol.py [PROTOCOL...] [--seconds 45] [--screen 1024 768] [--no-tracker]

fLoc draws on 1,584 JPEG files of 1024 px. The image cache is warm. "Ready" is the time from starting the
process until it waits for the scanner, and "late" counts the images read or uploaded after the first frame.
"""

import argparse
import json
import resource
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import psutil
from frame_loop import HEADING, TRACKER, row, striate_loop
from PIL import Image
from scanner_room import scanner_room

from striate.presentation import loop, textures
from striate.protocols.protocol import BUILTIN
from striate.synthesis.samples import SAMPLES, photograph


def write_floc(study) -> None:
    rng, photos = np.random.default_rng(0), [photograph(name).convert("L") for name in SAMPLES]
    parts = [part for own in study.protocol("floc").categories.values() for part in own]
    for part, number in product(parts, range(1, 145)):
        (folder := study.stimuli / "floc" / part).mkdir(parents=True, exist_ok=True)
        left, top = rng.uniform(0, 40, 2)
        image = photos[number % len(photos)].resize((1024, 1024), box=(left, top, left + 256, top + 256))
        image.save(folder / f"{part}-{number}.jpg")


def present(protocol: str, study: Path, track: bool) -> dict:
    loads_s, ready_s, invitation = [], [], loop._invitation

    def noting(function):
        return lambda *arguments, **options: (
            loads_s.append(time.perf_counter()) or function(*arguments, **options)
        )

    Image.open, np.load, textures.Textures.load = map(noting, (Image.open, np.load, textures.Textures.load))
    began_s = psutil.Process().create_time()
    loop._invitation = lambda plan: ready_s.append(time.time() - began_s) or invitation(plan)
    frames = striate_loop(study, protocol, track, "aborted")
    assert loads_s
    return {
        "frames": frames,
        "ready_s": ready_s[0],
        "late": sum(frames[0][0] <= time_s <= frames[-1][1] for time_s in loads_s),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("protocols", nargs="*", default=sorted(path.stem for path in BUILTIN.glob("*.toml")))
    parser.add_argument("--seconds", type=int, default=45)
    parser.add_argument("--screen", type=int, nargs=2, default=[1024, 768])
    parser.add_argument("--no-tracker", action="store_true")
    parser.add_argument("--present", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.present:
        print(json.dumps(present(options.present[0], Path(options.present[1]), not options.no_tracker)))
        return

    signals = [(0.5 + i, "key", "5") for i in range(options.seconds)]
    signals += [(0.8 + 1.5 * i, "byte", "1") for i in range(int(options.seconds / 1.5))]
    signals += [(options.seconds + after_s, "key", "Escape") for after_s in (0.0, 0.1)]
    width, height = options.screen
    rig = f"{TRACKER}\nscreen.size_px = {options.screen}\nscreen.size_cm = [{30 * width / height}, 30.0]"
    print(f"{HEADING}  ready, s  late  peak, MB")
    with scanner_room("", "buttons", rig) as room:
        if any(name.startswith("floc") for name in options.protocols):
            write_floc(room.study)
        for name in options.protocols:
            room.striate("prepare", name)
            output, _ = room.drive([__file__, *sys.argv[1:], "--present", name, room.study.root], signals)
            found = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
            totals = f"{found['ready_s']:9.1f} {found['late']:5d} {found['peak_mb']:9d}"
            print(row(name, [np.array(found["frames"])]), totals, flush=True)


if __name__ == "__main__":
    main()
