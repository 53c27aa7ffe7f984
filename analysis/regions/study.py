"""A study's regions, from its settings and the fits that it has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from striate.analysis.bids import narrow_runs
from striate.analysis.derivatives import describe_dataset
from striate.analysis.regions.builder import Builder, Region
from striate.analysis.regions.builtin import study_definitions
from striate.analysis.regions.participant import Participant, counting_runs, study_runs
from striate.analysis.regions.paths import relative_text
from striate.analysis.regions.section import add_anatomy, region_section
from striate.analysis.regions.store import store_regions
from striate.analysis.regions.table import region_folder
from striate.analysis.sections import Section
from striate.protocols.analyses.regions import Definition
from striate.protocols.errors import StriateError
from striate.protocols.study import Study, label


@dataclass(frozen=True)
class Defined:
    table: Path
    section: Section
    out: Path
    """The folder that the section's files are named from."""


def define_study(
    study: Path | str, *, subs: Sequence[str] = (), tell: Callable[[str], None] = lambda message: None
) -> list[Defined]:
    """Make the region table of `subs`, or of everyone who has images."""
    opened = Study.open(study)
    everyone = dict.fromkeys(sub for sub, _ in narrow_runs(study_runs(opened), opened.root, None, subs))
    if not (chosen := [sub for sub in everyone if subs or counting_runs(opened, sub)]):
        raise StriateError(f"{opened.root} has no BOLD images, so there is no grid for regions. Add them.")
    people = [Participant(opened, sub, tell) for sub in chosen]
    return [Defined(region_folder(opened, who.sub).table, _section(who), who.results) for who in people]


def start_regions(study: Study, sub: str, tell: Callable[[str], None]) -> list[str]:
    """Make the table ahead of the fits, and return the tasks to fit before `define_regions`.

    Those fits then keep the atlas's regions out of their noise pools, the first time as every later time.
    """
    who = Participant(study, label("sub", sub), tell)
    _update(who)
    return _localizers(who)


def define_regions(study: Study, sub: str, tell: Callable[[str], None]) -> Section:
    """Make the participant's table and masks. The section's files lie in derivatives/striate/sub-X.

    A participant with no regions gets no table, and a section with no headline.
    """
    return _section(Participant(study, label("sub", sub), tell))


def _localizers(who: Participant) -> list[str]:
    own = [each for each in study_definitions(who).values() if isinstance(each, Definition)]
    tasks = {who.mapping_task, *(who.task_of(each.contrast) for each in own if each.contrast)}
    return [task for task in who.runs if task in tasks]


def _homes(who: Participant) -> list[Path]:
    settings = who.study.settings.regions
    texts = [*(settings.atlas or ()), *(text for own in settings.define.values() for text in own.files)]
    anatomy = who.study.settings.anatomy
    texts += filter(None, [*(settings.surfaces or ()), anatomy.t1w, anatomy.freesurfer, anatomy.transform])
    return [who.study.root, *(who.path(text).parent for text in texts)]


def _update(who: Participant) -> tuple[dict[str, Region], pd.DataFrame]:
    settings, folder = who.study.settings.regions, region_folder(who.study, who.sub)
    regions = Builder(who, study_definitions(who), folder, settings).all()
    if not regions and not folder.table.exists():
        return {}, pd.DataFrame()
    table = store_regions(folder, regions, who.space, settings.min_units, _homes(who), _localizers(who))
    if not (folder.path.parent / "dataset_description.json").exists():
        describe_dataset(folder.path.parent, "Regions of interest")
    return regions, table


def _section(who: Participant) -> Section:
    who.tell(f"sub-{who.sub}: defining regions")
    regions, table = _update(who)
    strays = region_folder(who.study, who.sub).strays()
    if not regions:
        for warning in strays:
            who.tell(warning)
        return Section(title="Regions")
    stem = f"sub-{who.sub}"
    section = region_section(regions, table, who.space, who.reference, who.results, stem)
    section.headline = f"{stem}{' (simulated)' * who.simulated}: {section.headline}"
    add_anatomy(section, who.anatomy, regions, who.results, stem)
    warnings = [*who.warnings, *strays, *section.warnings]
    section.warnings = [relative_text(warning, _homes(who)) for warning in warnings]
    return section
