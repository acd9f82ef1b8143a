"""A sweep's results on the laptop, and on the hosts after a clean."""

import json

from tests.cluster.laptop import BIN, UNTIL_RELEASED, eventually

SCRIPT = """
echo "$TASK has $X"
[ "$TASK" = worker-0 ] || exit 0
echo "weights of $X" >"$MODEL/w"
echo "{\\"step\\": 1, \\"score\\": $X}" >>"$MODEL/metrics.jsonl"
sleep 1  # the run ends with its chief, and the other worker is to have spoken
"""


def test_the_best_trial_comes_whole_and_clean_keeps_the_others_until_all_is_fetched(lab, laptop):
    laptop.without_tensorflow()
    laptop.inventory(ps=[], workers=["node1", "node2"])
    laptop.script_job(SCRIPT, workers=2, sweep={"over": {"env.X": [1, 3, 2]}, "maximize": "score"})
    first, best, last = trials = [laptop.results.with_name(f"{laptop.name}-trial-00{n}") for n in (1, 2, 3)]

    def by_name(command, *options, name=laptop.name, code=0):
        return laptop.run([BIN / "tfherd", command, name, "-i", "hosts.yml", *options], code)

    def on_hosts():
        return {
            path.name for host in lab.hosts for path in host.disk.glob(f".tfherd/runs/{laptop.name}-trial-*")
        }

    assert f"{best.name}, with score 3: env.X=3" in laptop.tfherd("deploy").out
    assert [trial for trial in trials if (trial / "model/w").exists()] == [best]
    for trial, score in zip(trials, (1, 3, 2), strict=True):
        assert f'"score": {score}' in (trial / "model/metrics.jsonl").read_text()
        assert f"worker-1 has {score}" in (trial / "logs/worker-1.log").read_text()
    assert "worker-1 | worker-1 has 3" in by_name("logs").out
    assert f"Did you mean {laptop.name}" in by_name("status", name=f"{laptop.name}x", code=1).err

    said = by_name("clean").said
    assert "fetch --all" in said
    assert "--force" in said
    assert on_hosts() == {first.name, last.name}
    by_name("fetch", "--all")
    assert [(trial / "model/w").read_text() for trial in trials] == [f"weights of {x}\n" for x in (1, 3, 2)]
    laptop.tfherd("clean")
    assert not on_hosts()
    assert not any(laptop.run_folder(host.name).exists() for host in lab.hosts)


def test_a_trial_goes_on_when_its_host_is_back_and_one_with_no_score_has_failed(lab, laptop):
    laptop.without_tensorflow()
    laptop.inventory(ps=[], workers=["node1", "node2"])
    script = f"""
        touch "$MODEL/began" "$HOME/began-$RUN"; {UNTIL_RELEASED}
        echo "{{\\"step\\": 1, \\"score\\": $X}}" >>"$MODEL/metrics.jsonl"
    """
    laptop.script_job(script, sweep={"over": {"env.X": [1, 2, "NaN"]}, "maximize": "score"})
    laptop.tfherd("deploy", "--detach")
    eventually((lab["node2"].disk / f"began-{laptop.name}").exists)
    lab["node2"].power_off()
    lab["node2"].power_on()
    laptop.release()
    assert "(which needs node2)" in laptop.tfherd("wait").said + laptop.tfherd("status").said
    laptop.tfherd("deploy")
    assert [trial["score"] for trial in laptop.record()["sweep"]["trials"]] == [1, 2, None]
    last = json.loads((laptop.results.with_name(f"{laptop.name}-trial-003") / "run.json").read_text())
    assert (last["state"], last["fault"]["cause"]) == ("failed", "Its last score is not a finite number")
