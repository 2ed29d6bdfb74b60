"""Activations as a labelled array, and as a Zarr folder."""

import json
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from physnb.clips import Clips
from physnb.disk import scratch_folder, writing
from physnb.files import PathLike, check_format, replacing_folder

FORMAT = 1
DIMS = ("clip", "t", "block", "channel")
SLAB_BYTES = 2**28


def _coordinate(name: str, column: pd.Series) -> np.ndarray:
    """Booleans, numbers or strings. What is not known is NaN or the empty string."""
    column = column.infer_objects()
    if pd.api.types.is_numeric_dtype(column) and not column.hasnans:
        return column.to_numpy()
    if pd.api.types.is_numeric_dtype(column) or (name == "plausible" and column.dropna().isin([0, 1]).all()):
        return np.array([np.nan if pd.isna(value) else value for value in column], float)
    return np.array(["" if pd.isna(value) else str(value) for value in column], object)


def clip_coordinates(clips: Clips) -> dict[str, Any]:
    columns = [name for name in clips.table if name not in (*DIMS, "sigma", "activations")]
    return {name: ("clip", _coordinate(name, clips.table[name])) for name in columns} | {"clip": np.arange(len(clips))}


def labelled(
    values: np.ndarray, clips: Clips, t: Sequence[float], sigma: Sequence[float], settings: dict[str, Any]
) -> xr.DataArray:
    """[clip, t, block, channel], with the columns of the clips' table as coordinates on `clip`."""
    coords = clip_coordinates(clips) | {"t": list(t), "sigma": ("t", list(sigma)), "block": range(values.shape[2])}
    return xr.DataArray(values, coords, DIMS, "activations", {"settings": json.loads(json.dumps(settings))})


def with_all_axes(acts: xr.DataArray) -> xr.DataArray:
    """Give back any axis that `sel` has dropped, and put the axes in their order."""
    if not isinstance(acts, xr.DataArray) or not {"t", "block", "sigma"} <= set(acts.coords):
        raise TypeError("Expected activations, as `activations` or `open_activations` returns them.")
    for axis in ("t", "block"):
        if axis not in acts.dims:
            acts = acts.expand_dims(axis)
    return acts.assign_coords(sigma=("t", np.ravel(acts["sigma"]))).transpose(*DIMS)


def of_encoder(acts: xr.DataArray) -> bool:
    """Whether these come from one look at the clean clip, and not from a path of several levels."""
    return "steps" not in acts.attrs.get("settings", {})


def _store(folder: Path, read_only: bool = False) -> Any:
    """Given a bare path, Zarr reads it as a URL, and writes elsewhere if it holds a # or a ?."""
    from zarr.storage import LocalStore

    return LocalStore(folder, read_only=read_only)


def _open(path: Path) -> xr.Dataset | None:
    """The folder's content, if it is what `save_activations` writes and nothing more."""
    if not (path / "activations" / "zarr.json").is_file():
        return None
    dataset = xr.open_zarr(_store(path, read_only=True), chunks=None, consolidated=False)
    return dataset if "physnb_format" in dataset.attrs and list(dataset) == ["activations"] else None


def slabs(acts: xr.DataArray) -> list[range]:
    """Runs of clips that are small enough to hold in memory."""
    count = acts.sizes["clip"]
    size = int(np.clip(SLAB_BYTES * count // max(acts.nbytes, 1), 1, 4096))
    return [range(start, min(start + size, count)) for start in range(0, count, size)] or [range(0)]


def _write(part: xr.DataArray, folder: Path, index: int) -> None:
    """A chunk is one level and block of one part, so a probe reads only what it needs. Floats hardly compress."""
    dataset = part.drop_encoding().to_dataset(name="activations").assign_attrs(physnb_format=FORMAT)
    layout = {"chunks": (max(len(part), 1), 1, 1, part.sizes["channel"]), "compressors": None}
    how: Any = {"append_dim": "clip"} if index else {"encoding": {"activations": layout}}
    dataset.to_zarr(_store(folder), zarr_format=3, consolidated=False, **how)


def assembled(layout: xr.DataArray, values: Callable[[range], np.ndarray]) -> xr.DataArray:
    """`layout` with the `values` of each slab. A large result lies in a scratch folder for as long as it is in use."""
    if layout.nbytes <= SLAB_BYTES:
        return layout.copy(data=values(range(len(layout))))
    folder, removal = scratch_folder()
    remove = weakref.finalize(store := _store(folder, read_only=True), removal)
    try:
        parts = (layout.isel(clip=slice(r.start, r.stop)).copy(data=values(r)) for r in slabs(layout))
        for index, part in enumerate(parts):
            with writing():
                _write(part, folder / "a", index)
    except BaseException:
        remove()
        raise
    return xr.open_zarr(store, "a", chunks=None, consolidated=False)["activations"]


def save_activations(acts: xr.DataArray, path: PathLike) -> None:
    """Write a Zarr folder. Once whole it replaces earlier activations at `path`, and never anything else."""
    path, acts = Path(path).expanduser().absolute(), with_all_axes(acts)
    if path.exists() and _open(path) is None:
        raise FileExistsError(f"{path} exists and holds something other than activations; choose a new name.")
    with replacing_folder(path) as scratch:
        for index, rows in enumerate(slabs(acts)):
            _write(acts.isel(clip=slice(rows.start, rows.stop)), scratch, index)


def open_activations(path: PathLike) -> xr.DataArray:
    """Open what `save_activations` wrote. Values are read when used, and no model is needed."""
    path = Path(path).expanduser().absolute()
    if (dataset := _open(path)) is None:
        raise FileNotFoundError(f"{path} does not hold activations.")
    check_format(path, dataset.attrs["physnb_format"], FORMAT)
    return dataset["activations"]
