"""mini-videomae: mini-wan's depth, width, parameters and arithmetic, spent on masked prediction."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import VideoMAEConfig, VideoMAEForPreTraining, VideoMAEVideoProcessor
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from physnb.cpu import fast_kernels
from physnb.video import spread

FRAMES = 18  # tokens span two frames, so the middle one of 17 is shown twice and none is dropped
TUBES, HIDDEN_TUBES = 16, 12


def build_processor() -> Any:
    sizes = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
    return VideoMAEVideoProcessor(image_mean=IMAGENET_DEFAULT_MEAN, image_std=IMAGENET_DEFAULT_STD, **sizes)


class MaskedPrediction(nn.Module):
    """Hide the same patches in every frame, and predict their pixels from the rest."""

    def __init__(self) -> None:
        super().__init__()
        sizes = {"hidden_size": 128, "num_attention_heads": 4, "intermediate_size": 320}
        config = VideoMAEConfig(
            image_size=32,
            patch_size=8,
            num_frames=FRAMES,
            num_hidden_layers=8,
            decoder_num_hidden_layers=4,
            layer_norm_eps=1e-6,
            use_mean_pooling=False,
            norm_pix_loss=False,  # most patches are nearly flat, and normalising them would amplify rounding
            **sizes,
            **{f"decoder_{name}": value for name, value in sizes.items()},
        )
        self.network = VideoMAEForPreTraining(config)

    def forward(self, videos: Tensor) -> Tensor:
        mean, std = torch.tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD], device=videos.device)
        pixels = (videos[:, spread(videos.shape[1], FRAMES)] / 255 - mean) / std
        hidden = torch.rand(len(videos), TUBES, device=videos.device).argsort() < HIDDEN_TUBES
        with fast_kernels():
            return self.network(pixels.permute(0, 1, 4, 2, 3).contiguous(), hidden.repeat(1, FRAMES // 2)).loss
