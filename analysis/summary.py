"""What `analyze` found for one participant and task. The report is made from these alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.figure import Figure
from pydantic import BaseModel

from striate.analysis.betas import Provenance
from striate.analysis.decode import DecodingReport
from striate.analysis.regions.paths import relative_text
from striate.analysis.sections import Section
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, check_format, read_json, write_json
from striate.protocols.plotting import save_figure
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
    """Empty for a group."""
    task: str
    """Empty for what all of a participant's tasks share."""
    emulated_group: bool = False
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
    sections: dict[str, Section] = {}
    """By topic, the analyses beyond the fit."""
    notes: list[str] = []
    failure: str | None = None

    @property
    def _who(self) -> str:
        return f"sub-{self.sub}" if self.sub else "group" + "-emulated" * self.emulated_group

    @property
    def stem(self) -> str:
        return self._who + f"_task-{self.task}" * bool(self.task)

    @property
    def title(self) -> str:
        return f"{self._who if self.sub else 'Group'}, {self.task or 'regions'}"

    @property
    def made_up(self) -> bool:
        emulated = any(log.emulated for log in self.logs.values())
        return emulated or self.emulated_group or bool(self.glm and self.glm.simulated)

    @property
    def empty(self) -> bool:
        return not ((self.sub and self.task) or self.sections or self.failure)

    def folder(self, study: Study) -> Path:
        return results_folder(study) / self._who

    def file(self, study: Study, suffix: str = "summary.json") -> Path:
        return self.folder(study) / f"{self.stem}_{suffix}"

    def new_file(self, study: Study, suffix: str) -> Path:
        self.files.append(self.file(study, suffix).name)
        return self.file(study, suffix)

    def add_figure(self, study: Study, topic: str, figure: Figure) -> None:
        self.figures[topic] = f"{self.stem}_{topic}.png"
        save_figure(self.figure_file(study, self.figures[topic]), figure)

    def paths(self, study: Study) -> set[Path]:
        """Only the last part of a stored name counts, so that none leads out of the folder."""
        names = [*self.files, *(name for section in self.sections.values() for name in section.files)]
        figures = [*self.figures.values(), *self.screenshots.values()]
        return {self.figure_file(study, name) for name in figures} | {
            self.figure_file(study, name)
            if name.startswith("figures/")
            else self.folder(study) / Path(name).name
            for name in names
        }

    def figure_file(self, study: Study, name: str) -> Path:
        return self.folder(study) / "figures" / Path(name).name

    @contextmanager
    def recording_failure(self, study: Study) -> Iterator[None]:
        """Bad input ends the block, and nothing else."""
        try:
            yield
        except StriateError as error:
            # Results are shared, so they name files from the study's folder.
            text = relative_text(str(error).replace(f" {study.root} ", " STUDY "), [study.root])
            if text not in (self.failure or ""):
                self.failure = f"{self.failure or ''} {text}".lstrip()

    def store(self, study: Study) -> None:
        """In place of the last one, whose other results go."""
        for outdated in _stored(study, self).paths(study) - self.paths(study):
            outdated.unlink(missing_ok=True)
        if self.empty:
            self.file(study).unlink(missing_ok=True)
        else:
            write_json(self.file(study), self.model_dump())


def results_folder(study: Study) -> Path:
    return study.derivatives / "striate"


def _stored(study: Study, default: Summary) -> Summary:
    if not (path := default.file(study)).exists():
        return default
    values = read_json(path)
    check_format(values.get("format_version"), path)
    return validate(Summary, values, path)


def read_summary(study: Study, sub: str, task: str) -> Summary:
    """The stored summary, or one that says that there is none."""
    summary = _stored(study, Summary(sub=sub, task=task, notes=["These runs have not been analysed yet."]))
    if not all(path.exists() for path in summary.paths(study)):
        summary.notes.append("Some of these results have been deleted. Analyse this participant again.")
    return summary
