"""Single-trial betas from compressed images, beside nilearn's quickest route to the same.

striate runs its default, with the lag, condition betas and maps; nilearn is only asked for OLS betas.

python benchmarks/glm.py [VOXELSxRUNS ...]
"""

import sys
import tempfile
from pathlib import Path

import measure
import numpy as np

N_VOLUMES, TR_S, N_TRIALS = 360, 1.0, 85


def make_dataset(root, n_voxels, n_runs):
    """The brain fills a third of the image, and a tenth of it responds."""
    import pandas as pd

    from striate.analysis.simulation import bold_model
    from striate.analysis.volumes import Grid, write_image

    rng, side = np.random.default_rng(n_voxels), round((3 * n_voxels) ** (1 / 3))
    grid = Grid((side,) * 3, np.diag([2.0, 2, 2, 1]))
    distance = ((np.indices(grid.shape) - side / 2) ** 2).sum(axis=0)
    brain = (distance.ravel().argsort().argsort() < n_voxels).reshape(grid.shape)
    write_image(root / "mask.nii.gz", grid, brain)
    responding, truth = np.flatnonzero(brain)[: n_voxels // 10], []
    vessels = bold_model.make_vessels(brain, len(responding), 1.0, rng)
    patterns = rng.normal(2, 1.5, (30, len(responding)))
    for run in range(1, n_runs + 1):
        stem = root / "sub-01" / "func" / f"sub-01_task-x_run-{run:02d}"
        labels, onset_s = rng.permutation(N_TRIALS) % 30, 4 + 4.0 * np.arange(N_TRIALS)
        change = bold_model.noise(vessels, N_VOLUMES, TR_S, rng)
        truth.append(patterns[labels])
        change[:, responding] += bold_model.evoked(
            vessels, onset_s, np.full(N_TRIALS, 3.0), truth[-1], np.arange(N_VOLUMES) * TR_S
        )
        image = (vessels.baseline * (1 + change / 100)).astype(np.int16).T.reshape(*grid.shape, -1)
        write_image(Path(f"{stem}_bold.nii.gz"), grid, image, TR_S)
        events = pd.DataFrame({"onset": onset_s, "duration": 3.0, "trial_type": labels})
        events.to_csv(f"{stem}_events.tsv", sep="\t", index=False)
    np.save(root / "truth.npy", np.vstack(truth))


def with_nilearn(root):
    import pandas as pd
    from nilearn.glm.first_level import make_first_level_design_matrix, mean_scaling, run_glm
    from nilearn.masking import apply_mask

    betas, times_s = [], np.arange(N_VOLUMES) * TR_S
    for image in sorted(root.glob("sub-01/func/*_bold.nii.gz")):
        events = pd.read_csv(str(image).replace("bold.nii.gz", "events.tsv"), sep="\t")
        events["trial_type"] = [f"{trial:03d}" for trial in range(N_TRIALS)]
        design = make_first_level_design_matrix(times_s, events, "spm", add_regs=times_s[:, None])
        series, _ = mean_scaling(apply_mask(image, root / "mask.nii.gz"))
        (result,) = run_glm(series, design.to_numpy(), noise_model="ols")[1].values()
        betas.append(result.theta[:N_TRIALS].astype(np.float32))
    np.save(root / "nilearn.npy", np.vstack(betas))


def with_striate(root):
    from striate.analysis.glm import fit_glm

    fit_glm(root, "x", root / "out", mask=root / "mask.nii.gz")


def accuracy(betas, truth):
    found, truth = (values - values.mean(axis=0) for values in (betas[:, : truth.shape[1]], truth))
    return np.median((found * truth).sum(axis=0) / np.sqrt((found**2).sum(axis=0) * (truth**2).sum(axis=0)))


def main(sizes):
    with tempfile.TemporaryDirectory() as folder:
        roots = {size: Path(folder, size) for size in sizes}
        # Commands go first: a child's peak memory starts from its parent's.
        for size, root in roots.items():
            measure.command(sys.executable, __file__, "--make", root, *size.split("x"))
            options = ["--task", "x", "--mask", root / "mask.nii.gz", "--out", root / "out"]
            print(size, "command  striate", measure.command(measure.STRIATE, "glm", root, *options))
            print(
                size,
                "command  nilearn",
                measure.command(sys.executable, __file__, "--nilearn", root),
                flush=True,
            )
        for function in (with_striate, with_nilearn):
            function(next(iter(roots.values())))  # loads the libraries
        for size, root in roots.items():
            from striate.analysis.betas import read_betas

            print(size, "Python   striate", measure.call(with_striate, root)[1])
            print(size, "Python   nilearn", measure.call(with_nilearn, root)[1])
            truth, ours = np.load(root / "truth.npy"), read_betas(next(root.glob("out/*_betas.h5"))).betas
            theirs = np.load(root / "nilearn.npy", mmap_mode="r")
            for name, betas in (("striate", ours), ("nilearn", theirs)):
                print(size, f"median r with the truth, {name}: {accuracy(betas, truth):.3f}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--make", root, n_voxels, n_runs]:
            make_dataset(Path(root), int(n_voxels), int(n_runs))
        case ["--nilearn", root]:
            with_nilearn(Path(root))
        case sizes:
            main(sizes or ["20000x8", "200000x8", "20000x80"])
