"""Model IT recovers simulated neurons, finds nothing in noise, and agrees with scikit-learn."""

import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression
from typer.testing import CliRunner

from striate.analysis.behaviour.features import read_features
from striate.analysis.neural.fitting import fit_model
from striate.analysis.neural.layers import Choice
from striate.analysis.neural.model_it import fit_model_it, predict_model_it
from striate.analysis.neural.pls import fit_pls, inner_products
from striate.cli.main import app
from striate.protocols.errors import StriateError


def population(n_images=150, n_sites=12, seed=0):
    """Features and firing rates that share four hidden causes."""
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(n_images, 4))
    features = causes @ rng.normal(size=(4, 200)) + rng.normal(size=(n_images, 200))
    return features.astype(np.float32), 20 + 3 * causes @ rng.normal(size=(4, n_sites)), rng


def column_r(one, other):
    return np.array([np.corrcoef(a, b)[0, 1] for a, b in zip(one.T, other.T, strict=True)])


@pytest.mark.parametrize(("n_images", "n_sites"), [(60, 1), (60, 12), (30, 50), (140, 110)])
def test_predictions_equal_scikit_learns(n_images, n_sites):
    features, rates, rng = population(n_images + 10, n_sites)
    responses = (rates + rng.normal(size=rates.shape))[:n_images]
    products, scale = inner_products(features)[:, :n_images], responses.std(axis=0)
    other = PLSRegression(6, scale=False, tol=1e-18, max_iter=5000)
    other.fit(features[:n_images].astype(float), responses / scale)
    own = fit_pls(products[:n_images], responses, 8).predict(products[n_images:], 6)
    # Its power iteration stops short of the eigenvector by about this much.
    np.testing.assert_allclose(own, other.predict(features[n_images:].astype(float)) * scale, atol=1e-5)


@settings(max_examples=20)
@given(st.integers(1, 6), st.integers(1, 5), st.floats(1e-4, 1e4), st.integers(0, 99))
def test_more_components_than_features_give_least_squares(n_features, n_sites, unit, seed):
    rng = np.random.default_rng(seed)
    features = (unit * rng.normal(3, 1, (25, n_features))).astype(np.float32)
    responses, products = rng.normal(size=(25, n_sites)), inner_products(features)
    design = np.column_stack([np.ones(25), features.astype(float) / unit])
    expected = design @ np.linalg.lstsq(design, responses)[0]
    np.testing.assert_allclose(fit_pls(products, responses, 30).predict(products, 30), expected, atol=1e-4)


def test_noise_is_not_predicted_even_with_a_choice_of_layers():
    rng = np.random.default_rng(0)
    layers = {name: rng.normal(size=(100, 300)).astype(np.float32) for name in "abcd"}
    model = fit_model(layers, rng.normal(size=(100, 60)), max_components=3)
    assert abs(model.r.mean()) < 0.04
    assert model.r2 < 0


def test_an_images_response_has_no_bearing_on_its_own_prediction():
    features, rates, rng = population(60)
    layers = {"a": features, "b": features + rng.normal(size=features.shape).astype(np.float32)}
    before = fit_model(layers, rates, max_components=6).predicted
    rates[7] += 500
    after = fit_model(layers, rates, max_components=6).predicted
    assert np.isclose(before, after).all(axis=1).sum() == 12  # its fold, and no other
    np.testing.assert_allclose(before[7], after[7])


