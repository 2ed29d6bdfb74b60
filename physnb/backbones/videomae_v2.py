"""VideoMAE V2 checkpoints in the terms of transformers' own VideoMAE, so that their remote code is never run."""

import re
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor
from transformers import VideoMAEConfig

from physnb.backbones.checkpoint import weight_files

_IN_A_BLOCK = {
    "norm1": "layernorm_before",
    "norm2": "layernorm_after",
    "attn.q_bias": "attention.attention.query.bias",
    "attn.v_bias": "attention.attention.value.bias",
    "attn.proj": "attention.output.dense",
    "mlp.fc1": "intermediate.dense",
    "mlp.fc2": "output.dense",
}


def config(index: dict[str, Any]) -> Any:
    """With no final norm: features are read before it."""
    sizes = index["model_config"]
    if odd := [name for name in ("init_values", "cos_attn", "use_learnable_pos_emb", "qk_scale") if sizes.get(name)]:
        raise ValueError(f"This VideoMAE V2 sets {', '.join(odd)}, which the published Giant does not use.")
    return VideoMAEConfig(
        image_size=sizes["img_size"],
        patch_size=sizes["patch_size"],
        num_frames=sizes.get("num_frames", 16),
        tubelet_size=sizes.get("tubelet_size", 2),
        hidden_size=sizes["embed_dim"],
        num_hidden_layers=sizes["depth"],
        num_attention_heads=sizes["num_heads"],
        intermediate_size=round(sizes["embed_dim"] * sizes["mlp_ratio"]),
        layer_norm_eps=sizes.get("layer_norm_eps", 1e-6),
        use_mean_pooling=True,
    )


def weights(folder: Path) -> dict[str, Tensor]:
    """The patch embedding and the blocks, renamed, with each fused qkv split in three. A decoder is left out."""
    renamed = {}
    for stored, weight in (item for file in weight_files(folder) for item in load_file(file).items()):
        name = stored.removeprefix("model.").removeprefix("encoder.")
        if name.startswith("patch_embed.proj."):
            renamed[name.replace("patch_embed.proj", "embeddings.patch_embeddings.projection")] = weight
        elif found := re.fullmatch(r"blocks\.(\d+)\.(.+?)(\.weight|\.bias|)", name):
            layer, part, kind = f"encoder.layer.{found[1]}", found[2], found[3]
            if part == "attn.qkv":
                for role, third in zip(("query", "key", "value"), weight.chunk(3), strict=True):
                    renamed[f"{layer}.attention.attention.{role}{kind}"] = third
            elif part in _IN_A_BLOCK:
                renamed[f"{layer}.{_IN_A_BLOCK[part]}{kind}"] = weight
            else:
                raise ValueError(f"{folder} holds the weight {stored}, which VideoMAE has no place for.")
    return renamed
