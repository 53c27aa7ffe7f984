"""What a fit will do, decided and checked from headers and events alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from striate.analysis import estimators
from striate.analysis.contrasts import typed_contrasts
from striate.analysis.design import Design, make_design
from striate.analysis.jobs import Job
from striate.analysis.layouts import read_region
from striate.analysis.options import GlmOptions
from striate.analysis.regions.table import protected_regions
from striate.analysis.trials import Flags
from striate.protocols.errors import StriateError
from striate.protocols.study import Study


@dataclass(frozen=True)
class Plan:
    """A job that passed every check that needs no image."""

    job: Job
    options: GlmOptions
    unshrunk: str | None
    """Why `bayes` will not shrink."""
    protected: list[str]
    """The names of the masks, and of the region table, that stay out of the noise pool."""
    outside: Flags
    """Of them all."""

    def designs(self, lag_s: float) -> list[Design]:
        """Refused unless the data determine every response that the method needs of them."""
        designs, method = [make_design(scan, lag_s) for scan in self.job.scans], self.options.method
        for design in designs:
            if design.trial_fault and (method == "ols" or self.unshrunk):
                raise StriateError(f"{design.trial_fault} {shrinkage_advice(self.unshrunk)}".strip())
            if design.condition_fault and (method == "glmdenoise" or self.options.contrasts):
                raise StriateError(design.condition_fault)
        return designs


def shrinkage_advice(unshrunk: str | None) -> str:
    return (
        f"Betas are not shrunk, because {unshrunk}. --shrink always gives far less noisy ones, but blends "
        "neighbours' patterns, so use it only if one condition's pattern in another's betas would not "
        "mislead."
    ) * bool(unshrunk)


def plan_fit(job: Job, options: GlmOptions, protect: Sequence[Path] = ()) -> Plan:
    image = job.scans[0].header
    estimators.check_method(job.scans, options)
    unshrunk = estimators.why_unshrunk(job.scans, options) if options.method == "bayes" else None
    names, inside = list[str](), np.zeros(image.grid.shape, bool)
    if options.method != "ols":
        names, inside = protected_regions(Study(job.root), job.sub, job.task, image.grid)
        names = [path.name for path in protect] + names
        for path in protect:
            inside |= read_region(path, image.grid, image.path)
    plan = Plan(job, options, unshrunk, names, ~inside)
    typed_contrasts(options.contrasts, plan.designs(options.latency_s or 0.0))
    return plan
