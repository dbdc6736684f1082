"""How each supervisor is configured, started, asked and stopped. Children are s0, s1 and so on."""
from __future__ import annotations

import os
import shutil
import signal
from pathlib import Path

WORK = Path("/run/bench")
BEACONS = WORK / "beacon.sock"
SOCKET = WORK / "ctl"
LOGS = WORK / "logs"
FILE = WORK / "tree.ini"
ROTATE_BYTES = 16_000_000


def exe(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise SystemExit(f"{name} is not installed; `make bench` installs what is needed")
    return path


def beacon(number: int | str, task: str = "", program: str = "beacon") -> str:
    return f"{exe(program)} {BEACONS} {number} {task}".rstrip()


def write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(text)
    path.chmod(mode)


def script(path: Path, command: str) -> None:
    write(path, f"#!/bin/sh\nexec {command}\n", 0o755)


class Peer:
    """`n` children that run `program` with `task`, as `user` if one is named.

    With `log` ("raw" or "stamped") their output is kept in rotated files under LOGS.
    """

    name = ""
    env: dict[str, str] = {}
    stop_signal = signal.SIGTERM
    stamp_width = 26

    def __init__(self, n: int, program: str = "beacon", task: str = "", user: str = "",
                 log: str = "") -> None:
        self.n, self.program, self.task, self.user, self.log = n, program, task, user, log

    def command(self, number: int | str) -> str:
        return beacon(number, self.task, self.program)

    def configure(self) -> list[str]:
        """Writes the configuration, and returns the command that starts the supervisor."""
        raise NotImplementedError

    def status(self, name: str | None) -> list[str]:
        """The command that shows one child, or all."""
        raise NotImplementedError


class ScanDirPeer(Peer):
    scan = WORK / "sv"

    def logger(self, folder: Path) -> str:
        raise NotImplementedError

    def write_services(self) -> None:
        for i in range(self.n):
            service = self.scan / f"s{i}"
            service.mkdir(parents=True)
            if self.user:
                script(service / "run", f"chpst -u {self.user} {self.command(i)}")
            elif self.task:
                script(service / "run", self.command(i))
            else:  # no shell in between: the peer at its fastest
                (service / "run").symlink_to(exe(self.program))
            if self.log:
                (LOGS / f"s{i}").mkdir(parents=True)
                script(service / "log/run", self.logger(LOGS / f"s{i}"))


class S6(ScanDirPeer):
    name = "s6"
    env = {"BEACON_READY": "1"}

    def logger(self, folder: Path) -> str:
        return f"s6-log -b n99 s{ROTATE_BYTES} {'t' * (self.log == 'stamped')} {folder}"

    def configure(self) -> list[str]:
        self.write_services()
        for i in range(self.n):  # without readiness, s6 waits a second before every restart
            write(self.scan / f"s{i}/notification-fd", "3\n")
        return ["s6-svscan", "-c", str(2 * self.n + 8), str(self.scan)]


class Runit(ScanDirPeer):
    name = "runit"
    stop_signal = signal.SIGHUP  # TERM would leave the services running

    def configure(self) -> list[str]:
        self.write_services()
        os.utime(self.scan, (1, 1))  # runsvdir sleeps a second on a folder that has just changed
        return ["runsvdir", str(self.scan)]

    def status(self, name: str | None) -> list[str]:
        names = [name] if name else [f"s{i}" for i in range(self.n)]
        return ["sv", "status", *(f"{self.scan}/{each}" for each in names)]


class Supervisord(Peer):
    name = "supervisord"

    def configure(self) -> list[str]:
        LOGS.mkdir()
        write(WORK / "d.conf",
              "[supervisord]\nnodaemon=true\nsilent=true\nuser=root\nloglevel=critical\nminfds=32\n"
              f"logfile={WORK}/d.log\npidfile={WORK}/d.pid\nchildlogdir={WORK}\n"
              f"[program:s0]\nstartsecs=0\nredirect_stderr=true\ncommand={self.command(0)}\n"
              f"stdout_logfile={LOGS}/current\nstdout_logfile_maxbytes={ROTATE_BYTES}\n"
              "stdout_logfile_backups=99\n")
        return ["supervisord", "-c", f"{WORK}/d.conf"]


class Cat(Peer):
    """No supervisor, but the least that carrying output through a pipe can cost."""

    name = "cat"

    def configure(self) -> list[str]:
        LOGS.mkdir()
        return ["sh", "-c", f"{self.command(0)} | cat > {LOGS}/current"]


class Bare(Peer):
    """No peer, but what the kernel alone costs: see bare.c."""

    name = "bare"

    def configure(self) -> list[str]:
        return ["bare", str(self.n), exe(self.program), str(BEACONS)]


class Supervised(Peer):
    """Defaults, output capture included; but no backoff and a parallel stop, like the peers."""

    name = "supervised"
    stamp_width = 33
    daemon = "supervised"
    root = "order = parallel\n"
    depth = 0
    each = ""

    def path(self, number: int) -> str:
        """With a depth, children sit in groups of ten within groups of ten."""
        groups = [f"g{number // 10 ** level}" for level in range(self.depth, 0, -1)]
        return "/".join([*groups, f"s{number}"])

    def text(self) -> str:
        sections = {"supervisor": f"backoff = none\n{self.root}"}
        if self.user:
            sections["supervisor"] += f"user = {self.user}\n"
        for i in range(self.n):
            parts = self.path(i).split("/")
            for size in range(1, len(parts)):
                sections[f"group {'/'.join(parts[:size])}"] = "order = parallel\n"
            keys = f"command = {self.command(i)}\n{self.each.replace('@N@', str(20000 + i))}"
            if self.log:
                keys += (f"stdout = {LOGS}/s{i}\nlog-format = {self.log}\n"
                         f"log-size = {ROTATE_BYTES}\nlog-keep = 99\n")
            sections[f"child {self.path(i)}"] = keys
        return "".join(f"[{header}]\n{keys}" for header, keys in sections.items())

    def configure(self) -> list[str]:
        write(FILE, self.text())
        return [self.daemon, "-c", str(FILE), "-s", str(SOCKET)]

    def status(self, name: str | None) -> list[str]:
        return ctl("status", *([name] if name else []))


def ctl(*words: str) -> list[str]:
    return ["supervisectl", "-s", str(SOCKET), *words]
