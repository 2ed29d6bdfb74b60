"""Physics categories, and the tags that a caption's words give it."""

import string
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import pandas as pd

Taxonomy = Mapping[str, str | Sequence[str]]
# The categories are those that Physis-Lang names, and optics, which three of its benchmarks test. The words are ours.
TAXONOMY: Taxonomy = {
    "rigid body": "roll slide spin rotate topple tumble swing pendulum domino throw thrown toss ramp lever wheel "
    "fall fell drop gravity release push pull balance",
    "contact": "collide collision hit strike struck impact crash knock bump kick friction press land poke",
    "elasticity": "bounce rebound elastic spring stretch rubber trampoline recoil",
    "soft body": "squeeze squash deform deformation knead dough clay jelly sponge compress squish dent",
    "cloth": "cloth fabric flag curtain scarf silk towel drape flutter wrinkle",
    "fracture": "shatter break broken crack fracture snap smash tear torn crumble burst slice",
    "fluid": "water liquid pour splash flow drip ripple wave smoke bubble spray buoyancy float sink milk stream",
    "thermal": "melt freeze frozen boil evaporate condense steam heat thaw solidify sublimate "
    "hot warm cold cool temperature",
    "chemical": "burn combustion flame fire explode explosion rust dissolve fizz react reaction acid corrode ignite",
    "optics": "reflect reflection refract refraction mirror shadow prism lens rainbow laser diffraction "
    "light ray beam sunlight illuminate",
}
MAX_CATEGORIES = 26
_SPACED = str.maketrans(dict.fromkeys(string.punctuation + "\u2018\u2019\u201c\u201d\u2013\u2014\u2026", " "))


def words(text: str) -> list[str]:
    return text.lower().translate(_SPACED).split()


def _forms(word: str) -> list[str]:
    stems = word, word.removesuffix("e"), word + word[-1]
    return [word, f"{word}s", f"{word}es", *(stem + end for stem in stems for end in ("ed", "ing"))]


def _bits(taxonomy: Taxonomy) -> dict[str, int]:
    """For each form of each word, a bit for each of its categories."""
    if not isinstance(taxonomy, Mapping) or not 1 <= len(taxonomy) <= MAX_CATEGORIES:
        raise ValueError(f"A taxonomy is a dict of 1 to {MAX_CATEGORIES} categories, each with its words.")
    bits = defaultdict[str, int](int)
    for index, (name, listed) in enumerate(taxonomy.items()):
        for word in words(listed) if isinstance(listed, str) else listed:
            if words(word) != [word.lower()]:
                raise ValueError(f"{word!r}, of the category {name!r}, is not one word.")
            for form in _forms(word.lower()):
                bits[form] |= 1 << index
    return dict(bits)


def tag(captions: Iterable[Any], taxonomy: Taxonomy = TAXONOMY) -> pd.DataFrame:
    """True or False for each caption and category: whether it holds one of the category's words, or a regular form.

    A `Caption` is tagged by its base and its reasoning. A missing caption has no tag.
    """
    if isinstance(captions, str):
        raise TypeError("captions must be a list, not one string.")
    bits, texts = _bits(taxonomy), (getattr(one, "prompt", one) for one in captions)
    known = frozenset(bits)
    found = (known.intersection(words(text)) if isinstance(text, str) else () for text in texts)
    masks = np.fromiter((reduce(or_, map(bits.__getitem__, some), 0) for some in found), np.int32)
    return pd.DataFrame({name: (masks >> index & 1).astype(bool) for index, name in enumerate(taxonomy)})
