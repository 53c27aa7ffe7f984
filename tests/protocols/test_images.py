"""One picture, saved in the ways that labs save them."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from striate.protocols.errors import StriateError
from striate.protocols.images import read_grey
from support.studies import CARD_GREYS, card


def quadrants(path):
    return np.asarray(read_grey(path, (100, 80), 128))[20::40, 25::50].ravel().tolist()


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *[(mode, ".png") for mode in ("L", "LA", "P", "RGB", "RGBA")],
        *[("RGB", suffix) for suffix in (".JPG", ".bmp", ".tif", ".webp", ".gif")],
        ("CMYK", ".jpg"),
    ],
)
def test_every_mode_and_format_gives_the_same_greys(tmp_path, mode, suffix):
    card().convert(mode).save(path := tmp_path / f"card{suffix}")
    assert quadrants(path) == pytest.approx(list(CARD_GREYS.values()), abs=2)  # lossy formats


@pytest.mark.parametrize(
    ("dtype", "suffix"), [("<u2", ".png"), ("<u2", ".tif"), (">u2", ".tif"), ("<u2", ".pgm")]
)
def test_16_bits_are_scaled_and_not_clipped(tmp_path, dtype, suffix):
    Image.fromarray((np.asarray(card()).astype(int) * 257).astype(dtype)).save(
        path := tmp_path / f"a{suffix}"
    )
    assert quadrants(path) == list(CARD_GREYS.values())


def test_a_cameras_orientation_tag_is_obeyed(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    card().transpose(Image.Transpose.ROTATE_90).save(tmp_path / "card.jpg", exif=exif)
    assert quadrants(tmp_path / "card.jpg") == pytest.approx(list(CARD_GREYS.values()), abs=2)


def test_transparency_shows_the_background(tmp_path):
    Image.new("RGBA", (10, 8)).save(tmp_path / "clear.png")
    assert quadrants(tmp_path / "clear.png") == [128] * 4


def test_another_shape_is_cropped_and_not_squeezed(tmp_path):
    wide = Image.new("L", (600, 160), 255)
    wide.paste(card(), (200, 0))
    wide.save(tmp_path / "wide.png")
    assert quadrants(tmp_path / "wide.png") == list(CARD_GREYS.values())


def test_unreadable_images_get_a_message(tmp_path):
    card().save(tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:100])
    (tmp_path / "empty.jpg").touch()
    card().convert("F").save(tmp_path / "float.tif")
    faults = {
        "cut.png": "cannot be read",
        "empty.jpg": "cannot be read",
        "float.tif": "has 32-bit",
        "no.png": "does not",
    }
    for name, fault in faults.items():
        with pytest.raises(StriateError, match=f"{name} {fault}"):
            quadrants(tmp_path / name)
