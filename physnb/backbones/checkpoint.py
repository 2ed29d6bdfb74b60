"""A model's folder, on disk or on the hub, whose parts are fetched and loaded one at a time."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from diffusers.utils import logging as diffusers_logging
from huggingface_hub import snapshot_download
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from transformers import PreTrainedModel
from transformers.utils import logging

from physnb.disk import remembered, remembered_digest
from physnb.files import digest

_INDEXES = ("model_index.json", "config.json")  # of a diffusers pipeline, and of a transformers model


def read_json(file: Path) -> dict[str, Any]:
    try:
        return json.loads(file.read_bytes())
    except ValueError as error:
        raise ValueError(f"{file} is not valid JSON: {error}.") from error


def _download(source: str, revision: str | None, patterns: list[str]) -> Path:
    try:
        return Path(snapshot_download(source, revision=revision, allow_patterns=patterns))
    except Exception as error:  # the hub's client raises errors of its own, of its transport and of the OS
        raise OSError(f"{source} is not a folder, and the hub did not supply it: {error}") from error


@dataclass(frozen=True)
class Checkpoint:
    """`source` is a folder or hub id; `revision` is the hub's commit, or None for a folder."""

    source: str
    folder: Path
    revision: str | None = None

    @classmethod
    def find(cls, source: str, known: list[str], revision: str | None = None) -> Checkpoint:
        folder = Path(source).expanduser()
        if folder.exists():
            if revision is not None:
                raise ValueError(f"revision= goes with a hub id, and {source} is a folder.")
            found = cls(str(folder.absolute()), folder.absolute())
        elif source.count("/") == 1 and source[0].isalnum() and source[-1] != "/":
            folder = _download(source, revision, [*_INDEXES, "physnb.json"])
            found = cls(source, folder, folder.name)
        else:
            raise FileNotFoundError(f"{source!r} is not a folder, a hub id or a backbone ({', '.join(known)}).")
        if not any((found.folder / name).is_file() for name in _INDEXES):
            raise ValueError(f"{source} is no pipeline or encoder: it has neither {' nor '.join(_INDEXES)}.")
        return found

    @property
    def index(self) -> dict[str, Any]:
        return read_json(next(filter(Path.is_file, (self.folder / name for name in _INDEXES))))

    @property
    def architecture(self) -> str:
        return str(self.index.get("_class_name") or self.index.get("model_type"))

    @property
    def extras(self) -> dict[str, Any]:
        """What a stock config lacks: frames, size, text_length, prompt and frame_rate."""
        file = self.folder / "physnb.json"
        return read_json(file) if file.exists() else {}

    def part(self, name: str = "", more: tuple[str, ...] = ()) -> Path:
        """The folder of one component of a pipeline, or of a whole model with `more` files, downloaded if need be."""
        if self.revision is not None:
            _download(self.source, self.revision, [f"{name}/*"] if name else ["*.json", "model*.safetensors", *more])
        if not (self.folder / name).is_dir():
            raise FileNotFoundError(f"{self.source} has no {name} folder.")
        return self.folder / name

    def digest(self, *parts: str) -> str:
        """A fingerprint of some components' files: the same in a local copy, or after a commit that leaves them be."""

        def of_files() -> str:
            files = [file for part in parts for file in sorted(self.part(part).iterdir()) if file.name[0] != "."]
            return digest([remembered_digest(file) for file in files if file.is_file()])

        return of_files() if self.revision is None else remembered([self.source, self.revision, parts], of_files)


@contextmanager
def quietly() -> Iterator[None]:
    """transformers draws a bar as it loads, and lists the decoders that we leave unused. Neither is news."""
    hook = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    bars = diffusers_logging.is_progress_bar_enabled()
    diffusers_logging.disable_progress_bar()
    try:
        yield
    finally:
        if bars:
            diffusers_logging.enable_progress_bar()
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(verbosity)


def check_weights(file: Path) -> None:
    try:
        safe_open(file, "pt")
    except SafetensorError as error:
        causes = "It may be cut short, or a Git LFS pointer. Pickled weights are not loaded"
        raise ValueError(f"{file} cannot be read as safetensors ({error}). {causes}.") from error


def weight_files(folder: Path) -> list[Path]:
    if not (files := sorted(folder.glob("[!.]*.safetensors"))):
        raise FileNotFoundError(f"{folder} holds no .safetensors weights. Pickled weights are not loaded.")
    for file in files:
        check_weights(file)
    return files


def load_weights(kind: Any, file: Path, checkpoint: Checkpoint, dtype: torch.dtype) -> Any:
    """A transformer from one file of weights, in diffusers' names or its makers', built as the pipeline's own is."""
    check_weights(file)
    config = checkpoint.part("transformer")
    wrong = f"{file} does not hold all the weights of {checkpoint.source}'s transformer. For a LoRA, pass lora=."
    try:
        with quietly(), tempfile.TemporaryDirectory() as folder:
            if hasattr(kind, "from_single_file"):
                network = kind.from_single_file(load_file(file), config=str(config), dtype=dtype, local_files_only=True)
            else:
                Path(folder, "config.json").symlink_to(config / "config.json")
                Path(folder, "diffusion_pytorch_model.safetensors").symlink_to(file)
                network = load_network(kind, Path(folder), dtype=dtype)
    except Exception as error:  # each architecture's converter fails in its own way
        raise ValueError(f"{wrong} {error}") from error
    if any(weight.is_meta for weight in network.parameters()):
        raise ValueError(wrong)
    return network.requires_grad_(False)


def load_network(kind: Any, folder: Path, **options: Any) -> Any:
    """Load a stock model from safetensors. The libraries only warn of weights that are missing; this refuses."""
    weight_files(folder)
    if kind.__module__.startswith("transformers.") or issubclass(kind, PreTrainedModel):
        options["use_kernels"] = False  # or transformers would download code from the hub and run it
    with quietly():
        source = None if "state_dict" in options else folder
        network, report = kind.from_pretrained(source, use_safetensors=True, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"{folder} lacks {len(missing)} of its model's weights, such as {missing[0]}.")
    return network.eval().requires_grad_(False)


def untrained(trained: Any, seed: int) -> Any:
    """The same architecture and precisions, with the library's own initial weights."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        fresh = getattr(type(trained), "from_config", type(trained))(trained.config)
    for name, weight in fresh.named_parameters():
        weight.data = weight.data.to(trained.get_parameter(name).dtype)
    return fresh.eval().requires_grad_(False)
