"""The console's text: lines, each with a style."""

import textwrap
from collections.abc import Iterator

from striate.presentation.console.desk import Desk
from striate.presentation.console.live import Live
from striate.presentation.console.processes import last_words
from striate.presentation.console.visit import Item
from striate.protocols.plan import Plan
from striate.protocols.study import Run

Line = tuple[str, str]
PLAIN, STRONG, QUIET = "", "bold", "ansibrightblack"
GOOD, BAD, CAUTION = "bold ansigreen", "bold ansiwhite bg:ansired", "bold ansiyellow"
_STYLES = {"to do": PLAIN, "running": STRONG, "kept": "ansigreen", "repeat?": CAUTION, "skipped": QUIET}
_N_LISTED, _WIDTH = 7, 76


def minutes(duration_s: float) -> str:
    return "{}:{:02d}".format(*divmod(round(duration_s), 60))


def title(desk: Desk) -> str:
    who = f"sub-{desk.sub}" + f", ses-{desk.ses}" * bool(desk.ses)
    n_settled, rehearsal = (
        sum(item.settled for item in desk.items),
        "   REHEARSAL" * desk.visit.header["emulated"],
    )
    return f" {desk.study.root.resolve().name}: {who}   {n_settled} of {len(desk.items)} runs done{rehearsal}"


def keys(desk: Desk) -> str:
    if desk.running:
        return " F2 mark for a note  F3 calibrate  F8 F8 abort  ^Q leave it running"
    return " F2 note  F3 calibrate  F4 skip  F5 start  F6 repeat  F7 keep  F9 EDF  ^Q quit"


def body(desk: Desk) -> Iterator[Line]:
    """What matters most comes first, since a small terminal cuts off the end."""
    if desk.live:
        yield from _running(desk.live)
    else:
        yield from _next(desk)
        if (last := desk.item if desk.item.attempt else desk.visit.latest) and last.attempt:
            yield PLAIN, ""
            yield from _verdict(last)
    yield PLAIN, ""
    first = max(min(desk.selected - _N_LISTED // 2, len(desk.items) - _N_LISTED), 0)
    for i, item in list(enumerate(desk.items))[first : first + _N_LISTED]:
        tried = f"run {item.attempt.run.number}, attempt {item.attempt.number}" if item.attempt else ""
        name = item.protocol[-28:] + " (practice)" * item.practice
        text = f"{'>' if i == desk.selected else ' '}{i + 1:3d}  {name:28} {item.standing:8} {tried}"
        yield _STYLES[item.standing], text + f"  notes: {len(item.notes)}" * bool(item.notes)


def _next(desk: Desk) -> Iterator[Line]:
    if all(item.settled for item in desk.items):
        yield GOOD, "The visit is done. Ctrl-Q closes it."
    elif isinstance(desk.next_plan, str):
        yield BAD, f"Cannot run: {desk.next_plan}"
    elif desk.item.standing != "kept":
        yield from _plan(*desk.next_plan)
        yield PLAIN, f"Calibrate the tracker first: {'yes' if desk.calibrate_next else 'no'}"
    if desk.n_stranded:
        yield CAUTION, f"Tracker files still on the host: {desk.n_stranded}. F9 fetches them."


def _plan(run: Run, plan: Plan) -> Iterator[Line]:
    yield STRONG, f"Next: {plan.protocol.name}, run {run.number}"
    if plan.scanned:
        length = f"{plan.duration_s:g} s ({minutes(plan.duration_s)})"
        yield STRONG, f"Enter at the scanner: {plan.n_volumes} volumes, TR {plan.tr_s:g} s, {length}"
    else:
        yield PLAIN, f"No scanner: {plan.n_trials} trials, about {minutes(plan.duration_s)}"


def _verdict(item: Item) -> Iterator[Line]:
    assert item.attempt is not None
    name, log = (
        f"{item.attempt.run.task}, run {item.attempt.run.number}, attempt {item.attempt.number}",
        item.log,
    )
    if log is None:
        yield BAD, f"{'SET ASIDE' if item.earlier else 'REPEAT'} {name}: it recorded nothing"
        yield PLAIN, f"  {last_words(item.output) if item.output else ''}"
    else:
        kept = "SET ASIDE" if item.earlier else "KEPT BY YOU" if item.decision == "kept" else "REPEAT"
        yield (BAD, f"{kept} {name}") if log.repeat_because else (GOOD, f"KEEP {name}")
        yield from ((CAUTION, f"  {reason}") for reason in log.repeat_because)
        yield from ((PLAIN, f"  {line}") for line in textwrap.wrap(log.totals, _WIDTH))
        yield from ((PLAIN, f"  {warning}") for warning in log.warnings if warning not in log.repeat_because)
    if item.earlier:
        yield STRONG, f"  Attempt {item.earlier.attempt} still counts."
    yield from ((QUIET, f"  Note: {note}") for note in item.notes)


def _running(live: Live) -> Iterator[Line]:
    header, counts = live.header, live.counts
    if not header:
        yield STRONG, "Loading. Do not start the scanner yet."
        yield PLAIN, "If the tracker's screen opens: calibrate, then press Escape."
        return
    yield STRONG, f"{header['run']}, attempt {header['attempt']}: {live.stage}"
    if live.stage == "ready" and header["scanned"]:
        how = (
            "Press F5 to start the scanner" if header["rig"]["scanner"]["start_port"] else "Start the scanner"
        )
        yield GOOD, f"{how}: {header['n_volumes']} volumes, TR {header['protocol']['tr_s']:g} s"
    elif live.stage == "ready":
        yield GOOD, "The participant starts it with a button"
    yield from ((BAD, f"ALARM: {alarm}") for alarm in reversed(live.alarms[-4:]))
    n_asked = counts["right"] + counts["wrong"] + counts["none"]
    if header["series_trials"]:
        yield PLAIN, f"Trials    {n_asked} of {len(header['series_trials'])}"
    else:
        yield PLAIN, f"Time left {minutes(live.left_s)}"
    if header["scanned"]:
        n_pulses = header["n_volumes"] // header["rig"]["scanner"]["volumes_per_pulse"]
        yield PLAIN, f"Pulses    {counts['pulse']} of {n_pulses}"
    level = "" if live.difference is None else f"; staircase at {live.difference:g}"
    score = f"{counts['right']} of {n_asked} ({counts['right'] / n_asked:.0%})" if n_asked else "none yet"
    what = "Accuracy" if header["graded"] else "Answered"
    yield PLAIN, f"{what}  {score}; {counts['none']} missed, {counts['false_alarm']} stray presses{level}"
    if counts["tracker"]:
        share, off_deg = live.gaze()
        where = "no eye seen" if off_deg is None else f"{off_deg:.1f} deg off, {share:.0%} tracked"
        yield PLAIN if share > 0.5 else CAUTION, f"Gaze      {where}; {counts['fixation_break']} breaks"
    yield PLAIN, f"Frames    {counts['dropped']} of {counts['frame']} dropped"
    if live.message:
        yield CAUTION, live.message
