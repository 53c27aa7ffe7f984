"""Model IT beside scikit-learn, and real networks against real IT. Run: python benchmarks/neural.py [DATA]

DATA is the folder of Kriegeskorte's 92 images, with images.npz and rdms.npz.
"""

import sys
from pathlib import Path

import numpy as np
from measure import call
from sklearn.cross_decomposition import PLSRegression

from striate.analysis.neural.compare import compare_matrices, read_matrices
from striate.analysis.neural.fitting import fit_model
from striate.analysis.neural.layers import Choice, Images
from striate.analysis.neural.pls import fit_pls, inner_products
from striate.analysis.neural.similarity import pearson_distances

LAYERS = {
    "vgg16.tv_in1k": ["pool2", "pool4", "last_conv", "pre_logits", "last_fc"],
    "resnet18.a1_in1k": ["layer2", "layer3", "last_conv", "last_fc"],
    "resnet50.a1_in1k": ["layer2", "layer3", "last_conv", "last_fc"],
}


def speed(n_images=640, n_features=8192, n_sites=168, n_new=100):
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(n_images + n_new, 40)) / np.arange(1, 41) ** 0.5
    features = causes @ rng.normal(size=(40, n_features)) + 2 * rng.normal(size=(len(causes), n_features))
    features = np.maximum(features, 0).astype(np.float32)
    responses = (causes @ rng.normal(size=(40, n_sites)) + rng.normal(size=(len(causes), n_sites)))[:n_images]
    responses /= responses.std(axis=0)

    def ours():
        products = inner_products(features)[:, :n_images]
        return fit_pls(products[:n_images], responses, 25).predict(products[n_images:], 25)

    def theirs():
        return PLSRegression(25, scale=False).fit(features[:n_images], responses).predict(features[n_images:])

    (own, own_time), (other, other_time) = call(ours), call(theirs)
    print(f"One fit of 25 components, {n_images} images x {n_features} features x {n_sites} sites")
    print(f"  striate {own_time}, scikit-learn {other_time}: {other_time['cpu_s'] / own_time['cpu_s']:.0f}x")
    print(f"  r between their predictions: {np.corrcoef(own.ravel(), other.ravel())[0, 1]:.6f}")
    print(
        "  striate's nested cross-validation, 30 fits:",
        call(fit_model, {"": features[:n_images]}, responses)[1],
    )


def simulated_neurons(layers, source, n_sites=168):
    """Rectified sums of a real layer's ten main components, with noise."""
    rng = np.random.default_rng(0)
    left, strengths, _ = np.linalg.svd(layers[source] - layers[source].mean(axis=0), full_matrices=False)
    drive = left[:, :10] * strengths[:10] @ rng.normal(size=(10, n_sites))
    rates = np.maximum(drive / drive.std(axis=0) + 1, 0)
    noise = 0.4 * rng.normal(size=rates.shape)
    ceiling = np.median(rates.std(axis=0) / (rates + noise).std(axis=0))
    for name, responses in [
        (f"neurons made of {source} (ceiling {ceiling:.2f})", rates + noise),
        ("noise", noise),
    ]:
        model = fit_model(layers, responses)
        print(
            f"Model IT on {name}: median r {np.median(model.r):.3f}, R2 {model.r2:.3f}, chose {model.layer}"
        )


def real_it(folder):
    images, distances = Images.open(folder / "images.npz"), {}
    for network, names in LAYERS.items():
        found = images.features(Choice([network], names), range(images.n), lambda name, share: None)
        distances |= {recipe.name: pearson_distances(own) for recipe, own in found.items()}
        if network.startswith("resnet18"):
            simulated_neurons({recipe.layer: own for recipe, own in found.items()}, "last_conv")
    human, monkey = (
        read_matrices(folder / "rdms.npz", key) for key in ("human_it_by_subject_session", "monkey_it")
    )
    for name, subjects, other in [("Human", human, {"monkey IT": monkey[0]}), ("Monkey", monkey, {})]:
        table = compare_matrices(distances | other, subjects)
        table["value"] = [f"{row.r:.3f} ({row.low:.2f}, {row.high:.2f})" for row in table.itertuples()]
        print(f"\n{name} IT")
        print(table.pivot(index="model", columns=["against", "measure"], values="value").to_string())
        if len(subjects) > 1:
            print(table.dropna().groupby("measure")[["ceiling_low", "ceiling_high"]].first().round(3))


if __name__ == "__main__":
    speed()
    real_it(Path(sys.argv[1] if sys.argv[1:] else "../shared/data/kriegeskorte92"))
