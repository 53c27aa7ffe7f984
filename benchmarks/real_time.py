"""A whole run in real time under Xvfb, held to the clock of the process that sends its pulses.

    python benchmarks/real_time.py [--short] [--serial]

The sender's clock is 200 ppm slow, and its pulses are jittered (SD 0.5 ms), missed (5%) and doubled (5%).
The wall clock of the presenting process steps by a second in mid-run; that needs a C compiler.

The true onset of a trial is its flip's stamp, on the monotonic clock that both processes share, measured
against the sender's stamps less the jitter that it added. No photodiode checks that stamp.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scanner_room import scanner_room

from striate.localizers.planning import plan_run
from striate.presentation.run import run_protocol
from striate.protocols.journal import read_journal
from striate.protocols.runlog import read_runlog

PERIOD_S, DELAY_S, FRAME_MS = 1.0002, 0.5, 1000 / 60
SHORT = "blocks = {n_sequences = 1, block_s = 4, rest_s = 2}\nmapping.n_sequences = 1"


def present(study: str) -> None:
    from psychtoolbox import GetSecs

    before_s = GetSecs() - time.perf_counter()
    run_protocol("bench", study, "01")
    print("Stepped", GetSecs() - time.perf_counter() - before_s)


def unruly_pulses(n_volumes: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    times_s = DELAY_S + np.arange(n_volumes) * PERIOD_S + rng.normal(0, 0.0005, n_volumes)
    times_s = np.delete(times_s, rng.choice(range(1, n_volumes - 1), n_volumes // 20, replace=False))
    bounces_s = rng.choice(times_s, n_volumes // 20, replace=False) + rng.uniform(
        0.005, 0.015, n_volumes // 20
    )
    return np.sort(np.r_[times_s, bounces_s])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--short", action="store_true", help="a run of 42 s instead of 696 s")
    parser.add_argument("--serial", action="store_true", help="pulses as serial bytes instead of key events")
    parser.add_argument("--present", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.present:
        present(options.present)
        return

    with scanner_room(SHORT * options.short, serial="scanner" if options.serial else "buttons") as room:
        plan = plan_run("bench", room.study.root)
        signals = [
            (t, "byte" if options.serial else "key", "5") for t in unruly_pulses(plan.n_volumes).tolist()
        ]
        library, source = room.study.root / "stepping_clock.so", Path(__file__).with_name("stepping_clock.c")
        step_at = f"-DSTEP_AT_S={time.monotonic() + plan.duration_s / 2:.0f}"
        subprocess.run(["cc", "-shared", "-fPIC", step_at, source, "-o", library, "-ldl"], check=True)
        output, sent = room.drive([__file__, "--present", room.study.root], signals, LD_PRELOAD=str(library))
        (attempt,) = room.study.attempts()
        journal, timing = read_journal(attempt.journal), read_runlog(attempt.sidecar).timing
        events = pd.read_csv(attempt.folder / "events.tsv", sep="\t")

    flips_s = np.array([record["t"] for record in journal.of("trial") if record["track"] == "stimulus"])
    # The sender's first volume by its own stamps, which run a little behind its timetable.
    first_s = DELAY_S + np.median(np.array(sent["sent_s"]) - [time_s for time_s, _, _ in signals])
    true_s = (flips_s - first_s) / PERIOD_S
    from_plan_ms = abs(true_s - plan.events().onset).max() * 1000
    from_truth_ms = abs(events.onset - true_s).max() * 1000
    stepped_s = float(output.rpartition("Stepped")[2].split()[0])
    stamps_s = [record["t"] for record in journal.of("pulse")]
    print(f"{plan.duration_s:g} s; the wall clock stepped by {stepped_s:.3f} s")
    print(f"Pulses: {len(stamps_s)} of {len(signals)} logged")
    print(
        f"Found {timing.n_missed} missed and {timing.n_doubled} doubled (true: {plan.n_volumes // 20} each)"
    )
    if len(stamps_s) == len(signals):
        late_ms = (np.array(stamps_s) - sent["sent_s"]) * 1000
        print(f"Stamp after sending: median {np.median(late_ms):.3f} ms, worst {abs(late_ms).max():.3f} ms")
    print(f"Volumes: {timing.n_volumes} of {plan.n_volumes}; drift {timing.drift_ppm:g} ppm (true: 200)")
    print(f"Frames: {timing.n_dropped} of {timing.n_frames} dropped; worst {timing.worst_interval_ms:.1f} ms")
    print(f"Worst of {len(events)} onsets from plan: {from_plan_ms:.2f} ms (limit {FRAME_MS:.1f})")
    print(f"Worst logged onset from the truth: {from_truth_ms:.3f} ms (limit 1)")
    passed = (len(stamps_s), timing.n_volumes) == (len(signals), plan.n_volumes)
    passed &= from_plan_ms < FRAME_MS and from_truth_ms < 1 and round(stepped_s) == 1
    print("Passed" if passed else "FAILED")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
