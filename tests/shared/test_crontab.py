"""The `@reboot` line, under a real cron and crontab."""

import shlex
import shutil

import pytest

from _tfherd_shared import crontab
from tests.cluster.laptop import eventually
from tests.lab import HostSpec, Lab

OWN = 'SHELL=/bin/false\n\n  # mine, \\ 100%\t \n0 5 31 2 * echo "tfherd" X\n# X\n\n'
ODD = "my 'home' 5% \\\\ \\% $x é"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab"), [HostSpec("node1", cron=True)]) as started:
        yield started


@pytest.fixture
def host(lab):
    host = lab["node1"]
    for program in host.bin.iterdir():
        program.unlink()
    shutil.rmtree(host.disk / ODD, ignore_errors=True)
    run(host, f"printf %s {shlex.quote(OWN)} | crontab -")
    return host


def run(host, script):
    done = host.run(f"set -eu; {script}")
    assert done.returncode == 0, done.stderr


def line(host, name="mnist", alias="node1", launch="ab12", mount=" /proc proc "):
    return crontab.line(f"{host.home}/{ODD}/runs", name, alias, launch, mount)


def put_script(host, name="mnist"):
    script = host.disk / ODD / "runs" / name / "hosts/node1/frozen" / crontab.SCRIPT
    script.parent.mkdir(parents=True)
    script.write_text('echo back; echo loudly >&2; touch "$0.ran"\n')
    return script.with_name(f"{script.name}.ran")


def reboot(host):
    host.power_off()
    host.power_on()


def test_at_boot_a_run_comes_back_and_the_line_of_a_removed_one_goes(host):
    ran = put_script(host)
    run(host, "; ".join(crontab.adding(line(host, name)) for name in ("gone", "mnist", "lost", "mnist")))
    reboot(host)
    eventually(lambda: ran.exists() and not host.processes())
    assert (host.crontab(), host.mail()) == (f"{line(host)}\n{OWN}", "")


def test_it_waits_for_a_home_that_is_mounted_late(host):
    host.add_program("sleep", '#!/bin/sh\necho >>"$HOME/naps"; exec /bin/sleep 0.01\n')
    late = line(host, mount=" /home nfs4 ").replace("@reboot", "@reboot PATH=/usr/local/bin:$PATH;")
    run(host, crontab.adding(late))
    reboot(host)
    eventually(lambda: (naps := host.disk / "naps").exists() and naps.stat().st_size > 20)
    mounted = host.disk / "mounted/runs/mnist/hosts/node1/frozen"
    mounted.mkdir(parents=True)
    (mounted / crontab.SCRIPT).write_text('touch "$HOME/ran"')
    (host.disk / "mounted").rename(host.disk / ODD)
    eventually((host.disk / "ran").exists)


def test_edits_at_the_same_moment_all_count(host):
    host.add_program("crontab", '#!/bin/sh\n/usr/bin/crontab "$@" && sleep 0.03\n')
    lines = [line(host, launch=f"{number}a") for number in range(5)]
    run(host, " & ".join([*map(crontab.adding, lines), "wait"]))
    assert sorted(host.crontab().removesuffix(OWN).splitlines()) == lines
    run(host, " & ".join([*(crontab.removing(f"{number}a", "node1") for number in range(5)), "wait"]))
    assert host.crontab() == OWN


def test_only_the_lines_that_are_meant_go(host):
    twin, new, other = line(host, alias="twin"), line(host, launch="cd34"), line(host, "mnist2")
    run(host, "; ".join(map(crontab.adding, (line(host, launch="ef56"), line(host, alias="b"), twin, new))))
    run(host, crontab.removing("ab12", "b"))
    assert host.crontab() == f"{new}\n{twin}\n{line(host, launch='ef56')}\n{OWN}"
    run(host, f"{crontab.adding(other)}; {crontab.removing_all(f'{host.home}/{ODD}/runs/mnist', 'cd34')}")
    assert host.crontab() == f"{other}\n{new}\n{OWN}"


def test_a_crontab_that_cannot_be_read_is_not_written(host):
    run(host, crontab.adding(line(host)))
    failing = '[ "$1" != -l ] || { echo 0 5; echo "I/O error" >&2; exit 1; }; exec /usr/bin/crontab "$@"'
    host.add_program("crontab", f"#!/bin/sh\n{failing}\n")
    refused = host.run(crontab.adding(line(host, "other")))
    host.run(crontab.removing("ab12", "node1"))
    assert (refused.returncode, refused.stderr) == (1, "I/O error\n")
    assert host.crontab() == f"{line(host)}\n{OWN}"


def test_a_user_without_a_crontab_is_left_without(host):
    run(host, f"crontab -r; {crontab.adding(line(host))}")
    assert host.crontab() == f"{line(host)}\n"
    run(host, crontab.removing("ab12", "node1"))
    assert "no crontab" in host.run("crontab -l").stderr
