"""The cluster tests prove little unless the lab's hosts are as bare and as separate as real ones."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pytest

from tests.cluster.laptop import eventually
from tests.lab import HostSpec, Lab, LabError, why_no_other_user

CHECKOUT = Path(__file__).parents[2]
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


@pytest.fixture(scope="module")
def lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    odd = HostSpec(
        "odd",
        user="ada",
        port=2222,
        home="/data/my home",
        shell="/bin/bash",
        banner=True,
        password="open sesame",
        environment={"MOTTO": 'say "hi"'},
    )
    specs = [HostSpec("node1"), HostSpec("node2"), HostSpec("twin", shares_home_with="node1"), odd]
    with Lab(tmp_path_factory.mktemp("lab"), specs) as lab:
        yield lab


def on_laptop(lab: Lab, *argv: str | Path, **variables: str) -> str:
    environment = os.environ | lab.environment | variables
    return subprocess.check_output(lab.command(argv), env=environment, stdin=subprocess.DEVNULL, text=True)


def pids_in(networks: set[str]) -> list[int]:
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(process / "ns/net") in networks:
                pids.append(int(process.name))
    return pids


def write_program(path: Path, script: str) -> Path:
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_user_is_not_root_and_cannot_change_the_system(lab: Lab) -> None:
    assert lab["node1"].run("id -u; id -un; uname -n").stdout.split() == ["1000", "researcher", "node1"]
    writable = 'for f in / /etc /usr/bin /usr/local/bin /tmp "$HOME"; do [ -w "$f" ] && echo "$f"; done'
    assert lab["node1"].run(writable).stdout.split() == ["/tmp", "/home/researcher"]


def test_host_has_tar_but_no_python_rsync_or_compressor(lab: Lab) -> None:
    script = "for name in python python3 rsync gzip zstd ssh tar; do command -v $name; done"
    assert lab["node1"].run(script).stdout == "/usr/bin/tar\n"


def test_disks_are_private_unless_a_home_is_shared(lab: Lab) -> None:
    lab["node1"].run("echo hello > note; touch /tmp/scratch")
    assert (lab["node1"].disk / "note").read_text() == "hello\n"
    look = f"ls -d note /tmp/scratch '{CHECKOUT}' '{lab.private_key}'"
    assert lab["node2"].run(look).stdout == ""
    assert lab["twin"].run(look).stdout == "note\n"


def test_only_route_is_to_the_lab(lab: Lab) -> None:
    for table in (lab["node1"].run("cat /proc/net/route").stdout, on_laptop(lab, "cat", "/proc/net/route")):
        assert [row.split()[1] for row in table.splitlines()[1:]] == ["00004D0A"]  # 10.77.0.0


def test_any_host_can_be_a_jump_host(lab: Lab) -> None:
    assert on_laptop(lab, "ssh", "-J", "node1", "node2", "echo $SSH_CLIENT").startswith(lab["node1"].address)


def test_host_gives_a_terminal_as_ansible_asks(lab: Lab) -> None:
    assert on_laptop(lab, "ssh", "-tt", "node1", "tty").startswith("/dev/pts/")


def test_host_follows_its_spec(lab: Lab) -> None:
    write_program(lab["odd"].bin / "nvidia-smi", "echo simulated")
    lines = lab["odd"].run('pwd; echo "$MOTTO"; nvidia-smi').stdout.splitlines()
    assert lines == ["Welcome to odd", "/data/my home", 'say "hi"', "simulated"]


def test_password_logs_in(lab: Lab, tmp_path: Path) -> None:
    typist = write_program(tmp_path / "typist", "echo open sesame")
    ssh = ["ssh", "-o", "PubkeyAuthentication=no", "odd", "whoami"]
    assert on_laptop(lab, *ssh, SSH_ASKPASS=str(typist), SSH_ASKPASS_REQUIRE="force").endswith("\nada\n")


def test_upload_is_counted_as_received(lab: Lab, tmp_path: Path) -> None:
    host = lab["node2"]
    (tmp_path / "load").write_bytes(os.urandom(1_000_000))
    received, sent = host.bytes_received(), host.bytes_sent()
    on_laptop(lab, "scp", tmp_path / "load", "node2:")
    assert host.bytes_received() - received > 1_000_000 > host.bytes_sent() - sent > 0


def test_process_is_seen_until_it_ends(lab: Lab) -> None:
    host = lab["node1"]
    pid = int(host.run("sleep 600 >/dev/null 2>&1 & echo $!").stdout)
    eventually(lambda: host.processes() == {pid: "sleep 600"})
    assert lab["node2"].processes() == {}
    host.run(f"kill {pid}")
    eventually(lambda: host.run(f"test -e /proc/{pid}").returncode == 1)  # not even a zombie
    assert host.processes() == {}


def test_listening_port_is_seen(lab: Lab) -> None:
    ssh = lab.command([lab.bin / "ssh", "-R", "7001:localhost:7002", "node2", "cat"])
    with subprocess.Popen(ssh, stdin=subprocess.PIPE):
        eventually(lambda: lab["node2"].listening_ports() == {7001})
        assert lab["node1"].listening_ports() == set()


@pytest.mark.skipif(bool(why_no_other_user()), reason=why_no_other_user())
def test_other_user_shares_the_host_but_owns_nothing_of_its_user(lab: Lab) -> None:
    host = lab["node1"]
    host.run("umask 077; echo mine >private")
    done = host.other_user.run("uname -n; id -G; cat /home/researcher/private")
    assert done.stdout == "node1\n60123\n"
    assert "Permission denied" in done.stderr
    with host.other_user.socket() as listener:
        listener.bind(("0.0.0.0", 7003))
        listener.listen()
        assert host.run("awk '$2 ~ /:1B5B$/ { print $8 }' /proc/net/tcp").stdout == "65534\n"
        with lab.other_user.socket() as caller:
            caller.connect((host.address, 7003))
            assert caller.getsockname()[0] == "10.77.0.1"


def test_capture_holds_what_crossed_that_hosts_cable(lab: Lab) -> None:
    with lab["node1"].capture() as sender, lab["twin"].capture() as bystander:
        lab["node1"].run("bash -c 'exec 3<>/dev/tcp/node2/22; echo in the clear >&3; cat <&3' # inside ssh")
    assert sender.holds(b"in the clear")
    assert not sender.holds(b"inside ssh")
    assert any(flow.target == lab["node2"].address and flow.target_port == 22 for flow in sender.flows)
    assert not bystander.holds(b"in the clear")


def test_power_cut_ends_processes_and_keeps_the_disk(lab: Lab) -> None:
    host = lab["node2"]
    first_boot = host.run(f"{BOOT_ID} | tee first-boot; sleep 600 >/dev/null 2>&1 &").stdout
    host.power_off()
    with pytest.raises(subprocess.CalledProcessError):
        on_laptop(lab, "ssh", "-o", "ConnectTimeout=1", "node2", "true")
    host.power_on()
    assert host.processes() == {}
    assert host.run("cat first-boot").stdout == first_boot != host.run(BOOT_ID).stdout


def test_laptop_command_keeps_its_process_user_and_folder(lab: Lab) -> None:
    argv = lab.command(["sh", "-c", "echo $$; id -u; pwd -P"])
    with subprocess.Popen(argv, cwd=lab.folder, stdout=subprocess.PIPE, text=True) as process:
        assert process.communicate()[0] == f"{process.pid}\n{os.getuid()}\n{lab.folder}\n"


def test_exit_ends_hosts_and_control_masters_and_nothing_else(tmp_path: Path) -> None:
    with Lab(tmp_path, [HostSpec("node1")]) as lab:
        sockets = Path(lab.environment["ANSIBLE_SSH_CONTROL_PATH_DIR"])
        bystander = subprocess.Popen(lab.command(["cat"]), stdin=subprocess.PIPE)
        script = "readlink /proc/self/ns/net; sleep 600 >/dev/null 2>&1 &"
        networks = {
            on_laptop(lab, "ssh", "-MS", sockets / "s", "-o", "ControlPersist=600", "node1", script).strip(),
            on_laptop(lab, "readlink", "/proc/self/ns/net").strip(),
        }
        assert (sockets / "s").exists()
    with bystander:
        assert pids_in(networks) == [bystander.pid]
    assert not sockets.exists()


def test_killed_owner_leaves_nothing_running(tmp_path: Path) -> None:
    script = "readlink /proc/self/ns/net; ssh node1 readlink /proc/self/ns/net; kill -KILL $PPID"
    argv = [sys.executable, "-m", "tests.lab", "--hosts=1", f"--folder={tmp_path}", "--", "sh", "-c", script]
    owner = subprocess.run(argv, cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    inventory, laptop, host = owner.stdout.splitlines()
    assert owner.returncode == -signal.SIGKILL
    assert Path(inventory).read_text() == "[ps]\nnode1\n\n[workers]\nnode1\n"
    eventually(lambda: not pids_in({laptop, host}))


def test_machine_without_user_namespaces_is_told_what_to_enable(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    write_program(tmp_path / "unshare", "echo Operation not permitted >&2; exit 1")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(LabError, match="max_user_namespaces"), Lab(tmp_path, [HostSpec("node1")]):
        pass


def test_cron_runs_reboot_lines_at_each_boot_and_mails_their_output(tmp_path: Path) -> None:
    with Lab(tmp_path, [HostSpec("node1", cron=True)]) as lab:
        host, line = lab["node1"], "@reboot id -un >>booted; echo hello"
        assert host.run(f"echo '{line}' | crontab -").returncode == 0
        assert host.crontab() == host.run("crontab -l").stdout == f"{line}\n"
        for boots, end in enumerate((host.power_off, host.shut_down), 1):
            end()
            host.power_on()
            eventually(lambda boots=boots: host.mail().count("\nhello\n") == boots)
        assert (host.disk / "booted").read_text() == "researcher\n" * 2
        eventually(lambda: not host.processes())
