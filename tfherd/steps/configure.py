"""Put the rendered launch scripts on the hosts."""

import io
import tarfile

from tfherd import render
from tfherd.steps.context import HostStep
from tfherd.transport.link import script


def stage(step: HostStep) -> bool:
    if step.nothing_to_start:
        return False
    if step.host not in step.cluster.task_hosts:
        step.report("Configure", "")
        return False
    files = render.host_files(step.job, step.plan(), step.inputs(), step.host)
    if files["digest"] == step.found.staged:
        step.report("Configure", "up to date")
        return False
    if not step.check_mode:
        step.link.tell(_tar(files), script("stage.sh"))
        step.learn(staged=files["digest"])
    step.report("Configure", f"{'would write' if step.check_mode else 'wrote'} the launch scripts")
    return True


def _tar(files: dict[str, str]) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, text in files.items():
            content = text.encode(errors="surrogateescape")
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o700 if name.endswith(".sh") else 0o600
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()
