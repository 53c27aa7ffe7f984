import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageOps
from skimage.color import rgb2hsv

from striate.protocols.errors import StriateError
from striate.protocols.images import read_image
from striate.synthesis import controls
from striate.synthesis.samples import photograph
from striate.synthesis.transform import match_images, normalise_scenes, scramble_images


def picture(name, size=(128, 96)):
    return np.array(ImageOps.fit(photograph(name), size))


def amplitudes(image):
    return np.abs(np.fft.fft2(np.asarray(Image.fromarray(image).convert("L"), float)))


def log_r(one, other):
    return np.corrcoef(*(np.log(amplitudes(image).ravel()[1:] + 1e-6) for image in (one, other)))[0, 1]


@pytest.mark.parametrize(
    ("name", "model"), [("coffee", "astronaut"), ("grass", "camera"), ("chelsea", "coins")]
)
def test_matching_gives_the_histogram_exactly_and_the_spectrum_nearly(name, model):
    image, wanted = picture(name), picture(model)
    matched = controls.match_image(image, wanted)
    assert (
        Image.fromarray(matched).convert("L").histogram() == Image.fromarray(wanted).convert("L").histogram()
    )
    assert log_r(image, wanted) < 0.9
    assert log_r(matched, wanted) > 0.99
    assert controls.likeness(matched, wanted).spectrum_r == pytest.approx(log_r(matched, wanted), abs=0.002)


@given(arrays(np.uint8, (4, 4, 3)), arrays(np.uint8, (4, 4)))
def test_any_colour_can_take_any_luminance(image, wanted):
    np.testing.assert_array_equal(controls.luminance(controls.with_luminance(image, wanted * 1.0)), wanted)


def test_colours_keep_their_hue():
    image = picture("coffee")
    before, after = (
        rgb2hsv(image),
        rgb2hsv(controls.with_luminance(image, controls.luminance(image)[::-1] * 0.6 + 50)),
    )
    turn = (after[..., 0] - before[..., 0] + 0.5) % 1 - 0.5
    assert np.abs(turn[np.ptp(image, axis=2) > 40]).max() < 0.02


def test_scenes_get_one_spectrum_and_keep_their_phases():
    scenes = [picture(name) for name in ("astronaut", "coffee", "camera")]
    made = controls.mean_spectrum(scenes)
    assert np.ptp([image.mean() for image in made]) < 0.1
    assert np.ptp([image.std() for image in made]) < 0.1
    mean = np.mean([amplitudes(scene) for scene in scenes], axis=0).ravel()[1:]
    for scene, image in zip(scenes, made, strict=True):
        assert np.corrcoef(amplitudes(image).ravel()[1:], mean)[0, 1] > 0.999
        turn = np.angle(np.fft.fft2(image) / np.fft.fft2(controls.luminance(scene)))
        assert np.median(np.abs(turn)) < 0.05


@given(st.integers(8, 21), st.integers(8, 21), st.floats(0, 1))
def test_blending_phases_keeps_every_amplitude(height, width, coherence):
    values = np.random.default_rng(0).random((height, width, 3))
    blended = controls.blend_phases(values, coherence, np.random.default_rng(1))
    np.testing.assert_allclose(
        *(np.abs(np.fft.fft2(own, axes=(0, 1))) for own in (blended, values)), atol=1e-9
    )


def test_likeness_to_the_original_falls_with_coherence():
    image = picture("grass")
    made = [controls.scramble_phases(image, level, np.random.default_rng(0)) for level in (1, 0.7, 0.4, 0)]
    r = [np.corrcoef(own.ravel(), image.ravel())[0, 1] for own in made]
    np.testing.assert_array_equal(made[0], image)
    np.testing.assert_allclose(r, np.sinc([0, 0.3, 0.6, 1]), atol=0.06)


def test_grid_scrambling_moves_whole_tiles():
    def tiles(image):
        return [image[y : y + 24, x : x + 32].tobytes() for y in range(0, 96, 24) for x in range(0, 128, 32)]

    image = picture("coffee", (130, 98))
    scrambled = tiles(controls.scramble_grid(image, 4, np.random.default_rng(0)))
    assert sorted(scrambled) == sorted(tiles(image[1:, 1:]))
    assert scrambled != tiles(image[1:, 1:])


def test_the_controls_on_files(photos, tmp_path):
    out = tmp_path / "out"
    matched = match_images(photos / "cup.jpg", photos / "man.png", out)
    assert (matched.file[0], matched.histogram_error[0]) == ("cup_matched.png", 0)
    with pytest.raises(StriateError, match=r"96 x 96 pixels.*--size"):
        normalise_scenes(photos, out)
    scenes = normalise_scenes(photos, out, size_px=(100, 80))
    image = read_image(out / "cup_normalized.png")
    assert scenes.visible_mean[0] == pytest.approx((image.sum() - image[40:, 50:].sum()) / 6000, abs=1e-4)
    for _ in range(2):
        made = scramble_images(photos, photos, coherences=[0, 0.25], grids=[4])
        assert made.file[:3].tolist() == ["cup_phase000.png", "cup_phase025.png", "cup_grid4.png"]
        assert len(made) == 6
    with pytest.raises(StriateError, match="seed = 0, not 1"):
        scramble_images(photos, photos, seed=1)
    with pytest.raises(StriateError, match="--coherence from 0 to 1"):
        scramble_images(photos, out, coherences=[50])


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.tif", lambda image, path: image.convert("CMYK").save(path)),
        ("a.png", lambda image, path: image.convert("RGBA").save(path)),
        ("a.png", lambda image, path: image.quantize(256).save(path)),
        ("a.jpg", lambda image, path: image.rotate(90, expand=True).save(path, exif=turned(), quality=98)),
    ],
)
def test_colour_images_as_labs_have_them_read_alike(tmp_path, name, save):
    image = picture("coffee")
    save(Image.fromarray(image), tmp_path / name)
    assert np.abs(read_image(tmp_path / name) - image.astype(float)).mean() < 3  # lossy formats


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif
