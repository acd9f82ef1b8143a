"""Put the rendered launch scripts on the hosts."""

import difflib
import io
import tarfile

from tfherd._base import events
from tfherd._context.step import HostStep
from tfherd._planning import render
from tfherd._results.history import origin
from tfherd._transport.link import script


def stage(step: HostStep) -> bool:
    if step.nothing_to_start:
        return False
    plan, inputs = step.plan(), step.inputs()
    if not (step.check_mode or step.needs.starts):
        step.earlier_roles.configured.write(origin.claim({}, inputs))
        step.earlier_roles.variables_of_configure.write(step.state.role_variables.get() or {})
    if step.host not in step.cluster.task_hosts:
        step.report("Configure", "")
        return False
    files = render.host_files(step.job, plan, inputs, step.host)
    if files["digest"] == step.found.staged:
        step.report("Configure", "up to date")
        return False
    if step.diff_mode:
        events.diff(_changes(step, files))
    if not step.check_mode:
        step.link.tell(_tar(files), script("stage.sh"))
        step.learn(staged=files["digest"])
    step.report("Configure", f"{'would write' if step.check_mode else 'wrote'} the launch scripts")
    return True


def _changes(step: HostStep, files: dict[str, str]) -> str:
    ours = {key for task in step.plan().on(step.host) for key in task.env} - {
        *step.job.env,
        *step.cluster.hosts[step.host].settings.env,
    }
    lines: list[str] = []
    scripts = [f"{task.name}.sh" for task in step.plan().on(step.host)]
    for name in (name for name in [*scripts, "supervisord.conf"] if name in files):
        before = step.link.run('[ ! -f "$file" ] || cat "$file"', file=f"{step.layout.own}/staged/{name}")
        old, new = (render.without_values(text, ours).splitlines() for text in (before, files[name]))
        label = f"{step.host}: {name}"
        lines += difflib.unified_diff(old, new, label, label, lineterm="")
    return "\n".join(lines)


def _tar(files: dict[str, str]) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, text in files.items():
            content = text.encode(errors="surrogateescape")
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o700 if name.endswith(".sh") else 0o600
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()
