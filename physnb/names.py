"""The table of names, and the two loaders that read it."""

from __future__ import annotations

import os
import pkgutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from physnb.clips import Clips
from physnb.cluster import check_workers
from physnb.datasets.download import DOWNLOADS
from physnb.files import PathLike
from physnb.folders import VIDEO_SUFFIXES, read_folder, read_one
from physnb.manifest import read_manifest

if TYPE_CHECKING:
    import torch

    from physnb.backbones.checkpoint import Checkpoint
    from physnb.backbones.pipeline import Adapter

_SHIPPED = Path(__file__).parent / "weights"
BACKBONES = {
    **{name: str(_SHIPPED / name) for name in ("mini-wan", "mini-cogvideox", "mini-ltx", "mini-videomae")},
    "wan-1.3b": "Wan-AI/Wan2.1-T2V-1.3B-Diffusers",
    "wan-14b": "Wan-AI/Wan2.1-T2V-14B-Diffusers",
    "cosmos3-nano": "nvidia/Cosmos3-Nano",
    "cogvideox-2b": "zai-org/CogVideoX-2b",
    "ltx-2b": "Lightricks/LTX-Video",
    "vjepa2-vitl": "facebook/vjepa2-vitl-fpc64-256",
    "vjepa2-vitg": "facebook/vjepa2-vitg-fpc64-256",
    "videomae-large": "MCG-NJU/videomae-large",
    "videomae-giant": "OpenGVLab/VideoMAEv2-giant",
}
_ADAPTERS = {
    "WanPipeline": "wan:Wan",
    "CogVideoXPipeline": "cogvideox:CogVideoX",
    "LTXPipeline": "ltx:LTX",
    "Cosmos3OmniPipeline": "cosmos3:Cosmos3",
    "Cosmos3OmniDiffusersPipeline": "cosmos3:Cosmos3",
    "vjepa2": "encoders:VJepa2",
    "videomae": "encoders:VideoMAE",
    "VideoMAEv2_Base": "encoders:VideoMAEv2",
}
SIMULATED = ("voe", "voe-360", "parabolas")


def _find(name: PathLike, revision: str | None, any_kind: bool = False) -> Checkpoint:
    from physnb.backbones.checkpoint import Checkpoint

    checkpoint = Checkpoint.find(BACKBONES.get(str(name), str(name)), list(BACKBONES), revision)
    if not (any_kind or checkpoint.architecture in _ADAPTERS):
        kinds = f"the supported kinds are: {', '.join(_ADAPTERS)}. For another pipeline, pass your own adapter="
        kinds += "; for a bare transformer, name its pipeline and pass it as transformer="
        raise ValueError(f"{name} is a {checkpoint.architecture}; {kinds}.")
    return checkpoint


def _generates(checkpoint: Checkpoint) -> bool:
    return checkpoint.architecture.endswith("Pipeline")


def _absolute(given: Any) -> Any:
    return Path(given).expanduser().absolute() if isinstance(given, str | os.PathLike) else given


def is_generator(name: PathLike, revision: str | None = None) -> bool:
    """Told without the weights."""
    return _generates(_find(name, revision))


def load_backbone(
    name: PathLike,
    *,
    adapter: type[Adapter] | None = None,
    transformer: PathLike | torch.nn.Module | None = None,
    lora: PathLike | None = None,
    device: str | torch.device | None = None,
    dtype: torch.dtype | None = None,
    frames: int | None = None,
    size: int | None = None,
    random_weights: int | None = None,
    revision: str | None = None,
    compile: bool | None = None,
    workers: int | None = None,
) -> Any:
    """Load a video diffusion model (a `Generator`) or a video `Encoder` by name, hub id or folder.

    Args:
        adapter: your subclass of `physnb.Adapter`, for a pipeline of another architecture.
        transformer: a transformer, its folder or a safetensors file of its weights, in place of the pipeline's.
        lora: a safetensors file or folder, as the pipeline's `load_lora_weights` takes.
        device: by default CUDA if there is one, else the CPU.
        dtype: of the transformer; by default bf16 for a generator on CUDA, else fp32. A VAE always runs in fp32.
        frames, size: the clip shape that the model sees, in place of its default.
        random_weights: a seed. The transformer is initialised afresh and left untrained, as a control.
        revision: of a hub model. A commit that is already downloaded loads without the network.
        compile: whether to run a generator's blocks under `torch.compile`, which needs a C compiler. By default
            only a large model on CUDA does.
        workers: how many Ray workers share the batches of `activations`, `generate`, `invert` and `resumable`. Each
            takes a GPU, or for a model on the CPU a core.
    """
    import torch

    from physnb.backbones.options import Options, chosen
    from physnb.fingerprint import adapter_code

    check_workers(workers)
    code = None if adapter is None else adapter_code(adapter)
    checkpoint, device = _find(name, revision, any_kind=adapter is not None), chosen(device)
    dtype = dtype or (torch.bfloat16 if device.type == "cuda" and _generates(checkpoint) else torch.float32)
    kind = adapter or pkgutil.resolve_name(f"physnb.backbones.{_ADAPTERS[checkpoint.architecture]}")
    transformer, lora = _absolute(transformer), _absolute(lora)
    options = Options(device, dtype, transformer, lora, frames, size, random_weights, compile, code)
    model = kind(checkpoint, options)
    if workers is not None:
        model.workers = workers
        model.loader = partial(kind, checkpoint, replace(options, device=torch.device(device.type)))
    return model


def load_clips(
    name: PathLike, *, root: PathLike | None = None, classes: Sequence[str] | None = None, **options: Any
) -> Clips:
    """Load a dataset by name, a folder of videos, one video or a CSV manifest.

    Args:
        root: the folder that holds a named dataset, which is only read. Without it, a simulated one is simulated.
        classes: the subfolders that hold a folder's plausible and implausible clips, if they are not so named.
        options: for a simulated dataset, `scenes=` (how many a category) and `seed=`.
    """
    if classes is not None and (name in (*SIMULATED, *DOWNLOADS) or Path(name).expanduser().is_file()):
        raise ValueError(f"classes= goes with a folder of videos, and {name} is not one.")
    if isinstance(name, str) and name in SIMULATED:
        from physnb.mini import datasets

        return datasets.load(name, root, **options)
    if options:
        raise ValueError(f"scenes= and seed= go with a simulated dataset's name ({', '.join(SIMULATED)}).")
    if isinstance(name, str) and name in DOWNLOADS:
        if root is None or not Path(root).expanduser().exists():
            where = f"pass root=, the folder that holds {DOWNLOADS[name].url} unpacked"
            raise FileNotFoundError(f"{name} was not found{f' in {root}' if root else ''}: {where}.")
        return pkgutil.resolve_name(f"physnb.datasets.{name}:load")(Path(root).expanduser().absolute())
    path, known = Path(name).expanduser(), ", ".join([*SIMULATED, *DOWNLOADS])
    if not path.exists():
        raise FileNotFoundError(f"{str(name)!r} is not a file, a folder or a dataset ({known}).")
    if root is not None:
        raise ValueError(f"root= goes with a dataset's name ({known}), not a path.")
    if path.is_dir():
        return read_folder(path, classes)
    return read_one(path) if path.suffix.lower() in VIDEO_SUFFIXES else read_manifest(path)
