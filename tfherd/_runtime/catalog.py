"""What each runtime needs of a host. docs/runtimes.md names the sources."""

from dataclasses import dataclass

Version = tuple[int, ...]

EXPORTING = "tf1.14"


@dataclass(frozen=True)
class Runtime:
    tensorflow: str
    cuda: str
    glibc: Version
    oldest_driver: Version
    oldest_capability: Version
    newest_capability: Version
    must_hold: tuple[str, ...]  # or TensorFlow breaks, though its own metadata does not say so

    @property
    def title(self) -> str:
        return f"TensorFlow {self.tensorflow.rpartition('.')[0]}"

    def drives(self, capability: Version) -> bool:
        return self.oldest_capability <= (*capability, 0)[:2] <= self.newest_capability


RUNTIMES = {
    "tf1.14": Runtime("1.14.0", "10.0", (2, 17), (410, 48), (3, 5), (7, 5), ("protobuf<3.21",)),
    "tf2.15": Runtime("2.15.1", "12.2", (2, 17), (525, 60, 13), (5, 0), (9, 0), ()),
}

# `runtime: none` is no entry of RUNTIMES: it is a Python alone, and asks nothing of a GPU.
NO_TENSORFLOW = "none"
_PLAIN_PYTHON = "python3.11"


def layer_name(runtime: str) -> str:
    return _PLAIN_PYTHON if runtime == NO_TENSORFLOW else runtime


# In the optuna layer: what the tools Python needs on its path.
OPTUNA_PACKAGES = "lib/python3.11/site-packages"

# In the export layer: the same, for the Python of TensorFlow 1.14.
EXPORT_PACKAGES = "lib/python3.7/site-packages"

# In the tfherd layer.
GUARD_LIBRARY = "launcher/guard/libtfherd-guard.so"
SHIM = "launcher/shim"


def preloading_the_guard(layer: str) -> dict[str, str]:
    """What goes first in these variables. `layer` is the folder of the tfherd layer."""
    library = f"{layer}/{GUARD_LIBRARY}"
    folder, _, name = library.rpartition("/")
    # LD_PRELOAD is split at spaces, and LD_LIBRARY_PATH is not.
    return {"LD_PRELOAD": name, "LD_LIBRARY_PATH": folder} if " " in library else {"LD_PRELOAD": library}
