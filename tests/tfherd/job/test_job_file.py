from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tfherd import builders
from tests.tfherd.builders import refusal
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._base.paths import COLLECTION
from tfherd._job import job_file

PATH = Path("job.yml")
NAMED = "name: digits\n"
SCRIPT = NAMED + "command: python train.py\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(content, *changes):
    PATH.write_bytes(content if isinstance(content, bytes) else content.encode())
    return job_file.load(PATH, changes)


def test_a_name_alone_trains_the_sample_with_the_documented_defaults():
    job = load(NAMED)
    assert job.built_in
    assert (job.data, job.cluster, job.runtime) == ("sample:mnist", "flags", "tf1.14")
    assert (job.gpus_per_worker, job.restarts, job.stall_timeout, job.timeout) == (1, 3, 600, 0)
    assert job.gpu_memory_fraction is None


def test_a_script_gets_no_data_and_no_stall_timeout_unasked():
    job = load(SCRIPT)
    assert (job.built_in, job.data, job.stall_timeout) == (False, None, 0)


@pytest.mark.parametrize("path", sorted((COLLECTION / "jobs").glob("*.yml")), ids=lambda path: path.name)
def test_example_jobs_load(path):
    assert job_file.load(path).name == yaml.safe_load(path.read_text())["name"]


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("restarts:", "restarts", 3),
        ("restarts: NULL", "restarts", 3),
        ('restarts: "0"', "restarts", 0),
        ("stall_timeout: off", "stall_timeout", 0),
        ("timeout: 1.5e3", "timeout", 1500),
        ("gpu_memory_fraction: 1", "gpu_memory_fraction", 1),
        ("gpu_memory_fraction: .25", "gpu_memory_fraction", 0.25),
        ("data: Sample:MNIST", "data", "sample:mnist"),
        ("args: {lr: 1e-3}", "args", {"lr": "0.001"}),
        ('args: {issync: "false"}', "args", {"issync": "false"}),
        ("args: {issync: No}", "args", {"issync": "false"}),
        ("args: {max_steps: 1e5}", "args", {"max_steps": "100000"}),
        ("args: {--optimizer: SGD}", "args", {"optimizer": "sgd"}),
    ],
)
def test_values_mean_what_they_say(line, key, value):
    assert getattr(load(NAMED + line), key) == value


@pytest.mark.parametrize("text", ["007", "no", "1e-3", "1.10", "12:30", "2020-01-02", "null", "0x1F", "é"])
def test_text_for_a_script_stays_as_typed(text):
    job = load(f"{SCRIPT}args:\n  value: {text}\nenv:\n  VALUE: {text}\n", f"args.other={text}")
    assert (job.args, job.env) == ({"value": text, "other": text}, {"VALUE": text})


def test_a_list_for_a_flag_is_joined_with_commas():
    assert load(SCRIPT + "args: {sizes: [64, 032]}").args == {"sizes": "64,032"}


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("python a.py 'b c' $HOME", ["python", "a.py", "b c", "$HOME"]),
        ("python a.py --out={{ model_dir }}", ["python", "a.py", "--out={{model_dir}}"]),
        ("[python, a b.py, 007]", ["python", "a b.py", "007"]),
        ("|\n  python a.py \\\n    --x 1\n", ["python", "a.py", "--x", "1"]),
        (">\n  python a.py \\\n  --x 1\n", ["python", "a.py", "--x", "1"]),
        (r"python a\ b.py 'c \ d'", ["python", "a b.py", r"c \ d"]),
    ],
)
def test_command_is_split_as_a_shell_would_with_nothing_expanded(command, words):
    assert load(f"{NAMED}command: {command}").command == words


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_files_saved_on_windows_are_the_same_job(encoding, line_end):
    text = SCRIPT + "env:\n  WHO: Zoë\n"
    assert load(text.replace("\n", line_end).encode(encoding)) == builders.script_job(env={"WHO": "Zoë"})


