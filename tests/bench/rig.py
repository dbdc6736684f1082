"""Runs one supervisor at a time, alone in a PID namespace of which this program is PID 1."""
from __future__ import annotations

import json
import mmap
import os
import shutil
import signal
import socket
import statistics
import struct
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from peers import BEACONS, SOCKET, WORK, Peer, exe

REPORT = struct.Struct("iiq")  # id, pid, CLOCK_MONOTONIC ns
HOLD_OFF = 2.2  # seconds; longer than any peer's delay against flapping
TIME_LIMIT = 300

Sample = tuple[str, str, float]  # what was measured, of whom, and the value
Samples = Iterator[Sample]


def ms_since(start: int) -> float:
    return (time.monotonic_ns() - start) / 1e6


def spawn(argv: Sequence[str], output: Path, env: dict[str, str]) -> tuple[int, int]:
    """Starts a program, and returns its pid and the time just before."""
    path = exe(argv[0])
    env = {"PATH": os.environ["PATH"], "BEACON_SOCK": str(BEACONS), **env}
    with open(os.devnull) as null, output.open("w") as out:
        actions = [(os.POSIX_SPAWN_DUP2, f.fileno(), fd) for fd, f in enumerate((null, out, out))]
        start = time.monotonic_ns()
        return os.posix_spawn(path, [path, *argv[1:]], env, file_actions=actions, setsid=True,
                              setsigdef=[signal.SIGPIPE]), start


def run_once(argv: Sequence[str], lines: int = 0) -> float:
    """The milliseconds that a whole process takes. It must succeed, and print that many lines."""
    pid, start = spawn(argv, WORK / "printed", {})
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    took = ms_since(start)
    printed = (WORK / "printed").read_bytes()
    if code or printed.count(b"\n") < lines:
        raise RuntimeError(f"{argv[:5]} exited {code}: {printed[:300]!r}")
    return took


def median_of(measure: Callable[[], float], count: int = 21, budget_ms: float = 1000) -> float:
    times: list[float] = []
    while len(times) < count and sum(times) < budget_ms:
        times.append(measure())
    return statistics.median(times)


def caller(*words: str | Path) -> float:
    """Runs a load of caller.c, and returns its milliseconds."""
    with (WORK / "printed").open("w") as out:
        subprocess.run([exe("caller"), *words], check=True, stdout=out)
    return int((WORK / "printed").read_text()) / 1e6


def request(method: str, **params: Any) -> str:
    text = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return json.dumps(text, separators=(",", ":")) + "\n"


class Client:
    def __init__(self) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(SOCKET))
        self.lines = self.socket.makefile("rb", 1 << 20)

    def time(self, method: str, **params: Any) -> float:
        """The milliseconds until the whole answer is here."""
        text = request(method, **params).encode()
        start = time.monotonic_ns()
        self.socket.sendall(text)
        answer = self.lines.readline()
        took = ms_since(start)
        if b'"result"' not in answer[:60]:
            raise RuntimeError(f"{method}: {answer[:300]!r}")
        return took


def reap_all() -> None:
    with suppress(ChildProcessError):
        while True:
            os.wait()


class Run:
    """One running supervisor and the beacons that it has started."""

    def __init__(self, peer: Peer, reports: socket.socket) -> None:
        self.peer, self.reports = peer, reports
        self.children: dict[int, int] = {}
        self.pid, self.started = spawn(peer.configure(), WORK / "output", peer.env)

    def collect(self, count: int, times: int = 1) -> int:
        """Waits for so many reports from each of so many children; returns the last one's time."""
        latest, left = 0, count * times
        while left:
            try:  # bursts are read in batches, so that the rig does not compete for a core
                data = self.reports.recv(REPORT.size, socket.MSG_DONTWAIT if count > 1 else 0)
            except BlockingIOError:
                time.sleep(0.05)
                continue
            number, self.children[number], stamp = REPORT.unpack(data)
            latest, left = max(latest, stamp), left - 1
        return latest

    def cold_ms(self) -> float:
        return (self.collect(self.peer.n) - self.started) / 1e6

    def discard_reports(self) -> None:
        with suppress(BlockingIOError):
            while True:
                self.reports.recv(REPORT.size, socket.MSG_DONTWAIT)

    def kill(self, numbers: Sequence[int], back: int = 0) -> float:
        """Kills children, and returns the milliseconds until the last replacement runs."""
        start = time.monotonic_ns()
        for number in numbers:
            os.kill(self.children[number], signal.SIGKILL)
        return (self.collect(back or len(numbers)) - start) / 1e6

    def stop_ms(self) -> float:
        start = time.monotonic_ns()
        os.kill(self.pid, self.peer.stop_signal)
        reap_all()
        return ms_since(start)

    def own_files(self, pattern: str) -> Iterator[str]:
        """Files under /proc of the supervisor's own processes."""
        others = {1, *self.children.values()}
        for process in Path("/proc").glob("[0-9]*"):
            if int(process.name) not in others:
                with suppress(ProcessLookupError):  # a zombie
                    yield from (file.read_text() for file in process.glob(pattern))

    def total(self, pattern: str, *keys: str) -> int:
        rows = (line.split() for text in self.own_files(pattern) for line in text.splitlines())
        return sum(int(row[1]) for row in rows if row[0].rstrip(":") in keys)

    def dirty_kib(self) -> int:
        return self.total("smaps_rollup", "Private_Dirty")

    def cpu_ms(self) -> float:
        return sum(int(text.split()[0]) for text in self.own_files("task/*/schedstat")) / 1e6


@contextmanager
def workplace() -> Iterator[socket.socket]:
    """A fresh WORK and the beacons' socket. Afterwards, no process is left."""
    if os.getpid() != 1:
        raise SystemExit("refusing to run outside a PID namespace of its own")
    WORK.mkdir()
    signal.alarm(TIME_LIMIT)
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as reports:
            reports.bind(str(BEACONS))
            BEACONS.chmod(0o777)
            yield reports
    finally:
        signal.alarm(0)
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        reap_all()
        shutil.rmtree(WORK)


def touch_memory(peer: Peer) -> None:
    """Uses and frees more memory than the run will need for its processes and its output.

    A virtual machine gives idle memory back to its host, and the first use after that is many
    times slower. Otherwise a run's time would depend on the run before it."""
    megabytes = min(peer.n, 3000) + (1500 if peer.task else 0)
    mmap.mmap(-1, megabytes << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


@contextmanager
def running(peer: Peer) -> Iterator[Run]:
    with workplace() as reports:
        touch_memory(peer)
        yield Run(peer, reports)
