"""Videos, each with the assertions that a caption of it should entail."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from physnb.clips import Clips
from physnb.files import digest
from physnb.lang.captions import Schema, Text

TYPES = ("Cause", "Law", "Effect")


class Assertion(Schema):
    """A `Context` fact is true of the video, and is not asked of a caption."""

    path: Text
    id: str | int | None = None
    type: Literal["Cause", "Law", "Effect", "Context"]
    text: Text


@dataclass(frozen=True)
class Benchmark:
    """`assertions` has `clip` (a position in `clips`), `type`, `text`, and `true`. False ones serve to test a judge."""

    clips: Clips
    assertions: pd.DataFrame

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, which: Any) -> Benchmark:
        rows = np.atleast_1d(np.arange(len(self))[which])
        places = pd.DataFrame({"clip": rows, "place": range(len(rows))}).merge(self.assertions)
        return Benchmark(self.clips[rows], places.drop(columns="clip").rename(columns={"place": "clip"}))

    def __repr__(self) -> str:
        return f"<{len(self)} videos with {len(self.asked())} assertions>"

    def digest(self) -> str:
        return digest([self.clips.digests(), self.assertions.to_json()])

    def asked(self) -> pd.DataFrame:
        """The assertions that count for recall."""
        return self.assertions[self.assertions.true & self.assertions.type.isin(TYPES)]

    def references(self) -> list[str]:
        """For each video, all that is known to be true of it."""
        true = self.assertions[self.assertions.true]
        return (
            true.sort_values("type", key=lambda types: types != "Context", kind="stable")
            .groupby("clip")
            .text.agg(" ".join)
            .tolist()
        )


def check_benchmark(*given: Benchmark) -> None:
    if wrong := [type(one).__name__ for one in given if not isinstance(one, Benchmark)]:
        raise TypeError(f"Expected a benchmark from physnb.lang.load_benchmark, or a slice of one, not a {wrong[0]}.")
