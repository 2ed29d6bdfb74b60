"""The pieces of notebook 11."""

import numpy as np
import pandas as pd
import pytest
from helpers import counting, quadruplets, write_video
from PIL import Image

import physnb
from physnb.probes.grid import check_labels
from physnb.probes.splits import labels
from physnb.probes.statistics import POWER, paired


def folder_with(root, *names):
    for name in names:
        write_video(root / name, counting(2))
    return root


def test_folders_give_labels_categories_and_scenes(tmp_path):
    names = "fall/implausible/a/1.mkv", "fall/Plausible/a/2.mkv", "stray.mkv"
    table = physnb.load_clips(folder_with(tmp_path, *names)).table
    assert table[["plausible", "scene", "category"]][:2].values.tolist() == [[False, "a", "fall"], [True, "a", "fall"]]
    with pytest.raises(ValueError, match=r"missing for:\n- stray\.mkv"):
        labels(physnb.baselines.file_metadata(physnb.load_clips(tmp_path)), independent=True)


def test_other_names_are_labels_only_when_asked_and_namesakes_share_a_scene(tmp_path):
    folder_with(tmp_path, "generated/a.mkv", "generated/b.mkv", "real/a.avi", "real/c.mkv")
    assert physnb.load_clips(tmp_path).table.plausible.isna().all()
    acts = physnb.baselines.file_metadata(physnb.load_clips(tmp_path, classes=["real", "generated"]))
    with pytest.raises(ValueError, match="independent=True"):
        labels(acts, independent=False)
    implausible, scenes = labels(acts, independent=True)
    assert implausible.tolist() == [1, 1, 0, 0] and pd.factorize(scenes)[0].tolist() == [0, 1, 0, 2]
    with pytest.raises(ValueError, match="both real/ and fake/"):
        physnb.load_clips(tmp_path, classes=["real", "fake"])


@pytest.mark.parametrize(("column", "value"), [("scene", "another"), ("plausible", False)])
def test_a_copy_in_another_scene_or_with_another_label_is_refused(tiny, column, value):
    clips = physnb.load_clips("voe-360", scenes=5)[[*range(20), 0]]
    check_labels(clips)
    clips.table.loc[20, ["path", column]] = "copy", value
    for probing in (lambda: check_labels(clips), lambda: physnb.probe_grid(physnb.activations(tiny, clips, 1), 1)):
        with pytest.raises(ValueError, match=r"one video.*\n- permanence-000/1, copy$"):
            probing()


def test_two_perfect_scores_on_a_few_scenes_decide_nothing():
    scores = physnb.probe_grid(quadruplets(np.random.default_rng(0), 8, signal=(50,), channels=1), 5)
    row = physnb.compare(scores, scores).iloc[0]
    assert (row.verdict, row.sigma, row.sigma_control) == ("undecided", 0.5, 0.5) and row.detectable > 0.1


def test_paths_may_hold_spaces_and_any_script(tmp_path, tiny, clips, monkeypatch):
    home = tmp_path / "мои 视频 (شش) 100% [a]: é"
    monkeypatch.setenv("PHYSNB_CACHE", str(home / "cache #1?"))
    physnb.write_video(home / "-a b %d 🎱.mp4", clips[0].read()[0])
    (home / "表.csv").write_text("path\n-a b %d 🎱.mp4\n", encoding="utf-8")
    (home / "模型").symlink_to(tiny.source)
    monkeypatch.setattr("physnb.store.SLAB_BYTES", 1)
    acts = physnb.activations(physnb.load_backbone(home / "模型"), physnb.load_clips(home / "表.csv"), 2)
    physnb.save_activations(acts, home / "a #1?.zarr")
    assert physnb.open_activations(home / "a #1?.zarr").path.item() == physnb.load_clips(home).table.path.item()


def test_file_facts_are_the_files(tmp_path, clips):
    file = write_video(tmp_path / "a.mkv", counting(20, 16, 32))
    (tmp_path / "frames").mkdir()
    Image.new("RGB", (8, 6)).save(tmp_path / "frames" / "1.png")
    (tmp_path / "m.csv").write_text("path,start\na.mkv,0.5\nframes,\n")
    facts, size = physnb.baselines.file_facts(physnb.load_clips(tmp_path / "m.csv")), file.stat().st_size
    assert facts.iloc[0].tolist() == pytest.approx([size, 32, 16, 10, 1.5, 4 * size])
    assert facts.loc[1, ["width", "height"]].tolist() == [8, 6]
    with pytest.raises(ValueError, match="Only clips that are files"):
        physnb.baselines.file_metadata(clips)


def test_another_models_grid_gives_its_noise_levels(tiny, folder_of, clips):
    other = physnb.load_backbone(folder_of("cogvideox"), device="cpu")
    own, matched = (physnb.activations(other, clips[:1], 4, grid=grid) for grid in (None, tiny.grid(4)))
    assert matched.sigma.values.tolist() == tiny.grid(4) != own.sigma.values.tolist()
    assert not np.allclose(own, matched)
    np.testing.assert_array_equal(physnb.activations(other, clips[:1], 4, grid=other.grid(4), cache=False), own)
    for grid in (tiny.grid(3), tiny.grid(4)[::-1]):
        with pytest.raises(ValueError, match="5 noise levels that fall"):
            physnb.activations(other, clips[:1], 4, grid=grid)


def test_held_out_surprise_finds_a_signal_and_never_memorises():
    acts = quadruplets(np.random.default_rng(0), signal=(0, 12), channels=100)
    right = [((physnb.held_out_surprise(acts, 0.5, block) < 0) == acts.plausible).mean() for block in (0, 1)]
    assert right[0] < 0.62 and right[1] > 0.85


def test_the_detectable_difference_is_detected_as_often_as_stated():
    """With no overlap between splits, so that the truth is known."""
    rng, splits = np.random.default_rng(0), pd.DataFrame({"category": "a", "seed": range(20), "split": ""})
    splits = splits.assign(train_scenes=1, test_scenes=0, accuracy=0.0)

    def trial(gain):
        return paired(splits.assign(accuracy=rng.normal(gain, 0.1, 20)), splits, power=POWER).iloc[0]

    detectable = np.mean([trial(0).detectable for _ in range(50)])
    assert np.mean([trial(detectable).low > 0 for _ in range(200)]) == pytest.approx(POWER, abs=0.08)


def test_a_preview_marks_the_crop_that_the_model_gets(tmp_path, tiny, folder_of):
    clips = physnb.load_clips(write_video(tmp_path / "a.mkv", counting(5, 40, 100)))
    assert physnb.plot.preview(tiny, clips).axes[0].patches[0].get_bbox().extents.tolist() == [30, 0, 70, 40]
    assert physnb.plot.preview(physnb.load_backbone(folder_of("vjepa2")), clips).axes[0].patches[0].get_width() < 36


def test_a_table_keeps_text_as_text(tmp_path):
    table = pd.DataFrame({"name": ["=1+1", "+cmd|x", "@a", "+ reasoning", "a"], "value": -1.5}).set_index("name")
    physnb.write_table(tmp_path / "a.csv", table)
    found = pd.read_csv(tmp_path / "a.csv")
    assert found.name.tolist() == ["'=1+1", "'+cmd|x", "'@a", "+ reasoning", "a"] and (found.value == -1.5).all()
