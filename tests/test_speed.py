"""That the benchmark's arms do the same work. Nothing here depends on a time."""

import pytest
import torch
from tiny import GENERATORS

import physnb
from physnb.speed import benchmark, costs, inversion, studies


@pytest.mark.parametrize("kind", GENERATORS)
def test_the_tuned_path_gives_the_recipes_features(folder_of, kind):
    folder = str(folder_of(kind))
    full = inversion.measure(physnb.load_backbone(folder), kind, 1)
    tables = [full, studies.interventions(folder, 1, count=2, steps=2)]
    rounding = 5e-2 if torch.cuda.is_available() else 1e-3
    assert all(table.difference.count() >= 2 and table.difference.max() < rounding for table in tables)
    assert full.set_index("arm").seconds["ceiling"] > 0


@pytest.mark.parametrize("kind", ["wan", "videomae"])
def test_both_arms_of_the_study_record_the_same(folder_of, kind):
    table = studies.heatmap(str(folder_of(kind)), 1, scenes=5, steps=10).query("arm == 'physnb'").set_index("work")
    assert table.difference["its activations"] < 5e-2


def test_the_probes_score_as_the_scikit_learn_loop_does():
    assert studies.probes(120, 3, 1, width=64).difference.max() < 0.02


def test_the_rows_without_a_baseline():
    tables = costs.avoided(1, count=1), costs.overheads(1, count=2), costs.scaling(1, count=2)
    assert [len(table) for table in tables] == [4, 2, 2]
    assert list(tables[2].arm) == ["2 clips", "20 clips"] and (tables[2].peak_mb > 100).all()


@pytest.mark.parametrize(("options", "message"), [({"parts": ["wan"]}, "choose from"), ({"repeats": 0}, "from 1")])
def test_bad_options_are_refused_before_anything_runs(options, message):
    with pytest.raises(ValueError, match=message):
        benchmark(**options)
