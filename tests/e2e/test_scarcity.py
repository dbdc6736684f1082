"""No memory, no descriptors, blocked output and a wall clock that jumps, across the whole daemon.

ALLOCATION_STRIDE=1 fails every allocation of the scenario in turn, not a sample of them.
"""
import contextlib
import itertools
import os
import resource
import signal
import time
from datetime import datetime
from pathlib import Path

import pytest
from harness import Refused, alive, descendants, until
from processes import is_sanitized, preloading, status_of
from services import wait_detail

STRIDE = int(os.environ.get("ALLOCATION_STRIDE", 23))
YEAR = 365 * 86400
KEPT = "[supervisor]\nbackoff-base = 5ms\nbackoff-cap = 50ms\n[child kept]\ncommand = sleep 600\n"
CRASHER = "[child a]\nshell = echo hello; exec sleep 600\n"
BEFORE = KEPT + """
[group app]
strategy = rest-for-one
autostart = no
env = A=1
[child app/db]
shell = echo $A; echo two >&2; exec sleep 600
stdout = @DIR@/logs/db.log
ready = command true
[child app/web]
shell = echo up; sleep 600 & wait
instances = 2
listen = unix @DIR@/web
"""
AFTER = BEFORE.replace("echo up", "echo new").replace("db.log", "moved.log") + """
[child app/job]
shell = echo >&3; exec sleep 600
ready = fd 3
health = unix @DIR@/control.sock
env-file = @DIR@/env
"""


@pytest.fixture
def own_allocator():
    if is_sanitized():
        pytest.skip("the sanitizer has its own allocator")


def assert_no_spin(daemon):
    def ticks():
        fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(") ")[2].split()
        return int(fields[11]) + int(fields[12])

    def rests():
        before = ticks()
        time.sleep(0.3)
        return ticks() - before <= 1

    until(rests, "the daemon to rest")


@contextlib.contextmanager
def limited(daemon, what, soft):
    before = resource.prlimit(daemon.process.pid, what)
    resource.prlimit(daemon.process.pid, what, (soft, before[1]))
    yield
    resource.prlimit(daemon.process.pid, what, before)


class Survivor:
    """A client to which a failed allocation may cost a request, or the connection."""

    def __init__(self, daemon):
        self.daemon, self.client = daemon, daemon.connect()
        self.errors = []

    def attempt(self, method, **params):
        try:
            self.client.send(method, **params)
            while "method" in (answer := self.client.read()):
                pass
        except (EOFError, ConnectionError):
            self.errors.append(f"{method}: no memory even for an answer")
            self.client = self.daemon.connect()
        else:
            if "error" in answer:
                self.errors.append(f"{method}: {answer['error']['message']}")


def run_scenario(daemon, attempt):
    attempt("events")
    attempt("logs", follow=True)
    attempt("start", name="app")
    attempt("signal", name="app/db", signal="KILL")
    attempt("await", name="app/db", epoch=1, timeout_ms=3000)
    attempt("start", name="app")
    daemon.configure(AFTER)
    attempt("reload")
    attempt("start-child", name="guest", spec={"command": ["sleep", "600"], "env": ["B=2"]})
    attempt("scale", name="app/web", instances=3)
    attempt("status", usage=True)
    attempt("logs", name="app")
    attempt("stop-child", name="guest")


def test_any_one_allocation_may_fail_and_the_tree_recovers(new_daemon, own_allocator):
    for number in itertools.count(1, STRIDE):
        print("allocation", number)
        daemon = new_daemon()
        (daemon.dir / "env").write_text("C=3\n")
        kept = daemon.start(BEFORE, env=preloading("libfailonce")).reach("kept")["pid"]
        survivor = Survivor(daemon)
        survivor.attempt("query", name=f"fail-allocation {number}")
        run_scenario(daemon, survivor.attempt)
        survivor.attempt("query", name="fail-allocation 0")
        daemon.rpc = daemon.connect()
        assert not survivor.errors or "memory" in survivor.errors[0]

        daemon.call("reload")
        daemon.call("restart", name="app")
        until(lambda: {row["state"] for row in daemon.rows().values()} == {"running"}, "all up")
        assert daemon.row("kept")["pid"] == kept and "app/job" in daemon.rows()
        daemon.call("stop", name="/")
        assert not [pid for pid in descendants(daemon.process.pid) if alive(pid)]
        assert daemon.stop() == 0
        daemon.close()
        if "no allocation failed" in daemon.text("stderr"):
            break
    assert number > 500


def test_client_with_a_stream_is_never_left_waiting_for_a_lost_request(daemon, own_allocator):
    daemon.start(KEPT, env=preloading("libfailonce")).reach("kept")
    for number in range(1, 120):
        survivor = Survivor(daemon)
        survivor.attempt("events")
        for name in (f"fail-allocation {number}", "a", "b", "fail-allocation 0", "c"):
            survivor.attempt("query", name=name)
        assert all("memory" in error for error in survivor.errors)
        survivor.client.close()
    assert "no allocation failed" in daemon.text("stderr")


