"""Train a small model: a generator's VAE, then its transformer and text encoder together; or the encoder."""

import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from physnb.files import digest, replacing
from physnb.mini.examples import SIZE, batches, examples
from physnb.mini.loop import Budget, Log, process, train
from physnb.mini.models import videomae
from physnb.mini.models.base import CAPTION_MIX, KL_WEIGHT, Autoencoding, Denoising, as_pixels
from physnb.mini.models.cogvideox import CogVideoXDenoising
from physnb.mini.models.ltx import LTXDenoising
from physnb.mini.models.text import TEXT_LENGTH, build_tokenizer
from physnb.mini.models.wan import WanDenoising
from physnb.mini.scenes import RARE_SHARE
from physnb.mini.world import FRAMES

VAE = Budget(steps=5000, batch=16, lr=4e-3, clips=6000)
TRANSFORMER = Budget(steps=9000, batch=48, lr=3e-3, clips=32000)
GENERATORS: dict[str, type[Denoising]] = {
    "mini-wan": WanDenoising,
    "mini-cogvideox": CogVideoXDenoising,
    "mini-ltx": LTXDenoising,
}
ENCODER = "mini-videomae"
# The same arithmetic for all: CogVideoX runs its text through every block, so each of its steps is 1.76 of Wan's.
BUDGETS = dict.fromkeys([*GENERATORS, ENCODER], TRANSFORMER) | {"mini-cogvideox": replace(TRANSFORMER, steps=5100)}


def recipe(name: str, vae: Budget = VAE, transformer: Budget | None = None) -> dict[str, Any]:
    """The settings that decide the weights. Some scenes' captions and colours stand for the whole world."""
    transformer, (videos, captions) = transformer or BUDGETS[name], examples("train", range(32))
    colour = videos.numpy().mean((0, 1, 2, 3)).round(1).tolist()
    world = {"rare_share": RARE_SHARE, "captions": digest(captions), "mean_colour": colour}
    if name == ENCODER:
        parameters = {"transformer": videomae.MaskedPrediction().network.num_parameters()}
        masking = {"hidden_share": videomae.HIDDEN_TUBES / videomae.TUBES}
        return {"transformer": asdict(transformer) | masking, "parameters": parameters} | world
    family = GENERATORS[name]
    networks = {"vae": family.autoencoding().vae, "transformer": family(vocabulary=2).transformer}
    return {
        "vae": asdict(vae) | {"kl_weight": KL_WEIGHT},
        "transformer": asdict(transformer) | {"caption_mix": list(CAPTION_MIX)},
        "parameters": {part: network.num_parameters() for part, network in networks.items()},
        **family.recipe,
        **world,
    }


def run_name(name: str, settings: dict[str, Any]) -> str:
    """Names the folder of checkpoints, so that other settings or edited code start afresh."""
    code = [file.read_text(encoding="utf-8") for file in sorted(Path(__file__).parent.rglob("*.py"))]
    return f"{name}-{digest([settings, code])[:12]}"


