"""The command's files, its refusals, and a study's own runs."""

import json
import shutil
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from striate.analysis import layouts
from striate.analysis.betas import read_betas
from striate.analysis.encoding import inputs, results
from striate.analysis.encoding.encode import encode
from striate.analysis.encoding.model import fit_encoding
from striate.analysis.encoding.study import encode_study, run_logs
from striate.analysis.glm import fit_glm
from striate.analysis.sections import Section
from striate.cli.main import app
from striate.protocols.analyses.encoding import EncodingSettings
from striate.protocols.errors import StriateError
from striate.protocols.study import Study
from support.studies import with_samples

QUICK = {"locate": False, "permutations": 0}


@pytest.fixture
def given(tmp_path, monkeypatch):
    """60 images of noise whose quadrants vary in contrast, and a unit for each quadrant."""
    rng = np.random.default_rng(0)
    contrast = rng.random((60, 2, 2))
    images = (128 + 100 * np.kron(contrast, np.ones((16, 16))) * rng.uniform(-1, 1, (60, 32, 32))).astype(
        "u1"
    )
    responses = contrast.reshape(60, 4) + 0.02 * rng.normal(size=(60, 4))
    monkeypatch.chdir(tmp_path)
    np.save("images.npy", images)
    np.save("responses.npy", responses)
    return images, responses


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(Section, "add_figure", lambda *arguments: None)
    for name in ("accuracy_figure", "tuning_figure"):
        monkeypatch.setattr(results, name, lambda *arguments: None)


def table(path="out/encoding.tsv"):
    return pd.read_csv(path, sep="\t")


def striate(*words):
    done = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_the_command_keeps_every_unit_in_its_row(given, tmp_path):
    responses = np.column_stack([np.ones(60), given[1], np.r_[np.nan, given[1][1:, 0]]])
    np.save("responses.npy", responses)
    (tmp_path / "areas.txt").write_text("none\nupper\nupper\n=lower\n=lower\nnone\n")
    options = "--validation 45: --model gabor --model energy --size-deg 10 --areas areas.txt --out out"
    said = striate("encode", "responses.npy", "--images", "images.npy", *options.split())
    found, record = table(), json.loads((tmp_path / "out/encoding.json").read_text())
    assert "2 units are constant or have a NaN" in said
    assert "The area none has no usable unit" in said
    assert list(found.r > 0.8) == [False, True, True, True, True, False]
    assert np.sign(found[["x_deg", "y_deg"]][1:5]).to_numpy().tolist() == [[-1, 1], [1, 1], [-1, -1], [1, -1]]
    assert found.area[3] == "'=lower"
    assert (record["format_version"], record["settings"]["models"]) == (1, ["gabor", "energy"])
    assert list(table("out/encoding_images.tsv").set) == ["training"] * 45 + ["validation"] * 15
    with h5py.File("out/encoding_tuning.h5") as file:
        assert file["envelope"][2, :8, 8:].sum() > 0.6 * file["envelope"][2].sum()
    assert len(list((tmp_path / "out/figures").glob("*.png"))) == 2


@pytest.mark.usefixtures("no_figures")
def test_a_folder_and_a_labs_own_betas_give_what_the_arrays_give(given, tmp_path):
    (tmp_path / "photos").mkdir()
    for index, image in enumerate(given[0]):
        Image.fromarray(image).save(f"photos/img{index}.png")
    encode("responses.npy", "images.npy", "arrays", validation="50:", **QUICK)
    section = encode("responses.npy", "photos", "out", validation="img5?.png", **QUICK)
    assert "img9.png comes before img10.png" in section.warnings[0]
    assert list(table().r) == pytest.approx(list(table("arrays/encoding.tsv").r), abs=1e-4)

    order = np.random.default_rng(0).permutation(120) % 60
    with h5py.File("own.h5", "w") as file:
        file.update(
            betas=given[1][order], trial_type=[f"img{i}.png" for i in order], run=np.arange(120) // 30
        )
    encode("own.h5", "photos", "out", validation="img5?.png", **QUICK)
    assert list(table().r) == pytest.approx(list(table("arrays/encoding.tsv").r), abs=1e-4)
    with h5py.File("own.h5", "r+") as file:
        file["trial_type"][0] = "../images.png"
    with pytest.raises(StriateError, match="outside the stimuli folder"):
        encode("own.h5", "photos", "out")


