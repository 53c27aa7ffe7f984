"""What preprocessing writes, when it does so again, and what it refuses."""

import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from striate.analysis.preprocessing import preprocess as module
from striate.analysis.preprocessing.preprocess import preprocess
from striate.cli.main import app
from striate.protocols.errors import StriateError
from support.moving_heads import centred, save, scan

SHAPE = (22, 26, 16)
AFFINE = centred(SHAPE, (6, 6, 6))
HEAD = scan(shape=SHAPE, affine=AFFINE)
MOVED = scan([2, 1, 0, 0, 0, 0.02], SHAPE, AFFINE)
TIMES_S = [number / 8 for number in range(16)]
FORWARD = {"PhaseEncodingDirection": "j", "TotalReadoutTime": 0.03}
REVERSED = FORWARD | {"PhaseEncodingDirection": "j-", "IntendedFor": "func/sub-01_task-b_run-1_bold.nii.gz"}


def add(root, name="task-b_run-1", volumes=(HEAD, HEAD, HEAD, MOVED), **sidecar):
    return save(root, f"sub-01_{name}_bold", volumes, AFFINE, **sidecar)


def sidecar(result):
    return json.loads(result.image.with_suffix("").with_suffix(".json").read_text())


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}


def test_the_layout_is_fmripreps_and_the_same_wherever_it_is_written(tmp_path):
    add(root := tmp_path / "bids", "ses-x_task-b_run-01")
    raw = contents(root)
    (result,) = preprocess(root)
    written, stem = contents(root / "derivatives" / "preprocessed"), "sub-01/ses-x/func/" + result.name
    assert set(written) == {
        "dataset_description.json",
        "sub-01/sub-01_boldref.json",
        "sub-01/sub-01_boldref.nii.gz",
        f"{stem}_desc-preproc_bold.json",
        f"{stem}_desc-preproc_bold.nii.gz",
        f"{stem}_desc-confounds_timeseries.tsv",
    }
    assert raw.items() <= contents(root).items()
    assert nib.load(result.image).header.get_zooms() == (6, 6, 6, 2)
    assert (
        sidecar(result).items()
        >= {"RepetitionTime": 2, "SliceTimingCorrected": False, "StartTime": 0}.items()
    )
    assert "Slice timing was not corrected" in sidecar(result)["StriatePreprocessing"]["steps"][0]
    preprocess(shutil.copytree(root / "sub-01", tmp_path / "copy" / "sub-01").parent, tmp_path / "out")
    assert contents(tmp_path / "out") == written


def test_only_what_changed_is_done_again(tmp_path):
    def reused(**options):
        return [result.reused for result in preprocess(tmp_path, **options)]

    add(tmp_path), add(tmp_path, "task-b_run-2")
    first, _ = preprocess(tmp_path)
    assert reused() == [True, True]
    add(tmp_path, "task-b_run-2", SliceTiming=TIMES_S)
    assert reused() == [True, False]
    first.confounds.unlink()
    assert reused() == [False, True]
    first.image.write_bytes(b"")
    assert reused() == [False, True]
    add(tmp_path, volumes=[MOVED] * 3)
    assert reused() == [False, False]
    assert reused(motion=False) == [False, False]
    assert not first.confounds.exists()


def test_the_reference_stays_when_runs_come_and_go(tmp_path):
    raw = add(tmp_path)
    (first,) = preprocess(tmp_path)
    stored = first.reference.read_bytes()
    add(tmp_path, "task-a", [MOVED] * 3)
    earlier, again = preprocess(tmp_path)
    assert again.reused
    assert pd.read_csv(earlier.confounds, sep="\t").trans_x[0] == pytest.approx(2, abs=0.2)
    assert [result.reused for result in preprocess(tmp_path, skip=["task-b"])] == [True]
    first.reference.unlink()
    assert [result.reused for result in preprocess(tmp_path)] == [True, True]
    raw.unlink()
    assert preprocess(tmp_path)[0].reference.read_bytes() == stored
    told = []
    (result,) = preprocess(tmp_path, reference="task-a", tell=told.append)
    assert pd.read_csv(result.confounds, sep="\t").trans_x[0] == 0
    assert "Check any masks" in result.warnings[0]
    assert "task-b_run-1_desc-preproc_bold.nii.gz is not aligned" in told[-1]


