import json
import runpy

import nbformat
import pandas as pd
import pytest
import yaml
from dvc.repo import Repo
from helpers import write_video
from scripted import obliging, said

import physnb
from physnb.cache import METHOD
from physnb.project import ROOT, Run, notebooks, results, sources
from physnb.project.__main__ import VJEPA2

NAMES = sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb"))
MINI = sources.params()["mini"]


@pytest.mark.parametrize("name", NAMES)
def test_notebooks_are_stored_executed_and_small(name):
    cells = [cell for cell in notebooks.read(name).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not [output for cell in cells for output in cell.outputs if output.get("name") == "stderr"]
    assert (ROOT / "notebooks" / f"{name}.ipynb").stat().st_size < 1e6


@pytest.mark.parametrize("name", [name for name in NAMES if name != "11_your_own"])
def test_a_notebooks_defaults_are_the_mini_profile(name):
    (cell,) = [cell for cell in notebooks.read(name).cells if "parameters" in cell.metadata.get("tags", [])]
    defaults = dict(line.split("  #")[0].split(" = ") for line in cell.source.splitlines())
    for key, value in yaml.safe_load((ROOT / "params.yaml").read_text())["mini"][name].items():
        assert defaults[key] == repr(value).replace("'", '"')


def test_a_misspelt_parameter_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="no parameter 'stepz'; it has profile, backbone"):
        notebooks.execute("02_probe_heatmaps", {"stepz": 4}, tmp_path / "out.ipynb")


def test_only_code_reaches_the_costly_stages():
    notebook = notebooks.read("02_probe_heatmaps")
    before = notebooks.code(notebook)
    for cell in notebook.cells:
        cell.update({"source": "new prose"} if cell.cell_type == "markdown" else {"outputs": [], "execution_count": 99})
    assert notebooks.code(notebook) == before
    notebook.cells.append(nbformat.v4.new_code_cell("1"))
    assert notebooks.code(notebook) != before
    recording = notebooks.code(notebooks.read("02_probe_heatmaps", recording_only=True))
    assert "run.activations" in recording and "plot.heatmap" not in recording


@pytest.mark.parametrize(
    ("name", "values"),
    [
        (
            "01_inversion_fidelity",
            {"dataset": "parabolas", "steps": 2, "published_steps": 3, "count": 2, "step_counts": [5, 10]},
        ),
        ("02_probe_heatmaps", {"scenes": 5, "steps": 2, "seeds": 2}),
        ("02_probe_heatmaps", {"dataset": "voe-360", "scenes": 5, "steps": 2, "protocol": "released"}),
        ("03_interventions", {"dataset": "voe-360", "scenes": 5, "count": 2, "steps": 2, "alphas": [0.5]}),
        (
            "05_steps_and_heun",
            {"scenes": 5, "step_counts": [2, 4], "coarse": 2, "count": 2, "call_counts": [2, 4], "seeds": 2},
        ),
        ("09_controls", {"scenes": 5, "steps": 2, "seeds": 2, "permutations": 3}),
        ("08_physical_parameters", {"scenes": 10, "steps": 2, "seeds": 2, "targets": ["x0"]}),
    ],
)
def test_a_notebook_runs_for_another_backbone(name, values, tiny_folder, tmp_path):
    executed = notebooks.execute(name, values | {"backbone": str(tiny_folder)}, tmp_path / "out.ipynb")
    assert any("image/png" in out.get("data", {}) for cell in executed.cells for out in cell.get("outputs", []))


def test_the_width_experiment_trains_and_probes_when_no_table_matches(tmp_path):
    training = {"widths": [32, 64], "blocks": 1, "training_seeds": 2, "training_steps": 2, "training_clips": 16}
    executed = notebooks.execute(
        "04_width_trend", training | {"scenes": 5, "steps": 2, "seeds": 2}, tmp_path / "o.ipynb"
    )
    assert "width 32 minus width 64" in str([cell.get("outputs") for cell in executed.cells])


def test_the_speed_notebook_runs_with_any_part_alone(tmp_path):
    executed = notebooks.execute("12_speed", {"parts": ["scaling"], "repeats": 1}, tmp_path / "o.ipynb")
    assert "ten times the clips" in str([cell.get("outputs") for cell in executed.cells])


