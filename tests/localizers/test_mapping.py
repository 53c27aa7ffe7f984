import numpy as np
import pytest

from striate.localizers.mapping import aperture, mapping_blocks, mapping_regions, white_checks
from striate.protocols.loading import load_protocol

PROTOCOL = load_protocol("occlusion-block")
STEP_DEG = 0.01
X_DEG, Y_DEG = np.meshgrid(
    np.arange(-1, 12, STEP_DEG) + 0.004, np.arange(-10, 1, STEP_DEG) + 0.004, sparse=True
)


def test_target_and_surround_lie_apart_and_have_their_areas():
    target, surround = (aperture(boxes, X_DEG, Y_DEG) for boxes in mapping_regions(PROTOCOL).values())
    assert not (target & surround).any()
    assert target.sum() * STEP_DEG**2 == pytest.approx(9.6 * 7.5)
    assert surround.sum() * STEP_DEG**2 == pytest.approx(10.9 * 8.65 - (10.9 - 0.71) * (8.65 - 0.71))


@pytest.mark.parametrize("index", [0, 1], ids=["target", "surround"])
def test_every_check_reverses_eight_times_a_second_about_a_steady_mean(index):
    trials, pictures = mapping_blocks(PROTOCOL)
    (phase,) = trials[index].phases
    first, second = (pictures[frame.stimulus[0]] for frame in phase.frames)
    white = white_checks(first, X_DEG, Y_DEG)
    assert phase.frame_s == (0.125, 0.125)
    assert (white != white_checks(second, X_DEG, Y_DEG)).all()
    assert white[aperture(first.boxes, X_DEG, Y_DEG)].mean() == pytest.approx(0.5, abs=0.005)
