import shutil

import pytest
from matplotlib.figure import Figure

from striate.analysis.betas import read_betas
from striate.analysis.glm import fit_glm
from striate.analysis.simulate import simulate
from striate.cli.new_study import init_study
from striate.presentation.run import run_protocol
from striate.protocols.study import Study
from support.datasets import make_dataset

SHORT = """
extends = "occlusion-block"
[blocks]
n_sequences = 2
[mapping]
n_sequences = 2
"""


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are made but not rendered, which takes half of an analysis's time."""
    monkeypatch.setattr(Figure, "savefig", lambda figure, path, **options: path.write_bytes(b"figure"))


@pytest.fixture
def dataset(tmp_path):
    return make_dataset(tmp_path / "bids")


@pytest.fixture
def fit(tmp_path):
    """Fit the task `see` of a dataset, and read the betas back."""

    def fit_and_read(data, **options):
        (result,) = fit_glm(data.root, "see", tmp_path / "out", **{"latency_s": 0} | options)
        return read_betas(result.betas)

    return fit_and_read


@pytest.fixture(scope="session")
def simulated_once(tmp_path_factory):
    study = init_study(tmp_path_factory.mktemp("simulated") / "study")
    (study.protocols / "short.toml").write_text(SHORT)
    study.settings_file.write_text(
        '[analysis]\npermutations = 99\nclassifiers = ["lda"]\n[decoding]\nsizes = [10, 30]\nn_subsets = 4\n'
    )
    for _ in range(3):
        run_protocol("short", study.root, "01", emulate=True, headless=True, tell=len)
    simulate(study.root, context_psc=0.6)
    return study.root


@pytest.fixture
def simulated(simulated_once, tmp_path):
    """A study with three emulated runs of 312 s and their simulated BOLD, which a test may change."""
    return Study(shutil.copytree(simulated_once, tmp_path / "study"))
