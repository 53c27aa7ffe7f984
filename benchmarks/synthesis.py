"""CPU time to reach the loss of the published recipe, on one thread, with VGG-16 at pool4 and 256 px.

python benchmarks/synthesis.py PHOTOGRAPH GRID [--long STEPS]

The baseline is plain autograd in float32 with full-size masked Grams, and Adam at 2/255 for 900 steps. It
gets striate's loss and faint starting noise. striate is given ever more steps until its saved image scores as
well. --long lets the baseline go on, for comparison with striate's own stopping rule.
The optimiser was tuned on chelsea; use the other sample photographs.
"""

import argparse
import resource
import time

import numpy as np
import torch
from PIL import ImageOps

from striate.synthesis.networks import PRECISIONS, choose_precision
from striate.synthesis.recipe import Condition, Recipe
from striate.synthesis.regions import unit_weights
from striate.synthesis.samples import photograph
from striate.synthesis.texture import Target, synthesise
from striate.synthesis.trunk import load_trunk

CPU = torch.device("cpu")
BASELINE_STEPS = 900


def baseline(judge, grid, checkpoints):
    """Yield the steps, seconds and loss at each checkpoint."""
    trunk, masks = load_trunk("vgg16"), {}
    trunk.blocks.to(memory_format=torch.contiguous_format)
    for layer in judge.layers:
        along = unit_weights(256, grid, 20, trunk.field(layer))
        weights = torch.tensor(np.einsum("ay,bx->abyx", along, along), dtype=torch.float32).view(
            grid**2, 1, -1
        )
        masks[layer] = (weights / weights.sum(dim=2, keepdim=True)).sqrt()

    def grams(image):
        values = ((image - trunk.mean) / trunk.std).permute(2, 0, 1)[None].contiguous()
        for layer in ("pool1", "pool2", "pool3", "pool4"):
            values = trunk.blocks[layer](values)
            if layer in masks:
                masked = [values[0].flatten(1) * mask for mask in masks[layer]]
                yield torch.stack([own @ own.T for own in masked])

    start, targets = time.process_time(), list(grams(judge.image))
    torch.manual_seed(0)
    image = (
        (judge.image.mean(dim=(0, 1)) + 0.02 * torch.randn(judge.image.shape)).clamp(0, 1).requires_grad_()
    )
    adam, norms = torch.optim.Adam([image], 2 / 255), [target.square().sum() for target in targets]
    for step in range(1, max(checkpoints) + 1):
        adam.zero_grad()
        sum(
            (g - t).square().sum() / n for g, t, n in zip(grams(image), targets, norms, strict=True)
        ).backward()
        adam.step()
        image.data.clamp_(0, 1)
        if step in checkpoints:
            loss = judge.errors((image.detach() * 255).round() / 255).sum().item()
            yield step, time.process_time() - start, loss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph")
    parser.add_argument("grid", type=int)
    parser.add_argument("--long", type=int, default=BASELINE_STEPS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    image, trunk = np.array(ImageOps.fit(photograph(options.photograph), (256, 256))), load_trunk("vgg16")
    condition = Condition("pool4", options.grid)
    judge = Target(trunk, image, condition, 20)

    def ours(precision, steps):
        start = time.process_time()
        target = Target(trunk.to(CPU, PRECISIONS[precision]), image, condition, 20)
        last = synthesise(target, Recipe(steps=steps), seed=0)
        return last.number, time.process_time() - start, sum(judge.score(last.pixels).values())

    def say(name, steps, seconds, loss, more=""):
        print(
            options.photograph,
            condition.name,
            f"{name}: {steps} steps, {seconds:.0f} s, loss {loss:.4f}{more}",
            flush=True,
        )

    best = choose_precision(CPU)
    say(
        f"default, {best}",
        *ours(best, None),
        f", peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB",
    )
    marks = baseline(judge, options.grid, {BASELINE_STEPS, options.long})
    say("baseline", *(mark := next(marks)))
    steps = 100
    for precision in dict.fromkeys([best, "float32"]):
        while (result := ours(precision, steps))[2] > mark[2]:
            say(f"{precision}, too few", *result)
            steps = round(steps * max(1.1, (result[2] / mark[2]) ** 1.7))
        say(precision, *result, f": {mark[1] / result[1]:.1f} times as fast")
    for later in marks:
        say("baseline", *later)


if __name__ == "__main__":
    main()
