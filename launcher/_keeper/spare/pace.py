"""Hold copies back, so that they take only a small share of what training needs: the link and the cores."""

import os
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

SHARE = 0.03  # of training's time
_FIRST_CREDIT, _MOST_CREDIT = 0.5, 600 * SHARE  # seconds; what rare saves leave unused lets them go at once
_ON_THE_WIRE = 1.45  # bytes for each one copied: Base64, and the packets' headers
_SECONDS_OF_A_RATE = 20.0
_BUSY = (1, 2, 3, 6, 7)  # columns of /proc/stat
_OF_BOTH_HOSTS = 3  # their CPU time, with that of TLS, against the sender's


def bytes_moved() -> int:
    """By this host's network interfaces, both ways."""
    with suppress(OSError, ValueError, IndexError):
        rows = [line.partition(":") for line in Path("/proc/net/dev").read_text().splitlines()[2:]]
        counts = [numbers.split() for name, _, numbers in rows if name.strip() != "lo"]
        return sum(int(each[0]) + int(each[8]) for each in counts)
    return 0


def busy_seconds() -> float:
    """Of the cores that this process may use, together."""
    own = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    ticks = sum(int(row[column]) for row in rows if row and row[0] in own for column in _BUSY)
    return ticks / os.sysconf("SC_CLK_TCK")


class _Rate:
    """Of a count that grows, over the last 20 to 40 s."""

    def __init__(self, until_known: float) -> None:
        self.value = until_known
        self._counts: list[tuple[float, float]] = []  # each with its time

    def note(self, count: float, now: float) -> None:
        if not self._counts or now - self._counts[-1][1] > _SECONDS_OF_A_RATE:
            self._counts = [*self._counts[-1:], (count, now)]
        first, since = self._counts[0]
        if now > since:
            self.value = max(0, count - first) / (now - since)


class Pace:
    """Times are given, in monotonic seconds. All copies of one process share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cores = len(os.sched_getaffinity(0))
        self._credit, self._credited_at = _FIRST_CREDIT, 0.0
        self._copied = Counter[str]()  # bytes, by host
        self._worked = 0.0  # CPU seconds
        self._traffic = defaultdict[str, _Rate](lambda: _Rate(0))  # others' bytes, by host
        self._load = _Rate(self._cores)  # others' CPU seconds

    def note_traffic(self, host: str, moved: int, now: float) -> None:
        """`moved` is that host's `bytes_moved`."""
        with self._lock:
            self._traffic[host].note(moved - _ON_THE_WIRE * self._copied[host], now)

    def note_piece(self, hosts: tuple[str, str], size: int, seconds: float) -> None:
        """Training loses all of that time on a link that it fills, and none on one that it leaves idle."""
        with self._lock:
            self._copied.update(dict.fromkeys(hosts, size))
            traffic = max(self._traffic[host].value for host in hosts)
            self._credit -= seconds * min(1, traffic * seconds / (_ON_THE_WIRE * size))

    def note_work(self, cpu_seconds: float, busy: float, now: float) -> None:
        """Likewise for the cores. `busy` is `busy_seconds`."""
        with self._lock:
            self._worked += cpu_seconds
            self._load.note(busy - self._worked, now)
            self._credit -= (
                _OF_BOTH_HOSTS * cpu_seconds / self._cores * min(1, self._load.value / self._cores)
            )

    def rest(self, now: float) -> float:
        """The seconds until more may be copied."""
        with self._lock:
            earned = SHARE * (now - (self._credited_at or now))
            self._credit, self._credited_at = min(_MOST_CREDIT, self._credit + earned), now
            return max(0, -self._credit / SHARE)
