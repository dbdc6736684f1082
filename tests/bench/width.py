"""Every verb on trees of every size, to show that nothing grows faster than its work."""
from __future__ import annotations

import os
import select
import time
from collections.abc import Iterator
from typing import Any

from peers import FILE, SOCKET, WORK, Supervised, beacon, ctl, exe, write
from rig import Client, Run, Samples, caller, median_of, ms_since, request, run_once, running

SHAPES = {"10": (10, 0), "1,000": (1000, 0), "10,000": (10000, 0), "10,000 deep": (10000, 3)}
US = Supervised.name

Call = tuple[str, list[str], dict[str, Any]]  # a method, its words on the command line, its params


def rounds_of_calls(child: str) -> Iterator[list[Call]]:
    """Calls that leave the tree as they found it when they are made in turn."""
    name = {"name": child}
    command = beacon(0).split()
    yield [("status", [child], name)]
    yield [("stop", [child], name), ("start", [child], name)]
    yield [("restart", [child], name)]
    yield [("signal", [child, "CONT"], {**name, "signal": "CONT"})]
    yield [("start-child", ["new", "--", *command], {"name": "new", "spec": {"command": command}}),
           ("stop-child", ["new"], {"name": "new"})]
    yield [("query", [child], name)]
    yield [("admission", [child], name)]
    yield [("publish", ["job", "started"], {"name": "job", "event": "started"})]
    yield [("reload", [], {})]
    yield [("scale", ["pool", "2"], {"name": "pool", "instances": 2}),
           ("scale", ["pool", "1"], {"name": "pool", "instances": 1})]


class Pooled(Supervised):
    def text(self) -> str:
        return f"{super().text()}[child pool]\ncommand = sleep infinity\ninstances = 1\n"


def verbs() -> Samples:
    for shape, (count, depth) in SHAPES.items():
        peer = Pooled(count, "beacon-dynamic")
        peer.depth = depth
        with running(peer) as run:
            run.cold_ms()
            client = Client()
            child = peer.path(count // 2)
            for calls in rounds_of_calls(child):
                for _ in range(7):
                    for method, words, _params in calls:
                        yield f"`{method}`, CLI", shape, run_once(ctl(method, *words))
                    for method, _words, params in calls:
                        yield f"`{method}`, socket", shape, client.time(method, **params)
            for label, argv in {
                "`logs`, CLI": ctl("logs", child),
                "`events` of one, CLI": ctl("events", child, "--no-follow"),
                "`status` of all, CLI": ctl("status"),
                "`health` of all, CLI": ctl("health"),
                "`metrics`, CLI": ctl("metrics"),
                "`--check`": ["supervised", "--check", "-c", str(FILE)],
            }.items():
                yield label, shape, median_of(lambda: run_once(argv), 7)
            yield "`status` of all, socket", shape, median_of(lambda: client.time("status"), 7)
            yield "`restart --rolling /`, CLI", shape, run_once(ctl("restart", "--rolling", "/"))
            run.discard_reports()
            yield "`shutdown`, until all is gone", shape, run.stop_ms()


def sets() -> Samples:
    for shape, (count, depth) in SHAPES.items():
        peer = Supervised(count, "beacon-dynamic")
        peer.depth, peer.root = depth, "order = parallel\nstrategy = one-for-all\n"
        with running(peer) as run:
            yield "cold start", shape, run.cold_ms()
            if not depth:
                yield "`one-for-all` restart", shape, run.kill([0], back=count)
            yield "`restart /` with 100 subscribers", shape, fan_out(run)


def fan_out(run: Run) -> float:
    """The milliseconds until each of 100 subscribers has had every event of a whole restart."""
    subscribers = [Client() for _ in range(100)]
    marker = b'"name":"last"'
    for subscriber in subscribers:
        subscriber.socket.sendall(request("events").encode())
    start = time.monotonic_ns()
    if os.fork() == 0:
        client = Client()
        client.time("restart", name="/")
        client.time("start-child", name="last", spec={"command": "sleep infinity"})
        os._exit(0)
    waiting = {subscriber.socket: b"" for subscriber in subscribers}
    while waiting:
        for ready in select.select(list(waiting), [], [])[0]:
            data = ready.recv(1 << 20)
            if marker in waiting[ready] + data[:64] or marker in data:
                del waiting[ready]
            else:
                waiting[ready] = data[-64:]
    run.discard_reports()
    return ms_since(start)


def dynamic() -> Samples:
    for shape, (count, depth) in SHAPES.items():
        if depth:
            continue
        with running(Supervised(1)) as run:
            run.cold_ms()
            spec = {"command": beacon(0, program="beacon-dynamic").split()}
            adds = (request("start-child", name=f"d{i}", spec=spec) for i in range(count))
            removals = (request("stop-child", name=f"d{i}") for i in range(count))
            for method, lines in (("start-child", adds), ("stop-child", removals)):
                write(WORK / "calls", "".join(lines))
                took = caller("pipeline", SOCKET, WORK / "calls")
                yield f"that many `{method}`, pipelined", shape, took


class Storm(Supervised):
    def text(self) -> str:
        return f"{super().text()}[child storm]\ncommand = {exe('false')}\ninstances = 1000\n"


def storm() -> Samples:
    with running(Storm(1)) as run:
        run.cold_ms()
        time.sleep(1)
        times = [run_once(ctl("status"), 1000) for _ in range(100)]
        yield "`status` while 1,000 children crash in a loop, slowest of 100", US, max(times)
