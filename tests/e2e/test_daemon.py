"""The daemon as a process: options, signals, exit codes, its last sweep and sd_notify."""
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import PATIENCE, SUPERVISED, alive, needs_root, program, until, wait_gone

SLEEPER = "[child a]\ncommand = sleep 1000\n"
DEAF = """
[child a]
shell = trap 'echo TERM >>@DIR@/heard' TERM; echo $$ >@DIR@/up; while :; do sleep 0.05; done
"""
# Leaves its session and its parent, so that only the last sweep finds it.
STRAY = """
[supervisor]
cgroup = no
[child a]
shell = (setsid sh @DIR@/stray.sh &); exec sleep 1000
"""
POLITE = "trap 'echo bye >$D/bye; exit' TERM; echo $$ >$D/stray; while :; do sleep 0.05; done"
STUBBORN = "trap '' TERM; echo $$ >$D/stray; exec sleep 1000"


def run(*args):
    return subprocess.run([SUPERVISED, *args], capture_output=True, text=True, timeout=PATIENCE)


def start_stray(daemon, script, **options):
    (daemon.dir / "stray.sh").write_text(f"D={daemon.dir}\n{script}\n")
    daemon.start(STRAY, **options)
    return int(daemon.wait_text("stray"))


def status_field(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return dict(line.split(":", 1) for line in lines)[name]


def test_help_and_version_go_to_stdout():
    assert run("--version").stdout.startswith("supervised 0.")
    result = run("--help")
    assert (result.returncode, result.stderr) == (0, "") and "Examples:" in result.stdout


@pytest.mark.parametrize(
    "args, cause",
    [
        (["--bogus"], "--bogus"),
        (["-c"], "requires an argument"),
        (["-c", ""], "needs a path"),
        (["-c", "a", "-c", "b"], "twice"),
        (["tree.ini"], "a file follows -c"),
        (["-c", "--", "true"], "unexpected `true`"),
        (["--"], "a command must follow"),
    ],
)
def test_a_wrong_command_line_exits_2_with_its_cause(args, cause):
    result = run(*args)
    assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr


def test_check_accepts_a_good_file_and_starts_nothing(daemon):
    assert daemon.launch("[child a]\ncommand = touch @DIR@/ran\n", "--check").wait() == 0
    assert not (daemon.dir / "ran").exists() and not daemon.socket.exists()


def test_check_reports_a_missing_program(daemon):
    assert daemon.launch("[child a]\ncommand = no-such-program\n", "--check").wait() == 78
    assert "no-such-program" in daemon.text("stderr")


def test_a_bad_file_exits_78_and_starts_nothing(daemon):
    text = "[child a]\ncommand = touch @DIR@/ran\n[child b]\ncomand = true\n"
    assert daemon.launch(text).wait() == 78
    assert f"{daemon.file}:4: " in daemon.text("stderr") and not (daemon.dir / "ran").exists()


def test_a_missing_file_exits_78(daemon):
    assert daemon.launch().wait() == 78
    assert str(daemon.file) in daemon.text("stderr")


def test_a_root_that_gives_up_exits_70(daemon):
    daemon.launch("[supervisor]\nmax-restarts = 0\n[child a]\ncommand = false\n")
    assert daemon.wait() == 70


def test_an_essential_child_gives_its_exit_code(daemon):
    assert daemon.launch(SLEEPER + "[child b]\nshell = exit 7\nessential = yes\n").wait() == 7


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT])
def test_a_stop_signal_stops_in_reverse_order_and_waits_out_no_grace_period(daemon, number):
    child = """
[child {0}]
shell = trap 'echo {0} >>@DIR@/order; exit' TERM; echo >&3; while :; do sleep 0.05; done
ready = fd 3
shutdown = 1h
"""
    daemon.start("".join(map(child.format, "abc"))).reach("/")
    daemon.process.send_signal(number)
    assert daemon.wait() == 0
    assert daemon.text("order").split() == ["c", "b", "a"] and not daemon.socket.exists()


def test_only_a_second_int_kills(daemon):
    pid = int(daemon.start(DEAF).wait_text("up"))
    daemon.process.terminate()
    daemon.wait_text("heard")
    daemon.process.terminate()
    daemon.process.send_signal(signal.SIGINT)
    daemon.wait_text("stderr", "a second one kills")
    assert daemon.row("a")["state"] == "stopping" and alive(pid)
    daemon.process.send_signal(signal.SIGINT)
    assert daemon.wait() == 0 and not alive(pid)


