"""Sort a generator's failures into physics categories."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from physnb.clips import Clips
from physnb.lang.frames import FRAMES, OPENING, check_clips, seen
from physnb.lang.judges import rate
from physnb.lang.models import writer
from physnb.lang.taxonomy import TAXONOMY, Taxonomy, tag

OTHER = "other"


def diagnose(
    clips: Clips,
    prompts: Sequence[Any],
    judge: Any = None,
    *,
    failed: Sequence[bool] | None = None,
    taxonomy: Taxonomy = TAXONOMY,
    frames: int = FRAMES,
) -> pd.DataFrame:
    """A row for each generated clip: its `prompt`, whether it `failed`, and a `category`.

    The category is the first of its prompt's tags, or "other" if there is none. For a failure with several tags or
    none, a judge that is given looks at the clip and chooses.

    Args:
        judge: a chat model that sees video.
        failed: your own verdicts, such as the simulator's. By default the judge's.
    """
    paths, tags = check_clips(clips, frames), tag(prompts, taxonomy)
    if judge is None and failed is None:
        raise ValueError("Give a judge that sees video, or failed=, your own verdict on each clip.")
    if len(tags) != len(clips):
        raise ValueError(f"There are {len(tags)} prompts for {len(clips)} clips.")
    verdicts = rate(clips, judge, frames=frames) < 0.5 if failed is None else np.asarray(failed)
    if verdicts.shape != (len(clips),) or verdicts.dtype != bool:
        raise ValueError(f"failed must be True or False for each of the {len(clips)} clips.")
    texts = [getattr(one, "prompt", one) for one in prompts]
    table = pd.DataFrame({"path": paths, "prompt": texts, "failed": verdicts})
    table["category"] = pd.Categorical(tags.idxmax(axis=1).where(tags.any(axis=1), OTHER), [*tags, OTHER])

    def chosen(row: int) -> str:
        options = dict(zip(ascii_uppercase, tags.columns[tags.iloc[row]].tolist() or list(tags), strict=False))
        listed = "\n".join(f"{letter}. {name}" for letter, name in options.items())
        task = f"Which kind of physics does it get most wrong?\n{listed}\nAnswer with one letter."
        question = f"{OPENING} It was generated from the prompt {texts[row]!r}. {task}"
        shares = judge.choose(question, list(options), seen(clips, row, frames))
        return options[max(shares, key=shares.__getitem__)]

    if judge is not None and (open_ := np.flatnonzero(verdicts & (tags.sum(axis=1) != 1)).tolist()):
        judge = writer(judge)
        table.loc[open_, "category"] = judge.each(chosen, open_, [paths[row] for row in open_])
    return table


def deficiency(diagnosis: pd.DataFrame) -> pd.DataFrame:
    """The profile: each category's `share` of the failures with its 95% Wilson interval, largest first.

    `expected` is its share of the prompts, which is what a model that is equally weak everywhere would give.
    """
    counts = diagnosis.groupby("category", observed=True).failed.agg(prompts="size", failures="sum")
    if not (total := int(counts.failures.sum())):
        raise ValueError(f"None of the {len(diagnosis)} clips failed, so there is no profile. Try harder prompts.")
    ends = [binomtest(count, total).proportion_ci(method="wilson") for count in counts.failures]
    table = counts.assign(share=counts.failures / total, low=[e.low for e in ends], high=[e.high for e in ends])
    table = table.assign(expected=counts.prompts / len(diagnosis)).set_axis(counts.index.astype(str))
    return table.sort_values("share", ascending=False, kind="stable")
