"""Carrying children's output, beside s6-log, supervisord and cat."""
from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress

from life import restarts, shuffled
from peers import LOGS, WORK, Cat, Peer, S6, Supervised, Supervisord, beacon
from rig import Run, Samples, ms_since, running

LINES, LINE_BYTES = 5_000_000, 100


def logged() -> int:
    with suppress(FileNotFoundError):  # caught in a rotation
        return sum(file.stat().st_size for file in LOGS.rglob("*") if file.is_file())
    return 0


def wait_for_bytes(size: int, written: Callable[[], int]) -> None:
    while written() < size:
        time.sleep(0.002)


def flood(peer: Peer) -> float:
    """The milliseconds until all of one child's flood is in files."""
    with running(peer) as run:
        start = run.collect(1)
        run.collect(1)
        wait_for_bytes(LINES * (LINE_BYTES + peer.stamp_width * (peer.log == "stamped")), logged)
        return ms_since(start)


def to_files() -> Samples:
    task = f"flood {LINES}"
    for peer in shuffled(*(kind(1, task=task, log="stamped") for kind in (Supervised, S6))):
        yield "500 MB of stamped lines", peer.name, flood(peer)
    for peer in shuffled(*(kind(1, task=task, log="raw") for kind in (Supervised, Supervisord, Cat))):
        yield "500 MB of raw lines", peer.name, flood(peer)


def last_write_ms(run: Run, start: int) -> float:
    """Stops the daemon, which writes out all that it holds, and says when that was done."""
    run.stop_ms()
    return ms_since(start)


def to_console() -> Samples:
    for form in ("named", "json"):
        peer = Supervised(1, task=f"flood {LINES}")
        peer.root = f"log-format = {form}\n"
        with running(peer) as run:
            start = run.collect(1)
            run.collect(1)
            yield f"500 MB to the console as `{form}`", peer.name, last_write_ms(run, start)
            if os.path.getsize(WORK / "output") < LINES * LINE_BYTES:
                raise RuntimeError("output was lost")


def many_writers() -> Samples:
    count, lines = 200, 5000
    for peer in shuffled(*(kind(count, task=f"drip {lines}", log="raw") for kind in (Supervised, S6))):
        with running(peer) as run:
            run.collect(count, times=2)
            wait_for_bytes(count * lines * LINE_BYTES, logged)
            yield "200 children write a million single lines", peer.name, ms_since(run.started)


class Flooded(Supervised):
    def text(self) -> str:
        return (f"{super().text()}[child flood]\ncommand = {beacon(self.n, 'flood 100000000000')}\n"
                f"stdout = {LOGS}/flood\nlog-format = stamped\n")


def under_flood() -> Samples:
    for work, peer, count in (("one restart when idle", Supervised(100), 100),
                              ("one restart under a flood of output", Flooded(100), 101)):
        with running(peer) as run:
            run.collect(count)
            time.sleep(0.5)
            yield from restarts(run, work, range(100))
