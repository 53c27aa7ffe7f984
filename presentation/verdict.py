"""What went wrong in a run, and which of it is reason to repeat the run."""

from collections.abc import Iterator
from typing import NamedTuple

from striate.presentation.timeline import Timeline
from striate.protocols.runlog import Behaviour, Timing
from striate.protocols.schedule import STIMULUS_TRACK


class Finding(NamedTuple):
    text: str
    repeat: bool = False
    """False if the data are sound, or can be mended afterwards."""


def half_done(timeline: Timeline, behaviour: Behaviour) -> bool:
    """Such a self-paced block counts even if it is cut short, and the next one takes over the rest."""
    return timeline.self_paced and 2 * behaviour.n_probes >= len(timeline.journal.header["series_trials"])


def findings(timeline: Timeline, timing: Timing, behaviour: Behaviour) -> Iterator[Finding]:
    """Alarms come without their detail, which can name paths."""
    journal = timeline.journal
    if timeline.status != "complete":
        text = f"The run is incomplete: {timeline.status} at {timing.recorded_s:.1f} s."
        counts = half_done(timeline, behaviour)
        yield Finding(text + " The next block takes over the rest." * counts, not counts)
    if timeline.status == "interrupted" and not journal.header["emulated"]:
        for record in journal.of("tracker")[:1]:
            yield Finding(f"The EyeLink's own file was not fetched. It is on the host as {record['edf']}.")
    if timeline.scanned:
        yield from _of_pulses(timeline, timing)
    yield from _of_screen(timeline, timing)
    yield from _of_participant(timeline, behaviour)
    if journal.n_damaged:
        yield Finding(f"{journal.n_damaged} lines of the journal are damaged.")
    yield from dict.fromkeys(
        Finding(alarm["message"], alarm.get("repeat", False)) for alarm in journal.of("alarm")
    )


def _of_pulses(timeline: Timeline, timing: Timing) -> Iterator[Finding]:
    journal, fit = timeline.journal, timeline.fit
    planned_tr_s, n_planned = journal.header["protocol"]["tr_s"], journal.header["n_volumes"]
    if not timing.verified:
        yield Finding(
            "Onsets are unverified: with fewer than two pulses they rest on the start signal and the "
            "nominal TR.",
            journal.header["rig"]["scanner"]["source"] != "none",
        )
    if fit.tr_s != planned_tr_s * timeline.volumes_per_pulse:
        yield Finding(
            f"The pulses show a TR of {timing.tr_s:.4f} s, not the protocol's {planned_tr_s:g} s.", True
        )
    if fit.n_before:
        yield Finding(
            "A signal that was not the scanner's started the run; onsets count from the first real pulse.",
            True,
        )
    if timing.n_missed + fit.n_stray > 0.02 * fit.n_volumes:
        yield Finding(f"{timing.n_missed} pulses were missed and {fit.n_stray} fitted no volume.")
    if timeline.status != "complete":
        return
    if timing.verified and (n_volumes := timeline.n_volumes) != n_planned:
        stopped_early = n_volumes < n_planned - 2 * timeline.volumes_per_pulse
        yield Finding(f"The pulses span {n_volumes} volumes; {n_planned} were planned.", stopped_early)
    if not any(record["pulses_stopped"] for record in journal.of("end")):
        yield Finding("Logging ended before the pulses did.")


def _of_screen(timeline: Timeline, timing: Timing) -> Iterator[Finding]:
    if (share := timing.n_dropped / max(timing.n_frames, 1)) > 0.01:
        yield Finding(f"{timing.n_dropped} of {timing.n_frames} frames were dropped.", share > 0.05)
    if (error_ms := timing.worst_onset_error_ms) > 2 * 1000 / timing.refresh_hz:
        yield Finding(f"An onset was {error_ms:.0f} ms from its plan (events hold the measured times).")
    trials = [record for record in timeline.journal.of("trial") if record["track"] == STIMULUS_TRACK]
    if n_unshown := sum(not record["shown"] for record in trials):
        yield Finding(
            f"{n_unshown} trials passed while the screen was stalled, and are not in the events.", True
        )


def _of_participant(timeline: Timeline, behaviour: Behaviour) -> Iterator[Finding]:
    journal, n_asked, n_answered = timeline.journal, behaviour.n_probes, behaviour.n_answered or 0
    if n_asked >= 10 and n_answered < 0.6 * n_asked:
        yield Finding(f"Only {n_answered} of {n_asked} task targets were answered.", True)
    elif behaviour.staircase and n_answered >= 30 and behaviour.n_hits < 0.58 * n_answered:
        yield Finding(f"Only {behaviour.n_hits} of {n_answered} answers were right, as if guessed.", True)
    elif timeline.self_paced and n_answered >= 30 and behaviour.n_hits < 0.12 * n_answered:
        yield Finding(f"Only {behaviour.n_hits} of {n_answered} answers were right. Check the buttons.", True)
    if n_asked and (n_stray := behaviour.n_false_alarms) > max(2 * n_asked, 20):
        yield Finding(f"{n_stray} presses answered no target, so the hits mean little.", True)
    n_trials = sum(record["track"] == STIMULUS_TRACK for record in journal.of("trial"))
    if not timeline.self_paced and n_trials >= 8 and behaviour.n_fixation_breaks > n_trials / 4:
        yield Finding(f"Fixation was broken in {behaviour.n_fixation_breaks} of {n_trials} trials.", True)
    if n_given_up := sum(record["outcome"] == "given_up" for record in journal.of("trial_end")):
        yield Finding(f"{n_given_up} trials were given up for want of fixation, and left for the next block.")
    if timeline.self_paced and not journal.of("tracker"):
        yield Finding("There was no tracker, so gaze was not checked.")
