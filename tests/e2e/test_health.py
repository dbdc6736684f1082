"""The `health` check: probes and the watchdog."""
import os
import resource
import signal
import time
from pathlib import Path

import pytest

from harness import alive, needs_root, until, wait_gone
from processes import on_each_spawn_path
from services import IDLE, Server, environment, notify, notify_address, pid_of, wait_detail

OK = b"HTTP/1.1 200 OK\r\n\r\n"
BUSY = b"HTTP/1.1 503 Busy\r\n\r\n"


def tree(keys, interval="20ms"):
    return f"[child a]\ncommand = {IDLE}\nhealth-interval = {interval}\n{keys}\n"


def http(server):
    return f"health = http http://127.0.0.1:{server.port}/"


def assert_sick(daemon, cause):
    exited = daemon.event("child-exited", "a")
    assert exited["reason"] == "failed"
    assert "health" in exited["detail"] and cause in exited["detail"]


def let_time_pass(daemon):
    """Returns when ten probes of another child, 20 ms apart, have been made."""
    with Server().listen() as server:
        probe = {"health": f"tcp 127.0.0.1:{server.port}", "health-interval": "20ms"}
        daemon.call("start-child", name="clock", spec={"command": IDLE, **probe})
        server.wait_requests(10)
        daemon.call("stop-child", name="clock")


def test_a_sick_child_is_stopped_and_replaced_by_policy(daemon):
    with Server(OK).listen() as server:
        pid = daemon.start(tree(http(server))).reach("a")["pid"]
        server.wait_requests(5)
        assert daemon.row("a")["pid"] == pid
        server.reply = BUSY
        assert_sick(daemon, "status 503")
        assert not alive(pid)
        assert daemon.event("child-restarted", "a")["pid"] != pid


@pytest.mark.parametrize("failures", [1, 4])
def test_it_takes_exactly_health_failures(daemon, failures):
    with Server(BUSY).listen() as server:
        daemon.start(tree(f"{http(server)}\nhealth-failures = {failures}\nrestart = temporary"))
        assert_sick(daemon, "status 503")
        assert len(server.requests) == failures


def test_a_pass_forgives_earlier_failures(daemon):
    flip = "sh -c 'echo >> @DIR@/count; rmdir @DIR@/flag || ! mkdir @DIR@/flag'"
    keys = f"health = command {flip}\nhealth-failures = 2\nhealth-timeout = 1m"
    pid = daemon.start(tree(keys)).reach("a")["pid"]
    daemon.wait_text("count", "\n" * 8)
    assert daemon.row("a")["pid"] == pid


def test_status_shows_failures_until_a_pass(daemon):
    with Server() as server:
        daemon.start(tree(f"health = tcp 127.0.0.1:{server.port}\nhealth-failures = 9999"))
        row = wait_detail(daemon, "a", "of 9999")
        assert row["state"] == "running" and "Connection refused" in row["detail"]
        server.listen()
        until(lambda: "detail" not in daemon.row("a"), "the detail to go")


def test_the_childs_own_status_returns_after_a_failure(daemon):
    with Server() as server:
        keys = f"ready = notify\nhealth = tcp 127.0.0.1:{server.port}\nhealth-failures = 9999"
        notify(notify_address(daemon.start(tree(keys)), "a"), b"READY=1\nSTATUS=serving")
        wait_detail(daemon, "a", "of 9999")
        server.listen()
        wait_detail(daemon, "a", "serving")


def test_health_begins_only_once_ready(daemon):
    with Server(BUSY).listen() as server:
        gated = tree(f"{http(server)}\nready = command test -e @DIR@/go")
        let_time_pass(daemon.start(f"[supervisor]\norder = parallel\n{gated}"))
        assert server.requests == []
        (daemon.dir / "go").touch()
        assert_sick(daemon, "status 503")


def test_health_begins_when_somebody_else_declares_it_ready(daemon):
    pid_of(daemon.start(tree("ready = notify\nhealth = command false")), "a")
    daemon.call("publish", name="a", event="running")
    assert_sick(daemon, "exit code 1")


def test_a_server_that_never_answers_times_out(daemon):
    with Server(None).listen() as server:
        assert_sick(daemon.start(tree(f"{http(server)}\nhealth-timeout = 50ms")), "no answer in 50ms")


