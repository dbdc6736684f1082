"""Runs supervisectl: to its end, as a stream, or on a terminal."""
import json
import os
import pty
import re
import select
import subprocess
import termios

from harness import PATIENCE, SUPERVISECTL


def environment(**settings):
    """Ours, less whatever would change what supervisectl does."""
    kept = {name: value for name, value in os.environ.items()
            if name != "NO_COLOR" and not name.startswith(("SUPERVISED_", "LC_"))}
    return {**kept, "TERM": "xterm", "LANG": "C.UTF-8", **settings}


def ctl(*args, env=None, **run):
    options = {"capture_output": True, "text": True, "timeout": PATIENCE, **run}
    if "input" not in run:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run([SUPERVISECTL, *args], env=env or environment(), **options)


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def listed_commands():
    """The commands of `supervisectl --help`."""
    commands = re.findall(r"^  ([a-z-]+)", ctl("--help").stdout.split("Options:")[0], re.M)
    assert "status" in commands and "help" in commands
    return commands


def read_more(fd):
    """What comes next; nothing at the end of a pipe or a terminal."""
    assert select.select([fd], [], [], PATIENCE)[0], "timed out waiting for output"
    try:
        return os.read(fd, 65536)
    except OSError:
        return b""


class Stream:
    """A supervisectl that runs while the test reads its lines. Use it in a `with`."""

    def __init__(self, *args, env=None, terminal=False):
        self.fd, theirs = pty.openpty() if terminal else os.pipe()
        if terminal:
            termios.tcsetwinsize(theirs, (24, 80))
            modes = termios.tcgetattr(theirs)
            modes[1] &= ~termios.OPOST
            termios.tcsetattr(theirs, termios.TCSANOW, modes)
        self.process = subprocess.Popen(
            [SUPERVISECTL, *args], env=env or environment(), stdin=subprocess.DEVNULL,
            stdout=theirs, stderr=theirs if terminal else subprocess.PIPE, text=True)
        os.close(theirs)
        self.unread = b""
        self.seen = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        errors = self.process.communicate()[1] or ""
        self.stop_reading()
        assert "Sanitizer" not in errors and "runtime error:" not in errors, errors

    def stop_reading(self):
        if self.fd is not None:
            os.close(self.fd)
        self.fd = None

    def line(self):
        while b"\n" not in self.unread:
            more = read_more(self.fd)
            assert more, f"the stream ended: {self.process.communicate()[1]}"
            self.unread += more
        line, self.unread = self.unread.split(b"\n", 1)
        return line.decode()

    def next(self, **fields):
        """The next record with these fields. All records read so far are in `seen`."""
        while True:
            self.seen.append(json.loads(self.line()))
            if all(self.seen[-1].get(key) == value for key, value in fields.items()):
                return self.seen[-1]

    def rest(self):
        while more := read_more(self.fd):
            self.unread += more
        return self.unread.decode()

    def wait(self):
        return self.process.wait(PATIENCE)


def on_terminal(*args, **settings):
    with Stream(*args, env=environment(**settings), terminal=True) as stream:
        return stream.rest()