def test_near_copies_are_held_out_together():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(40, 300)).repeat(2, axis=0) + 0.1 * rng.normal(size=(80, 300))
    layers, responses = {"a": features.astype(np.float32)}, rng.normal(size=(40, 20)).repeat(2, axis=0)
    assert fit_model(layers, responses, max_components=10).r.mean() > 0.4
    assert abs(fit_model(layers, responses, groups=np.arange(80) // 2, max_components=10).r.mean()) < 0.15


def write_features(path, names, **layers):
    with h5py.File(path, "w") as file:
        file.update(layers | {"file": names})
        file.attrs.update(format_version=1, network="vgg16.tv_in1k", size_px=224, pool=0)
    return path


def test_simulated_neurons_are_recovered_and_predicted_for_new_images(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "striate.synthesis.features", None)  # stored features need no torch
    features, rates, rng = population(200)
    names, order = [f"{i}.png" for i in range(200)], rng.permutation(150)
    unrelated = rng.normal(size=(200, 50))
    seen = write_features(tmp_path / "seen.h5", names[:150], early=unrelated[:150], late=features[:150])
    new = write_features(tmp_path / "new.h5", names[150:], early=unrelated[150:], late=features[150:])
    repeats = rates[order, :, None] + rng.normal(0, 5, (150, 12, 4))
    repeats[::2, :, 0] = repeats[:, 5] = np.nan
    np.savez(tmp_path / "it.npz", responses=repeats, names=np.array(names)[order])

    commands = [
        ["model-it", tmp_path / "it.npz", "--images", seen, "--out", tmp_path, "--max-components", 8],
        ["predict-it", tmp_path / "model_it.npz", "--images", new, "--out", tmp_path / "new.npz"],
    ]
    fitted, _ = (CliRunner().invoke(app, list(map(str, own)), catch_exceptions=False) for own in commands)
    assert "vgg16.tv_in1k late with 4 components" in fitted.output
    sites = pd.read_csv(tmp_path / "model_it_sites.tsv", sep="\t")
    assert sites.site.tolist() == [0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11]
    true_ceiling = column_r(rates[order][:, sites.site], np.nanmean(repeats[:, sites.site], axis=2))
    np.testing.assert_allclose(sites.noise_ceiling, true_ceiling, atol=0.08)
    assert sites.explainable_percent.median() == pytest.approx(95, abs=8)
    (predicted,) = read_features(tmp_path / "new.npz").values()  # as the oddity observer reads it
    assert list(predicted) == names[150:]
    assert np.sqrt(np.mean(np.square(list(predicted.values()) - rates[150:, sites.site]))) < 1

    predict_model_it(tmp_path / "model_it.npz", seen, tmp_path / "z.npz", standardise=True)
    np.testing.assert_allclose(np.load(tmp_path / "z.npz")["features"].std(axis=0), true_ceiling, atol=0.08)
    narrow = write_features(tmp_path / "narrow.h5", names, late=unrelated)
    with pytest.raises(StriateError, match=r"gives 50 features.*takes 200"):
        predict_model_it(tmp_path / "model_it.npz", narrow, tmp_path / "no.npz")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda f, r: (f, r.T), "for 12 images, but .* has 40"),
        (
            lambda f, r: (f, np.where(np.eye(40, 12, -3), np.nan, r)),
            "site 0 has no finite response to image 3",
        ),
        (lambda f, r: (f, r.astype(object)), "not a .npz file of numbers"),
        (lambda f, r: (f, 0 * r), "no site's response differs"),
        (lambda f, r: (f[np.arange(40) % 39], r), "image 0 and image 39 are the same"),
        (lambda f, r: (f * np.inf, r), "NaN or infinite"),
        (lambda f, r: (f[:8], r[:8]), "8 different images"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(tmp_path, spoil, words):
    features, rates = spoil(*population(40)[:2])
    np.savez(path := tmp_path / "both.npz", features=features, responses=rates)
    with pytest.raises(StriateError, match=words):
        fit_model_it(path, path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_stored_model_puts_new_images_through_the_same_network(tmp_path, monkeypatch):
    monkeypatch.setattr("striate.analysis.sections.save_figure", lambda *_: None)
    timm = pytest.importorskip("timm")
    import torch
    from PIL import Image
    from safetensors.torch import save_file

    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet").state_dict(), weights := tmp_path / "random.safetensors")
    colours = np.random.default_rng(0).integers(0, 255, (50, 3), np.uint8)
    np.save(tmp_path / "seen.npy", np.broadcast_to(colours[:40, None, None], (40, 8, 8, 3)))
    np.save(tmp_path / "it.npy", colours[:40])
    (tmp_path / "new").mkdir()
    for i, colour in enumerate(colours[40:].tolist()):
        Image.new("RGB", (8, 8), tuple(colour)).save(tmp_path / "new" / f"{i}.png")
    choice = Choice(["test_resnet"], ["layer1"], size_px=32, pool=1, weights=weights)
    fit_model_it(tmp_path / "it.npy", tmp_path / "seen.npy", tmp_path, choice, max_components=6)
    arguments = tmp_path / "model_it.npz", tmp_path / "new", tmp_path / "new.npz"
    with pytest.raises(StriateError, match="fitted with --weights"):
        predict_model_it(*arguments)
    predict_model_it(*arguments, weights=weights)
    assert column_r(np.load(tmp_path / "new.npz")["features"], colours[40:]).min() > 0.8
