"""A host that does not hear the keeper asks the run's other hosts whether the run is over."""

import math
import threading
import time

from launcher._keeper import patience
from launcher._store.run_folder import RunFolder

_MOST_HOSTS_ASKED = 4


class Inquiry:
    def __init__(self, run: RunFolder) -> None:
        plan = run.plan()
        queue = plan["queue"] if "queue" in plan and plan["queue"]["keeper"] != run.host else None
        self._is_elastic = bool(queue and queue["demand"]["min_workers"])
        self._resumes = bool(queue and queue["resumes_after_reboot"])
        self._keeper = queue["keeper"] if queue else run.host
        self._secret = run.launch()["secret"]
        others = [host for host in plan["supervisors"] if host not in (run.host, self._keeper)]
        self._endpoints = {
            host: plan["supervisors"][host] for host in [self._keeper, *others[:_MOST_HOSTS_ASKED]]
        }
        self._thread = threading.Thread()
        self.forget()

    def forget(self) -> None:
        self._asked = patience.Asked()
        self._refused_at: float | None = None

    def gives_up(self, silence: float) -> bool:
        """By the answers so far. It asks in a thread, since supervisord has only one loop."""
        if (self._is_elastic or self._resumes) and not self._thread.is_alive():
            self._thread = threading.Thread(target=self._ask, daemon=True)
            self._thread.start()
        return patience.gives_up(silence, self._asked, self._is_elastic, self._resumes)

    def _ask(self) -> None:
        from launcher._keeper.remote import NoAnswer, Refused, Supervisor  # here, so that runs start sooner

        silences = {}
        for host, endpoint in self._endpoints.items():
            try:
                silences[host] = Supervisor(endpoint, self._secret).call("silence")
            except Refused:
                silences[host] = math.inf
            except NoAnswer:
                continue
        refuses = silences.get(self._keeper) == math.inf
        self._refused_at = since = (self._refused_at or time.monotonic()) if refuses else None
        self._asked = patience.Asked(time.monotonic() - since if since else 0, list(silences.values()))