def test_a_hung_command_is_killed_with_what_it_started(daemon):
    hang = f"sh -c '{IDLE} & echo $! >> @DIR@/pids; wait'"
    daemon.start(tree(f"health = command {hang}\nhealth-timeout = 300ms\nhealth-failures = 9999"))
    wait_gone(int(daemon.wait_text("pids").split()[0]))
    wait_detail(daemon, "a", "no answer in 300ms")


def test_a_stopping_child_is_not_probed(daemon):
    with Server(OK).listen() as server:
        deaf = f"shell = trap '' TERM; echo deaf; exec {IDLE}"
        daemon.start(tree(http(server)).replace(f"command = {IDLE}", deaf))
        daemon.wait_text("stdout", "deaf")
        request = daemon.rpc.send("stop", name="a")
        daemon.reach("a", "stopping")
        before = len(server.requests)
        let_time_pass(daemon)
        assert len(server.requests) <= before + 1
        daemon.kill("a")
        daemon.rpc.answer(request)


@pytest.mark.parametrize("probe", ["tcp 127.0.0.1:%d", "http http://127.0.0.1:%d/"])
def test_probes_leave_no_time_wait_and_give_the_server_no_error(daemon, probe):
    with Server(OK if "http" in probe else b"").listen() as server:
        daemon.start(tree(f"health = {probe % server.port}", "5ms"))
        server.wait_requests(60)
        sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        ours = [row for row in sockets if f"0100007F:{server.port:04X}" in row[1:3]]
        assert ours and len([row for row in ours if row[3] == "06"]) < 10
        assert server.errors == []


@pytest.mark.parametrize("probe", ["tcp 127.0.0.1:%d", "http http://127.0.0.1:%d/"])
def test_a_daemon_without_descriptors_does_not_blame_the_child(daemon, probe):
    with Server(OK).listen() as server:
        daemon.start(tree(f"health = {probe % server.port}\nhealth-failures = 1"))
        pid = daemon.reach("a")["pid"]
        limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        try:
            wait_detail(daemon, "a", "Too many open files")
        finally:
            resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, limits)
        server.wait_requests(3)
        assert daemon.row("a")["pid"] == pid


def test_a_daemon_without_descriptors_does_not_fail_a_command(daemon):
    keys = "health = command mktemp @DIR@/probe.XXXXXX\nhealth-failures = 1\nhealth-timeout = 1m"
    pid = daemon.start(tree(keys)).reach("a")["pid"]
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    # Fewer than the daemon has open, but enough for the command, which inherits the limit.
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (6, limits[1]))
    try:
        wanted = len(os.listdir(daemon.dir)) + 3
        until(lambda: "detail" in daemon.row("a") or len(os.listdir(daemon.dir)) > wanted, "probes")
    finally:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, limits)
    assert daemon.reach("a")["pid"] == pid


@needs_root
def test_a_daemon_without_pids_does_not_blame_the_child(daemon):
    uid = 100000 + os.getpid()  # has no other process to count against the limit
    os.chown(daemon.dir, uid, uid)
    two_processes = lambda: resource.setrlimit(resource.RLIMIT_NPROC, (2, 2))  # noqa: E731
    keys = "stdout = null\nhealth = command true\nhealth-failures = 1"
    daemon.start(tree(keys), user=uid, cwd="/", preexec_fn=two_processes,
                 env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})  # that takes a process
    pid = wait_detail(daemon, "a", "cannot make the health check")["pid"]
    assert (daemon.row("a")["pid"], daemon.row("a")["state"]) == (pid, "running")


@needs_root
@on_each_spawn_path
def test_a_command_whose_exec_lacks_resources_does_not_blame_the_child(daemon, kernel):
    uid = 100000 + os.getpid()
    # Over this limit the change of user succeeds and the exec fails: for all but the first process.
    keys = f"user = {uid}\ngroup = {uid}\ndirectory = /\nrlimit = nproc 0\nhealth-failures = 1\n"
    daemon.start("[child a]\ncommand = sleep 600\nhealth = command true\nhealth-interval = 20ms\n"
                 "restart = temporary\n" + keys, wrapper=kernel)
    row = until(lambda: "health" in (row := daemon.row("a")).get("detail", "") and row, "a probe")
    assert "cannot make the health check: cannot execute" in row["detail"]
    assert row["state"] == "running"


