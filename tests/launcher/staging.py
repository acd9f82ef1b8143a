"""A run's folder as the role configure leaves it, with no host."""

import json

from launcher._store.run_folder import RunFolder
from tests.tfherd.builders import cluster, facts, script_job, write
from tfherd._planning import plan, render

LAUNCH = {"id": "one", "launch": "l1", "continues": ["one"], "secret": "s3cret"}
VERSIONS = plan.Versions("tools-1", "tfherd-1", "tf-1", "cuda-1", None, None)


def staged(home, hosts=None, address="127.0.0.1", **keys):
    """The run `digits` on host `a`. By default a has ps 0 and the chief, and b worker 1."""
    hosts, job = hosts or cluster(), script_job(**keys)
    found = {host: facts(host, user_home=str(home), home=str(home), address=address) for host in hosts.hosts}
    run = RunFolder(home / "runs" / job.name, "a")
    write(run.staged, render.host_files(job, plan.make(job, hosts, found, VERSIONS), {}, "a"))
    return run


def record(run):
    return json.loads(run.record.read_text())