def test_a_replaced_run_is_aligned_to_the_reference_that_masks_were_drawn_on(tmp_path):
    add(tmp_path)
    stored = preprocess(tmp_path)[0].reference.read_bytes()
    add(tmp_path, "task-b_run-1", [MOVED] * 3)
    (result,) = preprocess(tmp_path)
    assert result.reference.read_bytes() == stored
    assert pd.read_csv(result.confounds, sep="\t").trans_x[0] == pytest.approx(2, abs=0.2)
    assert "The reference is kept" in result.warnings[0]


def test_a_rehearsals_reference_does_not_serve_a_real_head(simulated):
    preprocess(simulated.root)
    shutil.rmtree(simulated.root / "sub-01")
    raw = add(simulated.root)
    assert nib.load(preprocess(simulated.root)[0].image).shape == nib.load(raw).shape


def test_the_labs_own_confounds_are_passed_on(tmp_path):
    raw = add(tmp_path, "task-b", [MOVED] * 3)
    own = raw.with_name(raw.name.partition("_bold")[0] + "_desc-confounds_timeseries.tsv")
    own.write_text("pulse\ttrans_x\n1\t9\n2\t9\n4\t9\n")
    table = pd.read_csv(preprocess(tmp_path)[0].confounds, sep="\t")
    assert (table.pulse.tolist(), table.trans_x.abs().max() < 1) == ([1, 2, 4], True)
    own.write_text("pulse\n1\n2\n5\n")
    assert pd.read_csv(preprocess(tmp_path)[0].confounds, sep="\t").pulse.tolist() == [1, 2, 5]


def test_an_interrupted_run_leaves_nothing_behind(tmp_path, monkeypatch):
    add(tmp_path)
    monkeypatch.setattr(module, "write_table", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        preprocess(tmp_path)
    assert not list((tmp_path / "derivatives" / "preprocessed" / "sub-01" / "func").iterdir())


def test_slice_timing_is_not_corrected_twice(tmp_path):
    add(tmp_path, SliceTiming=TIMES_S, SliceTimingCorrected=True, StartTime=0.9)
    (result,) = preprocess(tmp_path)
    assert (sidecar(result)["StartTime"], sidecar(result)["SliceTimingCorrected"]) == (0.9, True)
    assert "corrected before" in result.steps[0]


def test_nans_and_a_blank_volume_do_not_spread(tmp_path):
    volumes = np.array([np.where(HEAD > 1, HEAD, np.nan)] * 5 + [MOVED])
    volumes[:5, 11, 13, 8], volumes[1, 9, 9, 8], volumes[3] = np.inf, np.nan, 0
    add(tmp_path, volumes=volumes, noise=0)
    (result,) = preprocess(tmp_path)
    assert np.isfinite(nib.load(result.image).get_fdata()).all()
    assert pd.read_csv(result.confounds, sep="\t").trans_x.to_numpy() == pytest.approx([0] * 5 + [2], abs=0.3)
    assert "NaN" in result.warnings[0]
    assert "the first is number 4" in result.warnings[1]


def test_images_without_anatomy_are_not_aligned(tmp_path):
    raw = add(tmp_path, volumes=[0 * HEAD] * 12)
    (result,) = preprocess(tmp_path)
    assert np.array_equal(nib.load(result.image).get_fdata(), nib.load(raw).get_fdata())
    assert result.confounds is None
    assert "no anatomy" in result.warnings[0]


@pytest.mark.parametrize(
    ("name", "stated", "warning"),
    [("dir-PA_epi", FORWARD, "no fieldmap names it"), ("phasediff", REVERSED, "the only kind of fieldmap")],
)
def test_a_fieldmap_that_is_not_used_is_mentioned(tmp_path, name, stated, warning):
    add(tmp_path), save(tmp_path, f"sub-01_{name}", [HEAD], AFFINE, **stated)
    (result,) = preprocess(tmp_path)
    assert warning in result.warnings[0]
    assert "distortion" not in " ".join(result.steps)


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"SliceTiming": TIMES_S[1:]}, "15 values of SliceTiming, but the image has 16 slices"),
        ({"SliceTiming": [1000 * time for time in TIMES_S]}, "0 to 1875.*milliseconds"),
        ({"SliceTiming": "interleaved"}, "list of seconds"),
        ({"SliceTiming": TIMES_S, "SliceEncodingDirection": "z"}, "SliceEncodingDirection as 'z'"),
        ({"RepetitionTime": 1.5}, "1.5 s by its sidecar, but 2 s by its header"),
        ({"B0FieldSource": "b0"}, "no fieldmap has that B0FieldIdentifier"),
        ({"PhaseEncodingDirection": "j"}, "gives no TotalReadoutTime"),
        (FORWARD | {"TotalReadoutTime": 30}, "TotalReadoutTime as 30"),
        (FORWARD | {"PhaseEncodingDirection": "j-"}, "no image that goes with it has the opposite"),
    ],
)
def test_a_bad_sidecar_is_refused_before_any_work(tmp_path, stated, message):
    add(tmp_path, "task-a"), add(tmp_path, **stated)
    save(tmp_path, "sub-01_dir-PA_epi", [HEAD], AFFINE, **REVERSED)
    with pytest.raises(StriateError, match=message) as caught:
        preprocess(tmp_path)
    assert "sub-01_task-b_run-1_bold.nii.gz" in str(caught.value)
    assert not (tmp_path / "derivatives").exists()


