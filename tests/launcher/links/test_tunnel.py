"""The real guard and two real tunnels, between two logins on this machine's loopback.

tests/cluster/test_sealed.py has other users and other hosts.
"""

import errno
import os
import random
import signal
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from launcher._links import files
from tests.cluster.laptop import eventually
from tfherd._runtime import guard
from tfherd._transport import tunnel_key

LOOPBACK = "127.0.0.1"
CALL = """
import socket, sys
with socket.socket(socket.AF_INET6) as caller:  # dual-stack and not blocking, as gRPC's
    caller.setblocking(False)
    if error := caller.connect_ex(("::ffff:127.0.0.1", int(sys.argv[1]))):
        sys.exit(error)
    caller.setblocking(True)
    caller.sendall(sys.stdin.buffer.read())
    caller.shutdown(socket.SHUT_WR)
    try:
        sys.stdout.buffer.write(caller.makefile("rb").read())
    except OSError as error:
        sys.exit(error.errno)
"""


class Pair:
    """Host a calls the task of host b, which the test plays."""

    def __init__(self, folder: Path, encrypt: bool) -> None:
        with ExitStack() as stack:
            servers = [stack.enter_context(socket.create_server(("", 0))) for _ in "ab"]
            self.ports = {host: each.getsockname()[1] for host, each in zip("ab", servers, strict=True)}
        hosts = {
            host: {"address": LOOPBACK, "own_addresses": [], "login": login, "tunnel_port": port}
            for login, (host, port) in enumerate(self.ports.items())
        }
        self._plan = {
            "tasks": [{"host": host, "port": port} for host, port in self.ports.items()],
            "supervisors": {},
            "links": {"encrypt": encrypt, "peers": [], "allow_from": [], "hosts": hosts},
        }
        self.folder, self.key, self.tunnels = folder, tunnel_key.new(), {}

    def start(self, host, key=None):
        (self.folder / host).mkdir(exist_ok=True)
        files.freeze(self.folder / host, self._plan, host, key or self.key)
        argv = [sys.executable, "-m", "launcher._links.tunnel", self.folder / host, host, guard.built()]
        self.tunnels[host] = subprocess.Popen(
            argv, stdout=subprocess.PIPE, cwd=Path(files.__file__).parents[2]
        )
        assert b"listens" in self.tunnels[host].stdout.readline()

    def kill(self, host):
        with self.tunnels.pop(host) as tunnel:
            tunnel.kill()

    def call(self, data=b"hello"):
        env = {"LD_PRELOAD": str(guard.built()), "TFHERD_PEERS": str(self.folder / "a/peers")}
        argv = [sys.executable, "-S", "-c", CALL, str(self.ports["b"])]
        done = subprocess.run(argv, input=data, env=env, stdout=subprocess.PIPE, check=False, timeout=60)
        return errno.errorcode[done.returncode] if done.returncode else done.stdout

    @contextmanager
    def serving(self, answer=lambda caller: caller.sendall(caller.makefile("rb").read()[::-1])):
        def serve():
            with suppress(OSError), server.accept()[0] as caller:
                answer(caller)

        with socket.create_server((LOOPBACK, self.ports["b"])) as server:
            thread = threading.Thread(target=serve)
            thread.start()
            try:
                yield
            finally:
                server.shutdown(socket.SHUT_RD)
                thread.join()

    def call_the_tunnel(self):
        return socket.create_connection(("127.0.0.3", self.ports["b"]))

    def files_open(self):
        return [len(os.listdir(f"/proc/{each.pid}/fd")) for each in self.tunnels.values()]


@pytest.fixture
def pair(tmp_path, request):
    made = Pair(tmp_path, getattr(request, "param", True))
    try:
        made.start("a")
        made.start("b")
        yield made
    finally:
        for host in list(made.tunnels):
            made.kill(host)


@pytest.mark.parametrize("pair", [True, False], ids=["encrypted", "plain"], indirect=True)
def test_data_and_its_end_arrive_both_ways_and_nothing_stays_open(pair):
    idle, data = pair.files_open(), random.Random(0).randbytes(5_000_001)

    def greet_and_echo(caller):
        caller.sendall(data[:50_000])  # which is on its way while the caller's end is
        caller.sendall(caller.makefile("rb").read())

    with pair.serving(greet_and_echo):
        assert pair.call(data) == data[:50_000] + data
    with pair.serving(greet_and_echo):
        assert pair.call(b"") == data[:50_000]
    eventually(lambda: pair.files_open() == idle)


def test_a_refusal_means_that_the_far_host_has_nothing_of_this_start_there(pair):
    assert pair.call() == "ECONNREFUSED"
    pair.kill("b")
    with pair.serving():
        assert pair.call() == "ECONNREFUSED"
        pair.start("b", tunnel_key.new())
        assert pair.call() == "ECONNREFUSED"
        pair.kill("b")
        pair.start("b")
        assert pair.call() == b"olleh"


def test_a_silent_host_is_no_refusal(pair):
    pair.tunnels["b"].send_signal(signal.SIGSTOP)
    assert pair.call() == "ETIMEDOUT"


def test_a_call_waits_for_its_own_hosts_tunnel(pair):
    pair.kill("a")
    threading.Timer(0.3, pair.start, "a").start()
    with pair.serving():
        assert pair.call() == b"olleh"


def test_a_connection_that_is_cut_off_does_not_look_finished(pair):
    idle = pair.files_open()[:1]

    def die_halfway(caller):
        caller.makefile("rb").read()
        caller.sendall(b"half")
        pair.kill("b")

    with pair.serving(die_halfway):
        assert pair.call() == "ECONNRESET"
    eventually(lambda: pair.files_open() == idle)


@pytest.mark.parametrize("has_another_key", [False, True])
def test_a_caller_without_the_key_gets_no_further_than_the_handshake(pair, tmp_path, has_another_key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if has_another_key:
        (tmp_path / "other.pem").write_text(tunnel_key.new())
        context.load_cert_chain(tmp_path / "other.pem")

    def ask_for_the_task():
        with context.wrap_socket(pair.call_the_tunnel()) as caller:
            caller.sendall(b"%d b\n" % pair.ports["b"])
            caller.recv(1)

    with pair.serving():
        with pytest.raises((ssl.SSLError, ConnectionError)):
            ask_for_the_task()
        assert pair.call() == b"olleh"  # the task takes only one call


def test_idle_callers_neither_block_the_tunnel_nor_pile_up(pair):
    with ExitStack() as stack, pair.serving():
        for _ in range(400):
            stack.enter_context(pair.call_the_tunnel()).sendall(b"\x16")
        assert pair.call() == b"olleh"
        eventually(lambda: max(pair.files_open()) < 280)


def test_the_key_is_private(pair):
    assert (pair.folder / "a" / files.KEY).stat().st_mode & 0o077 == 0
