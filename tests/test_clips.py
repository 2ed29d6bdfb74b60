import csv
from unicodedata import normalize

import numpy as np
import pytest
from helpers import calls, counting, write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import physnb

names = st.text(st.characters(categories=("L", "N", "P", "Zs")), min_size=1).map(str.strip).filter(bool)
names = names.map(lambda name: normalize("NFC", name))
spellings = st.sampled_from([("1", True), ("TRUE", True), ("yes", True), ("0", False), ("False", False), ("No", False)])


@pytest.fixture
def folder(tmp_path):
    for name in ("clip 10.mkv", "clip 2.mkv", "deep/ü.MKV"):
        write_video(tmp_path / "videos" / name, counting(10))
    (tmp_path / "videos" / "._clip 2.mkv").write_text("a macOS leftover")
    return tmp_path / "videos"


def test_a_folder_gives_unlabelled_clips_in_natural_order(folder):
    clips = physnb.load_clips(folder)
    assert clips.table.path.tolist() == ["clip 2.mkv", "clip 10.mkv", "deep/ü.MKV"]
    assert clips.table.plausible.isna().all()
    assert clips.read(frames=3, size=8).shape == (3, 3, 8, 8, 3)


def test_a_linked_folder_is_followed(folder):
    (folder / "link").symlink_to(write_video(folder.parent / "elsewhere" / "b.mkv", counting(2)).parent)
    assert "link/b.mkv" in physnb.load_clips(folder).table.path.tolist()


@given(
    rows=st.lists(st.tuples(spellings, names), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
)
def test_a_manifest_reads_the_same_however_it_was_saved(folder, rows, separator, encoding, case):
    with (folder / "list.csv").open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerows([map(case, ["scene", "path", "plausible", "start"]), ["", "", ""]])
        writer.writerows([scene, "clip 2.mkv", text, index / 10] for index, ((text, _), scene) in enumerate(rows))
    table = physnb.load_clips(folder / "list.csv").table
    assert table[["plausible", "scene"]].values.tolist() == [[label, scene] for (_, label), scene in rows]


def test_an_accent_is_the_same_in_either_form(folder):
    (folder / "list.csv").write_text("path,scene\ndeep/\u00fc.MKV,\u00e9\ndeep/u\u0308.MKV,e\u0301\n", "utf-8")
    clips = physnb.load_clips(folder / "list.csv")
    assert len(set(clips.digests())) == clips.table.scene.nunique() == 1


def test_start_and_end_cut_a_clip_and_change_its_digest(folder):
    (folder / "list.csv").write_text("path,start,end\nclip 2.mkv,0.2,0.5\nclip 2.mkv\n")
    clips = physnb.load_clips(folder / "list.csv")
    assert clips[0].read()[0, :, 0, 0, 0].tolist() == [2, 3, 4]
    assert len(set(clips.digests())) == 2


def test_a_manifests_problems_are_listed_together(folder):
    (folder / "list.csv").write_text("path,plausible,end\nclip 2.mkv,maybe\n\ngone.mp4,1\nclip 2.mkv,1,0:05\nx,1,2,3\n")
    with pytest.raises(ValueError, match=r"(?s)row 2.*maybe.*row 4.*gone\.mp4.*row 5.*0:05.*row 6.*4 cells"):
        physnb.load_clips(folder / "list.csv")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "name its columns"),
        (b"file,label\na,1", "'path'.*file,label"),
        (b"path\n", "no clips"),
        (b"path\n\xfc.mp4", "UTF-8"),
    ],
)
def test_an_unusable_manifest_says_why(tmp_path, content, message):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        physnb.load_clips(tmp_path / "list.csv")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(FileNotFoundError, match=r"voe, .*intphys"):
        physnb.load_clips("veo")


