"""The daemon is killed with SIGKILL, and another starts on its socket."""
import os
import shutil
import signal
import subprocess

import pytest
from harness import alive, descendants, needs_root, wait_gone
from processes import asleep, environment_of, on_each_spawn_path, pid_in, script

RUN = "[child a]\ncommand = @DIR@/run\n"
IDLE = "while :; do sleep 0.02; done"


@pytest.fixture
def kill_daemon():
    """Kills a daemon, and after the test whatever it left that is still there."""
    handles = []

    def kill(daemon):
        for pid in descendants(daemon.process.pid):
            try:
                handles.append(os.pidfd_open(pid))
            except ProcessLookupError:
                pass
        daemon.process.kill()
        daemon.wait()

    yield kill
    for handle in handles:
        try:
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        except ProcessLookupError:
            pass
        os.close(handle)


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
    script(daemon, "worker", "trap 'sleep 0.2 && echo saved >>log; exit' USR1\n"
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
    script(daemon, "worker", f"trap 'echo worker >>log; exit' TERM; echo >up; {IDLE}")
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
    os.kill(first, signal.SIGKILL)
    daemon.reach("a")
    assert daemon.stop() == 0 and not list(daemon.dir.glob("*.mark"))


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
