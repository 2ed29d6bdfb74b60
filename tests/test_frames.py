import numpy as np
import pytest
from helpers import counting
from PIL import Image

from physnb import load_clips, read_video


def write(folder, names):
    for name, frame in zip(names, counting(len(names)), strict=True):
        Image.fromarray(frame).convert("L").save(folder / f"{name}.png")


@pytest.mark.parametrize(
    "names",
    [
        [f"frame_{index}" for index in range(12)],
        [f"shot1.{index}" for index in range(12)],
        ["t_0.00", "t_0.25", "t_0.50", "t_1.00", "t_10.00"],
        ["a", "b", "c"],
    ],
)
def test_a_folder_of_frames_is_read_in_natural_order(tmp_path, names):
    write(tmp_path, names)
    assert read_video(tmp_path)[:, 0, 0, 0].tolist() == list(range(len(names)))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["t_0.0", "t_0.25", "t_0.5"], r"t_0\.5\.png comes before t_0\.25\.png"),
        (["f1", "f2", "thumb"], r"like f1\.png, but also thumb\.png"),
        (["depth_1", "depth_2", "rgb_1", "rgb_2"], r"but also rgb_1\.png"),
    ],
)
def test_names_that_leave_the_frames_in_doubt_are_refused(tmp_path, names, message):
    write(tmp_path, names)
    with pytest.raises(ValueError, match=message):
        read_video(tmp_path, frames=2, size=8)


def test_a_frame_of_another_size_is_named(tmp_path):
    write(tmp_path, ["1", "2", "3"])
    Image.new("RGB", (20, 10)).save(tmp_path / "2.png")
    for read in (load_clips(tmp_path).check, lambda: read_video(tmp_path, size=8)):
        with pytest.raises(ValueError, match=r"2\.png is 20x10, and 1\.png is 16x16"):
            read()


def test_frames_are_turned_upright_and_16_bits_are_scaled(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.full((8, 16), 0x4000, np.uint16)).save(tmp_path / "1.png", exif=exif)
    np.testing.assert_array_equal(read_video(tmp_path), np.full((1, 16, 8, 3), 0x40))
