import pytest

from tests.trainer.harness import ROOT, run_script


@pytest.fixture(scope="module")
def layers():
    return run_script("compare_gradients.py", PYTHONPATH=str(ROOT))


def test_only_layers_that_gain_have_their_gradients_replaced(layers):
    replaced = {name for name, found in layers.items() if found["replaced"]}
    assert replaced == {"dense", "recurrent", "1x1", "3x3", "5x5", "7x7"}


def test_the_gradients_are_those_of_stock_tensorflow(layers):
    assert {name: found["error"] for name, found in layers.items() if not found["error"] < 1e-5} == {}


def test_the_graph_names_no_gradient_that_stock_tensorflow_lacks(layers):
    assert not any(found["marked"] for found in layers.values())
