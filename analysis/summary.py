"""What `analyze` found for one participant and task. The report is made from these alone."""

from pathlib import Path

from pydantic import BaseModel

from striate.analysis.betas import Provenance
from striate.analysis.decode import DecodingReport
from striate.protocols.files import FORMAT_VERSION, check_format, read_json
from striate.protocols.runlog import RunLog
from striate.protocols.settings import validate
from striate.protocols.study import Study


class PatchRow(BaseModel):
    """Counts of voxels in one area, and mean t values of those selected."""

    area: str
    n_area: int
    n_prefers_target: int
    n_selected: int
    target_t: float | None
    surround_t: float | None


class Quality(BaseModel):
    """Medians: of all units' temporal SNR, and of the rest over the units that respond."""

    n_responding: int
    tsnr: float | None = None
    r2: float | None = None
    reliability: float | None = None
    peak: float | None = None
    """Of the response, in seconds."""


class Summary(BaseModel):
    format_version: int = FORMAT_VERSION
    sub: str
    task: str
    logs: dict[str, RunLog] = {}
    """By run."""
    glm: Provenance | None = None
    quality: Quality | None = None
    patch: list[PatchRow] = []
    decoding: dict[str, list[DecodingReport]] = {}
    """By region, one for each classifier."""
    figures: dict[str, str] = {}
    """By topic, the name of a file in the participant's folder of figures."""
    screenshots: dict[str, str] = {}
    """Likewise, by trial type."""
    files: list[str] = []
    """The names of the results in the participant's folder, which the next analysis replaces."""
    notes: list[str] = []
    failure: str | None = None

    @property
    def stem(self) -> str:
        return f"sub-{self.sub}_task-{self.task}"

    def folder(self, study: Study) -> Path:
        return results_folder(study) / f"sub-{self.sub}"

    def file(self, study: Study, suffix: str = "summary.json") -> Path:
        return self.folder(study) / f"{self.stem}_{suffix}"

    def new_file(self, study: Study, suffix: str) -> Path:
        self.files.append(self.file(study, suffix).name)
        return self.file(study, suffix)

    def paths(self, study: Study) -> set[Path]:
        figures = {
            self.figure_file(study, name) for name in (*self.figures.values(), *self.screenshots.values())
        }
        return figures | {self.folder(study) / Path(name).name for name in self.files}

    def figure_file(self, study: Study, name: str) -> Path:
        return self.folder(study) / "figures" / Path(name).name


def results_folder(study: Study) -> Path:
    return study.derivatives / "striate"


def read_summary(study: Study, sub: str, task: str) -> Summary:
    """The stored summary, or one that says that there is none."""
    empty = Summary(sub=sub, task=task, notes=["These runs have not been analysed yet."])
    if not (path := empty.file(study)).exists():
        return empty
    values = read_json(path)
    check_format(values.get("format_version"), path)
    summary = validate(Summary, values, path)
    if not all(path.exists() for path in summary.paths(study)):
        summary.notes.append("Some of these results have been deleted. Analyse this participant again.")
    return summary
