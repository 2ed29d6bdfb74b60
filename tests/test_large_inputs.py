import numpy as np
import psutil
import pytest
from helpers import as_activations, counting, write_video
from hypothesis import given
from hypothesis import strategies as st

import physnb
from physnb import container, memory, video
from physnb.probes.grid import metrics, scene_pairs

KINDS = {
    "mp4": {"codec": "libx264", "pixels": "yuv420p"},
    "mkv": {},
    "webm": {"codec": "libvpx", "pixels": "yuv420p"},
    "mts": {"codec": "libx264", "pixels": "yuv420p"},
    "avi": {"codec": "mpeg4", "pixels": "yuv420p"},
    "gif": {"codec": "gif", "pixels": "rgb8"},
}


@pytest.fixture(scope="module", params=KINDS)
def long(request, tmp_path_factory):
    texture = np.random.default_rng(0).integers(256, size=(32, 2032, 1), dtype=np.uint8).repeat(3, 2)
    frames = [np.ascontiguousarray(texture[:, n : n + 32]) for n in range(2000)]
    path = write_video(tmp_path_factory.mktemp("long") / f"a.{request.param}", frames, **KINDS[request.param])
    return path, np.stack(list(video.each_frame(path)))


@given(st.sets(st.integers(0, 1999), min_size=1, max_size=6).map(sorted))
def test_seeking_gives_the_frames_of_a_plain_decode(long, indices):
    path, every = long
    found = [frame.to_ndarray(format="rgb24") for frame, _ in container.frames_at(path, indices)]
    np.testing.assert_array_equal(found, every[indices])


def test_a_late_part_of_a_long_file_costs_only_its_own_frames(long, monkeypatch):
    (path, every), seen, decoded = long, [], container.decoded
    if path.suffix == ".gif":
        pytest.skip("a GIF has one key frame")
    video.check_video(path)
    monkeypatch.setattr(container, "decoded", lambda *given: (seen.append(1) or one for one in decoded(*given)))
    np.testing.assert_array_equal(physnb.read_video(path, start=190, end=191), every[1900:1910])
    assert len(seen) < 800


def test_what_cannot_fit_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    path = write_video(tmp_path / "4k.mkv", counting(8, 2160, 3840))
    monkeypatch.setattr(memory, "available", lambda: 5e7)
    with monkeypatch.context() as patch, pytest.raises(MemoryError, match=r"4k\.mkv would take 0\.2 GB.*frames="):
        patch.setattr(video, "stamps", None)
        physnb.read_video(path)
    clips = physnb.load_clips(path)
    with pytest.raises(MemoryError, match="3 clips would take"):
        clips[[0, 0, 0]].read(1)
    assert clips.read(17, 32).shape == (1, 17, 32, 32, 3)


def test_a_containers_cap_counts(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("3000\n")
    (tmp_path / "memory.stat").write_text("anon 1000\nfile 1500\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.available() == 2000 or not psutil.LINUX
    (tmp_path / "memory.max").write_text("max\n")
    assert memory.available() > 2000


def test_a_manifest_of_100000_rows_loads_and_one_fault_in_it_decodes_nothing(tmp_path, monkeypatch):
    (tmp_path / "a.mp4").touch()
    rows = "path,start,plausible,scene\n" + "".join(f"a.mp4,{n},{n % 2},{n // 4}\n" for n in range(100_000))
    (tmp_path / "clips.csv").write_text(rows)
    assert physnb.load_clips(tmp_path / "clips.csv")[-1].sources[0].start == 99_999
    (tmp_path / "clips.csv").write_text(rows + "b.mp4,0,1,0\n")
    monkeypatch.setattr("physnb.manifest.unreadable", None)
    with pytest.raises(ValueError, match=r"row 100002: .*b\.mp4 does not exist$"):
        physnb.load_clips(tmp_path / "clips.csv")


def test_few_scenes_of_many_clips_can_be_probed():
    """They hold 250 million pairs."""
    plausible, scene = np.arange(100_000) % 2 == 0, np.arange(100_000) // 10_000
    values = np.random.default_rng(0).normal(~plausible * 2**0.5)[:, None, None, None]
    scores = physnb.probe_grid(as_activations(values, plausible=plausible, scene=scene), 1)
    assert scores.pairwise.item() == pytest.approx(0.841, abs=0.01)


@given(st.lists(st.tuples(st.integers(-2, 2), st.booleans(), st.sampled_from("abc")), max_size=12))
def test_counting_pairs_by_rank_equals_listing_them(rows):
    rows = [*rows, (0, True, "a"), (1, False, "a")]
    logits, implausible, scenes = map(np.array, zip(*rows, strict=True))
    listed = [(np.sign(a - b) + 1) / 2 for a, x, s in rows for b, y, t in rows if x and not y and s == t != "c"]
    found = metrics(logits[None], implausible, (scenes != "c")[None], scene_pairs(implausible, scenes))
    assert found["pairwise"] == pytest.approx(np.mean(listed))
