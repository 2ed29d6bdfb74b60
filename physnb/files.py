"""Fingerprints of content, and writes that a kill or a second writer never leaves half done."""

import errno
import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

PathLike = str | os.PathLike[str]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """The system's error would name a scratch file, or no file at all."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES):
            raise
        cause = os.strerror(error.errno)
        raise OSError(error.errno, f"{path} cannot be written: {cause}. Whatever was there is unchanged.") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch name beside `path`, and rename it to `path` if the block succeeds."""
    path = Path(path).expanduser()
    scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with _naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """As `replacing`, for a folder. An earlier one stays in place until the new one is whole."""
    with _naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".tmp", ".", path.parent, ignore_cleanup_errors=True) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            yield new
            try:
                if path.exists():
                    path.rename(old)
                new.rename(path)
            finally:
                if old.exists() and not path.exists():
                    old.rename(path)


def check_format(path: PathLike, found: object, known: int) -> None:
    if found != known:
        raise ValueError(f"{path} is in format {found}; this release of physnb reads format {known}.")


def digest(value: Any) -> str:
    """A fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def digest_array(array: np.ndarray) -> str:
    content = hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).hexdigest()
    return digest([array.shape, str(array.dtype), content])
