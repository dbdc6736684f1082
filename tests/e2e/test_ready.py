"""The `ready` gates, and what waits behind them."""
import os
import re
import signal
import socket
import subprocess

import pytest

from harness import PATIENCE, ROOT, SUPERVISED, fixture_program, needs_root, program, until, wait_gone
from services import (
    IDLE,
    Server,
    descriptors,
    environment,
    has_ipv6,
    notify,
    notify_address,
    pid_of,
    wait_detail,
)

GO = "until [ -e @DIR@/go ]; do sleep 0.01; done"


def gated(daemon, keys, command=f"command = {IDLE}"):
    """Starts `db` with these keys, and `app` behind it."""
    return daemon.start(f"[child db]\n{command}\n{keys}\n[child app]\ncommand = {IDLE}\n")


def assert_held(daemon):
    rows = daemon.rows()
    assert rows["db"]["state"] == "starting"
    assert "pid" not in rows["app"] and "db" in rows["app"]["detail"]


def assert_opens(daemon):
    seen = daemon.events.through(type="child-started", name="app")
    assert ("child-ready", "db") in [(event["type"], event["name"]) for event in seen]
    assert daemon.row("db")["state"] == "running"


def test_notify_holds_later_members_until_ready(daemon):
    address = notify_address(gated(daemon, "ready = notify"), "db")
    notify(address, b"READY=0\nWATCHDOG=1\nMAINPID=1")
    assert_held(daemon)
    notify(address, b"READY=1")
    assert_opens(daemon)


def test_status_text_shows_in_detail_before_and_after_ready(daemon):
    address = notify_address(gated(daemon, "ready = notify"), "db")
    notify(address, b"STATUS=replaying the log")
    assert "replaying the log" in daemon.row("db")["detail"]
    notify(address, b"READY=1\nSTATUS=12 clients")
    assert "12 clients" in daemon.reach("db")["detail"]


def test_status_text_cannot_reach_the_terminal_as_controls(daemon):
    notify(notify_address(gated(daemon, "ready = notify"), "db"), b"STATUS=a\x1b[2J\xffb")
    shown = daemon.ctl("status").stdout
    assert "[2J" in shown and "\x1b" not in shown


def test_an_oversized_notification_is_reported_and_not_half_read(daemon):
    notify(notify_address(gated(daemon, "ready = notify"), "db"), b"READY=1\nX=" + b"x" * 5000)
    assert "too long" in daemon.row("db")["detail"]
    assert_held(daemon)


def test_descriptors_sent_with_a_notification_are_not_kept(daemon):
    address = notify_address(gated(daemon, "ready = notify"), "db")
    notify(address, b"BARRIER=1")
    before = descriptors(daemon.process.pid)
    for _ in range(20):
        notify(address, b"FDSTORE=1", fds=[0, 1, 2])
    assert descriptors(daemon.process.pid) <= before


def test_each_child_has_its_own_socket(daemon):
    daemon.start(f"[child w]\ncommand = {IDLE}\nready = notify\ninstances = 2\n")
    notify(notify_address(daemon, "w/1"), b"READY=1")
    daemon.reach("w/1")
    assert daemon.row("w/0")["state"] == "starting"


def test_a_child_with_no_use_for_a_socket_gets_none(daemon):
    daemon.start(f"[child a]\ncommand = {IDLE}\n", env={**os.environ, "NOTIFY_SOCKET": "/none"})
    assert "NOTIFY_SOCKET" not in environment(pid_of(daemon, "a"))


def test_ready_just_before_an_exit_still_counts(daemon):
    say = f"shell = {GO}; exec {program('systemd-notify')} --no-block --ready"
    pid = pid_of(gated(daemon, "ready = notify\nrestart = temporary", say), "db")
    environment(pid)
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        (daemon.dir / "go").touch()
        wait_gone(pid)
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    seen = daemon.events.through(type="child-exited", name="db")
    assert "child-ready" in [event["type"] for event in seen]


@pytest.mark.parametrize("user", ["", pytest.param("user = nobody", marks=needs_root)])
def test_systemd_notify_works_and_its_barrier_is_answered(daemon, user):
    say = f"shell = {program('systemd-notify')} --ready --status=fine; echo said $?; exec {IDLE}"
    assert_opens(gated(daemon, f"ready = notify\n{user}", say))
    assert "said 0" in daemon.wait_text("stdout", "said")
    assert "fine" in daemon.row("db")["detail"]