def test_hup_reloads_and_a_broken_file_changes_nothing(daemon):
    pid = daemon.start(SLEEPER).reach("a")["pid"]
    daemon.configure(SLEEPER + "[child b]\ncommand = sleep 1000\n")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.event("child-started", "b")
    daemon.configure("[child a]\ncommand = 'sleep\n")
    daemon.process.send_signal(signal.SIGHUP)
    assert f"{daemon.file}:2: " in daemon.wait_text("stderr", "not reloaded")
    assert daemon.row("a")["pid"] == pid and "b" in daemon.rows()


def test_usr1_reopens_log_files(daemon):
    daemon.start("[child a]\nshell = while sleep 0.02; do echo hi; done\nstdout = @DIR@/a.log\n")
    daemon.wait_text("a.log")
    (daemon.dir / "a.log").rename(daemon.dir / "old.log")
    daemon.process.send_signal(signal.SIGUSR1)
    daemon.wait_text("a.log", "hi\n")


def test_signals_with_no_meaning_do_no_harm(daemon):
    pid = daemon.start(SLEEPER).reach("a")["pid"]
    for name in "USR2 PIPE ALRM XFSZ XCPU IO PWR WINCH TTIN TTOU RTMIN RTMAX".split():
        daemon.process.send_signal(getattr(signal, "SIG" + name))
    assert daemon.row("a")["pid"] == pid and daemon.stop() == 0


