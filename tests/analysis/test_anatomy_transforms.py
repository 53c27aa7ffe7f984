"""Other programs' transforms are read in the right direction."""

from pathlib import Path

import nitransforms
import numpy as np
import pytest
from nibabel.affines import from_matvec
from nitransforms.io.itk import ITKLinearTransform

from striate.analysis.anatomy.transforms import Target, read_transform, write_lta
from striate.analysis.volumes import Grid
from striate.protocols.errors import StriateError

# One run of bbregister, which FreeSurfer's own programs converted to each format.
REAL = Path(nitransforms.__file__).parent / "tests" / "data" / "regressions"


def grid(shape, axes, centre_mm):
    return Grid(shape, from_matvec(np.array(axes), centre_mm - np.array(axes) @ shape / 2))


BOLD = grid((64, 64, 34), np.diag([-3.125, 3.125, 4]), [1, 28, -31])
T1W = Target(Path("T1w.nii"), grid((160, 192, 192), np.diag([1, 4 / 3, 4 / 3]), [-1, -5, -1]), False)
ORIG = Target(Path("orig.mgz"), grid((256,) * 3, [[-1, 0, 0], [0, 0, 1], [0, -1, 0]], [-1, -5, -1]), True)


def voxel_to_voxel(space):
    lines = (REAL / f"from-{space}_to-bold_mode-image.lta").read_text().splitlines()
    return np.loadtxt(lines[lines.index("1 4 4") + 1 :][:4])


def truth(target):
    matrix = voxel_to_voxel("fsnative" if target.freesurfer else "scanner")
    return target.grid.affine @ matrix @ np.linalg.inv(BOLD.affine)


def check(path, target, targets=None):
    found = read_transform(path, BOLD, targets or [target])
    assert found.target is target
    np.testing.assert_allclose(found.pose, truth(target), atol=2e-3)  # the files are in single precision


@pytest.mark.parametrize("ending", ["lta", "tfm", "fsl"])
@pytest.mark.parametrize(("space", "target"), [("scanner", T1W), ("fsnative", ORIG)])
def test_real_files_of_one_registration_agree(tmp_path, ending, space, target):
    text = (REAL / f"from-{space}_to-bold_mode-image.{ending}").read_text()
    (path := tmp_path / f"bold2anat.{ending}").write_text("\ufeff" + text + "\n\n", "utf-8", newline="\r\n")
    check(path, target, [ORIG, T1W] if ending == "lta" else None)


def test_register_dat(tmp_path):
    def tkr(shape, size):
        return grid(shape, [[-size[0], 0, 0], [0, 0, size[2]], [0, -size[1], 0]], [0, 0, 0]).affine

    matrix = tkr(BOLD.shape, (3.125, 3.125, 4)) @ np.linalg.inv(
        tkr((256,) * 3, (1, 1, 1)) @ voxel_to_voxel("fsnative")
    )
    np.savetxt(
        path := tmp_path / "register.dat", matrix, header="bert\n3.125\n4\n0.15", footer="round", comments=""
    )
    check(path, ORIG, [T1W, ORIG])
    with pytest.raises(StriateError, match="Give that folder too"):
        read_transform(path, BOLD, [T1W])


def test_files_made_in_the_other_direction(tmp_path):
    np.savetxt(
        fsl := tmp_path / "highres2example_func.mat",
        np.linalg.inv(np.loadtxt(REAL / "from-scanner_to-bold_mode-image.fsl")),
    )
    check(fsl, T1W)
    for name in ("sub-1_from-T1w_to-scanner_mode-image_xfm.txt", "anat2func_0GenericAffine.mat"):
        ITKLinearTransform.from_ras(truth(T1W)).to_filename(tmp_path / name)
        check(tmp_path / name, T1W)
    write_lta(
        lta := tmp_path / "a.lta", np.linalg.inv(truth(T1W)), (T1W.path, T1W.grid), Target(lta, BOLD, False)
    )
    check(lta, T1W)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.mat", "1 0 0 0\n0 1 0 0\n0 0 1 0\n", "four rows"),
        ("a.mat", "2 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n", "scales the head by 2.00"),
        ("a.lta", "type = 1\n", "cut short"),
        ("a.txt", "", "is empty"),
        ("a.txt", "#Insight\n" + "Transform: AffineTransform_float_3_3\n" * 2, "holds 2 transforms"),
        ("from-T1w_to-MNI152Lin_xfm.h5", "", "leads to or from MNI152Lin"),
    ],
)
def test_unusable_files_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(StriateError, match=message):
        read_transform(tmp_path / name, BOLD, [T1W])
