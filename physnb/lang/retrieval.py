"""Select a gallery's clips by their physics tags, in proportion to a model's deficiency."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from physnb.clips import Clips
from physnb.files import PathLike
from physnb.folders import VIDEO_SUFFIXES
from physnb.lang.diagnosis import OTHER
from physnb.lang.taxonomy import TAXONOMY, Taxonomy, tag
from physnb.names import load_clips


def _name(path: Any) -> str:
    return str(path).replace("\\", "/").rpartition("/")[2].casefold()


def _excluded(exclude: Any) -> Iterator[Clips | pd.DataFrame]:
    """A manifest, a folder or a video that is there is read. Any other name must be a video's."""
    for one in [exclude] if isinstance(exclude, str | os.PathLike | Clips | pd.DataFrame) else exclude:
        if isinstance(one, Clips | pd.DataFrame):
            yield one
        elif Path(one).suffix.lower() in VIDEO_SUFFIXES and not Path(one).expanduser().exists():
            yield pd.DataFrame({"path": [one]})
        else:
            yield load_clips(one)


def _identities(gallery: Clips | pd.DataFrame, exclude: Any) -> tuple[Callable[[int], str], set[str]]:
    """What a row is known by, worked out only for those that come up, and what is ruled out from the start."""
    paths = (gallery.table if isinstance(gallery, Clips) else gallery).path.to_numpy()
    barred, names = set[str](), set[str]()

    def known_by(row: int) -> str:
        return gallery.sources[row].digest() if isinstance(gallery, Clips) else str(paths[row])

    for one in _excluded(exclude):
        if isinstance(one, Clips) and isinstance(gallery, Clips):
            barred.update(one.digests())
        else:
            names.update(map(_name, (one.table if isinstance(one, Clips) else one).path))
    return known_by, barred | {known_by(row) for row, path in enumerate(paths if names else []) if _name(path) in names}


def _varied(rows: np.ndarray, captions: np.ndarray, kinds: np.ndarray) -> Iterator[int]:
    """Each set of tags takes its turn, and a caption comes up again only after every other has."""
    turns = pd.DataFrame({"caption": captions[rows], "kind": kinds[rows]})
    turns["repeat"] = turns.groupby("caption").cumcount()
    yield from rows[np.lexsort((turns.groupby(["repeat", "kind"]).cumcount(), turns.repeat))].tolist()


def _weights(profile: Any, taxonomy: Taxonomy) -> dict[str, float]:
    if isinstance(profile, pd.DataFrame):
        if "share" not in profile:
            raise ValueError("A profile is what deficiency(diagnosis) returns, or a weight for each category.")
        profile = (profile.set_index("category") if "category" in profile else profile)["share"]
    weights = pd.Series(profile, dtype=float)
    if unknown := [str(name) for name in weights.index if name not in (*taxonomy, OTHER)]:
        raise ValueError(f"The taxonomy has no {', '.join(unknown)}. Pass the one that the diagnosis used.")
    weights = weights[weights.index.isin(list(taxonomy))]
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError("A profile's shares must be 0 or more, and above 0 for some category of the taxonomy.")
    return {str(name): weight for name, weight in weights[weights > 0].items()}


def retrieve(
    gallery: Any,
    profile: pd.DataFrame | Mapping[str, float],
    count: int,
    *,
    exclude: Clips | pd.DataFrame | PathLike | Iterable[Any] = (),
    taxonomy: Taxonomy = TAXONOMY,
    seed: int = 0,
) -> Any:
    """`count` different clips of `gallery`, each with the category that it was `retrieved_for`.

    A category that runs out leaves its places to the others.

    Args:
        gallery: `Clips` or a table, with `path` and `caption`; the result is of the same kind. Duplicates are told
            by content among `Clips`, and by path in a table.
        profile: what `deficiency` returns, or a weight for each category.
        exclude: evaluation clips, and any already in training: `Clips`, a table, what `load_clips` takes, a video's
            name, or a list of those.
    """
    table = getattr(gallery, "table", gallery)
    if not isinstance(table, pd.DataFrame) or not {"path", "caption"} <= set(table):
        raise ValueError("A gallery is a Clips or a DataFrame, with the columns `path` and `caption`.")
    if not isinstance(count, Integral) or not 1 <= count <= len(table):
        raise ValueError(f"count must be a whole number from 1 to the gallery's {len(table)}, not {count!r}.")
    weights, (known_by, taken) = _weights(profile, taxonomy), _identities(gallery, exclude)
    tags, order = tag(table.caption, taxonomy), np.random.default_rng(seed).permutation(len(table))
    captions = pd.factorize(table.caption.map(lambda one: getattr(one, "prompt", one)))[0]
    kinds = tags.to_numpy() @ 2 ** np.arange(tags.shape[1])
    queues = {name: _varied(order[tags[name].to_numpy()[order]], captions, kinds) for name in weights}
    chosen, places = dict[int, str](), dict.fromkeys(weights, 0.5)
    while len(chosen) < count:
        if not places:
            found = f"{len(chosen)} different clips that are not excluded and have a tag of {', '.join(weights)}"
            raise ValueError(f"The gallery has only {found}; count is {count}.")
        name = max(places, key=lambda one: weights[one] / places[one])  # Sainte-Lague's rule for seats
        if (row := next(queues[name], None)) is None:
            del places[name]
        elif (identity := known_by(row)) not in taken:
            taken.add(identity)
            chosen[row] = name
            places[name] += 1
    rows = table.iloc[list(chosen)].assign(retrieved_for=list(chosen.values()))
    return Clips(rows, [gallery.sources[row] for row in chosen]) if isinstance(gallery, Clips) else rows