def test_with_memory_used_up_the_daemon_supervises_and_recovers(daemon, own_allocator):
    kept = daemon.start(KEPT + CRASHER).reach("kept")["pid"]
    victim = daemon.reach("a")["pid"]
    survivor = Survivor(daemon)
    size = int(status_of(daemon.process.pid)["VmSize"].split()[0]) << 10
    with limited(daemon, resource.RLIMIT_AS, size), limited(daemon, resource.RLIMIT_DATA, 4096):
        for number in itertools.count():
            survivor.attempt("publish", name=f"{number:0250}", event="started")
            if survivor.errors:
                break
        assert all("memory" in error for error in survivor.errors)
        # Each connection also takes a place in libev's tables.
        crowd = [daemon.connect() for _ in range(300)]
        os.kill(victim, signal.SIGKILL)
        until(lambda: not Path(f"/proc/{victim}").exists(), "the child to be reaped")
        daemon.process.send_signal(signal.SIGHUP)
        for client in crowd:
            client.close()
        assert_no_spin(daemon)
    daemon.rpc = daemon.connect()
    assert daemon.reach("a")["pid"] != victim and daemon.row("kept")["pid"] == kept
    assert daemon.stop() == 0


def test_with_no_descriptor_a_reload_and_a_start_say_so_and_later_work(daemon):
    slow = KEPT.replace("50ms", "1s")
    kept = daemon.start(slow + CRASHER + "stdout = @DIR@/a.log\n").reach("kept")["pid"]
    daemon.wait_text("a.log")
    daemon.configure(slow + CRASHER + "stdout = @DIR@/b.log\n")
    with limited(daemon, resource.RLIMIT_NOFILE, 3):
        assert "Too many open files" in daemon.rpc.refusal("reload").message
        daemon.process.send_signal(signal.SIGUSR1)
        daemon.kill("a")
        wait_detail(daemon, "a", "Too many open files")
        assert daemon.call("status", usage=True)["nodes"]
        assert_no_spin(daemon)
    daemon.call("reload")
    daemon.call("restart", name="a")
    daemon.wait_text("b.log", "hello")
    assert daemon.row("kept")["pid"] == kept


def test_with_stdout_and_stderr_blocked_children_restart_and_nothing_spins(daemon):
    reader, writer = os.pipe()
    daemon.start(KEPT + "[child loud]\ncommand = yes\n" + CRASHER, stdout=writer, stderr=writer)
    os.close(writer)
    with open(reader, "rb") as console:
        for _ in range(5):
            daemon.reach("a")
            daemon.kill("a")
            daemon.event("child-restarted", "a")
        daemon.call("reload")
        assert_no_spin(daemon)
        daemon.call("stop", name="loud")
        daemon.call("start-child", name="last", spec={"shell": "echo fin; exec sleep 600"})
        assert any(line.endswith(b"| fin\n") for line in console)


def test_a_full_disk_under_the_daemons_own_output_stops_nothing(daemon):
    with open("/dev/full", "wb") as full:
        daemon.start(KEPT + CRASHER, stdout=full, stderr=full).reach("a")
    daemon.kill("a")
    daemon.event("child-restarted", "a")
    assert_no_spin(daemon)
    assert daemon.stop() == 0


def test_a_limit_on_file_size_costs_output_and_nothing_else(daemon):
    daemon.start(KEPT + "[child a]\nshell = seq 99999; exec sleep 600\nautostart = no\n"
                 "stdout = @DIR@/a.log\n")
    with limited(daemon, resource.RLIMIT_FSIZE, 8192):
        daemon.call("start", name="a")
        daemon.wait_text("stderr", "File too large")
        assert_no_spin(daemon)
    daemon.call("restart", name="a")
    daemon.wait_text("a.log", "99999\n")


@pytest.mark.parametrize("jump", [-YEAR, YEAR], ids=["back", "ahead"])
def test_a_jump_of_the_wall_clock_moves_no_timer_and_no_uptime(daemon, jump):
    began = time.monotonic()
    daemon.start("""
        [supervisor]
        order = parallel
        [child patient]
        command = sleep 600
        ready = notify
        ready-timeout = 1h
        [child hasty]
        command = sleep 600
        ready = notify
        ready-timeout = 500ms
        restart = temporary
        [group counted]
        max-restarts = 1
        window = 1h
        backoff = none
        restart = temporary
        [child counted/a]
        command = sleep 600
    """, env=preloading("libwallclock", WALL_CLOCK_SHIFT=str(daemon.dir / "shift")))
    daemon.reach("counted/a")
    daemon.kill("counted/a")
    daemon.event("child-restarted", "counted/a")
    waiter = daemon.rpc.send("await", name="job", timeout_ms=3_600_000)
    short_waiter = daemon.rpc.send("await", name="other", timeout_ms=300)
    daemon.call("status")
    (daemon.dir / "shift").symlink_to(str(jump))

    daemon.reach("counted/a")
    daemon.kill("counted/a")
    stamp = datetime.strptime(daemon.event("gave-up", "counted")["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
    assert abs(stamp.timestamp() - time.time() - jump) < 3600
    with pytest.raises(Refused, match="timeout"):
        daemon.rpc.answer(short_waiter)
    daemon.reach("hasty", "stopped")
    assert time.monotonic() - began >= 0.5

    row = daemon.row("patient")
    assert (row["state"], row["epoch"]) == ("starting", 1)
    assert 0 < row["age_ms"] <= (time.monotonic() - began) * 1000
    assert "365d" not in daemon.ctl("status").stdout and waiter not in daemon.rpc.answers
    assert_no_spin(daemon)
    assert daemon.stop() == 0
