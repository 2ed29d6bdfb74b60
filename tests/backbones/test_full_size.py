import os

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanPipeline, WanTransformer3DModel
from transformers import UMT5Config, UMT5EncoderModel

import physnb
from physnb.mini.text import build_tokenizer


@pytest.mark.skipif(not os.environ.get("PHYSNB_FULL_SIZE"), reason="needs minutes and 12 GB; set PHYSNB_FULL_SIZE=1")
def test_a_folder_the_size_of_wan_1_3b_runs(tmp_path, clips):
    """Random weights. The text encoder has the published width and one layer."""
    transformer, vae = WanTransformer3DModel(num_attention_heads=12, num_layers=30, ffn_dim=8960), AutoencoderKLWan()
    assert (transformer.num_parameters(), vae.num_parameters()) == (1_418_996_800, 126_892_531)
    tokenizer = build_tokenizer(["a ball"])
    encoder = UMT5EncoderModel(UMT5Config(vocab_size=len(tokenizer), d_model=4096, num_layers=1)).to(torch.bfloat16)
    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3.0)
    WanPipeline(tokenizer, encoder, vae, scheduler, transformer).save_pretrained(tmp_path / "wan", max_shard_size="5GB")
    del transformer, vae

    model = physnb.load_backbone(tmp_path / "wan", frames=5)
    assert (model.size, model.embed("").shape) == (256, (1, 512, 4096))
    acts = physnb.activations(model, clips[:1], steps=2)
    assert acts.shape == (1, 3, 30, 1536)
    assert np.isfinite(acts).all()
    assert acts.sigma.values == pytest.approx([1, 0.75, 0], abs=1e-3)