@pytest.mark.parametrize("prompts", [None, ["a ball", "a ring", "a"]])
def test_the_language_notebook_runs_on_a_server(server, tmp_path, prompts):
    manifest(tmp_path, physnb.load_clips("voe-360", scenes=9)[:36])
    small = {"split": [2, 2, 2], "frames": 1, "iterations": 1, "count": 3, "rated": 2, "steps": 2}
    values = small | {
        "url": server.url,
        "prompts": prompts,
        "sheets": not prompts,
        "dataset": str(tmp_path / "clips.csv"),
    }
    outputs = str(
        [
            cell.get("outputs")
            for cell in notebooks.execute("06_physis_lang_captions", values, tmp_path / "o.ipynb").cells
        ]
    )
    assert "language and probe" in outputs and ("probe and simulator" in outputs) == (not prompts)


def manifest(folder, clips, **columns):
    paths = [write_video(folder / f"{row}.mkv", video).name for row, video in enumerate(clips.read())]
    clips.table[["plausible", "scene"]].assign(path=paths, **columns).to_csv(folder / "clips.csv", index=False)
    return str(folder / "clips.csv")


def test_the_training_notebook_runs_on_your_own_clips_and_a_server(server, tiny_folder, tmp_path):
    server.script = lambda body: "No" if "in one word" in said(body) else obliging(body)
    clips = physnb.load_clips("voe-360", scenes=9)[:36]
    plausible = clips[clips.table.plausible.to_numpy(bool)]
    sets = {"training": plausible[:4], "gallery": plausible[4:]}
    values = {name: manifest(tmp_path / name, one, caption="a ball bounces") for name, one in sets.items()}
    values |= {"backbone": str(tiny_folder), "dataset": manifest(tmp_path, clips), "url": server.url, "judge": "a"}
    values |= {"prompts": ["a ball bounces", "a ring bounces"], "held_out": ["it bounces", "it melts"], "student": None}
    values |= {"added": 2, "recipe": {"steps": 1, "batch": 2}, "live": 1, "repeats": 2, "seeds": 2, "steps": 2}
    executed = notebooks.execute("07_physis_lang_training", values, tmp_path / "o.ipynb")
    assert "retrieval beats look-alikes" in str([cell.get("outputs") for cell in executed.cells])


def test_the_steering_notebook_runs_for_another_small_generator(tmp_path):
    values = {"backbone": "mini-ltx", "count": 6, "development": 2, "live": 2, "alphas": [0.1], "steps": 2}
    values["dataset"] = manifest(tmp_path, physnb.load_clips("voe-360", scenes=9)[:36])
    executed = notebooks.execute("10_know_to_show", values, tmp_path / "o.ipynb")
    assert "chance is 0.50" in str([cell.get("outputs") for cell in executed.cells])


def test_your_own_notebook_runs_on_a_folder_of_unrelated_videos_and_a_second_pipeline(tiny_folder, tmp_path):
    for row, video in enumerate(physnb.load_clips("voe-360", scenes=1).read()):
        write_video(tmp_path / "мои видео" / ("real", "generated")[row % 2] / f"={row}.mkv", video)
    values = {"backbone": str(tiny_folder), "videos": str(tmp_path / "мои видео"), "classes": ["real", "generated"]}
    values |= {"independent": True, "generated": str(tmp_path / "мои видео" / "real"), "other": "mini-wan"}
    values |= {"steps": 2, "seeds": 2, "output": str(tmp_path / "out")}
    executed = notebooks.execute("11_your_own", values, tmp_path / "o.ipynb")
    assert "Backwards fails 1 of 6" in str([cell.get("outputs") for cell in executed.cells])
    assert sorted(pd.read_csv(tmp_path / "out/ranking.csv").path) == sorted(f"'={row}.mkv" for row in range(0, 12, 2))
    assert pd.read_csv(tmp_path / "out/comparison.csv").detectable.notna().all()