def test_paths_are_relative_to_the_job_file(tmp_path):
    builders.write(tmp_path, {"jobs/a.yml": SCRIPT + "code: ../src\ndata: digits\n"})
    job = job_file.load(Path("jobs/a.yml"))
    assert (job.code, job.data_folder) == (tmp_path / "src", tmp_path / "jobs/digits")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("restart: 2", "restart: unknown name. Did you mean restarts?"),
        ("Timeout: 2", "Timeout: unknown name. Did you mean timeout?"),
        ("zzz: 2", "zzz: unknown name. Choose from: allow_from, args,"),
        ("lr: 0.1", "lr: this is a flag of the trainer, not a key of the job. Indent it under args."),
        ("args:\n\xa0lr: 1", "\xa0lr: it holds a no-break space"),
        ("workers: 2\nmin_workers: 3", "min_workers: it is 3, but workers is 2. Lower it"),
        ("restarts: many", "restarts: 'many' will not do. Write a whole number."),
        ("restarts: -1", "restarts: '-1' will not do. Write at least 0."),
        ("timeout: 2h", "timeout: '2h' will not do. Write a number of seconds"),
        ("timeout: nan", "timeout: 'nan' will not do."),
        ("gpu_memory_fraction: 0", "gpu_memory_fraction: '0' will not do. Write more than 0."),
        ("gpu_memory_fraction: 50", "gpu_memory_fraction: '50' will not do. Write at most 1."),
        ("gpu_memory_fraction: nan", "gpu_memory_fraction: 'nan' will not do."),
        ("cluster: tfconfig", "cluster: 'tfconfig' will not do. Write flags, tf_config or manual."),
        ("cluster: manual", "cluster: manual is for your own script."),
        ("code: [a]", "code: a list will not do. Write one path."),
        ("allow_from: 10.0.0.300", "allow_from: '10.0.0.300' will not do."),
        ("allow_from: [192.0.2.0/24]", "allow_from: '192.0.2.0/24' will not do."),
        ("data: sample:cifar", "data: there is no sample:cifar."),
        ("data: a\ndata_on_hosts: /b", "data and data_on_hosts are both given. Keep one."),
        ("args:\n  lr:0.1", "args: 'lr:0.1' will not do. Write `key: value` pairs"),
        ("args: {lr: {a: b}}", "args.lr: a mapping will not do. Write text."),
        ("args: {lr: 1, --lr: 2}", "args: a flag has no name, or is given twice."),
        ("args: {max_step: 1}", "args.max_step: the built-in trainer has no such flag. Did you mean max_s"),
        ("args: {max_steps: 0}", "args.max_steps: 0 is too small. Write at least 1."),
        ("args: {max_steps: 1.55e1}", "args.max_steps: '1.55e1' will not do. Write a whole number."),
        ("args: {seed: 2147483648}", "args.seed: 2147483648 is too large."),
        ("args: {lr: nan}", "args.lr: 'nan' will not do. Write a number."),
        ("args: {issync: maybe}", "args.issync: 'maybe' will not do. Write true or false."),
        ("args: {net: mnist_cn}", "args.net: there is no 'mnist_cn'. Did you mean mnist_cnn?"),
        ("args: {task_index: 1}", "args.task_index: tfherd sets this from the inventory."),
        ("args: {model_dir: /x}", "args.model_dir: the model is kept in the run's folder."),
        ("gpus_per_worker: 33", "args.batch_size: a worker's batch is split over its 33 GPUs."),
        ("env: {A-B: c}", "env: 'A-B' cannot name a variable."),
        ("env: {CUDA_VISIBLE_DEVICES: 0}", "env: tfherd sets CUDA_VISIBLE_DEVICES for each task."),
        (r'env: {A: "\0"}', "env.A: cannot hold a NUL character."),
        (r'env: {A: "\ud800"}', "env.A: holds something that is not UTF-8 text."),
        (r'env: {A: "C:\U99999999"}', r"a \U in double quotes is no character."),
        ("command: python 'a", "command: a quote is never closed"),
        (
            "command: SEED=1 python a.py",
            "command: no shell runs it, so it cannot set SEED. Set that variable under env: in the job.",
        ),
        ("command: ['', a]", "command: its first word is empty."),
        ("command: cat {{ data_dir }}", "{{ data_dir }} is used, but the job has no data."),
    ],
)
def test_a_bad_value_is_named_with_its_file_and_cure(line, message):
    assert refusal(load, NAMED + line).startswith(f"job.yml: {message}")


