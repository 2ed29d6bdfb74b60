import pytest
import torch

import physnb
from physnb.mini import widths
from physnb.mini.loop import Budget


def test_a_seed_decides_the_weights_and_a_finished_run_is_not_trained_again(monkeypatch):
    monkeypatch.setattr(widths, "VALIDATION_CLIPS", 4)
    parent, budget = physnb.load_backbone("mini-wan", device="cpu"), Budget(3, 4, 1e-2, clips=8, warmup=1)
    (first, log), (other, _) = (widths.train_at_width(parent, 64, seed, 1, budget) for seed in (0, 1))
    assert not torch.equal(first.proj_out.weight, other.proj_out.weight)
    monkeypatch.setattr(widths, "flow_loss", None)
    again, same_log = widths.train_at_width(parent, 64, 0, 1, budget)
    assert torch.equal(first.proj_out.weight, again.proj_out.weight) and log == same_log
    assert physnb.load_backbone("mini-wan", transformer=again).width == 64
    with pytest.raises(ValueError, match="multiple of 32"):
        widths.train_at_width(parent, 48, 0, 1, budget)
