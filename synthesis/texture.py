"""Texture synthesis: from noise, change the pixels until their pooled Gram matrices match an image's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count

import numpy as np
import torch
from torch import Tensor

from striate.protocols.errors import StriateError
from striate.protocols.images import Pixels
from striate.synthesis.grams import Pooling, squared_error
from striate.synthesis.recipe import Condition, Recipe
from striate.synthesis.regions import unit_weights
from striate.synthesis.schedule import Annealing
from striate.synthesis.trunk import Trunk

_RATE = 0.026
_MOMENTUM, _MEMORY = 0.92, 0.73
_FLOOR = 0.06
"""Adam's epsilon, as a share of the mean gradient; it keeps flat areas from being filled with noise."""
_START_SD = 0.02
_TILT, _KNEE_CYCLES, _COLOUR_GAIN = 0.75, 7.5, 0.44
_SHALLOW_WEIGHT = 4.0
"""Of all layers but the deepest, during the search. It falls to one with the rate."""
_PAPER_RATE, _PAPER_STEPS = 2 / 255, 10_000
Differentiate = Callable[[Tensor], tuple[Tensor, Tensor]]
_capture_stream = cache(torch.cuda.Stream)
"""One for each device, because every new stream gets workspaces that are never freed."""


class Target:
    """An image's Gram matrices in one condition."""

    def __init__(self, trunk: Trunk, image: Pixels, condition: Condition, ramp_px: float) -> None:
        self.trunk, self.layers = trunk, condition.layers
        self.image = self.tensor(image)
        self.poolings = [
            Pooling.from_axis(
                unit_weights(len(image), condition.grid, ramp_px, trunk.field(layer)), trunk.example
            )
            for layer in self.layers
        ]
        activations = trunk.activations(self.image, self.layers)
        self.grams = [
            pool.grams(pool.weighted(own)) for pool, own in zip(self.poolings, activations, strict=True)
        ]
        self.norms = torch.stack([gram.square().sum() for gram in self.grams])

    def tensor(self, image: Pixels) -> Tensor:
        """(rows, columns, 1 or 3), from 0 to 1."""
        return torch.tensor(np.atleast_3d(image) / 255, dtype=torch.float32, device=self.trunk.example.device)

    def errors(self, image: Tensor) -> Tensor:
        """|G - T|^2 / |T|^2 for each layer, with the regions' matrices taken together."""
        parts = zip(self.trunk.activations(image, self.layers), self.poolings, self.grams, strict=True)
        return torch.stack([squared_error(*part) for part in parts]) / self.norms

    def score(self, image: Pixels) -> dict[str, float]:
        return dict(zip(self.layers, self.errors(self.tensor(image)).tolist(), strict=True))


@dataclass(frozen=True)
class Step:
    number: int
    expected: int
    """How many there will be in all; a guess until the search has levelled off."""
    loss: float
    """Before this step."""
    image: Tensor

    @property
    def pixels(self) -> Pixels:
        return (self.image * 255).round().to("cpu", torch.uint8).squeeze(2).numpy()


def synthesise(
    target: Target, recipe: Recipe, seed: int, watch: Callable[[Step], None] = lambda step: None
) -> Step:
    """The last step of the optimisation. A grey target gives a grey synth."""
    rng = np.random.default_rng(seed)
    for step in (_published if recipe.preset == "paper" else _fast)(target, recipe.steps, rng):
        if not np.isfinite(step.loss):
            raise StriateError(
                "The loss is no longer finite. Try --precision float32, and check the weights."
            )
        watch(step)
    return step


def _differentiate(target: Target, weights: Tensor) -> Differentiate:
    """The function from an image to its loss and to the gradient of its errors, weighted by layer.

    The caller keeps `weights`, and may change them in place.
    """

    def differentiate(image: Tensor) -> tuple[Tensor, Tensor]:
        errors = target.errors(image := image.detach().requires_grad_())
        return errors.detach().sum(), torch.autograd.grad((errors * weights).sum(), image)[0]

    return _replayed(differentiate, target.image.clone()) if target.image.is_cuda else differentiate


