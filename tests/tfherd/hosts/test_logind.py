import pytest

from tfherd._hosts import logind

MAIN = "/etc/systemd/logind.conf"
VENDORS, ADMINS = "/usr/lib/systemd/logind.conf.d", "/etc/systemd/logind.conf.d"
KILLS = "KillUserProcesses=yes"


@pytest.mark.parametrize(
    ("lines", "kills"),
    [
        ([], False),
        (["ada", "", MAIN], False),
        (["ada", "b true", MAIN], True),
        (["ada", "", MAIN, " KillUserProcesses = On"], True),
        (["root", "", MAIN, KILLS], False),
        (["root", "", MAIN, KILLS, "KillExcludeUsers="], True),
        (["ada", "", MAIN, KILLS, "KillExcludeUsers=bo ada", "KillExcludeUsers=cy"], False),
        (["ada", "", MAIN, KILLS, "KillOnlyUsers=bo"], False),
        (["ada", "", MAIN, "KillUserProcesses=no", "KillOnlyUsers=bo ada"], True),
        (["ada", "", MAIN, "/usr/lib/systemd/logind.conf", KILLS], False),
        (["ada", "", MAIN, "KillUserProcesses=no", f"{VENDORS}/10-a.conf", KILLS], True),
        (["ada", "", f"{ADMINS}/10-a.conf", KILLS, f"{VENDORS}/20-b.conf", "KillUserProcesses=0"], False),
        (["ada", "", f"{ADMINS}/10-a.conf", f"{VENDORS}/10-a.conf", KILLS], False),
    ],
)
def test_files_and_lists_count_as_logind_counts_them(lines, kills):
    assert logind.kills_at_logout("\n".join(lines)) is kills
