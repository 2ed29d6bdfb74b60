"""Write pixels as a video file."""

from fractions import Fraction

import av
import numpy as np

from physnb.clips import VideoArray
from physnb.files import PathLike, replacing


def write_video(path: PathLike, video: np.ndarray, fps: float = 8) -> None:
    """uint8 [frame, height, width, 3] as an H.264 MP4 of high quality. Its sides must be even."""
    VideoArray(video := np.asarray(video)).check()
    if video.shape[1] % 2 or video.shape[2] % 2 or not fps > 0:
        raise ValueError(f"An MP4 needs even sides and fps above 0, not {video.shape[1]}x{video.shape[2]} at {fps}.")
    with replacing(path) as scratch, av.open(str(scratch), "w", "mp4") as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), {"crf": "12"})
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *video.shape[1:3], "yuv420p"
        for frame in video:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))
        container.mux(stream.encode())
