"""Runs the built programs and talks to them as a user would."""
import contextlib
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("SUPERVISED_BUILD", "build")
SUPERVISED = str(BUILD / "supervised")
SUPERVISECTL = str(BUILD / "supervisectl")
PATIENCE = 30  # seconds; only a failing test waits this long

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def fixture_program(name):
    """The path of a program built from tests/fixtures."""
    return str(BUILD / "fixtures" / name)


def program(name):
    """The path of an installed program; without it the test is skipped."""
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    if path is None:
        pytest.skip(f"needs {name}")
    return path


def until(probe, what, seconds=PATIENCE):
    """The first true value of probe(), for conditions that announce themselves by no event."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.003)
    return value


def alive(pid):
    """Whether the process exists and is no zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_gone(pid):
    try:
        handle = os.pidfd_open(pid)
    except ProcessLookupError:
        return
    with os.fdopen(handle) as exited:
        poll = select.poll()
        poll.register(exited, select.POLLIN)
        assert poll.poll(PATIENCE * 1000), f"process {pid} is still there"


def descendants(pid):
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            parent = int(stat.read_text(errors="replace").rpartition(") ")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(stat.parent.name))
    found = list(children.get(pid, []))
    for child in found:
        found += children.get(child, [])
    return found


@contextlib.contextmanager
def killed_afterwards(pids):
    """Kills those of the processes that are still there at the end, and no heir to their ids."""
    handles = []
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            handles.append(os.pidfd_open(pid))
    try:
        yield
    finally:
        for handle in handles:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
            os.close(handle)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Refused(Exception):
    """A JSON-RPC error."""

    def __init__(self, error):
        super().__init__(error)
        self.code, self.message, self.data = error["code"], error["message"], error["data"]
        self.name = self.data["name"]


class Connection:
    """One client of the control socket."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(PATIENCE)
        self.lines = self.socket.makefile("rb")
        self.answers = {}
        self.notifications = []
        self.last_id = 0

    def close(self):
        self.lines.close()
        self.socket.close()

    def read(self):
        """The next JSON text, whatever it is."""
        line = self.lines.readline()
        if not line:
            raise EOFError("the daemon closed the connection")
        return json.loads(line)

    def _sort_next(self):
        message = self.read()
        if "method" in message:
            self.notifications.append({"method": message["method"], **message["params"]})
        else:
            self.answers[message["id"]] = message

    def send(self, method, **params):
        self.last_id += 1
        request = {"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}
        self.socket.sendall(json.dumps(request).encode() + b"\n")
        return self.last_id

    def answer(self, request):
        while request not in self.answers:
            self._sort_next()
        message = self.answers.pop(request)
        if "error" in message:
            raise Refused(message["error"])
        return message["result"]

    def call(self, method, **params):
        return self.answer(self.send(method, **params))

    def refusal(self, method, **params):
        """The error that a call must give."""
        with pytest.raises(Refused) as caught:
            self.call(method, **params)
        return caught.value

    def next(self, **fields):
        """The next notification with these fields; those before it are dropped."""
        return self.through(**fields)[-1]

    def through(self, **fields):
        """All notifications up to and including the next with these fields."""
        seen = []
        while not seen or any(seen[-1].get(key) != value for key, value in fields.items()):
            while not self.notifications:
                self._sort_next()
            seen.append(self.notifications.pop(0))
        return seen


class Daemon:
    """A daemon with a scratch folder, for which @DIR@ stands in its configuration."""

    def __init__(self, folder):
        self.dir = folder
        self.file = folder / "tree.ini"
        self.socket = folder / "control.sock"
        self.process = None
        self.connections = []

    def configure(self, text):
        data = text.encode() if isinstance(text, str) else text
        self.file.write_bytes(data.replace(b"@DIR@", bytes(self.dir)))

    def launch(self, text=None, *args, wrapper=(), **popen):
        """Starts the daemon and returns at once."""
        if text is not None:
            self.configure(text)
        argv = [*wrapper, SUPERVISED, "-c", self.file, "-s", self.socket, *args]
        with open(self.dir / "stdout", "ab") as out, open(self.dir / "stderr", "ab") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            self.process = subprocess.Popen(argv, **{**streams, **popen})
        return self

    def start(self, text=None, *args, **options):
        """Starts the daemon, with `rpc` for calls and `events` following its events."""
        self.launch(text, *args, **options)
        self.rpc = self.connect()
        self.events = self.connect()
        self.events.call("events")
        return self

    def connect(self):
        def attempt():
            assert self.process.poll() is None, f"the daemon exited: {self.text('stderr')}"
            try:
                return Connection(self.socket)
            except (FileNotFoundError, ConnectionRefusedError):
                return None

        self.connections.append(until(attempt, "the control socket"))
        return self.connections[-1]

    def call(self, method, **params):
        return self.rpc.call(method, **params)

    def event(self, type, name):
        """Waits for the next event of this type and node."""
        return self.events.next(type=type, name=name)

    def rows(self):
        return {row["name"]: row for row in self.call("status")["nodes"]}

    def row(self, name):
        return self.call("status", name=name)["nodes"][0]

    def reach(self, name, state="running"):
        """The node's row, once it is in this state."""
        return until(lambda: (row := self.row(name))["state"] == state and row, f"{name} {state}")

    def kill(self, name, number=signal.SIGKILL):
        pid = self.row(name)["pid"]
        os.kill(pid, number)
        return pid

    def ctl(self, *args, **run):
        options = {"capture_output": True, "text": True, "timeout": PATIENCE, **run}
        return subprocess.run([SUPERVISECTL, "-s", self.socket, *args], **options)

    def text(self, name):
        path = self.dir / name
        return path.read_text(errors="replace") if path.exists() else ""

    def wait_text(self, name, part="\n"):
        """The text of a file in the scratch folder, once it holds `part`."""
        return until(lambda: part in (text := self.text(name)) and text, f"{part!r} in {name}")

    def wait(self):
        return self.process.wait(PATIENCE)

    def stop(self):
        self.process.terminate()
        return self.wait()

    def close(self):
        """Leaves no process behind, and fails on a crash or a sanitizer's report."""
        for connection in self.connections:
            connection.close()
        if self.process is None:
            return
        if self.process.poll() is None:
            # A second INT kills, so children that ignore their stop signal cost no time.
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGINT, signal.SIGINT):
                self.process.send_signal(number)
                try:
                    self.process.wait(0.3)
                    break
                except subprocess.TimeoutExpired:
                    pass
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            for pid in [*descendants(self.process.pid), self.process.pid]:
                if alive(pid):
                    os.kill(pid, signal.SIGKILL)
            self.process.wait()
            pytest.fail(f"the daemon did not exit: {self.text('stderr')[-2000:]}")
        errors = self.text("stderr")
        assert "Sanitizer" not in errors and "runtime error:" not in errors, errors[-6000:]
        assert -self.process.returncode not in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS)
