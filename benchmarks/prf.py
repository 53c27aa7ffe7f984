"""Receptive-field fits: error and speed beside peers, and the command at scale.

A peer runs if the path of a Python that can import it is given. Set OPENBLAS_NUM_THREADS=1.

python benchmarks/prf.py [prfpy=PYTHON] [pyprf=PYTHON] [UNITSxRUNS ...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import measure
import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import receptive_fields as rf

SQUARE = (rf.EXTENT_DEG, rf.EXTENT_DEG)
N_UNITS = {"striate": 20_000, "pyprf": 2_000, "prfpy": 200}
SCENARIOS = {"usual HRF": {}, "varied HRFs": {"delay_sd_s": 1.0, "widening": 0.1}}


def make_images(folder, n_units, n_runs):
    """The mask fills a third of the image, and a fifth of it responds."""
    from striate.analysis.volumes import Grid, write_image

    rng, side = np.random.default_rng(n_units), int((3 * n_units) ** (1 / 3)) + 1
    grid, inside = Grid((side,) * 3, np.diag([2.0, 2, 2, 1])), np.arange(side**3) < n_units
    write_image(folder / "mask.nii.gz", grid, inside.reshape(grid.shape))
    kinds = rf.plant(rng, 2000, **SCENARIOS["varied HRFs"])
    which = rng.integers(len(kinds), size=n_units // 5)
    kinds.iloc[which].to_csv(folder / "truth.csv")
    for run in range(n_runs):
        np.save(folder / f"bars{run}.npy", (apertures := rf.bars(rng)).astype(bool))
        change = rf.noise(rng, (len(apertures), n_units))
        change[:, : len(which)] += 4 * rf.signal(kinds, apertures)[:, which]
        image = np.zeros((side**3, len(apertures)), np.int16)
        image[inside] = 1000 + 10 * change.T
        write_image(folder / f"run{run}.nii.gz", grid, image.reshape(*grid.shape, -1), 1.0)


def at_scale(size):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        measure.command(sys.executable, __file__, "--make", folder, *size.split("x"))
        options = ["--extent-deg", *SQUARE, "--mask", folder / "mask.nii.gz", "--out", folder / "out"]
        images, apertures = (sorted(folder.glob(pattern)) for pattern in ("run*", "bars*"))
        cost = measure.command(measure.STRIATE, "prf", *images, "--apertures", *apertures, *options)
        truth, found = pd.read_csv(folder / "truth.csv"), pd.read_csv(folder / "out" / "prf.tsv", sep="\t")
        errors_deg = np.round(rf.errors(found[: len(truth)], truth), 3)
        print(size, "command", cost, "errors of centre and sigma", errors_deg, flush=True)


def beside(peers):
    from striate.analysis.prf.prf import fit_fields

    for scenario, planted in SCENARIOS.items():
        rng = np.random.default_rng(2027)
        truth, apertures = rf.plant(rng, N_UNITS["striate"], **planted), rf.bars(rng)
        bold = 4 * rf.signal(truth, apertures) + rf.noise(rng, (len(apertures), len(truth)), 0.5)
        fit_fields([bold[:, :10]], [apertures], SQUARE, 1.0)  # loads the compiled code
        for n_units in sorted({N_UNITS[name] for name in ("striate", *peers)}):
            found, cost = measure.call(fit_fields, [bold[:, :n_units]], [apertures], SQUARE, 1.0)
            report(scenario, "striate", found, truth[:n_units], cost["cpu_s"])
        for name, python in peers.items():
            with tempfile.TemporaryDirectory() as folder:
                given, taken = Path(folder, "in.npz"), Path(folder, "out.npz")
                np.savez(
                    given, bold=bold[:, : N_UNITS[name]], apertures=apertures, extent_deg=SQUARE[0], tr_s=1.0
                )
                script = Path(__file__).with_name("prf_peers.py")
                subprocess.run([python, script, name, given, taken], check=True, capture_output=True)
                found = dict(np.load(taken))
            report(scenario, name, found, truth[: N_UNITS[name]], float(found["cpu_s"]))
            print(f"    of which {float(found['setup_cpu_s']):.1f} CPU s do not grow with the units")


def report(scenario, name, found, truth, cpu_s):
    centre, sigma = rf.errors(found, truth)
    print(
        f"{scenario}, {name}, {len(truth):,} units: {cpu_s:.2f} CPU s, {len(truth) / cpu_s:,.1f} a second; "
        f"median errors: centre {centre:.3f} deg, sigma {sigma:.3f} deg",
        flush=True,
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--make", folder, n_units, n_runs]:
            make_images(Path(folder), int(n_units), int(n_runs))
        case words:
            # Commands go first: a child's peak memory starts from its parent's.
            for size in [word for word in words if "=" not in word] or ["10000x4", "100000x1", "100000x4"]:
                at_scale(size)
            beside(dict(word.split("=", 1) for word in words if "=" in word))
