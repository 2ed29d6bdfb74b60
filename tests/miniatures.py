"""The published datasets and the hub's cache, small but laid out as the real ones are."""

import json
from itertools import product

import h5py
import numpy as np
from helpers import write_video
from PIL import Image
from tiny import write

from physnb.names import BACKBONES

MP4 = {"codec": "mpeg4", "pixels": "yuv420p"}
TRIALS = {
    "gravity": ("ui", "cv", "uv", "ci"),
    "solidity": ("ui", "cv", "uv", "ci"),
    "continuity": ("vv", "ii", "vi", "iv"),
}
KINDS = {
    "wan-1.3b": "wan",
    "cogvideox-2b": "cogvideox",
    "ltx-2b": "ltx",
    "vjepa2-vitl": "vjepa2",
    "vjepa2-vitg": "vjepa2",
    "videomae-large": "videomae",
    "videomae-giant": "videomae_v2",
}
COMMIT = "c0ffee00" * 5


def _pictures(rng, count, height=16, width=16):
    return rng.integers(256, size=(count, height, width, 3), dtype=np.uint8)


def intphys(root, labels=None, frames=3):
    """`labels` maps (block, quadruplet, clip) to plausibility. By default five shuffled quadruplets a block."""
    rng = np.random.default_rng(0)
    labels = labels or {
        (block, quadruplet, clip): bool(label)
        for block, quadruplet in product(("O1", "O2", "O3"), range(1, 6))
        for clip, label in enumerate(rng.permutation([0, 0, 1, 1]), 1)
    }
    for (block, quadruplet, clip), label in labels.items():
        folder = root / "dev" / block / f"{quadruplet:02d}" / str(clip)
        for kind, mode in (("scene", "RGBA"), ("depth", "L"), ("masks", "L")):
            (folder / kind).mkdir(parents=True)
            for number, picture in enumerate(_pictures(rng, frames), 1):
                Image.fromarray(picture).convert(mode).save(folder / kind / f"{kind}_{number:03d}.png")
        (folder / "status.json").write_text(json.dumps({"header": {"is_possible": label}}))
    return root


def inflevel(root):
    """Five scenes a category, from two cameras, with the leftovers of macOS."""
    rng = np.random.default_rng(0)
    for category, trials in TRIALS.items():
        for camera, number, trial in product(("center", "left"), range(5), trials):
            name = f"{camera}__{category}__bigcup__toy{number}__{trial}{'__LR' * (category == 'continuity')}.mp4"
            video = write_video(root / "inflevel_lab" / category / name, _pictures(rng, 4, 18, 32), **MP4)
            video.with_name(f"._{name}").write_bytes(b"\0\5\26\7")
    return root


def phyworld(root, starts=((0.7, 2.8), (0.51, 0.59), (1.4, 4.0)), merged=True):
    """`starts` are (radius, speed). Clip i is of grey 40 i and starts at (i + 1, 8). The last has its own shard."""
    root.mkdir(parents=True, exist_ok=True)
    videos = []
    for index in range(len(starts)):
        videos.append(
            write_video(root / "a.mp4", np.full((32, 16, 16, 3), 40 * index % 256, np.uint8), **MP4).read_bytes()
        )
    (root / "a.mp4").unlink()
    positions = np.array([[(index + 1 + 0.1 * k * v, 8) for k in range(32)] for index, (_, v) in enumerate(starts)])
    with h5py.File(root / "parabola_eval.hdf5", "w") as file:
        for shard, rows in ({"/00000": slice(-1), "/00001": slice(-1, None)} if merged else {"": slice(None)}).items():
            packed = file.create_dataset(f"video_streams{shard}", (len(videos[rows]),), h5py.vlen_dtype(np.uint8))
            for row, content in enumerate(videos[rows]):
                packed[row] = np.frombuffer(content, np.uint8)
            file[f"position_streams{shard}"], file[f"init_streams{shard}"] = positions[rows], np.float32(starts)[rows]
    return root


def hub(root, names):
    """A cache of the hub that holds small random models under the published ids."""
    for name in names:
        repository = root / f"models--{BACKBONES[name].replace('/', '--')}"
        write(KINDS[name], repository / "snapshots" / COMMIT)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text(COMMIT)
    return root
