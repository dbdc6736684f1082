"""The lifecycle registry through the socket, beside jansson alone and a bare echo."""
from __future__ import annotations

import random
from collections.abc import Iterable
from pathlib import Path

from peers import SOCKET, WORK, Supervised, write
from rig import Client, Samples, caller, request, running

CALLS = 200_000
US = Supervised.name


def calls(method: str, numbers: Iterable[int], **params: str) -> Path:
    write(WORK / "calls", "".join(request(method, name=f"job/{n:07}", **params) for n in numbers))
    return WORK / "calls"


def ns_per_call(*words: str | Path) -> float:
    return caller(*words) * 1e6 / CALLS


def pipelined(among: int, label: str) -> Samples:
    numbers = random.choices(range(among), k=CALLS)
    for method, result in (("publish", "applied"), ("admission", "admitted")):
        file = calls(method, numbers, **({"event": "started"} if method == "publish" else {}))
        yield f"pipelined `{method}`, {label}", US, ns_per_call("pipeline", SOCKET, file)
        yield f"pipelined `{method}`, {label}", "jansson alone", ns_per_call("jansson", file, result)


def registry() -> Samples:
    with running(Supervised(1)) as run:
        run.cold_ms()
        caller("pipeline", SOCKET, calls("publish", range(1000), event="started"))
        yield from pipelined(1000, "1,000 targets")

        file = calls("admission", random.choices(range(1000), k=CALLS))
        yield "round trip", US, ns_per_call("turns", SOCKET, file)
        yield "round trip", "a bare echo", ns_per_call("echo", file)

        waiter = Client()
        waiter.socket.sendall("".join(request("await", name=f"job/{n % 1000:07}", timeout_ms=0)
                                      for n in range(10000)).encode())
        waiter.time("query", name="job/0")
        yield from pipelined(1000, "10,000 waiters")

        before = run.dirty_kib()
        caller("pipeline", SOCKET, calls("publish", range(1000, 1_000_000), event="started"))
        each = (run.dirty_kib() - before) * 1024 / 999_000 - len("job/0000000")
        yield "memory of an idle target, less its name", US, each
        yield from pipelined(1_000_000, "1,000,000 targets")
