import tracemalloc

import numpy as np
import pytest
from helpers import counting, write_video

from physnb import read_video


def shown(video):
    return video[:, 0, 0, 0].tolist()


def test_frames_are_spread_over_the_whole_clip(tmp_path):
    path = write_video(tmp_path / "a b ü.mkv", counting(21))
    np.testing.assert_array_equal(read_video(path), counting(21))
    assert shown(read_video(path, frames=5)) == [0, 5, 10, 15, 20]
    assert shown(read_video(path, start=0.5, end=0.8)) == [5, 6, 7]
    assert shown(read_video(path, frames=4, start=1.9)) == [19, 19, 20, 20]


def test_a_variable_rate_is_sampled_by_time(tmp_path):
    path = write_video(tmp_path / "a.mkv", counting(5), times=[0, 100, 200, 300, 4000])
    assert shown(read_video(path, frames=5)) == [0, 3, 3, 3, 4]


def test_the_short_side_is_scaled_and_the_centre_cropped(tmp_path):
    frames = np.zeros((2, 32, 96, 3), np.uint8)
    frames[:, :, 28:68] = 200
    video = read_video(write_video(tmp_path / "a.mkv", frames), size=16)
    assert video.shape == (2, 16, 16, 3)
    assert (video == 200).all()


def test_rotation_and_pixel_aspect_are_applied(tmp_path):
    frames = np.zeros((2, 32, 64, 3), np.uint8)
    frames[:, :, 32:] = 255
    lossy = {"codec": "mpeg4", "pixels": "yuv420p"}
    turned = read_video(write_video(tmp_path / "a.mp4", frames, rotation=90, **lossy))
    np.testing.assert_allclose(turned, np.rot90(frames, axes=(1, 2)), atol=12)
    assert read_video(write_video(tmp_path / "b.mp4", frames, aspect=2, **lossy)).shape == (2, 32, 128, 3)


def test_a_file_cut_short_is_refused(tmp_path):
    path = write_video(tmp_path / "a.mkv", np.random.default_rng(0).integers(256, size=(60, 16, 16, 3), dtype=np.uint8))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match="cut short"):
        read_video(path, frames=5)


def test_faults_name_the_file(tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    with pytest.raises(ValueError, match=r"notes\.mp4 cannot be read"):
        read_video(tmp_path / "notes.mp4")
    with pytest.raises(FileNotFoundError, match=r"gone\.mp4"):
        read_video(tmp_path / "gone.mp4")
    with pytest.raises(ValueError, match="in seconds"):
        read_video(write_video(tmp_path / "a.mkv", counting(10)), start=0, end=9)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirror", [False, True])
def test_every_turn_and_mirror_of_the_display_matrix_is_applied(tmp_path, turns, mirror):
    frames = np.zeros((2, 32, 64, 3), np.uint8)
    frames[:, :16, :16] = 255
    path = write_video(tmp_path / "a.mov", frames, codec="png", pixels="rgb24", rotation=90 * turns, mirror=mirror)
    np.testing.assert_array_equal(read_video(path), np.rot90(frames, turns, axes=(1, 2))[:, :, :: -1 if mirror else 1])


@pytest.mark.parametrize("pixels", ["gray", "gray16le", "yuv420p10le"])
def test_grey_and_deep_formats_keep_their_brightness(tmp_path, pixels):
    frames = 50 * counting(6)
    np.testing.assert_allclose(read_video(write_video(tmp_path / "a.mkv", frames, pixels=pixels)), frames, atol=3)


def test_memory_follows_the_frames_kept(tmp_path):
    path = write_video(tmp_path / "a.mkv", np.zeros((1500, 64, 64, 3), np.uint8))
    tracemalloc.start()
    read_video(path, frames=4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 1500 * 64 * 64 * 3


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("av1_video.mkv", (125, 360, 640)),
        ("bt601_full_range.mp4", (60, 240, 320)),
        ("h265_10bits.mp4", (30, 200, 200)),
        ("intphys_depth_gray.gif", (102, 128, 128)),
        ("nasa_13013.mp4", (390, 270, 480)),
        ("nasa_13013_rotated.mp4", (17, 480, 270)),
        ("newtonscradle.gif", (36, 150, 200)),
        ("test_non_zero_start.mp4", (12, 112, 199)),  # its pixels are 224:225
        ("testsrc2_odd_height_and_width_444.mp4", (25, 241, 321)),
        ("testsrc2_vp9.webm", (30, 720, 1280)),
        ("transparent.webm", (150, 200, 200)),
    ],
)
def test_awkward_real_files_have_the_frames_that_a_player_shows(samples, name, shape):
    whole = read_video(samples / "awkward" / name)
    assert whole.shape == (*shape, 3)
    np.testing.assert_array_equal(read_video(samples / "awkward" / name, frames=3)[[0, -1]], whole[[0, -1]])
