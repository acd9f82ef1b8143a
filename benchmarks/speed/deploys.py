"""Deploying and looking in, against bare ssh, rsync and tar."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from functools import partial

from benchmarks.speed.rig import Rig, in_parallel, rig, tfherd
from benchmarks.speed.rows import Row, in_turn
from tfherd._base.paths import cache_dir
from tfherd._runtime import layers

NO_TENSORFLOW = {"tfherd_python": "/bin/sh"}
_RUN = ".tfherd/runs/bench"
_SHIPPED = layers.Layers.of("tf1.14")


def warm(rounds: int) -> Iterator[Row | str]:
    with rig(3) as on:
        ours = partial(warm_deploy, on, "bench", tfherd("deploy", "--fresh"))
        ours()

        def theirs() -> float:
            on.change_a_line()
            shutil.rmtree(on.lab["node1"].disk / "model", ignore_errors=True)
            (on.lab["node1"].disk / "log").unlink(missing_ok=True)
            return on.seconds(_by_hand(on), lambda: "step 1:" in on.on_host("node1", "log"))

        theirs()
        yield in_turn("Warm deploy to the first step, 3 hosts", "s", 2.0, rounds + 2, ours, theirs)
        ssh_round = partial(on.seconds, in_parallel(on.names, "ssh $host true"))
        for command in ("status", "fetch"):
            asking = partial(on.seconds, tfherd(command))
            yield in_turn(f"`{command}`, 3 hosts", "s", 4, 5 * rounds, asking, ssh_round)


def warm_deploy(on: Rig, name: str, command: str) -> float:
    """After a change of one line, until the first step."""
    args = {"net": "small:logits", "max_steps": 2, "log_frequency": 1}
    on.set_up(on.names[:1], on.names[1:], name=name, code="code", args=args)
    on.change_a_line()
    run = f".tfherd/runs/{name}"
    earlier = on.on_host("node1", f"{run}/id")

    def has_stepped() -> bool:
        is_new = on.on_host("node1", f"{run}/id") != earlier
        return is_new and "step 1:" in on.on_host("node1", f"{run}/logs/worker-0.log")

    return on.seconds(command, has_stepped)


def _by_hand(on: Rig) -> str:
    ps, *workers = (f"{host.address}:2222" for host in on.lab.hosts)
    tools, ours, runtime = (
        f".tfherd/layers/{each.id}" for each in (_SHIPPED.tools, _SHIPPED.tfherd, _SHIPPED.runtime)
    )
    return in_parallel(
        on.names,
        f"'{layers.unpacked(_SHIPPED.tools)}/bin/rsync' -a --rsync-path={tools}/bin/rsync code/ $host:code; "
        'case $host in node0) place=--job_name=ps ;; *) place="--task_index=$((${host#node} - 1))" ;; esac; '
        f'ssh $host "CUDA_VISIBLE_DEVICES= PYTHONPATH=code:{ours} {runtime}/bin/python -m trainer $place '
        f"--ps_hosts={ps} --worker_hosts={','.join(workers)} "
        "--net=small:logits --max_steps=2 --log_frequency=1 "
        f'--model_dir=model --dataset_dir=\\$(echo {_RUN}/data/*) >log 2>&1"',
    )


def many_hosts(rounds: int) -> Iterator[Row | str]:
    with rig(16) as on:
        counting = on.folder / "counting-ssh"
        counting.write_text(
            f"#!/bin/sh\necho \"$*\" | grep -ow 'node[0-9]*' | sed 1q >>'{counting}.log'\nexec ssh \"$@\"\n"
        )
        counting.chmod(0o755)

        def deploy(hosts: int, **variables: str) -> float:
            name, word = f"hosts{hosts}", on.change_a_line()
            job = {"name": name, "code": "code", "command": "sh task.sh"}
            on.set_up(on.names[:1], on.names[1:hosts], NO_TENSORFLOW | variables, **job)
            last_log = f".tfherd/runs/{name}/logs/worker-{hosts - 2}.log"
            took = on.seconds(
                tfherd("deploy", "--detach"), lambda: word in on.on_host(on.names[hosts - 1], last_log)
            )
            on.wait_until_idle()
            return took

        calls = {}
        for hosts in (16, 4):
            deploy(hosts)
            counting.with_suffix(".log").write_text("")
            deploy(hosts, ansible_ssh_executable=str(counting))
            counted = Counter(counting.with_suffix(".log").read_text().split())
            calls[hosts] = f"{counted['node1']} to the chief's host and {counted['node2']} to another"
        yield in_turn(
            "Warm deploy, 16 hosts against 4", "s", 4, rounds, partial(deploy, 16), partial(deploy, 4)
        )
        yield f"Remote calls in a warm deploy: with 4 hosts, {calls[4]}; with 16, {calls[16]}."


def cold(rounds: int) -> Iterator[Row | str]:
    with rig(3) as on:
        (on.folder / "data").mkdir()
        for number in range(100):
            (on.folder / f"data/{number}").write_bytes(os.urandom(10_000_000))
        tools, ours, runtime = (
            layers.archive(each).path for each in (_SHIPPED.tools, _SHIPPED.tfherd, _SHIPPED.runtime)
        )
        by_tar = in_parallel(
            on.names,
            f"ssh $host 'mkdir .tfherd; cd .tfherd; mkdir tools rest; tar -xf - -C tools' <'{tools}'; "
            f"for each in '{ours}' '{runtime}'; do "
            "ssh $host 'cd .tfherd; tools/bin/zstd -dc | tar -xf - -C rest' <\"$each\"; done; "
            "tar -cf - data | ssh $host 'tar -xf - -C .tfherd'",
        )
        measures = [partial(_from_nothing, on, command) for command in (tfherd("deploy", "--detach"), by_tar)]
        works = {
            False: "Cold deploy of the runtime and 1 GB, 3 hosts",
            True: "The same with `read_only_data`",
        }
        for shares, work in works.items():
            on.set_up(on.names[:1], on.names[1:], command="true", data="data", read_only_data=shares)
            yield in_turn(work, "s", 1.3, rounds, *measures)


def slow_uplink(rounds: int) -> Iterator[Row | str]:
    with rig(8) as on:
        on.lab.control.network("limit_laptop", 100)

        def deploy(hosts: int) -> float:
            on.set_up([], on.names[:hosts], command="true", data="sample:mnist")
            return _from_nothing(on, tfherd("deploy", "--detach"))

        work = "Cold deploy at 100 Mbit/s, 8 hosts against 1"
        yield in_turn(work, "s", 2, rounds, partial(deploy, 8), partial(deploy, 1))


def forget_hashes() -> None:
    for memory in ("hashes", "summaries"):
        shutil.rmtree(cache_dir() / memory, ignore_errors=True)


def _from_nothing(on: Rig, command: str) -> float:
    on.empty_the_hosts()
    forget_hashes()
    return on.seconds(command)
