"""PhysCapBench's metric: precision of a caption's atomic claims, and recall of the reference assertions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from physnb.folders import VIDEO_SUFFIXES
from physnb.lang.benchmark import TYPES, Benchmark, check_benchmark
from physnb.lang.captions import Caption
from physnb.lang.frames import FRAMES
from physnb.lang.judges import against_text, against_video
from physnb.lang.models import JUDGE, given, writer
from physnb.lang.text import sentences, wording

_TYPE_OF = {"causes": "Cause", "principles": "Law", "evolution": "Effect", "effects": "Effect"}
_SPLIT = "Rewrite this sentence as the fewest short sentences that each state one of its facts. Add nothing.\n"
_COUNTS = ("correct", "incorrect", "uncertain", "repeated", "recalled", "missed")
_DRAWS = 2000


def _claims(captions: Sequence[Caption | str], splitter: Any) -> pd.DataFrame:
    fields = [one.parts() if isinstance(one, Caption) else {"base": [one]} for one in captions]
    rows = [
        (clip, _TYPE_OF.get(name, "Other"), sentence)
        for clip, parts in enumerate(fields)
        for name, part in parts.items()
        for sentence in sentences("\n".join(part).replace("; ", "\n"))
    ]
    if splitter is not None:
        model, whole = writer(splitter), list(dict.fromkeys(text for *_, text in rows))
        split = dict(
            zip(whole, model.each(lambda one: model.write(_SPLIT + one, sentences=6), whole, whole), strict=True)
        )
        rows = [(clip, kind, claim) for clip, kind, text in rows for claim in sentences(split[text])]
    return pd.DataFrame(rows, columns=["clip", "type", "text"])


def _same_file(first: str, second: str) -> bool:
    """A folder and an assertions file name a video from different places, so one name may be the other's end."""
    return all(a == b for a, b in zip(Path(first).parts[::-1], Path(second).parts[::-1], strict=False))


def check_order(captions: Sequence[Any], paths: list[str]) -> None:
    """Each caption must stand in its own video's place."""
    if isinstance(captions, str) or not all(isinstance(one, Caption | str) for one in captions):
        raise TypeError("captions must be a list of Caption or of strings.")
    if len(captions) != len(paths):
        raise ValueError(f"There are {len(captions)} captions for {len(paths)} videos.")
    names = {Path(path).name for path in paths}
    for path, source in zip(paths, (getattr(one, "source", "") for one in captions), strict=True):
        of_a_video = Path(source).name in names or Path(source).suffix.lower() in VIDEO_SUFFIXES
        if of_a_video and not _same_file(source, path):
            found = f"that of {source} stands in the place of {path}"
            raise ValueError(f"The captions are out of order: {found}. Caption these very clips, in their order.")


