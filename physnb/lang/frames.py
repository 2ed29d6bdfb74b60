"""What a language model sees of a clip."""

from numbers import Integral

import numpy as np
from PIL import Image, ImageOps

from physnb.clips import Clips

FRAMES, MAX_FRAMES = 6, 64
_SIDE = 512
OPENING = "These are frames of a video, in order."


def check_clips(clips: Clips, frames: int) -> list[str]:
    """Their paths. Whatever cannot be read is refused before any call is paid for."""
    if not isinstance(clips, Clips):
        raise TypeError(f"clips must come from physnb.load_clips or Clips.from_arrays; it is a {type(clips).__name__}.")
    if not isinstance(frames, Integral) or not 1 <= frames <= MAX_FRAMES:
        raise ValueError(f"frames must be a whole number from 1 to {MAX_FRAMES}, not {frames!r}.")
    clips.check()
    return clips.table.path.astype(str).tolist()


def seen(clips: Clips, row: int, frames: int) -> np.ndarray:
    """Evenly spaced frames of the whole picture, with its long side at 512 pixels."""
    (video,) = clips[row].uncropped(frames, _SIDE)
    return np.stack([np.asarray(ImageOps.contain(Image.fromarray(frame), (_SIDE, _SIDE))) for frame in video])