def test_slices_keep_labels_and_pixels_together():
    videos = np.stack([counting(3) + index for index in range(5)])
    clips = physnb.Clips.from_arrays(videos, scene=list("abcde"))
    assert clips[1::2].table.scene.tolist() == ["b", "d"]
    np.testing.assert_array_equal(clips[1::2].read(), videos[1::2])
    np.testing.assert_array_equal(clips[clips.table.scene > "c"].read(), videos[3:])
    with pytest.raises(ValueError, match="uint8"):
        physnb.Clips.from_arrays(videos / 255)


def test_folders_of_frames_are_clips_where_there_are_no_videos(tmp_path):
    for name in ("take 10", "take 2"):
        (tmp_path / name).mkdir()
        Image.fromarray(counting(1)[0]).save(tmp_path / name / "1.png")
    assert physnb.load_clips(tmp_path).table.path.tolist() == ["take 2", "take 10"]
    assert physnb.load_clips(tmp_path / "take 2").read().shape == (1, 1, 16, 16, 3)


def test_damage_deep_in_any_file_is_found_before_the_model_runs(folder, tiny):
    cut = write_video(folder / "cut.mkv", np.random.default_rng(0).integers(256, size=(60, 16, 16, 3), dtype=np.uint8))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    (folder / "frames").mkdir()
    Image.fromarray(counting(1)[0]).save(folder / "frames/1.png")
    (folder / "frames/2.png").write_bytes((folder / "frames/1.png").read_bytes()[:45])
    rows, problems = "path,end\nclip 2.mkv\ncut.mkv\nframes\nclip 10.mkv,30\n", r"(?s)cut short.*2\.png.*lasts 1\.00 s"
    (folder / "list.csv").write_text(rows)
    with calls(tiny) as sizes, pytest.raises(ValueError, match=problems):
        physnb.activations(tiny, physnb.load_clips(folder / "list.csv"), 2, batch_size=1)
    assert sizes == []
    (folder / "list.csv").write_text(rows + "gone.mp4\n")
    with pytest.raises(ValueError, match=problems + r".*row 6.*gone\.mp4"):
        physnb.load_clips(folder / "list.csv")


def test_a_check_is_remembered_until_the_file_changes(tmp_path, monkeypatch):
    clips = physnb.load_clips(video := write_video(tmp_path / "one.mkv", counting(5)))
    clips.check()
    with monkeypatch.context() as patched:
        patched.setattr("physnb.clips.check_video", lambda *_: 1 / 0)
        clips.check()
    video.write_bytes(b"no video")
    with pytest.raises(ValueError, match=r"one\.mkv"):
        clips.check()


def test_a_decimal_comma_is_read_only_between_semicolons(tmp_path):
    write_video(tmp_path / "one.mkv", counting(9))
    (manifest := tmp_path / "clips.csv").write_text("path;start;end\none.mkv;0,2;0,55\n")
    assert physnb.load_clips(manifest).table[["start", "end"]].values.tolist() == [[0.2, 0.55]]
    manifest.write_text('path,end\none.mkv,"1,500"\n')
    with pytest.raises(ValueError, match="row 2: end is '1,500'"):
        physnb.load_clips(manifest)


def test_natural_order_ignores_case(tmp_path):
    for name in ("Clip_10.mkv", "clip_2.mkv"):
        write_video(tmp_path / name, counting(2))
    assert physnb.load_clips(tmp_path).table.path.tolist() == ["clip_2.mkv", "Clip_10.mkv"]


def test_one_clip_in_two_scenes_of_a_category_is_refused(folder):
    rows = "path,scene,category\nclip 2.mkv,a,x\nclip 2.mkv,a,x\nclip 2.mkv,b,y\n"
    (folder / "list.csv").write_text(rows)
    assert len(physnb.load_clips(folder / "list.csv")) == 3
    (folder / "list.csv").write_text(rows + "deep/../clip 2.mkv,c,x\n")
    with pytest.raises(ValueError, match="row 5: row 2 has this clip in another scene"):
        physnb.load_clips(folder / "list.csv")
