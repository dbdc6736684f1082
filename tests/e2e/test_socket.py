"""The control socket as a file: its lock, its path, its default place and its limits."""
import os
import resource
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from harness import (PATIENCE, SUPERVISECTL, SUPERVISED, needs_root, program, until,
                     wait_gone)

TREE = "[child a]\nshell = echo $$ >> @DIR@/runs; exec sleep 1000\n"


def run_another(daemon, path):
    return subprocess.run([SUPERVISED, "-c", daemon.file, "-s", path], text=True,
                          capture_output=True, timeout=PATIENCE)


def test_a_second_daemon_fails_before_it_spawns_and_the_first_is_untouched(daemon):
    pid = daemon.start(TREE).reach("a")["pid"]
    daemon.wait_text("runs")
    for lock_is_gone in (False, True):
        if lock_is_gone:
            (daemon.dir / "control.sock.lock").unlink()
        second = run_another(daemon, daemon.socket)
        assert second.returncode == 1 and "already" in second.stderr
        assert daemon.connect().call("status", name="a")["nodes"][0]["pid"] == pid
        assert daemon.text("runs") == f"{pid}\n"


def test_a_daemon_starts_despite_the_socket_of_one_that_was_killed(daemon):
    old = daemon.start(TREE).reach("a")["pid"]
    instance = daemon.call("status")["instance"]
    daemon.process.kill()
    daemon.wait()
    assert daemon.socket.is_socket()
    assert daemon.start().reach("a")["pid"] != old
    assert daemon.call("status")["instance"] != instance
    wait_gone(old)


def test_a_daemon_leaves_neither_socket_nor_lock(daemon):
    assert daemon.start(TREE).stop() == 0
    assert list(daemon.dir.glob("control.sock*")) == []


def test_a_file_that_is_no_socket_is_never_replaced(daemon):
    daemon.configure(TREE)
    refused = run_another(daemon, daemon.file)
    assert refused.returncode == 1 and "not a socket" in refused.stderr
    assert "[child a]" in daemon.file.read_text() and not list(daemon.dir.glob("*.lock"))


def test_a_long_path_in_missing_folders_works_and_a_long_file_name_fails_clearly(daemon):
    daemon.socket = daemon.dir / ("d" * 100) / ("e" * 100) / "control.sock"
    daemon.launch(TREE)
    until(lambda: daemon.ctl("health").returncode == 0, "an answer")
    refused = run_another(daemon, daemon.dir / ("s" * 120))
    assert refused.returncode == 1 and "too long" in refused.stderr


def test_children_get_an_absolute_path_for_a_relative_socket(daemon):
    daemon.socket = Path("near.sock")
    daemon.launch("[child a]\nshell = echo $SUPERVISED_SOCKET > @DIR@/seen; exec sleep 1000\n",
                  cwd=daemon.dir)
    assert daemon.wait_text("seen") == f"{daemon.dir}/near.sock\n"


def test_1024_clients_are_served_and_the_next_is_told_why_not(daemon):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 2048:
        pytest.skip("needs 2,048 descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    try:
        daemon.start(TREE)
        for _ in range(1022):
            last = daemon.connect()
            last.call("query", name="a")
        assert daemon.connect().read()["error"]["data"]["name"] == "limit"
        last.socket.shutdown(socket.SHUT_WR)
        assert last.lines.read() == b""
        assert daemon.connect().call("status")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_without_descriptors_the_owner_gets_in_and_later_clients_wait_without_a_spin(daemon):
    def cpu_ticks():
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))

    pid = daemon.start(TREE).process.pid
    daemon.reach("a")
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    used = {int(fd) for fd in os.listdir(f"/proc/{pid}/fd")}
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (max(used) + 1, limits[1]))
    clients = [daemon.connect() for _ in range(max(used) + 1 - len(used) + 3)]
    for client in clients:
        assert client.call("status")

    waiting = daemon.connect()
    call = waiting.send("status")
    before = cpu_ticks()
    daemon.rpc.refusal("await", name="nothing", timeout_ms=500)
    assert cpu_ticks() - before < os.sysconf("SC_CLK_TCK") / 10
    clients[0].close()
    assert waiting.answer(call)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)


