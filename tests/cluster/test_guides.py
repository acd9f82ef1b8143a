"""The commands of the first two guides, as they are written, on the lab's hosts."""

import json
import re

from PIL import Image

from tests.cluster.laptop import BIN, ROOT
from tfherd._job.schema import Job
from tfherd._pretrained import converted

# The tests' own environment has what pip would install, and two steps show that training works.
PRELUDE = f"""
set -ex
PATH='{BIN}':$PATH
pip() {{ :; }}
tfherd() {{
    [ "$1" != deploy ] || set -- deploy --set=args.{{epochs=0,max_steps=2,batch_size=2}} "${{@:2}}"
    command tfherd "$@"
}}
"""


def follow(laptop, guide):
    """A block in `ini` is the file that its first line names."""
    text = re.sub(r"gpu(\d)\.example\.org", r"node\1", (ROOT / "docs" / guide).read_text())
    script = PRELUDE
    for kind, block in re.findall(r"^```(sh|ini)\n(.*?)^```", text, re.M | re.S):
        script += block if kind == "sh" else f"cat >{block.split()[1]} <<'END'\n{block}END\n"
    return laptop.run(["bash", "-c", script.replace("~/", f"'{laptop.folder}'/")]).said


def test_a_first_cluster(laptop):
    said = follow(laptop, "first-cluster.md")
    assert "2 ps and 2 workers on 2 hosts" in said
    record = json.loads((laptop.folder / "first/runs/first/run.json").read_text())
    assert record["state"] == "stopped"
    assert list((laptop.folder / "first/runs/first/model").glob("model.ckpt-*.index"))
    assert not (laptop.lab["node1"].disk / ".tfherd/runs/first").exists()


def test_my_photos_to_a_chip(laptop):
    converted.weights_for(
        Job.model_validate({"name": "a", "args": {"net": "mobilenetv2", "pretrained": "true"}}), None
    )
    for colour, number in ((colour, number) for colour in ("red", "blue") for number in range(4)):
        (laptop.folder / "photos" / colour).mkdir(parents=True, exist_ok=True)
        picture = Image.new("RGB", (40, 30), colour)
        picture.paste("white", (0, 0, 5 + number, 5))
        picture.save(laptop.folder / f"photos/{colour}/{number}.jpg")
    Image.new("RGB", (40, 30), "red").save(laptop.folder / "new.jpg")
    laptop.write("hosts.ini", "[workers]\nnode1")
    said = follow(laptop, "photos-to-a-chip.md")
    assert "on 2 test examples: top-1" in said
    assert "model-int8-io.tflite: the largest error is" in said
    assert re.search(r"\d\.\d{4}  red\n", said)
