"""Hosts as they really are: behind a jump host, with passwords, odd homes and odd shells."""

import random
import re
import shlex
import shutil

import pytest

from tests.cluster import jobs
from tests.cluster.laptop import eventually
from tests.lab import HostSpec
from tests.tfherd.logins import UNRULY

PASSWORD = "it's {a} $ecret"
ODD_HOME = "/home/a lab's 100% " + "long " * 30 + "home!"
PROXIES = dict.fromkeys(("http_proxy", "HTTPS_PROXY", "grpc_proxy"), "http://127.0.0.1:9")
SCRIPT = 'echo "$TASK ran"; [ "$TASK" != worker-0 ] || { cp "$DATA/weights" "$MODEL/$TASK"; sleep 1; }'


@pytest.fixture(scope="module")
def odd_lab(new_lab):
    specs = [
        HostSpec("gate"),
        HostSpec("odd", user="ada", port=2022, home=ODD_HOME, shell="/opt/openssh/bin/tcsh", banner=True),
        HostSpec("guarded", password=PASSWORD, shell="/bin/bash", banner=True),
        HostSpec(
            "strict", password=PASSWORD, sshd=("AuthenticationMethods publickey,password", "MaxSessions 4")
        ),
        HostSpec("nfs1", home=ODD_HOME, environment=PROXIES),
        HostSpec("nfs2", shares_home_with="nfs1", environment=PROXIES),
    ]
    with new_lab(*specs) as lab:
        (lab["guarded"].disk / ".bashrc").write_text(UNRULY)
        yield lab


def _spelled_out(host, **more):
    return {"ansible_host": host.address, "ansible_user": host.user, "ansible_port": host.port, **more}


def _trust_for_paramiko(laptop):
    laptop.environment |= {"HOME": str(laptop.folder), "TFHERD_CACHE": str(laptop.lab.folder.parent)}
    laptop.write(".ssh/known_hosts", laptop.lab.known_hosts.read_text())


@pytest.mark.parametrize("way", ["jump host", "password", "paramiko"])
def test_every_command_works_over(odd_lab, laptop_for, way):
    laptop, odd, guarded = laptop_for(odd_lab), odd_lab["odd"], odd_lab["guarded"]
    logins = laptop.count_logins()
    key = {"ansible_private_key_file": str(odd_lab.private_key)}
    first, second = _spelled_out(odd, **key), _spelled_out(guarded, ansible_password=PASSWORD)
    if way == "jump host":
        first, second = first | {"ansible_ssh_common_args": "-J gate"}, _spelled_out(guarded, **key)
    elif way == "paramiko":
        _trust_for_paramiko(laptop)
        first, second = (host | {"ansible_connection": "paramiko"} for host in (first, second))
    else:
        first, second = second, first
    laptop.without_tensorflow()
    laptop.inventory(ps=["b"], workers=["a", "b"], a=first, b=second)
    weights = laptop.write("data/weights", random.Random(way).randbytes(2_000_000))
    laptop.script_job(SCRIPT, data="data", env={"DATA": "{{ data_dir }}"})

    assert "2 hosts ready" in laptop.tfherd("doctor").out
    relayed = odd_lab["gate"].bytes_sent()
    said = laptop.tfherd("deploy", "-vvvv").said
    assert logins() >= 2
    assert "$ecret" not in said
    assert (laptop.results / "model/worker-0").read_bytes() == weights.read_bytes()
    assert (odd_lab["gate"].bytes_sent() - relayed > 4_000_000) == (way == "jump host")
    assert "worker-1 | worker-1 ran" in laptop.tfherd("logs").out
    in_a_shell = laptop.tfherd("shell", "-c", 'echo "$TASK"; ls >&2; exit 3', code=3)
    assert (in_a_shell.out, in_a_shell.err) == ("worker-0\n", "task.sh\n")
    assert "nothing new" in laptop.tfherd("fetch").out
    assert "removed the run" in laptop.tfherd("clean", "--runtimes").out


