"""A child's world, failed starts, and each way of spawning and reaping."""
import os
import pwd
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from harness import alive, needs_root, program, until
from processes import (KERNELS, UNUSED_ID, asleep, descriptors_of, environment_of, limit_of,
                       on_each_kernel, on_each_spawn_path, pid_in, script, status_of, unprivileged)

SLEEPER = "[child a]\ncommand = sleep 600\n"


def spoil_world():
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGUSR2})
    for number in (signal.SIGPIPE, signal.SIGCHLD, signal.SIGHUP, signal.SIGRTMAX):
        signal.signal(number, signal.SIG_IGN)
    os.dup2(2, 5)
    os.dup2(2, 300)
    os.close(0)
    resource.setrlimit(resource.RLIMIT_NOFILE, (400, 900))


@on_each_kernel
def test_a_child_inherits_nothing_of_how_the_daemon_was_launched(daemon, kernel):
    daemon.start(SLEEPER, wrapper=kernel, preexec_fn=spoil_world, close_fds=False)
    pid = asleep(daemon, "a")
    status, descriptors = status_of(pid), descriptors_of(pid)
    assert [int(status[key], 16) for key in ("SigBlk", "SigIgn", "SigCgt")] == [0, 0, 0]
    assert os.getsid(pid) == os.getpgid(pid) == pid
    assert sorted(descriptors) == [0, 1, 2] and descriptors[0] == "/dev/null"
    assert limit_of(pid, "Max open files") == ["400", "900"]
    assert limit_of(daemon.process.pid, "Max open files") == ["900", "900"]
    assert daemon.stop() == 0


def test_a_child_is_told_who_it_is(daemon):
    inherited = {**os.environ, "KEPT": "yes", "NOTIFY_SOCKET": "@none", "LISTEN_FDS": "9"}
    daemon.start(SLEEPER + "instances = 2\n", env=inherited)
    seen = environment_of(asleep(daemon, "a/1"))
    assert {key: value for key, value in seen.items() if key.startswith("SUPERVISED_")
            and key != "SUPERVISED_BUILD"} == {
        "SUPERVISED_NAME": "a/1", "SUPERVISED_INSTANCE": "1",
        "SUPERVISED_EPOCH": str(daemon.row("a/1")["epoch"]),
        "SUPERVISED_SOCKET": str(daemon.socket)}
    assert seen["KEPT"] == "yes" and not {"NOTIFY_SOCKET", "LISTEN_FDS"} & seen.keys()


@on_each_spawn_path
@pytest.mark.parametrize("sockets", [2, 12])
def test_passed_descriptors_land_on_their_numbers(daemon, kernel, sockets):
    listen = "".join(f"listen = unix @DIR@/s{i}\n" for i in range(sockets))
    daemon.start(f"[child a]\ncommand = {program('bash')} -c 'echo >&40; exec sleep 600'\n{listen}"
                 "ready = fd 40\nstdout = inherit\nstderr = null\n", wrapper=kernel)
    pid = asleep(daemon, "a")
    descriptors, seen = descriptors_of(pid), environment_of(pid)
    assert sorted(descriptors) == [*range(3 + sockets), 40]
    assert [descriptors[1], descriptors[2]] == [str(daemon.dir / "stdout"), "/dev/null"]
    assert (seen["LISTEN_PID"], seen["LISTEN_FDS"]) == (str(pid), str(sockets))
    rows = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
    paths = {f"socket:[{row[6]}]": row[-1] for row in rows}
    assert [Path(paths[descriptors[3 + i]]).name for i in range(sockets)] == [
        f"s{i}" for i in range(sockets)]


@on_each_spawn_path
def test_directory_umask_nice_oom_score_and_limits_reach_the_child_alone(daemon, kernel):
    daemon.start("[supervisor]\nrlimit = nofile 50\n" + SLEEPER + "directory = @DIR@\n"
                 "umask = 027\nnice = 19\noom-score-adjust = 999\nrlimit = nofile 77\n",
                 wrapper=kernel)

    def world(pid):
        return [os.readlink(f"/proc/{pid}/cwd"), status_of(pid)["Umask"],
                Path(f"/proc/{pid}/oom_score_adj").read_text(),
                os.getpriority(os.PRIO_PROCESS, pid)]

    pid = asleep(daemon, "a")
    assert world(pid) == [str(daemon.dir), "0027", "999\n", 19]
    assert limit_of(pid, "Max open files")[0] == "77"
    assert world(daemon.process.pid) == world(os.getpid())


