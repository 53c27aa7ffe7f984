"""Figures of what happened during runs, from their logs."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from striate.protocols.plotting import new_figure
from striate.protocols.runlog import RunLog
from striate.protocols.schedule import BLANK
from striate.protocols.tables import numbers, read_table

_MAX_LEGEND = 12


def run_label(name: str) -> str:
    """A run's name without its participant and task."""
    return " ".join(part for part in name.split("_") if not part.startswith(("sub-", "task-"))) or name


def timing_figure(
    events: Mapping[str, Path], folders: Mapping[str, Path], logs: Mapping[str, RunLog]
) -> Figure:
    """Onset errors and, for runs whose attempt folder is at hand, pulse residuals and frame intervals."""
    with new_figure(2.6) as figure:
        onsets, pulses, frames = figure.subplots(1, 3)
        for i, (name, path) in enumerate(events.items()):
            table, colour = read_table(path, ["onset", "planned_onset"]), f"C{i}"
            table = table[table.get("trial_type", table.onset) != BLANK]
            onset_s, planned_s = (numbers(table, column, path) for column in ("onset", "planned_onset"))
            onsets.plot(onset_s, (onset_s - planned_s) * 1000, ".", color=colour, label=run_label(name))
            if (folders[name] / "frames.tsv.gz").exists():
                fit = pd.read_csv(folders[name] / "pulses.tsv", sep="\t")
                pulses.plot(fit.volume, fit.residual_ms, ".", ms=2, color=colour)
                flips_s = pd.read_csv(folders[name] / "frames.tsv.gz", sep="\t").onset.to_numpy()
                longest = pd.Series(np.diff(flips_s) * 1000).groupby(flips_s[1:] // 1).max()
                frames.plot(longest.index, longest, lw=0.8, color=colour)
        frame_ms = 1000 / min(log.timing.refresh_hz for log in logs.values())
        onsets.axhspan(-frame_ms, frame_ms, color="0.93", zorder=0)
        onsets.set(title="Onset minus plan (grey: one frame)", xlabel="Time (s)", ylabel="ms")
        pulses.set(title="Pulse minus fitted clock", xlabel="Volume", ylabel="ms")
        frames.set(title="Longest frame in each second", xlabel="Time (s)", ylabel="ms")
        frames.set_ylim(0, max(frames.get_ylim()[1], 2.2 * frame_ms))
        if len(events) <= _MAX_LEGEND:
            figure.legend(loc="outside right center", frameon=False)
    return figure


def design_figure(events: Mapping[str, Path]) -> Figure:
    """Each run's trials along a time line."""
    tables = {name: read_table(path, ["onset", "duration", "trial_type"]) for name, path in events.items()}
    types = sorted({name for table in tables.values() for name in table.trial_type})
    palette = mpl.colormaps["tab20"]
    colours = {name: palette(i % palette.N) for i, name in enumerate(types)}
    with new_figure(1.2 + 0.3 * len(events)) as figure:
        axes = figure.subplots()
        for row, (name, table) in enumerate(tables.items()):
            spans = zip(*(numbers(table, key, events[name]) for key in ("onset", "duration")), strict=True)
            axes.broken_barh(list(spans), (row - 0.4, 0.8), facecolors=[colours[t] for t in table.trial_type])
        axes.set_yticks(range(len(events)), [run_label(name) for name in events])
        axes.set(xlabel="Time from the first stored volume (s)", xlim=(0, None))
        axes.invert_yaxis()
        if 0 < len(types) <= palette.N:
            handles = [Patch(color=colour, label=name) for name, colour in colours.items()]
            figure.legend(handles=handles, loc="outside upper center", ncols=4, frameon=False)
    return figure
