"""TensorBoard, served from this process on the laptop's loopback, to this user alone."""

import errno
import io
import logging
import os
import socket
import sys
import warnings
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from zipfile import ZipFile

import google_crc32c

from tfherd._base.errors import UserError
from tfherd._cli import board_access

_HOST = "127.0.0.1"
_USUAL_PORTS = range(6006, 6106)
_SECONDS_BETWEEN_RELOADS = 3.0
# TensorBoard's page stands still unless "Reload data" is ticked. Tick it, if the user has not chosen.
_PAGE_DEFAULTS = """{
  const key = "_tb_global_settings";
  localStorage.setItem(key, JSON.stringify({autoReload: true, ...JSON.parse(localStorage.getItem(key))}));
}"""


def serve(logdir: Path, port: int | None) -> str:
    """Show `logdir`, which may still be empty, until this process ends. Return the URL."""
    with _listen(port) as listener:
        secret = "" if board_access.can_tell_users() else board_access.new_secret_path()
        url = f"http://{_HOST}:{listener.getsockname()[1]}{secret}/"
        _prepare_imports()
        from tensorboard import default, program
        from werkzeug.serving import make_server

        # TensorBoard's own server prints and exits when it cannot bind, so this one takes our socket.
        def server(app: Any, flags: object) -> SimpleNamespace:
            app = board_access.only_under(secret, app)
            made: Any = make_server(_HOST, 0, app, threaded=True, fd=listener.fileno())
            if not secret:
                made.verify_request = board_access.admit
            return SimpleNamespace(serve_forever=made.serve_forever, get_url=lambda: url)

        # Only the built-in plugins: others that happen to be installed may import TensorFlow.
        board = program.TensorBoard(default.get_static_plugins(), _web_files, server)
        board.configure(
            logdir=str(logdir.absolute()),
            path_prefix=secret,
            load_fast="false",  # the fast loader is another process, with another port
            reload_interval=_SECONDS_BETWEEN_RELOADS,
            # A fetch may add to any file, however old, and after a newer one has arrived.
            reload_multifile=True,
            reload_multifile_inactive_secs=-1,
        )
        board.launch()
    return url


def _web_files() -> io.BytesIO:
    """TensorBoard's own, as a zip, with our defaults loaded ahead of its scripts."""
    from tensorboard import assets

    packed = io.BytesIO()
    with (
        assets.get_default_assets_zip_provider()() as file,
        ZipFile(file) as theirs,
        ZipFile(packed, "w") as ours,
    ):
        ours.writestr("defaults.js", _PAGE_DEFAULTS)
        for name in theirs.namelist():
            content = theirs.read(name)
            if name == "index.html":
                content = content.replace(b"<script", b'<script src="defaults.js"></script><script', 1)
            ours.writestr(name, content)
    packed.seek(0)
    return packed


def _listen(port: int | None) -> socket.socket:
    if port is not None and not 0 <= port <= 65535:
        raise UserError(f"There is no port {port}. Give --port a number from 1024 to 65535.")
    for candidate in _USUAL_PORTS if port is None else [port]:
        try:
            return socket.create_server((_HOST, candidate))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise UserError(
                    f"TensorBoard cannot listen on port {candidate}: {os.strerror(error.errno or 0)}. "
                    "Choose another with --port, from 1024 up."
                ) from None
    if port is None:
        raise UserError(f"Ports {_USUAL_PORTS[0]} to {_USUAL_PORTS[-1]} are in use. Choose one with --port.")
    raise UserError(f"Port {port} is in use. Choose another with --port, or leave it out to get a free one.")


def _prepare_imports() -> None:
    # TensorBoard imports any TensorFlow that it finds, unless this marker module exists.
    sys.modules.setdefault("tensorboard.compat.notf", ModuleType("notf"))
    warnings.filterwarnings("ignore", module=r"(tensorboard|werkzeug|google\.protobuf|absl)(\.|$)")
    for name in ("tensorboard", "werkzeug"):
        logging.getLogger(name).disabled = True
    from tensorboard.compat.tensorflow_stub import pywrap_tensorflow

    pywrap_tensorflow.crc32c = google_crc32c.value  # its own is plain Python, too slow for a sweep's files
