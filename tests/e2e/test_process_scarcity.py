"""No descriptors, no pids, and an exec that hangs."""
import resource
import shutil
import subprocess

import pytest
from harness import alive, program, until
from processes import hanging_exec, on_each_spawn_path, status_of, unprivileged

SLEEPER = "[child a]\ncommand = sleep 600\n"


def descriptor_limit(soft, hard):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < hard:
        pytest.skip(f"needs a limit of {hard} descriptors")
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def children(daemon):
    return [row for row in daemon.rows().values() if row["kind"] == "child"]


def test_more_than_1024_descriptors_are_used_with_one_for_each_child(daemon):
    daemon.start(SLEEPER + "instances = 1100\n", preexec_fn=descriptor_limit(1024, 1200))
    daemon.reach("a")
    assert len({row["pid"] for row in children(daemon)}) == 1100


def test_pidfds_are_given_up_before_a_start_fails(daemon):
    daemon.start(SLEEPER + "instances = 2\n", preexec_fn=descriptor_limit(200, 200))
    daemon.call("scale", name="a", instances=140)
    assert [row["attempts"] for row in children(daemon)] == [0] * 140
    daemon.call("stop", name="a")


@on_each_spawn_path
def test_without_descriptors_starts_fail_and_the_socket_answers(daemon, kernel):
    daemon.start(SLEEPER + "instances = 100\nrestart = temporary\n", wrapper=kernel,
                 preexec_fn=descriptor_limit(100, 100))
    until(lambda: all(row["state"] == "running" or "last_exit" in row for row in children(daemon)),
          "every start")
    rows = children(daemon)
    failed = [row for row in rows if row["state"] != "running"]
    assert 0 < len(failed) < 70
    assert all("Too many open files" in row["detail"] for row in failed)
    for _ in range(5):
        assert daemon.connect().call("status")["nodes"]
    for row in rows[:10]:
        daemon.call("stop", name=row["name"])
    daemon.call("start", name=failed[0]["name"])


def test_without_pids_a_start_fails_with_the_cause_and_later_works(daemon):
    options = unprivileged(daemon)
    as_owner = {key: options[key] for key in ("user", "group") if key in options}
    daemon.start(SLEEPER + "[child b]\ncommand = sleep 600\n", **options)
    kept = daemon.reach("b")["pid"]

    def limit_processes(soft):
        subprocess.run([program("prlimit"), f"--pid={daemon.process.pid}", f"--nproc={soft}:"],
                       check=True, **as_owner)

    limit_processes(1)
    daemon.kill("a")
    daemon.event("child-exited", "a")
    assert "a limit on processes" in daemon.event("child-exited", "a")["detail"]
    limit_processes(resource.getrlimit(resource.RLIMIT_NPROC)[0])
    daemon.reach("a")
    assert daemon.row("b")["pid"] == kept


@on_each_spawn_path
@pytest.mark.parametrize("keys", ["", "oom-score-adjust = 999", "stop-signal = QUIT",
                                  "stop-command = true"])
def test_a_hung_exec_holds_up_nothing_and_can_be_stopped(daemon, kernel, keys):
    with hanging_exec(shutil.copy(program("sleep"), daemon.dir / "sleep")):
        daemon.start(f"[child hung]\ncommand = @DIR@/sleep 600\ninstances = 7\n{keys}\n"
                     "shutdown = never\n" + SLEEPER, wrapper=kernel)
        daemon.reach("a")
        daemon.call("restart", name="a")
        assert {daemon.row(f"hung/{i}")["state"] for i in range(7)} == {"starting"}
        for name in ("hung/0", "hung/6"):
            pid = daemon.row(name)["pid"]
            daemon.call("stop", name=name)
            assert not alive(pid)
    for i in range(1, 6):
        daemon.reach(f"hung/{i}")


def test_a_hung_exec_does_not_keep_the_daemon_from_exiting(daemon):
    with hanging_exec(shutil.copy(program("sleep"), daemon.dir / "sleep")):
        daemon.start("[child a]\ncommand = @DIR@/sleep 600\nstop-signal = WINCH\nshutdown = 50ms\n")
        pid = daemon.event("child-started", "a")["pid"]
        assert daemon.stop() == 0 and not alive(pid)


def test_the_daemon_goes_to_sleep_for_good_after_spawns_and_exits(daemon):
    daemon.start(SLEEPER + "[child b]\nshell = sleep 600 & wait\n")
    for name in "ab":
        daemon.call("restart", name=name)

    def sleeps_through_a_pause():
        before = status_of(daemon.process.pid)
        with pytest.raises(subprocess.TimeoutExpired):
            daemon.process.wait(0.6)
        after = status_of(daemon.process.pid)
        return all(before[key] == after[key] for key in before if key.endswith("ctxt_switches"))

    until(sleeps_through_a_pause, "the daemon to rest")
