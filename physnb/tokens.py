"""Where a block looks, and where in a clip a probe finds its evidence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from physnb.attention import attended
from physnb.backbones.base import Generator
from physnb.clips import Clips
from physnb.flow import grid_index
from physnb.hooks import video_tokens
from physnb.record import along_path, path_settings
from physnb.store import clip_coordinates
from physnb.sweep import resumable

if TYPE_CHECKING:
    from physnb.probes.probe import Probe


def _maps(
    model: Generator, clips: Clips, block: int, t: float, path: dict[str, Any], query: int | None, weight: Any
) -> dict[str, Tensor]:
    x, found = model.encode(model.read(clips)), dict[str, list[Tensor]]()

    def project(_block: Any, _inputs: Any, output: Any) -> None:
        hidden = video_tokens(output).float()
        found["evidence"].append(hidden @ torch.as_tensor(weight).to(hidden))

    @contextmanager
    def reading() -> Iterator[None]:
        with ExitStack() as hooks:
            queries = slice(None) if query is None else slice(query, query + 1)
            found["attention"] = hooks.enter_context(attended(model.self_attention(block), model.tokens(), queries))
            if weight is not None:
                found["evidence"] = []
                hooks.enter_context(model.blocks[block].register_forward_hook(project))
            yield

    grid, points, text = model.grid(path["steps"]), [grid_index(t, path["steps"])], model.embed(path["prompt"])
    along_path(model, x, grid, points, text, path["integrator"], path.get("timestep", "source"), reading=reading)
    return {name: torch.cat(calls).unflatten(1, model.token_grid()) for name, calls in found.items()}


def token_maps(
    model: Generator,
    clips: Clips,
    probe: Probe | None = None,
    *,
    block: int | None = None,
    t: float | None = None,
    steps: int | None = None,
    integrator: str | None = None,
    query: Sequence[int] | None = None,
) -> xr.Dataset:
    """Invert each clip to one level, and map one block's tokens as [clip, frame, row, column].

    `attention` is the share of the block's self-attention that each token receives, averaged over heads. With a probe,
    `evidence` is its logit on each token alone, whose mean over a clip is that clip's surprise. `frame` holds the last
    frame of the video that each slice of tokens stands for.

    Args:
        probe: it also sets the block, the level and the path. Without one, give `block`; `t`, `steps` and
            `integrator` are then by default 0.5, 100 and "euler".
        query: the (frame, row, column) indices of the one token whose attention to map; by default the mean over all.
    """
    if not isinstance(model, Generator):
        raise TypeError(f"Token maps need a generator, such as mini-wan; this is a {type(model).__name__}.")
    if probe is None:
        t = 0.5 if t is None else t
        path = path_settings(model, 100 if steps is None else steps, integrator or "euler")
    elif (block, t, steps, integrator) != (None,) * 4:
        raise ValueError("A probe sets block, t, steps and integrator. Give either the probe or those.")
    else:
        block, t = probe.block, probe.t
        names = [name for name in ("steps", "integrator", "prompt", "timestep") if name in probe.settings]
        probe.check(path := path_settings(model, **{name: probe.settings[name] for name in names}))
    if block is None or block not in range(len(model.blocks)):
        raise ValueError(f"Give a probe, or a block from 0 to {len(model.blocks) - 1}; block is {block!r}.")
    shape, sigma = model.token_grid(), model.grid(path["steps"])[grid_index(t, path["steps"])]
    if query is not None and (len(query) != 3 or any(i not in range(n) for i, n in zip(query, shape, strict=True))):
        raise ValueError(f"query must be the (frame, row, column) of a token in a grid of {shape}, not {query!r}.")
    clips.check()
    token = None if query is None else int(np.ravel_multi_index(tuple(query), shape))
    weight = None if probe is None else probe.weight
    maps = resumable(_maps, model, clips, block=int(block), t=t, path=path, query=token, weight=weight)
    if probe is not None:
        maps["evidence"] += probe.bias
    dims, frames = ("clip", "frame", "row", "column"), np.linspace(0, model.frames - 1, shape[0]).astype(int)
    coords = {name: one for name, one in clip_coordinates(clips).items() if name not in (*dims[1:], *maps)}
    coords |= {"frame": frames, "t": t, "sigma": sigma, "block": block}
    return xr.Dataset({name: (dims, values) for name, values in maps.items()}, coords)
