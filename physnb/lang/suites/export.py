"""Generate a suite's videos, with the names and lengths that its official scorer expects."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageOps
from tqdm import tqdm

from physnb.files import PathLike, digest, digest_file, replacing
from physnb.flow import check_first_frames, generate
from physnb.lang.captions import Caption
from physnb.lang.suites.prompts import check_names
from physnb.lang.suites.reading import family, having
from physnb.writer import write_video

SECONDS, RATES = 5, (30, 24, 16, 8)  # of Physics-IQ's videos


def _timing(name: str, model: Any) -> tuple[int, np.ndarray, float]:
    """How many frames to generate, which to keep, and their rate. Physics-IQ's video starts after the given frame."""
    if family(name) != "physics-iq":
        return model.frames, np.arange(model.frames), model.frame_rate
    rate = next((one for one in RATES if one <= model.frame_rate), RATES[-1])
    kept = (np.arange(1, SECONDS * rate + 1) * model.frame_rate / rate).round().astype(int)
    return math.ceil(kept[-1] / model.frame_step) * model.frame_step + 1, kept, rate


def _picture(path: str, height: int, width: int) -> np.ndarray:
    with Image.open(path) as picture:
        return np.asarray(ImageOps.fit(ImageOps.exif_transpose(picture).convert("RGB"), (width, height)))


def _shape(prompts: pd.DataFrame, model: Any) -> tuple[int, int]:
    """The model's own square, or its height at the proportions of the first picture."""
    if "first_frame" not in prompts:
        return model.size, model.size
    multiple = model.strides[1] * model.patch[1]
    with Image.open(prompts.first_frame.iloc[0]) as picture:
        return model.size, max(1, round(model.size * picture.width / picture.height / multiple)) * multiple


def _claim(folder: Path, made: dict[str, str]) -> None:
    """A video that is there is kept only if the same model made it in the same way. Nothing else is overwritten."""
    record = folder.with_name(f"{folder.name}.physnb.json")
    earlier = json.loads(record.read_bytes()) if record.exists() else {}
    if other := [name for name, how in made.items() if (folder / name).exists() and earlier.get(name) != how]:
        found = f"videos that were made in another way, such as {other[0]}"
        raise FileExistsError(f"{folder} holds {found}. Choose a new folder.")
    with replacing(record) as scratch:
        scratch.write_text(json.dumps(earlier | made, indent=0))


def _rater_input(prompts: pd.DataFrame, paths: list[Path], folder: Path) -> None:
    captions = prompts.prompt.str.replace(r"^(?=[=+\-@])", " ", regex=True)  # or a spreadsheet would run it
    with replacing(folder.with_name(f"{folder.name}.physnb.csv")) as scratch:
        pd.DataFrame({"caption": captions, "videopath": paths}).to_csv(scratch, index=False)


def export_benchmark(
    name: str,
    prompts: pd.DataFrame,
    model: Any,
    folder: PathLike,
    captions: Sequence[Caption | str] | None = None,
    *,
    steps: int = 50,
    guidance: float = 5.0,
    shape: tuple[int, int] | None = None,
    seed: int = 0,
) -> list[Path]:
    """Write a video into `folder` for each row of `load_prompts`, and return their paths. The same call resumes.

    Args:
        captions: to generate from in place of each prompt, such as `upsample`'s. A `Caption` brings its negative.
        shape: the height and width. By default the model's size, as wide as the first frames are if there are any.
    """
    check_names(having(prompts, ["video", "prompt"], "prompts").video, "prompts")
    if family(name) in ("physics-iq", "phyground") or "first_frame" in prompts:
        check_first_frames(model)
        if "first_frame" not in prompts:
            raise ValueError(f"{name} starts each video from a picture: give load_prompts first_frames=.")
    if isinstance(given := list(prompts.prompt) if captions is None else captions, str) or len(given) != len(prompts):
        raise ValueError(f"captions must be a list with one for each of the {len(prompts)} prompts.")
    folder, (frames, kept, rate) = Path(folder).expanduser().resolve(), _timing(name, model)
    height, width = shape or _shape(prompts, model)
    model.check_shape(frames, height, width)
    extents = (frames - 1) // model.strides[0] + 1, height // model.strides[1], width // model.strides[1]
    pictures = list(prompts.get("first_frame", [None] * len(prompts)))
    words = [(one.prompt, one.negative) if isinstance(one, Caption) else (one, "") for one in given]
    how = digest([model.settings(), steps, guidance, extents, rate, seed])
    made = [digest([how, text, one and digest_file(Path(one))]) for text, one in zip(words, pictures, strict=True)]
    _claim(folder, dict(zip(prompts.video, made, strict=True)))
    paths, size = [folder / video for video in prompts.video], model.batch_size((1, model.channels, *extents))
    if missing := [row for row, path in enumerate(paths) if not path.exists()]:
        for part in (0, 1):  # so that the text encoder is not loaded for each batch
            model.embed_for([words[row][part] for row in missing], (1, model.channels, *extents), part == 1)
    for start in tqdm(range(0, len(missing), size), name, unit="batch", delay=2):
        rows = missing[start : start + size]
        seeds = [torch.Generator().manual_seed(int(digest([paths[row].name, seed])[:15], 16)) for row in rows]
        noise = torch.stack([torch.randn(model.channels, *extents, generator=one) for one in seeds])
        prompt, negative = ([words[row][part] for row in rows] for part in (0, 1))
        first = np.stack([_picture(pictures[row], height, width) for row in rows]) if pictures[0] else None
        told: Any = {"prompt": prompt, "negative": None if guidance == 1 else negative, "first_frames": first}
        for row, video in zip(
            rows, model.decode(generate(model, noise, steps, guidance=guidance, **told)), strict=True
        ):
            write_video(paths[row], video[kept], rate)
    if family(name) == "videophy2":
        _rater_input(prompts, paths, folder)
    return paths
