"""What a study holds for the definition of one participant's regions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from striate.analysis.anatomy.atlases import Atlas, read_atlas
from striate.analysis.anatomy.subject import Anatomy, study_anatomy
from striate.analysis.bids import RunFiles, Runs, find_runs
from striate.analysis.fmriprep import with_derivatives
from striate.analysis.layouts import Image, open_image
from striate.analysis.preprocessing.reference import reference_file
from striate.analysis.regions.fits import StoredFit, open_fit
from striate.analysis.regions.floc import contrast_names, floc_categories
from striate.analysis.regions.search import Contrast
from striate.analysis.regions.space import Space
from striate.analysis.regions.spaces import open_space
from striate.analysis.scans import log_of, why_left_out
from striate.analysis.summary import results_folder
from striate.analysis.surfaces import Mesh
from striate.analysis.versions import choose_images
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.protocol import task_label
from striate.protocols.runlog import RunLog
from striate.protocols.study import Study

_BLOCKS = {
    "floc": ("blocks", "n_blocks"),
    "occlusion-block": ("mapping", "n_sequences"),
    "occlusion-mapping": ("blocks", "n_sequences"),
}
"""By design, the setting that counts the localizer's blocks."""


def study_runs(study: Study) -> Runs:
    """With the images that the study's settings choose."""
    runs, folder = find_runs(study.root), study.settings.analysis.derivatives
    return with_derivatives(runs, study.root / folder) if folder else runs


def counting_runs(study: Study, sub: str) -> dict[str, list[RunFiles]]:
    """By task, the participant's runs that have an image and take part in the analysis."""
    skip = study.settings.analysis.skip_runs
    found = {
        task: [run for run in runs if run.images and not why_left_out(run, skip)]
        for (own, task), runs in study_runs(study).items()
        if own == sub
    }
    return {task: runs for task, runs in found.items() if runs}


@dataclass(eq=False)
class Participant:
    """Nothing is read before it is needed."""

    study: Study
    sub: str
    tell: Callable[[str], None]
    warnings: list[str] = field(default_factory=list)
    _fits: dict[str, StoredFit] = field(default_factory=dict)

    @cached_property
    def runs(self) -> dict[str, list[RunFiles]]:
        return counting_runs(self.study, self.sub)

    @cached_property
    def logs(self) -> dict[str, list[RunLog]]:
        return {task: [log for run in runs if (log := log_of(run))] for task, runs in self.runs.items()}

    @property
    def simulated(self) -> bool:
        return any(log.emulated for logs in self.logs.values() for log in logs)

    @cached_property
    def image(self) -> Image:
        """One on the grid or mesh of all the participant's fits."""
        analysis = self.study.settings.analysis
        if not self.runs:
            raise StriateError(
                f"sub-{self.sub} has no BOLD images, so there is no grid for regions. Add them."
            )
        if analysis.preprocess and not analysis.derivatives:
            if (path := reference_file(self.study.derivatives / "preprocessed", self.sub)).exists():
                return open_image([path])
            self.warnings.append(
                "There is no functional reference yet, so a raw run stands in for it. Run striate analyze."
            )
        return open_image(choose_images(next(iter(self.runs.values())), analysis.space)[0])

    @property
    def reference(self) -> Path:
        return self.image.path

    @property
    def results(self) -> Path:
        return results_folder(self.study) / f"sub-{self.sub}"

    @cached_property
    def anatomy(self) -> Anatomy | None:
        try:
            return study_anatomy(self.study, self.sub, self.reference, self.tell)
        except StriateError as error:  # regions that lie on the functional grid need none
            self.warnings.append(f"The anatomy is not used. {error}")
            return None

    @cached_property
    def space(self) -> Space:
        surfaces = [self.path(text) for text in self.study.settings.regions.surfaces or ()]
        anatomy = self.anatomy if isinstance(self.image.grid, Mesh) and not surfaces else None
        return open_space(
            self.image, surfaces, anatomy.subject.folder if anatomy and anatomy.subject else None
        )

    def path(self, text: str) -> Path:
        return self.study.root / Path(text.replace("{sub}", self.sub)).expanduser()

    @property
    def atlas_files(self) -> list[Path]:
        """Those of the settings, or else the atlas that came with simulated images."""
        if texts := self.study.settings.regions.atlas:
            return [self.path(text) for text in texts]
        own = self.path("derivatives/simulation/sub-{sub}/sub-{sub}_atlas-Glasser_dseg.nii.gz")
        return [own] if self.simulated and own.exists() else []

    @cached_property
    def atlas(self) -> Atlas:
        if not self.atlas_files:
            drawn = self.study.region_mask(self.sub, "NAME").relative_to(self.study.root).as_posix()
            if isinstance(self.image.grid, Mesh):
                drawn = drawn.replace("_label-", "_hemi-?_label-").replace(".nii.gz", ".label.gii")
            raise StriateError(
                f"There is no atlas. Set atlas in [regions] of study.toml, or put a drawn mask at {drawn}."
            )
        return read_atlas(self.atlas_files)

    def _localizer(self, stated: str | None, *designs: str) -> str | None:
        """The task that is `stated`, or that has the most blocks of `designs`. The logs alone decide."""
        if stated:
            return task_label(stated)
        counts = dict.fromkeys(self.logs, 0)
        for task, logs in self.logs.items():
            for protocol in (log.protocol for log in logs if log.protocol.get("design") in designs):
                table, setting = _BLOCKS[protocol["design"]]
                counts[task] += (protocol.get(table) or {}).get(setting, 0)
        return max(counts, key=counts.__getitem__) if any(counts.values()) else None

    @cached_property
    def floc_task(self) -> str | None:
        return self._localizer(self.study.settings.regions.floc_task, "floc")

    @cached_property
    def mapping_task(self) -> str | None:
        return self._localizer(
            self.study.settings.regions.mapping_task, "occlusion-block", "occlusion-mapping"
        )

    def task_of(self, contrast: str) -> str | None:
        task, colon, _ = contrast.partition(":")
        return task_label(task) if colon else self.floc_task

    def fit(self, task: str) -> StoredFit:
        if task not in self.runs:
            raise StriateError(
                f"sub-{self.sub} has no images of the task {task!r}. {suggestion(task, self.runs)}"
            )
        if task not in self._fits:
            self._fits[task] = open_fit(self.results, self.sub, task, self.image.grid)
        return self._fits[task]

    def contrast(self, text: str) -> Contrast:
        """`text` is a category of the fLoc, or `TASK: NAME`."""
        if not (task := self.task_of(text)):
            raise StriateError(
                "There are no images of an fLoc. Add them, or list the areas that you want under areas in "
                "[regions]."
            )
        if ":" in text:
            return self.fit(task).contrast(text.partition(":")[2].strip())
        logs = self.logs.get(task)
        names = contrast_names((floc_categories(logs[0]) if logs else []) or [text])
        if text not in names:
            raise StriateError(
                f"The runs of {task} have no category {text!r}. {suggestion(text, names)} If you renamed "
                "one, set faces or places in [regions]."
            )
        return self.fit(task).contrast(names[text])