def _share(count: int) -> range:
    state = process()
    return range(*(count * (state.process_index + end) // state.num_processes for end in (0, 1)))


def _videos(purpose: str, indices: range, balanced: bool = False) -> Tensor:
    return torch.cat([videos for videos, _ in batches(purpose, indices, process().device, balanced)])


def _in_half_precision(*networks: nn.Module) -> None:
    for weight in (weight for network in networks for weight in network.cpu().parameters()):
        weight.data = weight.data.half().contiguous()


def _train_vae(family: type[Denoising], budget: Budget, work: Path) -> tuple[Autoencoding, Log]:
    """The VAE sees all materials equally often, so that the rare one is the transformer's weakness alone."""
    videos = _videos("train-vae", _share(budget.clips), balanced=True)
    held_out = _videos("validation-vae", range(32), balanced=True)
    torch.manual_seed(0)
    objective = family.autoencoding()
    return objective, train(objective, [videos], budget, work / "vae.safetensors", lambda: objective(held_out).item())


@torch.no_grad()
def _encoded(purpose: str, indices: range, autoencoder: Autoencoding, tokenizer: Any) -> dict[str, Tensor]:
    latents, ids = [], []
    for videos, captions in batches(purpose, indices, process().device):
        latents.append(autoencoder.posterior(as_pixels(videos)).mode())
        texts = [text for kinds in captions for text in kinds]
        tokens = tokenizer(texts, truncation=True, padding="max_length", max_length=TEXT_LENGTH, return_tensors="pt")
        ids.append(tokens.input_ids.unflatten(0, (-1, 3)).to(videos.device))
    return {"latents": torch.cat(latents).contiguous(), "captions": torch.cat(ids)}


def _train_generator(
    family: type[Denoising], vae: Budget, budget: Budget, work: Path
) -> tuple[list[Any], dict[str, Any], dict[str, Log]]:
    autoencoder, vae_log = _train_vae(family, vae, work)
    tokenizer = build_tokenizer(kinds[2] for kinds in examples("train", range(min(budget.clips, 1000)))[1])
    share = _share(budget.clips)
    stored = work / f"latents-{share[0]}-{share[-1]}.safetensors"
    if not stored.exists():
        with replacing(stored) as scratch:
            save_file(_encoded("train", share, autoencoder, tokenizer), scratch)
    data = {column: values.to(process().device) for column, values in load_file(stored).items()}
    held_out = _encoded("validation", range(min(budget.clips, 192)), autoencoder, tokenizer)
    mean, std = autoencoder.normalise(held_out["latents"])
    columns, check = ([(part["latents"] - mean) / std, part["captions"]] for part in (data, held_out))

    torch.manual_seed(0)
    objective = family(len(tokenizer))
    log = train(objective, columns, budget, work / "transformer.safetensors", lambda: objective(*check).item())
    _in_half_precision(autoencoder, objective)
    parts = {name: getattr(objective, name) for name in ("text_encoder", "transformer", "scheduler")}
    pipeline = family.pipeline_class(tokenizer=tokenizer, vae=autoencoder.vae, **parts)
    extras = {"frames": FRAMES, "size": SIZE, "text_length": family.text_length, "prompt": ""}
    return [pipeline], extras, {"vae": vae_log, "transformer": log}


def _train_encoder(budget: Budget, work: Path) -> tuple[list[Any], dict[str, Any], dict[str, Log]]:
    """On the generators' clips. The decoder is needed only for training, so it is not kept."""
    videos, held_out = _videos("train", _share(budget.clips)), _videos("validation", range(min(budget.clips, 192)))
    torch.manual_seed(0)
    objective = videomae.MaskedPrediction()
    log = train(objective, [videos], budget, work / "transformer.safetensors", lambda: objective(held_out).item())
    _in_half_precision(objective)
    return [objective.network.videomae, videomae.build_processor()], {}, {"transformer": log}


def train_mini(
    name: str, folder: Path, table: Path, checkpoints: Path, vae: Budget = VAE, transformer: Budget | None = None
) -> None:
    """Write a stock folder, in half precision, and the loss curves. Only the same run resumes."""
    transformer = transformer or BUDGETS[name]
    settings = recipe(name, vae, transformer)
    work = checkpoints / run_name(name, settings)
    if name == ENCODER:
        parts, extras, logs = _train_encoder(transformer, work)
    else:
        parts, extras, logs = _train_generator(GENERATORS[name], vae, transformer, work)
    if not process().is_main_process:
        return
    for part in parts:
        part.save_pretrained(folder)
    if name != ENCODER:  # a stock pipeline would load its text encoder as stored, and its transformer in fp32
        text_config = parts[0].text_encoder.config
        text_config.dtype = torch.float32
        text_config.save_pretrained(folder / "text_encoder")
    (folder / "physnb.json").write_text(json.dumps(extras | {"recipe": settings}, indent=2) + "\n")
    rows = [[network, *row] for network, log in logs.items() for row in log]
    curves = pd.DataFrame(rows, columns=["network", "step", "seconds", "loss", "validation_loss"])
    table.parent.mkdir(parents=True, exist_ok=True)
    curves.astype({"step": int, "seconds": int}).round(6).to_csv(table, index=False)


if __name__ == "__main__":
    model = sys.argv[1]
    train_mini(model, Path("physnb/weights", model), Path("data/training", f"{model}.csv"), Path("data/checkpoints"))
