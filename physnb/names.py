"""The table of names, and the two loaders that read it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from physnb.clips import Clips
from physnb.files import PathLike
from physnb.manifest import VIDEO_SUFFIXES, read_folder, read_manifest, read_one

if TYPE_CHECKING:
    import torch

    from physnb.backbones.base import Generator

BACKBONES = {
    "mini-wan": str(Path(__file__).parent / "weights" / "mini-wan"),
    "wan-1.3b": "Wan-AI/Wan2.1-T2V-1.3B-Diffusers",
}
SIMULATED = ("voe", "parabolas")


def load_backbone(
    name: PathLike,
    *,
    transformer: PathLike | torch.nn.Module | None = None,
    lora: PathLike | None = None,
    device: str | torch.device | None = None,
    dtype: torch.dtype | None = None,
    frames: int | None = None,
    size: int | None = None,
    random_weights: int | None = None,
) -> Generator:
    """Load a video diffusion model by name, hub id or diffusers pipeline folder.

    Args:
        transformer: a transformer, or its folder, to use in place of the pipeline's.
        lora: a safetensors file or folder, as the pipeline's `load_lora_weights` takes.
        device: by default CUDA if there is one, else the CPU.
        dtype: of the transformer; by default bf16 on CUDA and fp32 elsewhere. The VAE always runs in fp32.
        frames, size: the clip shape that the model sees, in place of its default.
        random_weights: a seed. The transformer is initialised afresh and left untrained, as a control.
    """
    from physnb.backbones.checkpoint import Checkpoint
    from physnb.backbones.wan import Wan

    adapters = {"WanPipeline": Wan}
    checkpoint = Checkpoint.find(BACKBONES.get(str(name), str(name)), known=list(BACKBONES))
    if (pipeline := checkpoint.index.get("_class_name")) not in adapters:
        raise ValueError(f"{name} is a {pipeline}; the supported pipelines are: {', '.join(adapters)}.")
    return adapters[pipeline](checkpoint, transformer, lora, device, dtype, frames, size, random_weights)


def load_clips(name: PathLike, *, root: PathLike | None = None, **options: Any) -> Clips:
    """Load a dataset by name, a folder of videos, one video or a CSV manifest.

    Args:
        root: the folder that holds a named dataset. Without it, a simulated one is simulated afresh.
        options: for a simulated dataset, `scenes=` (how many a category) and `seed=`.
    """
    if isinstance(name, str) and name in SIMULATED:
        from physnb.mini import datasets

        return datasets.load(name, root, **options)
    path = Path(name).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{str(name)!r} is not a file, a folder or a dataset ({', '.join(SIMULATED)}).")
    if root is not None or options:
        raise ValueError(f"root=, scenes= and seed= go with a dataset's name ({', '.join(SIMULATED)}), not a path.")
    if path.is_dir():
        return read_folder(path)
    return read_one(path) if path.suffix.lower() in VIDEO_SUFFIXES else read_manifest(path)
