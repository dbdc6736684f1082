"""Stopping a child, its leftovers, and programs that put themselves in the background."""
import os
import signal

import pytest
from harness import alive, until, wait_gone
from processes import asleep, on_each_kernel, on_each_spawn_path, pid_in, script, status_of

RUN = "[child a]\ncommand = @DIR@/run\n"
IDLE = "while :; do sleep 0.02; done"
WRAPPER = "sleep 600 & echo $! >>workers; wait"


@on_each_kernel
def test_nothing_of_a_wrapper_is_left_when_stop_returns(daemon, kernel):
    script(daemon, "run", WRAPPER)
    daemon.start(RUN, wrapper=kernel)
    worker = pid_in(daemon, "workers")
    daemon.call("stop", name="a")
    assert not alive(worker)


@on_each_kernel
def test_no_replacement_starts_before_the_leftovers_are_gone(daemon, kernel):
    script(daemon, "worker", "trap 'echo >told; until [ -e go ]; do sleep 0.02; done; exit' TERM\n"
           f"echo $$ >>workers; {IDLE}")
    script(daemon, "run", "./worker & wait")
    daemon.start(RUN + "backoff = none\n", wrapper=kernel)
    worker = pid_in(daemon, "workers")
    daemon.kill("a")
    daemon.wait_text("told")
    assert daemon.row("a")["state"] == "stopping" and daemon.text("workers").count("\n") == 1
    (daemon.dir / "go").touch()
    assert daemon.event("child-exited", "a")["signal"] in ("KILL", 9)
    daemon.event("child-restarted", "a")
    assert not alive(worker)


def test_leftovers_that_ignore_the_signal_are_killed_at_shutdown(daemon):
    script(daemon, "worker", "trap '' TERM; echo $$ >workers; exec sleep 600")
    script(daemon, "run", "./worker & wait")
    daemon.start(RUN + "shutdown = 100ms\n")
    worker = pid_in(daemon, "workers")
    daemon.call("stop", name="a")
    assert not alive(worker)


def test_a_leftover_is_seen_to_go_though_another_process_reaps_it(daemon):
    # The worker's parent leaves the process group, so the daemon gets no SIGCHLD for the worker.
    script(daemon, "worker", f"trap 'sleep 0.05; exit' TERM; echo $$ >workers; {IDLE}")
    script(daemon, "parent", f"./worker & exec setsid sh -c 'echo $$ >parent.pid; wait; {IDLE}'")
    script(daemon, "run", "./parent & wait")
    daemon.start(RUN)
    worker, parent = pid_in(daemon, "workers"), pid_in(daemon, "parent.pid")
    daemon.call("stop", name="a")
    assert not alive(worker) and alive(parent)


def test_a_descendant_that_calls_setsid_is_gone_when_the_daemon_exits(daemon):
    script(daemon, "run", "setsid sh -c 'echo $$ >workers; exec sleep 600' & wait")
    daemon.start(RUN)
    worker = pid_in(daemon, "workers")
    assert daemon.stop() == 0 and not alive(worker)


def test_the_handler_of_a_frozen_child_runs(daemon):
    script(daemon, "run", f"trap 'echo >handled; exit' TERM; echo >up; {IDLE}")
    daemon.start(RUN + "shutdown = never\n")
    daemon.wait_text("up")
    pid = daemon.kill("a", signal.SIGSTOP)
    until(lambda: status_of(pid)["State"][0] == "T", "it to freeze")
    daemon.call("stop", name="a")
    assert daemon.text("handled")


@pytest.mark.parametrize("scope, order", [("main", "main\nworker\n"), ("all", "worker\nmain\n")])
def test_stop_scope_decides_who_hears_the_stop_signal_first(daemon, scope, order):
    script(daemon, "worker", f"trap 'echo worker >>order; exit' USR1; echo >up; {IDLE}")
    pause = "wait" if scope == "all" else "sleep 0.1"
    script(daemon, "run", f"trap '{pause}; echo main >>order; exit' USR1; ./worker & wait")
    daemon.start(RUN + f"stop-signal = USR1\nstop-scope = {scope}\n")
    daemon.wait_text("up")
    daemon.call("stop", name="a")
    assert daemon.text("order") == order


@on_each_spawn_path
@pytest.mark.parametrize("keys", ["", "stop-scope = all", "stop-signal = QUIT\nrlimit = core 0"])
def test_a_stop_that_follows_the_spawn_at_once_ends_the_child(daemon, kernel, keys):
    daemon.start(f"[child a]\ncommand = sleep 600\nshutdown = never\n{keys}\n", wrapper=kernel)
    for _ in range(50):
        daemon.rpc.send("start", name="a")
        daemon.call("stop", name="a")
    assert daemon.row("a")["state"] == "stopped"