def test_a_copy_of_a_validation_image_never_trains(given):
    images, responses = given
    images[3] = images[55]
    found = fit_encoding(
        images, responses, EncodingSettings(models=("energy",), **QUICK), validation=np.arange(60) >= 50
    )
    assert 3 in found.showings.first[found.splits[0].scored]
    assert "They only validate" in found.showings.warnings[0]


def test_synths_of_one_photograph_are_a_group_but_a_plain_class_is_not(tmp_path):
    rows = ["file,class,set", "a.png,cat,natural", "b.png,cat,synth", "c.png,dog,sample", "d.png,dog,sample"]
    (tmp_path / "images.tsv").write_text("\n".join(rows))
    a, b, *others = inputs.sources(tmp_path, ["a.png", "b.png", "c.png", "d.png", "e.png"])
    assert a == b
    assert len({a, *others}) == 4


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda images, responses: (images, responses.T), {}, r"\(4, 60\).* 60 images. Put the images' axis"),
        (lambda images, responses: (images, responses[1:]), {}, "Give a row for each image"),
        (lambda images, responses: (images, responses * 0), {}, "Every unit is constant"),
        (lambda images, responses: (images, responses * np.nan), {}, "all NaN"),
        (lambda images, responses: (images, responses.astype(object)), {}, "not a .npy file of numbers"),
        (lambda images, responses: (images, responses * 1j), {}, "must be real numbers"),
        (lambda images, responses: (images[:12], responses[:12]), {}, "12 different images"),
        (lambda images, responses: (images * 0, responses), {}, "all the images .* are the same"),
        (lambda images, responses: (images.reshape(60, -1), responses), {}, "images x rows x columns"),
        (lambda images, responses: (images * np.nan, responses), {}, "image 0 has a NaN"),
        (None, {"models": "gabbor"}, "'gabbor'.*'gabor'"),
        (None, {"validation": "58:"}, "58 training and 2 validation"),
        (None, {"validation": "50:70"}, "only 60 images"),
        (None, {"validation": "val*"}, "names none"),
        (None, {"validation": "responses.npy"}, "a flag for each"),
        (None, {"groups": "responses.npy"}, "60 images. Give each a label"),
        (None, {"mask": "v1.nii"}, "takes no --mask"),
        (None, {"exponnent": 1}, "Did you mean 'exponent'"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(given, tmp_path, change, options, message):
    for name, array in zip(("images", "responses"), change(*given) if change else given, strict=True):
        np.save(name, array)
    with pytest.raises(StriateError, match=message):
        encode("responses.npy", "images.npy", "out", **options)
    assert not list(tmp_path.glob("out/*"))


def test_a_network_without_its_extra_is_one_line(given, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    for name in ("analysis.encoding.networks", "synthesis.features", "synthesis.networks"):
        monkeypatch.delitem(sys.modules, f"striate.{name}", raising=False)
    with pytest.raises(StriateError, match=r"is not installed.*synthesis"):
        encode("responses.npy", "images.npy", "out", models="network")
    options = "responses.npy --images images.npy --model energy --layer pool2 --out out"
    with pytest.raises(StriateError, match="is not installed"):  # a layer adds the network to the models
        striate("encode", *options.split())


def test_a_networks_first_layer_finds_the_quadrants(given):
    pytest.importorskip("timm")
    settings = EncodingSettings(
        models=("network",), network="resnet18", layers=("act1",), network_px=32, permutations=0
    )
    try:
        found = fit_encoding(*given, settings, validation=np.arange(60) >= 45)
    except StriateError as error:
        if "cannot be downloaded" not in str(error):
            raise
        pytest.skip(str(error))
    assert found.r_by_model["resnet18_act1"].min() > 0.8
    assert np.sign(found.centres).tolist() == [[-1, 1], [1, 1], [-1, -1], [1, -1]]


def modelled(root, model):
    study, settings = Study(root), EncodingSettings(models=(model,), **QUICK)
    study.__dict__["settings"] = study.settings.model_copy(update={"encoding": settings})
    return study


@pytest.fixture(scope="module")
def rehearsed(tmp_path_factory):
    """A study with the first of its three natural-images runs, and that run's betas."""
    root = with_samples(tmp_path_factory.mktemp("encoding") / "study", {"emulation": {"gaze_hz": 0}}).root
    striate("run", "natural-images", "--study", root, "--sub", "01", "--emulate", "--headless")
    striate("simulate", root)
    (fit,) = fit_glm(
        root, "naturalimages", root / "derivatives/fit", mask=Study(root).region_mask("01", "V1")
    )
    study = modelled(root, "gabor")
    return study, fit.betas, run_logs(study, read_betas(fit.betas))[0]


@pytest.mark.usefixtures("no_figures")
def test_a_partly_run_study_is_fitted_as_it_was_shown(rehearsed, tmp_path):
    study, betas, log = rehearsed
    data = read_betas(betas)
    half = data.layout.fill(data.voxels, np.arange(len(data.voxels)) % 2 == 0)
    section = encode_study(study, betas, log, {"half": half, "empty": half & False}, tmp_path, "sub-01")
    found, said = table(tmp_path / "sub-01_encoding.tsv"), " ".join(section.warnings)
    assert found[["i", "j", "k"]].to_numpy().tolist() == data.voxels[::2].tolist()
    assert found.r.mean() > 0.05
    for words in ("not been shown yet", "share a source", "The area empty has no"):
        assert words in said
    assert all((tmp_path / name).is_file() for name in section.files)
    maps = layouts.read_maps(data.layout, tmp_path / "sub-01_encoding_maps.nii.gz", data.voxels[::2])
    assert maps[0] == pytest.approx(found.r.to_numpy(), abs=1e-5)

    encode(betas, None, tmp_path, **QUICK)
    record = json.loads((tmp_path / "encoding.json").read_text())
    assert (record["round"], record["size_deg"], record["n_scored"]) == (True, 20, 10)
    assert list(table(tmp_path / "encoding.tsv").r[::2]) == pytest.approx(list(found.r), abs=1e-3)


@pytest.mark.usefixtures("no_figures")
def test_responsive_units_are_chosen_blind_and_too_few_images_only_warn(rehearsed, tmp_path):
    study, betas, log = rehearsed
    study = modelled(study.root, "energy")
    edited = shutil.copy(betas, tmp_path / "edited.h5")
    with h5py.File(edited, "r+") as file:
        names, values = file["trial_type"].asstr()[:], file["betas"][:]
        validating = np.char.endswith(names.astype(str), "_natural.png")
        values[:, :10] += 100
        values[~validating, 10:] -= 100
        values[validating, 10:] += 1000
        file["betas"][:] = values
    encode_study(study, edited, log, {}, tmp_path, "blind")
    assert list(table(tmp_path / "blind_encoding.tsv").area) == ["responsive"] * 10

    with h5py.File(edited, "r+") as file:
        file["trial_type"][:] = np.where(validating, names, names[~validating][0])
    section = encode_study(study, edited, log, {}, tmp_path, "few")
    assert "No encoding model was fitted" in section.warnings[-1]
    assert not section.files


def test_a_replaced_image_is_refused(rehearsed, tmp_path):
    study, betas, log = rehearsed
    copy = Study(tmp_path)
    shutil.copytree(study.stimuli / "synths", copy.stimuli / "synths")
    Image.new("L", (64, 64)).save(copy.stimuli / "synths/coins_natural.png")
    with pytest.raises(StriateError, match=r"coins_natural\.png is no longer the image that was shown"):
        encode_study(copy, betas, log, {}, tmp_path, "sub-01")
