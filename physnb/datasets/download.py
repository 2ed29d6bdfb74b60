"""Where the datasets are published, and how to get one."""

import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from physnb.extras import require


@dataclass(frozen=True)
class Download:
    """`clips` and `gigabytes` are for telling the cost in advance; None is not known."""

    url: str
    checksum: str | None
    clips: int
    gigabytes: float | None

    def into(self, folder: Path) -> None:
        """Download, verify and unpack. `folder` appears only when it is whole, and is then left alone."""
        require("notebooks", "Downloading a dataset", "pooch")
        import pooch

        if folder.exists():
            return
        name = self.url.rpartition("/")[2]
        file = Path(pooch.retrieve(self.url, self.checksum, name, folder.parent, progressbar=True))
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".", suffix=".tmp") as scratch:
            (unpacked := Path(scratch, "new")).mkdir()
            if not name.endswith(".tar.gz"):
                file.rename(unpacked / name)
            else:
                try:
                    with tarfile.open(file, "r:gz") as archive:
                        archive.extractall(unpacked, filter="data")
                except (tarfile.TarError, EOFError) as error:
                    raise ValueError(f"{file} cannot be unpacked ({error}). Delete it to fetch it again.") from error
            unpacked.rename(folder)
        file.unlink(missing_ok=True)


DOWNLOADS = {
    "intphys": Download(
        "https://download-intphys.cognitive-ml.fr/dev.tar.gz", "md5:6a72715007f2f3b0e9546bfa8d8fc39b", 360, 3.2
    ),
    "inflevel": Download("https://pub-7320908bcb5b4cdea63c22bc2a38600c.r2.dev/inflevel_lab.tar.gz", None, 5496, None),
    "phyworld": Download(
        "https://huggingface.co/datasets/magicr/phyworld/resolve/main/id_ood_data/parabola_eval.hdf5", None, 1056, None
    ),
}