@needs_root
def test_another_user_cannot_fake_readiness(daemon):
    address = notify_address(gated(daemon, "ready = notify\nuser = 60001\ngroup = 60001"), "db")

    def say_ready_as(uid):
        argv = [program("systemd-notify"), "--ready"]
        env = {"NOTIFY_SOCKET": address}
        subprocess.run(argv, env=env, user=uid, cwd="/", check=True, timeout=PATIENCE)

    say_ready_as(60002)
    assert_held(daemon)
    say_ready_as(60001)
    assert_opens(daemon)


@needs_root
def test_a_child_that_changes_its_own_user_is_heard(daemon):
    inner = f"sh -c '{program('systemd-notify')} --ready; exec {IDLE}'"
    drop = f"command = {program('setpriv')} --reuid 60001 {inner}"
    assert_opens(gated(daemon, "ready = notify", drop))


def test_a_long_chain_starts_in_order(daemon):
    names = [f"c{i}" for i in range(50)]
    child = f"command = {fixture_program('greeter')}\nready = notify\n"
    daemon.start("".join(f"[child {name}]\n{child}" for name in names))
    seen = daemon.events.through(type="child-ready", name=names[-1])
    assert [(event["type"], event["name"]) for event in seen] == [
        (kind, name) for name in names for kind in ("child-started", "child-ready")
    ]


@pytest.mark.parametrize("fd", [3, 9])
def test_fd_is_ready_at_a_newline_and_may_be_written_again(daemon, fd):
    script = f"printf x >&{fd}; echo begun; {GO}; echo >&{fd}; sleep 0.1; echo >&{fd}; echo alive"
    gated(daemon, f"ready = fd {fd}", f"shell = {script}; exec {IDLE}")
    daemon.wait_text("stdout", "begun")
    assert_held(daemon)
    (daemon.dir / "go").touch()
    assert_opens(daemon)
    daemon.wait_text("stdout", "alive")


@needs_root
def test_another_user_can_open_the_ready_fd_by_name(daemon):
    script = f"shell = echo > /dev/fd/40; exec {IDLE}"
    assert_opens(gated(daemon, "ready = fd 40\nuser = nobody", script))


def test_closing_the_ready_fd_is_not_ready_and_status_says_so(daemon):
    gated(daemon, "ready = fd 3", f"shell = exec {IDLE} 3>&-")
    wait_detail(daemon, "db", "no newline")
    assert_held(daemon)


def test_tcp_says_why_it_waits_and_opens_when_the_port_does(daemon):
    with Server() as server:
        gated(daemon, f"ready = tcp 127.0.0.1:{server.port}")
        assert str(server.port) in wait_detail(daemon, "db", "Connection refused")["detail"]
        assert_held(daemon)
        server.listen()
        assert_opens(daemon)
        assert "refused" not in daemon.row("db").get("detail", "")


@pytest.mark.skipif(not has_ipv6(), reason="needs IPv6 on loopback")
@pytest.mark.parametrize("host", ["[::1]", "localhost"])
def test_tcp_reaches_ipv6(daemon, host):
    with Server(family=socket.AF_INET6).listen() as server:
        assert_opens(gated(daemon, f"ready = tcp {host}:{server.port}"))


def test_a_probe_uses_the_childs_variables_and_shows_no_value(daemon):
    with Server() as server:
        gated(daemon, f"env = PORT={server.port}\nready = tcp 127.0.0.1:$PORT")
        assert str(server.port) not in wait_detail(daemon, "db", "refused")["detail"]
        server.listen()
        assert_opens(daemon)


def test_unix_waits_for_a_listener_not_for_a_file(daemon):
    gated(daemon, "ready = unix @DIR@/db.sock")
    wait_detail(daemon, "db", "No such file")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(daemon.dir / "db.sock"))
        wait_detail(daemon, "db", "Connection refused")
        server.listen()
        assert_opens(daemon)


@pytest.mark.parametrize(
    "reply, cause",
    [
        (b"HTTP/1.1 503 Busy\r\n\r\n", "status 503"),
        (b"HTTP/1.1 404 Not Found\r\n\r\n", "status 404"),
        (b"-ERR what?\r\n", "not HTTP"),
        (b"HTTP/1.1 2", "ended before its status"),
        (None, "no answer in"),
    ],
)
def test_http_says_what_is_wrong_with_a_reply(daemon, reply, cause):
    with Server(reply).listen() as server:
        gated(daemon, f"ready = http http://127.0.0.1:{server.port}/\nhealth-timeout = 100ms")
        wait_detail(daemon, "db", cause)
        assert_held(daemon)
        server.reply = b"HTTP/1.0 302 Found\r\n\r\n"
        assert_opens(daemon)


