"""What the paper profile will download, store and compute, told without the network."""

from typing import Any

import pandas as pd

from physnb.datasets.download import DOWNLOADS
from physnb.integrators import CALLS
from physnb.project import sources
from physnb.published import PUBLISHED

_COPIES = 3  # of the activations: the cache of features, the checkout, and DVC's cache
_RATES = {True: 400e12, False: 40e12}  # operations a second assumed of an H100: generators in bf16, encoders in fp32
_TEXT_ROW = 4096 * 4  # bytes of one token of an embedded prompt


def heatmap_passes(steps: int, integrator: str, **_: Any) -> int:
    """For one clip in notebook 02: the whole path, and half of it with random weights."""
    calls = CALLS[integrator]
    return (calls * steps + 1) + (calls * steps // 2 + 1)


def fidelity_passes(steps: int, published_steps: int, step_counts: list[int], **_: Any) -> int:
    """For one clip in notebook 01, at most: its implicit solves stop when they converge."""
    shown = 8 * steps + 2 * published_steps + 2 * max(step_counts)
    return shown + sum(37 * count + 31 * round(0.8 * count) + 4 for count in step_counts)


def intervention_passes(blocks: int, steps: int, integrator: str, alphas: list[float], **_: Any) -> int:
    """For one clip in notebook 03, whose judge is fitted on what notebook 02 left in the cache."""
    path, score = CALLS[integrator] * steps, steps // 2 + 1
    return 2 * path + (2 + blocks * len(alphas)) * (path + score) + blocks * score


def step_passes(step_counts: list[int], coarse: int, call_counts: list[int], **_: Any) -> tuple[int, int, int]:
    """In notebook 05: the passes and paths of each probed clip, and the passes of each whose whole path is measured."""
    few = [n for n in step_counts if n <= coarse]
    heun = {*few, *(n // 2 for n in step_counts if n % 4 == 0)}
    halves = [n // 2 for n in 2 * step_counts + few] + list(heun)
    return sum(halves) + len(halves), len(halves), 12 * max(step_counts) + 3 * len(CALLS) * sum(call_counts)


def on_a_gpu(name: str, generator: bool) -> tuple[float, float]:
    """Estimated hours of one pass, and peak GB: weights, a batch, and 4 for CUDA and the VAE or 1 for CUDA alone."""
    import torch

    from physnb.batches import WORKING_BYTES, fitting

    model = PUBLISHED[name]
    hidden = model.tokens * model.width
    operations = 2 * model.parameters * model.tokens + 4 * model.blocks * model.tokens * hidden
    held = model.parameters * (2 if generator else 4) + fitting(hidden, torch.device("cuda")) * hidden * WORKING_BYTES
    return operations / _RATES[generator] / 3600, held / 1e9 + (4 if generator else 1)


def stages(profile: dict[str, Any]) -> pd.DataFrame:
    rows: list[list[Any]] = []
    fidelity = profile["01_inversion_fidelity"]
    corrupted, regressed = profile["03_interventions"], profile["08_physical_parameters"]
    stepped, controlled = profile["05_steps_and_heun"], profile["09_controls"]
    for name in profile["backbones"]:
        model, generator, first = PUBLISHED[name], name in profile["generators"], len(rows)
        passes, levels = (heatmap_passes(**profile["02_probe_heatmaps"]), 12) if generator else (2, 2)
        cell = model.blocks * model.width * 4  # bytes of one clip at one level
        for dataset in profile["datasets"]:
            clips = DOWNLOADS[dataset].clips
            stored = _COPIES * clips * levels * cell / 1e9
            rows.append([f"activations@{profile['name']}-{name}-{dataset}", clips, clips * passes, stored])
        if generator:
            count = fidelity["count"]
            rows.append([f"fidelity@{profile['name']}-{name}", count, count * fidelity_passes(**fidelity), 0])
            count, passes = 2 * corrupted["count"], intervention_passes(model.blocks, **corrupted)
            stored = count * (3 * model.frames * 256**2 + (len(corrupted["alphas"]) + 1) * model.blocks * cell) / 1e9
            rows.append([f"interventions@{profile['name']}-{name}", count, count * passes, stored])
        if name in profile["stepped"]:
            clips, (each, paths, whole) = DOWNLOADS[stepped["dataset"]].clips, step_passes(**stepped)
            rows.append(
                [
                    f"steps@{profile['name']}-{name}",
                    clips,
                    clips * each + stepped["count"] * whole,
                    clips * paths * cell / 1e9,
                ]
            )
        if name in profile["prompted"]:
            worded = profile["06_physis_lang_captions"]
            videos, score = 6 * len(worded["prompts"]), worded["steps"] // 2 + 1
            passes = videos * (2 * worded["steps"] + score) + DOWNLOADS[worded["dataset"]].clips * score
            rows.append([f"language@{profile['name']}-{name}", videos, passes, 0])
        if name in profile["controlled"]:
            clips, score = DOWNLOADS[controlled["dataset"]].clips, controlled["steps"] // 2 + 1
            passes = 2 * score + 6 if generator else 2  # shuffled; half the clips relit twice; noised forward
            rows.append([f"controls@{profile['name']}-{name}", clips, clips * passes, clips * 4 * cell / 1e9])
        clips, arms = DOWNLOADS[regressed["dataset"]].clips, 4 if generator else 2
        passes = arms * (regressed["steps"] // 2 + 1 if generator else 1)
        stored = clips * (arms * cell + 2 * model.text_tokens * _TEXT_ROW) / 1e9
        rows.append([f"parameters@{profile['name']}-{name}-{regressed['dataset']}", clips, clips * passes, stored])
        hours, peak = on_a_gpu(name, generator)
        rows[first:] = [[*row, row[2] * hours, peak] for row in rows[first:]]
    columns = ["stage", "clips", "transformer passes", "disk GB", "H100 hours", "GPU GB"]
    return pd.DataFrame(rows, columns=columns).set_index("stage")


def downloads(profile: dict[str, Any], copies: dict[str, str | None]) -> pd.DataFrame:
    sizes: dict[str, float | None] = {name: PUBLISHED[name].gigabytes for name in profile["backbones"]}
    sizes |= {name: DOWNLOADS[name].gigabytes for name in profile["downloads"] if not copies.get(name)}
    return pd.Series(sizes, dtype=float).rename_axis("download").to_frame("GB")


def cost() -> None:
    params = sources.params()
    fetched, work = downloads(params["paper"], params["copies"]), stages(params["paper"])
    unknown = "".join(f", plus {name}" for name in fetched.index[fetched.GB.isna()])
    print(fetched.to_string(na_rep="not known"), work.round(1).to_string(), sep="\n\n", end="\n\n")
    print(f"The paper profile from nothing, estimated: {work['transformer passes'].sum():,} transformer passes,")
    print(f"{fetched.GB.sum():.0f} GB of downloads{unknown}, and {work['disk GB'].sum():.0f} GB of stored results.")
    print(f"That is about {work['H100 hours'].sum():,.0f} H100 hours. No GPU figure is measured: see docs/devices.md.")
    print("An archive takes twice its size while it is unpacked.")