@pytest.mark.parametrize("name", ["a b", "../up", ".hidden", "-x", "a" * 101])
def test_a_name_that_is_no_plain_folder_name_is_refused(name):
    assert "cannot name a folder" in refusal(load, f"name: '{name}'")


def test_all_bad_keys_are_told_at_once():
    lines = refusal(load, "restart: 1\ntimeout: -1\n").splitlines()
    assert sorted(line.split(": ")[1] for line in lines) == ["name", "restart", "timeout"]


@pytest.mark.parametrize(
    ("rest", "line", "message"),
    [
        ("name: other", 2, "name is given twice. Keep one."),
        ("args:\n  lr: 1\n  lr: 2", 4, "lr is given twice. Keep one."),
        ("env:\n  A: {{ model_dir }}", 3, "a value that begins with {{ needs quotes."),
        ("env:\n  A: {{ model_dir }}/logs", 3, "a value that begins with {{ needs quotes."),
        ("command: [cat, {{ model_dir }}]", 2, "a value that begins with {{ needs quotes."),
        ("args:\n\tlr: 1", 3, "YAML takes spaces, not tabs."),
        ("args:\n  lr: 1\n seed: 2", 4, "this line does not line up"),
        ("restarts=1\ntimeout: 1", 2, "this is not `key: value`."),
        ("env:\n  A: note: this", 3, "a colon is out of place."),
        ("env:\n  A: 'open\n  B: b\n", 3, "a quote is never closed."),
        ("args: {lr: 1\ntimeout: 1\n", 2, "a bracket is never closed"),
        ('data: "C:\\digits"', 2, "in double quotes a backslash begins an escape."),
        ("args:\n  files: *.txt", 3, "a value that begins with * needs quotes."),
        ("```", 2, "a line or value cannot begin with `."),
        ("args:\xa0\n  lr: 1", 2, "it holds a no-break space"),
        ("---\nname: other", 2, "a second document begins here"),
        ("env: &a {A: b}\nargs:\n  <<: *a", 4, "a job file cannot merge with <<."),
        ("env:\n  KEY: !vault |\n    6162", 3, "a job file cannot use !vault."),
        ("env: &a {A: *a}", 2, "this is not valid YAML"),
    ],
)
def test_bad_yaml_is_named_with_its_line_and_cure(rest, line, message):
    assert refusal(load, NAMED + rest).startswith(f"job.yml, line {line}: {message}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "Begin with `name: my-run`"),
        (b"- name: a", "Begin with `name: my-run`"),
        ("name: a # Zoë\n".encode("latin-1"), "is not UTF-8 text"),
        (b"name: a\x1b", "holds the control character U+001B"),
        (b"- " * 2000, "nested too deeply"),
    ],
    ids=["empty", "list", "latin-1", "control", "deep"],
)
def test_what_is_no_job_file_is_refused(content, message):
    assert message in refusal(load, content)


def test_a_missing_file_is_named():
    assert refusal(job_file.load, PATH).startswith("job.yml: No such file")


def test_the_size_limit_is_1_mb():
    largest = NAMED.ljust(1_000_000, "#")
    assert load(largest).name == "digits"
    assert "over 1 MB" in refusal(load, largest + "#")


def test_an_alias_repeats_a_value():
    assert load(SCRIPT + "env: {A: &shared x, B: *shared}").env == {"A": "x", "B": "x"}