def test_a_daemon_that_was_held_up_does_not_blame_the_child(daemon):
    with Server(None).listen() as server:
        daemon.start(tree(f"{http(server)}\nhealth-failures = 1\nhealth-timeout = 1s"))
        pid = daemon.reach("a")["pid"]
        until(lambda: server.requests, "a probe")
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(daemon.process.pid, os.WUNTRACED)
            server.reply = OK
            server.clients[0].sendall(OK)
            time.sleep(1.1)  # past the timeout
        finally:
            daemon.process.send_signal(signal.SIGCONT)
        server.wait_requests(2)
        assert daemon.row("a")["pid"] == pid


def test_the_watchdog_tells_the_child_its_interval(daemon):
    variables = environment(pid_of(daemon.start(tree("health = watchdog", "1m30s")), "a"))
    assert variables["WATCHDOG_USEC"] == "90000000" and variables["NOTIFY_SOCKET"]


def test_pings_keep_a_child_alive_and_silence_does_not(daemon):
    daemon.start(tree("health = watchdog\nhealth-failures = 10", "100ms"))
    pid, address = daemon.reach("a")["pid"], notify_address(daemon, "a")
    for _ in range(12):
        wait_detail(daemon, "a", "WATCHDOG=1")
        notify(address, b"WATCHDOG=1")
    assert daemon.row("a")["pid"] == pid
    assert_sick(daemon, "no WATCHDOG=1 in 1s")


def test_a_trigger_makes_it_sick_at_once(daemon):
    daemon.start(tree("health = watchdog", "1h")).reach("a")
    notify(notify_address(daemon, "a"), b"WATCHDOG=trigger")
    assert_sick(daemon, "WATCHDOG=trigger")


def test_the_child_may_change_its_watchdogs_period(daemon):
    daemon.start(tree("health = watchdog", "1h")).reach("a")
    notify(notify_address(daemon, "a"), b"WATCHDOG_USEC=10000")
    assert_sick(daemon, "in 30ms")


def test_the_watchdogs_socket_opens_no_other_gate(daemon):
    daemon.start(tree("health = watchdog\nready = command false"))
    notify(notify_address(daemon, "a"), b"READY=1")
    assert daemon.row("a")["state"] == "starting"


def reload(daemon, text):
    daemon.configure(text)
    changes = daemon.call("reload")
    assert changes["restarted"] == [] and changes["updated"] == ["a"]


def test_a_reload_adds_changes_and_removes_a_probe_in_place(daemon):
    with Server(OK).listen() as first, Server(OK).listen() as second:
        pid = daemon.start(tree("")).reach("a")["pid"]
        reload(daemon, tree(http(first)))
        first.wait_requests(2)
        reload(daemon, tree(http(second)))
        first.reply = BUSY
        second.wait_requests(5)
        reload(daemon, tree(""))
        second.reply = BUSY
        let_time_pass(daemon)
        assert daemon.row("a")["pid"] == pid


def test_a_reload_that_brings_no_new_probe_does_not_read_the_env_file(daemon):
    (daemon.dir / "env").write_text("SECRET=1\n")
    with Server() as server:
        keys = f"env-file = env\nhealth = tcp 127.0.0.1:{server.port}\nhealth-failures = "
        pid = daemon.start(tree(keys + "9999")).reach("a")["pid"]
        (daemon.dir / "env").unlink()
        daemon.configure(tree(keys + "8888"))
        daemon.call("reload")
        assert wait_detail(daemon, "a", "of 8888")["pid"] == pid


def test_a_reload_that_removes_a_failing_probe_clears_its_complaint(daemon):
    daemon.start(tree("health = command false\nhealth-failures = 9999"))
    wait_detail(daemon, "a", "of 9999")
    reload(daemon, tree(""))
    until(lambda: "detail" not in daemon.row("a"), "the detail to go")


@pytest.mark.parametrize("before", ["", "ready = notify", "ready = notify\nhealth = watchdog"])
def test_a_reload_holds_no_run_to_a_watchdog_that_it_was_not_told_of(daemon, before):
    pid = pid_of(daemon.start(tree(before, "1h")), "a")
    if before:
        notify(notify_address(daemon, "a"), b"READY=1")
    daemon.reach("a")
    reload(daemon, tree(before.replace("health = watchdog", "") + "\nhealth = watchdog"))
    let_time_pass(daemon)
    assert daemon.row("a")["pid"] == pid
    daemon.kill("a")
    restarted = daemon.event("child-restarted", "a")
    if before:
        notify(environment(restarted["pid"])["NOTIFY_SOCKET"], b"READY=1")
    assert_sick(daemon, "WATCHDOG=1")
