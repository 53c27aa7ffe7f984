"""Simulated occlusion studies of six participants, from headless runs to the group's tables.

The first scenario has default settings and is timed. To save time the others have only the main results,
with fewer permutations.

OPENBLAS_NUM_THREADS=1 python benchmarks/occlusion_study.py [--out DIR] [--method ols] [SCENARIO ...]
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import measure
import pandas as pd

from striate.analysis.betas import read_betas
from striate.analysis.context.group import group_context
from striate.analysis.context.measure import measure_context
from striate.analysis.context.participant import analyse_context
from striate.analysis.context.results import context_file
from striate.analysis.contrasts import TARGET_MINUS_SURROUND
from striate.analysis.glm import fit_glm
from striate.analysis.patch import select_patch
from striate.analysis.simulate import simulate
from striate.analysis.volumes import read_volume
from striate.cli.new_study import init_study
from striate.presentation.run import run_protocol
from striate.protocols.files import write_json
from striate.protocols.study import Study, StudySettings

SCENARIOS = {
    "block-context": {},
    "block-null": {"context_psc": 0, "response_psc": 6},
    "block-spill": {"context_psc": 0, "response_psc": 6, "spill": 0.3},
    "event-context": {},
    "event-null": {"context_psc": 0, "response_psc": 6},
}
SUBS = [f"{number:02d}" for number in range(1, 7)]
BRIEF = StudySettings(analysis={"permutations": 199}, decoding={"sizes": [70], "svm_permutations": 9})


def fit_participant(folder, scenario, method, sub):
    """Each participant has a study of their own, so that several can be simulated at once."""
    design = scenario.split("-")[0]
    if not (root := folder / "studies" / design / sub).exists():
        init_study(root)
        for protocol in [f"occlusion-{design}"] * 4 + ["occlusion-mapping"] * (design == "event"):
            run_protocol(protocol, root, sub, emulate=True, headless=True, track=False, tell=len)
    simulate(root, **SCENARIOS[scenario])
    (scenes,) = (mapping,) = fit_glm(root, f"occlusion{design}", root / "fits", method=method)
    if design == "event":
        (mapping,) = fit_glm(root, "occlusionmapping", root / "fits", method=method)
    v1, v2 = (read_volume(Study(root).region_mask(sub, area)) > 0 for area in ("V1", "V2"))
    target, surround, contrast = (
        read_volume(mapping.maps[name]) for name in ("target", "surround", TARGET_MINUS_SURROUND)
    )
    patch = select_patch(v1 | v2, target, surround, contrast, mapping.dof[TARGET_MINUS_SURROUND]).selected
    if scenario != "block-context":
        maps = {"target": target, "surround": surround}
        found = measure_context(read_betas(scenes.betas), scenes.betas, {"V1+V2": patch}, maps, BRIEF)
        write_json(context_file(folder / scenario, f"sub-{sub}"), found.model_dump())
        return None
    return Study(root), scenes.betas, {"V1+V2": patch, "V1": patch & v1, "V2": patch & v2}, target, surround


def study(folder, scenario, method, processes):
    out = folder / scenario
    print(f"\n{scenario}, fitted by {method}: {SCENARIOS[scenario] or 'defaults'}", flush=True)
    fits = list(processes.map(partial(fit_participant, folder, scenario, method), SUBS))
    for sub, fit in zip(SUBS, fits, strict=True):
        if fit:
            print(f"sub-{sub}", measure.call(analyse_context, *fit, out, f"sub-{sub}")[1], flush=True)
    any_study = Study(folder / "studies" / scenario.split("-")[0] / SUBS[0])
    for table in group_context(any_study, [(out, f"sub-{sub}") for sub in SUBS], out, "group").tables:
        print(pd.DataFrame(table.rows, columns=table.columns).to_string(index=False), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", choices=list(SCENARIOS))
    parser.add_argument("--method", default="ols", choices=["ols", "bayes"])
    parser.add_argument("--out", type=Path, help="Keep the studies, tables and figures here.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as spare, ProcessPoolExecutor(2) as processes:
        for scenario in given.scenarios or SCENARIOS:
            study(given.out or Path(spare), scenario, given.method, processes)


if __name__ == "__main__":
    main()
