"""What has no baseline: work avoided, a warm cache, importing, and growth with the number of clips."""

import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event

import pandas as pd
import psutil

import physnb
from physnb.speed.studies import one_category
from physnb.speed.timing import in_turns, rows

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


def _peak(finished: Event) -> float:
    """Megabytes, sampled every 20 ms."""
    process, peak = psutil.Process(), 0
    while not finished.wait(0.02):
        peak = max(peak, process.memory_info().rss)
    return peak / 1e6


def _growth(counts: list[int], repeats: int) -> pd.DataFrame:
    """The peak is the first turn's, since later ones start from the memory that it left."""
    model, peaks = physnb.load_backbone(BACKBONE), dict[int, float]()

    def record(clips: physnb.Clips) -> None:
        with ThreadPoolExecutor(1) as pool:
            peak = pool.submit(_peak, finished := Event())
            try:
                physnb.activations(model, clips, 4, cache=False)
            finally:
                finished.set()
        peaks.setdefault(len(clips), peak.result())

    physnb.activations(model, _clips(counts[0]), 2, cache=False)
    seconds, _ = in_turns({f"{count:,} clips": partial(record, _clips(count)) for count in counts}, repeats)
    return rows("ten times the clips", BACKBONE, seconds).assign(peak_mb=list(peaks.values()))


def scaling(repeats: int, count: int = 100) -> pd.DataFrame:
    """In a process of its own, whose memory holds nothing of the other rows'."""
    script = (
        "import json, sys, physnb.speed.costs as c; c._growth(*json.load(sys.stdin)).to_csv(sys.stdout, index=False)"
    )
    given = json.dumps([[count, 10 * count], repeats])
    return pd.read_csv(io.StringIO(subprocess.check_output([sys.executable, "-c", script], input=given, text=True)))
