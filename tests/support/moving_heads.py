"""Images of a head that moves, with slice delays and distortion, made without any of striate's code.

The head is a formula, evaluated wherever a voxel falls, so nothing is interpolated. Distortion moves thin
slivers of signal along the phase-encoding axis and collects them in voxels, as a scanner does.
"""

import json

import nibabel as nib
import numpy as np

SHAPE = (36, 40, 24)
RADII_MM = np.array([52.0, 60.0, 36.0])
_WAVES = np.random.default_rng(0).normal(0, 0.17, (14, 3))
_SLIVERS = 4


def centred(shape=SHAPE, voxel_mm=(4.0, 4.0, 4.0)):
    """The affine of a grid whose middle is the origin."""
    affine = np.diag([*voxel_mm, 1.0])
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape) - 1) / 2
    return affine


def pose(motion):
    """The matrix of shifts along x, y, z (mm) and of turns about x, then y, then z (radians)."""
    matrix = np.eye(4)
    for (a, b), angle in zip([(1, 2), (2, 0), (0, 1)], motion[3:], strict=True):
        turn = np.eye(4)
        turn[[a, a, b, b], [a, b, a, b]] = np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)
        matrix = turn @ matrix
    matrix[:3, 3] = motion[:3]
    return matrix


def wander(n_volumes, rng, size_mm=1.0):
    """Motion, (volumes, 6), that starts after the twelfth volume: a random walk with one jolt."""
    steps = rng.normal(0, 1 / np.sqrt(n_volumes), (n_volumes, 6))
    steps[:12] = 0
    steps[(n_volumes + 12) // 2] += rng.choice([-1, 1], 6)
    return steps.cumsum(axis=0) * size_mm * [1, 1, 1, 0.015, 0.015, 0.015]


def places(shape=SHAPE, affine=None, motion=(0,) * 6):
    """Where in the head each voxel lies: (*shape, 3), in mm."""
    matrix = np.linalg.inv(pose(motion)) @ (centred(shape) if affine is None else affine)
    return np.moveaxis(np.indices(shape), 0, -1) @ matrix[:3, :3].T + matrix[:3, 3]


def tissue(at_mm, size=1.0):
    radius = np.linalg.norm(at_mm / (size * RADII_MM), axis=-1)
    folds = np.sin((at_mm @ _WAVES.T + np.arange(len(_WAVES))).astype(np.float32)).sum(axis=-1)
    return (500 + 500 * np.tanh(12 * size * (1 - radius))) * (1 + 0.25 * np.tanh(folds / 3))


def field_hz(at_mm):
    lumps = [(70, (0, 35, -15), 22), (-45, (25, -25, 5), 25)]
    return sum(hz * np.exp(-((at_mm - at) ** 2).sum(axis=-1) / (2 * mm**2)) for hz, at, mm in lumps)


def scan(motion=(0,) * 6, shape=SHAPE, affine=None, direction=None, readout_s=0.04):
    """One volume without noise, distorted if given a phase-encoding `direction` such as `j-`."""
    affine = centred(shape) if affine is None else affine
    if direction is None:
        return tissue(places(shape, affine, motion))
    axis, sign = "ijk".index(direction[0]), -1 if direction.endswith("-") else 1
    fine, split = list(shape), np.eye(4)
    fine[axis] *= _SLIVERS
    split[axis, axis], split[axis, 3] = 1 / _SLIVERS, (1 / _SLIVERS - 1) / 2
    at_mm = np.moveaxis(places(fine, affine @ split, motion), axis, 2)
    ends = (np.arange(fine[axis]) + 1) / _SLIVERS + sign * readout_s * field_hz(at_mm)
    totals, edges = tissue(at_mm).cumsum(axis=-1) / _SLIVERS, np.arange(shape[axis] + 1)
    lines = [
        [np.diff(np.interp(edges, *line)) for line in zip(*plane, strict=True)]
        for plane in zip(ends, totals, strict=True)
    ]
    return np.moveaxis(np.array(lines), 2, axis)


def save(root, name, volumes, affine=None, noise=5.0, tr_s=2.0, **sidecar):
    """Write volumes, with noise, as `name`, such as `sub-01_task-a_bold`; return the image's path."""
    values = np.stack(volumes, axis=-1)
    values = values + np.random.default_rng(list(name.encode())).normal(0, noise, values.shape)
    folders = [part for part in name.split("_") if part.startswith(("sub-", "ses-"))]
    path = root.joinpath(*folders, "func" if name.endswith("bold") else "fmap", f"{name}.nii.gz")
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = values.round().astype(np.int16) if np.isfinite(values).all() else values.astype(np.float32)
    image = nib.Nifti1Image(stored, centred(values.shape[:3]) if affine is None else affine)
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = tr_s
    image.to_filename(path)
    path.with_name(f"{name}.json").write_text(json.dumps({"RepetitionTime": tr_s} | sidecar))
    return path


def error_mm(found, planted):
    """For each pair of poses, the RMS distance between where they put points 50 mm from the origin."""
    points = np.vstack([50 * np.hstack([np.eye(3), -np.eye(3)]), np.ones(6)])
    return np.sqrt((((np.asarray(found) - np.asarray(planted)) @ points) ** 2).sum(axis=-2).mean(axis=-1))
