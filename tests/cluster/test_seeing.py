"""ls, gpus and wait, and clean of several runs."""

import json
import re

from tests.cluster import nvidia_smi
from tests.cluster.laptop import BIN, UNTIL_RELEASED, eventually


def test_runs_are_listed_awaited_and_cleaned_by_name(laptop):
    def argv(*words):
        return [BIN / "tfherd", *words, "-i", "hosts.yml"]

    def listed(key):
        runs = json.loads(laptop.run(argv("ls", "--json")).out)["runs"]
        return {run["name"]: run[key] for run in runs if run["name"] in (good, bad)}

    good, bad = laptop.name, f"{laptop.name}-bad"
    laptop.without_tensorflow()
    laptop.inventory(ps=[], workers=["node1", "node2"])
    laptop.script_job(f'[ -z "$FAILS" ] || exit 3; {UNTIL_RELEASED}', restarts=0)
    laptop.tfherd("deploy", "--detach")
    laptop.tfherd("deploy", "--set", f"name={bad}", "--set", "env.FAILS=yes", code=1)
    (laptop.folder / "job.yml").unlink()
    assert listed("state") == {good: "running", bad: "failed"}
    assert listed("fetched") == {good: False, bad: True}
    nvidia_smi.install(laptop.lab["node2"], nvidia_smi.Card(used=9000))
    table = laptop.run(argv("gpus", "--verbose")).out  # by way of Ansible
    assert re.search(r"node2 +0 .* someone else.*\nnode1 +CPU, 1 slot", table)

    assert "code 3" in laptop.run(argv("wait", bad), code=1).err
    waiting, cut = laptop.start(argv("wait", good)), laptop.start(argv("wait", good))
    refused = laptop.run(argv("clean", good, bad), code=1)
    assert f"Not cleaned: {good}." in refused.err
    assert "left as it is" in laptop.press_ctrl_c(cut).out
    assert (listed("state"), waiting.poll()) == ({good: "running"}, None)
    laptop.release()
    assert f"{good} succeeded" in laptop.finish(waiting).out
    eventually(lambda: not laptop.leftovers())
