"""Steps as they were first made: from a notebook and a mapping of arguments."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tfherd._context import needs, step
from tfherd._context.options import Options
from tfherd._context.state import State
from tfherd._hosts.inventory import Cluster
from tfherd._job.schema import Job
from tfherd._results.resume_from import ResumePoint
from tfherd._transport.link import Connection
from tfherd.legacy.notebook import Notebook


@dataclass(frozen=True)
class Request:
    purpose: str
    job: Job
    cluster: Cluster
    runs: Path
    private_files: list[Path]
    resume_from: Path | None = None
    job_file: Path = Path("job.yml")
    waits: bool = False
    is_by_name: bool = False

    @property
    def only_looks_in(self) -> bool:
        return needs.of(self.purpose).only_looks_in

    @property
    def is_errand(self) -> bool:
        return needs.of(self.purpose).is_one_off


class Step(step.Step):
    notebook: Notebook
    arguments: Mapping[str, Any]

    def __init__(
        self,
        notebook: Notebook,
        arguments: Mapping[str, Any],
        check_mode: bool,
        diff_mode: bool,
        play_hosts: list[str],
    ) -> None:
        self.notebook, self.arguments = notebook, arguments
        step.Step.__init__(
            self, State(notebook.path("")), Options.of(arguments), check_mode, diff_mode, play_hosts
        )
        if notebook.has("request"):  # written by the program itself
            self.state.needs.write(needs.of(notebook.read("request").purpose))
            self.state.request.write(notebook.read("request"))
        for written in notebook.path("").glob("facts-*"):
            facts = self.state.host(written.name.removeprefix("facts-")).facts
            facts.once(partial(notebook.read, written.name))

    @property
    def request(self) -> Any:
        return Request(**{"purpose": self.needs.name, **vars(self.state.request.read())})

    def seed(self) -> ResumePoint | None:
        return self.resume_point()


class HostStep(Step, step.HostStep):
    def __init__(
        self,
        notebook: Notebook,
        arguments: Mapping[str, Any],
        check_mode: bool,
        diff_mode: bool,
        play_hosts: list[str],
        host: str,
        connection: Connection,
        hosts_work_at_once: bool = False,
    ) -> None:
        super().__init__(notebook, arguments, check_mode, diff_mode, play_hosts)
        self.host, self.connection, self.hosts_work_at_once = host, connection, hosts_work_at_once
        self.environment = {}