@pytest.fixture
def apart(scratch):
    """Runs a script where no other daemon can be met: in its own mount and PID namespaces."""
    unshare = [program("unshare"), "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    program("setpriv")
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs namespaces")
    for binary in (SUPERVISED, SUPERVISECTL):
        shutil.copy(binary, scratch)
    prelude = f"""
        cd {scratch}
        for folder in /run /dev/shm /tmp; do mount -t tmpfs none $folder; done
        mkdir -m 755 /tmp/bin; cp supervised supervisectl /tmp/bin; cd /; PATH=/tmp/bin:$PATH
        printf '[child a]\\ncommand = sleep 1000\\n' > /tmp/tree.ini; chmod 644 /tmp/tree.ini
        as() {{ uid=$1; shift; setpriv --reuid $uid --regid $uid --clear-groups "$@"; }}
        serve() {{
            as $1 supervised -c /tmp/tree.ini &
            until as $1 supervisectl health >/dev/null 2>&1; do kill -0 $!; sleep 0.01; done
        }}
        sockets() {{ find /run /dev/shm /tmp -name control.sock -printf '%m %p\\n'; }}
    """

    def run(script):
        done = subprocess.run([*unshare, "sh", "-ec", prelude + script], text=True,
                              env={"PATH": os.environ["PATH"]}, capture_output=True,
                              timeout=PATIENCE)
        assert done.returncode == 0, done.stderr
        return done

    return run


@needs_root
@pytest.mark.parametrize("uid, setting, folder", [
    (0, "", "/run/supervised"),
    (0, "mount -o remount,ro /run", "/dev/shm/supervised-0"),
    (61000, "export XDG_RUNTIME_DIR=/run/x; install -d -o 61000 /run/x", "/run/x/supervised"),
    (61000, "export XDG_RUNTIME_DIR=/missing", "/dev/shm/supervised-61000"),
    (61000, "mount -o remount,ro /dev/shm", "/tmp/supervised-61000"),
])
def test_daemon_and_client_meet_in_the_first_writable_default(apart, uid, setting, folder):
    done = apart(f"{setting}\nserve {uid}; sockets; stat -c %a {folder}")
    assert done.stdout == f"600 {folder}/control.sock\n700\n"


@needs_root
def test_a_viewer_finds_roots_socket(apart):
    done = apart("printf '[supervisor]\\nviewer-group = 61000\\n' >> /tmp/tree.ini; serve 0\n"
                 "as 61000 supervisectl admission x; sockets; stat -c %a /run/supervised")
    assert done.stdout == "admitted\n666 /run/supervised/control.sock\n711\n"


@needs_root
def test_the_client_tells_a_stranger_why_it_is_kept_out(apart):
    done = apart("printf '[supervisor]\\nviewer-group = 61000\\n' >> /tmp/tree.ini; serve 0\n"
                 "as 61001 supervisectl status && exit 1; true")
    assert "viewer-group" in done.stderr


@needs_root
def test_a_default_folder_that_another_user_owns_is_refused_by_daemon_and_client(apart):
    done = apart("""
        taken=/dev/shm/supervised-61000
        printf '[supervisor]\\nadmin-group = 61000\\n' > /tmp/other.ini; chmod 644 /tmp/other.ini
        as 61001 mkdir -m 777 $taken
        as 61001 supervised -c /tmp/other.ini -s $taken/control.sock &
        until as 61000 supervisectl -s $taken/control.sock health >/dev/null 2>&1; do
            kill -0 $!; sleep 0.01
        done
        as 61000 supervisectl status 2>&1 || echo "exit $?"
        serve 61000; sockets
    """)
    assert "another user owns" in done.stdout and "exit 4" in done.stdout
    assert "another user owns" in done.stderr
    assert "600 /tmp/supervised-61000/control.sock" in done.stdout
