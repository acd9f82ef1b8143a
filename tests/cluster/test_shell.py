"""tfherd shell. test_connections.py tries it over each kind of connection."""

import os
import pty
import random
import shlex
import subprocess

from tests.cluster.laptop import BIN, PATIENCE, UNTIL_RELEASED, eventually

SECRET = "it's\nexec a $ecret"


def test_a_command_has_the_tasks_folder_and_environment_and_our_streams(laptop):
    laptop.without_tensorflow()
    laptop.inventory(["node1"], ["node1", "node2"], node2={"tfherd_setup": "echo noise; export SITE=two"})
    laptop.script_job(UNTIL_RELEASED, env={"TOKEN": SECRET})
    laptop.tfherd("deploy", "--detach")
    eventually(lambda: "waiting" in laptop.on_host("node2", "logs/worker-1.log"))

    given = laptop.write("given", b"tfherd-begins\n\0\r\x1b[2J" + random.randbytes(300_000))
    asked = """printf '%s|' "$TASK" "$SITE" "$TOKEN" "${PWD##*/runs/}" "$TFHERD_TASK$TFHERD_STATUS" >&2
        grep -s -e '$ecre[t]' -e 'hidde[n]' /proc/[0-9]*/cmdline >&2; cat; exit 42 # hidden"""
    argv = shlex.join(map(str, laptop.argv("shell", "worker-1", "-c", asked)))
    done = laptop.run(["sh", "-c", f"{argv} <given >returned"], code=42)
    assert done.err == f"worker-1|two|{SECRET}|{laptop.name}/work||"
    assert (laptop.folder / "returned").read_bytes() == given.read_bytes()
    assert "Did you mean worker-1" in laptop.tfherd("shell", "worker1", code=1).err

    laptop.release()
    laptop.tfherd("wait")
    by_name = shlex.join([str(BIN / "tfherd"), "shell", laptop.name, "-i", "hosts.yml"])
    assert laptop.run(["sh", "-c", f"echo 'echo $TASK; ls' | {by_name}"]).out == "worker-0\ntask.sh\n"
    eventually(lambda: not laptop.leftovers())


def test_a_terminal_gets_an_interactive_shell(laptop):
    here = {"ansible_connection": "local", "tfherd_home": str(laptop.folder / "home"), "tfherd_gpus": "none"}
    laptop.without_tensorflow()
    laptop.inventory(ps=[], workers=["here"], here=here)
    laptop.script_job("true")
    laptop.tfherd("deploy")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b'[ -t 0 ] && echo "$TASK at a terminal"; exit 5\n')
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    argv = laptop.lab.command(laptop.argv("shell"))
    done = subprocess.run(
        argv, cwd=laptop.folder, env=laptop.environment, timeout=PATIENCE, start_new_session=True, **streams
    )
    shown = os.read(keyboard, 1 << 16).decode()
    for each in (keyboard, terminal):
        os.close(each)
    assert done.returncode == 5, shown
    assert f"{laptop.name} worker-0$ " in shown
    assert "worker-0 at a terminal" in shown
