import numpy as np
import pytest
from helpers import calls

import physnb

STEPS = 2


def recover(model, clips, scale, power=1):
    noise = physnb.invert(model, model.encode(model.read(clips)), STEPS)
    return {"noise": noise, "scale": scale**power}


@pytest.fixture
def model(tiny, monkeypatch):
    monkeypatch.setattr(tiny, "batch_size", lambda *_: 16)
    return tiny


def test_a_killed_sweep_resumes_and_equals_an_unbroken_one(model, clips):
    clips, scale = clips[:40], np.arange(40.0)

    def kill_in_the_last_batch(_, __, output):
        if len(output.sample) == 8:
            raise KeyboardInterrupt

    with model.transformer.register_forward_hook(kill_in_the_last_batch), pytest.raises(KeyboardInterrupt):
        physnb.resumable(recover, model, clips, scale)
    with calls(model) as sizes:
        resumed = physnb.resumable(recover, model, clips, scale)
    assert sizes == [8] * STEPS
    np.testing.assert_allclose(resumed["noise"], recover(model, clips, scale)["noise"], atol=1e-4)
    np.testing.assert_array_equal(resumed["scale"], scale)


def test_all_that_a_function_is_given_or_reads_reaches_the_key(model, clips, monkeypatch):
    def computes(function=recover, some=clips[:2], scale=(1.0, 2.0), **options):
        with calls(model) as sizes:
            physnb.resumable(function, model, some, np.array(scale), **options)
        return bool(sizes)

    def through_a_helper(model, clips, scale):
        return recover(model, clips, scale)

    assert computes() and not computes()
    assert computes(some=clips[1:3]) and computes(scale=(1.0, 3.0)) and computes(power=2) and computes(through_a_helper)
    monkeypatch.setitem(globals(), "STEPS", 3)
    assert computes() and computes(through_a_helper) and not computes(through_a_helper)
    model.transformer.proj_out.bias.data += 1
    assert computes()


def test_what_cannot_be_cached_safely_is_refused(model, clips):
    table = clips.table

    def reads_a_table_from_outside(model, some):
        return {"count": [len(table)] * len(some)}

    with pytest.raises(TypeError, match="reads_a_table_from_outside uses a value whose changes cannot be told"):
        physnb.resumable(reads_a_table_from_outside, model, clips)
    with pytest.raises(ValueError, match="a row of each column"):
        physnb.resumable(recover, model, clips[:2], np.ones(3))
    with pytest.raises(FloatingPointError, match="not finite: scale"):
        physnb.resumable(recover, model, clips[:1], np.array([np.nan]))
