"""The one training loop: resumable, and data-parallel when started under `torchrun` or `accelerate launch`."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator, PartialState
from safetensors.torch import load_file, save
from torch import Tensor, nn
from tqdm import tqdm

from physnb.files import replacing
from physnb.mini.muon import Muon

Log = list[list[float]]


def process() -> PartialState:
    """This process's device, and its place among the others."""
    return PartialState(cpu=not torch.cuda.is_available())


@dataclass(frozen=True)
class Budget:
    """`batch` is over all processes. The rate warms up, holds, and falls to 0 over the last `decay` of the steps."""

    steps: int
    batch: int
    lr: float
    clips: int
    weight_decay: float = 0.02
    warmup: int = 100
    decay: float = 0.5
    checkpoint_every: int = 250

    def rate(self, step: int) -> float:
        return self.lr * min((step + 1) / self.warmup, 1, (self.steps - step) / (self.decay * self.steps))


@dataclass(frozen=True)
class Adapting:
    """For adapters on a model that stays on its `device`. It takes `part` rows at once, and adds up their gradients."""

    device: torch.device
    part: int
    clip: float


def _trained(model: nn.Module) -> dict[str, nn.Parameter]:
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def _optimizers(model: nn.Module, budget: Budget, adapting: bool) -> list[torch.optim.Optimizer]:
    """Muon for the matrices of linear and convolution layers, AdamW for the rest. Adapters get Physis-Lang's AdamW."""
    if adapting:
        return [torch.optim.AdamW(_trained(model).values(), betas=(0.9, 0.95), weight_decay=0, fused=True)]
    matrices = [layer.weight for layer in model.modules() if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d)]
    taken = {id(weight) for weight in matrices}
    rest = [weight for weight in model.parameters() if id(weight) not in taken]
    return [
        Muon(matrices, budget.lr, budget.weight_decay),
        torch.optim.AdamW(rest, budget.lr, betas=(0.9, 0.99), weight_decay=0, fused=True),
    ]


def _save(path: Path, model: nn.Module, optimizers: Sequence[torch.optim.Optimizer], log: Log) -> None:
    tensors: dict[str, Tensor] = {f"model/{name}": weight for name, weight in _trained(model).items()}
    for number, optimizer in enumerate(optimizers):
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": value for name, value in state.items()}
    tensors = {name: value.detach().contiguous() for name, value in tensors.items()}
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors | {"log": torch.tensor(log, dtype=torch.float64)}))


def _restore(path: Path, model: nn.Module, optimizers: Sequence[torch.optim.Optimizer]) -> Log:
    tensors = load_file(path)
    for name, weight in _trained(model).items():
        weight.data.copy_(tensors[f"model/{name}"])
    for number, optimizer in enumerate(optimizers):
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            if key.startswith(f"{number}/"):
                _, index, name = key.split("/")
                state[int(index)][name] = value
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return tensors["log"].tolist()


def train(
    objective: nn.Module,
    data: Sequence[Tensor],
    budget: Budget,
    checkpoint: Path,
    validate: Callable[[], float],
    seed: int = 0,
    adapting: Adapting | None = None,
) -> Log:
    """Minimise `objective(*rows of data)`, carrying on from `checkpoint` if it exists.

    `data` is this process's share. Randomness is seeded by the step, so a resumed run equals an unbroken one.
    Returns a row of (step, seconds, training loss, validation loss) for each checkpoint.
    """
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    how = adapting or Adapting(accelerator.device, budget.batch, clip=1.0)
    data = [column.to(how.device) for column in data]
    optimizers = _optimizers(objective.to(how.device), budget, adapting is not None)
    log = _restore(checkpoint, objective, optimizers) if checkpoint.exists() else []
    done, seconds = log[-1][:2] if log else (0, 0.0)
    if done >= budget.steps:
        return log
    parallel = accelerator.prepare(objective, device_placement=[False])
    started, losses = time.monotonic() - seconds, []
    hidden = {} if accelerator.is_main_process else {"disable": True}
    for step in (bar := tqdm(range(int(done), budget.steps), unit="step", delay=2, leave=False, **hidden)):
        torch.manual_seed((seed * budget.steps + step) * accelerator.num_processes + accelerator.process_index)
        rows = torch.randint(len(data[0]), (budget.batch // accelerator.num_processes,), device=data[0].device)
        losses.append(torch.zeros((), device=how.device))
        for part in rows.split(how.part):
            accelerator.backward(loss := parallel(*(column[part] for column in data)) * (len(part) / len(rows)))
            losses[-1] += loss.detach()
        nn.utils.clip_grad_norm_(objective.parameters(), how.clip)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = budget.rate(step)
            optimizer.step()
            optimizer.zero_grad()
        if (step + 1) % budget.checkpoint_every == 0 or step + 1 == budget.steps:
            torch.manual_seed(0)
            with torch.no_grad():
                log.append([step + 1, time.monotonic() - started, float(torch.stack(losses).mean()), validate()])
            losses.clear()
            if not np.isfinite(log[-1]).all():
                raise FloatingPointError(f"The loss is not finite by step {step + 1}. The last checkpoint is kept.")
            if accelerator.is_main_process:
                _save(checkpoint, objective, optimizers, log)
            bar.set_postfix(loss=log[-1][2], validation=log[-1][3], refresh=False)
    return log
