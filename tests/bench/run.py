#!/usr/bin/env python3
"""Measures supervised beside its peers, and prints medians and ratios from this one run.

It needs root, to make itself PID 1 of private PID, mount and network namespaces. There a peer is
never PID 1 and sees no other process, and all files are in memory.
"""
from __future__ import annotations

import argparse
import os
import signal
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

sys.dont_write_bytecode = True

import life  # noqa: E402
import output  # noqa: E402
import registry  # noqa: E402
import width  # noqa: E402
from peers import Bare  # noqa: E402
from rig import Samples  # noqa: E402

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / os.environ.get("SUPERVISED_BUILD", "build")
BIN = Path("/run/bin")

# Each with the most rounds that it is worth.
BENCHMARKS: dict[Callable[[], Samples], int] = {
    life.small: 99, life.thousand: 99, life.ten_thousand: 3, life.one_of_many: 99,
    life.ordinary_programs: 3, life.checks: 3, life.as_init: 99, life.idle: 1, life.reloading: 3,
    life.watching: 3,
    output.to_files: 99, output.to_console: 3, output.many_writers: 3, output.under_flood: 3,
    registry.registry: 3, width.storm: 3, width.verbs: 1, width.sets: 1, width.dynamic: 1,
}


class Row(NamedTuple):
    work: str
    unit: str
    peer: str = ""
    target: str = ""
    peer_work: str = ""  # where the peer does other work than ours


FLOOD = "500 MB of raw lines"
ROWS = [
    Row("cold start, 10 children", "ms", "runit", "3x"),
    Row("cold start, 1,000 children", "ms", "runit", "4.2x"),
    Row("cold start, 10,000 children", "ms", "s6", "7x"),
    Row("cold start, 1,000 dynamically linked", "ms", "runit"),
    Row("cold start, 1,000 under another user", "ms", "runit", "2x"),
    Row("one restart among 1,000", "ms", "runit", "1.6x"),
    Row("one restart of 10,000", "ms", "supervised", "1x", "one restart of 1,000"),
    Row("one restart, dynamically linked", "ms", "runit"),
    Row("1,000 killed, until all are back", "ms", "runit", "2x"),
    Row("stop 1,000 in parallel", "ms", "runit", "5x"),
    Row("stop 1,000 in reverse order", "ms", "runit", "1x", "stop 1,000 in parallel"),
    Row("`status` of 1,000", "ms", "runit", "7x"),
    Row("`status` of one among 10,000", "ms", "runit", "0.77x", "`status` of one among 10"),
    Row("`status` while 1,000 children crash in a loop, slowest of 100", "ms", target="50 ms"),
    Row("private dirty memory, 10 children", "KiB", "runit", "200 KiB"),
    Row("private dirty memory, 1,000 children", "KiB", "runit", "1,024 KiB"),
    Row("private dirty memory, static, 1 child", "KiB", target="128 KiB"),
    Row("wake-ups in 70 idle seconds", "", target="0"),
    Row("`-- true`, whole process", "ms", "tini", "0.77x"),
    Row("chain of 100 `notify` children", "ms", "a bare spawn loop", "0.83x"),
    Row("1,000 `tcp` checks a second", "% of a core", target="5%"),
    Row("500 MB of stamped lines", "ms", "s6", "5x"),
    Row(FLOOD, "ms", "supervisord", "1.2x"),
    Row(FLOOD, "ms", "cat", "0.85x"),
    Row("500 MB to the console as `named`", "ms", "cat", "", FLOOD),
    Row("500 MB to the console as `json`", "ms", "cat", "", FLOOD),
    Row("200 children write a million single lines", "ms", "s6"),
    Row("one restart under a flood of output", "ms", "supervised", "0.33x", "one restart when idle"),
    *(Row(f"pipelined `{method}`, {among}", "ns", "jansson alone", "0.77x or 5,000 ns")
      for method in ("publish", "admission")
      for among in ("1,000 targets", "1,000,000 targets", "10,000 waiters")),
    Row("round trip", "ns", "a bare echo", "0.5x"),
    Row("memory of an idle target, less its name", "bytes", target="200 bytes"),
    Row("reload that changes one of 10,000", "ms", "`--check`", "0.67x"),
    Row("memory gained in 10,000 reloads", "KiB", target="flat"),
    Row("`metrics` of 1,000", "ms", "`ps ax`", "1x"),
    Row("one refresh of `top`, 1,000 children", "ms", "`ps ax`", "1x", "`metrics` of 1,000"),
]

