"""Master connections and paramiko against a real sshd, with less patience than the product has."""

import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.laptop import eventually
from tests.lab import HostSpec, openssh
from tfherd._transport import master, master_pipe, paramiko_login
from tfherd._transport.link import CommandFailed, Link, Unreachable
from tfherd._transport.piped import Piped

IMPATIENT = (
    "from tfherd._transport import master_pipe as it\n"
    "it._SECONDS_BETWEEN_PINGS, it._SECONDS_TO_ANSWER, it._SECONDS_TO_GET_A_SESSION = 0.2, 2, {}\n"
    "it.main()"
)


@pytest.fixture(scope="module")
def small_lab(new_lab):
    certified = HostSpec("node", sshd=("HostCertificate /etc/ssh/host_key-cert.pub", "MaxSessions 1"))
    strict = HostSpec("strict", password="x", sshd=("AuthenticationMethods publickey,password",))
    with new_lab(HostSpec("gate"), certified, strict) as lab:
        yield lab


@pytest.fixture
def host(small_lab):
    yield small_lab["node"]
    small_lab["node"].set_cable(True)


@pytest.fixture
def ssh(host):
    """As Ansible would call it, where the user has a master open. A login of its own is refused."""
    lab, path = host.lab, f"{host.lab.control.sockets}/master"
    opened = subprocess.Popen(lab.command([lab.bin / "ssh", "-NM", "-S", path, host.name]))
    eventually(lambda: master_pipe.is_open(path))
    config = lab.folder / "user_config"
    config.write_text(
        f"ControlPath {path}\nProxyCommand sh -c 'echo Permission denied \"(password).\" >&2'\n"
    )
    of_ansible = f'ControlPath="{lab.control.sockets}/ansible"'
    yield [str(openssh.prefix() / "bin/ssh"), "-F", str(config), "-o", of_ansible, "-T", host.name]
    opened.terminate()
    opened.wait()


def through_the_master(ssh, seconds_to_get_a_session):
    given = master.Master(ssh).pipe()[3:]
    return Link("a", Piped([sys.executable, "-c", IMPATIENT.format(seconds_to_get_a_session), *given]))


def test_a_command_waits_for_a_session_of_the_master_and_names_the_limit(ssh, host):
    holding = through_the_master(ssh, 60).open("echo held; cat")
    assert b"held\n" in holding.lines
    with pytest.raises(Unreachable, match=r"has no session free.*MaxSessions"):
        through_the_master(ssh, 0.1).run("true")

    link, log = through_the_master(ssh, 60), host.folder / "log"
    refusals = log.read_text().count("no more sessions")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(link.tell, b"all of its input", "cat")
        eventually(lambda: log.read_text().count("no more sessions") > refusals + 3)
        assert holding.finish()[0] == 0
        assert waiting.result() == "all of its input"


def test_a_master_that_goes_silent_is_given_up_and_left_open(ssh, host, monkeypatch):
    link = through_the_master(ssh, 60)
    stream = link.open("echo begun; cat")
    assert b"begun\n" in stream.lines
    host.set_cable(False)
    with pytest.raises(Unreachable, match="has gone silent"):
        link.answer(*stream.outcome())

    monkeypatch.setattr(master_pipe, "_SECONDS_TO_ANSWER", 0.5)
    with pytest.raises(Unreachable, match=r"has gone silent\)\. Close it with `\S+ -O exit -F \S+ node`"):
        Link("a", master.recalled(ssh)).run("true")
    assert subprocess.run([*ssh[:3], "-O", "check", host.name], capture_output=True).returncode == 0


