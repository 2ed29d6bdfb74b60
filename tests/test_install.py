"""The package apart from its checkout."""

import ast
import graphlib
import re
import shutil
import subprocess
import sys
import zipfile

from physnb.project import ROOT

BARE = """
import socket, sys
sys.path.insert(0, sys.argv[1])
sys.modules.update(dict.fromkeys("IPython ipykernel ipywidgets nbformat papermill traitlets dvc ray pooch".split()))
socket.socket.connect = socket.getaddrinfo = lambda *_: sys.exit("the network was used")
import physnb
assert physnb.__file__.startswith(sys.argv[1])
load = physnb.load_clips
physnb.load_clips = lambda name: load(name, scenes=5)[:20]
"""
EXTRAS = """
for needs in (lambda: physnb.load_backbone("mini-wan", workers=2), lambda: __import__("physnb.project.notebooks")):
    try:
        needs()
    except ImportError as error:
        print(error)
"""


def test_a_wheel_runs_the_readme_offline_in_an_empty_folder_with_no_extra(tmp_path):
    source, empty = tmp_path / "source", tmp_path / "empty"
    shutil.copytree(ROOT / "physnb", source / "physnb", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    how = "-m pip wheel --quiet --no-deps --no-index --no-build-isolation --wheel-dir".split()
    subprocess.run([sys.executable, *how, tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert {file.relative_to(source).as_posix() for file in source.glob("physnb/**/*.*")} <= set(wheel.namelist())
    empty.mkdir()
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    command = [sys.executable, "-c", BARE + example + EXTRAS, tmp_path / "site"]
    said = subprocess.run(command, cwd=empty, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert [file.name for file in empty.iterdir()] == ["heatmap.png"]
    assert "pip install '.[ray]'" in said and "pip install '.[notebooks]'" in said


def imports():
    """For each module, those of ours that it imports to run, at its top or within a function."""
    files = {".".join(file.relative_to(ROOT).with_suffix("").parts): file for file in ROOT.glob("physnb/**/*.py")}
    graph = {}
    for name, file in files.items():
        body = [node for node in ast.parse(file.read_bytes()).body if not isinstance(node, ast.If)]
        found = [node for top in body for node in ast.walk(top) if isinstance(node, ast.ImportFrom)]
        named = {f"{node.module}.{alias.name}" for node in found for alias in node.names}
        graph[name] = (named | {node.module for node in found}) & set(files)
    return graph


def test_imports_flow_one_way():
    layers = [
        "files extras memory disk tables frames container video clips writer manifest folders",
        "datasets upkeep protocols published",
        "cpu batches hooks integrators attention cluster backbones",
        "flow fingerprint",
        "cache store recorder record sweep tokens baselines checks",
        "probes",
        "plot",
        "mini lang names",
        "speed project __init__",
    ]
    height = {name: level for level, names in enumerate(layers) for name in names.split()}
    graph = imports()
    graphlib.TopologicalSorter(graph).prepare()
    pairs = [(name, other) for name in graph for other in graph[name]]
    assert [(a, b) for a, b in pairs if height[a.split(".")[1]] < height[b.split(".")[1]]] == []
