"""The cache folder: entries of named arrays, each either whole or absent."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from safetensors.numpy import load, save

from physnb.files import digest, digest_file, replacing

FORMAT = 1
_LARGE = 2**20


def cache_folder() -> Path:
    """`PHYSNB_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("PHYSNB_CACHE") or platformdirs.user_cache_dir("physnb")).expanduser()


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def has_entry(key: str) -> bool:
    return (cache_folder() / f"v{FORMAT}" / key).is_file()


def read_entry(key: str) -> dict[str, np.ndarray]:
    """The arrays stored under `key`; none if the entry is absent, damaged or another key's."""
    try:
        stored = (cache_folder() / f"v{FORMAT}" / key).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    return load(stored[32:]) if stored[:32] == _checksum(key, stored[32:]) else {}


def write_entry(key: str, arrays: dict[str, np.ndarray]) -> None:
    content = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    try:
        with replacing(cache_folder() / f"v{FORMAT}" / key) as scratch:
            scratch.write_bytes(_checksum(key, content) + content)
    except OSError as error:
        advice = "Free some space, or point PHYSNB_CACHE at another folder."
        raise OSError(f"The cache in {cache_folder()} cannot be written: {error.strerror}. {advice}") from error


def remembered(identity: Any, fingerprint: Callable[[], str]) -> str:
    """A costly fingerprint, worked out once for each `identity`."""
    if not (entry := read_entry(key := "files/" + digest(identity))):
        write_entry(key, entry := {"digest": np.frombuffer(fingerprint().encode(), np.uint8)})
    return entry["digest"].tobytes().decode()


def remembered_digest(path: Path) -> str:
    """A file's fingerprint. A large file is read again only after it has been touched."""
    status = path.stat()
    if status.st_size < _LARGE:
        return digest_file(path)
    identity = [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return remembered(identity, lambda: digest_file(path))
