import shutil

import h5py
import miniatures
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import physnb
from physnb.datasets import inflevel
from physnb.probes.splits import deal


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize(("name", "count"), [("intphys", 60), ("inflevel", 120), ("phyworld", 3)])
def test_a_copy_is_read_in_place_and_left_alone(name, count, tiny, tmp_path):
    root = getattr(miniatures, name)(tmp_path / "my copy")
    before, clips = listing(root), physnb.load_clips(name, root=root)
    assert len(clips) == len(set(clips.digests())) == count
    assert physnb.activations(tiny, clips[:2], 1).sizes["clip"] == 2
    assert physnb.load_clips(name, root=next(root.iterdir())).digest() == clips.digest()
    assert listing(root) == before
    with pytest.raises(FileNotFoundError, match=r"root=.*https://"):
        physnb.load_clips(name)
    with pytest.raises(ValueError, match="is not"):
        physnb.load_clips(name, root=tmp_path)


def test_intphys_reads_the_scene_and_not_its_depth(tmp_path):
    clips = physnb.load_clips("intphys", root=miniatures.intphys(tmp_path))
    assert clips.table.category.unique().tolist() == ["permanence", "shape", "continuity"]
    assert (clips.table.groupby("scene").plausible.agg(["size", "sum"]) == [4, 2]).all(axis=None)
    second = np.asarray(Image.open(tmp_path / "dev/O1/01/1/scene/scene_002.png"))[..., :3]
    np.testing.assert_array_equal(clips[0].read()[0, 1], second)


def test_intphys_gives_the_labels_of_the_answer_key(samples, tmp_path):
    key = pd.read_csv(samples / "intphys/intphys_pairs.csv", sep=";").to_dict("records")
    labels = {(r["Property"], r["id"], r[f"Video{n}"] + 1): bool(r[f"Label{n}"]) for r in key for n in (1, 2)}
    table = physnb.load_clips("intphys", root=miniatures.intphys(tmp_path, labels, frames=1)).table
    assert (len(table), table.plausible.sum(), table.scene.nunique()) == (360, 180, 90)
    found = dict(zip(table.path, table.plausible, strict=True))
    assert found == {f"{block}/{number:02d}/{clip}/scene": label for (block, number, clip), label in labels.items()}


def test_every_fault_of_an_intphys_is_named(tmp_path):
    dev = miniatures.intphys(tmp_path) / "dev"
    (dev / "O1/01/2/status.json").unlink()
    (dev / "O1/02/1/status.json").write_text('{"header": {"is_possible": "false"}}')
    (dev / "O2/03/4/scene/scene_003.png").unlink()
    shutil.rmtree(dev / "O3/05/3")
    with pytest.raises(ValueError, match=r"(?s)01/2/status.json is missing.*02/1.*is_possible.*\[3, 3, 3, 2\].*05/3"):
        physnb.load_clips("intphys", root=tmp_path)


def test_the_older_intphys_is_refused_rather_than_guessed(samples, tmp_path):
    shutil.copytree(next((samples / "intphys/v1_quadruplets").iterdir()), tmp_path / "O1/01")
    with pytest.raises(ValueError, match="IntPhys 2019"):
        physnb.load_clips("intphys", root=tmp_path)


def test_all_real_inflevel_names_get_their_labels_and_no_split_parts_a_trial(samples, tmp_path):
    pairs = pd.concat(pd.read_csv(file) for file in (samples / "inflevel").glob("*.csv"))
    expected = {
        row[f"vid{n}_path"]: row[f"vid{n}_label"] == "possible" for row in pairs.to_dict("records") for n in "12"
    }
    for name in expected:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    table = physnb.load_clips("inflevel", root=tmp_path).table
    assert len(table) == 5496 and dict(zip(table.path, table.plausible, strict=True)) == expected
    assert table.groupby("category").scene.nunique().to_dict() == {"continuity": 96, "gravity": 197, "solidity": 75}
    assert table.groupby("category").official_group.nunique().to_dict() == {
        "continuity": 576,
        "gravity": 591,
        "solidity": 225,
    }
    folds = table.assign(fold=deal(~table.plausible.to_numpy(), table.scene.to_numpy(str), seed=0))
    by_trial = folds.groupby(table.path.str.replace(r"/(center|left|right)__", "/", regex=True))
    assert (by_trial.fold.nunique() == 1).all() and by_trial.camera.nunique().max() == 3


