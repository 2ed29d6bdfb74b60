"""What has no baseline: work avoided, a warm cache, importing, and growth with the number of clips."""

from __future__ import annotations

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import pandas as pd
import psutil

import physnb
from physnb.speed.studies import one_category
from physnb.speed.timing import in_turns, rows, timed

BACKBONE = "mini-wan"


def _clips(count: int) -> physnb.Clips:
    return physnb.load_clips("voe", scenes=-(-count // 32))[:count]


def avoided(repeats: int, count: int = 32) -> pd.DataFrame:
    """Each arm does less than the first, so none is the same work done faster."""
    record = partial(physnb.activations, physnb.load_backbone(BACKBONE), one_category(count)[:count])
    record(100)
    arms = {
        "100 steps, 11 levels": partial(record, 100, cache=False),
        "stopping at t = 0.5": partial(record, 100, t=0.5, cache=False),
        "20 steps": partial(record, 20, cache=False),
        "from the cache": partial(record, 100),
    }
    return rows("work avoided", f"{BACKBONE}, {count} clips", in_turns(arms, repeats)[0])


def overheads(repeats: int, count: int = 1000) -> pd.DataFrame:
    """Ten steps fill the cache as well as a hundred, since both have eleven levels. Each turn has its clips afresh."""
    model = physnb.load_backbone(BACKBONE)
    physnb.activations(model, _clips(count), 10)
    fresh = [_clips(count) for _ in range(repeats)]
    warm, _ = in_turns({"physnb": lambda: physnb.activations(model, fresh.pop(), 10)}, repeats)
    start, _ = in_turns(
        {"physnb": lambda: subprocess.run([sys.executable, "-c", "import physnb"], check=True)}, repeats
    )
    tables = [
        rows("warm activations", f"{BACKBONE}, {count:,} clips", warm),
        rows("import physnb", "new Python", start),
    ]
    return pd.concat(tables).assign(speedup=float("nan"))


def _in_this_process(counts: list[int], repeats: int) -> None:
    """Print the seconds and the peak megabytes of each run, sampled every 10 ms."""
    model, process = physnb.load_backbone(BACKBONE), psutil.Process()
    physnb.activations(model, _clips(min(counts)), 2, cache=False)
    for count in counts * repeats:
        with ThreadPoolExecutor(1) as pool:
            run, peak = pool.submit(timed, partial(physnb.activations, model, _clips(count), 4, cache=False)), 0
            while wait([run], 0.01).not_done:
                peak = max(peak, process.memory_info().rss)
        print(count, run.result()[0], peak / 1e6)


def scaling(repeats: int, count: int = 100) -> pd.DataFrame:
    """In a process of its own, whose memory holds nothing of the other rows'."""
    command = [sys.executable, "-m", __name__, *map(str, (repeats, count, 10 * count))]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    runs = pd.DataFrame([map(float, line.split()) for line in lines], columns=["count", "seconds", "peak"])
    runs = runs.assign(arm=runs["count"].map("{:,.0f} clips".format), repeat=runs.index // 2)
    table = rows(
        "ten times the clips", BACKBONE, runs.pivot(index="repeat", columns="arm", values="seconds")[runs.arm[:2]]
    )
    return table.assign(peak_mb=runs.peak[:2])  # of the first turn: later ones start from the memory that it left


if __name__ == "__main__":
    _in_this_process([int(count) for count in sys.argv[2:]], int(sys.argv[1]))
