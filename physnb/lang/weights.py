"""A language model's files, in a folder or on the hub, perhaps with a LoRA."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from physnb.backbones.checkpoint import Checkpoint, load_network, read_json, weight_files
from physnb.backbones.lora import LORA_FORMAT
from physnb.backbones.options import chosen
from physnb.files import PathLike, check_format, digest

ADAPTER, STUDENT = "adapter_config.json", "physnb_student.json"


class Weights:
    """Nothing large is fetched or loaded until a call is not in the cache."""

    def __init__(self, name: PathLike, device: str | torch.device | None, revision: str | None) -> None:
        self.adapter = folder.absolute() if ((folder := Path(name).expanduser()) / ADAPTER).is_file() else None
        if self.adapter is not None:
            if (record := self.adapter / STUDENT).is_file():
                check_format(self.adapter, read_json(record).get("format"), LORA_FORMAT)
            config = read_json(self.adapter / ADAPTER)
            name, revision = config["base_model_name_or_path"], revision or config.get("revision")
            if self.adapter / "adapter_model.safetensors" not in weight_files(self.adapter):
                raise FileNotFoundError(f"{self.adapter} lacks adapter_model.safetensors.")
        try:
            self.checkpoint = Checkpoint.find(str(name), [], revision)
        except FileNotFoundError:
            advice = "For a model on a server, pass its address as url= to physnb.lang.load_model."
            raise FileNotFoundError(f"{str(name)!r} is neither a folder nor a hub id. {advice}") from None
        self.device = chosen(device)

    @cached_property
    def digest(self) -> str:
        adapter = [Checkpoint("", self.adapter).digest("")] if self.adapter else []
        return digest([self.checkpoint.revision or self.checkpoint.digest(""), self.device.type, *adapter])

    @cached_property
    def folder(self) -> Path:
        return self.checkpoint.part(more=("*.jinja", "merges.txt", "*.model"))

    def network(self, kind: Any, half: bool) -> Any:
        """With `half`, in bf16 on CUDA."""
        dtype = torch.bfloat16 if half and self.device.type == "cuda" else torch.float32
        network = load_network(kind, self.folder, dtype=dtype, trust_remote_code=False).to(self.device)
        if self.adapter is None:
            return network
        from peft import PeftModel

        return PeftModel.from_pretrained(network, self.adapter).merge_and_unload()
