"""Rigid registration across contrasts: a search of the whole head, then a climb from its best poses."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import fft
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from striate.analysis.anatomy.edges import Block, Edges, evened, tensors
from striate.analysis.anatomy.images import Volume, voxel_sizes_mm
from striate.analysis.preprocessing.rigid import to_pose
from striate.protocols.geometry import Floats

ELSEWHERE_MM = 5.0
_SEARCH_MM = 5.0
_TURNS_DEG = (0, -12, 12)
_NODS_DEG = (0, -10, 10, -20, 20, -30, 30, -40, 40)
"""Heads, and slabs whose headers have lost their tilt, turn furthest about the left-right axis."""
_N_STARTS, _N_FINALISTS = 12, 4
_PER_MM = np.repeat([1, 1 / 50], 3)
"""Shifts and turns that move a head's surface by about 1 mm."""


@dataclass(frozen=True)
class Fit:
    pose: Floats
    match: float
    rival: float
    """The best match that was found elsewhere."""


class Pair:
    """A functional image and an anatomy, ready to be aligned or to have a pose judged."""

    def __init__(self, functional: Volume, anatomy: Volume) -> None:
        size_mm = max(2.0, float(np.prod(voxel_sizes_mm(functional.grid)) ** (1 / 3)))
        self._blocks = evened(functional, 0.75 * size_mm), evened(anatomy, max(2.0, 0.75 * size_mm))
        self._fine = Edges(*self._blocks, size_mm, 40_000)

    def match(self, pose: Floats) -> float:
        """See `Edges.match`. It is near 0 for a wrong pose."""
        return self._fine.match(pose)

    def refine(self, pose: Floats) -> Floats:
        return _climb(self._fine, pose)

    def register(self) -> Fit:
        """The pose that fits best, whether or not the headers put the two heads near each other."""
        rough, medium = Edges(*self._blocks, max(4.0, self._fine.size_mm), 3000), self._fine.fewer(5000)
        poses: list[Floats] = []
        for pose in (_climb(rough, start) for start in (np.eye(4), *_search(*self._blocks))):
            if all(self.apart_mm(pose, other) > 1 for other in poses):
                poses.append(pose)
        poses = [_climb(medium, pose) for pose in sorted(poses, key=medium.match)[-_N_FINALISTS:]]
        best = self.refine(max(poses, key=medium.match))
        rivals = [self.match(pose) for pose in poses if self.apart_mm(pose, best) > ELSEWHERE_MM]
        return Fit(best, self.match(best), max(rivals, default=0.0))

    def apart_mm(self, first: Floats, second: Floats) -> float:
        """The mean distance between where two poses put the functional image's edges."""
        gaps_mm = np.linalg.norm((first - second) @ self._fine.points_mm, axis=0)
        return float(gaps_mm.sum() / max(len(gaps_mm), 1))


def _climb(edges: Edges, start: Floats) -> Floats:
    """The nearest pose at which the edges agree best."""
    if not edges.points_mm.size:
        return start
    centre_mm, nudges = edges.points_mm[:3].mean(axis=1), 1e-4 * np.eye(7, 6, -1)

    def cost(steps_mm: Floats) -> tuple[float, Floats]:
        poses = start @ to_pose((steps_mm + nudges) * _PER_MM, centre_mm)
        agreement, by_pose = edges.agreement(poses[0])
        return -100 * agreement, -100 * ((poses[1:] - poses[0])[:, :3] * by_pose).sum(axis=(1, 2)) / 1e-4

    options = {"maxfun": 40, "ftol": 1e-5, "gtol": 1e-3}
    found = minimize(cost, np.zeros(6), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(start @ to_pose(found.x * _PER_MM, centre_mm))


def _search(functional: Block, anatomy: Block) -> list[Floats]:
    """The best poses among a grid of turns, with every shift scored at once by Fourier transforms."""
    (points_mm, ours), (head_mm, theirs) = (
        block.coarse(0.8 * _SEARCH_MM).blurred(0.3 * _SEARCH_MM).edge_points(limit)
        for block, limit in ((functional, 20_000), (anatomy, None))
    )
    if not points_mm.size or not head_mm.size:
        return []
    corner_mm, centre_mm = head_mm[:3].min(axis=1), points_mm[:3].mean(axis=1)
    extent_mm = np.minimum(np.ptp(head_mm[:3], axis=1), 500)
    shape = tuple(fft.next_fast_len(int(n) + 6, real=True) for n in extent_mm / _SEARCH_MM)

    def spectra(offsets_mm: Floats, directions: Floats) -> Floats:
        cells = np.ravel_multi_index(tuple((offsets_mm / _SEARCH_MM).round().astype(int)), shape, mode="wrap")
        sums = np.array([np.bincount(cells, row, np.prod(shape)) for row in tensors(directions)], np.float32)
        return np.asarray(fft.rfftn(sums.reshape(-1, *shape), axes=(1, 2, 3)))

    target, found = spectra(head_mm[:3] - corner_mm[:, None], theirs.astype(float)), []
    for angles_deg in product(_NODS_DEG, _TURNS_DEG, _TURNS_DEG):
        turn = Rotation.from_euler("xyz", angles_deg, degrees=True)
        matrix = turn.as_matrix()
        own = spectra(matrix @ (points_mm[:3] - centre_mm[:, None]), matrix @ ours)
        scores = fft.irfftn((target * own.conj()).sum(axis=0), shape)
        place_mm = corner_mm + _SEARCH_MM * np.array(np.unravel_index(scores.argmax(), shape))
        found.append((scores.max(), to_pose(np.array([*place_mm - centre_mm, *turn.as_rotvec()]), centre_mm)))
    return [pose for _, pose in sorted(found, key=lambda own: -own[0])[:_N_STARTS]]
