import json
from pathlib import Path

import matplotlib
import pytest
import torch
from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanPipeline, WanTransformer3DModel
from hypothesis import HealthCheck, settings

import physnb
from physnb.mini.text import build_tokenizer
from physnb.mini.wan_transformer import build_text_encoder

matplotlib.use("agg")
settings.register_profile(
    "seeded", derandomize=True, max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Each test has an empty cache of its own."""
    monkeypatch.setenv("PHYSNB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def samples():
    folder = Path(__file__).parents[2] / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip("the real sample files are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """Random weights in the published layout: 2x2 patches, a VAE without patches, and non-trivial statistics."""
    torch.manual_seed(0)
    tokenizer = build_tokenizer(["a ball falls", "a ring floats"])
    statistics = {"latents_mean": [0.5, -1.0, 0.2, 1.5], "latents_std": [0.3, 2.0, 1.4, 0.6]}
    vae = AutoencoderKLWan(base_dim=4, z_dim=4, dim_mult=[1, 1, 1, 1], num_res_blocks=1, **statistics)
    sizes = {"num_attention_heads": 2, "attention_head_dim": 12, "ffn_dim": 32, "freq_dim": 16, "text_dim": 64}
    transformer = WanTransformer3DModel(in_channels=4, out_channels=4, num_layers=3, **sizes)
    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3.0)
    folder = tmp_path_factory.mktemp("tiny-wan")
    WanPipeline(tokenizer, build_text_encoder(len(tokenizer)), vae, scheduler, transformer).save_pretrained(folder)
    (folder / "physnb.json").write_text(json.dumps({"frames": 5, "size": 32}))
    return folder


@pytest.fixture
def tiny(tiny_folder):
    return physnb.load_backbone(tiny_folder, device="cpu")


@pytest.fixture(scope="session")
def clips():
    """Eight clips of each category."""
    return physnb.load_clips("voe", scenes=2)


@pytest.fixture
def noise():
    return torch.randn(3, 4, 2, 4, 4, generator=torch.Generator().manual_seed(1))
