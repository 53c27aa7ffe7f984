"""Participants with a known truth, from the MNI152 tissue maps and fsaverage5 that nilearn ships.

    person = make_person(tmp_path)                        # a T1w image and a FreeSurfer folder
    scan = person.scan(tmp_path / "boldref.nii.gz")       # an EPI, with the head moved by MOVED
    scan.places_mm                                        # where in the anatomy each voxel's tissue lies

Nothing here uses striate's own geometry.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import nibabel as nib
import nilearn
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nibabel.freesurfer.io import write_annot, write_geometry
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation

DATA = Path(nilearn.__file__).parent / "datasets" / "data"
SIDES = {"lh": "left", "rh": "right"}
ORIGIN_MM = np.array([7.0, 31.0, -18.0])
"""Where the template's origin lies in the scanner, so that FreeSurfer's RAS is far from the scanner's."""
TWIST = Rotation.from_rotvec([0.3, -0.2, 0.4])
"""Takes a subject's sphere away from its sphere.reg."""


def rigid(shift_mm=(0, 0, 0), turn_deg=(0, 0, 0)):
    return from_matvec(Rotation.from_rotvec(turn_deg, degrees=True).as_matrix(), shift_mm)


MOVED = rigid((9, -14, 11), (12, -6, 7))
"""20 mm and 15 degrees."""


@cache
def _tissues(step):
    """T1, grey and white matter in blocks of `step` mm, with their affine."""
    images = [
        nib.load(DATA / f"mni_icbm152_{n}_tal_nlin_sym_09a_converted.nii.gz") for n in ("t1", "gm", "wm")
    ]
    values = [image.get_fdata(dtype="f4") for image in images]
    first = step // 2
    values = [
        ndimage.uniform_filter(own / own.max(), step)[first::step, first::step, first::step] for own in values
    ]
    affine = images[0].affine @ from_matvec(step * np.eye(3), [(step - 1) / 2] * 3)
    return *values, from_matvec(np.eye(3), ORIGIN_MM) @ affine


def _warped(places_mm, seed):
    """Where in the template a person's tissue comes from. It makes people differ, and each one asymmetric."""
    if seed is None:
        return places_mm
    rng = np.random.default_rng(seed)
    waves, phases = rng.normal(size=(3, 6)) / 14, rng.uniform(0, 6.3, 6)
    return places_mm + np.sin((places_mm @ waves + phases).astype("f4")) @ rng.normal(size=(6, 3)) * 2.2


def _sample(values, affine, places_mm):
    indices = np.moveaxis(apply_affine(np.linalg.inv(affine), places_mm), -1, 0)
    return ndimage.map_coordinates(values, indices, order=1)


def places(shape, affine):
    """The centres of a grid's voxels: (*shape, 3)."""
    return apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


@cache
def average(kind, hemi):
    """The points and triangles of fsaverage5's white, pial or sphere."""
    points, faces = nib.load(DATA / "fsaverage5" / f"{kind}_{SIDES[hemi]}.gii.gz").agg_data()
    return points.astype(float), faces


@cache
def _mesh(hemi, n_vertices):
    """sphere.reg, white, pial and triangles of a mesh that shares no vertex with fsaverage5."""
    index = np.arange(n_vertices) + 0.5
    height, angle = 1 - 2 * index / n_vertices, np.pi * (1 + 5**0.5) * index
    ring = np.sqrt(1 - height**2)
    sphere = 100 * np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])
    gaps, near = KDTree(average("sphere", hemi)[0]).query(sphere, 7)
    weights = np.exp(-((gaps / 2.5) ** 2))[..., None]
    white, pial = ((average(k, hemi)[0][near] * weights).sum(1) / weights.sum(1) for k in ("white", "pial"))
    return sphere, white + ORIGIN_MM, pial + ORIGIN_MM, ConvexHull(sphere).simplices


@dataclass
class Scan:
    path: Path
    shape: tuple
    affine: np.ndarray
    pose: np.ndarray
    """From its RAS mm to the anatomy's."""
    brain: np.ndarray

    @property
    def places_mm(self):
        return places(self.shape, self.pose @ self.affine)

    def error_mm(self, pose):
        """The mean distance, over the brain, between where `pose` and the truth put a voxel."""
        gaps = places(self.shape, pose @ self.affine) - self.places_mm
        return np.linalg.norm(gaps[self.brain], axis=1).mean()

    def save(self, path, values):
        return save(path, values, self.affine)


