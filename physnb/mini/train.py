"""Train `mini-wan`: its VAE, then its transformer and text encoder together. The frozen `train` stage runs this."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from accelerate import PartialState
from diffusers import UniPCMultistepScheduler, WanPipeline
from safetensors.torch import load_file, save_file
from torch import Tensor

from physnb.files import digest, replacing
from physnb.mini import wan_transformer, wan_vae
from physnb.mini.captions import describe
from physnb.mini.draw import draw
from physnb.mini.loop import Budget, train
from physnb.mini.scenes import RARE_SHARE, balanced_material, random_shot, stream
from physnb.mini.text import TEXT_LENGTH, build_tokenizer
from physnb.mini.world import FRAMES

VAE = Budget(steps=5000, batch=16, lr=4e-3, clips=6000)
TRANSFORMER = Budget(steps=9000, batch=48, lr=3e-3, clips=32000)
SIZE = 32


def examples(purpose: str, indices: Any, balanced: bool = False) -> tuple[Tensor, list[tuple[str, str, str]]]:
    """Plausible clips with their empty, plain and physics captions. `balanced` makes no material rare."""
    videos, captions = [], []
    for index in indices:
        rng = stream(purpose, index)
        shot = random_shot(rng, balanced_material(index) if balanced else None)
        words = describe(shot, rng)
        videos.append(draw(shot, SIZE))
        captions.append(("", words.plain, words.physics))
    return torch.from_numpy(np.stack(videos)), captions


def recipe(vae: Budget = VAE, transformer: Budget = TRANSFORMER) -> dict[str, Any]:
    """The settings that decide the weights. Some scenes' captions and colours stand for the whole world."""
    videos, captions = examples("train", range(32))
    networks = {"vae": wan_vae.build_vae(), "transformer": wan_transformer.build_transformer()}
    return {
        "vae": asdict(vae) | {"kl_weight": wan_vae.KL_WEIGHT},
        "transformer": asdict(transformer) | {"caption_mix": list(wan_transformer.CAPTION_MIX)},
        "parameters": {name: network.num_parameters() for name, network in networks.items()},
        "rare_share": RARE_SHARE,
        "shift": wan_transformer.SHIFT,
        "stock_length_share": wan_transformer.STOCK_SHARE,
        "captions": digest(captions),
        "mean_colour": videos.numpy().mean((0, 1, 2, 3)).round(1).tolist(),
    }


def run_name(settings: dict[str, Any]) -> str:
    """Names the folder of checkpoints, so that other settings or edited code start afresh."""
    code = [file.read_text(encoding="utf-8") for file in sorted(Path(__file__).parent.glob("*.py"))]
    return digest([settings, code])[:12]


def _share(count: int) -> np.ndarray:
    state = PartialState(cpu=True)
    return np.array_split(range(count), state.num_processes)[state.process_index]


def _train_vae(budget: Budget, work: Path) -> tuple[Any, list[list[float]]]:
    """The VAE sees all materials equally often, so that the rare one is the transformer's weakness alone."""
    videos, _ = examples("train-vae", _share(budget.clips), balanced=True)
    held_out, _ = examples("validation-vae", range(32), balanced=True)
    torch.manual_seed(0)
    objective = wan_vae.Reconstruction(wan_vae.build_vae())
    log = train(objective, [videos], budget, work / "vae.safetensors", lambda: objective(held_out).item())
    return objective, log


@torch.no_grad()
def _encoded(purpose: str, indices: Any, autoencoder: Any, tokenizer: Any) -> dict[str, Tensor]:
    latents, ids = [], []
    for start in range(0, len(indices), 16):
        videos, captions = examples(purpose, indices[start : start + 16])
        latents.append(autoencoder.posterior(videos.permute(0, 4, 1, 2, 3) / 127.5 - 1).mode())
        texts = [text for kinds in captions for text in kinds]
        tokens = tokenizer(texts, truncation=True, padding="max_length", max_length=TEXT_LENGTH, return_tensors="pt")
        ids.append(tokens.input_ids.unflatten(0, (-1, 3)))
    return {"latents": torch.cat(latents).contiguous(), "captions": torch.cat(ids)}


def _train_pipeline(autoencoder: Any, budget: Budget, work: Path) -> tuple[Any, list[list[float]]]:
    tokenizer = build_tokenizer(kinds[2] for kinds in examples("train", range(min(budget.clips, 1000)))[1])
    share = _share(budget.clips)
    stored = work / f"latents-{share[0]}-{share[-1]}.safetensors"
    if not stored.exists():
        with replacing(stored) as scratch:
            save_file(_encoded("train", share, autoencoder, tokenizer), scratch)
    data, held_out = load_file(stored), _encoded("validation", range(min(budget.clips, 192)), autoencoder, tokenizer)

    std, mean = torch.std_mean(held_out["latents"], dim=(0, 2, 3, 4), keepdim=True)
    std = std.clamp(min=0.5 * float(std.mean()))  # a channel that the VAE hardly uses is not blown up into noise
    autoencoder.vae.register_to_config(latents_mean=mean.flatten().tolist(), latents_std=std.flatten().tolist())
    columns, check = ([(part["latents"] - mean) / std, part["captions"]] for part in (data, held_out))

    torch.manual_seed(0)
    transformer, text_encoder = wan_transformer.build_transformer(), wan_transformer.build_text_encoder(len(tokenizer))
    objective = wan_transformer.FlowMatching(transformer, text_encoder)
    log = train(objective, columns, budget, work / "transformer.safetensors", lambda: objective(*check).item())
    scheduler: Any = UniPCMultistepScheduler(
        prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=wan_transformer.SHIFT
    )
    return WanPipeline(tokenizer, text_encoder, autoencoder.vae, scheduler, transformer), log


def train_mini_wan(
    folder: Path, table: Path, checkpoints: Path, vae: Budget = VAE, transformer: Budget = TRANSFORMER
) -> None:
    """Write a stock pipeline folder, in half precision, and the loss curves. Only the same run resumes."""
    settings = recipe(vae, transformer)
    work = checkpoints / run_name(settings)
    autoencoder, vae_log = _train_vae(vae, work)
    pipeline, transformer_log = _train_pipeline(autoencoder, transformer, work)
    if not PartialState(cpu=True).is_main_process:
        return
    for network in (pipeline.vae, pipeline.transformer, pipeline.text_encoder):
        for weight in network.parameters():
            weight.data = weight.data.half().contiguous()
    pipeline.save_pretrained(folder)
    extras = {"frames": FRAMES, "size": SIZE, "text_length": TEXT_LENGTH, "prompt": "", "recipe": settings}
    (folder / "physnb.json").write_text(json.dumps(extras, indent=2) + "\n")
    rows = [[part, *row] for part, log in (("vae", vae_log), ("transformer", transformer_log)) for row in log]
    curves = pd.DataFrame(rows, columns=["network", "step", "seconds", "loss", "validation_loss"])
    table.parent.mkdir(parents=True, exist_ok=True)
    curves.astype({"step": int, "seconds": int}).round(6).to_csv(table, index=False)


if __name__ == "__main__":
    train_mini_wan(Path("physnb/weights/mini-wan"), Path("data/training/mini-wan.csv"), Path("data/checkpoints"))
