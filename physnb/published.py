"""The sizes of the paper's checkpoints, for costs that are told before anything is downloaded, and for timing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Published:
    """Parameters are those of the probed network; `gigabytes` counts the VAE and the text encoder too."""

    blocks: int
    width: int
    parameters: int
    gigabytes: float
    frames: int
    tokens: int
    text_tokens: int = 0


# Downloads are parameter counts times the bytes of the published precision: fp16 for CogVideoX, else fp32.
PUBLISHED = {
    "wan-1.3b": Published(30, 1536, 1_418_996_800, 28.9, 81, 5376, 512),
    "cogvideox-2b": Published(30, 1920, 1_693_783_872, 13.8, 81, 5376, 226),
    "ltx-2b": Published(28, 2048, 1_923_385_472, 28.4, 97, 832, 128),
    "vjepa2-vitl": Published(24, 1024, 303_885_312, 1.3, 64, 8192),
    "vjepa2-vitg": Published(40, 1408, 1_012_173_952, 4.1, 64, 8192),
    "videomae-large": Published(24, 1024, 303_860_736, 1.4, 16, 1568),
    "videomae-giant": Published(40, 1408, 1_011_610_752, 4.1, 16, 2048),
}
