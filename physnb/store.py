"""Activations as a labelled array, and as a Zarr folder."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from physnb.clips import Clips
from physnb.files import PathLike

FORMAT = 1
DIMS = ("clip", "t", "block", "channel")


def _coordinate(name: str, column: pd.Series) -> np.ndarray:
    """Booleans, numbers or strings. What is not known is NaN or the empty string."""
    column = column.infer_objects()
    if pd.api.types.is_numeric_dtype(column) and not column.hasnans:
        return column.to_numpy()
    if pd.api.types.is_numeric_dtype(column) or (name == "plausible" and column.dropna().isin([0, 1]).all()):
        return np.array([np.nan if pd.isna(value) else value for value in column], float)
    return np.array(["" if pd.isna(value) else str(value) for value in column], object)


def labelled(
    values: np.ndarray, clips: Clips, t: Sequence[float], sigma: Sequence[float], settings: dict[str, Any]
) -> xr.DataArray:
    """[clip, t, block, channel], with the columns of the clips' table as coordinates on `clip`."""
    columns = [name for name in clips.table if name not in (*DIMS, "sigma", "activations")]
    coords: dict[str, Any] = {name: ("clip", _coordinate(name, clips.table[name])) for name in columns}
    coords |= {
        "clip": np.arange(len(clips)),
        "t": list(t),
        "sigma": ("t", list(sigma)),
        "block": range(values.shape[2]),
    }
    return xr.DataArray(values, coords, DIMS, "activations", {"settings": json.loads(json.dumps(settings))})


def with_all_axes(acts: xr.DataArray) -> xr.DataArray:
    """Give back any axis that `sel` has dropped, and put the axes in their order."""
    if not isinstance(acts, xr.DataArray) or not {"t", "block", "sigma"} <= set(acts.coords):
        raise TypeError("Expected activations, as `activations` or `open_activations` returns them.")
    for axis in ("t", "block"):
        if axis not in acts.dims:
            acts = acts.expand_dims(axis)
    return acts.assign_coords(sigma=("t", np.ravel(acts["sigma"]))).transpose(*DIMS)


def _open(path: Path) -> xr.Dataset | None:
    """The folder's content, if it is what `save_activations` writes and nothing more."""
    if not (path / "activations" / "zarr.json").is_file():
        return None
    dataset = xr.open_zarr(path, chunks=None, consolidated=False)
    return dataset if "physnb_format" in dataset.attrs and list(dataset) == ["activations"] else None


def save_activations(acts: xr.DataArray, path: PathLike) -> None:
    """Write a Zarr folder. Once whole it replaces earlier activations at `path`, and never anything else."""
    path = Path(path).expanduser().absolute()
    if path.exists() and _open(path) is None:
        raise FileExistsError(f"{path} exists and holds something other than activations; choose a new name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset = with_all_axes(acts).drop_encoding().to_dataset(name="activations").assign_attrs(physnb_format=FORMAT)
    encoding = {"activations": {"chunks": (min(acts.sizes["clip"], 4096), 1, 1, acts.sizes["channel"])}}
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".", suffix=".tmp") as scratch:
        dataset.to_zarr(Path(scratch) / "new", encoding=encoding, zarr_format=3, consolidated=False)
        if path.exists():
            path.rename(Path(scratch) / "old")
        (Path(scratch) / "new").rename(path)


def open_activations(path: PathLike) -> xr.DataArray:
    """Open what `save_activations` wrote. Values are read when used, and no model is needed."""
    path = Path(path).expanduser().absolute()
    if (dataset := _open(path)) is None:
        raise FileNotFoundError(f"{path} does not hold activations.")
    if (found := dataset.attrs.get("physnb_format")) != FORMAT:
        raise ValueError(f"{path} is in format {found}; this release of physnb reads format {FORMAT}.")
    return dataset["activations"]
