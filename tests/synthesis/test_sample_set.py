"""The synths that ship with striate."""

import numpy as np

from striate.protocols.images import file_hash, read_image
from striate.protocols.protocol import BUILTIN
from striate.protocols.stimuli import read_catalogue
from striate.synthesis.controls import likeness, luminance
from striate.synthesis.samples import SAMPLES

FOLDER = BUILTIN / "stimuli" / "synths"


def test_the_set_is_small_credited_and_as_listed():
    listed = {name: row["sha256"] for name, row in read_catalogue(FOLDER).items()}
    assert listed == {path.name: file_hash(path) for path in FOLDER.rglob("*.png")}
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 5e6
    credits = (FOLDER / "CREDITS.md").read_text("utf-8")
    assert all(f"| {name} | {sample.credit} |" in credits for name, sample in SAMPLES.items())


def test_each_photograph_has_two_matched_synths_that_differ():
    pixels = []
    for name in SAMPLES:
        pair = [read_image(FOLDER / f"{name}_pool4_1x1_s{n}_matched.png") for n in (1, 2)]
        found = [likeness(image, read_image(FOLDER / f"{name}_natural.png")) for image in pair]
        assert [own.histogram_error for own in found] == [0, 0]
        # The dark sky has few grey levels, and rounding to them outweighs its weakest frequencies.
        assert min(own.spectrum_r for own in found) > (0.98 if name == "hubble_deep_field" else 0.99)
        pixels.append(np.corrcoef([luminance(image).ravel() for image in pair])[0, 1])
    assert np.median(pixels) < 0.2
