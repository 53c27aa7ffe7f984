import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageOps

from striate.synthesis.recipe import Condition, Recipe
from striate.synthesis.regions import pixel_weights, receptive_field, unit_weights
from striate.synthesis.samples import photograph
from striate.synthesis.schedule import Annealing
from striate.synthesis.texture import Target, synthesise
from striate.synthesis.trunk import load_trunk


def square(name, size):
    return np.array(ImageOps.fit(photograph(name), (size, size)))


@given(st.integers(1, 16), st.integers(1, 8), st.floats(0, 1), st.integers(1, 5))
def test_region_weights_sum_to_one(n_32, grid, ramp_share, depth):
    size, field = 32 * n_32, receptive_field([(3, 1, 1), (3, 1, 1), (2, 2, 0)] * depth)
    ramp = ramp_share * size / grid
    for weights in (pixel_weights(size, grid, ramp), unit_weights(size, grid, ramp, field)):
        assert len(weights) == grid
        assert weights.min() >= 0
        np.testing.assert_allclose(weights.sum(axis=0), 1)
        np.testing.assert_allclose(weights, weights[::-1, ::-1], atol=1e-6)


def test_regions_are_equal_with_squared_cosine_ramps_of_20_px():
    np.testing.assert_allclose(pixel_weights(256, 3, 20).sum(axis=1), 256 / 3, atol=0.01)
    left = pixel_weights(256, 2, 20)[0]
    assert (left[:118] == 1).all()
    np.testing.assert_allclose(left[118:138], np.cos(np.pi / 2 * (np.arange(20) + 0.5) / 20) ** 2)
    assert (left[138:] == 0).all()


@pytest.mark.parametrize(("network", "pool4_px"), [("vgg16", 100), ("vgg19", 124)])
def test_receptive_fields_are_those_measured_by_gradient(random_weights, network, pool4_px):
    trunk, layers = load_trunk(network, random_weights(network)), ["pool1", "pool2", "pool3", "pool4"]
    image = torch.rand(160, 160, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    for layer, values in zip(layers, trunk.activations(image, layers), strict=True):
        field, unit = trunk.field(layer), values.shape[-1] // 2
        (gradient,) = torch.autograd.grad(values[0, :, unit, unit].sum(), image, retain_graph=True)
        seen = np.flatnonzero(gradient.abs().sum(dim=(1, 2)))
        assert (seen[0], len(seen)) == (field.start + unit * field.stride, field.size)
        in_regions = pixel_weights(160, 3, 20)[:, seen].mean(axis=1)
        np.testing.assert_allclose(unit_weights(160, 3, 20, field)[:, unit], in_regions, atol=1e-12)
    assert field.size == pool4_px


def plain_loss(trunk, image, natural, condition):
    total = 0
    activations = (trunk.activations(own, condition.layers) for own in (image, natural))
    for layer, *pair in zip(condition.layers, *activations, strict=True):
        along = torch.tensor(
            unit_weights(len(image), condition.grid, 5, trunk.field(layer)), dtype=torch.float32
        )
        along = along / along.sum(dim=1, keepdim=True)
        ours, theirs = (torch.einsum("ay,bx,cyx,dyx->abcd", along, along, own[0], own[0]) for own in pair)
        total = total + (ours - theirs).square().sum() / theirs.square().sum()
    return total


@pytest.mark.parametrize(
    ("layer", "grid", "name"),
    [("pool1", 3, "coffee"), ("pool2", 4, "camera"), ("pool4", 1, "coffee"), ("pool4", 2, "coffee")],
)
def test_the_loss_and_its_gradient_equal_plain_autograd(random_weights, layer, grid, name):
    trunk, condition = load_trunk("vgg11", random_weights("vgg11")), Condition(layer, grid)
    target = Target(trunk, square(name, 32), condition, 5)
    image = torch.rand(target.image.shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
    found, expected = target.errors(image).sum(), plain_loss(trunk, image, target.image, condition)
    assert found.item() == pytest.approx(expected.item(), rel=1e-4)
    ours, theirs = (torch.autograd.grad(loss, image)[0] for loss in (found, expected))
    assert (ours - theirs).norm() < 1e-4 * theirs.norm()  # float32 sums in another order


def test_the_bfloat16_gradient_points_the_same_way(vgg16):
    gradients, natural = [], square("coffee", 64)
    for trunk in (vgg16, vgg16.to(torch.device("cpu"), torch.bfloat16)):
        target = Target(trunk, natural, Condition("pool4", 3), 5)
        image = target.tensor(square("rocket", 64)).requires_grad_()
        gradients.append(torch.autograd.grad(target.errors(image).sum(), image)[0].flatten())
    assert torch.cosine_similarity(*gradients, dim=0) > 0.95  # rounding flips some rectifiers


def test_conditions_are_cumulative():
    assert Condition.parse("pool4", "4x4").layers == ["pool1", "pool2", "pool4"]
    assert Condition.parse("pool1", 1).layers == ["pool1"]
    assert Condition.parse("pool3", 2).layers == ["pool1", "pool2", "pool3"]


def test_one_region_scrambles_an_image_and_many_keep_its_layout(vgg16):
    natural, made = square("astronaut", 96), {}
    for grid, seed in [(1, 0), (1, 1), (1, 2), (4, 0)]:
        target = Target(vgg16, natural, Condition("pool2", grid), 8)
        made[grid, seed] = synthesise(target, Recipe(steps=50), seed).pixels
        assert sum(target.score(made[grid, seed]).values()) < 0.1 * sum(
            target.score(0 * natural + 128).values()
        )

    def r(one, other):
        """Away from the border, which the network's padding marks and which is much of so small an image."""
        return np.corrcoef(one[12:-12, 12:-12].ravel(), other[12:-12, 12:-12].ravel())[0, 1]

    assert np.median([r(made[1, a], made[1, b]) for a, b in itertools.combinations(range(3), 2)]) < 0.2
    assert r(made[4, 0], natural) > 0.5 > r(made[1, 0], natural)


def test_the_published_recipe_starts_from_white_noise_and_moves_two_levels_a_step(vgg16):
    target, steps = Target(vgg16, square("coffee", 32), Condition("pool2", 1), 3), []
    synthesise(target, Recipe(preset="paper", steps=30), 0, steps.append)
    noise = np.random.default_rng(0).random((32, 32, 3))
    assert np.median(np.abs(steps[0].image.numpy() - noise)) == pytest.approx(2 / 255, rel=0.01)
    assert steps[-1].loss < 0.5 * steps[0].loss


@pytest.mark.parametrize("steps", [None, 1, 77])
def test_annealing_ends_at_a_low_rate_and_later_when_the_loss_keeps_falling(steps):
    lengths = []
    for half_life in (5, 20):
        annealing, rates = Annealing(steps), []
        while not annealing.finished:
            rates.append(annealing.rate(0.05 + 0.5 ** (len(rates) / half_life)))
        assert rates == sorted(rates, reverse=True)
        assert rates[0] == 1
        assert steps == 1 or 0 < rates[-1] < 0.02
        lengths.append(len(rates))
    assert lengths == [steps, steps] if steps else lengths[0] < lengths[1]
