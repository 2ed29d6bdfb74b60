"""The official scorers' output, as a row of ratings for each video."""

from pathlib import Path, PureWindowsPath
from statistics import fmean

import pandas as pd

from physnb.lang.suites.reading import GENERAL, PHYGENBENCH, csv_table, having, json_table, numbers

_STAGES = ["single", "multi_gpt", "video_gpt"], ["single", "multi_llava", "video_intern"]  # closed and open models
_MOTION = {
    "spatial": ("spatial_iou_v1", "variance_spatial"),
    "spatiotemporal": ("spatiotemporal_iou_v1", "variance_spatiotemporal_iou"),
    "weighted": ("weighted_spatial_iou_v1", "variance_weighted_spatial"),
    "mse": ("v1_mse", "variance_mse"),
}


def _phygenbench(path: Path) -> pd.DataFrame:
    stages = sorted({*_STAGES[0], *_STAGES[1]})
    table = having(json_table(path), [*stages, "caption", "main_category"], path)
    scores = pd.DataFrame({name: numbers(table[name], 0, 3, path) for name in stages})
    rating = sum(scores[names].mean(axis=1).round() for names in _STAGES) // 2
    return pd.DataFrame(
        {"video": table.caption, "category": table.main_category.replace(PHYGENBENCH), "rating": rating}
    )


def _videophy2(path: Path) -> pd.DataFrame:
    """The people's ratings are one file. The automatic rater's are two, in a folder."""
    if not path.is_dir():
        table = csv_table(path, "caption")
        if "score" in table:
            raise ValueError(f"{path} holds one of two ratings. Name the folder of output_sa.csv and output_pc.csv.")
        table["rater"] = "people"
        if len(table.get("model_name", pd.Series()).unique()) > 1:
            table["category"] = table.model_name
            table["rater"] = "people, pooled over the models of by_category"
        return table.rename(columns={"video_url": "video"})
    files = {name: path / f"output_{name}.csv" for name in ("sa", "pc")}
    sa, pc = (
        having(csv_table(file, "videopath"), ["caption", "score"], file).rename(columns={"score": name})
        for name, file in files.items()
    )
    if sorted(sa.videopath) != sorted(pc.videopath):
        raise ValueError(f"{files['sa']} and {files['pc']} rate different videos.")
    return sa.merge(pc[["videopath", "pc"]]).rename(columns={"videopath": "video"})


def _mean(cell: str) -> float | str:
    """Of one number, or of a list of one for each frame. Anything else is left for `numbers` to name."""
    try:
        return fmean(map(float, cell.replace("np.float64(", "").replace(")", "").strip("[]").split(",")))
    except ValueError:
        return cell


def _physics_iq(path: Path) -> pd.DataFrame:
    table, views = csv_table(path, "scenario"), []
    for view in ("perspective-left", "perspective-center", "perspective-right"):
        ours = [f"{name}{end}" for name in _MOTION for end in ("", "_reference")]
        theirs = [f"{name}_{view}" for pair in _MOTION.values() for name in pair]
        found = having(table, theirs, path)[theirs].map(_mean).set_axis(ours, axis=1)
        views.append(found.assign(video=f"{view}_" + table.scenario.map(lambda one: PureWindowsPath(one).name)))
    return pd.concat(views, ignore_index=True)


def _phyground(path: Path) -> pd.DataFrame:
    table = having(json_table(path, "results").rename(columns=str.lower), ["video"], path)
    if missing := [name for name in (*GENERAL, "physical") if name not in table]:
        raise ValueError(f"{path} has no {', '.join(missing)}. Is it another kind of file?")
    try:
        given = [one.get("laws") or {} if isinstance(one, dict) else {} for one in table.physical]
        laws = [{name: law["score"] for name, law in one.items() if law["status"] == "scored"} for one in given]
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"In {path}, each of physical.laws must have a score and a status.") from error
    return table[["video", *GENERAL]].join(pd.DataFrame(laws))


READERS = {"phygenbench": _phygenbench, "videophy2": _videophy2, "physics-iq": _physics_iq, "phyground": _phyground}
