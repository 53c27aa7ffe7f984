"""Time to reach the loss of the published recipe, with VGG-16 at pool4 and 256 px.

python benchmarks/synthesis.py GRID PHOTOGRAPH... [--long STEPS] [--device cuda]

The baseline is plain autograd in float32 with full-size masked Grams, and Adam at 2/255 for 900 steps. It
gets striate's loss and faint starting noise. striate is given ever more steps until its saved image scores as
well. --long lets the baseline go on, for comparison with striate's own stopping rule.
On the CPU, times are CPU seconds on one thread. The optimiser was tuned on astronaut and chelsea; use
the other samples.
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

BASELINE_STEPS = 900


def now(device):
    if device.type == "cpu":
        return time.process_time()
    torch.accelerator.synchronize()
    return time.perf_counter()


def baseline(judge, grid, checkpoints):
    """Yield the steps, seconds and loss at each checkpoint."""
    device, masks = judge.image.device, {}
    trunk = judge.trunk.to(device, torch.float32)
    trunk.blocks.to(memory_format=torch.contiguous_format)
    for layer in judge.layers:
        along = unit_weights(256, grid, 20, trunk.field(layer))
        weights = torch.tensor(np.einsum("ay,bx->abyx", along, along).reshape(grid**2, 1, -1)).to(judge.image)
        masks[layer] = (weights / weights.sum(dim=2, keepdim=True)).sqrt()

    def grams(image):
        values = ((image - trunk.mean) / trunk.std).permute(2, 0, 1)[None].contiguous()
        for layer in ("pool1", "pool2", "pool3", "pool4"):
            values = trunk.blocks[layer](values)
            if layer in masks:
                masked = [values[0].flatten(1) * mask for mask in masks[layer]]
                yield torch.stack([own @ own.T for own in masked])

    targets = list(grams(judge.image))
    torch.manual_seed(0)
    image = (judge.image.mean(dim=(0, 1)) + 0.02 * torch.randn_like(judge.image)).clamp(0, 1).requires_grad_()
    adam, norms = torch.optim.Adam([image], 2 / 255), [target.square().sum() for target in targets]
    spent_s, start = 0, now(device)
    for step in range(1, max(checkpoints) + 1):
        adam.zero_grad()
        parts = zip(grams(image), targets, norms, strict=True)
        sum((gram - target).square().sum() / norm for gram, target, norm in parts).backward()
        adam.step()
        image.data.clamp_(0, 1)
        if step in checkpoints:
            spent_s += now(device) - start
            yield step, spent_s, judge.errors((image.detach() * 255).round() / 255).sum().item()
            start = now(device)


def compare(trunk, name, grid, long):
    image, condition = np.array(ImageOps.fit(photograph(name), (256, 256))), Condition("pool4", grid)
    judge, device = Target(trunk, image, condition, 20), trunk.example.device

    def ours(precision, steps):
        working, start = trunk.to(device, PRECISIONS[precision]), now(device)
        last = synthesise(Target(working, image, condition, 20), Recipe(steps=steps), seed=0)
        return last.number, now(device) - start, sum(judge.score(last.pixels).values())

    def say(label, steps, seconds, loss, more=""):
        print(
            f"{name} {condition.name} {label}: {steps} steps, {seconds:.2f} s, loss {loss:.4f}{more}",
            flush=True,
        )

    precisions = list(dict.fromkeys([choose_precision(device), "float32"]))
    for precision in precisions:
        ours(precision, 2)  # the first call loads kernels
    result = ours(precisions[0], None)
    say("default", *result, f", peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")
    marks = baseline(judge, grid, {BASELINE_STEPS, long})
    say("baseline", *(mark := next(marks)))
    steps = 150
    for precision in precisions:
        steps = round(steps * 0.8)
        while (result := ours(precision, steps))[2] > mark[2]:
            steps = round(steps * max(1.06, (result[2] / mark[2]) ** 0.45))
        say(precision, *result, f": {mark[1] / result[1]:.1f} times as fast")
    for later in marks:
        say("baseline", *later)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grid", type=int)
    parser.add_argument("photographs", nargs="+")
    parser.add_argument("--long", type=int, default=BASELINE_STEPS)
    parser.add_argument("--device", type=torch.device, default="cpu")
    options = parser.parse_args()
    torch.set_num_threads(1)
    trunk = load_trunk("vgg16").to(options.device, torch.float32)
    for name in options.photographs:
        compare(trunk, name, options.grid, options.long)


if __name__ == "__main__":
    main()
