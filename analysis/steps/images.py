"""From a task's images to what its design supports."""

from collections.abc import Callable
from dataclasses import dataclass

from striate.analysis.bids import RunFiles
from striate.analysis.confounds import NONE
from striate.analysis.decoding_figures import decoding_figure
from striate.analysis.encoding.study import encode_study
from striate.analysis.fit_figures import describe
from striate.analysis.fmriprep import with_derivatives
from striate.analysis.geometry.participant import analyse_geometry
from striate.analysis.glm import GlmResult, fit_plan
from striate.analysis.jobs import Job, open_job
from striate.analysis.occlusion import context_section, decode_patch, find_patch, patch_section, read_areas
from striate.analysis.options import GlmOptions
from striate.analysis.plans import plan_fit
from striate.analysis.preprocessing.preprocess import preprocess
from striate.analysis.prf.inputs import from_job
from striate.analysis.prf.prf import fit_input
from striate.analysis.prf.results import report_fields
from striate.analysis.regions.floc import floc_contrasts
from striate.analysis.regions.table import read_regions
from striate.analysis.scans import why_left_out
from striate.analysis.summary import Summary
from striate.analysis.trials import Flags
from striate.protocols.analyses.regions import PATCH
from striate.protocols.runlog import RunLog
from striate.protocols.study import Study


def _shows_occluded(job: Job) -> bool:
    return any(scan.log and "occluded" in scan.log.class_sets for scan in job.scans)


@dataclass
class Task:
    """One participant's, on its way through the steps."""

    study: Study
    summary: Summary
    runs: list[RunFiles]
    options: GlmOptions
    tell: Callable[[str], None]
    job: Job | None = None
    """Once its images are ready."""
    glm: GlmResult | None = None

    def prepare(self) -> None:
        """Check the runs, and correct their images if the settings say so."""
        summary, analysis = self.summary, self.study.settings.analysis
        counting = [run for run in self.runs if not why_left_out(run, self.options.skip)]
        if not any(run.images for run in counting):
            if counting:
                summary.notes.append("There are no BOLD images yet, so only the logs are shown.")
            elif not all(log.practice for log in summary.logs.values()) or not summary.logs:
                summary.notes += self._open(self.runs, self.options).notes
        elif not any(run.events for run in counting):
            summary.notes.append("These images have no events, so there is nothing to fit.")
        else:
            raw = analysis.preprocess and not analysis.derivatives
            self.job = self._open(self._preprocessed() if raw else self.runs, self.options)

    def _open(self, runs: list[RunFiles], options: GlmOptions) -> Job:
        return open_job(self.study.root, self.summary.sub, self.summary.task, runs, options)

    def _preprocessed(self) -> list[RunFiles]:
        """The runs with corrected images. Faults in the raw files are refused first, by their own names."""
        (sub, task), folder = (self.summary.sub, self.summary.task), self.study.derivatives / "preprocessed"
        raw = self.options.model_copy(update={"confounds": (NONE,)})
        # One at a time, since raw visits may lie on different grids.
        left_out = [run.name for run in self.runs if not self._open([run], raw).scans]
        preprocess(self.study.root, folder, subs=[sub], task=task, skip=left_out, tell=self.tell)
        # The folder may still hold a run that the lab has since removed.
        names = {run.name for run in self.runs}
        return [
            run for run in with_derivatives({(sub, task): self.runs}, folder)[sub, task] if run.name in names
        ]

    @property
    def log(self) -> RunLog | None:
        """Of the first run that is fitted."""
        return next((scan.log for scan in self.job.scans if scan.log), None) if self.job else None

    def fit(self) -> None:
        """Betas and maps. A bar's steps get none, since they follow each other too closely to tell apart."""
        if not self.job or self.glm or (self.log and self.log.design == "retinotopy"):
            return
        contrasts = (*self.options.contrasts, *(floc_contrasts(self.log) if self.log else ()))
        method = self.study.settings.analysis.method or ("ols" if _shows_occluded(self.job) else "bayes")
        plan = plan_fit(self.job, self.options.model_copy(update={"contrasts": contrasts, "method": method}))
        self.glm = fit_plan(plan, self.summary.folder(self.study), None, self.tell)
        self.summary.glm = self.glm.provenance
        self.summary.files += [path.name for path in self.glm.files]

    def finish(self) -> None:
        """What needs the participant's regions."""
        if not self.job:
            return
        study, summary, fit, log, tell = self.study, self.summary, self.glm, self.log, self.tell
        out, stem = summary.folder(study), summary.stem
        if not fit:
            tell(f"sub-{summary.sub}: fitting receptive fields")
            data, regions = from_job(self.job), self._regions(self.job)
            fields = fit_input(data, study.settings.prf, None, self.options.smooth_mm, lambda share: None)
            summary.sections["prf"] = report_fields(fields, out, f"{stem}_", fields.mask, regions)[1]
        elif _shows_occluded(self.job):
            self._occlusion(self.job, fit)
        else:
            self._describe(fit, {}, None)
            if log and log.design == "natural-images":
                summary.sections["encoding"] = encode_study(
                    study, fit.betas, log, self._regions(self.job), out, stem, tell
                )
            elif log and log.design == "natural-vs-synth":
                summary.sections["geometry"] = analyse_geometry(
                    study, fit.conditions, fit.betas, log, self._regions(self.job), out, stem, tell
                )
            elif not log or log.design == "custom":
                summary.notes.append("This is no built-in design, so nothing is decoded; see striate decode.")

    def _regions(self, job: Job) -> dict[str, Flags]:
        image = job.scans[0].header
        found = read_regions(self.study, self.summary.sub, image.grid, image.path)
        return {name: mask for name, mask in found.masks.items() if found.rows[name].source != PATCH}

    def _occlusion(self, job: Job, fit: GlmResult) -> None:
        study, summary = self.study, self.summary
        areas = read_areas(study, summary, job.scans[0].header)
        patch = find_patch(study, summary, fit.layout, areas) if areas else None
        self._describe(fit, areas, patch.selected if patch else None)
        if not patch:
            return
        decode_patch(study, summary, fit, patch, areas, self.tell)
        summary.sections["patch"] = patch_section(study, summary, fit, patch, areas)
        if summary.decoding:
            summary.add_figure(study, "decoding", decoding_figure(summary.decoding))
            summary.sections["context"] = context_section(study, summary, fit, patch, areas, self.tell)

    def _describe(self, fit: GlmResult, areas: dict[str, Flags], patch: Flags | None) -> None:
        self.summary.quality, by_topic = describe(fit, areas, patch)
        for topic, figure in by_topic.items():
            self.summary.add_figure(self.study, topic, figure)
