"""Load a caption benchmark: the simulator's, or a file of assertions."""

from pathlib import Path

import pandas as pd

from physnb.clips import Clips, VideoFile, raise_all
from physnb.files import PathLike
from physnb.lang.benchmark import Assertion, Benchmark
from physnb.lang.lines import read_lines
from physnb.lang.simulated import simulated


def load_benchmark(name: PathLike, *, count: int | None = None) -> Benchmark:
    """`"simulated"`, with `count` videos (by default 24), or a JSON Lines file of assertions: see docs/language.md."""
    if name == "simulated":
        return simulated(24 if count is None else count)
    if not Path(name).expanduser().is_file():
        raise FileNotFoundError(f"{str(name)!r} is neither a file of assertions nor 'simulated'.")
    if count is not None:
        raise ValueError("count= goes with 'simulated'. To take some of a file's videos, slice the benchmark.")
    if not (rows := read_lines(name, Assertion)):
        raise ValueError(f"{name} holds no assertions.")
    table, folder = pd.DataFrame([row.model_dump() for row in rows]), Path(name).expanduser().parent
    clip, files = pd.factorize(table.path.map(lambda path: (folder / Path(path).expanduser()).resolve()))
    table = table.assign(clip=clip, true=True).drop_duplicates(["clip", "text"]).reset_index(drop=True)
    clips = Clips(table.drop_duplicates("clip")[["path"]], [VideoFile(file) for file in files])
    benchmark = Benchmark(clips, table[["clip", "id", "type", "text", "true"]])
    bare = clips.table.path.drop(benchmark.asked()["clip"].unique()).tolist()
    raise_all("Each video needs an assertion that is a Cause, a Law or an Effect. These have none:", bare)
    clips.check()
    return benchmark
