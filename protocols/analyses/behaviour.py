"""The settings of the analysis of behaviour."""

from typing import Literal

from pydantic import Field

from striate.protocols.settings import Settings


class BehaviourSettings(Settings):
    unanswered: Literal["omit", "wrong"] = "omit"
    """Whether accuracy leaves out an oddity trial with no answer ("omit") or counts it as "wrong"."""
    features: tuple[str, ...] = ()
    """Features files for the oddity observer, from the study's folder."""
    networks: tuple[str, ...] = ()
    """Networks for the oddity observer, by their timm names, such as "resnet50". Their weights are
    downloaded, and they need the synthesis extra."""
    layers: tuple[str, ...] = Field(("last_conv", "last_fc"), min_length=1)
    """The layers to take from each of those networks."""
    beta: float | None = Field(None, ge=0, examples=[10.0])
    """The observer's beta. Left out, it is fitted to the choices."""
    anchor: float = Field(0.0, ge=0, le=1000)
    """The mean perceptual distance between two synths, in units of the noise. Choices cannot measure it."""
    pair_prior_sd: float = Field(1.0, ge=0.01, le=100)
    """The prior's standard deviation of each perceptual distance, in units of the noise."""
    gap_prior_sd: float = Field(3.0, ge=0.01, le=100)
    """Likewise of what all distances to the natural image have in common."""
