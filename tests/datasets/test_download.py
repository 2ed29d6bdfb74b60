import hashlib
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import miniatures
import pytest

import physnb
from physnb.datasets.download import Download


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder, and the address on loopback that serves it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (folder := tmp_path / "served").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_archive_is_verified_unpacked_and_fetched_once(served, tmp_path):
    (folder, url), target = served, tmp_path / "downloads" / "intphys"
    with tarfile.open(folder / "dev.tar.gz", "w:gz") as archive:
        archive.add(miniatures.intphys(tmp_path / "made") / "dev", "dev")
    with pytest.raises(ValueError, match="MD5 hash"):
        Download(f"{url}/dev.tar.gz", "md5:" + "0" * 32, 60, None).into(target)
    assert not target.exists()
    download = Download(
        f"{url}/dev.tar.gz", "md5:" + hashlib.md5((folder / "dev.tar.gz").read_bytes()).hexdigest(), 60, None
    )
    download.into(target)
    (folder / "dev.tar.gz").unlink()
    download.into(target)
    assert len(physnb.load_clips("intphys", root=target)) == 60
    assert list(target.parent.iterdir()) == [target]


def test_a_plain_file_is_kept_as_it_is(served, tmp_path):
    miniatures.phyworld(served[0])
    Download(f"{served[1]}/parabola_eval.hdf5", None, 3, None).into(tmp_path / "phyworld")
    assert len(physnb.load_clips("phyworld", root=tmp_path / "phyworld")) == 3


@pytest.mark.parametrize(("name", "kept"), [("../../escaped", 1), ("cut short", 0.5)])
def test_a_bad_archive_leaves_no_dataset(served, tmp_path, name, kept):
    with tarfile.open(path := served[0] / "a.tar.gz", "w:gz") as archive:
        archive.add(__file__, name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match="cannot be unpacked"):
        Download(f"{served[1]}/a.tar.gz", None, 1, None).into(tmp_path / "downloads" / "a")
    assert [file.name for file in (tmp_path / "downloads").iterdir()] == ["a.tar.gz"]
