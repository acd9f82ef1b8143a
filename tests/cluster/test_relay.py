import os

from tests.cluster import sealing
from tests.cluster.laptop import eventually
from tests.lab import HostSpec, why_no_other_user

# It keeps the relay serving until the test has had a look.
DOUBTING = """#!/bin/sh
touch "$HOME/doubting"
while [ -e "$HOME/doubting" ]; do sleep 0.1; done
echo another hash
"""
MARKER = b"private data"


def test_hosts_pass_tools_and_data_on_over_tls_and_one_that_cannot_take_them_gets_them_directly(
    new_lab, laptop_for
):
    specs = HostSpec("source"), HostSpec("taker"), HostSpec("doubter")
    with new_lab(*specs) as lab, sealing.clock_ahead(lab["source"], -7), sealing.clock_ahead(lab["taker"], 9):
        source, doubter = lab["source"], lab["doubter"]
        laptop = laptop_for(lab)
        laptop.without_tensorflow()
        laptop.inventory(ps=[], workers=[spec.name for spec in specs])
        content = b"".join(MARKER + os.urandom(1000) for _ in range(21_000))
        laptop.write("data/big", content)
        laptop.script_job('cksum <"$DATA/big"', data="data", env={"DATA": "{{ data_dir }}"})
        doubter.add_program("sha256sum", DOUBTING)
        with lab["taker"].capture() as link:
            deploy = laptop.start(laptop.argv("deploy", "--", "-e", "tfherd_relay=true"))
            eventually((doubter.disk / "doubting").exists)
            (port,) = source.listening_ports()
            key = next(source.disk.glob(".tfherd/incoming/*/*/relay/key.pem")).read_text().splitlines()[2]
            assert not [words for host in lab.hosts for words in host.processes().values() if key in words]
            if not why_no_other_user():
                assert sealing.answers(source.other_user, ["127.0.0.1", source.address], [port]) == {}
                assert sealing.answers(doubter.other_user, [source.address], [port]) == {}
            (doubter.disk / "doubting").unlink()
            said = laptop.finish(deploy).said

        assert "tools came from source" in next(
            line for line in said.splitlines() if "taker: installed" in line
        )
        assert "came from" not in next(line for line in said.splitlines() if "doubter: installed" in line)
        assert source.bytes_sent() > 70_000_000 + 2 * len(content)
        relayed = [sent for flow, sent in link.flows.items() if flow.source == source.address]
        assert sum(map(len, relayed)) > len(content)
        assert not any(map(link.holds, [MARKER, b"@RSYNCD", b"lib/python3.11"]))
        assert key not in said
        assert len({laptop.log(f"worker-{index}").splitlines()[-1] for index in range(3)}) == 1
        assert laptop.leftovers() == {}
        assert not [path for host in lab.hosts for path in host.disk.glob(".tfherd/incoming/*/*/relay")]
