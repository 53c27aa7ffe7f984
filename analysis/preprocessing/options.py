"""The settings of preprocessing."""

from striate.protocols.settings import Settings


class PreprocessOptions(Settings):
    slice_timing: bool = True
    """Resample all slices at one moment, where the sidecar gives SliceTiming."""
    motion: bool = True
    """Align every volume to the participant's reference."""
    unwarp: bool = True
    """Undo distortion, where images with reversed phase encoding are linked to the run."""
    reference: str | None = None
    """The run whose grid and head position all share, such as `ses-2_run-01`. None keeps the one in use."""
    skip: tuple[str, ...] = ()
    """Runs to leave out, by name or by entities such as `run-03`."""
