import functools
from pathlib import Path

import matplotlib
import pytest
import torch
from hypothesis import HealthCheck, settings
from scripted import serving
from tiny import write

import physnb

matplotlib.use("agg")
settings.register_profile(
    "seeded", derandomize=True, max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Each test has an empty cache of its own."""
    monkeypatch.setenv("PHYSNB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def samples():
    folder = Path(__file__).parents[2] / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip("the real sample files are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """A small random-weight folder of the given kind, written once."""
    return functools.cache(lambda kind: write(kind, tmp_path_factory.mktemp(f"tiny-{kind}")))


@pytest.fixture(scope="session")
def tiny_folder(folder_of):
    return folder_of("wan")


@pytest.fixture
def tiny(tiny_folder):
    return physnb.load_backbone(tiny_folder, device="cpu")


@pytest.fixture(scope="session")
def clips():
    """Eight clips of each category."""
    return physnb.load_clips("voe", scenes=2)


@pytest.fixture
def noise():
    return torch.randn(3, 4, 2, 4, 4, generator=torch.Generator().manual_seed(1))


@pytest.fixture
def server():
    with serving() as found:
        yield found


@pytest.fixture
def remote(server):
    return physnb.lang.load_model("scripted", url=server.url)


@pytest.fixture(scope="session")
def from_the_hub():
    """A real language model, loaded once."""

    @functools.cache
    def load(name):
        try:
            model = physnb.lang.load_model(name)
            assert model.weights.folder
        except OSError as error:
            pytest.skip(f"the hub did not supply {name}: {error}")
        return model

    return load
