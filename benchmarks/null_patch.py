"""Do occluded scenes decode at chance when nothing is planted under the occluder?

Each simulated participant goes the whole way: four headless runs, BOLD, the GLM, the patch, decoding.

python benchmarks/null_patch.py [--participants 100] [--response 6] [--noise 1] [--context 0]
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from striate.analysis.analyze import analyze
from striate.analysis.simulate import simulate
from striate.cli.new_study import init_study
from striate.presentation.run import run_protocol


def participant(sub, planted):
    with tempfile.TemporaryDirectory() as folder:
        study = init_study(Path(folder) / "study").root
        (study / "code" / "study.toml").write_text("[analysis]\npermutations = 199\n")
        for _ in range(4):
            run_protocol("occlusion-block", study, sub, emulate=True, headless=True, track=False, tell=len)
        simulate(study, **planted)
        (summary,) = analyze(study).summaries
    for report in summary.decoding["V1+V2"]:
        for trials, result in report.sets.items():
            yield trials, report.options.classifier, result.accuracy, result.p <= 0.05, result.n_units


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--participants", type=int, default=100)
    parser.add_argument("--response", dest="response_psc", type=float, default=6.0)
    parser.add_argument("--noise", dest="noise_psc", type=float, default=1.0)
    parser.add_argument("--context", dest="context_psc", type=float, default=0.0)
    planted = vars(parser.parse_args())
    rows = [row for i in range(planted.pop("participants")) for row in participant(f"{i:03d}", planted)]
    table = pd.DataFrame(rows, columns=["trials", "classifier", "accuracy", "significant", "voxels"])
    summary = table.groupby(["trials", "classifier"]).agg(
        n=("accuracy", "size"),
        accuracy=("accuracy", "mean"),
        standard_error=("accuracy", "sem"),
        significant=("significant", "sum"),
        voxels=("voxels", "mean"),
    )
    print(planted, summary.round(4).to_string(), "Chance is 0.3333.", sep="\n")


if __name__ == "__main__":
    main()
