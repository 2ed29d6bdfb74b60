"""What the checkout needs from elsewhere: fetch it, record which version it is, and find it again offline."""

import json
from pathlib import Path
from typing import Any

import yaml

import physnb
from physnb.datasets.download import DOWNLOADS
from physnb.disk import remembered_digest
from physnb.files import digest, replacing
from physnb.names import BACKBONES

ROOT = Path(__file__).resolve().parents[2]


def params() -> dict[str, Any]:
    if not (ROOT / "params.yaml").is_file():
        advice = "In a clone, run `make lab`, or pip install -e '.[notebooks]'. Only notebook 11 runs without one."
        raise FileNotFoundError(f"This physnb was not installed from a clone with -e, so it has no results. {advice}")
    return yaml.safe_load((ROOT / "params.yaml").read_bytes())


def stages() -> dict[str, Any]:
    return yaml.safe_load((ROOT / "dvc.yaml").read_bytes())["stages"]


def write_json(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def _record(backbone: str) -> Path:
    return ROOT / "data" / "models" / f"{backbone}.json"


def revision(backbone: str) -> str | None:
    """The hub commit that was fetched for a named backbone."""
    recorded = backbone in BACKBONES and _record(backbone).is_file()
    return json.loads(_record(backbone).read_bytes()).get("revision") if recorded else None


def weights(backbone: str) -> str:
    """What tells a backbone's weights from others, without loading or downloading them."""
    source = Path(BACKBONES.get(backbone, backbone)).expanduser()
    files = sorted(file for file in source.rglob("*") if file.suffix in (".json", ".safetensors"))
    return digest([remembered_digest(file) for file in files] or [backbone, revision(backbone)])


def model(backbone: str) -> None:
    """Download a hub model and embed its prompts. A recorded revision is kept; delete its record to move on."""
    if backbone not in BACKBONES:
        raise ValueError(f"params.yaml takes the names {', '.join(BACKBONES)}. For {backbone}, use make batch.")
    if Path(BACKBONES[backbone]).is_dir():
        return write_json(_record(backbone), {"source": "shipped", "files": weights(backbone)})
    import torch

    loaded = physnb.load_backbone(backbone, revision=revision(backbone), device="cpu", dtype=torch.bfloat16)
    record = {"source": loaded.source, "revision": loaded.checkpoint.revision}
    if hasattr(loaded, "embed"):
        record["prompts"] = sorted({loaded.prompt, ""})
        loaded.transformer = loaded.vae = loaded.blocks = None  # room for the text encoder
        loaded.embed(record["prompts"])
    write_json(_record(backbone), record)


def folder(dataset: str) -> Path:
    """Where a published dataset is: the user's own copy if params.yaml names one."""
    copy = params()["copies"].get(dataset)
    return ROOT / Path(copy).expanduser() if copy else ROOT / "data" / "downloads" / dataset


def download(dataset: str) -> None:
    """Download a dataset unless the user has a copy, check its files, and record a fingerprint of clips and labels."""
    published = DOWNLOADS[dataset]
    if not params()["copies"].get(dataset):
        published.into(folder(dataset))
    elif not folder(dataset).exists():
        raise FileNotFoundError(f"{folder(dataset)} does not exist. It is named under `copies` in params.yaml.")
    clips = physnb.load_clips(dataset, root=folder(dataset))
    clips.check()
    record = {"url": published.url, "clips": len(clips), "digest": clips.digest()}
    write_json(ROOT / "data" / "datasets" / dataset / "source.json", record)
