"""The study folder: its settings, and where each run's files lie."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import Field

from striate.protocols.analyses.anatomy import AnatomySettings
from striate.protocols.analyses.behaviour import BehaviourSettings
from striate.protocols.analyses.decoding import DecodingSettings
from striate.protocols.analyses.encoding import EncodingSettings
from striate.protocols.analyses.gaze import GazeSettings
from striate.protocols.analyses.geometry import GeometrySettings
from striate.protocols.analyses.prf import PrfSettings
from striate.protocols.analyses.regions import RegionSettings
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, check_format
from striate.protocols.loading import load_protocol
from striate.protocols.protocol import Protocol
from striate.protocols.rig import Rig
from striate.protocols.settings import Settings, read_toml, validate

MAX_RUN = 999
MAX_PERMUTATIONS = 100_000
Classifier = Literal["lda", "svm"]
Method = Literal["bayes", "ols", "glmdenoise"]
Shrink = Literal["auto", "always", "never"]
_STEM = re.compile(r"sub-([A-Za-z0-9]+)(?:_ses-([A-Za-z0-9]+))?_task-([A-Za-z0-9]+)_run-([0-9]+)")
_ATTEMPT = re.compile(_STEM.pattern + r"_attempt-(?P<attempt>[0-9]+)")


class Analysis(Settings):
    preprocess: bool = True
    """Whether to correct slice timing, motion and distortion. Make it false if your images are corrected."""
    derivatives: str | None = Field(None, examples=["derivatives/fmriprep"])
    """A folder of prepared images, from the study's own. They are used in place of the raw ones."""
    space: str | None = Field(None, examples=["T1w"])
    """Which version of the prepared images, if there are several."""
    confounds: tuple[str, ...] | None = Field(None, examples=[["trans_?", "rot_?", "a_comp_cor_0[0-4]"]])
    """Columns of the confounds files, or ["none"]. Left out: motion and unsteady volumes."""
    smooth_mm: float | None = Field(None, ge=0, le=30, examples=[4.0])
    """The full width at half maximum by which to smooth. Left out, nothing is smoothed."""
    method: Method | None = Field(None, examples=["bayes"])
    """How betas are fitted: "bayes", "ols" or "glmdenoise". Left out: "ols" for occluded scenes, in whose
    other fits neighbouring trials lift accuracy above chance, and "bayes" for the rest."""
    shrink: Shrink = "auto"
    """For bayes: "always", "never", or "auto", which shrinks unless the order of trials follows a rule."""
    denoise: bool = True
    """Whether bayes and glmdenoise remove noise that many voxels share."""
    contrasts: tuple[str, ...] = ()
    """Each begins with its task, as in "floc: faces = adult + child - car - house"."""
    classifiers: tuple[Classifier, ...] = Field(("lda", "svm"), min_length=1)
    """Classifiers to run: "lda" (shrunk) and "svm" (linear)."""
    permutations: int = Field(1000, ge=0, le=MAX_PERMUTATIONS)
    """Label permutations behind each p value."""
    latency_s: float | None = Field(None, ge=-30, le=30, examples=[0.0])
    """Seconds to add to every onset. Left out, the lag is estimated from the data."""
    skip_runs: tuple[str, ...] = ()
    """Runs to leave out, such as "sub-01_task-occlusionblock_run-02"."""


class StudySettings(Settings):
    format_version: int = FORMAT_VERSION
    """Leave this as it is."""
    seed: int = 0
    """With the participant, visit and run, this fixes every trial order."""
    visit: tuple[str, ...] = ("occlusion-block", "retinotopy")
    """The protocols that striate session walks through. "floc:2" is two runs in place of the protocol's
    n_runs, and "floc:practice" is a practice run."""
    analysis: Analysis = Analysis()
    prf: PrfSettings = PrfSettings()
    encoding: EncodingSettings = EncodingSettings()
    decoding: DecodingSettings = DecodingSettings()
    geometry: GeometrySettings = GeometrySettings()
    behaviour: BehaviourSettings = BehaviourSettings()
    gaze: GazeSettings = GazeSettings()
    anatomy: AnatomySettings = AnatomySettings()
    regions: RegionSettings = RegionSettings()


