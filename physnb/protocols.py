"""The three ways to run the probing study: ours, the paper's as written, and that of its released code."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Protocol:
    frames: int | None  # for a generator whose folder does not fix them; None is the paper's number for that model
    timestep: str  # as for `activations`
    seeds: int
    test_folds: tuple[int, ...]  # of five
    split_by: str  # the column that a split keeps whole, or `scene` for clips that lack it
    adam_batch: int | None  # None is our standardised logistic regression
    selection: str  # of the block: on the "training" scenes, on the "test" clips, or the "mean" over all


PROTOCOLS = {
    "ours": Protocol(None, "source", 20, (1, 3), "scene", None, "training"),
    "paper": Protocol(None, "source", 5, (1, 3), "official_group", 4, "mean"),
    # The code samples 100 frames, and the VAEs take 97: the nearest count that all three encode whole.
    "released": Protocol(97, "destination", 5, (1,), "official_group", 32, "test"),
}


def named(protocol: str) -> Protocol:
    if protocol not in PROTOCOLS:
        raise ValueError(f"protocol must be one of {', '.join(PROTOCOLS)}, not {protocol!r}.")
    return PROTOCOLS[protocol]
