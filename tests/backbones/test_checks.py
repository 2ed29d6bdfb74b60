import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from tiny import GENERATORS

import physnb
from physnb.backbones.cogvideox import CogVideoX
from physnb.backbones.wan import Wan


@pytest.mark.parametrize("kind", [*GENERATORS, "cosmos3", "mini-wan", "mini-cogvideox", "mini-ltx"])
def test_our_own_adapters_pass(folder_of, kind):
    table = physnb.check_backbone(physnb.load_backbone(kind if "-" in kind else folder_of(kind), device="cpu"))
    assert len(table) == 6 and (table.error <= table.limit).all()


class Backwards(Wan):
    def velocity(self, x, sigma, text):
        return super().velocity(x, 1 - sigma, text)


class Negated(Wan):
    def velocity(self, x, sigma, text):
        return -super().velocity(x, sigma, text)


class Unshifted(Wan):
    def grid(self, steps, latents=None):
        return np.linspace(1, 0, steps + 1).tolist()


class Inverted(Wan):
    def _statistics(self):
        mean, std = super()._statistics()
        return mean, 1 / np.array(std)


class EncodesRaw(Wan):
    def _encode(self, pixels):
        return self.vae.encode(pixels).latent_dist.mode()


class MixesClips(Wan):
    def velocity(self, x, sigma, text):
        return super().velocity(x, sigma, text) + (sigma == 0.5) * (x - x.mean(0))


class Reordered(Wan):
    def _describe(self):
        super()._describe()
        self.blocks = self.blocks[::-1]


class Leaky(Wan):
    def velocity(self, x, sigma, text):
        self.blocks[0].register_forward_hook(lambda *_: None)
        return super().velocity(x, sigma, text)


class FirstText(Wan):
    def velocity(self, x, sigma, text):
        return super().velocity(x, sigma, text[:1])


class Deaf(Wan):
    def _embed(self, prompts):
        return super()._embed([self.prompt] * len(prompts))


class Short(Wan):
    def _describe(self):
        super()._describe()
        self.blocks = self.blocks[:2]


FAULTS = {
    "prompts": [FirstText, Deaf],
    "time direction": [Backwards, Negated, Unshifted],
    "latent scaling": [Inverted, EncodesRaw],
    "round trip": [MixesClips],
    "hooks": [Reordered, Short, Leaky],
}


@pytest.mark.parametrize(("check", "adapter"), [(check, one) for check in FAULTS for one in FAULTS[check]])
def test_a_fault_fails_its_own_check_and_no_other(tiny_folder, check, adapter):
    with pytest.raises(ValueError, match=f"fails 1 of 6 checks:\n- {check}"):
        physnb.check_backbone(physnb.load_backbone(tiny_folder, adapter=adapter, device="cpu"))


@pytest.mark.parametrize("wrong", [{"strides": (8, 4)}, {"frame_step": 1}])
def test_wrong_strides_fail(tiny, wrong):
    vars(tiny).update(wrong)
    with pytest.raises(ValueError, match="fails the check of shapes"):
        physnb.check_backbone(tiny)


def test_a_lora_that_fits_only_in_part_is_refused(tiny_folder, tmp_path):
    shapes = {"A": (1, 24), "B": (24, 1)}
    keys = {f"transformer.blocks.{n}.attn1.to_q.lora_{side}.weight": shapes[side] for n in (0, 20) for side in "AB"}
    save_file({key: torch.ones(shape) for key, shape in keys.items()}, tmp_path / "lora.safetensors")
    with pytest.raises(ValueError, match="Only 1 of its 2 layers"):
        physnb.load_backbone(tiny_folder, lora=tmp_path / "lora.safetensors")


def test_a_wrong_layout_is_a_failed_check(folder_of):
    class Untransposed(CogVideoX):
        def to_stock(self, latents):
            return latents

    with pytest.raises(ValueError, match=r"stock pipeline.*to_stock"):
        physnb.check_backbone(physnb.load_backbone(folder_of("cogvideox"), adapter=Untransposed, device="cpu"))


def test_mending_an_adapter_computes_afresh(tiny_folder, clips):
    def scaled(by):
        class Scaled(Wan):
            def _encode(self, pixels):
                return by * super()._encode(pixels)

        return Scaled

    models = [physnb.load_backbone(tiny_folder, adapter=one) for one in (scaled(1), scaled(1), scaled(2), Backwards)]
    assert models[0].settings() == models[1].settings()
    assert len({physnb.activations(one, clips[:1], 2).values.sum() for one in models}) == 3
    assert len({physnb.activations(one.vae_latents, clips[:1]).values.sum() for one in models}) == 2


@pytest.mark.parametrize("kind", GENERATORS)
def test_a_transformer_can_be_one_file(folder_of, kind, tmp_path):
    other = physnb.load_backbone(folder_of(kind), device="cpu", random_weights=1)
    save_file(weights := other.transformer.state_dict(), file := tmp_path / "weights.safetensors")
    found = physnb.load_backbone(folder_of(kind), device="cpu", transformer=file).transformer.state_dict()
    torch.testing.assert_close(found, weights, rtol=0, atol=0)
    save_file(dict(list(weights.items())[:-1]), tmp_path / "short.safetensors")
    (tmp_path / "weights.pt").write_bytes(b"\x80\x04 a pickle")
    for name, message in {"short.safetensors": "does not hold all the weights", "weights.pt": "Pickled"}.items():
        with pytest.raises(ValueError, match=message):
            physnb.load_backbone(folder_of(kind), transformer=tmp_path / name)
