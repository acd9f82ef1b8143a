"""Calls to a host's supervisord."""

import http.client
import json
import math
import os
import time
import xmlrpc.client
from typing import Any

from _tfherd_shared.records import SupervisorPlan

_SECONDS_TO_ANSWER = 5
_SECONDS_TO_FINISH = 30.0
_MAY_TAKE_LONG = ("open", "disk")  # and hold up only their own run
_SECONDS_BETWEEN_REPEATS = 0.02


class NoAnswer(Exception):
    pass


class Refused(NoAnswer):
    """The host is up, and nothing or something else listens there."""


class Failed(NoAnswer):
    """The host could not do it, and says why."""


class Slow(NoAnswer):
    """The host answers, but has not finished, as when nvidia-smi hangs."""


class _ImpatientTransport(xmlrpc.client.Transport):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds

    def make_connection(self, host: Any) -> http.client.HTTPConnection:
        connection = super().make_connection(host)
        connection.timeout = self._seconds
        return connection


class Supervisor:
    def __init__(self, endpoint: SupervisorPlan, secret: str, seconds: float = _SECONDS_TO_ANSWER) -> None:
        url = f"http://tfherd:{secret}@{endpoint['address']}:{endpoint['port']}/RPC2"
        self._proxy = xmlrpc.client.ServerProxy(url, _ImpatientTransport(seconds))
        self._run = endpoint.get("run")

    def call(self, method: str, *arguments: object) -> Any:
        """Call a method of `Supervision`; or of `Placements`, if the endpoint names a run."""
        if self._run is None:
            return self._call(method, *arguments)
        # The last word keeps a later call from getting the answer to one that was given up.
        call = json.dumps([self._run, method, arguments, os.urandom(8).hex()])
        deadline = time.monotonic() + (math.inf if method in _MAY_TAKE_LONG else _SECONDS_TO_FINISH)
        while "pending" in (answer := json.loads(self._call("queue", call))):
            if time.monotonic() > deadline:
                raise Slow(f"{method} took over {_SECONDS_TO_FINISH:g} s")
            time.sleep(_SECONDS_BETWEEN_REPEATS)
        if "error" in answer:
            raise Failed(answer["error"])
        return answer["returned"]

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            return getattr(self._proxy.tfherd, method)(*arguments)
        except (ConnectionRefusedError, xmlrpc.client.ProtocolError) as error:
            raise Refused(type(error).__name__) from None
        except (OSError, http.client.HTTPException, xmlrpc.client.Error) as error:
            raise NoAnswer(type(error).__name__) from None  # the error's own text may hold the secret


def seen_from(own_host: str, host: str, endpoint: SupervisorPlan) -> SupervisorPlan:
    """A host may not know the name by which the others call it."""
    return endpoint | {"address": "127.0.0.1"} if host == own_host else endpoint