@dataclass
class Person:
    t1w: Path
    freesurfer: Path
    seed: int | None
    step_mm: int
    n_vertices: int

    def surfaces(self, hemi):
        """sphere.reg, then white and pial in the scanner's RAS, then the triangles."""
        return _mesh(hemi, self.n_vertices + (hemi == "rh"))

    def draw(self, path, labels):
        """Save `labels`, a function of places (..., 3), on the T1w image's grid."""
        image = nib.load(self.t1w)
        return save(path, labels(places(image.shape, image.affine)).astype(np.int16), image.affine)

    def scan(
        self,
        path,
        pose=MOVED,
        shape=(48, 56, 40),
        voxel_mm=3.5,
        tilt_deg=(0, 0, 0),
        centre_mm=(0, -18, 8),
        flip=False,
        noise=0.03,
    ):
        """An image with EPI's contrast, shading and noise, whose middle shows the template's `centre_mm`."""
        axes = rigid(turn_deg=tilt_deg)[:3, :3] * voxel_mm * [-1 if flip else 1, 1, 1]
        middle_mm = apply_affine(np.linalg.inv(pose), ORIGIN_MM + centre_mm)
        affine = from_matvec(axes, middle_mm - axes @ (np.array(shape) - 1) / 2)
        t1, grey, white, own = _tissues(self.step_mm)
        fluid = ((t1 > 0.1) - grey - white).clip(0)
        epi = ndimage.gaussian_filter(
            0.75 * grey + 0.55 * white + fluid, 0.3 * np.min(voxel_mm) / self.step_mm
        )
        at_mm = places(shape, pose @ affine)
        values = _sample(epi, own, _warped(at_mm, self.seed))
        shading = np.exp(-(at_mm - ORIGIN_MM) @ [0.002, 0.005, 0.001])
        noisy = np.abs(values * shading + np.random.default_rng(1).normal(0, noise, shape))
        return Scan(save(path, (1000 * noisy).astype("f4"), affine), shape, affine, pose, values > 0.3)

    def label(self, path, hemi, vertices):
        """A .label of the person's own `vertices`, as freeview saves it."""
        image = nib.load(self.freesurfer / "mri" / "orig.mgz")
        to_tkr = image.header.get_vox2ras_tkr() @ np.linalg.inv(image.affine)
        return write_label(path, vertices, apply_affine(to_tkr, self.surfaces(hemi)[1][vertices]))


def save(path, values, affine):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save((nib.MGHImage if path.suffix == ".mgz" else nib.Nifti1Image)(values, affine), path)
    return path


def write_label(path, vertices, places_mm=None, subject=""):
    places_mm = np.zeros((len(vertices), 3)) if places_mm is None else places_mm
    rows = [f"{v} {x:.3f} {y:.3f} {z:.3f} 0.0" for v, (x, y, z) in zip(vertices, places_mm, strict=True)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        "\n".join([f"#!ascii label  , from subject {subject} vox2ras=TkReg", str(len(rows)), *rows, ""])
    )
    return path


def write_parcels(path, keys, names):
    """An .annot, in which key 0 is the first of `names`."""
    numbers = np.arange(len(names)) + 1
    colours = np.column_stack([numbers % 256, numbers // 256, 0 * numbers + 9, 0 * numbers])
    path.parent.mkdir(parents=True, exist_ok=True)
    write_annot(path, np.asarray(keys), colours, names)
    return path


def make_person(folder, sub="01", seed=0, voxel_mm=2, n_vertices=12_000, t1w_pose=None):
    """Write sub-X/anat/sub-X_T1w.nii and derivatives/freesurfer/{sub-X,fsaverage5} into `folder`.

    The surfaces are fsaverage5's, so they follow the image's folds only roughly. With `t1w_pose`, the T1w
    image is of another visit than FreeSurfer's, and that matrix leads from its RAS to theirs.
    """
    t1, _, _, affine = _tissues(voxel_mm)
    head = (250 * _sample(t1, affine, _warped(places(t1.shape, affine), seed))).astype(np.uint8)
    moved = affine if t1w_pose is None else np.linalg.inv(t1w_pose) @ affine
    t1w = save(folder / f"sub-{sub}" / "anat" / f"sub-{sub}_T1w.nii", head, moved)
    subjects = folder / "derivatives" / "freesurfer"
    person = Person(t1w, subjects / f"sub-{sub}", seed, voxel_mm, n_vertices)
    pads = [((256 // voxel_mm - n) // 2, (256 // voxel_mm - n + 1) // 2) for n in head.shape]
    cube = nib.Nifti1Image(
        np.pad(head, pads), affine @ from_matvec(np.eye(3), [-before for before, _ in pads])
    )
    cube = cube.as_reoriented(
        nib.orientations.ornt_transform([[0, 1], [1, 1], [2, 1]], [[0, -1], [2, -1], [1, 1]])
    )
    orig = nib.load(save(person.freesurfer / "mri" / "orig.mgz", np.asarray(cube.dataobj), cube.affine))
    centre_mm = orig.header["Pxyz_c"]
    for name in (person.freesurfer, subjects / "fsaverage5"):
        (name / "surf").mkdir(parents=True, exist_ok=True)
    for hemi in SIDES:
        sphere, white, pial, faces = person.surfaces(hemi)
        own = {
            "white": white - centre_mm,
            "pial": pial - centre_mm,
            "sphere.reg": sphere,
            "sphere": TWIST.apply(sphere),
        }
        for name, points in own.items():
            write_geometry(person.freesurfer / "surf" / f"{hemi}.{name}", points, faces, "test")
        write_geometry(
            subjects / "fsaverage5" / "surf" / f"{hemi}.sphere.reg", *average("sphere", hemi), "test"
        )
    return person


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())
