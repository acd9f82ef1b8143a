"""Read the TCP packets on one host's network card, as someone with access to its cable could.

The reader is this file, run as a script in the host's network. It writes a pcap file until stdin closes.
"""

import select
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

_ALL_PROTOCOLS, _SOL_PACKET, _PACKET_STATISTICS = 3, 263, 6
_LARGEST = 1 << 18
_FILE_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, _LARGEST, 101)  # 101: bare IP packets
_PACKET_HEADER = struct.Struct("<IIII")


@dataclass(frozen=True)
class Flow:
    """One direction of a TCP connection."""

    source: str
    source_port: int
    target: str
    target_port: int


@dataclass
class Capture:
    """It is filled when its `with` block ends."""

    flows: dict[Flow, bytearray] = field(default_factory=dict)  # payloads, in the order in which they passed
    dropped: int = 0  # packets that came faster than they were read

    def holds(self, text: bytes) -> bool:
        return any(text in payload for payload in self.flows.values())


@contextmanager
def capturing(pid: int, path: Path) -> Iterator[Capture]:
    """`pid` is a process of the lab's root on that host."""
    enter = ["nsenter", f"--target={pid}", "--user", "--net", "--preserve-credentials"]
    argv, capture = [*enter, sys.executable, "-IS", __file__, str(path)], Capture()
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        assert reader.stdout
        assert reader.stdout.readline() == "ready\n"
        yield capture
        capture.dropped = int(reader.communicate()[0])
    for flow, payload in _segments(path):
        capture.flows.setdefault(flow, bytearray()).extend(payload)


def _segments(path: Path) -> Iterator[tuple[Flow, bytes]]:
    with path.open("rb") as file:
        file.seek(len(_FILE_HEADER))
        while header := file.read(_PACKET_HEADER.size):
            packet = file.read(_PACKET_HEADER.unpack(header)[2])
            if packet[0] >> 4 == 4 and packet[9] == socket.IPPROTO_TCP:
                tcp = packet[(packet[0] & 15) * 4 :]
                source, target = socket.inet_ntoa(packet[12:16]), socket.inet_ntoa(packet[16:20])
                source_port, target_port = struct.unpack_from("!HH", tcp)
                if payload := tcp[(tcp[12] >> 4) * 4 :]:
                    yield Flow(source, source_port, target, target_port), payload


def _record(path: Path) -> None:
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as card, path.open("wb") as file:
        card.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 26)
        card.bind(("eth0", _ALL_PROTOCOLS))
        file.write(_FILE_HEADER)
        print("ready", flush=True)
        while card in select.select([card, sys.stdin], [], [])[0]:
            with suppress(OSError):  # the host was switched off
                packet = card.recv(_LARGEST)
                seconds, micros = divmod(time.time_ns() // 1000, 10**6)
                file.write(_PACKET_HEADER.pack(seconds, micros, len(packet), len(packet)) + packet)
        print(struct.unpack("II", card.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))[1])


if __name__ == "__main__":
    _record(Path(sys.argv[1]))
