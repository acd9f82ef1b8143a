"""TensorBoard as a browser meets it, in a process of its own so that all it prints can be seen."""

import json
import os
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import google_crc32c
import pytest
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from tests.lab import why_no_other_user
from tests.lab.other_user import OtherUser
from tfherd._base.errors import UserError
from tfherd._cli import board, board_access

PATIENCE = 30  # seconds; only a failure takes that long
PROGRAM = """
import pathlib, sys
from tfherd._cli import board
assert "tensorboard" not in sys.modules
board._SECONDS_BETWEEN_RELOADS = 0.05
if sys.argv[2] == "Mac":
    board.board_access.Path = lambda *_: pathlib.Path("no /proc")
print(board.serve(pathlib.Path(sys.argv[1]), None), flush=True)
sys.stdin.read()
"""


def record(**fields: object) -> bytes:
    def checked(data: bytes) -> bytes:
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    event = Event(wall_time=1.5e9, **fields).SerializeToString()  # long ago, as for a run fetched late
    return checked(struct.pack("<Q", len(event))) + checked(event)


def start(step: int) -> bytes:
    return record(file_version="brain.Event:2") + record(step=step, session_log={"status": SessionLog.START})


def points(*steps: int) -> bytes:
    return b"".join(record(step=n, summary={"value": [{"tag": "loss", "simple_value": 1}]}) for n in steps)


@dataclass
class Board:
    logdir: Path
    url: str
    process: subprocess.Popen[str]

    def get(self, path: str) -> tuple[int, bytes]:
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=PATIENCE)
        connection.request("GET", urlsplit(self.url).path.rstrip("/") + path)
        with connection.getresponse() as response:
            return response.status, response.read()

    def append(self, run: str, number: int, data: bytes) -> None:
        (self.logdir / run).mkdir(parents=True, exist_ok=True)
        with (self.logdir / run / f"events.out.tfevents.{number}.host").open("ab") as file:
            file.write(data)

    def wait_for(self, run: str, wanted: list[int]) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            status, body = self.get(f"/data/plugin/scalars/scalars?run={run}&tag=loss")
            steps = [step for _, step, _ in json.loads(body)] if status == 200 else None
            if steps == wanted:
                return
            assert time.monotonic() < deadline, steps
            time.sleep(0.05)


@contextmanager
def serving(home: Path, system: str = "this one") -> Iterator[Board]:
    """Started before its folder exists, with port 6006 taken, beside a TensorFlow that must stay unused."""
    (home / "tensorflow.py").write_text("print('TensorFlow was imported')")
    logdir = home / "my runs [1]/model"
    with ExitStack() as stack:
        with suppress(OSError):  # taken already
            stack.enter_context(socket.create_server(("127.0.0.1", 6006)))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-u", "-c", PROGRAM, logdir, system], cwd=home, text=True, **pipes
            )
        )
        stack.callback(process.kill)
        yield Board(logdir, process.stdout.readline().strip(), process)


@pytest.fixture(scope="module")
def served(tmp_path_factory) -> Iterator[Board]:
    with serving(tmp_path_factory.mktemp("laptop")) as found:
        yield found


def test_it_serves_on_the_next_free_port_of_loopback_only(served):
    url = urlsplit(served.url)
    assert url.hostname == "127.0.0.1"
    assert 6006 < url.port < 6106
    assert served.get("/")[0] == 200
    if sys.platform == "linux":  # where a listener on every address would be in the way of this one
        socket.create_server(("127.0.0.2", url.port)).close()


@pytest.mark.skipif(bool(why_no_other_user()), reason=why_no_other_user())
def test_another_user_is_reset(served):
    with OtherUser(os.getpid()).socket() as caller, pytest.raises(ConnectionResetError):  # noqa: PT012
        caller.connect(("127.0.0.1", urlsplit(served.url).port))
        caller.sendall(b"GET /data/runs HTTP/1.0\r\n\r\n")
        caller.recv(1)
    assert served.get("/data/runs")[0] == 200


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells whose a connection is.")
def test_the_users_own_connection_is_admitted_over_ipv6_too_but_not_once_it_is_closed():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with socket.create_connection(("::ffff:127.0.0.1", port)), listener.accept()[0] as connection:
            assert board_access.admit(connection, None)
        socket.create_connection(("127.0.0.1", port)).close()
        assert not board_access.admit(*listener.accept())


def test_the_page_is_told_to_reload_its_data(served):
    assert b'<script src="defaults.js">' in served.get("/")[1]
    assert b"autoReload: true" in served.get("/defaults.js")[1]
    assert b"_tb_global_settings" in served.get("/index.js")[1]  # TensorBoard still keeps its settings there


def test_points_appended_later_show_up_though_cut_in_the_middle(served):
    served.append("growing", 1, start(1) + points(1, 2) + points(3)[:20])
    served.wait_for("growing", [1, 2])
    served.append("growing", 1, points(3)[20:] + points(4))
    served.wait_for("growing", [1, 2, 3, 4])


def test_a_resumed_run_replaces_the_points_past_its_checkpoint(served):
    served.append("resumed", 1, start(1) + points(10, 20, 30))
    served.wait_for("resumed", [10, 20, 30])
    served.append("resumed", 2, start(21) + points(21, 40))
    served.wait_for("resumed", [10, 20, 21, 40])


def test_an_older_file_is_still_read_once_a_newer_one_is_there(served):
    served.append("two", 1, start(1) + points(1))
    served.append("two", 2, record(file_version="brain.Event:2") + points(2))
    served.wait_for("two", [1, 2])
    served.append("two", 1, points(3))
    served.wait_for("two", [1, 2, 3])


def test_where_users_cannot_be_told_apart_its_address_is_secret_and_it_prints_nothing_else(tmp_path):
    with serving(tmp_path, "Mac") as served:
        url = urlsplit(served.url)
        guesser, secret = replace(served, url=f"http://{url.netloc}/"), url.path.strip("/")
        assert len(secret) == 32
        for path in ("/", "/data/runs", f"/{secret[:-1]}/data/runs", "/%C3%A9"):
            status, body = guesser.get(path)
            assert status == 403
            assert secret.encode() not in body
        assert b"defaults.js" in served.get("/")[1]
        served.append("train", 1, start(1) + points(1, 2) + start(2))  # TensorBoard warns as it drops a point
        served.wait_for("train", [1])
        assert served.get("/nowhere")[0] == 404
        served.process.stdin.close()
        assert served.process.wait(PATIENCE) == 0
        assert served.process.stdout.read() == ""


def test_a_busy_port_is_named_with_a_cure(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UserError, match=f"Port {port} is in use.*--port"):
            board.serve(tmp_path, port)


def test_a_number_that_is_no_port_is_refused(tmp_path):
    with pytest.raises(UserError, match="no port 70000"):
        board.serve(tmp_path, 70000)
