"""The convolutional part of a VGG network, as texture synthesis uses it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import timm
import torch
from torch import Tensor, nn

from striate.protocols.errors import StriateError
from striate.synthesis.networks import full_name, load_weights, network_config
from striate.synthesis.regions import Field, receptive_field

NETWORKS = ("vgg11", "vgg13", "vgg16", "vgg19")


@dataclass(frozen=True)
class Trunk:
    """Frozen convolutions with average pooling, which gives smoother gradients than VGG's own maxima."""

    name: str
    blocks: nn.ModuleDict
    """By the name of the pooling that ends each: pool1 to pool5."""
    mean: Tensor
    std: Tensor

    @property
    def example(self) -> Tensor:
        """A tensor with the device and type of the activations."""
        return next(self.blocks.parameters())

    def to(self, device: torch.device, dtype: torch.dtype) -> "Trunk":
        blocks = copy.deepcopy(self.blocks).to(device, dtype)
        return replace(self, blocks=blocks, mean=self.mean.to(device), std=self.std.to(device))

    def field(self, layer: str) -> Field:
        names = list(self.blocks)
        modules = [
            module for name in names[: names.index(layer) + 1] for module in self.blocks[name].children()
        ]
        return receptive_field(
            (module.kernel_size[0], module.stride[0], int(module.padding[0]))
            if isinstance(module, nn.Conv2d)
            else (2, 2, 0)
            for module in modules
            if not isinstance(module, nn.ReLU)
        )

    def activations(self, image: Tensor, layers: Sequence[str]) -> list[Tensor]:
        """Each of `layers`, in order of depth, as (1, maps, rows, columns); `image` is (y, x, 1 or 3)."""
        values, found = ((image - self.mean) / self.std)[None].permute(0, 3, 1, 2).to(self.example.dtype), []
        for name, block in self.blocks.items():
            values = block(values)
            found += [values] * (name in layers)
            if len(found) == len(layers):
                break
        return found


def load_trunk(network: str = "vgg19", weights: Path | str | None = None) -> Trunk:
    """On the CPU in float32. Only the convolutions are read, a tenth of the file."""
    config = network_config(network)
    if config.architecture not in NETWORKS:
        raise StriateError(f"Synthesis needs one of {', '.join(NETWORKS)}, not {network}.")
    with torch.device("meta"):
        features = timm.create_model(config.architecture).get_submodule("features")
    load_weights(features, config, weights, "features.")

    blocks, block = nn.ModuleDict(), nn.Sequential()
    for module in features.children():
        block.append(nn.AvgPool2d(2) if isinstance(module, nn.MaxPool2d) else module)
        if isinstance(module, nn.MaxPool2d):
            blocks[f"pool{len(blocks) + 1}"], block = block, nn.Sequential()
    blocks.to(memory_format=torch.channels_last)
    return Trunk(full_name(config), blocks, torch.tensor(config.mean), torch.tensor(config.std))
