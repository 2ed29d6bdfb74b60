"""The cache of features: an entry for each clip and set of settings, holding every level computed so far."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from physnb.disk import has_entry, read_entry, write_entry
from physnb.files import digest

METHOD = 1  # part of every cache key: raise it when preprocessing, integration or pooling would give other features


@dataclass(frozen=True)
class FeatureCache:
    """Writers need no lock: an entry is replaced whole, so a race can at worst drop a level, which is recomputed."""

    settings: dict[str, Any]

    @cached_property
    def _folder(self) -> str:
        return f"features/{digest(self.settings)}"

    def _key(self, clip: str) -> str:
        return f"{self._folder}/{clip}"

    def knows(self, clip: str) -> bool:
        """Whether the clip has been read and recorded before, at any level."""
        return has_entry(self._key(clip))

    def get(self, clip: str, points: Sequence[int]) -> np.ndarray | None:
        """[level, block, channel] at these grid points, or None unless all are there."""
        entry = read_entry(self._key(clip))
        return np.stack([entry[str(point)] for point in points]) if all(str(p) in entry for p in points) else None

    def put(self, clip: str, points: Sequence[int], features: np.ndarray) -> None:
        key = self._key(clip)
        write_entry(key, read_entry(key) | dict(zip(map(str, points), features, strict=True)))
