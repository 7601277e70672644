#!/usr/bin/env python3
"""What a fleet costs its git server: benches/fleet.py HALER [NODES]

Each node has a state folder of its own, and pulls a copy of playbooks/ from `git daemon` on loopback.
The play that runs changes nothing on this machine.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

RELEASES = 50
PLAY = "- {hosts: all, gather_facts: false, tasks: [{debug: {msg: release %d}}]}\n"


@dataclass
class Cost:
    cpu_seconds: float
    sent: int


def carry(source: socket.socket, sink: socket.socket) -> int:
    count = 0
    try:
        while piece := source.recv(1 << 16):
            sink.sendall(piece)
            count += len(piece)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        pass
    return count


class Server:
    """Starts `git daemon` for each connection, and notes its processor time and the bytes that it sent."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.costs: list[Cost] = []
        self.threads: list[threading.Thread] = []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        while True:
            self.threads.append(threading.Thread(target=self.serve, args=[self.listener.accept()[0]]))
            self.threads[-1].start()

    def serve(self, client: socket.socket) -> None:
        near, far = socket.socketpair()
        with client, near:
            with far:
                command = ["git", "daemon", "--inetd", "--export-all", f"--base-path={self.root}"]
                daemon = subprocess.Popen(command, stdin=far.fileno(), stdout=far.fileno())
            threading.Thread(target=carry, args=[client, near], daemon=True).start()
            sent = carry(near, client)
            usage = os.wait4(daemon.pid, 0)[2]
        self.costs.append(Cost(usage.ru_utime + usage.ru_stime, sent))

    def take_costs(self) -> list[Cost]:
        while self.threads:
            self.threads.pop().join()
        costs, self.costs = self.costs, []
        return costs


def git(repository: Path, *arguments: str) -> None:
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    subprocess.run(["git", "-C", repository, *identity, *arguments], check=True, capture_output=True)


def release(repository: Path, number: int) -> None:
    (repository / "poll.yml").write_text(PLAY % number)
    git(repository, "add", "--all")
    git(repository, "commit", "--message", f"Release {number}")
    git(repository, "tag", f"v1.0.{number}")
    git(repository, "gc")


def main(haler: Path, nodes: int, scratch: Path) -> None:
    repository = scratch / "infra"
    shutil.copytree(Path(__file__).parent.parent / "playbooks", repository / "playbooks")
    git(repository, "init")
    for number in range(RELEASES):
        release(repository, number)
    server = Server(scratch)
    url = f"git://127.0.0.1:{server.listener.getsockname()[1]}/infra"

    def pull(node: int) -> None:
        flags = ["--config", "/dev/null", "--state-dir", f"{scratch}/nodes/{node}", "--watch", "none"]
        subprocess.run([haler, "pull", "poll.yml", "-U", url, "-C", "v1.*", *flags], check=True, capture_output=True)

    def measure(what: str) -> None:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(pull, range(nodes)))
        costs = server.take_costs()
        cpu, sent = sum(cost.cpu_seconds for cost in costs), sum(cost.sent for cost in costs)
        print(
            f"{what:<12} {len(costs) / nodes:>11.1f} {cpu / nodes * 1000:>7.1f} {sent / nodes / 1000:>8.1f}", flush=True
        )

    print(f"{nodes} nodes, {RELEASES} tags. For each node:\n{'':<12} connections  CPU ms  kB sent")
    measure("first pull")
    measure("poll")
    release(repository, RELEASES)
    measure("release")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 500, Path(folder))
