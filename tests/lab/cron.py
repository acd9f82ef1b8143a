"""This machine's cron and crontab, for the hosts that ask for them. They must be Debian's or Ubuntu's."""

import shlex
import shutil
import subprocess
from pathlib import Path

from tests.lab import image
from tests.lab.errors import LabError

DAEMON = "/usr/sbin/cron -f"
_PROGRAMS = ("/usr/sbin/cron", "/usr/bin/crontab")
_PRELOAD = "usr/lib/one_user.so"
# cron must be root to become each job's owner. Here it is that owner already.
_ONE_USER = "int seteuid(unsigned id) { return 0; }\nint initgroups(char *user, unsigned id) { return 0; }\n"


def install(folder: Path, bare: Path) -> Path:
    """Return the image of the host in `folder`: the `bare` one with cron. Its /var keeps the crontabs."""
    permit = next(Path("/usr/lib").glob("*/security/pam_permit.so"), None)
    if not (permit and all(map(shutil.which, (*_PROGRAMS, "cc")))):
        raise LabError("A host with cron needs this machine's, and a C compiler. Install cron and gcc.")
    own = folder / "image"
    shutil.rmtree(own, ignore_errors=True)
    shutil.copytree(bare, own, copy_function=lambda source, target: Path(target).hardlink_to(source))
    for program in (*_PROGRAMS, str(permit)):
        image.add(own, program)
    compiler = ["cc", "-shared", "-fPIC", "-w", "-x", "c", "-", "-o", str(own / _PRELOAD)]
    subprocess.run(compiler, input=_ONE_USER, text=True, check=True)
    (own / "usr/sbin/sendmail").write_text("#!/bin/sh\nexec cat >>/var/mail\n")
    (own / "usr/sbin/sendmail").chmod(0o755)
    for name in ("etc/pam.d", "var/spool/cron/crontabs", "var/run"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    rules = (f"{kind} required {permit}\n" for kind in ("auth", "account", "session"))
    (folder / "etc/pam.d/cron").write_text("".join(rules))
    return own


def beside(server: list[str]) -> list[str]:
    """The command that starts cron, and with it the `@reboot` lines, just as `server` starts."""
    return ["/bin/sh", "-c", f"LD_PRELOAD=/{_PRELOAD} {DAEMON} & exec {shlex.join(server)}"]
