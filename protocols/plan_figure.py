"""A planned run along a time line."""

from pathlib import Path
from typing import TYPE_CHECKING

from striate.protocols.plotting import new_figure, save_figure
from striate.protocols.schedule import BLANK, TASK_TRACK

if TYPE_CHECKING:
    from striate.protocols.plan import Plan

_MAX_ROWS = 40


def write_timeline(path: Path, plan: "Plan") -> None:
    """A row for each trial type or, if there are too many, each set; and one for the task."""
    events, lead_s = plan.events(), plan.rig.scanner.lead_s(plan.tr_s)
    labels = events.trial_type
    if "direction_deg" in events:
        labels = events.direction_deg.map("{:g} deg".format).where(labels != BLANK, BLANK)
    elif labels.nunique() > _MAX_ROWS:
        labels = events.get("set", labels.map(lambda _: "trials")).where(labels != BLANK, BLANK)
    rows = {name: own[["onset", "duration"]].to_numpy() for name, own in events.groupby(labels)}
    if probes := plan.schedule.tracks.get(TASK_TRACK):
        rows[f"task: {probes[0].trial_type}"] = [((p.onset_s or 0) + lead_s, p.duration_s) for p in probes]
    with new_figure(1.1 + 0.2 * len(rows)) as figure:
        axes = figure.subplots()
        for row, (name, spans) in enumerate(rows.items()):
            colour = "0.7" if name == BLANK else "0.2" if name.startswith("task: ") else f"C{row % 7}"
            axes.broken_barh(spans, (row - 0.4, 0.8), facecolor=colour, edgecolor="white", linewidth=0.2)
        axes.set_yticks(range(len(rows)), list(rows))
        origin = "the first stored volume" if plan.scanned else "the start, with no waits or answers"
        axes.set(title=plan.protocol.name, xlabel=f"Time from {origin} (s)", ylim=(len(rows) - 0.5, -0.5))
        axes.set_xlim(min(lead_s, 0), plan.duration_s)
    save_figure(path, figure)
