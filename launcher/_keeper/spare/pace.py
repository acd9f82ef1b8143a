"""Hold copies back, so that they take only a small share of what training needs: the link and the cores."""

import os
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

SHARE = 0.03  # of training's time
_FIRST_CREDIT, _MOST_CREDIT = 0.5, 600 * SHARE  # seconds; what rare saves leave unused lets them go at once
_ON_THE_WIRE = 1.45  # bytes for each one copied: Base64, and the packets' headers
_SECONDS_OF_TRAFFIC = 20.0
_OF_BOTH_HOSTS = 3  # their CPU time, with that of TLS, against the sender's


def bytes_moved() -> int:
    """By this host's network interfaces, both ways."""
    with suppress(OSError, ValueError, IndexError):
        rows = [line.partition(":") for line in Path("/proc/net/dev").read_text().splitlines()[2:]]
        counts = [numbers.split() for name, _, numbers in rows if name.strip() != "lo"]
        return sum(int(each[0]) + int(each[8]) for each in counts)
    return 0


class Pace:
    """Times are given, in monotonic seconds. All copies of one process share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cores = len(os.sched_getaffinity(0))
        self._credit, self._credited_at = _FIRST_CREDIT, 0.0
        self._copied = Counter[str]()  # bytes, by host
        self._counts: dict[str, list[tuple[float, float]]] = {}  # by host: a time, and others' bytes by then
        self._traffic: dict[str, float] = {}  # others' bytes a second, by host

    def note_traffic(self, host: str, moved: int, now: float) -> None:
        """`moved` is that host's `bytes_moved`."""
        with self._lock:
            others = moved - _ON_THE_WIRE * self._copied[host]
            counts = self._counts.setdefault(host, [(now, others)])
            if now - counts[-1][0] > _SECONDS_OF_TRAFFIC:
                counts[:] = [counts[-1], (now, others)]
            if now > counts[0][0]:
                self._traffic[host] = max(0, others - counts[0][1]) / (now - counts[0][0])

    def note_piece(self, hosts: tuple[str, str], size: int, seconds: float) -> None:
        """Training loses all of that time on a link that it fills, and none on one that it leaves idle."""
        with self._lock:
            self._copied.update(dict.fromkeys(hosts, size))
            traffic = max(self._traffic.get(host, 0) for host in hosts)
            self._credit -= seconds * min(1, traffic * seconds / (_ON_THE_WIRE * size))

    def note_work(self, cpu_seconds: float) -> None:
        with self._lock:
            self._credit -= _OF_BOTH_HOSTS * cpu_seconds / self._cores

    def rest(self, now: float) -> float:
        """The seconds until more may be copied."""
        with self._lock:
            earned = SHARE * (now - (self._credited_at or now))
            self._credit, self._credited_at = min(_MOST_CREDIT, self._credit + earned), now
            return max(0, -self._credit / SHARE)
