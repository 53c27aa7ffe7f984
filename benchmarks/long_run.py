"""Memory over an hour of trials, drawn in a small real window on a virtual clock, with a 1000 Hz tracker.

xvfb-run python benchmarks/long_run.py
"""

import tempfile
from pathlib import Path

import psutil

from striate.cli.new_study import init_study
from striate.presentation import devices, window
from striate.presentation.clock import VirtualClock
from striate.presentation.run import run_protocol

PROTOCOLS = {
    "oddity": "trials.n_trials = 2000",
    "natural-vs-synth": "trials = {n_slots = 900, n_blanks = 100}",
}
RIG = 'spare_folder = "../spare"\nscreen = {size_px = [160, 120], vsync = false}\nemulation.gaze_hz = 1000\n'


def main() -> None:
    show, process, sizes_mb = window.Window.show, psutil.Process(), {}

    def weighing_show(self, scene):
        flip_s = show(self, scene)
        if (minute := int(flip_s / 60)) not in sizes_mb:
            sizes_mb[minute] = round(process.memory_info().rss / 1e6, 1)
        return flip_s

    devices.RealClock, window.Window.show = VirtualClock, weighing_show
    with tempfile.TemporaryDirectory() as folder:
        study = init_study(Path(folder, "study"))
        study.rig_file.write_text(RIG)
        for name, changes in PROTOCOLS.items():
            (study.protocols / f"long-{name}.toml").write_text(f'extends = "{name}"\n{changes}')
            sizes_mb.clear()
            result = run_protocol(f"long-{name}", study.root, "01", emulate=True, tell=lambda message: None)
            assert result.log.complete
            print(
                name,
                "MB by minute:",
                {m: mb for m, mb in sizes_mb.items() if m % 10 == 0 or m == 1},
                flush=True,
            )


if __name__ == "__main__":
    main()
