"""Starting, restarting, asking and stopping, beside runit, s6 and tini."""
from __future__ import annotations

import os
import pty
import random
import time
from collections.abc import Sequence

from peers import FILE, SOCKET, WORK, Bare, Peer, Runit, S6, Supervised, beacon, ctl, exe, write
from rig import HOLD_OFF, Run, Samples, caller, median_of, request, run_once, running, workplace


def shuffled(*peers: Peer) -> Sequence[Peer]:
    return random.sample(peers, len(peers))


def restarts(run: Run, work: str, among: Sequence[int]) -> Samples:
    for number in random.sample(among, 100):
        time.sleep(0.005)
        yield work, run.peer.name, run.kill([number])


def status(run: Run, work: str, name: str | None) -> Samples:
    if not isinstance(run.peer, Bare):
        lines = 1 if name else run.peer.n
        yield work, run.peer.name, median_of(lambda: run_once(run.peer.status(name), lines))


def small() -> Samples:
    for _ in range(5):
        for peer in shuffled(Supervised(10), Runit(10), Bare(10)):
            with running(peer) as run:
                yield "cold start, 10 children", peer.name, run.cold_ms()
                time.sleep(0.2)
                yield "private dirty memory, 10 children", peer.name, run.dirty_kib()


def thousand() -> Samples:
    for peer in shuffled(Supervised(1000), Runit(1000), Bare(1000)):
        with running(peer) as run:
            yield "cold start, 1,000 children", peer.name, run.cold_ms()
            time.sleep(HOLD_OFF)
            yield "private dirty memory, 1,000 children", peer.name, run.dirty_kib()
            yield from status(run, "`status` of 1,000", None)
            yield from restarts(run, "one restart among 1,000", range(1000))
            time.sleep(HOLD_OFF)
            yield "1,000 killed, until all are back", peer.name, run.kill(range(1000))
            time.sleep(HOLD_OFF)
            yield "stop 1,000 in parallel", peer.name, run.stop_ms()

    ordered = Supervised(1000)
    ordered.root = ""
    with running(ordered) as run:
        run.cold_ms()
        time.sleep(0.5)
        yield "stop 1,000 in reverse order", ordered.name, run.stop_ms()


def ten_thousand() -> Samples:
    for peer in shuffled(Supervised(10000), S6(10000), Bare(10000)):
        with running(peer) as run:
            yield "cold start, 10,000 children", peer.name, run.cold_ms()


def one_of_many() -> Samples:
    """Large trees beside small ones. They take turns, as the machine's own speed drifts."""
    for peer in shuffled(Supervised(10000), Supervised(1000), Runit(10)):
        with running(peer) as run:
            run.cold_ms()
            time.sleep(HOLD_OFF)
            yield from status(run, f"`status` of one among {peer.n:,}", f"s{peer.n // 2}")
            if isinstance(peer, Supervised):
                yield from restarts(run, f"one restart of {peer.n:,}", range(peer.n))


def ordinary_programs() -> Samples:
    for peer in shuffled(*(kind(1000, "beacon-dynamic") for kind in (Supervised, Runit, Bare))):
        with running(peer) as run:
            yield "cold start, 1,000 dynamically linked", peer.name, run.cold_ms()
            time.sleep(HOLD_OFF)
            yield from restarts(run, "one restart, dynamically linked", range(1000))
    for peer in shuffled(Supervised(1000, user="nobody"), Runit(1000, user="nobody")):
        with running(peer) as run:
            yield "cold start, 1,000 under another user", peer.name, run.cold_ms()


def checks() -> Samples:
    chain = Supervised(100, "beacon-dynamic")
    chain.root, chain.each = "", "ready = notify\n"
    for _ in range(3):
        with running(chain) as run:
            yield "chain of 100 `notify` children", chain.name, run.cold_ms()
        with workplace():
            took = caller("chain", "100", *beacon(0, program="beacon-dynamic").split())
            yield "chain of 100 `notify` children", "a bare spawn loop", took

    with running(Probed(1000)) as run:
        run.cold_ms()
        time.sleep(2)
        before = run.cpu_ms()
        time.sleep(5)
        yield "1,000 `tcp` checks a second", Probed.name, (run.cpu_ms() - before) / 50


class Probed(Supervised):
    each = "health = tcp 127.0.0.1:@N@\nhealth-interval = 1s\n"

    def command(self, number: int | str) -> str:
        return beacon(number, f"accept {20000 + int(number)}")


def as_init() -> Samples:
    with workplace():
        for _ in range(200):
            for init in random.sample([["supervised"], ["tini", "-s"]], 2):
                yield "`-- true`, whole process", init[0], run_once([*init, "--", exe("true")])
    static = Supervised(1)
    static.daemon = "supervised-static"
    with running(static) as run:
        run.cold_ms()
        time.sleep(0.2)
        yield "private dirty memory, static, 1 child", static.name, run.dirty_kib()


def idle() -> Samples:
    with running(Supervised(100)) as run:
        run.cold_ms()
        time.sleep(2)
        query = ("task/*/status", "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
        before = run.total(*query)
        time.sleep(70)
        yield "wake-ups in 70 idle seconds", Supervised.name, run.total(*query) - before


def reloading() -> Samples:
    peer = Supervised(10000)
    with running(peer) as run:
        run.cold_ms()
        text = peer.text()

        def change_one() -> float:
            write(FILE, f"{text}env = CHANGE={time.monotonic_ns()}\n")
            return run_once(ctl("reload"), 1)

        work = "reload that changes one of 10,000"
        yield work, peer.name, median_of(change_one)
        check = ["supervised", "--check", "-c", str(FILE)]
        yield work, "`--check`", median_of(lambda: run_once(check))

    with running(Supervised(10)) as run:
        run.cold_ms()
        write(WORK / "calls", request("reload") * 1000)
        caller("turns", SOCKET, WORK / "calls")
        before = run.dirty_kib()
        for _ in range(10):
            caller("turns", SOCKET, WORK / "calls")
        yield "memory gained in 10,000 reloads", peer.name, run.dirty_kib() - before


def watching() -> Samples:
    with running(Supervised(1000)) as run:
        run.cold_ms()
        yield "`metrics` of 1,000", Supervised.name, median_of(lambda: run_once(ctl("metrics"), 1000))
        yield "`metrics` of 1,000", "`ps ax`", median_of(lambda: run_once(["ps", "ax"], 1000))
        yield from refresh_of_top(run)


def refresh_of_top(run: Run) -> Samples:
    """The processor time of `top` and the daemon together, at one refresh a second."""
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvpe("supervisectl", ctl("top"), {**os.environ, "TERM": "xterm"})
    time.sleep(1.5)
    before = run.cpu_ms()
    time.sleep(5)
    yield "one refresh of `top`, 1,000 children", Supervised.name, (run.cpu_ms() - before) / 5
    os.close(terminal)
