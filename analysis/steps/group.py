"""Results across participants, made from what each of them has stored."""

from collections.abc import Callable, Sequence

from striate.analysis.behaviour.behaviour import group_behaviour
from striate.analysis.context.group import group_context
from striate.analysis.gaze.study import group_gaze
from striate.analysis.geometry.group import group_geometry
from striate.analysis.summary import Summary
from striate.protocols.study import Study

_FROM_FILES = {"context": group_context, "geometry": group_geometry, "gaze": group_gaze}


def analyse_groups(study: Study, everyone: Sequence[Summary], tell: Callable[[str], None]) -> list[Summary]:
    """The stored summary of each task's real participants, and apart from it that of its emulated ones."""
    groups = []
    for task in dict.fromkeys(own.task for own in everyone if own.task):
        for emulated in (False, True):
            members = [own for own in everyone if own.task == task and own.made_up == emulated]
            groups.append(group := Summary(sub="", task=task, emulated_group=emulated))
            out = group.folder(study)
            for topic, combine in _FROM_FILES.items():
                found = [(own.folder(study), own.stem) for own in members if topic in own.sections]
                if len(found) > 1:
                    tell(f"{group.title}: {topic}")
                    with group.recording_failure(study):
                        if (section := combine(study, found, out, group.stem)).files or section.warnings:
                            group.sections[topic] = section
            subs = [own.sub for own in members if "behaviour" in own.sections]
            if len(subs) > 1 or (subs and study.settings.behaviour.networks):
                tell(f"{group.title}: behaviour")
                with group.recording_failure(study):
                    group.sections["behaviour"] = group_behaviour(study, task, subs, out, group.stem)
            group.store(study)
    return groups
