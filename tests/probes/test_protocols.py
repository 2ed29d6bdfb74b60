import numpy as np
import pytest
import torch
from helpers import quadruplets
from tiny import GENERATORS

import physnb
from physnb.probes.adam import adam_logits
from physnb.probes.grid import check_labels


def test_the_adam_probe_is_a_two_logit_layer_trained_by_torch():
    rng = np.random.default_rng(0)
    features, labels, training = (
        rng.normal(size=(14, 2, 5)).astype(np.float32),
        np.arange(14) % 2 == 0,
        np.arange(14) < 10,
    )
    generator, layer = torch.Generator().manual_seed(3), torch.nn.Linear(5, 2)
    start = (2 * torch.rand(2, 6, generator=generator) - 1) / 5**0.5
    layer.weight.data, layer.bias.data = start[:, :5].clone(), start[:, 5].clone()
    optimizer, x, y = (
        torch.optim.Adam(layer.parameters(), 1e-3),
        torch.from_numpy(features[:, 1]),
        torch.tensor(labels).long(),
    )
    for _ in range(50):
        for rows in torch.randperm(10, generator=generator).split(4):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(layer(x[rows]), y[rows]).backward()
            optimizer.step()
    np.testing.assert_allclose(
        adam_logits(features, labels, training, 4, 3)[1], layer(x).diff().detach()[:, 0], atol=1e-4
    )


@pytest.mark.parametrize(
    ("protocol", "statistic", "tested"), [("paper", "mean_over_blocks", 8), ("released", "best_on_test", 4)]
)
def test_a_protocol_sets_the_split_the_seeds_and_the_selection(protocol, statistic, tested):
    acts = quadruplets(np.random.default_rng(0), scenes=20, signal=(0, 40), channels=64)
    scores = physnb.probe_grid(acts, protocol=protocol)
    (row,) = physnb.summarize(scores).to_dict("records")
    assert (scores.seed.nunique(), set(scores.test_scenes)) == (5, {tested})
    assert row["accuracy"] == pytest.approx(row[statistic]) and row["best_on_test"] > row["mean_over_blocks"] + 0.05


def test_an_unknown_protocol_lists_the_known_ones(clips):
    with pytest.raises(ValueError, match="ours, paper, released"):
        check_labels(clips, "theirs")


def test_labels_can_be_checked_before_any_activations(clips):
    with pytest.raises(ValueError, match="at least 5 scenes"):
        check_labels(clips)


@pytest.mark.parametrize("kind", GENERATORS)
def test_the_destination_timestep_changes_nothing_else(folder_of, clips, kind):
    """A network that is deaf to the timestep must give the same features either way."""
    model = physnb.load_backbone(folder_of(kind), device="cpu")

    def both():
        return [physnb.activations(model, clips[:1], 4, timestep=end, cache=False) for end in ("source", "destination")]

    assert not np.allclose(*both(), atol=1e-4)
    model._timesteps = lambda _, count: torch.full((count,), 0.5)
    np.testing.assert_array_equal(*both())


def test_the_released_code_tells_the_network_where_a_step_ends(tiny, clips):
    told = []
    with tiny.transformer.register_forward_pre_hook(lambda _, args: told.append(float(args[1][0]) / 1000)):
        source, destination = (
            physnb.activations(tiny, clips[:1], 4, t=0.5, timestep=end) for end in ("source", "destination")
        )
    rising = tiny.grid(4)[::-1]
    assert told == pytest.approx(rising[:3] + rising[1:4])
    assert source.attrs != destination.attrs
    with pytest.raises(ValueError, match="Euler"):
        physnb.activations(tiny, clips[:1], 4, "heun", timestep="destination")
