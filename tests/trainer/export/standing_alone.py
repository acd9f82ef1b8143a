"""An export's folder, used as someone would who has no tfherd."""

import runpy
import subprocess
import sys

from tests.trainer.harness import ROOT, Run
from tfherd._runtime import catalog, layers


def with_the_export_layer(run: Run) -> Run:
    with run:
        run.start(env={"PYTHONPATH": f"{ROOT}:{layers.unpacked(layers.export())}/{catalog.EXPORT_PACKAGES}"})
        assert run.exit_code() == 0, run.log()
    return run


def script(folder, *arguments, python=sys.executable) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [python, "run.py", *map(str, arguments)], cwd=folder, capture_output=True, text=True
    )


def answer_of(run: Run, file: str, *inputs):
    own = runpy.run_path(str(run.output_dir / "run.py"))
    export = own["chosen"](file)
    return own["answer"](export, own["load"](export), list(inputs))
