import socket

import pytest

from launcher._standalone import port_check
from tests.tfherd import local
from tests.tfherd.builders import cluster, facts, job
from tfherd._planning import connectivity, links, plan
from tfherd._planning.addresses import LOOPBACK


def addresses(hosts, **found):
    return plan.addresses_of(job(), hosts, {host: facts(host, **found.get(host, {})) for host in hosts.hosts})


def endpoints(hosts=None, fit="ab", **found):
    hosts = hosts or cluster()
    made = addresses(hosts, **found)
    ports = links.tunnel_ports(job(), made, list(plan.hosts_of_tasks(job(), hosts).values()))
    return connectivity.endpoints(made, ports, fit)


def causes(answers, listening, **found):
    return [
        f"{each.host}: {each.cause}" for each in connectivity.problems(endpoints(**found), answers, listening)
    ]


def test_all_hosts_try_each_tunnel():
    assert [(endpoint.host, endpoint.port, "".join(endpoint.callers)) for endpoint in endpoints()] == [
        ("a", 2222, "ab"),
        ("b", 2222, "ab"),
    ]


def test_a_host_that_has_other_trouble_is_not_tried():
    assert [(endpoint.host, endpoint.callers) for endpoint in endpoints(fit="b")] == [("b", ("b",))]
    for address in (LOOPBACK, "2001:db8::1"):
        assert {endpoint.host for endpoint in endpoints(b={"address": address})} == {"a"}


def test_a_lone_host_at_loopback_needs_no_check():
    assert endpoints(cluster("a", "a"), a={"address": LOOPBACK}) == []


def test_two_machines_behind_ssh_tunnels_are_not_taken_for_one():
    tunnels = {"a": {"address": LOOPBACK}, "b": {"address": LOOPBACK}}
    assert causes({"a": "127.0.0.1 2224 heard"}, "ab", **tunnels) == []
    assert causes({"a": "127.0.0.1 2224 Connection refused"}, "ab", **tunnels) == [
        "b: a cannot reach it at the loopback address 127.0.0.1, port 2224 (connection refused)"
    ]


@pytest.mark.parametrize(
    ("outcome", "listening", "fine"),
    [
        ("heard", "b", True),
        ("open", "b", True),
        ("Connection refused", "", True),
        ("Connection refused", "b", False),
        ("timed out", "", False),
        ("No route to host", "", False),
    ],
)
def test_a_refusal_is_a_problem_only_where_something_listened(outcome, listening, fine):
    problem = f"b: a cannot reach it at b.example.org, port 2222 ({outcome.lower()})"
    assert causes({"a": f"b.example.org 2222 {outcome}\n"}, listening) == ([] if fine else [problem])


def test_one_firewall_is_one_problem():
    lines = "a.example.org 2222 timed out\n"
    assert causes({"a": lines, "b": lines}, "") == [
        "a: a, b cannot reach it at a.example.org, port 2222 (timed out)"
    ]


def test_a_busy_port_is_a_warning_only_if_it_was_wanted():
    (problem,) = addresses(cluster(), a={"listening": frozenset({22, 2222, 2224, 9000})}).problems()
    assert (problem.host, problem.cause, problem.blocks) == ("a", "ports 2222, 2224 are busy", False)
    assert list(addresses(cluster(), a={"listening": frozenset({22, 9000})}).problems()) == []


def test_the_address_of_all_interfaces_is_no_use_to_other_hosts():
    (problem,) = addresses(cluster(b={"tfherd_address": "0.0.0.0"})).problems()
    assert (problem.host, problem.check) == ("b", "address")


def test_our_listener_is_heard_only_by_those_who_know_the_token(tmp_path):
    with socket.create_server((LOOPBACK, 0)) as server:
        port = server.getsockname()[1]
    link, where = local.link(tmp_path), {"token": "ours", "address": LOOPBACK}
    assert link.ask("port_check.py", "listen", **where, calls_due=[(port, 1)]) == "listening\n"
    assert link.ask("port_check.py", "listen", **where, calls_due=[(port, 1)]) == ""
    assert port_check.connect(LOOPBACK, port, b"another") == "open"
    with socket.create_connection((LOOPBACK, port)) as caller:
        caller.sendall(b"another")
        with pytest.raises(ConnectionResetError):
            caller.recv(1)
    assert (
        link.ask("port_check.py", "connect", token="ours", endpoints=[(LOOPBACK, port)])
        == f"{LOOPBACK} {port} heard\n"
    )


def test_a_call_says_why_it_failed():
    with socket.socket() as bound:
        bound.bind((LOOPBACK, 0))
        assert port_check.connect(*bound.getsockname(), b"ours") == "Connection refused"
    assert port_check.connect("a..example.org", 2222, b"ours") == "not a valid name"  # before any look-up
