"""The settings of the analysis of gaze."""

from pydantic import Field

from striate.protocols.settings import Settings


class GazeSettings(Settings):
    radius_deg: float = Field(1.5, gt=0, le=45)
    """Gaze further than this from fixation is away."""
    min_duration_s: float = Field(0.15, gt=0, le=10)
    """Gaze that is seen away for this long is an eye movement."""
    blink_margin_s: float = Field(0.1, ge=0, le=1)
    """Time left out before and after each blink, when the lid distorts the pupil."""
    detrend: bool = True
    """Whether to remove offset and drift from each sequence. If not, fixation is the screen's centre."""
    segment_s: float = Field(96.0, ge=5, le=100_000)
    """About how long a stretch is detrended at a time, where the events name no sequences."""
    permutations: int = Field(2000, ge=100, le=100_000)
    """Permutations behind each test across conditions."""
