"""A notebook's way to the datasets, activations, tables and figures of the checkout."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import physnb
from physnb.cache import METHOD
from physnb.disk import remembered_digest
from physnb.files import digest, replacing
from physnb.names import BACKBONES, SIMULATED

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Run:
    """One notebook's results, for one profile and perhaps one backbone. Nothing is written unless `save` is set."""

    profile: str
    backbone: str = ""
    save: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.save, bool):  # papermill's -p passes "false" as a string, which is true
            raise TypeError(f"save must be True or False, not {self.save!r}.")

    @property
    def label(self) -> str:
        """For a figure's title."""
        return ", ".join(filter(None, (Path(self.backbone).name, f"{self.profile} profile")))

    def path(self, folder: str, name: str) -> Path:
        """A folder or hub id gets a suffix, since two of them can end alike."""
        backbone = self.backbone
        if backbone and backbone not in BACKBONES:
            source = Path(backbone).expanduser()
            backbone = f"{source.name}-{digest(str(source.resolve()) if source.exists() else backbone)[:6]}"
        return ROOT / folder / self.profile / backbone / name

    def clips(self, dataset: str, scenes: int | None = None) -> physnb.Clips:
        """`load_clips`, from the copy that DVC holds if there is one. `scenes` simulates a smaller set."""
        if scenes is not None:
            return physnb.load_clips(dataset, scenes=scenes)
        held = ROOT / "data" / "datasets" / dataset
        return physnb.load_clips(dataset, root=held if dataset in SIMULATED and held.is_dir() else None)

    def _request(self, clips: physnb.Clips, *settings: Any) -> str:
        """What was asked for, told without loading or downloading the model, and whatever the device."""
        source = Path(BACKBONES.get(self.backbone, self.backbone)).expanduser()
        files = sorted(file for file in source.rglob("*") if file.suffix in (".json", ".safetensors"))
        weights = [remembered_digest(file) for file in files] or self.backbone
        return digest([METHOD, weights, clips.digests(), clips.table.to_json(), settings])

    def activations(
        self,
        arm: str,
        clips: physnb.Clips,
        vae_latents: bool = False,
        random_weights: int | None = None,
        **options: Any,
    ) -> xr.DataArray:
        """`physnb.activations(load_backbone(backbone), clips, **options)`, or DVC's copy if it was asked for alike."""
        path = self.path("data/activations", f"{arm}.zarr")
        request = self._request(clips, vae_latents, random_weights, options)
        if path.exists() and (held := physnb.open_activations(path)).attrs.get("request") == request:
            return held
        model = physnb.load_backbone(self.backbone, random_weights=random_weights)
        acts = physnb.activations(model.vae_latents if vae_latents else model, clips, **options)
        if self.save:
            physnb.save_activations(acts.assign_attrs(request=request), path)
        return acts

    def table(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Keep a result table as CSV, and hand it back."""
        if self.save:
            with replacing(self.path("data/results", f"{name}.csv")) as scratch:
                table.round(4).to_csv(scratch, index=any(table.index.names))
        return table

    def figure(self, name: str, figure: Figure) -> Figure:
        """Keep a figure as PNG, and hand it back."""
        if self.save:
            with replacing(self.path("figures", f"{name}.png")) as scratch:
                figure.savefig(scratch, format="png", metadata={"Software": None})
        return figure
