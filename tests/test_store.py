import gc

import numpy as np
import pytest
import xarray as xr
from helpers import as_activations, quadruplets

import physnb
from physnb import store


@pytest.fixture
def acts():
    return quadruplets(np.random.default_rng(0), scenes=6, signal=(0, 2), levels=2)


def test_a_round_trip_is_lazy_and_probes_alike(acts, tmp_path):
    physnb.save_activations(acts, tmp_path / "ü dir" / "acts")
    opened = physnb.open_activations(tmp_path / "ü dir" / "acts")
    assert not opened.variable._in_memory
    assert physnb.probe_grid(opened, 2).equals(physnb.probe_grid(acts, 2))
    assert opened.attrs == acts.attrs
    assert opened.scene.values.tolist() == acts.scene.values.tolist()


def test_unknown_labels_survive(tmp_path):
    physnb.save_activations(as_activations(np.ones((2, 1, 1, 2)), plausible=[True, None]), tmp_path / "acts")
    opened = physnb.open_activations(tmp_path / "acts")
    np.testing.assert_array_equal(opened.plausible, [1, np.nan])
    assert opened.scene.values.tolist() == ["", ""]


def test_a_selection_can_replace_the_folder_it_is_read_from(acts, tmp_path):
    physnb.save_activations(acts, tmp_path / "acts")
    physnb.save_activations(physnb.open_activations(tmp_path / "acts").sel(t=0.5), tmp_path / "acts")
    np.testing.assert_array_equal(physnb.open_activations(tmp_path / "acts"), acts.sel(t=[0.5]))
    assert [path.name for path in tmp_path.iterdir()] == ["acts"]


def test_a_lost_chunk_is_never_probed_as_data(acts, tmp_path):
    physnb.save_activations(acts, tmp_path / "acts")
    next(path for path in (tmp_path / "acts" / "activations" / "c").rglob("*") if path.is_file()).unlink()
    with pytest.raises(ValueError, match="not finite"):
        physnb.probe_grid(physnb.open_activations(tmp_path / "acts"), 2)


def test_another_folder_is_neither_replaced_nor_opened(acts, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(FileExistsError):
        physnb.save_activations(acts, tmp_path)
    with pytest.raises(FileNotFoundError, match="does not hold activations"):
        physnb.open_activations(tmp_path)
    assert (tmp_path / "thesis.tex").exists()


def test_a_zarr_store_with_other_arrays_is_not_replaced(acts, tmp_path):
    physnb.save_activations(acts, tmp_path / "acts")
    xr.Dataset({"mine": ("row", [1, 2])}).to_zarr(tmp_path / "acts", mode="a", consolidated=False)
    with pytest.raises(FileExistsError):
        physnb.save_activations(acts, tmp_path / "acts")


def test_a_large_result_is_never_whole_in_memory_and_its_scratch_goes_with_it(
    tiny, clips, cache, tmp_path, monkeypatch
):
    whole = physnb.activations(tiny, clips[:7], 2, cache=False)
    monkeypatch.setattr(store, "SLAB_BYTES", 3 * whole[0].nbytes)
    physnb.activations(tiny, clips[2:4], 2)
    level = physnb.activations(tiny, clips[:7], 2).sel(t=[0.5])
    gc.collect()
    assert not level.variable._in_memory
    physnb.save_activations(level, tmp_path / "acts")
    assert not level.variable._in_memory
    opened = physnb.open_activations(tmp_path / "acts")
    np.testing.assert_allclose(opened, whole.sel(t=[0.5]), atol=1e-5)
    assert opened.attrs == whole.attrs and opened.path.values.tolist() == whole.path.values.tolist()
    del level
    gc.collect()
    assert list((cache / "scratch").iterdir()) == []


def test_labels_of_every_kind_survive_being_written_in_slabs(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SLAB_BYTES", 8)
    acts = as_activations(np.ones((3, 1, 1, 2)), plausible=[True, False, True], scene=["", "a", "a longer 名"])
    physnb.save_activations(acts, tmp_path / "acts")
    opened = physnb.open_activations(tmp_path / "acts")
    assert opened.encoding["chunks"][0] == 1
    assert (opened.plausible.values.tolist(), opened.scene.values.tolist()) == (
        [True, False, True],
        ["", "a", "a longer 名"],
    )