@needs_root
@on_each_spawn_path
def test_another_user_keeps_nothing_of_root(daemon, kernel):
    user = pwd.getpwnam("nobody")
    daemon.start(SLEEPER + "user = nobody\n"
                 f"[child b]\ncommand = sleep 600\nuser = {UNUSED_ID}\ngroup = {UNUSED_ID}\n",
                 wrapper=kernel, extra_groups=[0, 7])
    for name, uid, gid, groups in [
            ("a", user.pw_uid, user.pw_gid, os.getgrouplist("nobody", user.pw_gid)),
            ("b", UNUSED_ID, UNUSED_ID, [UNUSED_ID])]:
        status = status_of(asleep(daemon, name))
        assert status["Uid"].split() == [str(uid)] * 4 and status["Gid"].split() == [str(gid)] * 4
        assert {gid, *map(int, status["Groups"].split())} == set(groups)
        assert int(status["CapPrm"], 16) == int(status["CapAmb"], 16) == 0
    assert status_of(daemon.process.pid)["Uid"].split() == ["0"] * 4


@pytest.mark.parametrize("keys, step", [
    ("user = 0\ngroup = 0", "change to user"),
    ("nice = -20", "set nice -20"),
    ("oom-score-adjust = -1000", "set oom-score-adjust -1000"),
    ("rlimit = nofile 1000000000", "set rlimit nofile"),
])
def test_a_program_does_not_run_without_what_its_keys_ask_for(daemon, keys, step):
    daemon.start(f"[child a]\ncommand = touch @DIR@/ran\nrestart = temporary\n{keys}\n",
                 **unprivileged(daemon))
    ended = daemon.event("child-exited", "a")
    assert ended["reason"] == "failed" and f"cannot {step}" in ended["detail"]
    assert not (daemon.dir / "ran").exists()


def test_an_unprivileged_daemon_may_name_its_own_user(daemon):
    options = unprivileged(daemon)
    uid, gid = options.get("user", os.geteuid()), options.get("group", os.getegid())
    daemon.start(SLEEPER + f"user = {uid}\ngroup = {gid}\n", **options)
    assert status_of(asleep(daemon, "a"))["Uid"].split()[0] == str(uid)


@on_each_spawn_path
def test_a_failed_start_gives_step_path_and_cause(daemon, kernel):
    (daemon.dir / "plain").write_text("#!/bin/sh\n")
    for name, text in [("crlf", "#!/bin/sh\r\n"), ("bare", "true\n")]:
        (daemon.dir / name).write_text(text)
        (daemon.dir / name).chmod(0o755)
    cases = {
        "command = @DIR@/none": (127, "cannot execute @DIR@/none: No such file"),
        "command = no-such-program": (127, "no-such-program (looked for in PATH)"),
        "command = @DIR@/plain": (126, "cannot execute @DIR@/plain: Permission denied"),
        "command = plain\nenv = PATH=/none:@DIR@:/bin": (126, "@DIR@/plain: Permission denied"),
        "command = @DIR@/crlf": (127, "the file exists, but not the interpreter"),
        "command = @DIR@/bare": (126, "needs a #! line"),
        "command = true\ndirectory = @DIR@/none": (126, "enter the directory @DIR@/none: No such"),
    }
    daemon.start("".join(f"[child c{i}]\n{keys}\nrestart = temporary\nsuccess-codes = 126 127\n"
                         for i, keys in enumerate(cases)), wrapper=kernel)
    for i, (code, cause) in enumerate(cases.values()):
        row = until(lambda: "last_exit" in (row := daemon.row(f"c{i}")) and row, "the exit")
        assert row["last_exit"] == {"reason": "failed", "code": code}
        assert cause.replace("@DIR@", str(daemon.dir)) in row["detail"]
    assert daemon.rpc.refusal("start", name="c0").name == "start-failed"


def test_a_failed_start_shows_no_variables_value(daemon):
    daemon.start("[child a]\nenv = SECRET=hunter2\ncommand = /$SECRET/run x\nrestart = temporary\n")
    assert "execute /$SECRET/run: No such file" in daemon.reach("a", "stopped")["detail"]
    assert "hunter2" not in daemon.ctl("events", "--no-follow").stdout


