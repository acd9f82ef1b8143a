"""The roles in playbooks of a user's own."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests import released
from tests.cluster.laptop import BIN, ROOT, UNTIL_RELEASED, eventually

SHIPPING = ["runtime", "code", "data", "configure"]
DEPLOYING = [*SHIPPING, "start", "watch", "collect"]

# The lab has one real user, so this stands in for sudo: another home, a cleared environment and a password.
SUDO = """#!/bin/sh
while [ "$1" != /bin/sh ]; do
    [ "$1" != -u ] || user=$2
    shift
done
read -r typed
[ "$typed" = "open sesame" ] || { echo attempt >>"$HOME/wrong"; echo "sudo: incorrect password" >&2; exit 1; }
mkdir -p "$HOME/$user"
exec env -i HOME="$HOME/$user" PATH="$PATH" "$@"
"""

# The holder of a lock sleeps between its looks. With this, the first oversleeps until there is a second.
LATE_SLEEP = """#!/bin/sh
echo $PPID >>"$0.callers"
until [ "$(sort -u "$0.callers" | wc -l)" -gt 1 ]; do /bin/sleep 0.1; done
exec /bin/sleep "$@"
"""


@pytest.fixture
def laptop(laptop):
    laptop.without_tensorflow()
    return laptop


def role(name, **keywords):
    return {"include_role": {"name": f"tfherd.cluster.{name}"}, **keywords}


def note(name, expression):
    """A task that leaves a value on the laptop."""
    copy = {"content": f"{{{{ {expression} | to_json }}}}", "dest": f"{{{{ playbook_dir }}}}/{name}.json"}
    return {"copy": copy, "delegate_to": "localhost", "run_once": True}


def noted(laptop, name):
    return json.loads((laptop.folder / f"{name}.json").read_text())


def write_playbook(laptop, *plays):
    usual = {"hosts": "all", "gather_facts": False}
    laptop.write(
        "site.yml", yaml.safe_dump([each if "import_playbook" in each else usual | each for each in plays])
    )


def play(laptop, *options, code=0):
    return laptop.run([BIN / "ansible-playbook", "site.yml", "-i", "hosts.yml", *options], code)


def test_each_role_acts_on_its_own_job_and_leaves_its_facts(laptop):
    laptop.script_job('echo "$TASK" >"$MODEL/by"; [ -z "$FAILS" ]', restarts=0, env={"TOKEN": "hunter2"})
    other = f"{laptop.name}-b"
    first, second = {"tfherd_job": "job.yml"}, {"tfherd_set": [f"name={other}", "env.FAILS=1"]}
    tasks = [role(name, vars=job) for name in ("runtime", "code", "configure") for job in (first, second)]
    tasks += [note("planned", "tfherd_plan"), role("start", vars=first), role("start", vars=second)]
    tasks += [role(name, vars=first) for name in ("watch", "collect")]
    tasks += [note("first", "[tfherd_run, tfherd_plan, tfherd_results]"), role("watch", vars=second)]
    tasks += [{"block": [role("collect", vars=second)], "rescue": [note("second", "tfherd_run")]}]
    unreadable = role("code", vars={"tfherd_job": "absent.yml"})
    tasks += [{"block": [unreadable], "rescue": [note("rescued", "[ansible_play_batch, tfherd_run]")]}]
    tasks += [role("configure", vars=first), {"include_role": {"name": "tidy"}}]
    laptop.write("roles/tidy/defaults/main.yml", f"tfherd_set: {{name: {other}}}")
    laptop.write("roles/tidy/tasks/main.yml", yaml.safe_dump([role("clean")]))
    tasks += [
        role("stop", vars={"tfherd_set": "name=never-deployed"}),
        note("none", "[tfherd_run, tfherd_plan]"),
    ]
    write_playbook(laptop, {"tasks": tasks})

    assert "hunter2" not in play(laptop, "-vvv").said
    assert laptop.run_folder("node2").is_dir()
    assert not laptop.run_folder("node2").with_name(other).exists()
    record, plan, results = noted(laptop, "first")
    assert (record, Path(results)) == (laptop.record(), laptop.results)
    assert (plan["chief"], plan["worker_hosts"]) == ("node1", record["worker_hosts"])
    assert [(task["job"], task["index"]) for task in plan["tasks"]] == [
        ("ps", 0),
        ("worker", 0),
        ("worker", 1),
    ]
    planned = noted(laptop, "planned")
    assert (planned["name"], planned["ports"]) == (
        other,
        {"node1": [2222, 2223, 2224], "node2": [2222, 2223]},
    )
    assert (noted(laptop, "second")["name"], noted(laptop, "second")["state"]) == (other, "failed")
    assert noted(laptop, "rescued") == [["node1", "node2"], {}]
    assert noted(laptop, "none") == [{}, {}]


def test_a_start_plans_again_if_another_job_took_the_ports_since_configure(laptop):
    laptop.script_job(UNTIL_RELEASED)
    jobs = [{}, {"tfherd_set": [f"name={laptop.name}-b"]}]
    tasks = [role(name, vars=job) for name in ("runtime", "code", "configure", "start") for job in jobs]
    tasks += [
        note("plan", "tfherd_plan"),
        role("stop"),
        role("configure", vars=jobs[1]),
        note("while running", "tfherd_plan"),
        *(role(name, vars=job) for name in ("stop", "collect") for job in jobs),
    ]
    write_playbook(laptop, {"tasks": tasks})
    play(laptop)
    assert noted(laptop, "plan")["ports"] == {"node1": [2225, 2226, 2227], "node2": [2224, 2225]}
    assert noted(laptop, "while running") == noted(laptop, "plan")
    assert laptop.record()["state"] == "stopped"
    assert laptop.leftovers() == {}


def test_host_variables_follow_ansibles_precedence_and_groups_may_be_made_on_the_way(laptop):
    laptop.script_job('echo "$A $B $C"')
    laptop.write(
        "hosts.yml", yaml.safe_dump({"all": {"hosts": {"node1": {"tfherd_port": 3000}, "node2": None}}})
    )
    laptop.write("group_vars/workers.yml", "tfherd_workers: 2")
    first = [
        {"group_by": {"key": "workers"}, "when": "inventory_hostname == 'node2'"},
        {"group_by": {"key": "workers"}},
        {"set_fact": {"tfherd_port": 5000}, "when": "inventory_hostname == 'node2'"},
    ]
    env = {"tfherd_env": {"A": "role on {{ inventory_hostname }}"}}
    write_playbook(
        laptop,
        {
            "vars": {"tfherd_port": 4000, "tfherd_env": {"A": "play"}, "tfherd_my_notes": "none"},
            "environment": {
                "A": "keyword",
                "B": "it's $B",
                "C": "{{ inventory_hostname }}",
                "http_proxy": "x",
            },
            "pre_tasks": first,
            "roles": [{"role": f"tfherd.cluster.{name}", "vars": env} for name in DEPLOYING],
        },
    )
    said = " ".join(play(laptop).said.split())
    places = [(task["host"], task["port"]) for task in laptop.record()["tasks"]]
    assert places == [("node1", 4000), ("node1", 4001), ("node2", 5000), ("node2", 5001)]
    assert laptop.log("worker-3").endswith("role on node2 it's $B node2\n")
    assert "the tasks do not get http_proxy from environment:" in said
    assert "tfherd_my_notes is not one of tfherd's variables" in said


def test_with_limit_a_plays_variables_hold_for_the_hosts_left_out_too(laptop):
    laptop.script_job("true")
    write_playbook(laptop, {"roles": [{"role": "tfherd.cluster.configure", "tfherd_port": 4000}]})
    play(laptop, "--limit", "node2")
    assert f"--ps_hosts={laptop.lab['node1'].address}:4000 " in laptop.on_host(
        "node2", "hosts/node2/staged/worker-1.sh"
    )


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"vars": {"tfherd_evn": {}}}, "site.yml: node1: tfherd_evn: unknown name. Did you mean tfherd_env?"),
        ({"vars": {"tfherd_jbo": "a.yml"}}, "tfherd_jbo: unknown name. Did you mean tfherd_job?"),
        (
            {"vars": {"tfherd_set": "name={{ inventory_hostname }}"}},
            "tfherd_set differs between node1 and node2",
        ),
        ({"strategy": "free"}, "Give this play strategy: linear"),
        (
            {"roles": [{"role": "tfherd.cluster.clean", "when": "inventory_hostname == 'node2'"}]},
            "first host",
        ),
        ({"gather_facts": True}, "set gather_facts: false, and run the role runtime first"),
        ({"serial": 1, "roles": ["tfherd.cluster.start"]}, "this play leaves out node2"),
        ({"hosts": "localhost"}, "hosts.yml has no host localhost"),
        (
            {"tasks": [{"fail": {"msg": "no luck"}, "name": "Mine"}], "roles": []},
            "the task 'Mine' failed. no luck",
        ),
        (
            {"tasks": [{"ping": {}, "vars": {"ansible_python_interpreter": "/absent"}}], "roles": []},
            "/absent: ",  # the host's own words, which Ansible's message leaves out
        ),
    ],
)
def test_a_playbook_that_cannot_work_says_why(laptop, keywords, words):
    laptop.script_job("true")
    write_playbook(laptop, {"roles": ["tfherd.cluster.configure"], **keywords})
    assert words in laptop.tfherd("deploy", "--playbook", "site.yml", code=1).err
    assert not laptop.run_folder("node2").exists()


def test_the_users_tags_leave_our_playbook_alone(laptop):
    own = {"tasks": [{"debug": {"msg": "mounted"}, "tags": "nfs"}]}
    after = {"tasks": [note("run", "tfherd_run") | {"tags": "train"}]}
    write_playbook(laptop, own, {"import_playbook": "tfherd.cluster.deploy", "tags": "train"}, after)
    logins = laptop.count_logins()
    assert "mounted" in play(laptop, "--tags", "nfs").out  # there is not even a job file yet
    assert logins() == 0

    laptop.script_job("true")
    assert "mounted" not in play(laptop, "--skip-tags", "nfs").out
    assert noted(laptop, "run") == laptop.record()
    assert "has succeeded and nothing changed" in play(laptop, "--tags", "train").out
    assert laptop.run_folder("node1").is_dir()  # so clean has not run


def test_become_is_for_transfers_too_and_a_wrong_password_is_tried_once(laptop):
    laptop.script_job('cat "$DATA/a" >"$MODEL/a"', data="data", env={"DATA": "{{ data_dir }}"})
    laptop.write("data/a", "x" * 3_000_000)
    for host in laptop.lab.hosts:
        host.add_program("sudo", SUDO)
    roles = [f"tfherd.cluster.{name}" for name in [*DEPLOYING, "clean"]]
    write_playbook(laptop, {"become": True, "become_user": "trainer", "roles": roles})

    refused = play(laptop, "-e", "ansible_become_password=wrong", code=2).said
    assert "node2: it cannot become trainer (sudo: incorrect password)" in refused
    assert (laptop.lab["node2"].disk / "wrong").read_text() == "attempt\n"

    laptop.write("group_vars/workers.yml", "ansible_become_password: open sesame")
    assert "sesame" not in play(laptop, "-vvv").said
    assert (laptop.results / "model/a").stat().st_size == 3_000_000
    assert laptop.record()["tasks"][0]["address"] == laptop.lab["node1"].address
    assert list((laptop.lab["node2"].disk / "trainer/.tfherd/layers").glob("tools-*"))
    assert not laptop.run_folder("node2").exists()
    eventually(lambda: laptop.leftovers() == {})


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("su"), reason="only root can su with no password")
def test_with_su_the_run_is_really_another_users(laptop):
    home = Path(f"/var/tmp/tfherd-{os.getpid()}-{laptop.name}")  # where that user can reach it
    laptop.script_job('id -un >"$MODEL/user"')
    becoming = {"ansible_become": True, "ansible_become_method": "su", "ansible_become_user": "nobody"}
    where = {"ansible_connection": "local", "ansible_become_flags": "-s /bin/sh", "tfherd_home": str(home)}
    laptop.inventory(ps=[], workers=["here"], here=becoming | where)
    try:
        for command in ("deploy", "fetch"):
            argv = list(map(str, laptop.argv(command)))
            done = subprocess.run(argv, cwd=laptop.folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
        assert (laptop.results / "model/user").read_text() == "nobody\n"
        assert {path.owner() for path in home.rglob("*") if not path.is_symlink()} == {"nobody"}
    finally:
        shutil.rmtree(home, ignore_errors=True)


def test_the_example_trains_two_jobs_and_publishes_the_better_from_hosts_with_no_python(lab, laptop_for):
    laptop = laptop_for(lab)
    laptop.inventory(ps=[], workers=["node1"], node1={})
    laptop.job(args={"max_steps": 1000, "steps_to_val": 5})
    example = ROOT / "examples/playbooks/best.yml"
    out = laptop.tfherd("deploy", "--playbook", example, "--set", "args.max_steps=5").out
    records = [json.loads(path.read_text()) for path in laptop.folder.glob("runs/*/run.json")]
    assert sorted((each["job"]["args"]["optimizer"], each["global_step"]) for each in records) == [
        ("adam", 5),
        ("momentum", 5),
    ]
    best = max(
        sorted(records, key=lambda each: each["name"]), key=lambda each: each["metrics"]["val_accuracy"]
    )["name"]
    published = lab["node1"].disk / "published/optimizers"
    assert f"The better model is {best}," in (published / "README.txt").read_text()
    assert (published / best / "checkpoint").read_text() == (
        laptop.folder / "runs" / best / "model/best/checkpoint"
    ).read_text()
    assert "Done      optimizers-adam succeeded at step 5" in out
    assert "Task      Publish its best checkpoint: changed on node1" in out
    assert f"{best} is in ~/published/optimizers/ on node1" in out
    assert "TASK [" not in out


def test_a_copy_of_the_released_playbooks_and_roles_still_deploys(laptop):
    if not released.is_there(released.FLAT_LAYOUT):
        pytest.skip("this copy has not that release in its git history")
    laptop.script_job("true")
    old = released.checkout(released.FLAT_LAYOUT)
    shutil.copytree(old / "roles", laptop.folder / "roles")
    for meta in laptop.folder.glob("roles/*/meta/main.yml"):
        meta.write_text(meta.read_text().replace("tfherd.cluster.", ""))
    laptop.write("site.yml", (old / "playbooks/deploy.yml").read_text().replace("tfherd.cluster.", ""))
    play(laptop)
    assert laptop.record()["state"] == "succeeded"
    shutil.copy(old / "playbooks/status.yml", laptop.folder / "site.yml")  # with today's roles
    shutil.rmtree(laptop.folder / "code")
    assert f"{laptop.name} succeeded" in play(laptop).out


def test_variables_of_configure_alone_or_start_alone_hold_and_ignored_errors_override_no_refusal(laptop):
    laptop.script_job(f'echo "$A"; {UNTIL_RELEASED}')
    own = {"configure": {"tfherd_env": {"A": "of configure"}}, "start": {"tfherd_port": 4000}}
    tasks = [
        {"import_role": {"name": f"tfherd.cluster.{name}"}, "vars": own.get(name, {}), "tags": "train"}
        for name in [*SHIPPING, "start"]
    ]
    careless = {"import_role": {"name": "tfherd.cluster.clean"}, "ignore_errors": True, "tags": "train"}
    tasks += [careless, careless | {"vars": {"tfherd_job": "{{ nothing }}", "tfherd_force": True}}]
    write_playbook(laptop, {"vars": {"tfherd_env": {"A": "of the play"}}, "tasks": tasks})
    out = play(laptop, "--tags", "train").out
    assert "Connect to every port" in out  # which an include brings, and so must have the user's tag too
    assert "is running. Run stop and fetch first" in out, out
    assert (laptop.status()["state"], laptop.status()["tasks"][0]["port"]) == ("running", 4000)
    eventually(lambda: "of configure" in laptop.on_host("node2", "logs/worker-1.log"))
    laptop.tfherd("stop")


def test_a_role_takes_the_lock_that_an_earlier_role_is_slow_to_let_go_of(laptop):
    laptop.script_job(UNTIL_RELEASED)
    laptop.inventory(ps=[], workers=["node1"])
    sleep = laptop.write("bin/sleep", LATE_SLEEP)
    sleep.chmod(0o755)
    laptop.environment["PATH"] = f"{sleep.parent}:{laptop.environment['PATH']}"
    tasks = [*map(role, [*SHIPPING, "start"]), role("clean", vars={"tfherd_force": True})]
    write_playbook(laptop, {"tasks": tasks})
    play(laptop)
    assert len({*sleep.with_suffix(".callers").read_text().split()}) == 2
    assert not laptop.run_folder("node1").exists()


def test_with_a_playbook_the_command_tells_what_it_overrides_and_how_to_stop_what_it_started(laptop):
    laptop.script_job(UNTIL_RELEASED)
    name, roles = f"{laptop.name}-b", [f"tfherd.cluster.{each}" for each in DEPLOYING]
    write_playbook(laptop, {"vars": {"tfherd_set": {"name": name}}, "roles": roles})
    done = laptop.tfherd("deploy", "--playbook", "site.yml", "--detach", "--set", "env.TOKEN=hunter2")
    assert done.err.count("own tfherd_set takes the place of --set env.TOKEN.") == 1
    assert "hunter2" not in done.said
    assert f"{name} stopped" in laptop.run(shlex.split(done.out.rpartition("To stop:")[2])).out
