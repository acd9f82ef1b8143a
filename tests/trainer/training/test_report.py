from tests.trainer.harness import ROOT, run_script


def test_a_long_save_or_validation_counts_as_progress_only_while_it_computes(tmp_path):
    variables = {"PYTHONPATH": str(ROOT), "TFHERD_PROGRESS": str(tmp_path / "progress.json")}
    assert run_script("report_busy.py", tmp_path, **variables) == {"waiting": False, "computing": True}