def test_a_login_with_a_second_factor_goes_through_the_users_master_connection(odd_lab, laptop_for):
    laptop, host = laptop_for(odd_lab), odd_lab["strict"]
    laptop.without_tensorflow()
    laptop.inventory(ps=[], workers=["strict"], strict={"ansible_ssh_common_args": "-F config"})
    config = laptop.write("config", odd_lab.ssh_config.read_text())
    weights = laptop.write("data/weights", random.randbytes(2_000_000))
    laptop.script_job(SCRIPT, data="data", env={"DATA": "{{ data_dir }}"})

    refusal = laptop.tfherd("status", code=1).err
    assert "asks for a second factor, so put `ControlPath ~/.ssh/master-%C` at the top" in refusal
    config.write_text(f"ControlPath {odd_lab.control.sockets}/master-%C\n{config.read_text()}")
    typist = laptop.write("typist", f"#!/bin/sh\necho {shlex.quote(PASSWORD)}\n")
    typist.chmod(0o755)
    opening = shlex.split(re.search("`(ssh -fNM .*?)`", refusal)[1])
    laptop.run(["env", f"SSH_ASKPASS={typist}", "SSH_ASKPASS_REQUIRE=force", *opening])
    control = ["ssh", "-F", "config", "strict", "-O"]
    try:
        attempts = (host.folder / "log").read_text().count("preauth")
        laptop.tfherd("deploy")
        assert (laptop.results / "model/worker-0").read_bytes() == weights.read_bytes()
        shutil.rmtree(laptop.results)
        laptop.tfherd("fetch")  # without Ansible, as the inventory is now remembered
        assert (laptop.results / "model/worker-0").read_bytes() == weights.read_bytes()
        assert (host.logins(), (host.folder / "log").read_text().count("preauth")) == (1, attempts)
        laptop.run([*control, "check"])
    finally:
        laptop.run([*control, "exit"], code=None)
    eventually(lambda: laptop.run([*control, "check"], code=None).code)
    assert "so open a master connection with `ssh -fNM" in laptop.tfherd("status", code=1).err


@pytest.mark.parametrize(
    ("variables", "cure"),
    [
        ({"ansible_connection": "paramiko"}, "Its host key is unknown"),
        ({"ansible_ssh_common_args": "-o HostKeyAlias=other -o ControlPath=none"}, "Its host key is unknown"),
        ({"ansible_password": "wrong", "ansible_ssh_common_args": "-o ControlPath=none"}, "or password"),
    ],
)
def test_a_refused_login_gets_its_cure(odd_lab, laptop_for, variables, cure):
    laptop = laptop_for(odd_lab)
    laptop.environment["HOME"] = str(laptop.folder)
    laptop.inventory(
        ps=[], workers=["a"], a=_spelled_out(odd_lab["guarded"], ansible_password=PASSWORD) | variables
    )
    laptop.script_job("true")
    refusal = laptop.tfherd("status", code=1).err
    assert refusal.startswith("Error: a: SSH cannot connect")
    assert cure in refusal


def test_training_in_one_shared_home_with_spaces_behind_a_dead_proxy(odd_lab, laptop_for):
    laptop = laptop_for(odd_lab)
    laptop.inventory(ps=["nfs2"], workers=["nfs1", "nfs2"])
    jobs.small(laptop, {"max_steps": 3}, restarts=0)
    laptop.tfherd("deploy")
    assert (laptop.record()["global_step"], laptop.leftovers()) == (3, {})

    # The same runtime and data, now as things that the hosts have already.
    home = odd_lab["nfs1"].disk
    (runtime,) = home.glob(".tfherd/layers/tf1.14-*")
    (data,) = laptop.run_folder("nfs1").glob("data/*")
    runtime.rename(home / "my env")
    shutil.copytree(data, home / "my data")
    laptop.tfherd("clean")
    own = {"tfherd_python": "~/my env/bin/python"}
    laptop.inventory(ps=[], workers=["nfs2"], nfs2=own)
    jobs.small(laptop, {"max_steps": 2}, restarts=0, data_on_hosts="~/my data")
    before = odd_lab["nfs2"].bytes_received()
    laptop.tfherd("deploy")
    assert odd_lab["nfs2"].bytes_received() - before < 1_000_000
    assert laptop.record()["global_step"] == 2
