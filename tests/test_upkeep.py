import os
import subprocess
import sys
import time

import numpy as np
import pytest

import physnb
from physnb.disk import has_entry, read_entry, scratch_folder, write_entry


def aged(path, days):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.utime(path, (time.time() - days * 86_400,) * 2)
    return path


@pytest.fixture
def keys(cache):
    """A megabyte each, last used 10, 20, 30 and 40 days ago."""
    names = ["features/a/1", "features/a/2", "prompts/3", "replies/model/4"]
    for number, key in enumerate(names, 1):
        write_entry(key, {"x": np.zeros(10**6, np.uint8)})
        aged(cache / "v1" / key, 10 * number)
    return names


def test_an_empty_cache_has_no_size():
    assert physnb.cache_size().sum().tolist() == physnb.prune_cache(days=0).sum().tolist() == [0, 0]


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({}, [1, 1, 1, 1]),
        ({"days": 15}, [1, 0, 0, 1]),
        ({"gigabytes": 0.0025}, [1, 1, 0, 1]),
        ({"days": 0, "kinds": "replies"}, [1, 1, 1, 0]),
    ],
)
def test_pruning_takes_only_what_is_asked_for(keys, cache, options, left):
    foreign = [aged(cache / name, 99) for name in ("notes.tmp", "videos/features/a.mp4", "scratch/mine/a/b")]
    stale, fresh = aged(cache / "v1/features/a/.1.tmp", 1), aged(cache / "v1/features/a/.2.tmp", 0)
    assert physnb.prune_cache(**options).gigabytes["total"] == pytest.approx(sum(left) / 1000, rel=0.01)
    assert list(map(has_entry, keys)) == left
    assert all(file.exists() for file in (*foreign, fresh)) and not stale.exists()


def test_reading_an_entry_counts_as_using_it(keys):
    read_entry(keys[2])
    physnb.prune_cache(days=1)
    assert list(map(has_entry, keys)) == [0, 0, 1, 1]


def test_a_killed_processs_scratch_goes_and_a_live_ones_stays(cache):
    folder, remove = scratch_folder()
    (folder / "a").mkdir()
    script = "import os, physnb.disk as d; f, keep = d.scratch_folder(); (f / 'a').mkdir(); os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", script])
    assert len(list((cache / "scratch").iterdir())) == 2
    physnb.prune_cache()
    assert list((cache / "scratch").iterdir()) == [folder]
    remove()


@pytest.mark.parametrize("options", [{"days": -1}, {"kinds": "files"}, {"gigabytes": "5"}, {"days": 0, "kinds": "."}])
def test_bad_options_delete_nothing(keys, options):
    with pytest.raises(ValueError, match=r"must be a number|cannot be pruned|how much"):
        physnb.prune_cache(**options)
    assert all(map(has_entry, keys))
