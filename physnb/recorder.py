"""Fill runs of clips from the cache, and compute in batches what the cache lacks."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor
from tqdm import tqdm

from physnb import cluster
from physnb.backbones.base import Backbone, Generator
from physnb.cache import FeatureCache
from physnb.clips import Clips, raise_all

# [clip, level, block, channel], from a model, its pixels, the clips' names, and what to tell each share of work done
Compute = Callable[[Backbone, np.ndarray, list[str], Callable[[float], object]], Tensor]


def _on_a_worker(compute: Compute, model: Backbone, clips: Clips, names: list[str]) -> np.ndarray:
    return compute(model, model.read(clips), names, float).cpu().numpy()


@dataclass
class Recorder:
    model: Backbone
    clips: Clips
    points: list[int]
    prompt: str | None
    compute: Compute
    store: FeatureCache | None
    batch_size: int

    def __post_init__(self) -> None:
        self.names = self.clips.digests()
        self.clips[[row for row, name in enumerate(self.names) if not (self.store and self.store.knows(name))]].check()
        shown = "{l_bar}{bar}| {n:.0f}/{total} clips [{elapsed}<{remaining}]"
        self.bar = tqdm(total=len(self.clips), bar_format=shown, delay=2, smoothing=0.05)

    def _advance(self, clips: int, share: float = 1) -> None:
        self.bar.update(min(share * clips, self.bar.total - self.bar.n))

    def _computed(self, batches: list[list[int]]) -> Iterator[tuple[int, np.ndarray]]:
        model, jobs = self.model, [(self.clips[rows], [self.names[row] for row in rows]) for rows in batches]
        if cluster.spreads(model, len(jobs)):
            if isinstance(model, Generator) and self.prompt is not None:
                model.embed(self.prompt)  # into the cache, so that no worker loads the text encoder
            for index, features in cluster.each(model, partial(_on_a_worker, self.compute), jobs):
                self._advance(len(features))
                yield index, features
            return
        with ThreadPoolExecutor(1) as reader:  # the next batch is decoded while the device works
            ahead = [reader.submit(model.read, clips) for clips, _ in jobs[:1]]
            for index, (_, names) in enumerate(jobs):
                videos = ahead[0].result()
                ahead = [reader.submit(model.read, clips) for clips, _ in jobs[index + 1 : index + 2]]
                yield index, self.compute(model, videos, names, partial(self._advance, len(names))).cpu().numpy()

    def _keep(self, rows: list[int], batch: np.ndarray) -> None:
        broken = self.clips.table.path.iloc[rows][~np.isfinite(batch).all((1, 2, 3))].tolist()
        raise_all("The features of these clips are not finite (under fp16, try bf16 or fp32):", broken)
        if self.store:
            for row, features in zip(rows, batch, strict=True):
                self.store.put(self.names[row], self.points, features)

    def slab(self, rows: range) -> np.ndarray:
        values, missing = np.empty((len(rows), len(self.points), len(self.model.blocks), self.model.width), "f4"), []
        for row in rows:
            if (known := self.store.get(self.names[row], self.points) if self.store else None) is None:
                missing.append(row)
            else:
                values[row - rows.start] = known
                self.bar.total -= 1
        batches = [missing[start : start + self.batch_size] for start in range(0, len(missing), self.batch_size)]
        for index, batch in self._computed(batches):
            self._keep(batches[index], batch)
            values[np.array(batches[index]) - rows.start] = batch
        return values
