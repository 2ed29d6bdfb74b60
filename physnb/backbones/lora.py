"""Load a LoRA into a generator, whole or not at all."""

import json
import re
from pathlib import Path
from typing import Any

from peft import NoMatchingPeftModuleError
from safetensors import safe_open

from physnb.backbones.checkpoint import check_weights, weight_files
from physnb.files import check_format

LORA_FORMAT = 1  # of an adapter, and of a student


def lora_record(file: Path) -> dict[str, Any] | None:
    """What `tune` says of a LoRA that it wrote."""
    check_weights(file)
    return json.loads((safe_open(file, "pt").metadata() or {}).get("physnb_lora", "null"))


def apply_lora(model: Any, path: Path) -> None:
    """The library only logs the keys that it leaves unused."""
    if not path.exists():
        raise FileNotFoundError(f"The LoRA {path} does not exist.")
    files = weight_files(path) if path.is_dir() else [path]
    if record := lora_record(files[0]):
        check_format(path, record["format"], LORA_FORMAT)
    misfit = f"{path} does not fit {model.source}: it may be another model's LoRA, or no LoRA"
    try:
        model._load_lora(path)
    except (NoMatchingPeftModuleError, RuntimeError, ValueError) as error:
        raise ValueError(f"{misfit} ({str(error)[:200]}).") from error
    if not getattr(model.transformer, "peft_config", None):
        raise ValueError(f"{path} changed nothing: its keys must start with 'transformer.'.")
    keys = (safe_open(file, "pt").keys() for file in files)
    held = min(sum(bool(re.search(r"lora[._](A|down)\.", key)) for key in own) for own in keys)
    if (used := sum(hasattr(layer, "lora_A") for layer in model.transformer.modules())) < held:
        raise ValueError(f"{misfit}. Only {used} of its {held} layers are in the transformer.")