words = st.from_regex(r"[a-z]+(_[a-z]+)?", fullmatch=True)


@given(cover=words, thing=words, trial=st.sampled_from(["vv", "ii", "vi", "iv"]))
def test_an_inflevel_scene_spans_cameras_and_directions(cover, thing, trial):
    views = [("left", "LR"), ("right", "LR"), ("left", "RL")]
    rows = [inflevel._row("continuity", f"{at}__continuity__{cover}__{thing}__{trial}__{way}.mp4") for at, way in views]
    assert (len({row["scene"] for row in rows}), len({row["official_group"] for row in rows})) == (1, 3)
    assert {row["plausible"] for row in rows} == {trial[0] == trial[1]}


def test_only_the_authors_protocols_part_an_inflevel_scene(tmp_path):
    clips = physnb.load_clips("inflevel", root=miniatures.inflevel(tmp_path))[:40]
    acts = physnb.baselines.order_free(clips, 4, 8)
    counts = [physnb.probe_grid(acts, 1, protocol=name).iloc[0] for name in ("ours", "paper", "released")]
    assert [(row.train_scenes, row.test_scenes) for row in counts] == [(3, 2), (6, 4), (8, 2)]


def test_an_odd_inflevel_name_is_an_error(tmp_path):
    (tmp_path / "gravity").mkdir()
    for name in ("center__gravity__cup__toy__vv.mp4", "center__gravity__cup__toy__ui (1).mp4"):
        (tmp_path / "gravity" / name).touch()
    with pytest.raises(ValueError, match=r"(?s)ui \(1\).*vv\.mp4 is not named"):
        physnb.load_clips("inflevel", root=tmp_path)


@pytest.mark.parametrize("merged", [True, False])
def test_phyworld_takes_position_from_the_track_and_keeps_videos_with_their_rows(tmp_path, merged):
    clips = physnb.load_clips("phyworld", root=miniatures.phyworld(tmp_path, merged=merged))
    expected = [[1, 8, 0.7, 2.8], [2, 8, 0.51, 0.59], [3, 8, 1.4, 4]]
    np.testing.assert_allclose(clips.table[["x0", "y0", "radius", "vx0"]], expected, rtol=1e-6)
    assert clips.table.in_distribution.tolist() == [True, False, True]
    np.testing.assert_allclose(clips.read().mean((1, 2, 3, 4)), [0, 40, 80], atol=3)


def test_real_phyworld_rows_fall_in_their_published_ranges(samples, tmp_path):
    rows = pd.read_csv(samples / "phyworld/parabola_eval_init_rows.csv")
    clips = physnb.load_clips("phyworld", root=miniatures.phyworld(tmp_path, rows[["init_col0", "init_col1"]].values))
    assert clips.table.in_distribution.tolist() == ((rows.shard == 0) & (rows.row < 160)).tolist()


def test_a_broken_phyworld_is_named(tmp_path):
    path = miniatures.phyworld(tmp_path) / "parabola_eval.hdf5"
    with h5py.File(path, "r+") as file:
        file["video_streams/00000"][1] = np.zeros(9, np.uint8)
    with pytest.raises(ValueError, match=r"hdf5/00000/1 cannot be read"):
        physnb.load_clips("phyworld", root=path).check()
    with h5py.File(path, "r+") as file:
        del file["init_streams/00001"]
        file["init_streams/00001"] = np.zeros((1, 4))
    with pytest.raises(ValueError, match="one ball"):
        physnb.load_clips("phyworld", root=path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match="cannot be read as HDF5"):
        physnb.load_clips("phyworld", root=path)
