"""The adapter for Cosmos3, whose one transformer reads the prompt's tokens beside the video's."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from diffusers import Cosmos3OmniPipeline, Cosmos3OmniTransformer
from diffusers.pipelines.cosmos import pipeline_cosmos3_omni as stock
from torch import Tensor, nn

from physnb.backbones.base import Level, check_prompts
from physnb.backbones.text import load_tokenizer
from physnb.backbones.wan import WithWanVae

_PADDING = -1
_PIPELINE_OPTIONS = ("default_use_system_prompt", "use_native_flow_schedule")
_PACKED = ("vision_token_shapes", "vision_sequence_indexes", "vision_mse_loss_indexes", "vision_noisy_frame_indexes")


class Cosmos3(WithWanVae):
    """Rectified flow, one clip at a time. The stock pipeline packs the sequence, and sets the guardrail."""

    pipeline_class, transformer_class = Cosmos3OmniPipeline, Cosmos3OmniTransformer
    defaults: ClassVar = {"frames": 81, "size": 256, "text_length": 4096, "prompt": "", "frame_rate": 24}
    lora_targets = ("add_q_proj", "add_k_proj", "add_v_proj", "to_add_out")  # the video's; the text has its own
    takes_first_frame = True

    def _check_parts(self, scheduler: dict[str, Any]) -> None:
        super()._check_parts(scheduler)
        self.guardrail = (
            stock.CosmosSafetyChecker() if self.checkpoint.index.get("enable_safety_checker", True) else None
        )
        self._allowed = set[str]()

    def _sizes(self) -> tuple[int, int]:
        return self.transformer.config.hidden_size, self.transformer.config.latent_channel

    def _describe(self) -> None:
        super()._describe()
        self.blocks, self.patch = self.transformer.layers, (1, self.transformer.config.latent_patch_size)

    def _load_lora(self, path: Path) -> None:
        """The stock pipeline has no `load_lora_weights`; its transformer loads the same files."""
        folder, name = (path, "pytorch_lora_weights.safetensors") if path.is_dir() else (path.parent, path.name)
        self.transformer.load_lora_adapter(str(folder), weight_name=name, use_safetensors=True)

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.checkpoint, "text_tokenizer")

    @cached_property
    def pipeline(self) -> Any:
        index, guarded = self.checkpoint.index, self.guardrail is not None
        options = {name: index[name] for name in _PIPELINE_OPTIONS if name in index}
        parts = self.transformer, self.tokenizer, self.vae, self.scheduler
        return self.pipeline_class(*parts, safety_checker=self.guardrail, enable_safety_checker=guarded, **options)

    def stock_pipeline(self) -> Any:
        return self.pipeline

    def stock_options(self) -> dict[str, Any]:
        return {"guidance_scale": 1.0, "fps": self.frame_rate}

    def text_settings(self) -> dict[str, Any]:
        options = [self.pipeline.config[name] for name in _PIPELINE_OPTIONS]
        return {
            "text_encoder": self.checkpoint.digest("text_tokenizer"),
            "options": options,
            "frame_rate": self.frame_rate,
        }

    def grid(self, steps: int, latents: Sequence[int] | None = None) -> list[float]:
        if not self.pipeline.config.use_native_flow_schedule:
            return super().grid(steps)
        sigmas = np.linspace(1 - 1 / self.scheduler.config.num_train_timesteps, 0, steps + 1)[:-1]
        self.scheduler.set_timesteps(steps, sigmas=sigmas)
        return self.scheduler.sigmas.tolist()

    def batch_size(self, latents: Sequence[int] | None = None) -> int:
        return 1

    def self_attention(self, block: int) -> nn.Module:
        return self.blocks[block].get_submodule("self_attn")

    def _guard(self, prompts: list[str]) -> None:
        if self.guardrail is None or not (new := [one for one in prompts if one and one not in self._allowed]):
            return
        try:
            self.guardrail.to(self.device)
            if blocked := [one for one in new if not self.guardrail.check_text_safety(one)]:
                raise ValueError(f"Cosmos3's guardrail refused {len(blocked)} prompts, such as {blocked[0]!r}.")
        finally:
            self.guardrail.to("cpu")
        self._allowed.update(new)

    def embed(self, prompt: str | Sequence[str]) -> Tensor:
        return self.embed_for(prompt)

    def embed_for(
        self, prompt: str | Sequence[str], latents: Sequence[int] | None = None, negative: bool = False
    ) -> Tensor:
        """Token ids [prompt, row]. The stock template states the clip's shape, and a negative's denies it."""
        prompts, (frames, height, width) = check_prompts(prompt), self.extents(latents)
        self._guard([] if negative else prompts)
        shape = (frames - 1) * self.strides[0] + 1, height * self.strides[1], width * self.strides[1], self.frame_rate
        ids = [torch.tensor(self.pipeline.tokenize_prompt(one, one, *shape)[negative]) for one in prompts]
        if (longest := max(map(len, ids))) > self.text_length:
            raise ValueError(f"A prompt has {longest} tokens with its template; this model takes {self.text_length}.")
        return nn.utils.rnn.pad_sequence(ids, batch_first=True, padding_value=_PADDING).to(self.device)

    def _embed(self, prompts: list[str]) -> list[Tensor]:
        raise TypeError("Cosmos3 has no text encoder.")

    def _of_clip(self, x: Tensor, timestep: Tensor, ids: Tensor, held: bool) -> Tensor:
        text = self.pipeline._prepare_text_segment(ids[ids != _PADDING].tolist(), self.device)
        where = text["vision_start_temporal_offset"], self.frame_rate, text["und_len"], self.device
        video = self.pipeline._prepare_vision_segment(x, held, *where)
        return self.transformer(
            *(text["input_ids"], text["text_indexes"]),
            position_ids=torch.cat([text["text_mrope_ids"], video["vision_mrope_ids"]], dim=1),
            und_len=text["und_len"],
            sequence_length=text["und_len"] + video["num_vision_tokens"],
            vision_tokens=[x.to(self.dtype)],
            vision_timesteps=timestep.expand(video["num_noisy_vision_tokens"]),
            **{name: video[name] for name in _PACKED},
        ).sample[0]

    def velocity(self, x: Tensor, sigma: Level, text: Tensor, held: bool = False) -> Tensor:
        clips = zip(x.split(1), self._timesteps(1000 * sigma, len(x)), text.expand(len(x), -1), strict=True)
        return torch.cat([self._of_clip(*clip, held) for clip in clips]).float()

    def velocity_held(self, x: Tensor, sigma: float, text: Tensor) -> Tensor:
        return self.velocity(x, sigma, text, held=True)

    def decode(self, latents: Tensor | np.ndarray) -> np.ndarray:
        videos = super().decode(latents)
        if self.guardrail is None:
            return videos
        check = self.pipeline._apply_video_safety_check
        return np.stack([np.stack(check(video, "pil", self.device)) for video in videos])
