import numpy as np
import pytest
from helpers import counting, write_video
from PIL import Image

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


def test_a_folder_of_frames_is_read_in_natural_order(tmp_path):
    for index, frame in enumerate(counting(12)):
        Image.fromarray(frame).convert("L").save(tmp_path / f"frame_{index}.png")
    assert shown(read_video(tmp_path)) == list(range(12))


def test_frames_are_turned_upright_and_16_bits_are_scaled(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.full((8, 16), 0x4000, np.uint16)).save(tmp_path / "1.png", exif=exif)
    np.testing.assert_array_equal(read_video(tmp_path), np.full((1, 16, 8, 3), 0x40))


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


def test_awkward_real_files_are_read(samples):
    files = sorted((samples / "awkward").iterdir())
    assert {read_video(file, frames=5, size=32).shape for file in files} == {(5, 32, 32, 3)}