def _replayed(differentiate: Differentiate, given: Tensor) -> Differentiate:
    """As one CUDA graph, since a GPU finishes these kernels faster than Python can launch them.

    Each call overwrites the results of the last.
    """
    graph, stream = torch.cuda.CUDAGraph(), _capture_stream(given.device)
    torch.cuda.synchronize(given.device)
    with torch.cuda.stream(stream):
        differentiate(given)  # kernels cannot be loaded while they are being recorded
        with torch.cuda.graph(graph, stream=stream):
            results = differentiate(given)

    def replay(image: Tensor) -> tuple[Tensor, Tensor]:
        given.copy_(image)
        graph.replay()
        return results

    return replay


def _tilt(like: Tensor) -> Callable[[Tensor], Tensor]:
    """A filter that favours luminance and low frequencies, which plain gradients are slowest to set right."""
    cycles = np.hypot(np.fft.fftfreq(len(like))[:, None], np.fft.rfftfreq(len(like))) * 256
    gain = (cycles + _KNEE_CYCLES) ** -_TILT
    tilt = torch.tensor(gain / np.sqrt(np.mean(gain**2)), dtype=torch.float32).to(like)[..., None]

    def tilted(values: Tensor) -> Tensor:
        values = values.mean(dim=2, keepdim=True).lerp(values, _COLOUR_GAIN)
        result: Tensor = torch.fft.irfft2(torch.fft.rfft2(values, dim=(0, 1)) * tilt, dim=(0, 1))
        return result

    return tilted


def _fast(target: Target, steps: int | None, rng: np.random.Generator) -> Iterator[Step]:
    """Adam at a high rate, from the mean colour, on tilted pixels."""
    noise = torch.tensor(rng.normal(0, _START_SD, target.image.shape), dtype=torch.float32).to(target.image)
    image = (target.image.mean(dim=(0, 1)) + noise).clamp(0, 1)
    mean, power, annealing = torch.zeros_like(image), torch.zeros_like(image), Annealing(steps)
    weights, rate = torch.ones_like(target.norms), 1.0
    differentiate, tilted = _differentiate(target, weights), _tilt(image)
    for number in count(1):
        weights[:-1] = 1 + (_SHALLOW_WEIGHT - 1) * rate
        loss, gradient = differentiate(image)
        # What pushes a pixel past black or white would, once filtered, only disturb its neighbours.
        gradient = tilted(gradient * torch.where(gradient > 0, image > 0, image < 1))
        mean.lerp_(gradient, 1 - _MOMENTUM)
        size = (power.lerp_(gradient.square(), 1 - _MEMORY) / (1 - _MEMORY**number)).sqrt()
        move = tilted(mean / (1 - _MOMENTUM**number) / (size + _FLOOR * size.mean() + 1e-12))
        rate = annealing.rate(loss.item())
        image = (image - _RATE * rate * move).clamp(0, 1)
        yield Step(number, annealing.expected, loss.item(), image)
        if annealing.finished:
            return


def _published(target: Target, steps: int | None, rng: np.random.Generator) -> Iterator[Step]:
    """Plain Adam at the authors' rate, from white noise, on the Grams' mean squared error."""
    image = torch.tensor(rng.random(target.image.shape), dtype=torch.float32).to(target.image)
    adam, steps = torch.optim.Adam([image], _PAPER_RATE), steps or _PAPER_STEPS
    weights = target.norms / torch.tensor([gram.numel() for gram in target.grams]).to(target.norms)
    differentiate = _differentiate(target, weights)
    for number in range(1, steps + 1):
        loss, image.grad = differentiate(image)
        adam.step()
        yield Step(number, steps, loss.item(), image.clamp_(0, 1).clone())
