"""A few of the sequences that `make sequences` runs."""

from tests.sequences import machine


def test_no_sequence_loses_a_result_or_trains_on_the_wrong_bytes(lab, tmp_path):
    counts = machine.run(lab, tmp_path, sequences=3, steps=8, chance=13)
    assert counts["results written"] >= counts["sequences"] >= 3
