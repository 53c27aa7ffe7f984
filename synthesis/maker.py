"""Carrying out orders for synths, and recording how each turned out."""

import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from striate.protocols.errors import StriateError, suggestion
from striate.protocols.files import software_versions
from striate.protocols.images import Pixels, read_image
from striate.synthesis.controls import likeness, luminance, match_image
from striate.synthesis.made import Record, read_record, save_png
from striate.synthesis.networks import PRECISIONS, choose_device, choose_precision
from striate.synthesis.orders import Order
from striate.synthesis.recipe import Recipe
from striate.synthesis.sheets import write_course
from striate.synthesis.texture import Step, Target, synthesise
from striate.synthesis.trunk import load_trunk


class Maker:
    def __init__(
        self, recipe: Recipe, weights: Path | str | None, device: str | None, precision: str | None
    ) -> None:
        self.recipe, self.device = recipe, choose_device(device)
        self.precision = precision or choose_precision(self.device)
        if self.precision not in PRECISIONS:
            raise StriateError(f"--precision is {precision!r}. {suggestion(self.precision, PRECISIONS)}")
        self.exact = load_trunk(recipe.network, weights).to(self.device, PRECISIONS["float32"])
        self.working = self.exact.to(self.device, PRECISIONS[self.precision])

    def make(self, order: Order, course: bool, progress: Callable[[float], None]) -> None:
        """Write whichever of the order's files are missing."""
        natural = read_image(order.natural.path)
        # Errors are those of the saved 8-bit image, in float32, whatever the optimisation ran in.
        judge = Target(self.exact, natural, order.condition, self.recipe.ramp_px)
        if not order.path.exists():
            pixels, record = self._synthesise(order, natural, course, progress)
            save_png(order.path, pixels, record | _measures(judge, pixels, natural) | {"matched": False})
        if order.matched_path and not order.matched_path.exists():
            pixels, record = match_image(read_image(order.path), natural), read_record(order.path) or {}
            save_png(
                order.matched_path, pixels, record | _measures(judge, pixels, natural) | {"matched": True}
            )

    def _synthesise(
        self, order: Order, natural: Pixels, course: bool, progress: Callable[[float], None]
    ) -> tuple[Pixels, Record]:
        start, losses, stages = time.perf_counter(), [], {}

        def watch(step: Step) -> None:
            losses.append(step.loss)
            if course and step.number in (1, 3, 10, 30, 100, 1000):
                stages[step.number] = step.pixels
            progress(step.number / step.expected)

        target = Target(self.working, natural, order.condition, self.recipe.ramp_px)
        last = synthesise(target, self.recipe, order.seed, watch)
        how = {
            "noise_seed": order.seed,
            "n_steps": last.number,
            "seconds": round(time.perf_counter() - start, 1),
            "device": self.device.type,
            "precision": self.precision,
            "software": software_versions("torch", "timm"),
        }
        if course:
            write_course(order.path, losses, stages | {last.number: last.pixels})
        return last.pixels, order.identity | how


def _measures(judge: Target, pixels: Pixels, natural: Pixels) -> Record:
    errors, ours, theirs = judge.score(pixels), luminance(pixels), luminance(natural)
    values = {
        "loss": sum(errors.values()),
        **{f"error_{layer}": error for layer, error in errors.items()},
        "luminance_mean": ours.mean(),
        "luminance_sd": ours.std(),
        "natural_luminance_mean": theirs.mean(),
        "natural_luminance_sd": theirs.std(),
        **asdict(likeness(pixels, natural)),
    }
    return {name: float(f"{value:.5g}") for name, value in values.items()}
