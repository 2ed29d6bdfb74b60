import os
import uuid

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from physnb import disk
from physnb.cache import FeatureCache
from physnb.files import digest_file, replacing

levels = st.lists(st.integers(0, 5), min_size=1, unique=True)


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("xy"), levels, st.booleans()), max_size=12))
def test_the_cache_behaves_as_a_dictionary(operations):
    run, model, rng = uuid.uuid4().hex, {}, np.random.default_rng(0)
    for setting, clip, points, write in operations:
        cache, keys = FeatureCache({"run": run, "setting": setting}), [(setting, clip, point) for point in points]
        if write:
            cache.put(clip, points, features := rng.normal(size=(len(points), 2, 3)).astype(np.float32))
            model.update(zip(keys, features, strict=True))
        elif all(key in model for key in keys):
            np.testing.assert_array_equal(cache.get(clip, points), [model[key] for key in keys])
        else:
            assert cache.get(clip, points) is None


@given(position=st.integers(0, 10_000), bit=st.integers(0, 7), truncate=st.booleans())
def test_any_damage_reads_as_absent(cache, position, bit, truncate):
    disk.write_entry("entry", {"values": np.arange(20.0)})
    content = bytearray((path := next(cache.rglob("entry"))).read_bytes())
    content[position % len(content)] ^= 1 << bit
    path.write_bytes(content[: position % len(content)] if truncate else content)
    assert disk.read_entry("entry") == {}


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file", "old")]


def test_a_cache_that_cannot_be_written_is_named(cache):
    cache.write_text("a file where the folder should be")
    with pytest.raises(OSError, match="PHYSNB_CACHE"):
        disk.write_entry("entry", {"values": np.zeros(1)})


def test_a_remembered_digest_follows_an_edit(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "_LARGE", 1)
    (path := tmp_path / "weights").write_text("one")
    os.utime(path, (0, 0))
    assert disk.remembered_digest(path) == disk.remembered_digest(path) == digest_file(path)
    path.write_text("two")
    assert disk.remembered_digest(path) == digest_file(path)
