"""One run through every step, with an account of what was done."""

from dataclasses import dataclass, field

import numpy as np

from striate.analysis.preprocessing.field import Field, estimate_field, shift_in, unwarp
from striate.analysis.preprocessing.fieldmaps import Unwarping
from striate.analysis.preprocessing.images import load, load_template
from striate.analysis.preprocessing.motion import (
    STILL_MM,
    estimate_motion,
    is_still,
    make_template,
    shows_anatomy,
)
from striate.analysis.preprocessing.options import PreprocessOptions
from striate.analysis.preprocessing.resampling import MAX_UNSEEN, close_gaps, resample_run
from striate.analysis.preprocessing.rigid import MIN_MATCH, MIN_SLICES, is_thin, register, to_parameters
from striate.analysis.preprocessing.runs import Run
from striate.analysis.preprocessing.slices import shift_slices
from striate.analysis.preprocessing.splines import Volume, array_affine
from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid, Singles
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats

_GOOD_MATCH = 0.8
_NOTABLE_LOSS = 0.01


@dataclass(frozen=True)
class Reference:
    """What all of a participant's runs are aligned to."""

    head: Volume
    grid: Grid
    run: str
    """The name of the run that it was made from."""
    key: str
    """The digest of its file."""
    unwarped: bool
    outdated: bool
    """Whether that run has been replaced since."""
    warnings: list[str]


@dataclass
class Account:
    steps: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Corrected:
    series: Singles
    """(volumes, k, j, i) on the reference's grid."""
    motion: Floats | None
    """(volumes, 6), as `to_parameters` gives it; None if it was not estimated."""
    account: Account


class Fields:
    """Estimates fields, and keeps the latest, which a visit's runs usually share."""

    def __init__(self) -> None:
        self._latest: tuple[object, Field] | None = None

    def shift(self, template: Volume, unwarping: Unwarping) -> tuple[Singles, int]:
        """The distortion of a run's template, in voxels, and its axis."""
        first, second = unwarping.pair
        paths = first.header.path, second.header.path
        if not self._latest or self._latest[0] != paths:
            one, two = load_template(first.header), load_template(second.header)
            alike = unwarping.n_bold != 1
            self._latest = paths, estimate_field(one, first.encoding, two, second.encoding, alike)
        shift, match = shift_in(template, unwarping.encoding, measured := self._latest[1])
        if min(match, measured.match) < MIN_MATCH:
            raise StriateError(
                f"{paths[0]} and {paths[1].name} do not show the same head as each other and as their run "
                f"(correlation {min(match, measured.match):.2f}). Check them, or go without: --no-unwarp."
            )
        return shift, unwarping.encoding.axis


def correct(
    run: Run, unwarping: Unwarping | None, reference: Reference, fields: Fields, options: PreprocessOptions
) -> Corrected:
    loaded, account, affine = load(run.header), Account(), array_affine(run.header.grid)
    series, shape = loaded.values, reference.head.values.shape
    if loaded.n_gaps:
        account.warnings.append(
            f"{loaded.n_gaps:,} voxels were NaN or infinite in some volumes, and were given their mean there."
        )
    moves = options.motion and shows_anatomy(series)
    if options.motion and not moves:
        account.warnings.append("Motion was not corrected: the images show no anatomy to align.")
    poses, placement, distortion = np.tile(np.eye(4), (len(series), 1, 1)), np.eye(4), None
    still = placed = True
    if moves or unwarping:
        template = head = make_template(series, affine)
    if unwarping:
        distortion = fields.shift(template, unwarping)
        head = unwarp(template, *distortion)
    if moves:
        # Before slice timing, which mixes volumes that were taken in different positions.
        motion = estimate_motion(series, template)
        # Errors of estimation follow the task a little, which would matter if they became regressors.
        if not (still := is_still(motion.poses, template.centre_mm)):
            poses = motion.poses
        is_source = run.name == reference.run and not reference.outdated
        found = placement if is_source else _place(run, head, reference, account)
        if not (placed := is_still(found[None], reference.head.centre_mm)):
            placement = found
        if motion.lost:
            account.warnings.append(
                f"{len(motion.lost)} of {len(series)} volumes look nothing like the rest and could not be "
                f"aligned; the first is number {motion.lost[0] + 1}."
            )

    _retime(run, series, options, account)
    if moves:
        _describe_motion(series.shape[1:], still, placed, reference, account)
    if unwarping and distortion:
        _describe_unwarping(unwarping, np.abs(distortion[0]) * head.voxel_mm[distortion[1]], head, account)
    if bool(unwarping) != reference.unwarped:
        account.warnings.append(
            f"Only one of this run and the reference ({reference.run}) was unwarped, so their shapes differ."
        )
    same_grid = series.shape[1:] == shape and np.allclose(affine, reference.head.affine, rtol=0, atol=0.01)
    if unwarping or not (still and placed and same_grid):
        to_index = np.linalg.inv(affine)
        matrix = to_index @ placement @ reference.head.affine
        series = resample_run(series, loaded.usable, shape, matrix, to_index @ poses @ affine, distortion)
        account.steps.append("Each volume was resampled once, by cubic B-spline, on the reference's grid.")
        _describe_losses(run, *close_gaps(series), reference, account)
    else:
        series *= loaded.usable  # takes away the stand-ins for voxels that are always NaN
    if not account.steps:
        account.steps.append("The images were not corrected in any way.")
    parameters = to_parameters(poses @ placement, reference.head.centre_mm) if moves else None
    return Corrected(series, parameters, account)


