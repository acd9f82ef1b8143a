"""Have a run come back on a host that was rebooted: by cron, or at once."""

from _tfherd_shared import crontab
from tfherd._base import events
from tfherd._context.step import HostStep
from tfherd._transport.link import CommandFailed


def add_line(step: HostStep, launch: str) -> None:
    """The checks have told of a host that has no crontab for this user."""
    if not step.job.resume_after_reboot or step.found.cron in ("missing", "denied"):
        return
    line = crontab.line(step.layout.path("runs"), step.job.name, step.host, launch, step.found.mount)
    cause = "tfherd_home is too long for cron"
    if len(line.encode(errors="surrogateescape")) <= crontab.LONGEST_LINE:
        try:
            step.link.run(crontab.adding(line))
            return
        except CommandFailed as error:
            cause = error.cause
    events.warn(
        f"{step.host}: the run will not come back by itself after a reboot, since its line could not be "
        f"added to your crontab ({cause}). After a reboot, deploy again."
    )


def forgetting(step: HostStep, spared_launch: str | None = None) -> str:
    """A script after which no earlier launch comes back here. A line that stays will remove itself."""
    removal = crontab.removing_all(step.layout.run, spared_launch)
    return f'rm -f "$run/hosts/$host/frozen/{crontab.SCRIPT}"\n{{ {removal}; }} >/dev/null 2>&1 || true'


def come_back(step: HostStep) -> bool:
    """Returns whether its supervisord runs again."""
    try:
        step.link.run(f'sh "$run/hosts/$host/frozen/{crontab.SCRIPT}"')
    except CommandFailed as error:
        events.warn(str(error))
        return False
    return True
