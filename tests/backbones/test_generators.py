"""What every family must do, with the faults that users of these models have reported in public."""

import json
import shutil

import numpy as np
import pytest
import torch
from diffusers import DiffusionPipeline
from helpers import stock_latents
from peft import LoraConfig, get_peft_model_state_dict
from safetensors.torch import load_file, save_file
from sentencepiece import SentencePieceTrainer
from tiny import GENERATORS
from transformers import AutoTokenizer

import physnb
from physnb.backbones import compiled


@pytest.fixture(params=GENERATORS)
def model(request, folder_of):
    return physnb.load_backbone(folder_of(request.param), device="cpu")


def noise_for(model, count=3):
    return torch.randn(count, model.channels, *model.extents())


@pytest.mark.parametrize(("guidance", "negative"), [(1.0, None), (3.0, None), (3.0, "a ring floats")])
def test_generation_matches_the_stock_pipeline(model, guidance, negative):
    """The tiny LTX runs at 12 frames a second, so a wrong scale of time shows."""
    prompts, noise = ["a ball falls", "", "a ring &amp; a ball   fall together"], noise_for(model)
    stock = stock_latents(model, noise, 5, prompt=prompts, negative_prompt=negative, guidance_scale=guidance)
    ours = physnb.generate(model, noise, 5, prompt=prompts, negative=negative, guidance=guidance)
    assert (stock - noise).abs().mean() > 0.1
    torch.testing.assert_close(ours, stock, atol=1e-4, rtol=0)


