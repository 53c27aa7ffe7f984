"""Activations of named layers in pretrained networks, as one row for each image."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from striate.protocols.errors import StriateError, needs_extra, suggestion
from striate.protocols.files import FORMAT_VERSION, replacing, software_versions
from striate.protocols.images import Pixels, check_image, read_image
from striate.synthesis.catalogue import Sources, find_images
from striate.synthesis.networks import choose_device, full_name, load_weights, network_config

with needs_extra("synthesis"):
    import timm
    import torch
    from torch import Tensor, nn

LAST_CONV, LAST_FC = "last_conv", "last_fc"
MAX_VALUES = 5_000_000_000
MAX_IN_MEMORY = 1_000_000_000
Features = dict[str, NDArray[np.float32]]
"""By layer: (images, features), each image's flattened from (maps, rows, columns)."""
_BATCH = 8


class _Finished(Exception):
    """The deepest layer that is wanted has been reached."""


class Extractor:
    """A network as it was trained, in float32.

    Layers are its modules' names, or `last_conv` (the final feature map, before any pooling by the head),
    `last_fc` (the class scores) and, in a VGG, `pool1` to `pool5`.
    `pool` averages each map down to that many cells a side.
    """

    def __init__(
        self,
        network: str,
        layers: Sequence[str],
        *,
        size_px: int | None = None,
        pool: int | None = None,
        weights: Path | str | None = None,
        device: str | None = None,
    ) -> None:
        self.config, self.device, self.pool = network_config(network), choose_device(device), pool
        self.size_px: int = size_px or self.config.input_size[-1]
        self.layers = list(dict.fromkeys(layers))
        if not layers or not 32 <= self.size_px <= 1024 or (pool is not None and pool < 1):
            raise StriateError("Name a --layer; --size must be 32 to 1024, and --pool at least 1.")
        self.model: Any = timm.create_model(full_name(self.config))
        known = _modules(self.model)
        for layer in layers:
            if layer not in (*known, LAST_CONV):
                choices = [LAST_CONV, *(name for name in known if name.count(".") < 2)]
                raise StriateError(f"{network} has no layer {layer!r}. {suggestion(layer, choices)}")
        self.modules = {layer: known[layer] for layer in self.layers if layer != LAST_CONV}
        load_weights(self.model, self.config, weights)
        self.model.eval().to(self.device).to(memory_format=torch.channels_last)

    def batches(self, images: Iterable[Pixels]) -> Iterator[Features]:
        """The features of a few images at a time. The images are squares of `size_px`, grey or in colour."""
        mean, std = (
            torch.tensor(values, device=self.device) for values in (self.config.mean, self.config.std)
        )
        remaining = iter(images)
        while batch := [
            np.broadcast_to(np.atleast_3d(own), (*own.shape[:2], 3)) for own in islice(remaining, _BATCH)
        ]:
            pixels = torch.tensor(np.array(batch), device=self.device)
            yield self._run(((pixels / 255 - mean) / std).permute(0, 3, 1, 2))

    def __call__(self, images: Iterable[Pixels]) -> Features:
        parts = list(self.batches(images))
        return {layer: np.concatenate([part[layer] for part in parts]) for layer in self.layers}

    def table(self, images: Iterable[Pixels], n_images: int, progress: Callable[[float], None]) -> Features:
        """The same for many images, refused after the first few if they would not fit in memory."""
        found, done = Features(), 0
        for part in self.batches(images):
            _check_size(n_images, part, MAX_IN_MEMORY)
            for layer, values in part.items():
                if not done:
                    found[layer] = np.empty((n_images, values.shape[1]), np.float32)
                found[layer][done : done + len(values)] = values
            done += len(values)
            progress(done / n_images)
        return {layer: found[layer] for layer in self.layers}

    def _run(self, inputs: Tensor) -> Features:
        found: Features = {}

        def keep(layer: str, values: Tensor) -> None:
            if not isinstance(values, Tensor):
                raise StriateError(f"The layer {layer!r} gives no single array. Name one within it.")
            if self.pool and values.ndim == 4 and self.pool < values.shape[-1]:
                values = nn.functional.adaptive_avg_pool2d(values, self.pool)
            # A copy, since the next layer may work in place.
            found.setdefault(layer, values.flatten(1).to("cpu", copy=True).numpy())
            if len(found) == len(self.layers):
                raise _Finished

        with ExitStack() as hooks, torch.inference_mode(), suppress(_Finished):
            for layer, module in self.modules.items():
                hooks.enter_context(
                    module.register_forward_hook(lambda *call, own=layer: keep(own, call[-1]))
                )
            try:
                last = self.model.forward_features(inputs)
                if LAST_CONV in self.layers:
                    keep(LAST_CONV, last)
                self.model.forward_head(last)
            except (RuntimeError, AssertionError) as error:
                reason = str(error).partition("\n")[0]
                raise StriateError(f"The network cannot run at {self.size_px} pixels: {reason}") from error
            raise StriateError(f"The network never runs the layer {min(set(self.layers) - set(found))!r}.")
        return found


def _check_size(n_images: int, part: Features, limit: int) -> None:
    if (n_values := n_images * sum(values.shape[1] for values in part.values())) > limit:
        raise StriateError(f"That is {n_values:,} values; the limit is {limit:,}. Use --pool.")


def _modules(model: Any) -> dict[str, nn.Module]:
    modules = {name: module for name, module in model.named_modules() if name}
    if isinstance(model, timm.models.VGG):
        pools = [module for module in model.features if isinstance(module, nn.MaxPool2d)]
        modules |= {f"pool{number}": module for number, module in enumerate(pools, start=1)}
    return modules | {LAST_FC: model.get_classifier()}


def extract_features(
    images: Sources,
    out: Path | str,
    network: str,
    layers: Sequence[str],
    *,
    progress: Callable[[str, float], None] = lambda name, share: None,
    **options: Any,
) -> dict[str, tuple[int, int]]:
    """Write an HDF5 file with `file`, the images' names, and a dataset for each layer; return their shapes.

    Each image is cropped to a square and scaled to the network's size. `options` are those of `Extractor`.
    """
    paths, out = find_images(images), Path(out)
    if out.suffix not in (".h5", ".hdf5"):
        raise StriateError(f"{out} must end in .h5.")
    for path in paths:
        check_image(path)
    extractor, done = Extractor(network, layers, **options), 0
    with replacing(out) as draft, h5py.File(draft, "w") as file:
        for part in extractor.batches(read_image(path, (extractor.size_px,) * 2) for path in paths):
            _check_size(len(paths), part, MAX_VALUES)
            for layer, values in part.items():
                stored = file.require_dataset(layer, (len(paths), values.shape[1]), np.float32)
                stored[done : done + len(values)] = values
            done += len(values)
            progress(paths[done - 1].name, done / len(paths))
        shapes = {layer: file[layer].shape for layer in extractor.layers}
        file["file"] = [path.name for path in paths]
        how = {
            "network": full_name(extractor.config),
            "size_px": extractor.size_px,
            "pool": extractor.pool or 0,
            "own_weights": bool(options.get("weights")),
        }
        file.attrs.update(format_version=FORMAT_VERSION, **how, **software_versions("torch", "timm"))
    return shapes
