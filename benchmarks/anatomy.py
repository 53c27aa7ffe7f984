"""Registration, labels and maps at real sizes: a 256^3 anatomy, and 150,000 vertices in each hemisphere.

The person is the MNI152 template, warped so as to be asymmetric; the EPI is made from its tissue maps.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from measure import STRIATE, call, command
from scipy.spatial import KDTree

from striate.analysis.anatomy.atlases import read_atlas
from striate.analysis.anatomy.images import read_anatomical, read_mean
from striate.analysis.anatomy.placing import place
from striate.analysis.anatomy.registration import Pair
from striate.analysis.anatomy.subject import open_anatomy

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import anatomies

WHOLE = {"shape": (96, 108, 72), "voxel_mm": 2.0, "tilt_deg": (15, 0, 0), "flip": True}
SLAB = {"shape": (72, 72, 16), "voxel_mm": 2.5, "tilt_deg": (75, 0, 0), "centre_mm": (0, -75, 5)}
NOISY = {"shape": (64, 64, 44), "voxel_mm": 3.0, "noise": 0.12}
N_POSES, N_PARCELS = 4, 180


def registration(person, folder):
    rng, head = np.random.default_rng(0), read_anatomical(person.t1w)
    for name, form in {"whole head": WHOLE, "occipital slab": SLAB, "noisy, 3 mm": NOISY}.items():
        errors_mm = []
        for shift_mm in (20, 200) * (N_POSES // 2):
            shift, turn = (own / np.linalg.norm(own) for own in rng.normal(size=(2, 3)))
            scan = person.scan(folder / "moved.nii", anatomies.rigid(shift_mm * shift, 15 * turn), **form)
            errors_mm.append(scan.error_mm(Pair(read_mean(scan.path), head).register().pose))
        print(f"{name}, 15 deg and 20 or 200 mm off: error {min(errors_mm):.2f} to {max(errors_mm):.2f} mm")


def balls(places_mm):
    """Three parcels of 10 mm radius."""
    centres_mm = anatomies.ORIGIN_MM + np.array(
        [[-12.3, -88.3, 2.3], [38.3, -55.3, -16.3], [-30.3, 30.3, 30.3]]
    )
    gaps_mm, nearest = KDTree(centres_mm).query(places_mm, distance_upper_bound=10)
    return np.where(np.isfinite(gaps_mm), nearest + 1, 0)


def volume_labels(person, scan, anatomy, folder):
    atlas = read_atlas([person.draw(folder / "balls.nii.gz", balls)])
    found, took = call(lambda: [place(atlas, [n], anatomy.layout, anatomy, "bold") for n in atlas.names])
    truth = balls(scan.places_mm)
    overlaps = [anatomies.dice(own, truth == key) for key, own in enumerate(found, 1)]
    print(f"balls drawn on the anatomy: Dice {min(overlaps):.3f} to {max(overlaps):.3f}", took)


def surface_labels(person, scan, anatomy, folder):
    """The truth is the parcel of the nearest point of the ribbon, at the planted pose."""
    names, points_mm, keys = ["unknown", *(f"p{n}" for n in range(N_PARCELS))], [], []
    for side, hemi in enumerate(anatomies.SIDES):
        average = anatomies.average("sphere", hemi)[0]
        seeds = KDTree(average[np.random.default_rng(0).choice(len(average), N_PARCELS, replace=False)])
        anatomies.write_parcels(folder / f"{hemi}.parcels.annot", seeds.query(average)[1] + 1, names)
        sphere, white, pial, _ = person.surfaces(hemi)
        points_mm += [white + depth * (pial - white) for depth in (0.2, 0.5, 0.8)]
        keys += [seeds.query(sphere)[1] + side * N_PARCELS] * 3
    atlas = read_atlas([folder / "?h.parcels.annot"])
    cortex, first = call(place, atlas, None, anatomy.layout, anatomy, "bold")
    found, rest = call(
        lambda: [place(atlas, [n], anatomy.layout, anatomy, "bold")[cortex] for n in atlas.names]
    )
    gaps_mm, nearest = KDTree(np.vstack(points_mm)).query(scan.places_mm[cortex])
    right = np.mean(np.argmax(found, axis=0) == np.hstack(keys)[nearest])
    print(
        f"{len(found)} fsaverage5 parcels: {right:.1%} of {cortex.sum():,} voxels in the right one, "
        f"{(np.sum(found, axis=0) > 1).sum()} in two, at most {gaps_mm.max():.1f} mm from the ribbon; "
        f"first call {first}, all the rest {rest}"
    )


def make(folder):
    person = anatomies.make_person(folder, voxel_mm=1, n_vertices=150_000)
    scan = person.scan(folder / "boldref.nii.gz", **WHOLE)
    return person, scan


def main(folder):
    with ProcessPoolExecutor(1) as pool:  # a command's peak memory would include this process's
        (person, scan), out = pool.submit(make, folder).result(), folder / "out"
    subject = ("--freesurfer", person.freesurfer, "--out", out)
    print("striate register:", command(STRIATE, "register", scan.path, *subject))
    anatomy, took = call(open_anatomy, scan.path, out, "boldref", freesurfer=person.freesurfer)
    print(f"error {scan.error_mm(anatomy.surface_pose):.2f} mm; opened again in", took)
    maps = [
        scan.save(folder / f"{n}.nii.gz", scan.places_mm[..., i].astype("f4")) for i, n in enumerate("xyz")
    ]
    print(
        "striate to-surface, 3 maps:",
        command(STRIATE, "to-surface", *maps, "--reference", scan.path, *subject),
    )
    surface_labels(person, scan, anatomy, folder)
    both, took = call(open_anatomy, scan.path, out, "both", t1w=person.t1w, freesurfer=person.freesurfer)
    print("registered to the T1w image, and that joined to FreeSurfer's:", took)
    volume_labels(person, scan, both, folder)
    registration(person, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
