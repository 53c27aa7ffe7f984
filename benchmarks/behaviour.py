"""Beta and perceptual distances from emulated participants' logs, at the paper's size and ten times that.

Run: python benchmarks/behaviour.py [SEEDS]

110 participants do 8,687 trials of each task, over 34 classes, 3 layers and 4 grids, in headless runs.
For coverage, the same participant model answers those trials again under each of SEEDS seeds.
"""

import json
import shutil
import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from measure import STRIATE, call, command
from PIL import Image

from striate.analysis.behaviour.blocks import read_choices
from striate.analysis.behaviour.distances import CELL, fit_distances
from striate.analysis.behaviour.features import read_features
from striate.analysis.behaviour.observer import oddity_observer
from striate.presentation.emulated_perception import judge, write_planted_features
from striate.presentation.run import run_protocol
from striate.protocols.study import Study

N_CLASSES, N_SUBS, N_TRIALS = 34, 110, 8687
TASKS = ("oddity", "dissimilarity")
RIG = "[screen]\nsize_px = [128, 96]\nrefresh_hz = 24\n"
PROTOCOL = """extends = "{task}"
[images]
classes = []
[trials]
n_trials = {n_trials}
fixation_s = 0.05
gap_s = 0.05
feedback_s = 0.0
"""


def make_study(root):
    study = Study(root)
    study.protocols.mkdir(parents=True)
    (folder := study.stimuli / "synths").mkdir(parents=True)
    study.settings_file.write_text("")
    study.rig_file.write_text(RIG)
    rows = []
    for name in (f"class{number:02d}" for number in range(N_CLASSES)):
        rows.append((f"{name}.png", name, "n/a", "n/a", "natural"))
        for layer, side, sample in product(("pool1", "pool2", "pool4"), range(1, 5), range(4)):
            rows.append((f"{name}_{layer}_{side}_{sample}.png", name, layer, f"{side}x{side}", "synth"))
    for number, row in enumerate(rows):
        Image.new("RGB", (8, 8), (*divmod(number, 256), 0)).save(folder / row[0])
    table = pd.DataFrame(rows, columns=["file", *CELL, "set"])
    table.to_csv(folder / "images.tsv", sep="\t", index=False)
    return study


def rehearse(root, task):
    study = Study(root)
    for number, share in enumerate(np.array_split(range(N_TRIALS), N_SUBS)):
        (study.protocols / f"{task}.toml").write_text(PROTOCOL.format(task=task, n_trials=len(share)))
        run_protocol(task, root, f"{number:03d}", emulate=True, headless=True, track=False, tell=len)


def multiplied(study, root, times):
    """A study with each participant's logs under `times` labels."""
    shutil.copytree(study.root / "code", root / "code")
    for path, copy in product(list(study.root.glob("sub-*/beh/*_events.*")), range(times)):
        target = root / path.relative_to(study.root).as_posix().replace("sub-", f"sub-{copy}")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.hardlink_to(path)
    return Study(root)


def answered_again(choices, emulation, rng):
    trials = choices.trials
    unused = ["odd_place"] if choices.design == "dissimilarity" else ["file_4"]
    rows = trials.drop(columns=["odd_category", *unused]).to_dict("records")
    buttons = np.array([judge(row, emulation, rng)[0] for row in rows])
    return replace(choices, trials=trials.assign(response=buttons * trials.answered))


def true_distances(pairs, features, emulation):
    """Each pair's and each gap's, in sigma, with synths at a mean of 0."""
    apart = [1 - features[a] @ features[b] for a, b in zip(pairs.file_a, pairs.file_b, strict=True)]
    pairs = pairs.assign(truth=np.array(apart) / emulation.pair_noise)
    means = pairs.pivot_table("truth", CELL, "kind")
    truth = pairs.truth - pairs.join(means, on=CELL)["synth-synth"]
    gaps = means["natural-synth"] - means["synth-synth"]
    return {"pairs": truth, "class_gaps": gaps, "mean_gaps": gaps.groupby(CELL[1:]).mean()}


def scores(found, truth):
    gaps = dict(list(found.gaps.groupby("by")))
    parts = {
        ("pairs", "distance"): found.pairs,
        ("pairs", "pooled"): found.pairs,
        ("class_gaps", "gap"): gaps["class+layer+grid"],
        ("class_gaps", "pooled"): gaps["class+layer+grid"],
        ("mean_gaps", "gap"): gaps["layer+grid"],
    }
    result = {}
    for (name, column), rows in parts.items():
        value, low, high = rows.filter(regex=f"^{column}").to_numpy().T
        true = truth[name].to_numpy()
        result[f"{name} {column}"] = {
            "covered": np.mean((low <= true) & (true <= high)),
            "r": np.corrcoef(value, true)[0, 1],
            "bias": np.mean(value - true),
            "rms_error": np.sqrt(np.mean((value - true) ** 2)),
            "half_interval": np.mean(high - low) / 2,
        }
    return pd.DataFrame(result)


def report(name, values):
    print(name, json.dumps(values, default=float), flush=True)


def timed(size, study, planted, out):
    """From the logs and the features file to the estimates; then the commands, which also draw."""
    subs = sorted(path.name.removeprefix("sub-") for path in study.root.glob("sub-*"))
    (features,), loading = call(lambda: read_features(planted).values())
    oddity, reading = call(read_choices, study, "oddity", subs)
    observer, fitting = call(oddity_observer, oddity, features)
    report(f"{size} beta", {"n": len(oddity.trials), "features": loading, "logs": reading, "fit": fitting})
    pairs, reading = call(read_choices, study, "dissimilarity", subs)
    found, fitting = call(fit_distances, pairs)
    report(f"{size} distances", {"n": len(pairs.trials), "logs": reading, "fit": fitting})
    for name, *options in (
        ("behaviour", "--task", "oddity"),
        ("observer", "--task", "oddity", "--features", planted),
        ("perceptual-distances",),
    ):
        report(f"{size} striate {name}", command(STRIATE, name, study.root, *options, "--out", out))
    return features, oddity, observer, pairs, found


def measure(study, scratch, n_seeds):
    emulation, planted = study.rig.emulation, scratch / "planted.npz"
    write_planted_features(study.root, planted)
    features, oddity, observer, pairs, found = timed("1x", study, planted, scratch / "out")
    truth = true_distances(found.pairs, features, emulation)
    report("beta from the logs", {"truth": emulation.oddity_beta, **vars(observer.beta)})
    report("distances from the logs", scores(found, truth).round(3).to_dict())
    timed("10x", multiplied(study, scratch / "tenfold", 10), planted, scratch / "out10")
    betas, distances = [], []
    for rng in map(np.random.default_rng, range(n_seeds)):
        betas.append(oddity_observer(answered_again(oddity, emulation, rng), features).betas)
        distances.append(scores(fit_distances(answered_again(pairs, emulation, rng)), truth))
    betas = pd.concat(betas)
    covered = (betas.beta_low <= emulation.oddity_beta) & (emulation.oddity_beta <= betas.beta_high)
    for name, own in (
        ("group", betas.participant == "all"),
        ("each participant", betas.participant != "all"),
    ):
        values = {"n": own.sum(), "covered": covered[own].mean(), "median": betas.beta[own].median()}
        report(f"beta over {n_seeds} seeds, {name}", values | {"sd": betas.beta[own].std()})
    report(f"distances over {n_seeds} seeds", (sum(distances) / n_seeds).round(3).to_dict())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        made = make_study(Path(scratch) / "study")
        for task in TASKS:
            rehearse(made.root, task)
        measure(made, Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 40)
