"""The real library, in this Python. tests/cluster/test_recovery.py has a stranger on another host."""

import subprocess
import sys

import pytest

from tfherd._runtime import guard

LISTEN = """
import socket
server = socket.create_server(("", 0))
port = server.getsockname()[1]
server.close()
server = socket.create_server(("", port))
socket.create_connection(("127.0.0.1", port))
print(server.getsockname()[0], server.accept()[1][0])
"""


@pytest.mark.parametrize("peers", ["", None])
def test_without_peers_a_listener_stays_on_loopback(tmp_path, peers):
    if peers is not None:
        (tmp_path / "peers").write_text(peers)
    env = {"LD_PRELOAD": str(guard.built()), "TFHERD_PEERS": str(tmp_path / "peers")}
    assert (
        subprocess.check_output([sys.executable, "-c", LISTEN], env=env, text=True) == "127.0.0.1 127.0.0.1\n"
    )
