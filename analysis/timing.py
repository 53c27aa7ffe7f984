"""A run's TR and length, as its image, sidecars and log agree on them."""

import math
from collections.abc import Mapping
from pathlib import Path

from striate.analysis.bids import RunFiles
from striate.analysis.layouts import Image
from striate.protocols.errors import StriateError
from striate.protocols.runlog import RunLog

_TR_TOLERANCE = 1e-3


def seconds(values: Mapping[str, object], key: str, header: Image) -> float | None:
    if (value := values.get(key)) is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 60:
        raise StriateError(
            f"The sidecar of {header.path} gives {key} as {value!r}. "
            "Write seconds, without quotes, such as 2.0."
        )
    return float(value)


def repetition_time(
    header: Image, values: Mapping[str, object], raw: Mapping[str, object], log: RunLog | None, fmriprep: bool
) -> float:
    """The TR in seconds. `values` are from the image's sidecars, and `raw` from those of its source."""
    sidecar_s, raw_s = (seconds(own, "RepetitionTime", header) for own in (values, raw))
    # fMRIPrep 23.2.0 wrote 1 s into its headers, whatever the TR.
    header_s = None if fmriprep and header.tr_s == 1 and (sidecar_s or raw_s) else header.tr_s
    sources = {
        "its sidecar": sidecar_s,
        "the raw image's sidecar": raw_s,
        "its header": header_s,
        "the run's log": log and log.timing.tr_s,
    }
    stated = {source: tr_s for source, tr_s in sources.items() if tr_s}
    if not (sidecar_s or raw_s or header_s):
        raise StriateError(f"{header.path} states no TR. Give RepetitionTime in its _bold.json sidecar.")
    (first, tr_s), *others = stated.items()
    for source, other_s in others:
        if not math.isclose(tr_s, other_s, rel_tol=_TR_TOLERANCE):
            raise StriateError(
                f"{header.path} has a TR of {tr_s:g} s by {first}, but {other_s:g} s by {source}. "
                "Correct the wrong one, or check that this is the run's image."
            )
    # Logged onsets count volumes of the log's TR, so a TR rounded otherwise would let them drift.
    return log.timing.tr_s if log and log.timing.verified else tr_s


def usable_volumes(root: Path, run: RunFiles, header: Image, log: RunLog) -> int:
    timing, extra = log.timing, header.n_volumes - log.timing.n_volumes
    # When a run is cut short the scanner may go on unlogged, or stop within a volume that it announced.
    explained = extra == 0 or (not log.complete and extra >= -1)
    if timing.verified and timing.offset_volumes is None and not explained:
        raise StriateError(
            f"{header.path} has {header.n_volumes} volumes, but the pulses account for {timing.n_volumes}, "
            "so its onsets are in doubt. State how many stored volumes precede the first pulse (0 if the "
            f"difference is at the end): striate amend {root} {run.name} --offset N"
        )
    return header.n_volumes if log.complete else min(header.n_volumes, int(timing.recorded_s / timing.tr_s))
