"""The adapters for V-JEPA 2 and VideoMAE, the encoders that the generators are compared with."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import VideoMAEModel, VideoMAEVideoProcessor, VJEPA2Model, VJEPA2VideoProcessor

from physnb.backbones import videomae_v2
from physnb.backbones.base import Encoder, check_videos, digest_weights
from physnb.backbones.checkpoint import Checkpoint, load_network, untrained
from physnb.backbones.options import Options
from physnb.batches import fitting
from physnb.clips import Clips
from physnb.cpu import fast_kernels
from physnb.files import digest
from physnb.hooks import interruptible, pooled

_PREPROCESSING = ("resample", "do_resize", "do_center_crop", "do_normalize", "image_mean", "image_std")


class VideoEncoder(Encoder):
    """A transformers video model behind its own processor. `network` is the encoder, without predictor or decoder."""

    processor_class: Any

    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        if options.transformer is not None or options.lora is not None:
            raise ValueError(f"transformer= and lora= go with a generator, and {checkpoint.source} is an encoder.")
        self.checkpoint, self.source = checkpoint, checkpoint.source
        self.device, self.dtype = options.device, options.dtype
        self.processor = self.processor_class.from_pretrained(checkpoint.part())
        whole = self._load()
        if options.random_weights is not None:
            whole = untrained(whole, options.random_weights)
        self.config, self.network = whole.config, self._encoder(whole).to(self.device)
        self.blocks, self.width = whole.encoder.layer, self.config.hidden_size
        shape = options.over(checkpoint, self._shape())
        self.frames, self.size = shape["frames"], shape["size"]
        self.check_shape(self.frames, self.size, self.size)
        self.crop = self.size / self.processor.size.shortest_edge

    @abstractmethod
    def _load(self) -> Any:
        """The stock model."""

    @abstractmethod
    def _shape(self) -> dict[str, int]:
        """The `frames` and `size` that it was trained on."""

    def _encoder(self, whole: Any) -> Any:
        return whole

    def check_shape(self, frames: int, height: int, width: int) -> None:
        tubelet, size = self.config.tubelet_size, self._shape()["size"]
        if frames < tubelet or frames % tubelet:
            raise ValueError(f"This encoder takes a multiple of {tubelet} frames, such as 16, not {frames}.")
        if (height, width) != (size, size):
            raise ValueError(f"This encoder has positions for {size}x{size} pixels only, not {height}x{width}.")

    def settings(self) -> dict[str, Any]:
        steps = [self.processor.size.shortest_edge, *(getattr(self.processor, name) for name in _PREPROCESSING)]
        layers = [self.config.num_attention_heads, self.config.layer_norm_eps, self.config.hidden_act]
        return {
            "encoder": digest([digest_weights(self.network), layers]),
            "processor": digest(steps),
            "frames": self.frames,
            "size": self.size,
            "precision": str(self.dtype).removeprefix("torch."),
        }

    def _hidden(self) -> int:
        return self.frames // self.config.tubelet_size * (self.size // self.config.patch_size) ** 2 * self.width

    def batch_size(self) -> int:
        return fitting(self._hidden(), self.device)

    def _processed(self, videos: np.ndarray, **skipped: bool) -> Tensor:
        batch = self.processor(list(videos), input_data_format="channels_last", return_tensors="pt", **skipped)
        return batch[self.processor.model_input_names[0]]

    def read(self, clips: Clips) -> np.ndarray:
        """Scaled and cropped by the model's own processor, from the whole picture, one clip at a time."""
        wholes = clips.uncropped(self.frames, self.processor.size.shortest_edge)
        cropped = [self._processed(whole[None], do_rescale=False, do_normalize=False) for whole in wholes]
        return torch.cat(cropped).permute(0, 1, 3, 4, 2).numpy()

    @torch.no_grad()
    def features(self, videos: np.ndarray) -> Tensor:
        self.check_shape(*check_videos(videos).shape[1:4])
        pixels = self._processed(videos, do_resize=False, do_center_crop=False)
        with interruptible(self.network):
            return self.batches.halving(self._pooled, pixels)

    def _pooled(self, pixels: Tensor) -> Tensor:
        with pooled(self.blocks) as means, fast_kernels():
            for rows in self.batches.split(len(pixels), len(pixels), self._hidden(), self.device):
                self.network(pixels[rows].to(self.device, self.dtype))
        return torch.stack([torch.cat(calls) for calls in means], dim=1)


class VJepa2(VideoEncoder):
    processor_class = VJEPA2VideoProcessor

    def _load(self) -> Any:
        return load_network(VJEPA2Model, self.checkpoint.part(), dtype=self.dtype)

    def _encoder(self, whole: Any) -> Any:
        return whole.encoder

    def _shape(self) -> dict[str, int]:
        return {"frames": self.config.frames_per_clip, "size": self.config.crop_size}


class VideoMAE(VideoEncoder):
    processor_class = VideoMAEVideoProcessor

    def _load(self) -> Any:
        return load_network(VideoMAEModel, self.checkpoint.part(), dtype=self.dtype)

    def _shape(self) -> dict[str, int]:
        return {"frames": self.config.num_frames, "size": self.config.image_size}

    def check_shape(self, frames: int, height: int, width: int) -> None:
        if frames != self.config.num_frames:
            raise ValueError(f"This VideoMAE has positions for {self.config.num_frames} frames only, not {frames}.")
        super().check_shape(frames, height, width)


class VideoMAEv2(VideoMAE):
    def _load(self) -> Any:
        folder = self.checkpoint.part()
        config, weights = videomae_v2.config(self.checkpoint.index), videomae_v2.weights(folder)
        return load_network(VideoMAEModel, folder, config=config, state_dict=weights, dtype=self.dtype)