def label(entity: str, text: str) -> str:
    """A BIDS label as typed, with or without its `sub-` or `ses-`."""
    if not re.fullmatch(r"[A-Za-z0-9]{1,40}", bare := text.removeprefix(f"{entity}-")):
        raise StriateError(f"--{entity} is {text!r}. Use up to 40 letters and digits, such as 01.")
    return bare


@dataclass(frozen=True)
class Run:
    """The name of one run, which may be attempted more than once."""

    sub: str
    ses: str | None
    task: str
    number: int

    @classmethod
    def parse(cls, name: str) -> "Run":
        """The run that a file name, or the start of one, belongs to."""
        if not (match := _STEM.match(name)):
            raise StriateError(
                f"{name!r} does not name a run. Write it like sub-01_task-occlusionblock_run-01."
            )
        return cls(match[1], match[2], match[3], int(match[4]))

    @property
    def folder(self) -> Path:
        return Path(f"sub-{self.sub}", f"ses-{self.ses}" if self.ses else "")

    @property
    def stem(self) -> str:
        return "_".join([*self.folder.parts, f"task-{self.task}", f"run-{self.number:02d}"])


@dataclass(frozen=True)
class Attempt:
    """One try at a run. Its folder in sourcedata holds the journal and everything derived from it."""

    run: Run
    number: int
    folder: Path

    @property
    def journal(self) -> Path:
        return self.folder / "journal.jsonl"

    @property
    def rescued_journal(self) -> Path:
        """The spare copy, kept only if it holds records that `journal` lacks."""
        return self.folder / "journal-spare.jsonl"

    @property
    def sidecar(self) -> Path:
        return self.folder / "events.json"

    @property
    def requests(self) -> Path:
        """Where the console leaves a word for the run: abort, calibrate or start."""
        return self.folder / "requests.txt"

    def tracker_file(self, emulated: bool) -> Path:
        return self.folder / ("tracker-emulated.txt" if emulated else "tracker.edf")

    @property
    def best_journal(self) -> Path:
        return self.rescued_journal if self.rescued_journal.exists() else self.journal


class Study:
    """A BIDS dataset that `striate init` made."""

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root)
        self.settings_file = self.root / "code" / "study.toml"
        self.rig_file = self.root / "code" / "rig.toml"
        self.protocols = self.root / "code" / "protocols"
        self.stimuli = self.root / "stimuli"
        self.sourcedata = self.root / "sourcedata"
        self.derivatives = self.root / "derivatives"

    @classmethod
    def open(cls, root: Path | str) -> "Study":
        """The study at `root`, which must exist."""
        study = cls(root)
        if not study.settings_file.is_file():
            raise StriateError(
                f"{root} is not a study: it has no code/study.toml. Make one with striate init."
            )
        return study

    @cached_property
    def settings(self) -> StudySettings:
        values = read_toml(self.settings_file)
        check_format(values.get("format_version", FORMAT_VERSION), self.settings_file)
        return validate(StudySettings, values, self.settings_file)

    @cached_property
    def rig(self) -> Rig:
        return validate(Rig, read_toml(self.rig_file), self.rig_file)

    def protocol(self, name: str | Path) -> Protocol:
        return load_protocol(name, self.protocols)

    def bids_file(self, run: Run, suffix: str, scanned: bool = True) -> Path:
        return self.root / run.folder / ("func" if scanned else "beh") / f"{run.stem}_{suffix}"

    def region_mask(self, sub: str, region: str) -> Path:
        """Where a participant's mask of `region`, on the functional grid, is looked for."""
        return self.derivatives / "regions" / f"sub-{sub}" / f"sub-{sub}_label-{region}_mask.nii.gz"

    def attempt(self, run: Run, number: int) -> Attempt:
        return Attempt(run, number, self.sourcedata / run.folder / f"{run.stem}_attempt-{number:02d}")

    def attempts(self, run: Run | None = None) -> list[Attempt]:
        """The attempts at `run`, or at every run, oldest first within a run."""
        pattern = f"{run.folder.as_posix()}/{run.stem}_attempt-*" if run else "sub-*/**/sub-*_attempt-*"
        found = [
            Attempt(Run.parse(path.name), int(match["attempt"]), path)
            for path in self.sourcedata.glob(pattern)
            if path.is_dir() and (match := _ATTEMPT.fullmatch(path.name))
        ]
        return sorted(found, key=lambda attempt: (attempt.run.stem, attempt.number))