def test_another_shape_generates_as_in_the_stock_pipeline(model):
    """LTX's grid and CogVideoX's positions follow the shape."""
    frames, height, width = model.extents()
    noise = torch.randn(1, model.channels, frames + 2, height, 2 * width)
    stock = stock_latents(model, noise, 4, prompt="a ball", guidance_scale=1)
    torch.testing.assert_close(physnb.generate(model, noise, 4, prompt="a ball"), stock, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", [*GENERATORS, "ltx_091"])
def test_latents_are_normalised_once_and_decode_as_in_the_stock_pipeline(kind, folder_of, clips):
    model = physnb.load_backbone(folder_of(kind), device="cpu")
    videos, pipeline = model.read(clips[:2]), DiffusionPipeline.from_pretrained(model.source)
    raw = pipeline.vae.encode(pipeline.video_processor.preprocess_video(videos / np.float32(255))).latent_dist.mode()
    latents = model.encode(videos)
    assert (latents - raw).abs().mean() > 0.05 * raw.abs().mean()
    seen = []
    decode, model.vae.decode = model.vae.decode, lambda z, *rest: seen.append(z) or decode(z, *rest)
    assert (model.decode(latents) == model.decode(latents)).all()
    torch.testing.assert_close(seen[0], raw, atol=1e-4, rtol=0)

    how = {"prompt": "", "guidance_scale": 1}
    frames = stock_latents(model, latents[:1], 2, output_type="np", **how)
    np.testing.assert_allclose(model.decode(stock_latents(model, latents[:1], 2, **how)), frames * 255, atol=0.6)


def test_inversion_and_generation_share_a_grid_and_undo_each_other(model):
    latents, there, back = noise_for(model, 1), [], []
    noise = physnb.invert(model, latents, 40, "heun", callback=there.append)
    again = physnb.generate(model, noise, 40, "heun", callback=back.append)
    assert [step.sigma for step in there[:-1]] == [step.sigma for step in back[-2::-1]]
    assert (again - latents).std() < 0.03 * (noise - latents).std()


@pytest.mark.parametrize("steps", [1, 7, 60, 61, 100])
def test_a_grid_falls_from_noise_to_zero(model, steps):
    grid = model.grid(steps)
    assert len(grid) == steps + 1 and grid[0] == pytest.approx(1, abs=1e-5) and grid[-1] == 0
    assert (np.diff(grid) < 0).all()


def test_cogvideox_has_the_published_schedule_with_its_shift(folder_of):
    grid = physnb.load_backbone(folder_of("cogvideox")).grid(100)
    assert [grid[index] for index in (25, 50, 75, 99)] == pytest.approx([0.90473, 0.75425, 0.55522, 0.14171], abs=1e-5)


def test_embeddings_match_the_stock_pipeline(model):
    """LTX gives T5 no mask, as its stock pipeline does not."""
    prompts, pipeline = ["", "a ball", "größer 球 {x}"], DiffusionPipeline.from_pretrained(model.source)
    stock, *rest = pipeline.encode_prompt(
        prompts, do_classifier_free_guidance=False, max_sequence_length=model.text_length
    )
    stock = stock if rest[0] is None else stock * rest[0][..., None]
    torch.testing.assert_close(model.embed(prompts), stock, atol=1e-5, rtol=0)


def test_features_are_the_mean_of_the_video_tokens_of_the_stock_blocks(model, clips):
    acts, outputs = physnb.activations(model, clips[:2], 2, t=[0], prompt="a ball"), []
    assert acts.attrs["settings"]["prompt"] == "a ball"
    noise = physnb.invert(model, model.encode(model.read(clips[:2])), 2, prompt="a ball")

    def watch(pipeline):
        for block in pipeline.transformer.modules():
            if type(block) is type(model.blocks[0]):
                block.register_forward_hook(lambda _, __, output: outputs.append(output))

    stock_latents(model, noise, 2, prompt=["a ball"] * 2, guidance_scale=1, prepare=watch)
    tokens = torch.stack([output[0] if isinstance(output, tuple) else output for output in outputs[:3]], dim=1)
    assert tokens.shape[2] == model.tokens()
    np.testing.assert_allclose(acts[:, 0], tokens.mean(2), atol=1e-4)


def test_an_edit_reaches_its_block_and_those_after_it(model, clips):
    clean, edited = (physnb.activations(model, clips[:1], 1, t=1, edits=edits) for edits in ([], [physnb.Corrupt(1)]))
    assert (np.abs(edited - clean).max(("clip", "t", "channel")) > 1e-4).values.tolist() == [False, True, True]


def test_in_half_precision_the_vae_and_the_timestep_stay_in_fp32(model, clips):
    half = physnb.load_backbone(model.source, device="cpu", dtype=torch.bfloat16)
    assert torch.equal(half.encode(videos := model.read(clips[:1])), model.encode(videos))
    found, expected = (physnb.activations(one, clips[:1], 2).values for one in (half, model))
    assert 0 < np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(expected)


def test_features_that_are_not_finite_stop_the_run(model, clips):
    next(model.blocks[1].parameters()).data.fill_(torch.inf)
    with pytest.raises(ValueError, match=r"(?s)not finite.*bf16.*permanence-000"):
        physnb.activations(model, clips[:1], 1, t=1)


def test_shapes_that_would_lose_or_gain_frames_or_pixels_are_refused(model):
    step, multiple = {"Wan": (4, 16), "CogVideoX": (8, 16), "LTX": (8, 32)}[type(model).__name__]
    for frames in (16, step // 2 + 1 + step):
        with pytest.raises(ValueError, match=rf"{step}n \+ 1 frames"):
            physnb.load_backbone(model.source, frames=frames)
    with pytest.raises(ValueError, match=f"multiples of {multiple}"):
        model.encode(np.zeros((1, 9, 32, 32 + multiple // 2, 3), np.uint8))
    assert model.decode(model.encode(np.zeros((1, 17, 32, 64, 3), np.uint8))).shape == (1, 17, 32, 64, 3)


@pytest.mark.parametrize("part", ["transformer", "vae", "text_encoder"])
def test_missing_weights_are_an_error(model, part, tmp_path):
    copy = shutil.copytree(model.source, tmp_path / "copy")
    weights = load_file(file := next((copy / part).glob("*.safetensors")))
    del weights[lost := next(name for name in weights if "norm" in name or "bias" in name)]
    save_file({name: weight.clone() for name, weight in weights.items()}, file, {"format": "pt"})
    with pytest.raises(ValueError, match=lost):
        physnb.load_backbone(copy).embed("")
    file.unlink()
    with pytest.raises(FileNotFoundError, match=r"holds no \.safetensors"):
        physnb.load_backbone(copy).embed("")


def test_a_text_encoder_whose_embeddings_are_zero_is_an_error(model, tmp_path):
    weights = load_file(file := shutil.copytree(model.source, tmp_path / "copy") / "text_encoder/model.safetensors")
    save_file(weights | {"shared.weight": 0 * weights["shared.weight"]}, file, {"format": "pt"})
    with pytest.raises(ValueError, match="gave zeros"):
        physnb.load_backbone(tmp_path / "copy").embed("")


def test_a_lora_loads_as_in_the_stock_pipeline_and_reaches_the_cache_key(model, clips, tmp_path):
    tuned, noise = physnb.load_backbone(model.source, device="cpu"), noise_for(model, 1)
    config = LoraConfig(r=2, lora_alpha=6, target_modules=["to_q", "to_k", "to_v", "to_out.0"], init_lora_weights=False)
    tuned.transformer.add_adapter(config)
    weights = get_peft_model_state_dict(tuned.transformer)
    model.pipeline_class.save_lora_weights(tmp_path, weights, transformer_lora_adapter_metadata=config.to_dict())
    for lora in (tmp_path, tmp_path / "pytorch_lora_weights.safetensors"):
        loaded = physnb.load_backbone(model.source, lora=lora, device="cpu")
        torch.testing.assert_close(physnb.generate(loaded, noise, 2), physnb.generate(tuned, noise, 2))
    results = [physnb.activations(one, clips[:1], 2) for one in (model, loaded)]
    loaded.transformer.set_adapters(list(loaded.transformer.peft_config), [0.5])
    results.append(physnb.activations(loaded, clips[:1], 2))
    assert len({float(result.sum()) for result in results}) == 3

    save_file(weights, tmp_path / "no_prefix.safetensors")
    with pytest.raises(ValueError, match="changed nothing"):
        physnb.load_backbone(model.source, lora=tmp_path / "no_prefix.safetensors")


def test_compiled_blocks_share_one_graph_and_miss_no_hook(model, clips, monkeypatch):
    """Traced, without the code generation that needs a compiler."""

    def backend(graph, _):
        graphs.append(graph)
        return graph

    graphs, calls, compile = [], [], torch.compile
    torch.compiler.reset()
    monkeypatch.setattr(compiled.torch, "compile", lambda forward: compile(forward, backend=backend))
    fast = physnb.load_backbone(model.source, device="cpu", compile=True)
    for edits in ([], [physnb.Corrupt(1)]):
        found, expected = (physnb.activations(one, clips[:2], 2, edits=edits, cache=False) for one in (fast, model))
        np.testing.assert_allclose(found, expected, atol=1e-5)
    assert len(graphs) == 1 + (type(model).__name__ == "CogVideoX")  # whose first block gets other strides
    with fast.blocks[1].attn1.register_forward_hook(lambda *_: calls.append(1)):
        physnb.activations(fast, clips[:2], 2, cache=False)
    assert len(calls) == 3 and not any("forward" in vars(block) for block in fast.blocks)


def test_a_compiler_that_fails_is_an_error_only_if_it_was_asked_for(tiny, clips, monkeypatch):
    expected, compile = physnb.activations(tiny, clips[:1], 1, cache=False), torch.compile
    monkeypatch.setattr(compiled.torch, "compile", lambda forward: compile(forward, backend=lambda *_: 1 / 0))

    def features(asked):
        torch.compiler.reset()
        tiny.compiled = compiled.CompiledBlocks(tiny.blocks, 1536, torch.device("cuda"), asked)
        assert tiny.compiled.forwards
        return physnb.activations(tiny, clips[:1], 1, cache=False)

    np.testing.assert_allclose(features(None), expected, atol=1e-5)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        features(True)


def test_a_hook_inside_attention_sees_what_the_stock_model_computes(model):
    x, text, seen = noise_for(model), model.embed(""), []
    with model.self_attention(1).norm_q.register_forward_hook(lambda _, __, rows: seen.append(rows)), torch.no_grad():
        model.velocity(x, model.grid(1)[0], text)
        physnb.generate(model, x, 1, prompt="")
    torch.testing.assert_close(*seen, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("kind", "file", "change", "message"),
    [
        ("cogvideox", "transformer/config.json", {"use_rotary_positional_embeddings": True}, "5B.*2B"),
        ("cogvideox", "scheduler/scheduler_config.json", {"_class_name": "DDIMInverseScheduler"}, "CogVideoXDDIM"),
        ("ltx", "scheduler/scheduler_config.json", {"_class_name": "DDIMScheduler"}, "FlowMatchEuler"),
        ("wan", "model_index.json", {"_class_name": "FluxPipeline"}, "FluxPipeline.*WanPipeline.*LTXPipeline.*vjepa2"),
    ],
)
def test_an_unsupported_architecture_is_named_with_the_choices(folder_of, tmp_path, kind, file, change, message):
    path = shutil.copytree(folder_of(kind), tmp_path / "copy") / file
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        physnb.load_backbone(tmp_path / "copy")


@pytest.mark.parametrize("kind", ["cogvideox", "ltx"])
def test_a_t5_stored_as_the_published_ones_are_loads(folder_of, tmp_path, kind):
    """Their tokenizer is a SentencePiece model alone, and their config does not tie the embeddings."""
    copy = shutil.copytree(folder_of(kind), tmp_path / "copy", ignore=shutil.ignore_patterns("tokenizer*.json"))
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "vocab_size": 16, "hard_vocab_limit": False}
    SentencePieceTrainer.train(sentence_iterator=iter(["a video"]), model_prefix=copy / "tokenizer/spiece", **ids)
    (copy / "tokenizer/tokenizer_config.json").write_text('{"tokenizer_class": "T5Tokenizer", "extra_ids": 0}')
    config = copy / "text_encoder/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"tie_word_embeddings": False}))
    stock = DiffusionPipeline.from_pretrained(
        folder_of(kind), tokenizer=AutoTokenizer.from_pretrained(copy / "tokenizer")
    )
    rows = stock.encode_prompt("a video", do_classifier_free_guidance=False)[0]
    torch.testing.assert_close(physnb.load_backbone(copy, device="cpu").embed("a video")[:, :2], rows[:, :2])


@pytest.mark.parametrize("options", [{"dtype": "bfloat16"}, {"size": (32, 64)}, {"frames": "17"}])
def test_an_option_of_the_wrong_type_is_named(tiny_folder, options):
    with pytest.raises(TypeError, match=f"{next(iter(options))} must be one"):
        physnb.load_backbone(tiny_folder, **options)


def test_another_familys_transformer_is_named(folder_of):
    with pytest.raises(ValueError, match=r"takes a WanTransformer3DModel.*holds a LTXVideoTransformer3DModel"):
        physnb.load_backbone(folder_of("wan"), transformer=folder_of("ltx") / "transformer")


@pytest.mark.parametrize(("kind", "file"), [("wan", "physnb.json"), ("videomae", "model.safetensors")])
def test_a_damaged_file_is_named(folder_of, tmp_path, kind, file):
    folder = shutil.copytree(folder_of(kind), tmp_path / "copy")
    (folder / file).write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(ValueError, match=f"copy/{file}"):
        physnb.load_backbone(folder)
