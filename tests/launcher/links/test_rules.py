"""From an inventory and its hosts' facts to the guard's rules on one host."""

import json

import pytest

from launcher._links import files
from tests.tfherd.builders import VERSIONS, cluster, facts, job
from tfherd._planning import plan, render

A = {"address": "192.0.2.1", "own_addresses": ("127.0.0.1", "192.0.2.1", "172.17.0.1")}
B = {"address": "192.0.2.2", "own_addresses": ("192.0.2.2", "198.51.100.2", "172.17.0.1", "fe80::2")}


@pytest.fixture
def rules_on_a(tmp_path):
    """a has ps 0, the chief and a supervisord; b has worker 1 and a supervisord."""

    def rules(a=A, b=B, queued=False, **keys):
        made, found = job(**keys), {"a": facts("a", **a), "b": facts("b", **b)}
        arguments = (made, cluster(), found, VERSIONS)
        planned = plan.make_queued(*arguments, None) if queued else plan.make(*arguments)
        written = render.host_files(made, planned, {}, "a")
        files.freeze(tmp_path, json.loads(written["plan.json"]), "a", "a key")
        lines = (tmp_path / "peers").read_text().splitlines()
        has_tunnel = any(line.startswith("tunnel") for line in lines)
        assert ("tunnel.sh" in written, (tmp_path / files.KEY).exists()) == (has_tunnel, has_tunnel)
        return lines

    return rules


def of_kind(kind, lines):
    return [line.removeprefix(f"{kind} ") for line in lines if line.startswith(f"{kind} ")]


def test_every_address_of_another_host_leads_into_the_tunnel_unless_it_is_this_hosts_too(rules_on_a):
    lines = rules_on_a()
    assert (of_kind("port", lines), of_kind("tunnel", lines)) == (["2222", "2223", "2224"], ["2222"])
    assert {route for route in of_kind("route", lines) if " 2222" in route} == {
        *("192.0.2.1 2222", "172.17.0.1 2222"),
        *("192.0.2.2 2222 b", "198.51.100.2 2222 b"),
    }


@pytest.mark.parametrize("machine", [A, {"address": "localhost"}])
def test_one_login_on_one_machine_needs_no_tunnel(rules_on_a, machine):
    lines = rules_on_a(machine, machine)
    assert not of_kind("tunnel", lines)
    assert sorted(of_kind("port", lines)) == ["2222", "2223", "2224", "2225", "2226"]


@pytest.mark.parametrize(
    "b",
    [A | {"user_home": "/home/other"}, B | {"address": A["address"]}],
    ids=["another user", "behind one NAT"],
)
def test_hosts_with_one_address_may_need_a_tunnel(rules_on_a, b):
    assert {"192.0.2.1 2223", "192.0.2.1 2224 b"} <= {*of_kind("route", rules_on_a(b=b))}


def test_allow_from_opens_the_tasks_ports_and_not_supervisords(rules_on_a):
    lines = rules_on_a(allow_from="203.0.113.5")
    assert of_kind("allow", lines) == ["203.0.113.5 2222", "203.0.113.5 2223"]
    assert (of_kind("tunnel", lines), "203.0.113.5" in lines) == (["2224"], True)


def test_a_waiting_runs_tunnel_has_the_one_port_that_the_run_holds(rules_on_a):
    lines = rules_on_a(queued=True)
    assert of_kind("tunnel", lines) == of_kind("port", lines) == ["2224"]
