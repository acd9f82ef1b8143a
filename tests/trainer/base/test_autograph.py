from tests.trainer.harness import ROOT, run_script


def test_sparing_tensorflows_layers_changes_no_graph_and_a_users_layer_may_still_branch():
    assert run_script("compare_autograph.py", PYTHONPATH=str(ROOT)) == {"same": True, "branches": True}