class ByParamiko:
    takes_input = _has_channels = True

    def __init__(self, host, **options):
        lab = host.lab
        options = {
            "remote_addr": host.address,
            "port": host.port,
            "remote_user": host.user,
            "private_key_file": str(lab.private_key),
            "host_key_checking": True,
            "use_rsa_sha2_algorithms": True,
            "proxy_command": shlex.join(lab.command([lab.bin / "ssh", "-W", "%h:%p", "gate"])),
        } | options
        self._login = paramiko_login.ParamikoLogin(options.get)
        self._login_options = options.copy

    def _channel(self, command, anew=False):
        return self._login.channel(command, anew)

    def execute(self, command, stdin):
        return self._login.execute(command, stdin)

    def pipe(self):
        return None


@pytest.fixture
def known_hosts(host, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".ssh").mkdir()
    (path := tmp_path / ".ssh/known_hosts").write_text(host.lab.known_hosts.read_text())
    return path


def test_paramiko_notices_a_silent_or_dropped_connection_and_opens_it_again(host, known_hosts, monkeypatch):
    monkeypatch.setattr(paramiko_login, "_SECONDS_BETWEEN_PINGS", 0.2)
    monkeypatch.setattr(paramiko_login, "_SECONDS_OF_SILENCE", 3)
    link, logins = Link("a", ByParamiko(host)), host.logins()
    stream = link.open("echo begun; cat")
    assert b"begun\n" in stream.lines
    host.set_cable(False)
    with pytest.raises(Unreachable, match="the connection was lost"):
        link.answer(*stream.outcome())
    host.set_cable(True)

    with pytest.raises(Unreachable, match="the connection was lost"):
        link.run('kill -KILL "$PPID"; cat')  # this login's own sshd
    assert link.run("echo again") == "again\n"
    assert host.logins() == logins + 3


def test_a_full_disk_gets_its_cure_over_paramiko(host, known_hosts, tmp_path):
    (tmp_path / "big").write_bytes(bytes(5_000_000))
    with pytest.raises(CommandFailed, match=r"No space left.*\nFree some space"):
        Link("a", ByParamiko(host)).feed(tmp_path / "big", lambda sent: None, "cat >/dev/full")


def test_paramiko_says_that_it_cannot_give_a_second_factor(small_lab, known_hosts):
    with pytest.raises(Unreachable, match=r"second factor.*Remove ansible_connection"):
        Link("a", ByParamiko(small_lab["strict"])).run("true")


def test_paramiko_judges_host_keys_and_certificates_as_ssh_does(host, known_hosts, tmp_path):
    host_key = host.folder / "etc/ssh/host_key.pub"
    own, authority, other = (
        host_key.read_text(),
        *(openssh.new_key(tmp_path / name) for name in ("ca", "other")),
    )

    def verdict(lines, *certificate, **options):
        if certificate:
            openssh._run(
                "ssh-keygen", "-q", "-s", str(tmp_path / "ca"), "-I", "lab", *certificate, str(host_key)
            )
            host.power_off()  # sshd reads it as it starts
            host.power_on()
        known_hosts.write_text(lines)
        try:
            return Link("a", ByParamiko(host, **options)).run("echo let in")
        except Unreachable as error:
            return str(error)

    trusting = f"@cert-authority 10.77.*,!10.77.9.* {authority}\n"
    assert "let in" in verdict(f"{trusting}damaged line !\n{host.address} {own}")
    assert "key has changed" in verdict(f"{host.address} {other}")
    assert "let in" in verdict(trusting, "-h", "-n", host.address)
    assert "key is unknown" in verdict(f"@cert-authority * {other}")
    assert "revoked" in verdict(f"{trusting}@revoked * {own}")
    assert "key is unknown" in verdict(trusting, "-h", "-n", "elsewhere.example.org")
    assert "key is unknown" in verdict(trusting, "-h", "-n", host.address, "-V", "20000101:20010101")
    assert "let in" in verdict(trusting, host_key_auto_add=True, record_host_keys=True)
    assert known_hosts.read_text().startswith(trusting)
    assert "let in" in verdict(known_hosts.read_text())
    assert "Check ansible_user" in verdict(known_hosts.read_text(), remote_user="nobody")
