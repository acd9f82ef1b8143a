"""Where things are on a host, as the laptop sees it. docs/formats.md describes the folders."""

import posixpath
from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    user_home: str
    home: str
    name: str
    host: str

    @property
    def run(self) -> str:
        return f"{self.home}/runs/{self.name}"

    @property
    def own(self) -> str:
        """Hosts that share a home share the run's folder, and each has this one to itself."""
        return f"{self.run}/hosts/{self.host}"

    @property
    def _data_copy(self) -> str:
        return f"{self.run}/work-data"

    def path(self, folder: str) -> str:
        return f"{self.home}/{folder}"

    def given(self, path: str) -> str:
        """A path that the user wrote: absolute, or from the user's home."""
        return posixpath.normpath(
            posixpath.join(self.user_home, "." if path == "~" else path.removeprefix("~/"))
        )

    def layer(self, layer_id: str) -> str:
        return self.path(layer_folder(layer_id))

    def version(self, kind: str, version: str) -> str:
        return self.path(version_folder(self.name, kind, version))

    def incoming(self, what: str) -> str:
        """Relative to `home`: where something arrives before it is renamed into place."""
        return f"incoming/{self.host}/{self.name}/{what}"


def layer_folder(layer_id: str) -> str:
    return f"layers/{layer_id}"


def version_folder(name: str, kind: str, version: str) -> str:
    return f"runs/{name}/{kind}/{version}"
