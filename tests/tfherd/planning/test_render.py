import configparser
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tfherd.builders import cluster, job, planned, script_job, write
from tfherd._job import job_file
from tfherd._planning import inputs, render

REPORT = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ), os.getcwd()]))"
AWKWARD = [
    'it\'s "quoted"',
    "$(echo run) `echo run` $HOME ${HOME}",
    "100% %(here)s",
    "two\nlines\n\n",
    "a\r\nb\tc",
    "{{ 7 * 7 }} {% if x %} {# note #}",
    "back\\slash\\",
    "* ~ ; & # !",
    "--",
    "Zoë 数",
    "",
]


def files_of(job, host="a", setup="", **found):
    hosts = cluster(a={"tfherd_setup": setup})
    return render.host_files(job, planned(job, hosts, **found), inputs.describe(job, hosts, "c", "d"), host)


def launch(tmp_path, host_env, words=(), setup="", **keys):
    """Run worker 0's script in a home with an awkward name, and return its argv and environment."""
    home = tmp_path / "it's a $home"
    work = home / "runs/digits/work"
    work.mkdir(parents=True)
    asked = job(command=[sys.executable, "-ISc", REPORT, *words], cluster="manual", **keys)
    script = tmp_path / "worker-0.sh"
    script.write_bytes(files_of(asked, setup=setup, a={"home": str(home)})["worker-0.sh"].encode())
    environment = {"PATH": os.defpath, "HOME": str(tmp_path), **host_env}
    done = subprocess.run(["sh", script], env=environment, capture_output=True, text=True, check=True)
    argv, env, cwd = json.loads(done.stdout.splitlines()[-1])
    assert Path(cwd) == work
    return argv, env


@pytest.mark.parametrize("text", AWKWARD)
def test_argv_and_env_arrive_byte_for_byte(tmp_path, text):
    argv, env = launch(tmp_path, {}, [text], args={"a": text}, env={"A": text})
    assert (argv, env["A"]) == ([text, f"--a={text}"], text)


def test_the_hosts_proxies_and_the_supervisors_password_do_not_reach_a_task(tmp_path):
    names = ("https_proxy", "GRPC_PROXY", "TFHERD_PASSWORD", "KEPT")
    _, env = launch(tmp_path, dict.fromkeys(names, "x"))
    assert env.keys() & names == {"KEPT"}


def test_the_runtime_comes_first_on_the_hosts_path(tmp_path):
    _, env = launch(tmp_path, {})
    assert env["PATH"] == f"{tmp_path}/it's a $home/layers/tf-1/bin:{os.defpath}"


def test_the_setup_runs_in_bash_at_home_and_can_drop_neither_guard_nor_shim(tmp_path):
    init = 'module() { export LOADED="$2" LD_LIBRARY_PATH=/cuda/lib PYTHONPATH=/site PYTHONHOME=/other; }'
    write(tmp_path, {"modules/init/sh": init, "env.sh": "false\nexport FROM_FILE=$NOT_SET/1"})
    setup = [
        "module load cuda",
        "source ./env.sh\r",
        "unset LD_PRELOAD; export CUDA_VISIBLE_DEVICES=7 https_proxy=x; set -ux; cd /",
    ]
    _, env = launch(tmp_path, {"MODULESHOME": f"{tmp_path}/modules", "PYTHONPATH": "/login"}, setup=setup)
    assert (env["LOADED"], env["FROM_FILE"], env["CUDA_VISIBLE_DEVICES"]) == ("cuda", "/1", "")
    assert env["LD_PRELOAD"] == "libtfherd-guard.so"
    assert env["LD_LIBRARY_PATH"].endswith("/launcher/guard:/cuda/lib")
    assert env["PYTHONPATH"].split(":")[0].endswith("/launcher/shim")
    assert env["PYTHONPATH"].endswith("/tfherd-1:/site")
    assert not env.keys() & {"PYTHONHOME", "https_proxy"}


@pytest.mark.parametrize("setup", ["false", "exit 0", "if then", "no-such-module load cuda"])
def test_a_task_whose_setup_fails_does_not_run(tmp_path, setup):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        launch(tmp_path, {}, setup=setup)
    assert "tfherd_setup failed" in failure.value.stderr
    assert "[[" not in failure.value.stdout


