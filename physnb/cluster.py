"""Run batches where a model asks: in this process, or on Ray workers that each load a copy of it."""

from __future__ import annotations

import os
import secrets
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from numbers import Integral
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from physnb.disk import cache_folder
from physnb.extras import require

if TYPE_CHECKING:
    from physnb.backbones.base import Backbone

_RETRIES = 3  # of a batch whose worker died


def check_workers(workers: int | None) -> None:
    if workers is None:
        return
    if isinstance(workers, bool) or not isinstance(workers, Integral) or workers < 1:
        raise ValueError(f"workers must be a whole number from 1, or None for this process alone, not {workers!r}.")
    require("ray", "workers=", "ray")


class _Worker:
    """Holds one model at a time, so that the models of a study take turns on a device."""

    def __init__(self) -> None:
        os.environ["TQDM_DISABLE"] = "1"  # the one bar is the caller's
        self.model: Any = None
        self.settings: dict[str, Any] | None = None

    def _load(self, loader: Callable[[], Backbone], settings: dict[str, Any]) -> None:
        self.model = self.settings = None
        model = loader()
        model.frames, model.size = settings["frames"], settings["size"]
        if changed := [name for name, value in model.settings().items() if value != settings[name]]:
            advice = "Workers load it afresh, so save your changes and load those, or leave workers= out."
            raise ValueError(f"The model has changed since it was loaded, in its {', '.join(changed)}. {advice}")
        self.model, self.settings = model, settings

    def run(self, shared: list[Any], index: int, arguments: tuple[Any, ...]) -> tuple[int, Any]:
        import ray

        loader, call = shared
        function, settings, os.environ["PHYSNB_CACHE"] = ray.get(call)
        if settings != self.settings:
            self._load(ray.get(loader), settings)
        return index, function(self.model, *arguments)


def _start_private() -> None:
    """A Ray that listens on loopback alone and contacts nothing. No keyword of `ray.init` gives either.

    It swaps 127.0.0.1 for the machine's outer address unless clusters are switched off. And even with the dashboard
    and usage statistics off, it starts a server that queries the clouds' metadata addresses.
    """
    import ray

    with (
        patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        ray.init("local", include_dashboard=False, logging_level="warning")


def _connect() -> Any:
    """The caller's Ray, or the cluster at RAY_ADDRESS, or else a private one."""
    named = bool(os.environ.get("RAY_ADDRESS"))
    if not (named or "ray" in sys.modules or "RAY_AUTH_MODE" in os.environ):  # Ray reads these as it is imported
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex())  # keeps out the machine's users
    import ray

    if not ray.is_initialized():
        ray.init(logging_level="warning") if named else _start_private()
    return ray


@lru_cache(maxsize=1)
def _workers(count: int, resource: str, _session: str) -> list[Any]:
    """They last until Ray is shut down, or other workers are asked for."""
    import ray

    if count > (found := int(ray.cluster_resources().get(resource, 0))):
        raise ValueError(f"workers={count} needs a {resource} for each, and Ray has {found}.")
    worker = ray.remote(num_cpus=1, num_gpus=int(resource == "GPU"), max_restarts=-1, max_task_retries=_RETRIES)
    return [worker(_Worker).remote() for _ in range(count)]  # type: ignore[attr-defined]


def spreads(model: Backbone, jobs: int) -> bool:
    """A single batch is not worth sending."""
    return model.workers is not None and jobs > 1


def each[T](model: Backbone, function: Callable[..., T], jobs: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, T]]:
    """(index, `function(model, *jobs[index])`) for every job, as each finishes. Tensors travel on the CPU."""
    if not spreads(model, len(jobs)):
        yield from ((index, function(model, *arguments)) for index, arguments in enumerate(jobs))
        return
    if model.hooked():
        raise ValueError("This model has hooks of yours, which workers would not run. Load it without workers=.")
    ray = _connect()
    from ray.util import ActorPool

    resource, session = "GPU" if model.device.type == "cuda" else "CPU", ray.get_runtime_context().get_worker_id()
    pool = ActorPool(_workers(model.workers, resource, session))
    shared = [ray.put(model.loader), ray.put((function, model.settings(), str(cache_folder().absolute())))]
    yield from pool.map_unordered(lambda worker, job: worker.run.remote(shared, *job), list(enumerate(jobs)))
