"""A folder of pictures as a clip: which files are its frames, in what order, and their pixels."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"}


def natural(path: Path) -> tuple[list[str | int], Path]:
    """A sort key that puts frame_2 before Frame_10."""
    parts = re.split(r"(\d+)", path.as_posix().casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path


def frame_files(folder: Path) -> list[Path]:
    files = [file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES and file.name[0] != "."]
    if not files:
        raise ValueError(f"{folder} is a folder with no frames ({', '.join(sorted(IMAGE_SUFFIXES))}).")
    files.sort(key=natural)
    _check_sequence(files)
    return files


def _check_sequence(files: list[Path]) -> None:
    """Refuse names that leave it open which pictures are the frames, or in what order."""
    parts = [re.split(r"(\d+(?:\.\d+)?)", file.stem.casefold()) for file in files]
    patterns = [tuple(part[::2]) for part in parts]
    ((usual, count),) = Counter(patterns).most_common(1)
    if count == 1:
        return
    if strays := [file.name for file, pattern in zip(files, patterns, strict=True) if pattern != usual]:
        found = f"frames like {files[patterns.index(usual)].name}, but also {strays[0]}"
        raise ValueError(f"{files[0].parent} holds {found}. Keep one sequence of pictures to a folder.")
    numbers = [tuple(map(Decimal, part[1::2])) for part in parts]
    if len(set(numbers)) == len(numbers):  # else, as with 1.1 and 1.10, they cannot be decimals
        for (first, a), (second, b) in pairwise(zip(files, numbers, strict=True)):
            if a > b:
                doubt = f"{first.name} comes before {second.name} by whole numbers, and after it by decimals"
                raise ValueError(f"In {first.parent}, {doubt}. Give the numbers the same count of digits.")


def _picture(file: Path) -> np.ndarray:
    try:
        with Image.open(file) as image:
            upright = ImageOps.exif_transpose(image)
    except (OSError, SyntaxError) as error:  # Pillow calls a broken PNG a SyntaxError
        raise ValueError(f"{file} cannot be read as a picture: {error}.") from error
    if upright.mode.startswith("I;16"):  # Pillow would clip 16-bit grey to 8 bits, not scale it
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return np.asarray(upright.convert("RGB"))


def pictures(files: Sequence[Path]) -> Iterator[np.ndarray]:
    """uint8 [height, width, 3] for each file, all of one size."""
    shape = None
    for file in files:
        picture = _picture(file)
        if picture.shape != (shape := shape or picture.shape):
            sizes = f"{picture.shape[1]}x{picture.shape[0]}, and {files[0].name} is {shape[1]}x{shape[0]}"
            raise ValueError(f"{file} is {sizes}. The frames of a clip must be of one size.")
        yield picture
