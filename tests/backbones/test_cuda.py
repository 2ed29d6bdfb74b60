import numpy as np
import pytest
import torch
from tiny import ENCODERS, GENERATORS

import physnb

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def difference(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("kind", GENERATORS + ENCODERS)
def test_features_on_cuda_are_those_on_the_cpu(folder_of, clips, kind):
    def features(**options):
        return physnb.activations(physnb.load_backbone(folder_of(kind), **options), clips[:3], 2, cache=False).values

    expected = features(device="cpu")
    assert difference(features(dtype=torch.float32), expected) < 5e-3  # convolutions run in TF32
    assert difference(features(), expected) < 5e-2


@pytest.mark.parametrize(("dtype", "rounding"), [(torch.float32, 1e-4), (torch.bfloat16, 5e-2)])
@pytest.mark.parametrize("kind", GENERATORS)
def test_compiled_blocks_give_the_same_features_with_edits_and_later_hooks(folder_of, clips, kind, dtype, rounding):
    eager, fast = (physnb.load_backbone(folder_of(kind), dtype=dtype, compile=on) for on in (False, True))
    for edits in ([], [physnb.Corrupt(1)]):
        expected, found = (physnb.activations(one, clips[:2], 2, edits=edits, cache=False) for one in (eager, fast))
        assert difference(found.values, expected.values) < rounding
    calls = []
    with fast.blocks[1].attn1.register_forward_hook(lambda *_: calls.append(1)):
        physnb.activations(fast, clips[:2], 2, cache=False)
    assert len(calls) == 3


@pytest.mark.parametrize("kind", GENERATORS)
def test_an_adapter_can_be_checked_on_cuda(folder_of, kind):
    table = physnb.check_backbone(physnb.load_backbone(folder_of(kind), dtype=torch.float32))
    assert (table.error <= table.limit).all()


def test_running_out_of_gpu_memory_halves_the_batch(tiny_folder, clips):
    def allocate(_, inputs):
        if len(inputs[0]) > 2:
            torch.empty(2**45, dtype=torch.uint8, device="cuda")

    model = physnb.load_backbone(tiny_folder, dtype=torch.float32)
    expected = physnb.activations(model, clips[:8], 2, cache=False).values
    with model.blocks[1].register_forward_pre_hook(allocate):
        assert difference(physnb.activations(model, clips[:8], 2, cache=False).values, expected) < 5e-3


@pytest.mark.parametrize("kind", GENERATORS)
def test_attention_on_cuda_is_that_on_the_cpu(folder_of, clips, kind):
    models = (physnb.load_backbone(folder_of(kind), device=device) for device in ("cuda", "cpu"))
    assert difference(*(physnb.token_maps(one, clips[:2], block=1, steps=2).attention.values for one in models)) < 5e-2


@pytest.mark.parametrize("kind", GENERATORS)
def test_generation_and_decoding_run_on_cuda(folder_of, clips, kind):
    gpu, cpu = physnb.load_backbone(folder_of(kind)), physnb.load_backbone(folder_of(kind), device="cpu")
    noise = torch.randn_like(cpu.encode(cpu.read(clips[:2])))
    found, expected = (
        one.decode(physnb.generate(one, noise, 3, prompt=["a", "a ball"], guidance=2)) for one in (gpu, cpu)
    )
    assert np.abs(found.astype(int) - expected).mean() < 3


@pytest.mark.parametrize("recomputed_from", [1, 10**6])
@pytest.mark.parametrize("kind", GENERATORS)
def test_tuning_in_bf16_writes_an_adapter_that_changes_the_model(
    folder_of, clips, kind, recomputed_from, tmp_path, monkeypatch
):
    monkeypatch.setattr("physnb.lang.tuning.RECOMPUTED_FROM", recomputed_from)
    model, path = physnb.load_backbone(folder_of(kind)), tmp_path / "lora.safetensors"
    some = physnb.Clips.from_arrays(model.read(clips[:4]))
    assert np.isfinite(physnb.lang.tune(model, some, path, ["a ball"] * 4, steps=4, batch=2, lr=0.01).loss).all()
    frozen, tuned = (
        physnb.activations(one, some, 2).values for one in (model, physnb.load_backbone(folder_of(kind), lora=path))
    )
    assert difference(tuned, frozen) > 1e-3
