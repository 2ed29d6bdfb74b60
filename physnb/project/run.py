"""A notebook's way to the datasets, activations, tables and figures of the checkout."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import physnb
from physnb.cache import METHOD
from physnb.datasets.download import DOWNLOADS
from physnb.files import digest
from physnb.names import BACKBONES, SIMULATED, is_generator
from physnb.project import sources
from physnb.protocols import named

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


def _folder_name(given: str, names: Any) -> str:
    """A path or hub id gets a suffix, since two of them can end alike."""
    if not given or given in names:
        return given
    source = Path(given).expanduser()
    return f"{source.name}-{digest(str(source.resolve()) if source.exists() else given)[:6]}"


def shown_name(dataset: str) -> str:
    """InfLevel's authors rule out probes trained on it, and a figure travels without the docs that say so."""
    return "inflevel (probes, not InfLevel scores)" if dataset == "inflevel" else dataset


@dataclass(frozen=True)
class Run:
    """One notebook's results, for a profile and perhaps a backbone and a dataset. Only with `save` is anything kept."""

    profile: str
    backbone: str = ""
    save: bool = False
    dataset: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.save, bool):  # papermill's -p passes "false" as a string, which is true
            raise TypeError(f"save must be True or False, not {self.save!r}.")

    @classmethod
    def of(cls, notebook: str, profile: str, backbone: str, save: bool, dataset: str) -> Run:
        """For a notebook to which a profile gives one dataset. Any other gets its own folders, and replaces nothing."""
        usual = sources.params().get(profile, {}).get(notebook, {}).get("dataset")
        return cls(profile, backbone, save, "" if dataset == usual else dataset)

    @property
    def label(self) -> str:
        """For a figure's title."""
        dataset = shown_name(Path(self.dataset).name)
        return ", ".join(filter(None, (Path(self.backbone).name, dataset, f"{self.profile} profile")))

    def path(self, folder: str, name: str) -> Path:
        within = _folder_name(self.backbone, BACKBONES), _folder_name(self.dataset, [*SIMULATED, *DOWNLOADS])
        return Path(sources.ROOT, folder, self.profile, *within, name)

    def clips(self, dataset: str, scenes: int | None = None) -> physnb.Clips:
        """`load_clips`, from the checkout's copy if there is one, and checked. `scenes` simulates a smaller set."""
        if scenes is not None:
            return physnb.load_clips(dataset, scenes=scenes)
        held = sources.ROOT / "data" / "datasets" / dataset
        root = held if dataset in SIMULATED and held.is_dir() else None
        if dataset in DOWNLOADS and not (root := sources.folder(dataset)).exists():
            advice = "Run `make fetch` under the paper profile, or name your copy under `copies` in params.yaml."
            raise FileNotFoundError(f"{dataset} is not in {root}. {advice}")
        clips = physnb.load_clips(dataset, root=root)
        clips.check()
        return clips

    def model(self, **options: Any) -> Any:
        """`load_backbone`, at the revision that was fetched and with the `workers` of params.yaml."""
        given: Any = {"revision": sources.revision(self.backbone), "workers": sources.params().get("workers")}
        model = physnb.load_backbone(self.backbone, **given | options)
        if self.profile == "paper" and model.device.type == "cpu":
            print(f"torch finds no usable GPU, so {self.backbone} runs on the CPU. See docs/paper.md.", file=sys.stderr)
        return model

    def generator(self, **options: Any) -> Any:
        """`model`, for a notebook that runs the sampler."""
        if not is_generator(self.backbone, sources.revision(self.backbone)):
            raise ValueError(f"{self.backbone} is an encoder, and has no sampler to run. Choose a generator.")
        return self.model(**options)

    def activations(
        self,
        arm: str,
        clips: physnb.Clips,
        protocol: str = "ours",
        frames: int | None = None,
        vae_latents: bool = False,
        random_weights: int | None = None,
        **options: Any,
    ) -> xr.DataArray:
        """`physnb.activations(self.model(), clips, **options)`, or DVC's copy if it was asked for alike.

        That is told without loading or downloading the model, and whatever the device.
        """
        path, how = self.path("data/activations", f"{arm}.zarr"), named(protocol)
        asked = [how.frames, how.timestep, frames, vae_latents, random_weights, options]
        request = digest([METHOD, sources.weights(self.backbone), clips.digest(), asked])
        if path.exists() and (held := physnb.open_activations(path)).attrs.get("request") == request:
            return held
        model = self.model(frames=frames, random_weights=random_weights)
        if how.frames and not frames and hasattr(model, "vae") and "frames" not in model.checkpoint.extras:
            model.frames = how.frames
        acts = physnb.activations(model.vae_latents if vae_latents else model, clips, timestep=how.timestep, **options)
        acts = acts.assign_attrs(request=request, revision=model.checkpoint.revision or "")
        if self.save:
            physnb.save_activations(acts, path)
        return physnb.open_activations(path) if self.save else acts

    def digest(self) -> str:
        """What a function that uses this run depends on: the backbone's weights."""
        return self.backbone and sources.weights(self.backbone)

    def sweep(
        self,
        name: str,
        function: Callable[[], Mapping[str, pd.DataFrame]],
        rerun: bool | None = None,
        folder: str = "data/sweeps",
    ) -> dict[str, pd.DataFrame]:
        """The named tables of `function()`, read from the checkout if the same code, weights and settings made them.

        `rerun` True always runs it, and False never does.
        """
        from physnb.project.sweeps import kept

        return kept(function, self.path(folder, name), rerun, self.save)

    def settings(self, acts: xr.DataArray, clips: physnb.Clips, **more: Any) -> None:
        """Keep what the tables beside it were made from."""
        if self.save:
            made = {"revision": acts.attrs["revision"], **acts.attrs["settings"], "clips": clips.digest(), **more}
            sources.write_json(self.path("data/results", "settings.json"), made)

    def table(self, name: str, table: pd.DataFrame, folder: str = "data/results") -> pd.DataFrame:
        """Keep a result table as CSV, and hand it back."""
        if self.save:
            physnb.write_table(self.path(folder, f"{name}.csv"), table.round(4))
        return table

    def figure(self, name: str, figure: Figure) -> Figure:
        """Keep a figure as PNG and as PDF, and hand it back."""
        from physnb.plot.style import save

        if self.save:
            save(figure, self.path("figures", name))
        return figure