@pytest.mark.parametrize("keys, file", [("", "stdout"), ("stderr = @DIR@/errors\n", "errors")])
def test_what_a_stop_command_says_goes_with_the_childs_stderr(daemon, keys, file):
    daemon.start("[child a]\ncommand = sleep 600\nstop-command = sh -c 'echo no way >&2; exit 1'\n"
                 + keys).reach("a")
    daemon.call("stop", name="a")
    daemon.wait_text(file, "no way\n")
    assert "no way" in daemon.ctl("logs", "a").stdout


def test_stop_command_replaces_the_signal_and_sees_what_the_child_saw(daemon):
    (daemon.dir / "env").write_text("WORD=first\n")
    script(daemon, "run", "trap 'echo >signalled' TERM; echo >up\n"
           "until [ -s quit ]; do sleep 0.02; done")
    daemon.start(RUN + "directory = @DIR@\nenv-file = env\nstop-command = sh -c "
                 "'echo $WORD $SUPERVISED_NAME >quit; sleep 0.2; echo >finished'\n")
    daemon.wait_text("up")
    (daemon.dir / "env").unlink()
    daemon.call("stop", name="a")
    assert daemon.text("quit") == "first a\n" and not daemon.text("signalled")
    assert daemon.text("finished")


@pytest.mark.parametrize("command, cause", [
    ("false", "exited with code 1"), ("/no/such", "cannot execute /no/such"), ("$UNSET", "UNSET")])
def test_a_stop_command_that_fails_is_followed_by_the_signal(daemon, command, cause):
    daemon.start(f"[child a]\ncommand = sleep 600\nshutdown = never\nstop-command = {command}\n")
    daemon.reach("a")
    daemon.call("stop", name="a")
    daemon.wait_text("stderr", cause)


def test_a_stop_command_that_hangs_is_killed_at_shutdown(daemon):
    script(daemon, "halt", "echo $$ >halt.pid; exec sleep 600")
    daemon.start("[child a]\ncommand = sleep 600\nshutdown = never\nstop-command = @DIR@/halt\n")
    main = asleep(daemon, "a")
    daemon.process.terminate()
    halt = pid_in(daemon, "halt.pid")
    for _ in range(2):
        until(lambda: daemon.process.send_signal(signal.SIGINT) or not alive(main), "the kill")
    daemon.wait()
    assert not alive(halt)


@pytest.mark.parametrize("how", ["", "setsid", "setsid env -i"])
def test_a_program_that_puts_itself_in_the_background_is_told_so(daemon, how):
    script(daemon, "run", f"mkfifo up; {how} /bin/sh -c 'echo $$ >up; exec sleep 600' &\n"
           "read pid <up; echo $pid >workers")
    daemon.start(RUN + "restart = temporary\n")
    assert "background" in daemon.event("child-exited", "a")["detail"]
    assert "background" in daemon.row("a")["detail"]
    daemon.wait_text("stderr", "background")


def test_later_runs_that_fail_beside_a_runaway_name_it_while_it_lives(daemon):
    script(daemon, "run", "mkfifo up || exit 1; setsid sh -c 'echo $$ >up; exec sleep 600' &\n"
           "read pid <up; echo $pid >runaway")
    daemon.start(RUN + "backoff-cap = 100ms\n").event("child-exited", "a")
    runaway = pid_in(daemon, "runaway")
    assert f"still there as pid {runaway}" in daemon.event("child-exited", "a")["detail"]
    os.kill(runaway, signal.SIGKILL)
    until(lambda: "background" not in daemon.event("child-exited", "a").get("detail", ""), "a run")


@pytest.mark.parametrize("keys", ["shell = true\nrestart = temporary",
                                  "shell = sleep 600 & exit 3\nrestart = temporary",
                                  "shell = sleep 600 & true\nready = exit"])
def test_other_exits_are_not_called_backgrounding(daemon, keys):
    daemon.start(f"[child a]\n{keys}\n")
    assert "background" not in daemon.event("child-exited", "a").get("detail", "")


def test_a_child_is_not_blamed_for_the_runaway_of_another(daemon):
    script(daemon, "run", "until [ -s runaway ]; do sleep 0.02; done")
    script(daemon, "other", "(setsid sh -c 'sleep 0.1; echo $$ >runaway; read x <>hold' &)\n"
           "exec sleep 600")
    os.mkfifo(daemon.dir / "hold")
    daemon.start(RUN + "restart = temporary\n[child b]\ncommand = @DIR@/other\n")
    assert "background" not in daemon.event("child-exited", "a").get("detail", "")
    runaway = pid_in(daemon, "runaway")
    daemon.stop()
    wait_gone(runaway)


def test_with_kill_no_a_leftover_outlives_the_daemon(daemon):
    script(daemon, "run", "sh -c 'trap \"\" TERM; echo $$ >worker; exec sleep 600' & wait")
    daemon.start(RUN + "shutdown = 50ms\nkill = no\n")
    worker = pid_in(daemon, "worker")
    assert daemon.stop() == 0 and alive(worker)
    os.kill(worker, signal.SIGKILL)
