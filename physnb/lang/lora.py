"""What the tuning of a generator and of a language model share."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import Any

import pandas as pd
import torch
from peft import LoraConfig
from torch import nn

from physnb.backbones.lora import LORA_FORMAT
from physnb.disk import cache_folder
from physnb.files import digest
from physnb.mini.loop import Adapting, Budget, process, train

_CHECKPOINTS, _LONGEST_GAP = 10, 100  # of a run, and in steps between two


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch: int
    rank: int
    alpha: float
    lr: float
    seed: int

    def __post_init__(self) -> None:
        for name, least in {"steps": 1, "batch": 1, "rank": 1, "seed": 0}.items():
            if not isinstance(value := getattr(self, name), Integral) or value < least:
                raise ValueError(f"{name} must be a whole number from {least}, not {value!r}.")
            vars(self)[name] = int(value)
        for name in ("alpha", "lr"):
            if not (isinstance(value := getattr(self, name), Real) and 0 < float(value) < torch.inf):
                raise ValueError(f"{name} must be a number above 0, not {value!r}.")
            vars(self)[name] = float(value)
        if self.batch % (processes := process().num_processes):
            raise ValueError(
                f"batch is over all {processes} processes, so must be a multiple of that, not {self.batch}."
            )

    def config(self, targets: Sequence[str]) -> LoraConfig:
        """The adapter that is made from it next starts from weights that depend on the seed alone."""
        torch.manual_seed(self.seed)
        return LoraConfig(r=self.rank, lora_alpha=self.alpha, target_modules=list(targets))  # type: ignore[arg-type]

    def fit(self, objective: nn.Module, count: int, inputs: Any, adapting: Adapting) -> pd.DataFrame:
        """Train on `objective(some of count rows)`. Only a run of the same `inputs` and recipe resumes."""
        for weight in objective.parameters():
            weight.data = weight.data.float() if weight.requires_grad else weight.data
        pace = {"warmup": -(-self.steps // 20), "checkpoint_every": min(_LONGEST_GAP, -(-self.steps // _CHECKPOINTS))}
        budget, rows = Budget(self.steps, self.batch, self.lr, count, **pace), torch.arange(count)
        run = digest([LORA_FORMAT, inputs, asdict(self), process().num_processes])
        checkpoint, watched = cache_folder() / "tuning" / f"{run}.safetensors", rows[: adapting.part]
        log = train(objective, [rows], budget, checkpoint, lambda: objective(watched).item(), self.seed, adapting)
        return pd.DataFrame(log, columns=["step", "seconds", "loss", "watched_loss"]).astype({"step": int})