@pytest.mark.parametrize("key", ["timeout", "command", "args"])
def test_aliases_cannot_blow_a_small_file_up(key):
    levels = [f"&n{level + 1} [{f'*n{level},' * 9}]" for level in range(7)]
    assert "aliases make the job larger" in refusal(
        load, f"{NAMED}{key}: [&n0 {'x' * 200}, {','.join(levels)}]"
    )


def test_set_overrides_adds_and_resets():
    job = load(
        SCRIPT + "restarts: 9\ntimeout: 5\nargs: {--lr: 1, kept: 2}",
        *("restarts=1", "restarts=0", "timeout=", "args.lr=3", "args.a.b=c=d", "env.A=x y"),
    )
    assert (job.restarts, job.timeout, job.env) == (0, 0, {"A": "x y"})
    assert job.args == {"lr": "3", "kept": "2", "a.b": "c=d"}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("restarts", "restarts: write KEY=VALUE"),
        ("args.=1", "args.: write KEY=VALUE"),
        ("args={lr: 1}", "args: write KEY=VALUE"),
        ("restart=1", "restart: unknown name. Did you mean restarts?"),
        ("lr=1", "lr: this is a flag of the trainer, not a key of the job. Write --set args.lr=VALUE."),
        ("restarts.a=1", "restarts.a: only args, env and sweep have keys of their own."),
        ("restarts=x", "restarts: 'x' will not do."),
        ("args.lr=x", "args.lr: 'x' will not do."),
    ],
)
def test_a_bad_set_is_blamed_on_set_and_not_on_the_file(setting, message):
    assert refusal(load, NAMED, setting).startswith(f"--set {message}")


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        ("cat {{modeldir}}", "{{ modeldir }} is passed on as it stands. Did you mean {{ model_dir }}?"),
        ("python a.py && python b.py", "command: no shell runs it, so && is just an argument."),
        ("sh -c 'a && b' {{ model_dir }} {{user}}", None),
    ],
)
def test_what_was_probably_meant_otherwise_gets_a_warning(command, warning):
    heard = []
    with events.listening(heard.append):
        load(f"{NAMED}command: {command}")
    assert [event.text.startswith(f"job.yml: {warning}") for event in heard] == ([True] if warning else [])


def test_missing_folders_are_named_together(tmp_path):
    lines = refusal(job_file.check_folders, load(SCRIPT + "code: src\ndata: digits"), PATH).splitlines()
    assert lines[0].startswith(f"job.yml: code: there is no folder {tmp_path / 'src'}.")
    assert lines[1].startswith(f"job.yml: data: there is no folder {tmp_path / 'digits'}.")


def test_a_script_cannot_write_to_a_file_of_its_code(tmp_path):
    builders.write(tmp_path, {"src/train.py": "", "src/out/kept": ""})
    job_file.check_folders(load(SCRIPT + "code: src\nwrites_to: out"), PATH)
    refused = refusal(job_file.check_folders, load(SCRIPT + "code: src\nwrites_to: train.py"), PATH)
    assert refused == "job.yml: writes_to: train.py is a file of the code. Name a folder."


def test_only_the_built_in_trainer_needs_prepared_data(tmp_path):
    builders.write(tmp_path, {"digits/dataset.json": "{}"})
    job_file.check_folders(load(SCRIPT + "data: digits"), PATH)
    assert "has no train.tfrecords" in refusal(job_file.check_folders, load(NAMED + "data: digits"), PATH)


_PIECES = [
    *"\n :-,[]{}'\"\\&*!?|>#%a1~",
    "\n  ",
    "\nargs: ",
    "\nenv: ",
    "\ncommand: ",
    "\ndata: ",
    "\ntimeout: ",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(pieces=st.lists(st.sampled_from(_PIECES), max_size=10))
def test_any_text_gives_a_job_or_a_message_that_names_the_file(pieces):
    try:
        outcome = load(NAMED + "".join(pieces)).name
    except UserError as error:
        outcome = str(error)
    assert outcome.startswith(("digits", "job.yml"))
