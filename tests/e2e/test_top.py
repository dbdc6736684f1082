"""`supervisectl top`, on the screen of a tmux server of the test's own."""
import os
import re
import shlex
import subprocess
import time

import pytest
from harness import PATIENCE, SUPERVISECTL, descendants, killed_afterwards, program, wait_gone

TREE = """
[group app]

[child app/db]
shell = echo db is up; exec sleep 1000

[child app/web]
shell = echo web is up; exec sleep 1000

[child spare]
command = sleep 1000
autostart = no
"""


class Terminal:
    def __init__(self, folder):
        self.socket = folder / "tmux.sock"
        self.command = [program("tmux"), "-u", "-f", "/dev/null", "-S", self.socket]

    def tmux(self, *args):
        env = {**os.environ, "LC_ALL": "C.UTF-8", "SHELL": "/bin/sh"}
        options = {"capture_output": True, "encoding": "utf-8", "timeout": PATIENCE, "env": env}
        return subprocess.run([*self.command, *args], check=True, **options).stdout

    def open(self, daemon, *args, prefix=""):
        top = shlex.join([SUPERVISECTL, "-s", str(daemon.socket), "top", *args])
        self.tmux("new-session", "-d", "-x", "80", "-y", "24", f"{prefix}{top}; echo exit $?; cat")
        self.tmux("set", "status", "off")
        self.resize(80, 24)
        return self

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", str(columns), "-y", str(lines))

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, pattern):
        """The screen, once the pattern is found on it."""
        deadline = time.monotonic() + PATIENCE
        while not re.search(pattern, screen := self.tmux("capture-pane", "-p"), re.MULTILINE):
            assert time.monotonic() < deadline, f"no {pattern!r} on\n{screen}"
            time.sleep(0.02)
        return screen

    def close(self):
        if self.socket.exists():
            pids = self.tmux("display", "-p", "#{pid} #{pane_pid}").split()
            # A hang-up can end LeakSanitizer's helper in mid-work, and then `top` never exits.
            with killed_afterwards(descendants(int(pids[0]))):
                self.tmux("kill-server")
                for pid in pids:
                    wait_gone(int(pid))


@pytest.fixture
def terminal(scratch):
    terminal = Terminal(scratch)
    yield terminal
    terminal.close()


def test_shows_the_tree_its_events_and_the_selected_output(daemon, terminal):
    pid = daemon.start(TREE).reach("app/db")["pid"]
    terminal.open(daemon).shows("2 of 3 children running")
    terminal.shows(rf"├─ db +running +{pid} +\S+s +\d+\.\d +[\d.]+[KM]")
    terminal.shows(r"spare +stopped")
    terminal.shows(r"^\d\d:\d\d:\d\d child-started +app/web")
    terminal.shows(r"^app/db \| db is up")
    terminal.press("Down", "Down", "Down")
    assert "db is up" not in terminal.shows(r"output of app/web .*\nweb is up")
    daemon.kill("app/web")
    terminal.shows(r"child-exited +app/web +failed \(signal KILL\)")
    terminal.shows(rf"web +running +{daemon.reach('app/web')['pid']} +\S+s +1 ")
    terminal.press("q")
    assert "NAME" not in terminal.shows("^exit 0")


def test_keys_restart_stop_and_start_and_the_first_two_ask(daemon, terminal):
    pid = daemon.start(TREE).reach("app/db")["pid"]
    terminal.open(daemon, "app").shows("app +running")
    terminal.press("j", "x")
    terminal.shows("press y to stop app/db")
    terminal.press("n")
    terminal.shows("q quit")
    assert daemon.row("app/db")["pid"] == pid
    terminal.press("r", "y")
    terminal.shows("restart app/db: done")
    assert daemon.row("app/db")["pid"] != pid
    terminal.press("x", "y")
    terminal.shows("db +stopped")
    terminal.press("s")
    terminal.shows("start app/db: done")
    assert daemon.row("app/db")["state"] == "running"


def test_a_failed_start_shows_its_cause(daemon, terminal):
    daemon.start("[child a]\ncommand = /no/such\nautostart = no\nrestart = temporary")
    terminal.open(daemon, "a").shows("a +stopped")
    terminal.press("s")
    terminal.shows("^start a: .*/no/such")


def test_cpu_is_a_rate_and_groups_add_up(daemon, terminal):
    daemon.start("[child busy]\nshell = while :; do :; done")
    terminal.open(daemon).shows(r"^/ +running +\S+s +(?!0\.0)(\d+\.\d) .*\n.*busy .* \1 ")


def test_finds_its_way_among_a_thousand_nodes(daemon, terminal):
    daemon.start("".join(f"[child n{i}]\ncommand = true\nautostart = no\n" for i in range(999)))
    terminal.open(daemon).shows(" 1/1000$")
    terminal.press("End")
    terminal.shows(r"└─ n998 +stopped")
    terminal.press("/", "n50x", "BSpace", "Enter", "n")
    terminal.shows("output of n500")
    daemon.configure("[child n7]\ncommand = true\nautostart = no\n"
                     "[child n500]\ncommand = true\nautostart = no\n"
                     "[child z]\ncommand = true\nautostart = no\n")
    daemon.call("reload")
    assert "output of n500" in terminal.shows(" 3/4$")
    terminal.press("t")
    terminal.shows("output of z")


def test_fits_any_size(daemon, terminal):
    daemon.start(TREE)
    terminal.open(daemon).shows("q quit")
    for columns, lines in [(3, 2), (200, 60), (7, 3), (40, 10)]:
        terminal.resize(columns, lines)
        terminal.press("j")
        terminal.shows(rf"\A(.*\n){{{lines - 1}}}q")
    assert "events" not in terminal.shows(r"spare +stopped")
    terminal.resize(120, 30)
    terminal.shows(r"events ─{100}")


def test_childrens_output_cannot_steer_the_terminal(daemon, terminal):
    daemon.start(r"""[child a]
shell = printf '\033]2;owned\007\033[2J\033[31mred\r\377\tend\n'; exec sleep 1000""")
    terminal.open(daemon, "a").shows(r"^\\x1b\]2;owned\\x07\\x1b\[2Jred\\x0d. +end")
    assert "owned" not in terminal.tmux("display", "-p", "#{pane_title}")


def test_draws_in_ascii_without_a_unicode_locale(daemon, terminal):
    daemon.start(TREE + "[child é]\ncommand = sleep 1000")
    assert terminal.open(daemon, prefix="LC_ALL=C ").shows(r"\? +running").isascii()


def test_outlives_its_daemon_and_finds_the_next(daemon, terminal):
    daemon.start(TREE)
    terminal.open(daemon).shows("children running")
    daemon.stop()
    terminal.shows("supervised: (no daemon|the daemon closed)")
    daemon.start("[child next]\ncommand = sleep 1000")
    terminal.shows(r"1 of 1 children running[\s\S]*next +running[\s\S]*child-started +next")


def test_says_why_it_cannot_begin(daemon, terminal):
    assert "no daemon at" in terminal.open(daemon).shows("^exit 4")
    result = daemon.ctl("top")
    assert result.returncode == 2 and "needs a terminal" in result.stderr
