"""The cache folder: entries of named arrays, each either whole or absent."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock
from safetensors.numpy import load, save

from physnb.files import digest, digest_file, replacing

FORMAT = 1
_LARGE = 2**20
_SCRATCH = "activations-"


def cache_folder() -> Path:
    """`PHYSNB_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("PHYSNB_CACHE") or platformdirs.user_cache_dir("physnb")).expanduser()


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _path(key: str) -> Path:
    return cache_folder() / f"v{FORMAT}" / key


def has_entry(key: str) -> bool:
    return _path(key).is_file()


def read_entry(key: str) -> dict[str, np.ndarray]:
    """The arrays stored under `key`; none if the entry is absent, damaged or another key's."""
    try:
        stored = (path := _path(key)).read_bytes()
    except FileNotFoundError, NotADirectoryError:
        return {}
    with suppress(OSError):
        os.utime(path)  # pruning goes by the last use
    return load(stored[32:]) if stored[:32] == _checksum(key, stored[32:]) else {}


@contextmanager
def writing() -> Iterator[None]:
    """Blame the cache for a failure to write, and say what to do."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        advice = "Point PHYSNB_CACHE at another folder, or free some space, as physnb.prune_cache can."
        raise OSError(f"The cache in {cache_folder()} cannot be written: {cause}. {advice}") from error


def write_entry(key: str, arrays: dict[str, np.ndarray], optional: bool = False) -> None:
    """An `optional` entry is one that the work can do without."""
    content = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    with suppress(OSError) if optional else writing(), replacing(_path(key)) as scratch:
        scratch.write_bytes(_checksum(key, content) + content)


def clear_scratch() -> None:
    """Delete the scratch folders of processes that were killed. The system lets go of a dead process's lock."""
    for folder in (cache_folder() / "scratch").glob(f"{_SCRATCH}*"):
        with suppress(OSError):  # filelock's Timeout is one
            if any(folder.glob("*/")):  # its owner takes the lock before it puts anything there
                with FileLock(folder / "lock", timeout=0):
                    shutil.rmtree(folder)


def scratch_folder() -> tuple[Path, Callable[[], None]]:
    """A folder in the cache that is safe from pruning while this process lives, and what removes it."""
    clear_scratch()
    with writing():
        (parent := cache_folder() / "scratch").mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=parent))
        (lock := FileLock(folder / "lock", thread_local=False)).acquire()

    def remove() -> None:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)

    return folder, remove


def remembered(identity: Any, fingerprint: Callable[[], str]) -> str:
    """A costly fingerprint, worked out once for each `identity`."""
    if not (entry := read_entry(key := "files/" + digest(identity))):
        write_entry(key, entry := {"digest": np.frombuffer(fingerprint().encode(), np.uint8)}, optional=True)
    return entry["digest"].tobytes().decode()


def remembered_digest(path: Path) -> str:
    """A file's fingerprint. A large file is read again only after it has been touched."""
    status = path.stat()
    if status.st_size < _LARGE:
        return digest_file(path)
    identity = [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return remembered(identity, lambda: digest_file(path))