def judge_captions(
    captions: Sequence[Caption | str],
    benchmark: Benchmark,
    judge: Any = JUDGE,
    *,
    viewer: Any = None,
    splitter: Any = None,
    frames: int = FRAMES,
) -> pd.DataFrame:
    """A row for each claim of each video's caption, and for each of its assertions, with its `verdict`.

    A claim is correct, incorrect, uncertain or repeated. An assertion is recalled if the caption entails it and none
    of its incorrect claims contradicts it, and is otherwise missed.

    Args:
        judge: an entailment model or a chat model, which compares texts.
        viewer: a chat model that judges claims against the video, as in the paper. Without one, `judge` holds them
            against the video's assertions, so a true detail that those lack is uncertain.
        splitter: a chat model that cuts sentences into atomic claims. Without one, a sentence is a claim.
    """
    check_benchmark(benchmark)
    check_order(captions, paths := benchmark.clips.table.path.astype(str).tolist())
    judge, claims, references = given(judge), _claims(captions, splitter), benchmark.references()
    new = claims[~claims.assign(text=claims.text.map(wording)).duplicated(["clip", "text"])]
    if viewer is None:
        found = against_text(
            [(references[clip], text) for clip, text in zip(new["clip"], new.text, strict=True)], judge
        )
    else:
        of_clips = [new.text[new["clip"] == clip].tolist() for clip in range(len(paths))]
        found = against_video(benchmark.clips, of_clips, viewer, frames)
    claims["verdict"] = pd.Series(found, new.index, str).reindex(claims.index, fill_value="repeated")

    asked, texts = benchmark.asked()[["clip", "type", "text"]], [getattr(one, "prompt", one) for one in captions]
    pairs: Any = [(texts[clip], text) for clip, text in zip(asked["clip"], asked.text, strict=True)]
    entailed = asked[np.equal(np.array(against_text(pairs, judge)), "correct")]
    rivals = entailed.reset_index().merge(claims[claims.verdict == "incorrect"], on="clip", suffixes=("", "_claim"))
    denied = [one == "incorrect" for one in against_text(list(zip(rivals.text_claim, rivals.text, strict=True)), judge)]
    recalled = asked.index.isin(entailed.index) & ~asked.index.isin(rivals["index"][denied])
    table = pd.concat([claims, asked.assign(verdict=np.where(recalled, "recalled", "missed"))], ignore_index=True)
    return table.astype({"clip": int}).sort_values("clip", kind="stable", ignore_index=True)


def counts(judged: pd.DataFrame, kind: str = "all") -> np.ndarray:
    """[video, verdict]."""
    rows = judged if kind == "all" else judged[judged.type == kind]
    table = rows.groupby(["clip", "verdict"]).size().unstack(fill_value=0)
    return table.reindex(index=np.unique(judged["clip"]), columns=_COUNTS, fill_value=0).to_numpy(float)


def measures(totals: np.ndarray) -> dict[str, np.ndarray]:
    """From counts [..., verdict]. A share of nothing is 0."""

    def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        return part / np.where(whole > 0, whole, 1)

    correct, incorrect, uncertain, repeated, recalled, missed = np.moveaxis(totals, -1, 0)
    precision, recall = share(correct, correct + incorrect), share(recalled, recalled + missed)
    strict = share(correct, correct + incorrect + uncertain + repeated)
    return {
        "precision": precision,
        "recall": recall,
        "f1": share(2 * precision * recall, precision + recall),
        "uncertain": share(uncertain, correct + incorrect + uncertain),
        "strict_f1": share(2 * strict * recall, strict + recall),
    }


def resampled(by_video: np.ndarray) -> np.ndarray:
    """F1 in each draw of the videos. As many videos get the same draws, so differences are paired."""
    draws = np.random.default_rng(0).multinomial(len(by_video), np.full(len(by_video), 1 / len(by_video)), _DRAWS)
    return measures(draws @ by_video)["f1"]


def f1(judged: pd.DataFrame) -> pd.DataFrame:
    """Micro-averaged scores of what `judge_captions` returns, over `all` and for each type that has assertions.

    `low` and `high` bound `f1`, by a 95% bootstrap over the videos. `uncertain` is the share of claims that precision
    leaves out. `strict_f1` counts those, and repeats, as wrong, so that padding lowers it.
    """
    rows, asked = {}, set(judged.type[judged.verdict.isin(["recalled", "missed"])])
    for kind in ("all", *(kind for kind in TYPES if kind in asked)):
        by_video = counts(judged, kind)
        low, high = np.quantile(resampled(by_video), [0.025, 0.975]) if len(by_video) > 1 else (np.nan, np.nan)
        rows[kind] = measures(by_video.sum(0)) | {"low": low, "high": high, "claims": by_video[:, :4].sum()}
        if kind != "all" and set(judged.type[judged.verdict.isin(_COUNTS[:4])]) == {"Other"}:  # as of plain strings
            rows[kind] = {"recall": rows[kind]["recall"], "claims": 0}
    columns = ["precision", "recall", "f1", "low", "high", "uncertain", "strict_f1", "claims"]
    return pd.DataFrame.from_dict(rows, "index")[columns].astype(float).rename_axis("type")
