import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

from striate.protocols.errors import StriateError
from striate.synthesis.samples import photograph
from striate.synthesis.trunk import load_trunk


@pytest.fixture(scope="session")
def random_weights(tmp_path_factory):
    """A function from a VGG's name to a file of random convolutions for it."""

    def make(network):
        if not (path := tmp_path_factory.getbasetemp() / f"{network}.safetensors").exists():
            with torch.device("meta"):
                shapes = {
                    name: value.shape for name, value in timm.create_model(network).state_dict().items()
                }
            generator = torch.Generator().manual_seed(0)
            state = {
                name: torch.randn(shape, generator=generator)
                * (2 / (9 * shape[1] if shape[1:] else 1e4)) ** 0.5
                for name, shape in shapes.items()
                if name.startswith("features.")
            }
            save_file(state, path)
        return path

    return make


@pytest.fixture(scope="session")
def vgg16():
    try:
        return load_trunk("vgg16")
    except StriateError as error:
        pytest.skip(str(error))


@pytest.fixture
def photos(tmp_path):
    """A folder with one colour and one grey photograph."""
    (folder := tmp_path / "photos").mkdir()
    photograph("coffee").resize((150, 100), Image.Resampling.LANCZOS).save(folder / "cup.jpg")
    photograph("camera").resize((96, 96), Image.Resampling.LANCZOS).save(folder / "man.png")
    return folder
