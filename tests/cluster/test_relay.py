import os

from tests.lab import HostSpec


def test_hosts_pass_tools_and_data_on_and_one_that_cannot_take_them_gets_them_directly(new_lab, laptop_for):
    specs = HostSpec("source"), HostSpec("taker"), HostSpec("doubter")
    with new_lab(*specs) as lab:
        laptop = laptop_for(lab)
        laptop.without_tensorflow()
        laptop.inventory(ps=[], workers=[spec.name for spec in specs])
        content = os.urandom(21_000_000)
        laptop.write("data/big", content)
        laptop.script_job('cksum <"$DATA/big"', data="data", env={"DATA": "{{ data_dir }}"})
        lab["doubter"].add_program("sha256sum", "#!/bin/sh\necho another hash\n")
        said = laptop.tfherd("deploy", "--", "-e", "tfherd_relay=true").out

        assert "tools came from source" in next(
            line for line in said.splitlines() if "taker: installed" in line
        )
        assert "came from" not in next(line for line in said.splitlines() if "doubter: installed" in line)
        assert lab["source"].bytes_sent() > 70_000_000 + 2 * len(content)
        assert len({laptop.log(f"worker-{index}").splitlines()[-1] for index in range(3)}) == 1
        assert laptop.leftovers() == {}
        assert not [path for host in lab.hosts for path in host.disk.glob(".tfherd/incoming/*/*/relay")]
