"""The settings of encoding models."""

from typing import Literal

from pydantic import Field

from striate.protocols.settings import Settings

ModelName = Literal["gabor", "pixel", "gaussian", "fourier", "energy", "network"]
CLASSIC_MODELS: tuple[ModelName, ...] = ("gabor", "pixel", "gaussian", "fourier", "energy")


class EncodingSettings(Settings):
    models: tuple[ModelName, ...] = Field(CLASSIC_MODELS, min_length=1)
    """The feature spaces to compare; "network" is one more. The first locates the fields and gives the
    tuning."""
    fit: Literal["ridge", "descent"] = "ridge"
    """How weights are fitted: "ridge", or "descent" for gradient descent with early stopping."""
    output: Literal["energy", "rectified"] = "energy"
    """Of Gabor and Fourier filters: "energy" is a quadrature pair's amplitude, and "rectified" is four
    half-wave rectified phases."""
    exponent: float = Field(1.0, gt=0, le=2)
    """Every filter's output is raised to this power. Below 1 it compresses."""
    locate: bool = True
    """Whether to find each unit's field and refit within it. Otherwise models see the whole image."""
    folds: int = Field(5, ge=2, le=20)
    """Folds of cross-validation, where there are no validation images."""
    permutations: int = Field(1000, ge=0, le=10_000)
    """Shuffles of the images behind each p value."""
    identification_units: int = Field(500, ge=3)
    """The most units from which an image is identified."""
    network: str = "vgg16"
    """For the network model: its name in timm."""
    layers: tuple[str, ...] = Field(("pool3",), min_length=1)
    """Its layers, each of which is a model."""
    network_px: int = Field(128, ge=32, le=1024)
    """The size at which it sees the images."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Fixes the folds and the shuffles."""
