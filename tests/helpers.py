from contextlib import contextmanager
from fractions import Fraction

import av
import numpy as np
import torch
from diffusers import CogVideoXPipeline, DiffusionPipeline, FlowMatchEulerDiscreteScheduler, LTXPipeline

from physnb.clips import Clips
from physnb.store import labelled


def write_video(path, frames, times=None, codec="ffv1", pixels="bgr0", rotation=0, aspect=1, mirror=False):
    """`times` are in milliseconds; by default there are ten frames a second. The defaults are lossless."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=10)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt, stream.codec_context.time_base = pixels, Fraction(1, 1000)
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        for index, picture in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts, frame.time_base = 100 * index if times is None else times[index], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def counting(count, height=16, width=16):
    """Frame i is filled with the value i."""
    return np.arange(count, dtype=np.uint8)[:, None, None, None] * np.ones((height, width, 3), np.uint8)


def as_activations(values, **columns):
    """Wrap [clip, t, block, channel] and columns of labels."""
    clips = Clips.from_arrays(np.zeros((len(values), 1, 1, 1, 3), np.uint8), **columns)
    t = [0.5, 0.8, 1.0][: values.shape[1]]
    return labelled(
        values.astype(np.float32), clips, t, [1 - level for level in t], {"weights": "made up", "steps": 10}
    )


def quadruplets(rng, scenes=30, signal=(0.0,), channels=8, levels=1):
    """Features with a part that a scene shares, and in channel 0 a signal of the given size for each block."""
    plausible, scene = np.tile([True, True, False, False], scenes), np.repeat(np.arange(scenes), 4)
    shape = levels, len(signal), channels
    values = rng.normal(size=(4 * scenes, *shape)) + 0.7 * rng.normal(size=(scenes, *shape))[scene]
    values[~plausible, :, :, 0] += signal
    return as_activations(values, plausible=plausible, scene=[f"s{number}" for number in scene])


@contextmanager
def calls(model):
    """The batch size of each call of the transformer."""
    sizes = []
    with model.transformer.register_forward_hook(lambda _, __, output: sizes.append(len(output.sample))):
        yield sizes


def hooks_left(model):
    return sum(len(one._forward_hooks) + len(one._forward_pre_hooks) for one in model.transformer.modules())


def stock_latents(model, noise, steps, output_type="latent", prepare=id, **options):
    """What the stock pipeline generates, in our layout. Wan's is stepped by Euler, over its own scheduler's levels."""
    pipeline = DiffusionPipeline.from_pretrained(model.source, dtype=torch.float32)
    pipeline.set_progress_bar_config(disable=True)
    prepare(pipeline)
    (frames, height, width), (time, space) = noise.shape[2:], model.strides
    options |= {"num_frames": (frames - 1) * time + 1, "height": height * space, "width": width * space}
    options |= {"num_inference_steps": steps, "output_type": output_type, "max_sequence_length": model.text_length}
    if isinstance(pipeline, CogVideoXPipeline):
        result = pipeline(latents=noise.transpose(1, 2), **options).frames
        return result.transpose(1, 2) if output_type == "latent" else result
    if isinstance(pipeline, LTXPipeline):
        result = pipeline(
            latents=pipeline._pack_latents(noise), frame_rate=model.extras["frame_rate"], **options
        ).frames
        return pipeline._unpack_latents(result, frames, height, width) if output_type == "latent" else result
    pipeline.scheduler.set_timesteps(steps)
    sigmas, euler = pipeline.scheduler.sigmas[:-1].tolist(), FlowMatchEulerDiscreteScheduler()
    set_timesteps = euler.set_timesteps
    euler.set_timesteps = lambda _, device: set_timesteps(sigmas=sigmas, device=device)
    pipeline.scheduler = euler
    return pipeline(latents=noise, **options).frames
