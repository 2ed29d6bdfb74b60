import runpy

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from physnb.project import notebooks, sources, sweeps

SCALE = 2
FROZEN = sources.stages()["sweep"]["foreach"]


def scaled():
    print("ran")
    return {"values": pd.DataFrame({"scene": ["007", "NA"], "value": [SCALE / 3, None], "flag": [True, False]})}


def test_tables_are_read_back_only_if_code_inputs_and_files_are_unchanged(tmp_path, capsys, monkeypatch):
    def runs(rerun=None, save=True):
        pd.testing.assert_frame_equal(sweeps.kept(scaled, tmp_path, rerun, save)["values"], expected)
        return bool(capsys.readouterr().out)

    expected = scaled()["values"].round(5)
    assert runs(save=False) and not list(tmp_path.iterdir())
    assert runs() and not runs() and not runs(rerun=False) and runs(rerun=True)
    (tmp_path / "values.csv").write_text("scene,value,flag\n007,9,True\n")
    assert runs() and not runs()
    monkeypatch.setitem(globals(), "SCALE", 3)
    expected = scaled()["values"].round(5)
    with pytest.raises(ValueError, match="made with other SCALE, and rerun is False"):
        runs(rerun=False)
    with pytest.raises(TypeError, match="not 'false'"):
        runs(rerun="false")
    assert runs()


@given(
    st.lists(st.text(st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from(',"\n'), min_size=1), min_size=1)
)
def test_names_come_back_as_they_were(tmp_path, names):
    def function():
        return {"table": pd.DataFrame({"category": names, "value": 1.5})}

    sweeps.kept(function, tmp_path, True, True)
    assert sweeps.kept(function, tmp_path, False, False)["table"].category.tolist() == names


@pytest.mark.skipif(torch.cuda.is_available(), reason="the stored sweeps are of fp32, and a GPU's default is bf16")
@pytest.mark.parametrize("stage", FROZEN)
def test_a_frozen_sweep_is_of_todays_code_weights_clips_and_settings(stage, tmp_path, from_the_hub):
    name, backbone = FROZEN[stage]["notebook"], FROZEN[stage]["backbone"]
    notebook = notebooks.read(name, recording_only=True)
    (cell,) = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    values = notebooks.parameters(name, "mini") | {"backbone": backbone, "rerun": False}
    for role in {"captioner", "writer"} & values.keys():
        from_the_hub(values[role])
    cell.source += "".join(f"\n{key} = {value!r}" for key, value in values.items())
    (script := tmp_path / "sweep.py").write_text(notebooks.code(notebook), encoding="utf-8")
    names = runpy.run_path(str(script))
    assert all(len(table) for table in (names.get("tables") or names["frozen"]).values())
