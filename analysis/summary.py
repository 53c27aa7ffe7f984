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


class Summary(BaseModel):
    format_version: int = FORMAT_VERSION
    sub: str
    task: str
    logs: dict[str, RunLog] = {}
    """By run."""
    glm: Provenance | None = None
    patch: list[PatchRow] = []
    decoding: dict[str, list[DecodingReport]] = {}
    """By region, one for each classifier."""
    figures: dict[str, str] = {}
    """By topic, the name of a file in the participant's folder of figures."""
    screenshots: dict[str, str] = {}
    """Likewise, by trial type."""
    notes: list[str] = []
    failure: str | None = None

    @property
    def stem(self) -> str:
        return f"sub-{self.sub}_task-{self.task}"

    def folder(self, study: Study) -> Path:
        return results_folder(study) / f"sub-{self.sub}"

    def file(self, study: Study, suffix: str = "summary.json") -> Path:
        return self.folder(study) / f"{self.stem}_{suffix}"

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
    return validate(Summary, values, path)
