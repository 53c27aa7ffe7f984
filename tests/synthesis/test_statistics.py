import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.spatial.distance import pdist

from striate.protocols.errors import StriateError
from striate.synthesis.generators import GENERATORS, generate_images
from striate.synthesis.samples import SAMPLES, photograph
from striate.synthesis.statistics import MEASURES, describe, difference, variation
from striate.synthesis.survey import survey_images


def grating(right_cycles, up_cycles, contrast=0.5):
    x, y = np.meshgrid(np.arange(64) / 64, -np.arange(64) / 64)
    return 0.5 + contrast * np.cos(2 * np.pi * (right_cycles * x + up_cycles * y))


def test_gratings_fall_in_their_bins_whatever_their_contrast():
    points = describe(
        np.array([grating(3, 0), grating(3, 0, 0.1), grating(10, 10), grating(0, 6), grating(-30, 30)])
    )
    assert points["orientation"].argmax(axis=1).tolist() == [0, 0, 2, 4, 6]
    assert points["spatial_frequency"].argmax(axis=1).tolist() == [0, 0, 2, 1, 8]
    np.testing.assert_allclose(points["contrast"][:2, 0], np.array([0.5, 0.1]) / np.sqrt(2))
    for measure in MEASURES[2:]:
        np.testing.assert_allclose(*points[measure][:2], atol=1e-12)


def test_variation_is_the_mean_pairwise_distance():
    points = np.random.default_rng(0).normal(size=(1100, 9))
    assert variation(points) == pytest.approx(pdist(points).mean())


def test_the_classic_sets_vary_as_their_designs_imply(tmp_path):
    table = survey_images([], tmp_path).variation.set_index("set")[list(MEASURES)]
    assert len(table) == len(GENERATORS)
    assert table.luminance["(luminance-modulation)"] == pytest.approx(101 / 297, rel=1e-3)
    for name, only in [("(luminance-modulation)", "luminance"), ("(contrast-modulation)", "contrast")]:
        assert table.loc[name].drop(only).max() < 1e-9
        assert table[only].idxmax() == name
    assert table.space.idxmax() == "(contrast-defined)"
    assert table.orientation.idxmax() == "(gratings)"
    assert table.loc["(image-scrambling)", ["luminance", "contrast"]].max() < 1e-9


@pytest.mark.parametrize("kind", GENERATORS)
def test_generators_stay_in_range(kind):
    images = GENERATORS[kind](80, np.random.default_rng(0))
    assert images.shape in ((100, 80, 80), (500, 80, 80))
    assert 0 <= images.min() < images.max() <= 1


def test_null_differences_are_significant_one_time_in_twenty():
    rng, second = np.random.default_rng(0), np.tile([0.0, 1, 1], 10)
    strata = np.repeat(np.arange(10.0), 3)
    p = [
        difference(rng.normal(size=(30, 4)) + 9 * strata[:, None], second, strata, rng).p for _ in range(200)
    ]
    assert 3 <= np.sum(np.array(p) <= 0.05) <= 18


def test_a_small_loss_of_contrast_is_flagged_once_images_are_paired_by_class(tmp_path):
    (folder := tmp_path / "set").mkdir()
    rows = ["file,class,Kind"]
    for name in SAMPLES:
        image = np.asarray(ImageOps.fit(photograph(name).convert("L"), (64, 64)), float)
        for kind, gain in (("natural", 1), ("faint", 0.9), ("copy", 1)):
            Image.fromarray((image.mean() + gain * (image - image.mean())).round().astype("u1")).save(
                folder / f"{name}-{kind}.png"
            )
            rows.append(f"{name}-{kind}.png,{name},{kind}")
    (folder / "images.tsv").write_text("\n".join(rows))
    survey = survey_images(folder, tmp_path / "out", by=["Kind"])
    assert survey.warnings == ["faint differs from natural in contrast."]
    with pytest.raises(StriateError, match="Did you mean 'kind'"):
        survey_images(folder, tmp_path / "out", by=["kinds"])


def test_generated_files_measure_like_their_generator_and_folders_are_compared(tmp_path):
    for kind in ("luminance-modulation", "contrast-modulation"):
        assert len(generate_images(kind, tmp_path / kind, size_px=64)) == 100
    survey = survey_images([tmp_path / "luminance-modulation", tmp_path / "contrast-modulation"], tmp_path)
    assert survey.variation.luminance[0] == pytest.approx(101 / 297, rel=1e-3)
    assert survey.differences.set_index("measure").confound[["luminance", "contrast"]].tolist() == [
        False,
        True,
    ]
