"""Check that the hosts reach each other's tunnels.

A host that has the tools layer listens on its tunnel's port for the test, which makes it exact. A bare host
cannot, so a firewall that refuses connections goes unseen until `start` repeats the test.
"""

import secrets

from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._hosts.problems import Problem, raise_blocking
from tfherd._planning import connectivity, links, plan
from tfherd._planning.addresses import LOOPBACK
from tfherd._planning.connectivity import Endpoint
from tfherd._transport.link import script


class _Check(Store):
    endpoints = Field[list[Endpoint]]()
    token = Field[str]()  # by which a listener knows our calls
    listened = Field[bool]()  # by host
    outcomes = Field[str]()  # by calling host


def prepare(step: Step, fit: list[str]) -> bool:
    """Returns whether there is anything to try."""
    hosts_of_tasks = [] if step.is_queued else list(plan.hosts_of_tasks(step.job, step.cluster).values())
    addresses = step.addresses()
    endpoints = connectivity.endpoints(
        addresses, links.tunnel_ports(step.job, addresses, hosts_of_tasks), fit
    )
    _Check(step.state.folder).endpoints.write(endpoints)
    _Check(step.state.folder).token.write(secrets.token_hex(8))
    return bool(endpoints)


def has_worked(step: Step) -> bool:
    """Whether this run last got along, with its tasks at the very same addresses and ports."""
    record = step.facts_or_guesses()[step.cluster.chief].run.record
    if (
        step.job._takes_any_hosts
        or not record
        or record["fault"]
        or not (record["global_step"] or record["state"] == "succeeded")
    ):
        return False
    addresses, hosts = step.addresses(), plan.hosts_of_tasks(step.job, step.cluster).values()
    places = [
        [host, addresses.of[host], port] for host, port in zip(hosts, addresses.task_ports, strict=True)
    ]
    return places == [[task["host"], task["address"], task["port"]] for task in record["tasks"]]


def was_exact(step: Step) -> bool:
    return _Check(step.state.folder).endpoints.exists and all(
        _listened(step, endpoint.host) for endpoint in _endpoints(step)
    )


def listen(step: HostStep) -> None:
    own = [
        (endpoint.port, len(endpoint.callers)) for endpoint in _endpoints(step) if endpoint.host == step.host
    ]
    if own and step.has_tools and not step.check_mode and not step.found.run.launches:
        asked = {"address": "0.0.0.0", "calls_due": own, "peers": step.addresses().peers()}
        answer = step.link.ask("port_check.py", "listen", token=_token(step), **asked)
        _Check(step.state.folder, step.host).listened.write("listening" in answer)


def connect(step: HostStep) -> None:
    endpoints = [
        (endpoint.address, endpoint.port) for endpoint in _endpoints(step) if step.host in endpoint.callers
    ]
    if not endpoints:
        return
    if step.has_tools:
        lines = step.link.ask("port_check.py", "connect", token=_token(step), endpoints=endpoints)
    else:
        listed = " ".join(f"{address}:{port}" for address, port in endpoints)
        lines = step.link.run(script("port_check.sh"), token=_token(step), endpoints=listed)
    _Check(step.state.folder, step.host).outcomes.write(lines)


def hang_up(step: HostStep) -> None:
    """A listener ends by itself once all have called."""
    own = [endpoint for endpoint in _endpoints(step) if endpoint.host == step.host]
    heard = {caller: lines.splitlines() for caller, lines in _outcomes(step).items()}
    all_heard = all(
        f"{d.address} {d.port} heard" in heard.get(caller, ()) for d in own for caller in d.callers
    )
    if _listened(step, step.host) and not all_heard:
        step.link.ask("port_check.py", "hang-up", token=_token(step), address=LOOPBACK, port=own[0].port)


def problems(step: Step) -> list[Problem]:
    return list(connectivity.problems(*_findings(step)))


def _cut_off(step: Step) -> list[Problem]:
    """Of the candidates that the run should do without."""
    return list(connectivity._cut_off(*_findings(step), kept=(step.cluster.keeper, step.cluster.chief)))


def _findings(step: Step) -> tuple[list[Endpoint], dict[str, str], list[str]]:
    tried, left_out = _Check(step.state.folder).endpoints.get() or [], step.state.left_out.get() or ()
    listening = [host for host in step.play_hosts if _listened(step, host)]
    return [each for each in tried if each.host not in left_out], _outcomes(step), listening


def judge(step: Step) -> None:
    raise_blocking(problems(step))


def _endpoints(step: Step) -> list[Endpoint]:
    return _Check(step.state.folder).endpoints.read()


def _token(step: Step) -> str:
    return _Check(step.state.folder).token.read()


def _listened(step: Step, host: str) -> bool:
    return bool(_Check(step.state.folder, host).listened.get())


def _outcomes(step: Step) -> dict[str, str]:
    return {host: _Check(step.state.folder, host).outcomes.get() or "" for host in step.play_hosts}