def test_the_setup_is_kept_secret_and_counts_as_a_change():
    files = files_of(job(), setup="export TOKEN='hunter2'\ntrue")
    assert [name for name, text in files.items() if "hunter2" in text] == ["ps-0.sh", "worker-0.sh"]
    assert "hunter2" not in render.without_values(files["worker-0.sh"], [])
    before, after = (inputs.describe(job(), cluster(a={"tfherd_setup": s}), "c", "d") for s in ("", "true"))
    assert inputs.changes(before, after) == ["tfherd_setup of a"]


def test_a_host_gets_scripts_for_its_own_tasks_and_only_the_chiefs_a_keeper():
    scripts = {host: [name for name in files_of(job(), host) if name.endswith(".sh")] for host in "ab"}
    assert scripts == {
        "a": ["ps-0.sh", "worker-0.sh", "keeper.sh", "tunnel.sh"],
        "b": ["worker-1.sh", "tunnel.sh"],
    }


def test_the_same_job_gives_the_same_bytes_in_every_process():
    program = (
        "from tests.tfherd.planning.test_render import *;"
        "print(files_of(job(args={'lr': '1', 'seed': '2'}))['digest'])"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    root = Path(__file__).parents[3]
    digest = subprocess.check_output([sys.executable, "-c", program], env=environment, cwd=root, text=True)
    assert digest.strip() == files_of(job(args={"lr": "1", "seed": "2"}))["digest"]


@pytest.mark.parametrize("change", [{"env": {"A": "b"}}, {"args": {"lr": "1"}}, {"restarts": 0}])
def test_the_digest_follows_the_job(change):
    assert files_of(job(**change))["digest"] != files_of(job())["digest"]


def test_env_values_are_only_in_the_launch_scripts():
    files = files_of(script_job(env={"TOKEN": "hunter2"}))
    assert [name for name, text in files.items() if "hunter2" in text] == ["ps-0.sh", "worker-0.sh"]


def test_the_chiefs_supervisor_listens_on_loopback_alone():
    config = configparser.RawConfigParser()
    config.read_string(files_of(job())["supervisord.conf"])
    assert config["inet_http_server"]["port"] == "127.0.0.1:2224"


@pytest.mark.parametrize("text", [*AWKWARD, "x'\nexport TMPDIR=y\n"])
def test_a_script_can_be_shown_without_the_values_of_the_jobs_env(text):
    shown, plain = (
        render.without_values(files_of(job(env={"TOKEN": value}))["worker-0.sh"], ["TMPDIR"])
        for value in (f"{text}hunter2", "x")
    )
    assert shown == plain
    assert "export TOKEN=(hidden)\n" in shown
    assert "export TMPDIR=/home/" in shown


_TEXT = st.lists(
    st.sampled_from([*AWKWARD, " ", "'", "\n", "%", "{{", "}}"])
    | st.text(st.characters(codec="utf-8", min_codepoint=1))
).map("".join)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(word=_TEXT, flag=_TEXT, variable=_TEXT)
def test_any_text_goes_from_a_job_file_to_the_task_byte_for_byte(tmp_path_factory, word, flag, variable):
    folder = tmp_path_factory.mktemp("text")
    keys = {
        "name": "digits",
        "command": ["true", word],
        "args": {"flag": flag},
        "env": {"VARIABLE": variable},
    }
    loaded = job_file.load(write(folder, {"job.yml": yaml.safe_dump(keys)}) / "job.yml")
    argv, env, *_ = launch(
        folder, {"LC_ALL": "C.UTF-8"}, loaded.command[1:], args=loaded.args, env=loaded.env
    )
    assert (argv, env["VARIABLE"]) == ([word, f"--flag={flag}"], variable)


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("ab./\\ \n$%é-", max_size=5))
def test_a_runs_name_is_refused_or_stays_in_its_folder(name):
    try:
        accepted = job(name=name).name
    except ValueError:
        return
    assert Path(os.path.normpath(f"runs/{accepted}")).parts == ("runs", name)