Medians = dict[tuple[str, str], float]


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def print_table(rows: list[list[str]]) -> None:
    if len(rows) > 1:
        print()
        for cells in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
            print(f"| {' | '.join(cells)} |")


def report(medians: Medians) -> None:
    table = [["Work", "supervised", "Beside", "Ratio", "Target", "Bare"]]
    for row in ROWS:
        ours = medians.get((row.work, "supervised"))
        theirs = medians.get((row.peer_work or row.work, row.peer))
        if ours is None:
            continue
        who = row.peer
        if row.peer_work and who != "`ps ax`":
            who = f"{who}, {row.peer_work}".removeprefix("supervised, ")
        beside = [f"{who}: {figure(theirs)}", f"{theirs / ours:.2f}x"] if theirs else ["", ""]
        bare = medians.get((row.work, Bare.name)) if row.unit == "ms" else None
        table.append([row.work, f"{figure(ours)} {row.unit}".strip(), *beside, row.target,
                      f"{theirs / bare:.2f}x" if theirs and bare else ""])
    print_table(table)

    table = [["Milliseconds, by number of children", *width.SHAPES]]
    for work in dict.fromkeys(work for work, who in medians if who in width.SHAPES):
        cells = (medians.get((work, shape)) for shape in width.SHAPES)
        table.append([work, *("" if value is None else figure(value) for value in cells)])
    print_table(table)


def install_programs() -> None:
    """Puts the stand-ins where any user may run them. Like the peers, we are run from the disk."""
    BIN.mkdir()
    for name in ("supervised", "supervisectl"):
        (BIN / name).symlink_to(BUILD / name)
    (BIN / "supervised-static").symlink_to(BUILD / "static/supervised")
    os.sync()  # until it is written out, a program's code counts as dirty memory
    for name, command in {"beacon": "musl-gcc beacon.c -static", "beacon-dynamic": "cc beacon.c",
                          "caller": "cc caller.c -ljansson", "bare": "cc bare.c"}.items():
        subprocess.run([*command.split(), "-std=gnu23", "-D_GNU_SOURCE", "-O2", "-s", "-o",
                        f"{BIN}/{name}"], cwd=HERE, check=True, env={**os.environ, "REALGCC": "cc"})
    os.environ["PATH"] = f"{BIN}:{os.environ['PATH']}"


def isolate() -> None:
    if os.getpid() != 1:
        setup = ("mount -t tmpfs tmpfs /run; ip link set lo up; "
                 "echo 65536 > /proc/sys/net/unix/max_dgram_qlen; "
                 'export BENCH_ISOLATED=1; exec "$@"')
        os.execvp("unshare", ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "--net",
                              "sh", "-ec", setup, "sh", sys.executable, *sys.argv])
    if "BENCH_ISOLATED" not in os.environ:
        raise SystemExit("refusing to run as PID 1 of a namespace that something else has made")


def on_alarm(*_: object) -> None:
    raise TimeoutError("a benchmark has run out of time")


def main() -> None:
    names = [benchmark.__name__ for benchmark in BENCHMARKS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="NAME", help=f"some of: {' '.join(names)}")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if unknown := set(args.only) - set(names):
        parser.error(f"no such benchmark: {' '.join(unknown)}")

    isolate()
    install_programs()
    signal.signal(signal.SIGALRM, on_alarm)
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    try:
        for benchmark, most in BENCHMARKS.items():
            if args.only and benchmark.__name__ not in args.only:
                continue
            print(f"measuring: {benchmark.__name__}", file=sys.stderr)
            for _ in range(min(args.rounds, most)):
                for work, who, value in benchmark():
                    samples[work, who].append(value)
    finally:
        report({key: statistics.median(values) for key, values in samples.items()})


if __name__ == "__main__":
    main()
