"""What the release of format 1 stored keeps working, and it still reads a run that was not started anew."""

import json
import subprocess

import pytest

from _tfherd_shared.content import sha256_of
from tests import released
from tests.cluster import jobs
from tests.cluster.laptop import UNTIL_RELEASED, eventually
from tests.tfherd.builders import read

pytestmark = pytest.mark.skipif(
    not released.is_there(released.FORMAT_1), reason="this copy of the repository lacks that commit"
)


@pytest.fixture
def old(laptop):
    def run(command, *options, code=0):
        words = [*command.split(), "job.yml", "-i", "hosts.yml", *options]
        return laptop.run([*released.program(released.FORMAT_1), *words], code)

    return run


def hashes_of_results(laptop):
    run = laptop.folder / "runs" / laptop.name
    paths = [*run.glob("model/**/*"), *run.glob("logs/*")]
    return {str(path.relative_to(run)): sha256_of(path) for path in paths if path.is_file()}


def test_a_live_run_is_looked_in_on_stopped_evaluated_resumed_and_cleaned(laptop, old):
    jobs.long(laptop, {"save_steps": 5})
    # Outside the lab, which has no internet: that release's runtime is not today's.
    subprocess.run([*released.program(released.FORMAT_1), "build", "job.yml"], cwd=laptop.folder, check=True)
    old("deploy", "--detach")
    eventually(lambda: laptop.on_host("node1", "model/checkpoint"))
    old("fetch")
    first = laptop.status()
    assert (first["format"], first["state"]) == (1, "running")
    assert "worker-1 | " in laptop.tfherd("logs").out
    laptop.tfherd("fetch")
    assert "stopped" in laptop.tfherd("stop").out
    laptop.tfherd("fetch")
    assert "top-1" in laptop.tfherd("evaluate").out

    stopped = json.loads(old("status", "--json").out)
    assert stopped == laptop.record()
    # It goes by times, so it may bring again a file that was rewritten with the same bytes.
    fetched = hashes_of_results(laptop)
    old("fetch")
    assert hashes_of_results(laptop) == fetched
    assert {"model/trainer.json", "logs/worker-1.log"} <= fetched.keys()
    assert "would remove the run" in old("role clean", "--check").out

    last = stopped["global_step"] + 2
    assert f"Resuming from step {last - 2}" in laptop.tfherd("deploy", "--set", f"args.max_steps={last}").out
    record = laptop.record()
    assert (record["format"], record["id"], record["global_step"]) == (2, first["id"], last)
    assert record["origin"]["path"] == str(laptop.folder / "job.yml")
    assert [path.name for path in (laptop.folder / "runs").iterdir()] == [laptop.name]
    assert "Upgrade tfherd" in old("status", code=1).err
    laptop.tfherd("clean")


def test_a_run_that_it_collected_is_adopted_in_place_and_cleaned_with_no_further_fetch(
    laptop, laptop_for, old
):
    laptop.without_tensorflow()
    laptop.write("data/a", "shipped")
    laptop.script_job('[ "$TASK" != worker-0 ] || echo 1 >"$MODEL/w"', data="data")
    old("deploy")
    assert "nothing changed" in laptop.tfherd("deploy").out
    assert json.loads(old("status", "--json").out) == laptop.record()

    other = laptop_for(laptop.lab, laptop.name)
    other.inventory(ps=[], workers=["node1"])
    other.script_job("true")
    assert "came from another project" in other.tfherd("deploy", code=1).err
    laptop.tfherd("clean")


def test_what_its_scripts_wrote_in_code_data_and_earlier_runs_is_kept_and_comes_home(laptop, old):
    laptop.without_tensorflow()
    laptop.inventory(ps=[], workers=["node1"])
    for name in ("data/a", "data/b", "code/w.h5"):
        laptop.write(name, f"{name} ")
    keys = {"data": "data", "env": {"DATA": "{{ data_dir }}"}}
    laptop.script_job('echo first >"$MODEL/w"; echo note >notes', **keys)
    old("deploy", "--detach")
    old("role watch")
    first = laptop.status()["id"]
    laptop.script_job(f'echo trained >w.h5; echo edited >"$DATA/a"; {UNTIL_RELEASED}', **keys)
    old("deploy", "--fresh", "--detach")
    eventually(lambda: "waiting" in laptop.on_host("node1", "logs/worker-0.log"))
    second = laptop.status()["id"]

    laptop.script_job('cat w.h5 "$DATA/a" "$DATA/b"', **keys)
    laptop.tfherd("deploy", "--restart")
    assert (laptop.record()["id"], laptop.log("worker-0").endswith("code/w.h5 data/a data/b ")) == (
        second,
        True,
    )
    assert "no laptop holds" in laptop.tfherd("clean", code=1).err
    laptop.tfherd("fetch", "--all")
    assert sorted(read(laptop.results / "hosts").values()) == ["edited\n", "trained\n"]
    earlier = read(laptop.folder / f"runs/{laptop.name}.{first}")
    assert (earlier["model/w"], earlier["hosts/node1/work/notes"]) == ("first\n", "note\n")
    laptop.tfherd("clean")