def test_a_fieldmap_of_nothing_is_refused(tmp_path):
    add(tmp_path, **FORWARD), save(tmp_path, "sub-01_dir-PA_epi", [0 * HEAD + 50], AFFINE, **REVERSED)
    with pytest.raises(StriateError, match=r"dir-PA_epi\.nii\.gz do not show the same head"):
        preprocess(tmp_path)


@pytest.mark.parametrize("compressed", [True, False])
def test_a_truncated_image_is_refused_before_any_work(tmp_path, compressed):
    add(tmp_path, "task-a")
    path = add(tmp_path)
    if not compressed:
        nib.save(nib.load(path), path.with_suffix(""))
        path.unlink()
        path = path.with_suffix("")
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(StriateError, match=r"run-1_bold\.nii.* is cut short"):
        preprocess(tmp_path)
    assert not (tmp_path / "derivatives").exists()


def test_other_datasets_are_never_written_into(tmp_path):
    add(tmp_path)
    (tmp_path / "fmriprep").mkdir()
    (tmp_path / "fmriprep" / "dataset_description.json").write_text('{"Name": "fMRIPrep"}')
    for out, message in {".": "raw data", "sub-01/x": "raw data", "fmriprep": "another dataset"}.items():
        with pytest.raises(StriateError, match=message):
            preprocess(tmp_path, tmp_path / out)


def test_the_command_passes_on_its_switches(tmp_path):
    add(tmp_path, SliceTiming=TIMES_S), add(tmp_path, "task-b_run-2", SliceTiming=[0])
    done = CliRunner().invoke(app, ["preprocess", str(tmp_path), "--no-motion", "--skip", "run-2"])
    assert done.exit_code == 0
    assert [path.name for path in tmp_path.rglob("*desc-*.json")] == [
        "sub-01_task-b_run-1_desc-preproc_bold.json"
    ]
    assert not list(tmp_path.rglob("*.tsv"))


def test_a_real_single_slice_keeps_its_voxels_and_moves_little(tmp_path, shared_data):
    haxby = shared_data / "haxby-slice"
    for result in preprocess(haxby, tmp_path, skip=[f"run-{number}" for number in range(3, 12)]):
        raw = nib.load(haxby / "sub-01" / "func" / f"{result.name}_bold.nii.gz").get_fdata()
        assert np.array_equal(nib.load(result.image).get_fdata().any(axis=-1), raw.any(axis=-1))
        # The motion estimates that come with the whole-brain data span 0.6 mm.
        assert pd.read_csv(result.confounds, sep="\t")[["trans_x", "trans_y"]].abs().max().max() < 0.7
