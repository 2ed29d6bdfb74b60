import gc

import pytest
import torch
from transformers import UMT5EncoderModel

import physnb
from physnb.backbones import checkpoint, text
from physnb.backbones.wan import padding_bias


def test_the_padding_is_zero_and_of_the_stock_length(tiny):
    assert tiny.embed("")[0].any(1).tolist() == [True] + [False] * 511


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_bias_stands_for_all_the_padding_in_any_precision(dtype):
    lengths = torch.arange(8, 513)
    torch.testing.assert_close(
        padding_bias(7, lengths, dtype).float().exp().sum(3).flatten(), 1.0 * lengths, rtol=1e-3, atol=0
    )


def test_the_text_encoder_is_loaded_only_for_a_new_prompt_and_then_freed(tiny_folder, monkeypatch):
    def alive():
        return sum(type(thing) is UMT5EncoderModel for thing in gc.get_objects())

    def counting(*args, **options):
        loads.append(options["dtype"])
        return checkpoint.load_network(*args, **options)

    monkeypatch.setattr(text, "load_network", counting)
    gc.collect()
    loads, before = [], alive()
    for _ in range(2):
        first = physnb.load_backbone(tiny_folder).embed(["a ball", "a ring"])
    assert (loads, alive()) == (["auto"], before)

    monkeypatch.setattr(text, "_LARGEST_AS_STORED", 0)
    halved = physnb.load_backbone(tiny_folder).embed("a  ball")
    assert loads[1:] == [torch.bfloat16]
    torch.testing.assert_close(halved, first[:1], atol=0.1, rtol=0)


def test_another_transformer_and_random_weights(tiny, tmp_path):
    first, again, other = (physnb.load_backbone(tiny.source, random_weights=seed, device="cpu") for seed in (1, 1, 2))
    assert tiny.settings() != first.settings() == again.settings() != other.settings()
    first.transformer.save_pretrained(tmp_path / "mine")
    for transformer in (tmp_path / "mine", first.transformer):
        assert physnb.load_backbone(tiny.source, transformer=transformer, device="cpu").settings() == first.settings()


def test_a_hub_model_is_fetched_a_part_at_a_time_at_one_revision(tiny_folder, monkeypatch):
    asked = []

    def hub(repository, allow_patterns, revision=None):
        asked.append((allow_patterns[0], revision))
        return tiny_folder

    monkeypatch.setattr(checkpoint, "snapshot_download", hub)
    model = physnb.load_backbone("wan-1.3b")
    assert model.source == "Wan-AI/Wan2.1-T2V-1.3B-Diffusers"
    assert asked[1:] == [(f"{part}/*", tiny_folder.name) for part in ("scheduler", "vae", "transformer")]
    assert model.text_settings() == physnb.load_backbone(tiny_folder).text_settings()
    asked.clear()
    model.text_settings()
    assert asked == []


def test_what_is_not_a_model_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"mini-wan, .*wan-1\.3b"):
        physnb.load_backbone("mini-van")
    with pytest.raises(ValueError, match=r"model_index\.json"):
        physnb.load_backbone(tmp_path)