def test_blocked_and_ignored_signals_and_closed_stdio_reach_no_child(daemon):
    def spoil():
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGCHLD})
        for number in (signal.SIGPIPE, signal.SIGCHLD, signal.SIGHUP, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        os.close(0)
        os.close(1)

    text = SLEEPER + "[child b]\nshell = echo words; exit 3\nrestart = temporary\n"
    daemon.start(text, preexec_fn=spoil, env={**os.environ, "LIBEV_FLAGS": "8"})
    assert daemon.event("child-exited", "b")["code"] == 3
    pid = daemon.reach("a")["pid"]
    assert int(status_field(pid, "SigBlk"), 16) == int(status_field(pid, "SigIgn"), 16) == 0
    for fd in (0, 1):
        assert os.readlink(f"/proc/{daemon.process.pid}/fd/{fd}") == "/dev/null"
    assert daemon.stop() == 0


def test_an_idle_daemon_sleeps_with_no_timeout_in_sight(daemon):
    daemon.start(SLEEPER).reach("a")
    call = Path(f"/proc/{daemon.process.pid}/syscall")
    try:
        call.read_text()
    except OSError:
        pytest.skip("needs to read /proc/PID/syscall")

    def sleeps_for_a_day():
        # The call's number, then epoll_wait's arguments: the fourth is in milliseconds.
        words = call.read_text().split()
        return len(words) > 4 and int(words[4], 16) & 0xFFFFFFFF > 86_400_000

    until(sleeps_for_a_day, "a sleep with no timer")


def test_an_orphan_is_adopted_and_reaped(daemon):
    stray = start_stray(daemon, STUBBORN)
    until(lambda: int(status_field(stray, "PPid")) == daemon.process.pid, "the adoption")
    os.kill(stray, signal.SIGKILL)
    until(lambda: not Path(f"/proc/{stray}").exists(), "the zombie to go")


def test_a_stray_gets_term_even_when_suspended(daemon):
    stray = start_stray(daemon, POLITE)
    os.kill(stray, signal.SIGSTOP)
    assert daemon.stop() == 0
    assert daemon.text("bye") and not alive(stray) and "killing" not in daemon.text("stderr")


def test_a_process_below_a_stray_gets_term_too(daemon):
    (daemon.dir / "inner.sh").write_text(f"D={daemon.dir}\n{POLITE}\n")
    inner = start_stray(daemon, "trap : TERM; setsid sh $D/inner.sh")
    assert daemon.stop() == 0
    assert daemon.text("bye") and not alive(inner)


def test_a_stray_that_ignores_term_is_killed(daemon):
    stray = start_stray(daemon, STUBBORN)
    assert daemon.stop() == 0
    assert not alive(stray) and "killing stray" in daemon.text("stderr")


def test_the_sweep_leaves_a_neighbour_alone(daemon):
    with subprocess.Popen(["sleep", "1000"]) as neighbour:
        try:
            start_stray(daemon, POLITE)
            assert daemon.stop() == 0 and neighbour.poll() is None
        finally:
            neighbour.kill()


def test_the_sweep_leaves_a_child_from_before_the_daemon_alone(daemon):
    wrapper = ["sh", "-c", f'sleep 1000 & echo $! >{daemon.dir}/older; exec "$@"', "sh"]
    stray = start_stray(daemon, POLITE, wrapper=wrapper)
    older = int(daemon.text("older"))
    assert daemon.stop() == 0 and alive(older)
    os.kill(older, signal.SIGKILL)
    assert not alive(stray)


def test_the_sweep_does_not_kill_a_child_with_kill_no(daemon):
    pid = int(daemon.start(DEAF + "kill = no\nshutdown = 100ms\n").wait_text("up"))
    daemon.stop()
    assert alive(pid)
    os.kill(pid, signal.SIGKILL)
    wait_gone(pid)


@needs_root
def test_a_stray_is_found_without_proc(daemon):
    if b"__asan_init" in Path(SUPERVISED).read_bytes():
        pytest.skip("the sanitizers need /proc")
    unshare = [program("unshare"), "--mount"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    hide = [*unshare, "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"]
    stray = start_stray(daemon, POLITE, wrapper=hide)
    assert daemon.stop() == 0 and daemon.text("bye") and not alive(stray)


class Manager:
    """The receiving end of sd_notify."""

    def __init__(self, address):
        self.env = {**os.environ, "NOTIFY_SOCKET": address}
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(address.replace("@", "\0"))
        self.socket.settimeout(PATIENCE)

    def through(self, key):
        """Every message up to and including the next with this key."""
        seen = []
        while not seen or key not in seen[-1]:
            lines = self.socket.recv(4096).decode().splitlines()
            seen.append(dict(line.split("=", 1) for line in lines))
        return seen


@pytest.fixture
def manager(scratch, request):
    manager = Manager(getattr(request, "param", "") + str(scratch / "manager"))
    with manager.socket:
        yield manager


@pytest.mark.parametrize("manager", ["", "@"], indirect=True, ids=["path", "abstract"])
def test_systemd_hears_ready_while_a_child_is_still_starting(daemon, manager):
    daemon.launch(SLEEPER + "ready = notify\n", env=manager.env)
    manager.through("READY")
    assert daemon.ctl("status").returncode == 0


def test_systemd_hears_ready_again_after_a_failed_reload(daemon, manager):
    daemon.start(SLEEPER, env=manager.env)
    manager.through("READY")
    daemon.configure("nonsense")
    before = time.monotonic()
    daemon.process.send_signal(signal.SIGHUP)
    stamp = int(manager.through("RELOADING")[-1]["MONOTONIC_USEC"]) / 1e6
    assert before <= stamp <= time.monotonic()
    manager.through("READY")


def test_systemd_is_asked_for_more_time_while_the_tree_stops(daemon, manager):
    pid = int(daemon.start(DEAF, env=manager.env).wait_text("up"))
    daemon.process.terminate()
    assert "EXTEND_TIMEOUT_USEC" in manager.through("STOPPING")[-1]
    manager.through("EXTEND_TIMEOUT_USEC")
    os.kill(pid, signal.SIGKILL)
    assert daemon.wait() == 0


def test_the_watchdog_is_fed_and_hidden_from_children(daemon, manager):
    daemon.start(SLEEPER, env={**manager.env, "WATCHDOG_USEC": "20000"})
    for _ in range(20):
        manager.through("WATCHDOG")
    environment = Path(f"/proc/{daemon.reach('a')['pid']}/environ").read_bytes()
    assert b"WATCHDOG_USEC" not in environment and b"NOTIFY_SOCKET" not in environment


def test_a_watchdog_for_another_process_is_not_fed(daemon, manager):
    env = {**manager.env, "WATCHDOG_USEC": "2000", "WATCHDOG_PID": str(os.getpid())}
    pid = int(daemon.start(DEAF, env=env).wait_text("up"))
    daemon.process.terminate()
    seen = manager.through("STOPPING") + manager.through("EXTEND_TIMEOUT_USEC")
    os.kill(pid, signal.SIGKILL)
    assert not any("WATCHDOG" in message for message in seen)
