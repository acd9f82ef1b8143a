"""Where weights come from: a model on the Hugging Face hub, or a file."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from _tfherd_shared.records import Document
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._job.pretrained import HubModel

_WEIGHTS = "model.safetensors"
_UNKNOWN = "not stated; see its publisher"


@dataclass(frozen=True)
class Origin:
    file: Path
    name: str
    licence: str = _UNKNOWN

    def beside(self, name: str) -> Document:
        """A JSON file in its folder; empty if there is none."""
        with suppress(FileNotFoundError):
            return dict(json.loads(self.file.with_name(name).read_bytes()))
        return {}

    def refusal(self, problem: str) -> UserError:
        return UserError(f"args.pretrained: {self.name} {problem}")


def of_file(path: Path) -> Origin:
    """A folder stands for a copy of a hub model."""
    file = path / _WEIGHTS if path.is_dir() else path
    if not file.is_file():
        raise UserError(
            f"args.pretrained: there is no file {file}. Name one, relative to the job file; or a hub id."
        )
    return Origin(file, path.name, _licence(file.with_name("README.md")) if path.is_dir() else _UNKNOWN)


def downloaded(model: HubModel, others: list[str]) -> Origin:
    """With those of the files `others` that it has. They stay in the hub's own cache."""
    import huggingface_hub as hub
    from huggingface_hub import errors
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    events.say("Weights", f"Getting {model.id} from the Hugging Face hub (once)")
    try:
        with events.bar(f"Downloading {model.id}"):
            file = Path(hub.hf_hub_download(model.id, _WEIGHTS, revision=model.revision))
            commit = file.parent.name
            for name in ["README.md", *others]:
                with suppress(errors.EntryNotFoundError):
                    hub.hf_hub_download(model.id, name, revision=commit)
    except Exception as error:  # its HTTP client's errors come through as they are
        raise UserError(
            f"args.pretrained: {model.id} is no file, and its {_WEIGHTS} cannot be had from the Hugging Face "
            f"hub: {_cause(error)}.\n"
            "Check the name and the network, or download it elsewhere and name the file."
        ) from None
    return Origin(file, f"{model.id}@{commit}", _licence(file.with_name("README.md")))


def _cause(error: BaseException) -> str:
    """Not the message, which may hold a signed address."""
    first = error.__cause__ or error
    status = getattr(getattr(first, "response", None), "status_code", None)
    return f"it answers {status}" if status else type(first).__name__


def _licence(card: Path) -> str:
    from huggingface_hub import metadata_load

    return str((metadata_load(card) or {}).get("license", _UNKNOWN)) if card.is_file() else _UNKNOWN
