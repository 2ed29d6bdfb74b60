"""How often a model's samples obey the simulated world."""

import numpy as np
import pandas as pd
import torch
from scipy.stats import binomtest

from physnb.backbones.base import Generator
from physnb.flow import generate
from physnb.mini.captions import describe
from physnb.mini.check import check
from physnb.mini.draw import draw
from physnb.mini.scenes import balanced_material, pick, stream, throw
from physnb.mini.world import MATERIALS, SHAPES, Shot

GUIDANCE = 2.0
STEPS = 20


def _outcomes(videos: np.ndarray, materials: list[str]) -> pd.DataFrame:
    """An object that is not kept does not behave, and one that does not move is not kept."""
    report = check(videos)
    kept = report.keeps_objects & report.moves
    shown = [
        objects.get(name) == MATERIALS[name].behaviour for objects, name in zip(report.objects, materials, strict=True)
    ]
    outcomes = {"keeps_objects": kept, "behaves_as_prompted": kept & np.array(shown), "lawful": report.lawful}
    return pd.DataFrame({"material": materials, **outcomes})


def sample_quality(
    model: Generator, count: int = 200, guidance: float = GUIDANCE, purpose: str = "samples"
) -> pd.DataFrame:
    """Sample from plain captions of one thrown object, each material equally often, and check the videos.

    Returns shares with 95% Wilson intervals, by material and over all, for the samples and for two controls: the
    simulator's own clips of those captions, and those clips after the VAE.
    """
    materials, shots, prompts, noise = [balanced_material(index) for index in range(count)], [], [], []
    shape = model.encode(draw(Shot(()), model.size)[None]).shape[1:]
    for index, material in enumerate(materials):
        rng = stream(purpose, index)
        shots.append(Shot((throw(rng, material, pick(rng, SHAPES)),)))
        prompts.append(describe(shots[-1], rng).plain)
        noise.append(rng.standard_normal(shape, np.float32))
    true = np.stack([draw(shot, model.size) for shot in shots])
    latents = generate(model, torch.from_numpy(np.stack(noise)), STEPS, prompt=prompts, guidance=guidance)
    sources = {"samples": model.decode(latents), "simulator": true, "vae": model.decode(model.encode(true))}

    rows = []
    for source, videos in sources.items():
        outcomes = _outcomes(videos, materials)
        both = pd.concat([outcomes.assign(material="all"), outcomes]).melt("material", var_name="measure")
        for (measure, material), passed in both.groupby(["measure", "material"], sort=False).value:
            low, high = binomtest(int(passed.sum()), len(passed)).proportion_ci(method="wilson")
            rows.append([source, measure, material, len(passed), passed.mean(), low, high])
    return pd.DataFrame(rows, columns=["videos", "measure", "material", "count", "share", "low", "high"])
