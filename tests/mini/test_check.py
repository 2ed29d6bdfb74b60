import numpy as np
import pytest

import physnb
from physnb.mini.check import check
from physnb.mini.draw import draw
from physnb.mini.scenes import stream, throw
from physnb.mini.tracking import track
from physnb.mini.world import MATERIALS, Shot, in_view


def test_true_clips_pass_and_violated_ones_fail():
    clips = physnb.load_clips("voe", scenes=6, seed=7)
    lawful = check(clips.read()).lawful
    assert lawful[clips.table.plausible].mean() > 0.95
    assert lawful[~clips.table.plausible].mean() < 0.03


def test_tracks_are_found_to_a_fraction_of_a_pixel(clips):
    for source in clips[::4].sources:
        sightings, _, screen = track(source.read(None, None))
        for truth in source.shot.tracks:
            (found,) = [one for one in sightings if one.material == truth.material]
            clear = in_view(truth.xy[:, 0], screen)
            assert np.abs(found.xy - truth.xy)[clear].max() < 0.3 / 32
            assert (found.shape == truth.shape)[clear].all()


@pytest.mark.parametrize("material", MATERIALS)
def test_behaviour_is_read_from_motion_and_not_from_colour(material):
    for index, colour in enumerate(MATERIALS):
        motion = throw(stream("check", index), material, "ring")
        (row,) = check([draw(Shot((type(motion)(**vars(motion) | {"material": colour}),)), 64)]).itertuples()
        assert row.objects == {colour: MATERIALS[material].behaviour}
        assert row.lawful == (colour == material)


def test_empty_frozen_and_noisy_videos_fail(clips):
    videos = clips[::8].read()
    frozen = [np.repeat(video[[frame]], 17, axis=0) for video in videos for frame in (0, -1)]
    noisy = np.random.default_rng(0).integers(256, size=videos[0].shape, dtype=np.uint8)
    assert not check([draw(Shot(())), draw(Shot((), wall=0.3)), videos[0] * 0, noisy, *frozen]).lawful.any()
