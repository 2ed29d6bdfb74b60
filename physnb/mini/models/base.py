"""What the three small generators have in common. Each turns a clip into 80 tokens of 16 numbers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from physnb.cpu import channels_last, fast_kernels

KL_WEIGHT = 1e-4
CAPTION_MIX = (0.25, 0.4, 0.35)  # empty, plain, physics


def as_pixels(videos: Tensor) -> Tensor:
    return videos.permute(0, 4, 1, 2, 3) / 127.5 - 1


def channel_statistics(latents: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and standard deviation. A channel that the VAE hardly uses is not blown up into noise."""
    std, mean = torch.std_mean(latents, dim=(0, 2, 3, 4), keepdim=True)
    return mean, std.clamp(min=0.5 * float(std.mean()))


def shifted(r: Tensor, shift: float) -> Tensor:
    return shift * r / (1 + (shift - 1) * r)


class Autoencoding(nn.Module, ABC):
    """A stock VAE, whose loss is its reconstruction error, weighted towards what moves, plus a small KL term."""

    def __init__(self) -> None:
        super().__init__()
        self.vae = self.build()
        channels_last(self.vae)

    @abstractmethod
    def build(self) -> Any:
        """The VAE, starting with a narrow posterior so that its decoder learns to use it."""

    @abstractmethod
    def normalise(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """Store the statistics of these latents where the stock pipeline looks for them; return mean and std."""

    def posterior(self, pixels: Tensor) -> Any:
        return self.vae.encode(pixels).latent_dist

    def decode(self, latents: Tensor) -> Tensor:
        return self.vae.decode(latents).sample

    def forward(self, videos: Tensor) -> Tensor:
        pixels = as_pixels(videos)
        posterior = self.posterior(pixels)
        error = self.decode(posterior.sample()) - pixels
        moving = (pixels - pixels.mean(2, keepdim=True)).abs().amax(1, keepdim=True) > 0.1
        kl = 0.5 * (posterior.mean.square() + posterior.var - 1 - posterior.logvar).mean()
        return ((1 + 2 * moving) * error.square() + 0.03 * error.abs()).mean() + KL_WEIGHT * kl


class Denoising(nn.Module, ABC):
    """A stock transformer and text encoder, trained together at noise levels spread like their sampler's grid."""

    autoencoding: ClassVar[type[Autoencoding]]
    pipeline_class: Any
    text_length: ClassVar[int]
    recipe: ClassVar[dict[str, Any]]  # its own settings that decide the weights

    transformer: Any
    text_encoder: Any
    scheduler: Any

    @abstractmethod
    def __init__(self, vocabulary: int) -> None:
        super().__init__()

    @abstractmethod
    def loss(self, latents: Tensor, ids: Tensor) -> Tensor:
        """`ids` is [clip, token], padded with 0."""

    @staticmethod
    def levels(latents: Tensor) -> Tensor:
        """A number from 0 to 1 for each clip, one from each equal part of that range."""
        count, device = len(latents), latents.device
        return (torch.arange(count, device=device) + torch.rand(count, device=device)) / count

    def forward(self, latents: Tensor, captions: Tensor) -> Tensor:
        """`captions` holds token ids, [clip, kind of caption, token]."""
        kinds = torch.multinomial(torch.tensor(CAPTION_MIX), len(latents), replacement=True)
        with fast_kernels():
            return self.loss(latents, captions[torch.arange(len(latents)), kinds])
