"""The graph that TensorBoard is given."""

import re

import pytest

from tests.trainer.harness import run_script


@pytest.fixture(scope="module", params=["sync_run", "async_run", "alone"])
def nodes(request, new_run) -> dict:
    alone = request.param == "alone"
    run = new_run(max_steps=1).complete() if alone else request.getfixturevalue(request.param)
    return run_script("read_graph.py", run.model_dir / "train")


def test_the_top_level_is_five_boxes(nodes):
    boxes = {"".join(name.partition("/")[:2]) for name in nodes}
    assert boxes == {"input/", "mnist_cnn/", "scores/", "gradients/", "update/"}


def test_the_nets_box_holds_its_layers_and_weights_and_nothing_else(nodes):
    net = {name: node for name, node in nodes.items() if name.startswith("mnist_cnn/")}
    layers = {"conv1", "pool1", "conv2", "pool2", "flatten", "dense", "dropout", "logits"}
    assert {name.split("/")[1] for name in net} == layers
    assert {name.split("/part_")[0].split("/")[-1] for name in net if net[name]["op"] == "VariableV2"} == {
        "kernel",
        "bias",
    }


def test_savers_and_initialisers_are_left_out(nodes):
    assert [name for name in nodes if re.search("Initializer|Save|Restore", name)] == []


def test_every_edge_starts_at_a_node(nodes):
    sources = {re.sub(r"^\^|:\d+$", "", source) for node in nodes.values() for source in node["inputs"]}
    assert sources
    assert sources <= nodes.keys()