@on_each_spawn_path
def test_a_program_that_exits_at_once_has_still_started(daemon, kernel):
    daemon.start("[child a]\nshell = exit 127\nrestart = temporary\nautostart = no\n"
                 "success-codes = 127\n", wrapper=kernel)
    for _ in range(20):
        daemon.call("start", name="a")
        assert daemon.event("child-exited", "a")["reason"] == "done"


@on_each_kernel
def test_every_child_of_a_crowd_that_dies_at_once_comes_back(daemon, kernel):
    daemon.start("[supervisor]\nbackoff = none\n" + SLEEPER + "instances = 150\n", wrapper=kernel)
    daemon.reach("a")
    first = {row["pid"] for row in daemon.rows().values() if "pid" in row}
    open_before = len(descriptors_of(daemon.process.pid))
    daemon.process.send_signal(signal.SIGSTOP)  # so that their SIGCHLDs merge
    for pid in first:
        os.kill(pid, signal.SIGKILL)
    until(lambda: not any(map(alive, first)), "their deaths")
    daemon.process.send_signal(signal.SIGCONT)

    def replaced():
        rows = [row for row in daemon.rows().values() if row["kind"] == "child"]
        return all(row["state"] == "running" and row["pid"] not in first for row in rows)

    until(replaced, "all to be replaced")
    assert len(first) == 150 and not any(Path(f"/proc/{pid}").exists() for pid in first)
    until(lambda: len(descriptors_of(daemon.process.pid)) <= open_before, "descriptors to close")


@pytest.mark.parametrize("kernel, count", [("modern", 2), ("no-pidfd", 0)])
def test_children_have_pidfds_where_the_kernel_has(daemon, kernel, count):
    daemon.start(SLEEPER + "instances = 2\n", wrapper=KERNELS[kernel])
    daemon.reach("a")
    assert sum("pidfd" in link for link in descriptors_of(daemon.process.pid).values()) == count


@pytest.mark.parametrize("kernel, keys, flags", [
    ("modern", "", {"CLONE_VM", "CLONE_FILES"}),
    ("modern", "oom-score-adjust = 999", {"CLONE_FILES"}),
    ("old-sandbox", "", set()),
])
def test_a_spawn_copies_no_more_than_it_must(daemon, kernel, keys, flags):
    strace, trace = program("strace"), daemon.dir / "trace"
    if subprocess.run([strace, "-o", trace, "true"]).returncode != 0:
        pytest.skip("needs ptrace")
    daemon.launch(f"[child a]\ncommand = true\nessential = yes\n{keys}\n",
                  wrapper=(strace, "-o", trace, "-e", "trace=clone,clone3", *KERNELS[kernel]),
                  env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    assert daemon.wait() == 0
    [call] = [line for line in trace.read_text().splitlines()
              if line.startswith("clone") and "CLONE_THREAD" not in line]
    assert {flag for flag in ("CLONE_VM", "CLONE_FILES", "CLONE_VFORK") if flag in call} == flags


@on_each_kernel
def test_orphans_are_adopted_and_reaped(daemon, kernel):
    script(daemon, "run", "(sleep 600 & echo $! >orphan); echo >left; exec sleep 600")
    daemon.start("[child a]\ncommand = @DIR@/run\n", wrapper=kernel)
    main, orphan = asleep(daemon, "a"), pid_in(daemon, "orphan")
    assert status_of(orphan)["PPid"] == str(daemon.process.pid)
    os.kill(orphan, signal.SIGKILL)
    until(lambda: not Path(f"/proc/{orphan}").exists(), "the orphan to be reaped")
    assert daemon.row("a")["pid"] == main


def test_usage_counts_the_workers_of_a_wrapper(daemon):
    script(daemon, "run", f"""{program("python3")} -c '
import time
held = b"x" * (64 << 20)
while time.process_time() < 0.2: pass
print(flush=True); time.sleep(600)' >done; exit""")
    daemon.start("[child a]\ncommand = @DIR@/run\n")
    daemon.wait_text("done")
    [row] = daemon.call("status", name="a", usage=True)["nodes"]
    assert row["memory_bytes"] > 64 << 20 and row["cpu_ms"] >= 150
