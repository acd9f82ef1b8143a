"""Runs that outlive a host's reboot, by a real cron or by a deploy."""

import json

import pytest

from tests.cluster.laptop import UNTIL_RELEASED, eventually
from tests.lab import HostSpec

OWN_LINE = "0 5 31 2 * echo 100\\% mine\n"


@pytest.fixture(scope="module")
def lab(new_lab):
    specs = (
        HostSpec("node1", cron=True, home="/data/5% of it"),
        HostSpec("node2", cron=True),
        HostSpec("bare"),
    )
    with new_lab(*specs) as started:
        yield started


def test_doctor_tells_of_hosts_without_cron_and_of_those_that_kill_at_logout(lab, laptop):
    laptop.without_tensorflow()
    laptop.inventory(ps=[], workers=["node1", "node2", "bare"])
    laptop.script_job("true", resume_after_reboot=True)
    etc = lab["node2"].folder / "etc"
    (etc / "systemd/logind.conf.d").mkdir(parents=True)
    faults = {
        "cron.deny": "researcher\n",
        "systemd/logind.conf.d/kill.conf": "[Login]\nKillUserProcesses=yes\n",
    }
    for name, text in faults.items():
        (etc / name).write_text(text)
    problems = json.loads(laptop.tfherd("doctor", "--json").out)["problems"]
    for name in faults:
        (etc / name).unlink()
    assert [(each["host"], each["check"], each["cause"].split(",")[0]) for each in problems] == [
        ("node2", "cron", "it does not let you use crontab"),
        ("node2", "logout", "it kills your processes at logout (KillUserProcesses)"),
        ("bare", "cron", "it has no cron"),
    ]


def test_a_watched_run_outlasts_reboots_and_leaves_the_crontab_as_it_was(lab, laptop):
    laptop.without_tensorflow()
    laptop.inventory(ps=["bare"], workers=["node1", "node2"])
    laptop.script_job(f'trap "exit 0" TERM; {UNTIL_RELEASED}', resume_after_reboot=True, grace_period=1)
    lab["node1"].run(f"echo '{OWN_LINE.strip()}' | crontab -")

    def starts():
        return laptop.on_host("node2", "logs/worker-1.log").count("waiting as")

    watching = laptop.start(laptop.argv("deploy"))
    eventually(starts)
    lab["node1"].shut_down()
    assert lab["node1"].crontab().startswith("@reboot")
    for host in lab.hosts:
        host.power_off()
        host.power_on()
    eventually(lambda: lab["node1"].processes() and lab["node2"].processes())
    assert "bare is back" in laptop.tfherd("deploy", "--detach").out
    eventually(lambda: starts() > 1)
    laptop.release()
    assert "bare: it has no cron" in laptop.finish(watching).err
    eventually(lambda: not laptop.leftovers())
    assert [(host.crontab(), host.mail()) for host in lab.hosts] == [(OWN_LINE, ""), ("", ""), ("", "")]
