import h5py
import numpy as np
import pytest
import timm
import torch
from PIL import ImageOps

from striate.protocols.errors import StriateError
from striate.synthesis.features import Extractor, extract_features
from striate.synthesis.samples import photograph


@pytest.fixture(scope="module")
def resnet():
    try:
        Extractor("resnet18", ["conv1"])
    except StriateError as error:
        pytest.skip(str(error))
    return timm.create_model("resnet18", pretrained=True).eval()


def test_features_equal_timms_own_with_its_own_preprocessing(resnet):
    images = [ImageOps.fit(photograph(name), (224, 224)) for name in ("chelsea", "camera")] * 5
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(resnet) | {"crop_pct": 1.0})
    inputs = torch.stack([transform(image.convert("RGB")) for image in images])
    found = Extractor("resnet18", ["last_fc", "bn1", "last_conv"])(np.array(image) for image in images)
    with torch.no_grad():
        expected = {
            "last_fc": resnet(inputs),
            "bn1": resnet.bn1(resnet.conv1(inputs)),
            "last_conv": resnet.forward_features(inputs),
        }
    for layer, values in expected.items():
        np.testing.assert_allclose(found[layer], values.flatten(1), atol=1e-3)
    assert 281 <= found["last_fc"][0].argmax() <= 285  # ImageNet's domestic cats


def test_a_vggs_pools_have_their_usual_names(vgg16):
    found = Extractor("vgg16", ["pool1", "pool4", "features.23"], size_px=64)(
        [np.array(photograph("coffee"))[:64, :64]]
    )
    assert (found["pool1"].shape, found["pool4"].shape) == ((1, 64 * 32 * 32), (1, 512 * 4 * 4))
    np.testing.assert_array_equal(found["pool4"], found["features.23"])


def test_a_folder_becomes_a_file_of_pooled_features(resnet, photos, tmp_path):
    assert extract_features(photos, tmp_path / "f.h5", "resnet18", ["layer2"], pool=2) == {"layer2": (2, 512)}
    extract_features(photos, tmp_path / "whole.h5", "resnet18", ["layer2"])
    with h5py.File(tmp_path / "f.h5") as pooled, h5py.File(tmp_path / "whole.h5") as whole:
        assert pooled["file"].asstr()[:].tolist() == ["cup.jpg", "man.png"]
        expected = whole["layer2"][:].reshape(2, 128, 2, 14, 2, 14).mean(axis=(3, 5))
        np.testing.assert_allclose(pooled["layer2"], expected.reshape(2, -1), atol=1e-4)


@pytest.mark.parametrize(
    ("network", "layer", "message"),
    [
        ("resnet18", "layr2", "Did you mean 'layer2'"),
        ("resnet81", "fc", "Did you mean"),
        ("resnet18.x", "fc", "no weights"),
    ],
)
def test_wrong_names_are_refused(photos, tmp_path, network, layer, message):
    with pytest.raises(StriateError, match=message):
        extract_features(photos, tmp_path / "f.h5", network, [layer])
    assert not (tmp_path / "f.h5").exists()
