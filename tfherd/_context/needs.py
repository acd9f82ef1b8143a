"""What each command and role needs of the job and the hosts. Steps ask this, and never which one it is."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from difflib import get_close_matches

from tfherd._base.errors import UserError, suggest
from tfherd._base.paths import ROLES


@dataclass(frozen=True)
class Needs:
    name: str  # for messages
    job: bool = True
    hosts: bool = True
    only_looks_in: bool = False  # so neither code nor data, and no host but the chief's
    is_one_off: bool = False  # the chief's host, to which it ships what it needs by itself
    any_host_will_do: bool = False
    whole_cluster: bool = False  # whatever --limit says, since a plan is made
    all_checks: bool = False  # of GPUs, addresses and the network too
    room_for: tuple[str, ...] = ()  # of runtime, code and data
    decides_first: bool = False  # whether to start, before anything is shipped
    starts: bool = False
    cleans: bool = False
    exports: bool = False
    lists_problems: bool = False  # they are its result
    checks_devices: bool = False  # by training on each
    tells_outcome: bool = False
    all_histories: bool = False  # earlier runs of the name, too
    follows_resumes: bool = False
    takes_a_spare: bool = False  # in place of the chief's disk, if that is gone


_SHIPPED = ("runtime", "code", "data")
_PLANNING = Needs("", whole_cluster=True)
_CHECKING = replace(_PLANNING, all_checks=True, room_for=_SHIPPED)
_LOOKING = Needs("", only_looks_in=True)
_ONE_OFF = Needs("", is_one_off=True, room_for=("runtime",))

_BY_NAME = {
    "deploy": replace(_CHECKING, decides_first=True, starts=True),
    "doctor": replace(_CHECKING, lists_problems=True),
    "doctor --train": replace(_CHECKING, lists_problems=True, checks_devices=True),
    "preflight": _CHECKING,
    "plan": replace(_PLANNING, hosts=False),
    **{kind: Needs("", room_for=(kind,)) for kind in _SHIPPED},
    "configure": _PLANNING,
    "start": replace(_PLANNING, starts=True),
    "roles": replace(_PLANNING, starts=True),  # several of a deploy's
    **dict.fromkeys(("ls", "gpus", "logs"), _LOOKING),
    **dict.fromkeys(("status", "collect"), replace(_LOOKING, takes_a_spare=True)),
    **dict.fromkeys(("watch", "wait"), replace(_LOOKING, tells_outcome=True)),
    "shell": _LOOKING,
    "fetch": replace(_LOOKING, all_histories=True, takes_a_spare=True),
    "tensorboard": replace(_LOOKING, follows_resumes=True),
    "stop": replace(_LOOKING, any_host_will_do=True),
    "clean": replace(_LOOKING, any_host_will_do=True, cleans=True),
    **dict.fromkeys(("evaluate", "predict"), _ONE_OFF),
    "export": replace(_ONE_OFF, exports=True),
    "nothing": Needs("", job=False, hosts=False),
}
_UP_TO_THE_START = {*_SHIPPED, "configure", "start"}
_ONLY_BY_NAME = {"stop", "clean"}
_ANSIBLES_TAGS = {"all", "always", "never", "tagged", "untagged"}


def of(name: str) -> Needs:
    if name not in _BY_NAME:
        raise UserError(f"There is no role {name!r}. {suggest(name, ROLES)}")
    return replace(_BY_NAME[name], name=name)


def of_a_deploy(tags: Collection[str], skipped: Collection[str], inherited: Collection[str] = ()) -> Needs:
    """Each role of playbooks/deploy.yml is a tag, and has those too that the playbook was imported with."""
    roles = selected_roles(tags, skipped, inherited)
    if roles >= _UP_TO_THE_START and not roles & _ONLY_BY_NAME:
        return of("deploy")
    work = roles - {"preflight"} or roles
    if len(work) < 2:
        return of(next(iter(work), "nothing"))
    return replace(of("roles"), starts="start" in roles, cleans="clean" in roles)


def selected_roles(tags: Collection[str], skipped: Collection[str], inherited: Collection[str]) -> set[str]:
    takes_all = bool({"all", "tagged", *inherited} & {*tags}) or "always" in inherited
    return {role for role in ROLES if role in tags or (takes_all and role not in _ONLY_BY_NAME)} - {*skipped}


def refuse_misspelt(tags: Collection[str], skipped: Collection[str]) -> None:
    """Only where the playbook is all ours. Even there, an ansible.cfg may skip tags of other playbooks."""
    for tag in [*tags, *(tag for tag in skipped if get_close_matches(tag, ROLES, cutoff=0.8))]:
        if tag not in {*ROLES, *_ANSIBLES_TAGS}:
            raise UserError(f"There is no tag {tag!r}. {suggest(tag, ROLES)}")
