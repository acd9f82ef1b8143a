"""The real library, in this Python. tests/cluster/test_sealed.py has it in whole runs."""

import os
import socket
import subprocess
import sys

import pytest

from tfherd._runtime import guard

HELPERS = """
import ctypes, os, socket, sys
port = int(sys.argv[1])
libc = ctypes.CDLL("libc.so.6")

def of_another_user():
    libc.setfsuid(60123)
    made = socket.socket()
    libc.setfsuid(0)
    return made

def connect_unguarded(caller):
    place = bytes([2, 0, *port.to_bytes(2, "big"), 127, 0, 0, 1, *bytes(8)])
    assert libc.connect(caller.fileno(), place, len(place)) == 0
    return caller
"""
# Where the kernel has no sock_diag, the guard reads /proc/net/tcp.
WITHOUT_SOCK_DIAG = """
import struct
LOAD, IF_EQUAL, RETURN, SOCKET, FAIL, ALLOW = 0x20, 0x15, 0x06, 41, 0x50061, 0x7FFF0000
steps = [(LOAD, 0, 0, 0), (IF_EQUAL, 0, 3, SOCKET), (LOAD, 0, 0, 16), (IF_EQUAL, 0, 1, socket.AF_NETLINK)]
steps += [(RETURN, 0, 0, FAIL), (RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
assert libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
"""
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can act as a second user.")
on_any_kernel = pytest.mark.parametrize("kernel", ["", WITHOUT_SOCK_DIAG], ids=["sock_diag", "proc"])


@pytest.fixture
def guarded(tmp_path):
    with socket.create_server(("", 0)) as server:
        port = server.getsockname()[1]

    def run(rules, code):
        if rules is not None:
            (tmp_path / "peers").write_text(rules.replace("PORT", str(port)))
        env = {"LD_PRELOAD": str(guard.built()), "TFHERD_PEERS": str(tmp_path / "peers")}
        argv = [sys.executable, "-S", "-c", HELPERS + code, str(port)]
        return subprocess.check_output(argv, env=env, text=True, timeout=60).strip()

    return run


@pytest.mark.parametrize(
    ("rules", "asked", "bound"),
    [
        (None, "", "127.0.0.1"),
        ("", "", "127.0.0.1"),
        ("port 1\n", "", "127.0.0.1"),
        ("192.0.2.1\nport 1\n", "", "0.0.0.0"),
        ("192.0.2.1\nport PORT\n", "", "127.0.0.1"),
        ("192.0.2.1\nport PORT\n", "192.0.2.9", "127.0.0.1"),
        ("192.0.2.1\nport PORT\nallow 192.0.2.1 PORT\n", "192.0.2.9", "0.0.0.0"),
        ("192.0.2.1\nport PORT\nallow 192.0.2.1 1\n", "", "127.0.0.1"),
    ],
)
def test_a_listener_leaves_loopback_only_for_those_who_may_call_it(guarded, rules, asked, bound):
    code = f"""
server = socket.create_server(({asked!r}, port))
caller = socket.create_connection(("127.0.0.1", port))
print(server.getsockname()[0], server.accept()[1][0])
"""
    assert guarded(rules, code) == f"{bound} 127.0.0.1"


def test_the_hosts_own_address_leads_to_loopback_on_dual_stack_sockets(guarded):
    code = """
server = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True, reuse_port=True)
caller = socket.socket(socket.AF_INET6)
caller.setblocking(False)
caller.connect(("::ffff:127.0.0.9", port))
print(server.getsockname()[0], server.accept()[0].getsockname()[0])
"""
    assert guarded("route 127.0.0.9 PORT\nport PORT\n", code) == "::ffff:127.0.0.1 ::ffff:127.0.0.1"


def test_the_owner_may_write_and_close_before_being_accepted(guarded):
    code = """
server = socket.create_server(("", port))
with socket.create_connection(("127.0.0.1", port)) as caller:
    caller.sendall(b"done")
print(server.accept()[0].recv(9))
"""
    assert guarded("port PORT\n", code) == "b'done'"


@needs_root
@on_any_kernel
@pytest.mark.parametrize("then", ["", "os.remove(os.environ['TFHERD_PEERS'])"], ids=["", "rules lost"])
def test_another_user_is_reset_even_after_closing(guarded, kernel, then):
    code = f"""{kernel}
server = socket.create_server(("", port))
{then}
with connect_unguarded(of_another_user()) as hasty:
    hasty.sendall(b"other")
patient = connect_unguarded(of_another_user())
owner = connect_unguarded(socket.socket())
owner.sendall(b"owner")
print(server.accept()[0].recv(9))
try:
    patient.recv(1)
except ConnectionResetError:
    print("reset")
"""
    assert guarded("192.0.2.1\nport PORT\nallow 127.0.0.1 PORT\n", code) == "b'owner'\nreset"


@needs_root
@on_any_kernel
def test_a_port_that_another_user_took_is_not_called(guarded, kernel):
    code = f"""{kernel}
import select
with of_another_user() as taken:
    taken.bind(("", port))
    taken.listen()
    caller = socket.socket()
    print(os.strerror(caller.connect_ex(("127.0.0.1", port))), select.select([taken], [], [], 0)[0])
server = socket.create_server(("", port))
print(caller.connect_ex(("127.0.0.1", port)))
"""
    assert guarded("port PORT\n", code) == "Connection refused []\n0"
