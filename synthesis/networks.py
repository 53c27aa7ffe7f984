"""Pretrained networks by their timm names, and the device and precision to run them in."""

from pathlib import Path
from typing import Any

from striate.protocols.errors import StriateError, needs_extra, suggestion

with needs_extra("synthesis"):
    import huggingface_hub
    import safetensors
    import timm
    import torch

_FILE = "model.safetensors"
PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or else a CUDA or Apple GPU if there is one."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    present = ["cpu"]
    if gpu:
        present += [gpu.type, *(f"{gpu.type}:{i}" for i in range(torch.accelerator.device_count()))]
    if name is not None and name not in present:
        raise StriateError(f"This computer has no device {name!r}. {suggestion(name, present)}")
    return torch.device(name or gpu or "cpu")


def choose_precision(device: torch.device) -> str:
    """bfloat16 where the hardware computes in it; emulating it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if native else "float32"


def network_config(name: str) -> Any:
    """timm's description of a network's weights. A bare name such as `vgg19` means its default weights."""
    if not timm.is_model(name):
        raise StriateError(f"timm has no network {name!r}. {_nearest(name)}")
    try:
        config = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError as error:
        raise StriateError(f"timm has no weights {name!r}. {_nearest(name)}") from error
    return config


def _nearest(name: str) -> str:
    hint = suggestion(name, [*timm.list_models(), *timm.list_pretrained()])
    return hint if hint.startswith("Did") else "Use a name such as vgg16 or resnet50.a1_in1k."


def full_name(config: Any) -> str:
    return f"{config.architecture}.{config.tag}" if config.tag else str(config.architecture)


def load_weights(module: torch.nn.Module, config: Any, weights: Path | str | None, prefix: str = "") -> None:
    """Fill `module` with the tensors under `prefix` in the user's safetensors file, or the network's own."""
    path = weights or _download(config)
    try:
        with safetensors.safe_open(path, "pt") as file:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            state = {name.removeprefix(prefix): file.get_tensor(name) for name in names}
    except (OSError, safetensors.SafetensorError) as error:
        raise StriateError(
            f"{path} is missing, cut short or not a safetensors file. Pickled weights (.pth) can run "
            "code, so they are not read; convert them."
        ) from error
    try:
        module.load_state_dict(state, assign=True)
    except RuntimeError as error:
        raise StriateError(
            f"{path} does not hold the weights of {config.architecture}. Name its --network."
        ) from error
    module.float().requires_grad_(False)


def _download(config: Any) -> str:
    """The network's weights, from the Hugging Face cache if they are there."""
    try:
        cached = huggingface_hub.try_to_load_from_cache(config.hf_hub_id, _FILE)
        return (
            cached
            if isinstance(cached, str)
            else str(huggingface_hub.hf_hub_download(config.hf_hub_id, _FILE))
        )
    except Exception as error:  # the client passes on whatever its HTTP library raises
        other = "vgg19" if config.architecture == "vgg16" else "vgg16"
        raise StriateError(
            f"The weights of {full_name(config)} cannot be downloaded ({type(error).__name__}). "
            f"Try --network {other}, or give a safetensors file with --weights."
        ) from error
