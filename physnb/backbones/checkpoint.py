"""A diffusers pipeline folder, on disk or on the hub, whose parts are fetched and loaded one at a time."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from physnb.disk import remembered, remembered_digest
from physnb.files import digest


@dataclass(frozen=True)
class Checkpoint:
    """`source` is a folder or hub id; `revision` is the hub's commit, or None for a folder."""

    source: str
    folder: Path
    revision: str | None = None

    @classmethod
    def find(cls, source: str, known: list[str]) -> Checkpoint:
        folder = Path(source).expanduser()
        if folder.exists():
            found = cls(str(folder.absolute()), folder.absolute())
        elif source.count("/") == 1 and source[0].isalnum() and source[-1] != "/":
            try:
                folder = Path(snapshot_download(source, allow_patterns=["model_index.json", "physnb.json"]))
            except Exception as error:  # the hub's client raises errors of its own, of its transport and of the OS
                raise OSError(f"{source} is not a folder, and the hub did not supply it: {error}") from error
            found = cls(source, folder, folder.name)
        else:
            raise FileNotFoundError(f"{source!r} is not a folder, a hub id or a backbone ({', '.join(known)}).")
        if not (found.folder / "model_index.json").is_file():
            raise ValueError(f"{source} is not a diffusers pipeline: it has no model_index.json.")
        return found

    @property
    def index(self) -> dict[str, Any]:
        return json.loads((self.folder / "model_index.json").read_bytes())

    @property
    def extras(self) -> dict[str, Any]:
        """What a stock config lacks: frames, size, text_length and prompt."""
        file = self.folder / "physnb.json"
        return json.loads(file.read_bytes()) if file.exists() else {}

    def part(self, name: str) -> Path:
        """The folder of one component, downloaded if need be."""
        if self.revision is not None:
            snapshot_download(self.source, revision=self.revision, allow_patterns=[f"{name}/*"])
        if not (self.folder / name).is_dir():
            raise FileNotFoundError(f"{self.source} has no {name} folder.")
        return self.folder / name

    def digest(self, *parts: str) -> str:
        """A fingerprint of some components' files: the same in a local copy, or after a commit that leaves them be."""

        def of_files() -> str:
            files = [file for part in parts for file in sorted(self.part(part).iterdir()) if file.name[0] != "."]
            return digest([remembered_digest(file) for file in files if file.is_file()])

        return of_files() if self.revision is None else remembered([self.source, self.revision, parts], of_files)


def load_network(kind: Any, folder: Path, **options: Any) -> Any:
    """Load a stock model from safetensors. The libraries only warn of weights that are missing; this refuses."""
    if not any(folder.glob("*.safetensors")):
        raise FileNotFoundError(f"{folder} holds no .safetensors weights. Pickled weights are not loaded.")
    network, report = kind.from_pretrained(folder, use_safetensors=True, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"{folder} lacks {len(missing)} of its model's weights, such as {missing[0]}.")
    return network.eval().requires_grad_(False)
