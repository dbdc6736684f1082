"""A cgroup for each node, inside a cgroup that the test makes."""
import os
import signal
import tempfile
from pathlib import Path

import pytest
from harness import alive, needs_root, program, until
from processes import (UNUSED_ID, asleep, on_each_kernel, pid_in, script, unprivileged)

pytestmark = needs_root

SLEEPER = "[child a]\ncommand = sleep 600\n"
RUN = "[child a]\ncommand = @DIR@/run\n"
YES = "[supervisor]\ncgroup = yes\n"
MOUNTS = [Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/unified")]
MOUNT = next((path for path in MOUNTS if (path / "cgroup.controllers").exists()), None)


def cgroup_of(pid):
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    return MOUNT / next(line[4:] for line in lines if line.startswith("0::"))


def below(cgroup):
    return sorted(path for path in cgroup.rglob("*") if path.is_dir())


@pytest.fixture
def cgroup():
    """Name it before `daemon`, so that it is removed after the daemon has gone."""
    if MOUNT is None or not os.access(cgroup_of("self"), os.W_OK):
        pytest.skip("needs a writable cgroup v2")
    folder = Path(tempfile.mkdtemp(prefix="supervised-test-", dir=cgroup_of("self")))
    folder.chmod(0o755)
    yield folder
    if (folder / "cgroup.kill").exists():
        (folder / "cgroup.kill").write_text("1")
    until(lambda: "populated 0" in (folder / "cgroup.events").read_text(), "an empty cgroup")
    for path in [*reversed(below(folder)), folder]:
        path.rmdir()


def inside(cgroup, uid=None):
    def enter():
        (cgroup / "cgroup.procs").write_text("0")
        if uid is not None:
            os.setgid(uid)
            os.setuid(uid)

    return {"preexec_fn": enter}


def hand_over(cgroup):
    for path in (cgroup, cgroup / "cgroup.procs", cgroup / "cgroup.subtree_control"):
        os.chown(path, UNUSED_ID, UNUSED_ID)


@on_each_kernel
def test_each_node_has_a_cgroup_that_goes_with_the_daemon(cgroup, daemon, kernel):
    names = {"app/db": "app/db", "app/cgroup.procs": "app/_cgroup.procs",
             "app/_cgroup.procs": "app/__cgroup.procs", "x" * 253 + ".y": "_" + "x" * 253 + ".y"}
    daemon.start(YES + "[group app]\n" + "".join(f"[child {name}]\ncommand = sleep 600\n"
                                                 for name in names),
                 wrapper=kernel, **inside(cgroup))
    [top] = [path for path in cgroup.iterdir() if path.is_dir()]
    for name, folder in names.items():
        assert cgroup_of(asleep(daemon, name)) == top / folder
    assert daemon.stop() == 0 and below(cgroup) == []


@on_each_kernel
@pytest.mark.parametrize("trap", ["", "trap \"\" TERM;"])
def test_a_descendant_that_calls_setsid_goes_with_its_child(cgroup, daemon, kernel, trap):
    script(daemon, "run", f"setsid sh -c '{trap} echo $$ >worker; exec sleep 600' & wait")
    daemon.start(YES + RUN + f"shutdown = {'100ms' if trap else 'never'}\n", wrapper=kernel,
                 **inside(cgroup))
    for _ in range(2):
        worker = pid_in(daemon, "worker")
        (daemon.dir / "worker").unlink()
        daemon.call("restart", name="a")
        assert not alive(worker)


def test_processes_in_cgroups_that_a_child_made_are_stopped_too(cgroup, daemon):
    script(daemon, "run", "setsid sh -c 'echo $$ >worker; exec sleep 600' & wait")
    daemon.start(YES + RUN + "shutdown = never\n", **inside(cgroup))
    worker = pid_in(daemon, "worker")
    own = cgroup_of(worker)
    (own / "inner").mkdir()
    (own / "inner/cgroup.procs").write_text(str(worker))
    daemon.call("stop", name="a")
    assert not alive(worker) and not own.exists()


def test_with_kill_no_all_of_a_cgroup_outlives_the_daemon(cgroup, daemon):
    script(daemon, "run", "setsid sh -c 'trap \"\" TERM; echo $$ >worker; exec sleep 600' & wait")
    daemon.start(YES + RUN + "shutdown = 50ms\nkill = no\n", **inside(cgroup))
    worker = pid_in(daemon, "worker")
    assert daemon.stop() == 0 and alive(worker)


def test_a_program_in_the_background_is_named_and_stopped(cgroup, daemon):
    script(daemon, "run", "mkfifo up; setsid sh -c 'echo $$ >up; exec sleep 600' &\n"
           "read pid <up; echo $pid >worker")
    daemon.start(YES + RUN + "restart = temporary\n", **inside(cgroup))
    assert "background" in daemon.event("child-exited", "a")["detail"]
    assert not alive(pid_in(daemon, "worker"))


def test_the_next_daemon_takes_over_the_cgroups_of_a_killed_one(cgroup, daemon):
    script(daemon, "run", "setsid sh -c 'echo $$ >worker; exec sleep 600' & wait")
    daemon.start(YES + RUN, **inside(cgroup))
    worker = pid_in(daemon, "worker")
    daemon.process.send_signal(signal.SIGKILL)
    daemon.wait()
    daemon.start(YES + SLEEPER, **inside(cgroup)).reach("a")
    assert not alive(worker)
    assert daemon.stop() == 0 and below(cgroup) == []


def test_auto_leaves_alone_a_cgroup_that_root_merely_may_write(cgroup, daemon):
    daemon.start(SLEEPER, **inside(cgroup))
    assert cgroup_of(asleep(daemon, "a")) == cgroup and below(cgroup) == []


@pytest.mark.parametrize("use, taken", [("auto", True), ("no", False)])
def test_a_cgroup_that_systemd_delegated_is_taken_unless_refused(cgroup, daemon, use, taken):
    os.setxattr(cgroup, "trusted.delegate", b"1")
    daemon.start(f"[supervisor]\ncgroup = {use}\n" + SLEEPER, **inside(cgroup))
    assert (cgroup_of(asleep(daemon, "a")) != cgroup) == taken


@pytest.mark.parametrize("nested, taken", [(False, True), (True, False)])
def test_auto_takes_a_users_cgroup_only_at_the_top_of_what_is_theirs(cgroup, daemon, nested, taken):
    own = cgroup / "session" if nested else cgroup
    own.mkdir(exist_ok=True)
    hand_over(cgroup)
    hand_over(own)
    daemon.start(SLEEPER, executable=unprivileged(daemon)["executable"], cwd=daemon.dir,
                 **inside(own, UNUSED_ID))
    assert (cgroup_of(asleep(daemon, "a")) != own) == taken


@pytest.mark.parametrize("alone", [True, False])
def test_pid_1_takes_its_cgroup_only_if_no_outsider_shares_it(cgroup, daemon, alone):
    # `unshare` stays outside the namespace: in the cgroup, unless only its child enters that.
    enter = ("sh", "-c", f'echo 0 >{cgroup}/cgroup.procs; exec "$@"', "sh")
    unshare = (program("unshare"), "--pid", "--fork", "--mount-proc", "--kill-child")
    daemon.launch("[child a]\nshell = grep ^0:: /proc/self/cgroup >@DIR@/seen\nessential = yes\n",
                  wrapper=(*unshare, *enter) if alone else (*enter, *unshare))
    assert daemon.wait() == 0
    assert daemon.text("seen").endswith("/a\n") == alone


def test_cgroup_yes_is_an_error_where_none_can_be_written(cgroup, daemon):
    daemon.launch(YES + SLEEPER, executable=unprivileged(daemon)["executable"], cwd=daemon.dir,
                  **inside(cgroup, UNUSED_ID))
    assert daemon.wait() != 0 and f"cannot write to the cgroup {cgroup}" in daemon.text("stderr")


@pytest.mark.parametrize("use, cause", [
    ("auto", "is not delegated"), ("no", "cgroup = no"), ("yes", "has no pids controller")])
def test_a_limit_that_cannot_be_enforced_starts_nothing(cgroup, daemon, use, cause):
    (cgroup / "bare").mkdir()  # its parent hands no controller down
    daemon.launch(f"[supervisor]\ncgroup = {use}\n[child first]\ncommand = touch @DIR@/ran\n"
                  + SLEEPER + "pids-max = 5\n", **inside(cgroup / "bare"))
    assert daemon.wait() != 0 and not (daemon.dir / "ran").exists()
    assert "pids-max cannot be enforced" in daemon.text("stderr")
    assert cause in daemon.text("stderr")
