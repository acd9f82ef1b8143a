"""Find a run among the hosts, by what they hold. Pure."""

from collections.abc import Mapping
from dataclasses import replace

from _tfherd_shared.records import RunRecord
from tfherd._hosts.facts import Facts
from tfherd._hosts.inventory import Cluster
from tfherd._planning import redeploy


def latest(facts: Mapping[str, Facts]) -> RunRecord:
    """A host may still have the record of a launch that a later one has replaced elsewhere."""
    runs = [found.run for found in facts.values() if found.run.record]
    replaced = {launch for run in runs for launch in run.record.get("launches", [])[:-1]}
    current = [run for run in runs if run.record["launch"] not in replaced]
    found = max(current, key=lambda run: (bool(run.launches), run.record["started_at"]), default=None)
    return found.record if found else {}


def located(cluster: Cluster, facts: Mapping[str, Facts], may_be_anywhere: bool) -> Cluster:
    """`facts` are of the hosts that were reached."""
    if not may_be_anywhere:
        return cluster
    record = latest(facts)
    if not record:
        return replace(cluster, found_chief=next((host for host in cluster.workers if host in facts), None))
    holders = [host for host, found in facts.items() if found.run.record.get("launch") == record["launch"]]
    named = redeploy.chief_of(record)
    # The inventory may call the hosts otherwise by now.
    originals = [host for host in holders if not facts[host].run.is_copy]
    is_down = named in cluster.hosts and named not in facts and not originals
    chief = named if is_down or named in originals else (originals or holders)[0]
    if "trial" in record:  # in a shared home, its keeper's host would see it and not its processes
        return replace(cluster, found_chief=chief, found_keeper=None)
    copies = [host for host in holders if facts[host].run.is_copy]
    keeper = record.get("keeper") if record.get("keeper") in holders else next(iter(copies), None)
    return replace(cluster, found_chief=chief, found_keeper=keeper)