def test_http_sends_the_path_and_host_and_needs_no_end_of_the_reply(daemon):
    with Server(b"HTTP/1.1 200 OK\r\n\r\nmore to come") as server:
        server.close_after_reply = False
        server.listen()
        assert_opens(gated(daemon, f"ready = http http://127.0.0.1:{server.port}/up?deep=1"))
        assert server.requests[0].startswith(b"GET /up?deep=1 HTTP/1.1\r\n")
        assert b"\r\nHost: 127.0.0.1:%d\r\n" % server.port in server.requests[0]


def test_a_command_runs_in_the_childs_directory_and_environment(daemon):
    gated(daemon, "directory = @DIR@\nenv = FLAG=go\nready = command sh -c 'test -e $FLAG'")
    wait_detail(daemon, "db", "exit code 1")
    assert_held(daemon)
    (daemon.dir / "go").touch()
    assert_opens(daemon)


@needs_root
def test_a_command_runs_as_the_childs_user(daemon):
    assert_opens(gated(daemon, "user = nobody\nready = command sh -c '[ $(id -un) = nobody ]'"))


def test_a_command_that_cannot_run_says_so(daemon):
    gated(daemon, "ready = command @DIR@/missing")
    wait_detail(daemon, "db", "No such file")


def test_a_slow_ready_command_is_given_longer(daemon):
    assert_opens(gated(daemon, "ready = command sleep 0.15\nhealth-timeout = 50ms"))


def test_a_stop_ends_a_command_in_progress(daemon):
    gated(daemon, f"ready = command sh -c 'echo $$ > @DIR@/probe; exec {IDLE}'\nhealth-timeout = 1h")
    probe = int(daemon.wait_text("probe"))
    daemon.call("stop", name="db")
    wait_gone(probe)


def test_a_timeout_fails_the_run_with_the_probes_cause(daemon):
    with Server() as server:
        keys = f"ready = tcp 127.0.0.1:{server.port}\nready-timeout = 300ms\nrestart = temporary"
        exited = gated(daemon, keys).event("child-exited", "db")
    assert exited["reason"] == "failed" and "refused" in exited["detail"]


def test_exit_holds_later_members_until_the_step_has_succeeded(daemon):
    pid_of(gated(daemon, "ready = exit", f"shell = {GO}"), "db")
    assert_held(daemon)
    (daemon.dir / "go").touch()
    assert daemon.event("child-exited", "db")["reason"] == "done"
    daemon.reach("app")
    assert daemon.ctl("health").returncode == 0


@pytest.mark.parametrize("gate", ["exit", "notify", "fd 3", "command false"])
def test_the_dependent_of_a_failed_prerequisite_never_runs_and_status_says_why(daemon, gate):
    gated(daemon, f"ready = {gate}\nrestart = temporary", "shell = exit 3")
    assert daemon.event("child-exited", "db")["code"] == 3
    row = wait_detail(daemon, "app", "db")
    assert "pid" not in row and "code 3" in row["detail"]
    assert daemon.ctl("health").returncode == 3


@pytest.mark.parametrize("gate, success", [("exit", "true"), ("fd 3", f"echo >&3; exec {IDLE}")])
def test_the_dependent_starts_when_a_retry_succeeds(daemon, gate, success):
    gated(daemon, f"ready = {gate}", f"shell = mkdir @DIR@/tried && exit 1; {success}")
    seen = daemon.events.through(type="child-started", name="app")
    assert [event["name"] for event in seen if event["type"] == "child-restarted"] == ["db"]


def test_a_reload_mends_the_probe_of_a_waiting_child(daemon):
    tree = f"[child db]\ncommand = {IDLE}\nready = command %s\n"
    wait_detail(daemon.start(tree % "false"), "db", "exit code 1")
    daemon.configure(tree % "true")
    daemon.call("reload")
    daemon.reach("db")


def test_runs_leave_no_descriptor_behind(daemon):
    script = f"shell = echo >&3; exec {IDLE}"
    gated(daemon, "ready = fd 3\nhealth = watchdog", script).reach("app")
    before = descriptors(daemon.process.pid)
    for _ in range(20):
        daemon.call("restart", name="db")
    until(lambda: descriptors(daemon.process.pid) <= before, "the descriptors to be closed")


def test_the_guides_examples_load(daemon):
    examples = re.findall(r"```ini\n(.*?)```", (ROOT / "docs/services.md").read_text(), re.S)
    assert examples
    for example in examples:
        # --check also looks for the programs, which are not installed here.
        daemon.configure(re.sub(r"(command(?: =)?) [\w/-]+", r"\1 true", example))
        checked = subprocess.run([SUPERVISED, "--check", "-c", daemon.file], capture_output=True)
        assert checked.returncode == 0, checked.stderr
