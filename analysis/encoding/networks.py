"""A network's layers as feature spaces. Importing this needs the synthesis extra."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from striate.analysis.encoding.spaces import Maps
from striate.protocols.analyses.encoding import EncodingSettings
from striate.protocols.errors import StriateError
from striate.protocols.images import Pixels
from striate.synthesis.features import Extractor

GRID = 8
MAX_VALUES = 500_000_000


class Network:
    """Loads the weights and tries the layers at once, so that a mistake is known before the long work."""

    def __init__(self, settings: EncodingSettings, n_images: int) -> None:
        self._name, self._n_images = settings.network, n_images
        self._extractor = Extractor(settings.network, settings.layers, size_px=settings.network_px, pool=1)
        blank = [np.zeros((settings.network_px,) * 2, np.uint8)]
        self._channels = {layer: row.size for layer, row in self._extractor(blank).items()}
        self._extractor.pool = GRID
        self._sizes = {layer: row.size for layer, row in self._extractor(blank).items()}
        if (n_values := n_images * sum(self._sizes.values())) > MAX_VALUES:
            raise StriateError(
                f"These layers give {n_values:,} values; the limit is {MAX_VALUES:,}. Name fewer at a time."
            )

    def spaces(self, images: Iterable[Pixels], progress: Callable[[float], None]) -> dict[str, Maps]:
        """By `network_layer`, its maps, averaged down to `GRID` cells a side."""
        grids = {layer: math.isqrt(size // self._channels[layer]) for layer, size in self._sizes.items()}
        bands = {
            layer: np.empty((grid, grid, self._n_images, self._channels[layer]), np.float32)
            for layer, grid in grids.items()
        }
        done = 0
        for batch in self._extractor.batches(images):
            for layer, rows in batch.items():
                maps = rows.reshape(len(rows), -1, grids[layer], grids[layer])
                bands[layer][:, :, done : done + len(rows)] = maps.transpose(2, 3, 0, 1)
            done += len(rows)
            progress(done / self._n_images)
        return {f"{self._name}_{layer}": Maps([band], 1) for layer, band in bands.items()}