def test_the_controls_run_for_an_encoder(folder_of, tmp_path):
    values = {"backbone": str(folder_of("videomae")), "dataset": "voe-360", "scenes": 5, "seeds": 2, "permutations": 3}
    outputs = str(
        [cell.get("outputs") for cell in notebooks.execute("09_controls", values, tmp_path / "o.ipynb").cells]
    )
    assert "shuffled frames" in outputs and "forward noising" not in outputs


def test_every_figure_is_a_png_and_a_pdf():
    found = [{file.with_suffix("") for file in (ROOT / "figures/mini").rglob(f"*.{kind}")} for kind in ("png", "pdf")]
    assert found[0] == found[1]


def test_held_activations_are_opened_without_a_model_only_if_they_match(tiny_folder, clips, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "ROOT", tmp_path)
    (tmp_path / "params.yaml").write_text("workers: null")
    Run("mini", str(tiny_folder)).activations("arm", clips[:2], steps=2)
    assert not (tmp_path / "data").exists()
    made = Run("mini", str(tiny_folder), save=True).activations("arm", clips[:2], steps=2)

    monkeypatch.setattr(physnb, "load_backbone", lambda *_, **__: 1 / 0)
    later = Run("mini", str(tiny_folder))
    assert (later.activations("arm", clips[:2], steps=2).values == made.values).all()
    for other_clips, options in [(clips[:2], {"steps": 4}), (clips[1:3], {"steps": 2})]:
        with pytest.raises(ZeroDivisionError):
            later.activations("arm", other_clips, **options)


def test_backbones_that_end_alike_keep_their_results_apart():
    names = ["mini-wan", "tuned/mini-wan", "other/mini-wan"]
    assert len({Run("mini", name).path("figures", "heatmap.png") for name in names}) == 3


def test_results_on_another_dataset_never_replace_the_profiles(tmp_path):
    runs = [
        Run.of("09_controls", "mini", "mini-wan", True, name) for name in ("voe", "voe-360", str(tmp_path / "m.csv"))
    ]
    assert len({run.path("data/sweeps", "controls") for run in runs}) == 3
    assert runs[0].path("data/sweeps", "controls") == ROOT / "data/sweeps/mini/mini-wan/controls"


def test_nbval_allows_rounding_and_nothing_more():
    output = runpy.run_path(str(ROOT / "notebooks" / "conftest.py"))["Output"]
    assert output("shape  0.90 -0.00 holds") == output("shape 0.89  +0.01 holds")
    assert output("0.001") != output("0.010")
    for other in ("shape 0.85 0.00 holds", "shape 0.90 0.00 undecided", "shape 0.90 holds"):
        assert output("shape 0.90 0.00 holds") != output(other)


def test_dvc_sends_nothing_and_knows_every_result():
    repo = Repo(str(ROOT))
    assert repo.config["core"]["analytics"] is repo.config["core"]["check_update"] is False
    outputs = {output.fs_path for output in repo.index.outs}
    for name in (*MINI["backbones"], VJEPA2["backbone"]):
        for folder in ("figures/mini", "data/results/mini"):
            assert {str(path) for path in (ROOT / folder / name).iterdir()} <= outputs


def test_the_frozen_vjepa2_table_is_of_todays_clips_splits_and_settings():
    folder, clips = ROOT / "data/results/mini/vjepa2-vitl/voe-360", physnb.load_clips("voe-360")
    made = json.loads((folder / "settings.json").read_text())
    assert (made["clips"], made["method"], made["frames"]) == (clips.digest(), METHOD, VJEPA2["frames"])
    assert (made["protocol"], len(made["revision"]), len(clips)) == ("ours", 40, 360)
    today = physnb.probe_grid(physnb.baselines.first_minus_last(clips))
    splits = results.studies("mini", "splits").query("dataset == 'voe-360' and arm == 'trained'")
    assert splits.groupby("backbone").split.agg(list).tolist() == [today.split.tolist()] * (len(MINI["backbones"]) + 1)


@pytest.mark.parametrize("name", MINI["sampled"])
def test_the_stored_sample_quality_meets_its_targets(name):
    table = pd.read_csv(ROOT / "data/results/mini" / name / "sample_quality.csv")
    shares = table.query("videos == 'samples' and material == 'all'").set_index("measure").share
    assert shares.keeps_objects >= 0.7 and shares.behaves_as_prompted >= 0.6
