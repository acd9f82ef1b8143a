"""Worker 0 sends so many gigabytes to the ps, prints how fast that went, and waits to be stopped."""

import argparse
import socket
import time

parser = argparse.ArgumentParser()
for flag in ("--ps_hosts", "--job_name", "--gigabytes"):
    parser.add_argument(flag)
given = parser.parse_known_args()[0]
address, port = given.ps_hosts.split(":")
piece = bytearray(1_000_000)
if given.job_name == "ps":
    server = socket.socket()
    server.bind(("", int(port)))
    server.listen()
    with server.accept()[0] as caller:
        while caller.recv_into(piece):
            pass
else:
    ps = socket.socket()
    while ps.connect_ex((address, int(port))):
        time.sleep(0.1)
    began, megabytes = time.monotonic(), round(float(given.gigabytes) * 1000)
    for _ in range(megabytes):
        ps.sendall(piece)
    ps.shutdown(socket.SHUT_WR)
    ps.recv(1)
    print(f"{megabytes * 8 / 1000 / (time.monotonic() - began)} Gbit/s")
time.sleep(600)