def _place(run: Run, head: Volume, reference: Reference, account: Account) -> Floats:
    fit = register(reference.head, head)
    if fit.match < MIN_MATCH:
        raise StriateError(
            f"{run.header.path} could not be aligned to {reference.run} (correlation {fit.match:.2f}). "
            f"Check that both show the same part of the same head, name another --reference, "
            f"or leave it out: --skip {run.name}"
        )
    if fit.match < _GOOD_MATCH:
        account.warnings.append(
            f"It matches the reference ({reference.run}) poorly, with a correlation of {fit.match:.2f}. "
            "Look at the two in a viewer."
        )
    return fit.pose


def _retime(run: Run, series: Singles, options: PreprocessOptions, account: Account) -> None:
    if run.retimed:
        account.steps.append("Slice timing had been corrected before, and was left as it was.")
    elif run.slices is None:
        if options.slice_timing:
            account.steps.append("Slice timing was not corrected, since the sidecar gives no SliceTiming.")
    elif not np.ptp(run.slices.times_s):
        account.steps.append("All slices were taken at once, so their timing needed no correction.")
    else:
        shift_slices(series, run.slices.axis, (run.slices.middle_s - run.slices.times_s) / run.tr_s)
        account.steps.append(
            "Slice timing was corrected by windowed-sinc interpolation to the middle of each volume's "
            f"acquisition ({run.slices.middle_s:g} s)."
        )
        if run.start_s:
            account.warnings.append(
                f"Its StartTime of {run.start_s:g} s was added to the slice times. If that stood for an "
                "earlier correction of slice timing, set SliceTimingCorrected to true in the raw sidecar."
            )


def _describe_motion(
    shape: tuple[int, ...], still: bool, placed: bool, reference: Reference, account: Account
) -> None:
    kind = "within the plane of the slices" if is_thin(shape) else "with six parameters"
    method = f"by rigid registration, {kind}, to one reference for all of the participant's runs"
    account.steps.append(f"Head motion was {'estimated' if still and placed else 'corrected'} {method}.")
    if still:
        where = "" if placed else " within a run"
        account.steps.append(f"Motion{where} of under {STILL_MM:g} mm (root mean square) was taken as none.")
    if is_thin(shape) or is_thin(reference.head.values.shape):
        account.warnings.append(
            f"With fewer than {MIN_SLICES} slices, motion across them can be neither measured nor corrected."
        )


def _describe_unwarping(unwarping: Unwarping, shift_mm: Singles, head: Volume, account: Account) -> None:
    source = ("a pair of images", "a BOLD run and an image", "two BOLD runs")[unwarping.n_bold]
    account.steps.append(
        f"Susceptibility distortion was estimated from {source} with opposite phase encoding, and undone "
        "with its effect on intensity."
    )
    if (largest_mm := np.percentile(shift_mm[head.values > head.values.mean()], 99)) > 25:
        account.warnings.append(
            f"Unwarping moved parts of the head by {largest_mm:.0f} mm. Look at the result."
        )


def _describe_losses(
    run: Run, bridged: Flags, dropped: Flags, reference: Reference, account: Account
) -> None:
    brightness = np.abs(reference.head.values)
    head = brightness >= 0.5 * brightness.mean()
    if dropped[head].all():
        raise StriateError(
            f"{run.header.path} covers none of the head in {reference.run}. Leave it out: --skip {run.name}"
        )
    if bridged[head].any() or dropped[head].any():
        account.steps.append(
            f"Voxels that were out of view for over {MAX_UNSEEN:.0%} of a run were set to zero, and shorter "
            "gaps were bridged linearly in time."
        )
    if (share := dropped[head].mean()) > _NOTABLE_LOSS:
        account.warnings.append(
            f"{dropped[head].sum():,} voxels of the head ({share:.0%}) were out of view and are zero."
        )
