import pytest

from tests.tfherd import local
from tests.tfherd.builders import write
from tfherd._hosts.facts import sections
from tfherd._transport.link import script

# In place of each pause, the holder beats; in the third, it lets go.
PAUSES = """
pauses=0
sleep() {
    pauses=$((pauses + 1))
    if [ $pauses -lt 3 ]; then echo "${pauses}0 someone" >"$lock/holder"; else rm -r "$lock"; fi
}
"""


@pytest.mark.parametrize(("mark", "holder"), [("other", "someone"), ("same", None)])
def test_a_live_holder_is_in_the_way_unless_it_is_an_earlier_role_of_this_playbook(tmp_path, mark, holder):
    home = write(tmp_path / "home", {"incoming/digits.deploying/holder": "1 someone\n"})
    (home / "incoming/digits.deploying/mark-same").touch()
    found = sections(local.link(home).run(PAUSES + script("deploy_lock.sh"), who="us", mark=mark))
    assert (found.get("holder"), "run.json" in found) == (holder, not holder)
