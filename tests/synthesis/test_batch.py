import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from striate.cli.new_study import init_study
from striate.presentation.run import run_protocol
from striate.protocols.errors import StriateError
from striate.protocols.images import file_hash, read_image
from striate.synthesis.batch import synthesise_images
from striate.synthesis.controls import luminance


@pytest.fixture
def synth(photos, tmp_path, random_weights):
    def call(images=photos, out=tmp_path / "out", **options):
        quick = {
            "network": "vgg11",
            "weights": random_weights("vgg11"),
            "size_px": 32,
            "steps": 4,
            "samples": 2,
        }
        return synthesise_images(images, out, **quick | {"layers": ["pool1"]} | options)

    return call


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.glob("*.png")}


def test_a_batch_writes_images_a_manifest_a_catalogue_and_sheets(synth, photos, tmp_path):
    (photos / "images.tsv").write_text("File;Category\r\ncup.jpg;things\r\n")
    shares = []
    made = synth(
        layers=["pool1", "pool2"],
        grids=[1, "2x2"],
        samples=1,
        match=True,
        course=True,
        progress=lambda name, share: shares.append(share),
    )
    out = tmp_path / "out"
    assert len(made) == 2 * 4 * 2
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)
    assert made.noise_seed.nunique() == 8
    assert (made.error_pool2.isna() == (made.layer == "pool1")).all()
    np.testing.assert_allclose(made.loss, made[["error_pool1", "error_pool2"]].sum(axis=1), rtol=1e-3)
    assert pd.read_csv(out / "synths.tsv", sep="\t").file.tolist() == made.file.tolist()
    assert read_image(out / "cup_pool2_2x2_s1.png").shape == (32, 32, 3)
    assert read_image(out / "man_pool2_2x2_s1.png").shape == (32, 32)
    matched, natural = (
        luminance(read_image(out / f"cup_{name}.png")) for name in ("pool1_1x1_s1_matched", "natural")
    )
    np.testing.assert_array_equal(np.sort(matched, axis=None), np.sort(natural, axis=None))

    listed = pd.read_csv(out / "images.tsv", sep="\t", index_col="file")
    assert set(listed.index) == set(contents(out))
    row = listed.loc["cup_pool2_2x2_s1.png"]
    assert row[["class", "category", "layer", "grid", "sample", "set"]].tolist() == [
        "cup",
        "things",
        "pool2",
        "2x2",
        1,
        "synth",
    ]
    assert row.sha256 == file_hash(out / row.name)
    assert {"cup.png", "man.png", "man_pool1_2x2_s1_course.png"} <= set(contents(out / "sheets"))


def test_an_interrupted_batch_resumes_without_redoing_anything(synth, tmp_path):
    def interrupt(name, share):
        if share > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        synth(progress=interrupt)
    before, names = contents(tmp_path / "out"), set()
    assert len(pd.read_csv(tmp_path / "out" / "synths.tsv", sep="\t")) == 2
    (tmp_path / "out" / "synths.tsv").unlink()
    assert len(synth(progress=lambda name, share: names.add(name))) == 4
    assert names == {"man_pool1_1x1_s1.png", "man_pool1_1x1_s2.png"}
    assert before.items() <= contents(tmp_path / "out").items()
    synth(out=tmp_path / "whole")
    for name in names:
        np.testing.assert_array_equal(
            read_image(tmp_path / "out" / name), read_image(tmp_path / "whole" / name)
        )


def test_no_image_is_ever_replaced(synth, photos, tmp_path):
    synth()
    Image.new("L", (8, 8)).save(tmp_path / "out" / "cup_pool1_1x1_s3.png")
    before = contents(tmp_path / "out")
    with pytest.raises(StriateError, match="steps = 4, not 5"):
        synth(steps=5)
    with pytest.raises(StriateError, match="not an image that striate made"):
        synth(samples=3)
    Image.new("L", (64, 64), 90).save(photos / "man.png")
    with pytest.raises(StriateError, match=r"man_natural\.png was made with source_sha256"):
        synth()
    assert contents(tmp_path / "out") == before


def test_results_can_go_among_their_sources_and_a_protocol_can_show_them(synth, photos, tmp_path):
    synth(out=photos)
    assert len(synth(out=photos)) == 4

    study = init_study(tmp_path / "study")
    before = (study.stimuli / "images.tsv").read_text().splitlines()
    synth(study.stimuli / "rocket.png", study.stimuli)
    assert (study.stimuli / "images.tsv").read_text().splitlines()[: len(before)] == before
    (study.protocols / "synths.toml").write_text(
        'extends = "occlusion-block"\nblocks.n_sequences = 1\n'
        'scenes.files = ["rocket_pool1_1x1_s1.png", "rocket_pool1_1x1_s2.png", "rocket.png"]\n'
    )
    result = run_protocol("synths", study.root, "01", emulate=True, headless=True, tell=len)
    assert "rocket_pool1_1x1_s2.png" in result.log.stimulus_hashes


def huge(path):
    Image.new("1", (12_000, 12_000)).save(path)


@pytest.mark.parametrize(
    ("prepare", "options", "message"),
    [
        (lambda folder: (folder / "z.png").write_text("text"), {}, r"z\.png cannot be read"),
        (
            lambda folder: (folder / "z.jpg").write_bytes((folder / "cup.jpg").read_bytes()[:2000]),
            {},
            "cannot be read",
        ),
        (lambda folder: huge(folder / "z.png"), {}, "Scale it down"),
        (lambda folder: (folder / "Cup.png").write_bytes((folder / "man.png").read_bytes()), {}, "one name"),
        (lambda folder: (folder / "=sum.png").write_text(""), {}, "starts with a letter"),
        (len, {"images": "nothing.png"}, "does not exist"),
        (len, {"layers": ["conv9"]}, "--layer is 'conv9'"),
        (len, {"grids": ["2x3"]}, "--grid is '2x3'"),
        (len, {"samples": 0}, "--samples"),
        (len, {"size_px": 100}, "multiple of 32"),
        (len, {"network": "vgg61"}, "no network"),
        (len, {"network": "resnet18"}, "needs one of vgg11"),
        (len, {"network": "vgg16"}, "does not hold the weights of vgg16"),
        (len, {"weights": __file__}, "not a safetensors file"),
        (len, {"device": "tpu"}, "no device 'tpu'"),
        (len, {"precision": "float8"}, "--precision"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(synth, photos, tmp_path, prepare, options, message):
    if prepare is not len:
        prepare(photos)
    with pytest.raises(StriateError, match=message):
        synth(**options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("before", "message"),
    [
        ("sys.modules['torch'] = None", r'torch.* is not installed.*pip install "\.\[synthesis\]"'),
        ("pass", r"vgg19\.tv_in1k cannot be downloaded.*--network vgg16.*--weights"),
    ],
)
def test_a_missing_extra_or_download_gives_one_line(photos, tmp_path, before, message):
    code = f"import sys; {before}; from striate.cli.main import main; main()"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "cache")}
    command = [sys.executable, "-c", code, "synth", photos, "--out", tmp_path / "out"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert done.returncode == 1
    assert re.fullmatch(f"Error: .*{message}.*\n", done.stderr)
    assert not (tmp_path / "out").exists()
