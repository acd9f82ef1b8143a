"""The relay's two ends on loopback, with the tools' rsync."""

import os
import subprocess

from tests.trainer.harness import ROOT, free_addresses
from tfherd._runtime import layers
from tfherd._transport import tunnel_key


def test_a_piece_that_has_not_reached_the_source_yet_is_told_by_the_code_that_is_waited_on(tmp_path):
    tools, relay = layers.unpacked(layers.tools()) / "bin", ROOT / "launcher/_standalone/relay.py"
    (endpoint,), key = free_addresses(1), tunnel_key.new()
    (tmp_path / "key").write_text(key)
    (tmp_path / "there").write_text("a piece")
    as_root = "uid = 0\ngid = 0\n" * (not os.getuid())
    (tmp_path / "conf").write_text(
        f"use chroot = no\nlog file = /dev/null\n{as_root}[relay]\npath = {tmp_path}\n"
    )
    serve = [tools / "python3", "-I", relay, "serve", "key", endpoint.rpartition(":")[2], tools / "rsync"]
    body = 'for name in there later; do pull $name "$place/$name"; echo $?; done'
    variables = {"place": f"{tmp_path}/in", "rsync": f"{tools}/rsync", "relay": relay.read_text()}
    with subprocess.Popen(
        [*serve, "--server", "--daemon", "--config=conf", "."], cwd=tmp_path, stdout=subprocess.PIPE
    ) as server:
        server.stdout.readline()
        done = subprocess.run(
            ["sh", "-c", (ROOT / "launcher/scripts/relay_pull.sh").read_text() + body],
            env={**variables, "endpoint": endpoint, "PATH": os.defpath},
            input=key,
            capture_output=True,
            text=True,
        )
        server.terminate()
    assert done.stdout.split() == ["0", "23"], done.stderr
    assert (tmp_path / "in/there").read_text() == "a piece"
