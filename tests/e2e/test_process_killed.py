"""The daemon is killed with SIGKILL, and another starts on its socket."""
import contextlib
import os
import shutil
import signal
import socket
import subprocess

import pytest
from harness import (PATIENCE, alive, descendants, fixture_program, free_port, killed_afterwards,
                     needs_root, wait_gone)
from processes import asleep, environment_of, on_each_spawn_path, pid_in, script

RUN = "[child a]\ncommand = @DIR@/run\n"
IDLE = "while :; do sleep 0.02; done"


@pytest.fixture
def kill_daemon():
    """Kills a daemon, and after the test whatever it left that is still there."""
    with contextlib.ExitStack() as cleanup:
        def kill(daemon):
            cleanup.enter_context(killed_afterwards(descendants(daemon.process.pid)))
            daemon.process.kill()
            daemon.wait()

        yield kill


@on_each_spawn_path
@pytest.mark.parametrize("keys", ["", pytest.param("user = nobody", marks=needs_root)])
def test_children_get_their_stop_signal(daemon, kill_daemon, kernel, keys):
    daemon.dir.chmod(0o1777)
    script(daemon, "run", f"trap 'echo >told; exit' USR1; echo >up; {IDLE}")
    daemon.start(RUN + f"stop-signal = USR1\n{keys}\n", wrapper=kernel)
    daemon.wait_text("up")
    kill_daemon(daemon)
    daemon.wait_text("told")


@on_each_spawn_path
@pytest.mark.parametrize("how", ["", "setsid env -i"])
def test_the_next_daemon_clears_workers_before_a_second_copy(daemon, kill_daemon, kernel, how):
    # The shell reports the death of its `sleep`, and nobody reads the pipe any more.
    script(daemon, "worker", "exec 2>/dev/null; trap 'sleep 0.2 && echo saved >>log; exit' USR1\n"
           f"echo started >>log; {IDLE}")
    script(daemon, "run", f"{how} ./worker & wait")
    daemon.start(RUN + "stop-signal = USR1\n", wrapper=kernel)
    daemon.wait_text("log")
    main = daemon.row("a")["pid"]
    kill_daemon(daemon)
    wait_gone(main)
    daemon.start(wrapper=kernel)
    assert daemon.wait_text("log", "saved\nstarted\n") == "started\nsaved\nstarted\n"
    assert "left by the last daemon" in daemon.text("stderr")


def test_a_main_process_is_left_to_stop_its_own_workers(daemon, kill_daemon):
    script(daemon, "worker",
           f"exec 2>/dev/null; trap 'echo worker >>log; exit' TERM; echo >up; {IDLE}")
    script(daemon, "run", "trap 'trap \"\" TERM; until [ -e go ]; do sleep 0.02; done\n"
           "echo main >>log; exit' TERM; ./worker & wait")
    daemon.start(RUN)
    daemon.wait_text("up")
    kill_daemon(daemon)
    daemon.start()
    daemon.wait_text("stderr", "left by the last daemon")
    assert "pid" not in daemon.row("a")
    (daemon.dir / "go").touch()
    daemon.reach("a")
    assert daemon.text("log") == "main\nworker\n"


def test_what_ignores_the_signal_is_killed_after_its_shutdown(daemon, kill_daemon):
    script(daemon, "run", "trap '' TERM; exec sleep 600")
    daemon.start(RUN + "shutdown = 100ms\n")
    first = asleep(daemon, "a")
    kill_daemon(daemon)
    daemon.start()
    daemon.reach("a")
    assert not alive(first)


def test_a_daemon_that_exits_while_clearing_leaves_the_task_to_the_next(daemon, kill_daemon):
    script(daemon, "run", "trap '' TERM; exec sleep 600")
    daemon.start(RUN + "shutdown = 1ms\nkill = no\n")
    first = asleep(daemon, "a")
    kill_daemon(daemon)
    assert daemon.start().stop() == 0
    daemon.start("[child a]\ncommand = sleep 600\n")
    assert alive(first) and "pid" not in daemon.row("a")
    assert "killed daemon" in daemon.row("a")["detail"]
    os.kill(first, signal.SIGKILL)
    daemon.reach("a")
    assert daemon.stop() == 0 and not list(daemon.dir.glob("*.mark"))


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_a_socket_that_a_leftover_holds_is_bound_once_that_is_gone(daemon, kill_daemon, kind):
    port = free_port()
    listen = f"listen = tcp 127.0.0.1:{port}\n" if kind == "tcp" else "listen = unix web.sock\n"
    script(daemon, "run", "trap '' TERM; exec sleep 600")
    first = asleep(daemon.start(RUN + listen), "a")
    kill_daemon(daemon)
    daemon.start(f"[child a]\ncommand = {fixture_program('greeter')}\nautostart = no\n" + listen
                 + "[child b]\ncommand = sleep 600\n")
    daemon.rpc.send("reload")
    assert "pid" not in daemon.row("b")
    os.kill(first, signal.SIGKILL)
    daemon.reach("b")
    with socket.socket(socket.AF_INET if kind == "tcp" else socket.AF_UNIX) as client:
        client.settimeout(PATIENCE)
        client.connect(("127.0.0.1", port) if kind == "tcp" else str(daemon.dir / "web.sock"))
        daemon.call("start", name="a")
        assert int(client.recv(64).split()[0]) == daemon.row("a")["pid"]


@pytest.mark.parametrize("leftover", [False, True])
def test_a_port_that_a_stranger_holds_is_still_named(daemon, kill_daemon, leftover):
    script(daemon, "run", "trap '' TERM; exec sleep 600")
    first = asleep(daemon.start(RUN), "a")
    kill_daemon(daemon)
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        address = f"tcp 127.0.0.1:{stranger.getsockname()[1]}"
        daemon.configure(f"[child a]\ncommand = sleep 600\nlisten = {address}\n")
        if leftover:
            daemon.start()
        os.kill(first, signal.SIGKILL)
        wait_gone(first)
        if not leftover:
            assert daemon.launch().wait() == 1
        daemon.wait_text("stderr", f"{address}: Address already in use")
    if leftover:
        daemon.reach("a")


def test_strangers_are_not_signalled(new_daemon, kill_daemon):
    daemon, neighbour, copy = new_daemon(), new_daemon(), new_daemon()
    script(daemon, "run", "sleep 600 & echo $! >worker; exec sleep 600")
    other = asleep(neighbour.start("[child a]\ncommand = sleep 600\n"), "a")
    main, worker = asleep(daemon.start(RUN), "a"), pid_in(daemon, "worker")

    shutil.copy2(f"{daemon.socket}.mark", f"{copy.socket}.mark")
    copy.start("[child a]\ncommand = sleep 600\n").reach("a")
    assert alive(main) and alive(worker)

    lookalike = subprocess.Popen(["sleep", "600"], env=environment_of(main), start_new_session=True)
    try:
        kill_daemon(daemon)
        daemon.start().reach("a")
        assert not alive(worker) and alive(other) and lookalike.poll() is None
    finally:
        lookalike.kill()
        lookalike.wait()
