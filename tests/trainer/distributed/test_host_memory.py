import os

import pytest

TELLS_ITS_ALLOCATOR = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "process_state=2"}
MEGABYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20


@pytest.mark.parametrize(("env", "keeps"), [({}, True), ({"TF_CPU_ALLOCATOR_USE_BFC": "false"}, False)])
def test_training_keeps_its_tensors_memory_unless_told_not_to(new_run, env, keeps):
    with new_run(max_steps=1) as run:
        run.start(env=TELLS_ITS_ALLOCATOR | env)
        assert run.exit_code() == 0
    assert (f"BFCAllocator with memory limit of {MEGABYTES} MB" in run.log()) == keeps
