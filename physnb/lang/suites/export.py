"""Generate a suite's videos, with the names and lengths that its official scorer expects."""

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

from physnb.backbones.base import Generator
from physnb.files import PathLike, digest, digest_file, replacing
from physnb.flow import check_first_frames, generate
from physnb.lang.captions import Caption
from physnb.lang.suites.prompts import FROM_PICTURES, check_prompts
from physnb.lang.suites.reading import family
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


def _claim(folder: Path, how: dict[str, Any], made: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """Record `how` the folder's videos are made, and from what each is. It may be filled in parts, but in one way."""
    record, there = folder.with_name(f"{folder.name}.physnb.json"), {file.name for file in folder.glob("[!.]*.mp4")}
    earlier = json.loads(record.read_bytes()) if there and record.exists() else {"how": how, "videos": {}}
    changed = [name for name in how if earlier["how"].get(name) != how[name]]
    other = sorted(name for name in there & made.keys() if earlier["videos"].get(name) != made[name])
    if changed or other:
        found = f"with other {', '.join(changed)}" if changed else f"elsewhere or from other text, such as {other[0]}"
        raise FileExistsError(f"{folder} holds videos that were made {found}. Choose a new folder.")
    with replacing(record) as scratch:
        scratch.write_text(json.dumps({"format": 1, "how": how, "videos": earlier["videos"] | made}, indent=0))
    return earlier["videos"] | made


def _rater_input(folder: Path, videos: dict[str, dict[str, str]]) -> None:
    rows = [(videos[name]["prompt"], folder / name) for name in sorted(videos) if (folder / name).exists()]
    table = pd.DataFrame(rows, columns=["caption", "videopath"])
    table["caption"] = table.caption.str.replace(r"^(?=[=+\-@])", " ", regex=True)  # or a spreadsheet would run it
    with replacing(folder.with_name(f"{folder.name}.physnb.csv")) as scratch:
        table.to_csv(scratch, index=False)


def _check(name: str, prompts: pd.DataFrame, model: Any, captions: Any) -> None:
    check_prompts(name, prompts)
    if not isinstance(model, Generator):
        raise TypeError(f"model must be a generator from physnb.load_backbone, not {model!r}.")
    if family(name) in FROM_PICTURES:
        check_first_frames(model)
        if "first_frame" not in prompts:
            raise ValueError(f"{name} starts each video from a picture: give load_prompts first_frames=.")
    if captions is not None and (isinstance(captions, str) or len(captions) != len(prompts)):
        raise ValueError(f"captions must be a list with one for each of the {len(prompts)} prompts.")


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
    _check(name, prompts, model, captions)
    given = prompts.prompt if captions is None else captions
    folder, (frames, kept, rate) = Path(folder).expanduser().resolve(), _timing(name, model)
    height, width = shape or _shape(prompts, model)
    model.check_shape(frames, height, width)
    extents = (frames - 1) // model.strides[0] + 1, height // model.strides[1], width // model.strides[1]
    pictures = list(prompts.get("first_frame", [None] * len(prompts)))
    words = [(one.prompt, one.negative) if isinstance(one, Caption) else (one, "") for one in given]
    how = {"weights": digest(model.settings()), "steps": int(steps), "guidance": float(guidance), "seed": int(seed)}
    how |= {"shape": str([frames, height, width]), "captions": captions is not None}
    sources = [digest([text, one and digest_file(Path(one))]) for text, one in zip(words, pictures, strict=True)]
    made = prompts.assign(source=sources).set_index("video")[["prompt", "source"]].to_dict("index")
    videos = _claim(folder, how, made)  # type: ignore[arg-type]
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
        latents = generate(model, noise, steps, guidance=guidance, **told)
        for row, video in zip(rows, model.decode(latents), strict=True):
            write_video(paths[row], video[kept], rate)
    if family(name) == "videophy2":
        _rater_input(folder, videos)
    return paths
